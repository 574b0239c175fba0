"""Exact nearest neighbours: a k-d tree in few dimensions, blocks of a matrix product in many."""

import numpy as np
from scipy.spatial import KDTree

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._jit import kernel

TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves
_BLOCK_CELLS = 1 << 21


class NeighborIndex:
    """Finds the rows of `points` (n, D) that are nearest to a query."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = KDTree(points, balanced_tree=False) if points.shape[1] <= TREE_DIMENSIONS else None
        if self._tree is None:
            self._origin = np.median(points[:: 1 + len(points) // 1000], axis=0)
            centred = points - self._origin
            self._squares = squares(centred)
            # float32 halves the work, unless its rounding would be felt between near neighbours.
            table = np.column_stack([-2 * centred, self._squares])
            self._table: np.ndarray = table.astype(self._sufficient_dtype(centred))

    def query(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Indices (m, k) of the k nearest points to each query, in no stated order."""
        if self._tree is not None:
            return self._tree.query(queries, k)[1].reshape(len(queries), k)
        lifted = np.column_stack([queries - self._origin, np.ones(len(queries))]).astype(self._table.dtype)
        found = np.empty((len(queries), k), np.int64)
        block = max(16, _BLOCK_CELLS // len(self.points))
        for start in range(0, len(queries), block):
            _smallest(lifted[start : start + block] @ self._table.T, found[start : start + block])
        return found

    def _sufficient_dtype(self, centred: np.ndarray) -> type:
        rows = np.arange(0, len(centred), 1 + len(centred) // 32)
        gaps = self._squares[rows, None] + self._squares - 2 * centred[rows] @ centred.T
        rank = min(5, len(centred) - 1)
        near = np.partition(gaps, rank, axis=1)[:, rank]
        return np.float32 if np.quantile(near - 1e-4 * self._squares[rows], 0.1) > 0 else np.float64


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


@kernel
def _smallest(scores: np.ndarray, found: np.ndarray) -> None:
    """Fill each row of `found` with the columns of that row's least scores, through a max-heap."""
    k, width = found.shape[1], scores.shape[1]
    heap = np.empty(k, scores.dtype)
    for i in range(len(scores)):
        row, kept = scores[i], found[i]
        for j in range(k):
            heap[j], kept[j] = np.inf, j
        for start in range(0, width, 32):
            run, bound, hits = row[start : start + 32], heap[0], False
            for j in range(len(run)):  # this loop vectorises, and rules out most runs
                hits |= run[j] < bound
            if not hits:
                continue
            for j in range(len(run)):
                score = run[j]
                if score < heap[0]:
                    node, child = 0, 1
                    while child < k:
                        child += child + 1 < k and heap[child + 1] > heap[child]
                        if heap[child] <= score:
                            break
                        heap[node], kept[node] = heap[child], kept[child]
                        node, child = child, 2 * child + 1
                    heap[node], kept[node] = score, start + j
