"""Checking, taking and viewing the rows of any kind of table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._arrays.sources import is_out_of_core, take_rows
from uncrumple._data.narrowing import narrowed
from uncrumple._denoise.denoising import denoised
from uncrumple._neighbors.geodesics import unrolled
from uncrumple._neighbors.metrics import Metrics

AXES_ROWS = 20_000  # more rows hardly change a column's variance or turn the leading axes
_HELD_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class LazyRows:
    """A table whose rows are worked out when they are asked for, by their rising numbers."""

    shape: tuple[int, int]
    take: Callable[[np.ndarray], Matrix]


def worked_out(n_rows: int, take: Callable[[np.ndarray], Matrix]) -> Any:
    """The table whose rows `take` gives: in memory if it is small, and else as `LazyRows`."""
    shape = n_rows, take(np.arange(1)).shape[1]
    return take(np.arange(n_rows)) if shape[0] * shape[1] <= _HELD_CELLS else LazyRows(shape, take)


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(
            f"random_state must be a whole number from 0 up, so that X and Z are sampled alike, not {seed!r}."
        )
    return int(seed)


def as_table(rows: Any, name: str) -> Any:
    table = rows if hasattr(rows, "shape") else np.asarray(rows)
    if len(table.shape) != 2:
        raise ValueError(f"{name} must have one row per point and two axes, but its shape is {tuple(table.shape)}.")
    return table


def checked_data(X: Any) -> Matrix:
    data = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    return sparse.csr_array(data) if sparse.issparse(data) else data


def checked_map(Z: Any) -> np.ndarray:
    return check_array(Z, dtype=np.float64, input_name="Z")


def column_names(X: Any, given: Sequence[str] | None) -> list[str] | None:
    """The names that were `given`, or else those of a data frame."""
    names = getattr(X, "columns", None) if given is None else given
    if names is not None and len(names) != np.shape(X)[1]:
        raise ValueError(f"feature_names has {len(names)} names for {np.shape(X)[1]} columns.")
    return None if names is None else [str(name) for name in names]


def column_variances(data: Matrix) -> np.ndarray:
    some = take(data, sample_rows(data.shape[0], AXES_ROWS, 0))
    return mean_variance_axis(sparse.csr_matrix(some), axis=0)[1] if sparse.issparse(some) else some.var(axis=0)


def take(table: Any, rows: np.ndarray) -> Any:
    """Some rows, given in rising order, of any kind of table."""
    if isinstance(table, LazyRows):
        return table.take(rows)
    if is_out_of_core(table):
        return take_rows(table, rows)
    if len(rows) == table.shape[0]:
        return table
    return _safe_indexing(table.tocsr() if sparse.issparse(table) else table, rows)


def in_metric(data: Matrix, metric: Metrics) -> Matrix:
    if metric == "euclidean":
        return data
    if metric != "cosine":
        raise ValueError(
            "batch, sequential, periodic and supervision work on coordinates, "
            f"so metric must be 'euclidean' or 'cosine', not {metric!r}."
        )
    if not row_norms(data).all():
        raise ValueError("X has a row of zeros, which has no direction for metric='cosine'.")
    from sklearn.preprocessing import normalize  # slow to import

    return normalize(data)


def still_to_apply(metric: Metrics, model: Any) -> Metrics:
    """The metric for rows that `model` has prepared. A cosine model has put them on the unit sphere already."""
    return "euclidean" if metric == "cosine" == getattr(model, "metric", None) else metric


def principal_axes(data: Matrix, count: int) -> PrincipalComponents:
    """Up to `count` leading axes of dense or sparse rows, in their units."""
    pca = PrincipalComponents.fit(take(data, sample_rows(data.shape[0], AXES_ROWS, 0)), np.random.default_rng(0))
    return PrincipalComponents(pca.centre, pca.axes[:, :count], 1.0)


def view_in_3d(data: Matrix) -> Callable[[Matrix], np.ndarray]:
    """What gives up to three coordinates for drawing rows like those of `data`."""
    return principal_axes(data, 3).project if data.shape[1] > 3 else dense


def target_space(data: Matrix, metric: Metrics, unroll: bool, seed: int) -> Matrix:
    """Coordinates whose straight distances are those that a map with these options sets out to keep."""
    data = in_metric(data, metric)
    return unrolled_with_noise(narrowed(data), seed) if unroll else data


def unrolled_with_noise(points: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place on the flattened manifold, beside its offset from it: what denoising removes still counts."""
    clean = denoised(points, seed)
    return np.hstack([unrolled(clean, seed), points - clean])
