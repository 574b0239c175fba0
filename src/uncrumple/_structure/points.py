"""From a user's table and options to the points among which loops and groups are sought."""

from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from uncrumple._arrays.pca import MAX_AXES, PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._data.angles import on_circles
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.timeline import Timeline, checked_timeline
from uncrumple._neighbors.measured import measured
from uncrumple._neighbors.metrics import Metric
from uncrumple._structure.finder import SEARCHED_ROWS


def compared_rows(
    X: Any, metric: str, periodic: Any, sequential: bool, sequence: Any
) -> tuple[Matrix, Timeline | None]:
    """Rows whose straight distances are those that the options ask for, and their order in time."""
    names = getattr(X, "columns", None)
    rows = check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32), input_name="X")
    timeline = checked_timeline(rows.shape[0], sequential, sequence)
    if metric == "cosine" and periodic is not None:
        raise ValueError('periodic cannot be combined with metric="cosine", which scales each row.')
    rows = on_circles(_in_metric(rows, metric), periodic, None if names is None else list(names))
    if timeline is not None:
        rows = Smoothing.fit(rows, timeline)(rows, timeline)
    return rows, timeline


def measured_rows(X: Any, metric: Any, periodic: Any, sequential: bool, sequence: Any) -> tuple[Metric | None, Matrix]:
    """The same for a metric under which rows have no coordinates."""
    if periodic is not None or sequential or sequence is not None:
        raise ValueError('periodic and sequential work on coordinates, so they need metric="euclidean" or "cosine".')
    return measured(X, metric)


def narrowed(rows: Matrix, seed: int) -> np.ndarray:
    """Dense, and in principal components where there are too many columns."""
    if rows.shape[1] > MAX_AXES:
        some = rows[sample_rows(rows.shape[0], SEARCHED_ROWS, seed)]
        rows = PrincipalComponents.fit(some[inliers(some)], np.random.default_rng(seed)).project(rows)
    return dense(rows)


def _in_metric(rows: Matrix, metric: str) -> Matrix:
    if metric == "euclidean":
        return rows
    if not row_norms(rows).all():
        raise ValueError("X has a row of zeros, which has no direction for metric='cosine'.")
    from sklearn.preprocessing import normalize  # slow to import

    return normalize(rows)
