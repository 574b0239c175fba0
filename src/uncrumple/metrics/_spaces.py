"""From what a caller hands in to coordinates whose straight distances are the ones to judge by."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.extmath import row_norms

Points = Any  # a float64 array, or a CSR matrix

MOST_ROWS = 200_000
_MOST_COLUMNS = 64


def sample_rows(n_rows: int, count: int, seed: int | None) -> np.ndarray:
    """The positions of `count` rows, or of all where there are no more, in rising order."""
    return np.sort(np.random.default_rng(seed).permutation(n_rows)[:count])


def paired(X: Any, Z: Any, count: int, seed: int | None) -> tuple[Points, np.ndarray, np.ndarray]:
    """The same seeded rows of the data and of its map, at most `count`, and their positions."""
    X, Z = (table if hasattr(table, "shape") else np.asarray(table) for table in (X, Z))
    for name, table in (("X", X), ("Z", Z)):
        if len(table.shape) != 2:
            raise ValueError(f"{name} must have one row per point and two axes, but its shape is {tuple(table.shape)}.")
    if X.shape[0] != Z.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows and Z has {Z.shape[0]}. A map needs one row for each row of X.")
    rows = sample_rows(X.shape[0], count, seed)
    if len(rows) < X.shape[0]:
        X, Z = (_safe_indexing(table.tocsr() if sparse.issparse(table) else table, rows) for table in (X, Z))
    data = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    return data, check_array(Z, dtype=np.float64, input_name="Z"), rows


def in_metric(data: Points, metric: str) -> Points:
    if metric == "euclidean":
        return data
    if metric != "cosine":
        raise ValueError(f"metric must be 'euclidean' or 'cosine', not {metric!r}.")
    if not row_norms(data).all():
        raise ValueError("X has a row of zeros, which has no direction for metric='cosine'.")
    return normalize(data)


def principal_components(data: Points, count: int) -> np.ndarray:
    """The leading components of dense or sparse rows, padded with zeros where there are fewer than `count`."""
    result = np.zeros((data.shape[0], count))
    if sparse.issparse(data) and min(data.shape) <= count:  # too thin for ARPACK, and cheap to fill in
        data = data.toarray()
    if (data.max(axis=0) - data.min(axis=0)).sum() > 0:
        found = min(count, *data.shape)
        centred = data if sparse.issparse(data) else data - data.mean(axis=0)
        result[:, :found] = PCA(found, random_state=0).fit_transform(centred)
    return result


def narrowed(data: Points) -> np.ndarray:
    """Dense rows with few enough columns for local fits."""
    if data.shape[1] > _MOST_COLUMNS:
        return principal_components(data, _MOST_COLUMNS)
    return data.toarray() if sparse.issparse(data) else data


def target_space(data: Points, metric: str, unroll: bool, seed: int | None) -> Points:
    """Coordinates whose straight distances are those that a map with these options sets out to keep."""
    data = in_metric(data, metric)
    if not unroll:
        return data
    from uncrumple._manifold.denoising import denoised
    from uncrumple._manifold.geodesics import unrolled

    return np.asarray(unrolled(denoised(narrowed(data), seed), seed), dtype=np.float64)
