"""Exact nearest neighbours: a k-d tree in few dimensions, blocks of a matrix product in many."""

import numpy as np
from scipy.spatial import KDTree

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._neighbors.selection import smallest

TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves
_BLOCK_CELLS = 1 << 19  # a block of scores stays in the cache


class NeighborIndex:
    """Finds the rows of `points` (n, D) that are nearest to a query."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = (
            KDTree(points, balanced_tree=False, compact_nodes=False) if points.shape[1] <= TREE_DIMENSIONS else None
        )
        if self._tree is None:
            self._origin = np.median(points[:: 1 + len(points) // 1000], axis=0)
            centred = points - self._origin
            self._squares = squares(centred)
            # float32 halves the work, unless its rounding would be felt between near neighbours.
            self._table: np.ndarray = np.empty((len(points), points.shape[1] + 1), self._sufficient_dtype(centred))
            np.multiply(centred, -2, out=self._table[:, :-1])
            self._table[:, -1] = self._squares

    def query(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Indices (m, k) of the k nearest points to each query, the nearest first and the others in no stated order."""
        if self._tree is not None:
            return self._tree.query(queries, k)[1].reshape(len(queries), k)
        lifted = np.ones((len(queries), self._table.shape[1]), self._table.dtype)
        np.subtract(queries, self._origin, out=lifted[:, :-1])
        found = np.empty((len(queries), k), np.int64)
        block = max(16, _BLOCK_CELLS // len(self.points))
        for start in range(0, len(queries), block):
            found[start : start + block] = smallest(lifted[start : start + block] @ self._table.T, k)
        return found

    def _sufficient_dtype(self, centred: np.ndarray) -> type:
        rows = np.arange(0, len(centred), 1 + len(centred) // 20)
        gaps = -2 * centred[rows] @ centred.T
        gaps += self._squares
        n_blurred = np.count_nonzero(gaps <= (1e-4 - 1) * self._squares[rows, None], axis=1)
        return np.float64 if np.mean(n_blurred > min(5, len(centred) - 1)) >= 0.1 else np.float32


def nearest(points: np.ndarray, k: int, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices, both (n, k) and nearest first, of each row's neighbours among the other rows."""
    index = NeighborIndex(points)

    def search(part: slice) -> tuple[np.ndarray, np.ndarray]:
        found = index.query(points[part], k + 1)
        gaps = squares(points[found] - points[part, None])
        gaps[found == np.arange(part.start, part.stop)[:, None]] = np.inf
        order = np.argsort(gaps, axis=1)[:, :k]
        return np.sqrt(np.take_along_axis(gaps, order, 1)), np.take_along_axis(found, order, 1)

    distances, indices = zip(*in_threads(search, blocks(len(points), 4 * k * points.shape[1]), n_threads), strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def without_self(distances: np.ndarray, found: np.ndarray, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The k + 1 nearest to some `rows`, less each row itself. Indices come back as int32."""
    is_self = found == np.r_[rows][:, None]
    is_self[:, -1] |= ~is_self.any(1)  # among many equal points, a row need not find itself
    return distances[~is_self].reshape(len(found), -1), found[~is_self].reshape(len(found), -1).astype(np.int32)
