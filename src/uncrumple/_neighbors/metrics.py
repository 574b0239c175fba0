"""The distances that a user may ask for, between blocks of dense, sparse or Boolean rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple import _limits as limits
from uncrumple._arrays.bad_values import bad_values
from uncrumple._arrays.rows import Matrix, by_row, dense, sample_rows, squares, stored_values, with_values
from uncrumple._jit import kernel

Metrics: TypeAlias = str | Callable[[np.ndarray, np.ndarray], float]

STRAIGHT = ("euclidean", "cosine")  # rows under these have coordinates, which can be denoised and corrected
BY_SHAPE = ("cosine", "correlation", "hellinger")  # these take no account of a row's size
_ALIASES = {
    "tanimoto": "jaccard",
    "manhattan": "cityblock",
    "l1": "cityblock",
    "l2": "minkowski",
    "matching": "hamming",
}
_BOOLEAN = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_BLIND_TO_ZEROS = ("braycurtis", "canberra", "chebyshev", "cityblock", "minkowski", "sqeuclidean")
_OTHERS = ("correlation", "hamming", "haversine", "hellinger", "mahalanobis", "nan_euclidean", "seuclidean")
METRICS = tuple(sorted({*STRAIGHT, *_ALIASES, *_BOOLEAN, *_BLIND_TO_ZEROS, *_OTHERS, "precomputed"}))
_ROUNDING = 1e-6  # what single precision leaves of a distance of 0
_SPARSE_SHARE = 0.1  # of the values; with fewer than these, sparse products beat dense ones
_RUN = 256  # rows that stay in the cache while others pass them


@dataclass(frozen=True, eq=False)
class Metric:
    """A name or a function of two rows, with whatever it has learnt from the data."""

    name: Metrics
    params: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fit(cls, name: Any, rows: Matrix) -> "Metric":
        """Some metrics need the columns' spread or middle, which must not change from one block to the next."""
        if callable(name):
            return cls(name)
        if name not in ("seuclidean", "mahalanobis", "nan_euclidean"):
            return cls(_ALIASES.get(name, name))
        some = dense(rows[sample_rows(rows.shape[0], limits.AXES_ROWS)])
        if name == "nan_euclidean":  # it comes from products, which lose digits far from the origin
            return cls(name, {"origin": np.ma.median(np.ma.masked_invalid(some), axis=0).filled(0)})
        variances = np.where(np.ptp(some, axis=0) > 0, some.var(0, ddof=1), 1)
        if name == "seuclidean":
            return cls(name, {"V": variances})
        spreads = np.sqrt(variances)  # pinv would take a column in small units for rounding
        correlations = np.atleast_2d(np.cov(((some - some[0]) / spreads).T))
        return cls(name, {"VI": np.linalg.pinv(correlations) / spreads / spreads[:, None]})

    def stored(self, rows: Matrix) -> Matrix:
        """`rows`, checked, in the compact form that `between` takes."""
        if self.name in _BOOLEAN:
            return sparse.csr_array(rows != 0).astype(np.float32)
        if self.name == "hellinger" and rows.min() < 0:
            raise bad_values('metric="hellinger" compares shares, so no value may be negative.', lambda x: x < 0)
        if self.name == "correlation" and (is_empty := empty_rows(rows, self.name)).any():
            return with_values(rows, stored_values(rows) * by_row(rows, ~is_empty))  # centring would leave rounding
        if self.name == "haversine" and (rows.shape[1] != 2 or abs(rows).max() > 2 * np.pi):
            raise bad_values(
                'metric="haversine" needs two columns, latitude and longitude, in radians and not degrees.',
                lambda x: np.abs(x) > 2 * np.pi,
            )
        return rows

    def between(self, first: Matrix, second: Matrix) -> np.ndarray:
        """(m, n) distances from the stored rows `first` to `second`."""
        if self.name in ("jaccard", "dice"):
            shared = _products(first, second)
            total = first.sum(axis=1)[:, None] + second.sum(axis=1)
            return (total - 2 * shared) / np.maximum(total - shared if self.name == "jaccard" else total, 1)
        if self.name in ("correlation", "hellinger", *STRAIGHT):
            return self._from_products(first, second)
        if self.name in _BLIND_TO_ZEROS and sparse.issparse(first) and sparse.issparse(second):
            used = np.union1d(np.r_[0, first.indices], second.indices)
            first, second = first[:, used], second[:, used]
            if self.name == "cityblock":
                from sklearn.metrics.pairwise import manhattan_distances

                return manhattan_distances(first, second)
        m, n = first.shape[0], second.shape[0]
        if max(m, n) > 1 and (m + n) * first.shape[1] > limits.PART_CELLS:
            if m > n:
                return np.vstack([self.between(half, second) for half in (first[: m // 2], first[m // 2 :])])
            return np.hstack([self.between(first, half) for half in (second[: n // 2], second[n // 2 :])])
        return self._of_dense(dense(first), dense(second))

    def _of_dense(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.name in ("haversine", "nan_euclidean"):
            from sklearn.metrics.pairwise import distance_metrics

            origin = self.params.get("origin", 0)
            distances = distance_metrics()[self.name](first - origin, second - origin)
            if np.isnan(distances).any():
                raise ValueError("Two rows have no column that both fill, so they have no distance.")
            return distances
        if self.name == "cityblock":  # the commonest of these, and SciPy's takes no advantage of SIMD
            distances = np.zeros((len(first), len(second)))
            _add_differences(np.ascontiguousarray(first), np.ascontiguousarray(second.T), distances)
            return distances
        distances = cdist(first, second, self.name, **self.params)
        if callable(self.name) and not (np.isfinite(distances).all() and distances.min() >= -_ROUNDING):
            raise ValueError("The metric function returned a negative, missing or infinite distance.")
        return np.maximum(np.nan_to_num(distances, copy=False), 0, out=distances)  # two rows of zeros can give 0 / 0

    def _from_products(self, first: Matrix, second: Matrix) -> np.ndarray:
        if self.name == "hellinger":
            first, second = first**0.5, second**0.5
        if self.name == "correlation":  # a large mean would take the digits of the rest
            first, second = (x if sparse.issparse(x) else x - x.mean(axis=1, keepdims=True) for x in (first, second))
        products = _products(first, second)
        lengths = [(rows * rows).sum(axis=1) if sparse.issparse(rows) else squares(rows) for rows in (first, second)]
        if self.name == "euclidean":
            return np.sqrt(np.maximum(lengths[0][:, None] + lengths[1] - 2 * products, 0))
        if self.name == "correlation":
            sums = [rows.sum(axis=1) / first.shape[1] ** 0.5 for rows in (first, second)]
            products -= np.outer(*sums)
            lengths = [length - total**2 for length, total in zip(lengths, sums, strict=True)]
        distances = 1 - products / np.sqrt(np.outer(*(np.where(length, length, 1) for length in lengths)))
        distances[np.ix_(*(length == 0 for length in lengths))] = 0  # empty rows are alike, and 1 from all others
        distances[distances < 1e-12] = 0  # rounding must not part a row from itself
        return np.sqrt(distances) if self.name == "hellinger" else distances


def empty_rows(rows: Matrix, metric: Metrics) -> np.ndarray:
    """(n,) which rows give one of the metrics `BY_SHAPE` nothing to compare: those of zeros, or that do not vary."""
    if metric == "correlation":
        return dense(rows.max(axis=1)).ravel() == dense(rows.min(axis=1)).ravel()
    return np.ravel((rows != 0).sum(axis=1)) == 0


def _products(first: Matrix, second: Matrix) -> np.ndarray:
    """(m, n) dot products. Of two sparse blocks, the smaller is made dense, which is several times faster."""
    if first.shape[0] < second.shape[0]:
        return _products(second, first).T
    if sparse.issparse(first) and first.nnz > _SPARSE_SHARE * np.prod(first.shape):
        first = first.toarray() if np.prod(first.shape) <= limits.PART_CELLS else first
    if sparse.issparse(second) and np.prod(second.shape) > limits.PART_CELLS:
        products = first @ second.T
        return products.toarray() if sparse.issparse(products) else products
    return np.asarray(first @ (second.T.toarray(order="C") if sparse.issparse(second) else second.T))


@kernel
def _add_differences(rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Manhattan distances from `rows` (m, D) to `columns` (D, n). Every pair's are summed in the same order."""
    for first in range(0, columns.shape[1], _RUN):
        start, count = np.uint64(first), np.uint64(min(_RUN, columns.shape[1] - first))
        for i in range(len(rows)):
            for axis in range(len(columns)):
                value = rows[i, axis]
                for j in range(count):
                    out[i, start + j] += abs(value - columns[axis, start + j])
