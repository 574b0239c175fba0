"""Exact nearest neighbours: a k-d tree in few dimensions, blocks of a matrix product in many."""

import numpy as np
from scipy.spatial import KDTree

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._jit import kernel

TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves
_BLOCK_CELLS = 1 << 19  # a block of scores stays in the cache
_RUN = 32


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
            found[start : start + block] = smallest(lifted[start : start + block] @ self._table.T, k)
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


def without_self(distances: np.ndarray, found: np.ndarray, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The k + 1 nearest to some `rows`, less each row itself. Indices come back as int32."""
    is_self = found == np.r_[rows][:, None]
    is_self[:, -1] |= ~is_self.any(1)  # among many equal points, a row need not find itself
    return distances[~is_self].reshape(len(found), -1), found[~is_self].reshape(len(found), -1).astype(np.int32)


def smallest(scores: np.ndarray, k: int) -> np.ndarray:
    """Columns (m, k) of the k least scores in each row, in no stated order."""
    if k == 1:
        return scores.argmin(1)[:, None]
    least = np.full((len(scores), k), np.inf, scores.dtype)
    found = np.tile(np.arange(k), (len(scores), 1))
    keep_smallest(scores, np.zeros(len(scores), scores.dtype), np.arange(len(scores)), 0, least, found)
    return found


@kernel
def keep_smallest(
    scores: np.ndarray, offsets: np.ndarray, heaps: np.ndarray, first: int, least: np.ndarray, found: np.ndarray
) -> None:
    """Offer ``scores[i] + offsets[i]``, numbered from `first`, to the max-heap in row ``heaps[i]`` of `least`."""
    k = found.shape[1]
    width = scores.shape[1]
    for i in range(len(scores)):
        heap = heaps[i]
        for start in range(0, width, _RUN):
            stop = min(start + _RUN, width)
            bound = least[heap, 0] - offsets[i]
            hits = False
            for j in range(np.uint64(start), np.uint64(stop)):  # unsigned, this vectorises, and rules out most runs
                hits |= scores[i, j] < bound
            if not hits:
                continue
            for j in range(start, stop):
                score = scores[i, j] + offsets[i]
                if score < least[heap, 0]:
                    node = 0
                    child = 1
                    while child < k:
                        child += child + 1 < k and least[heap, child + 1] > least[heap, child]
                        if least[heap, child] <= score:
                            break
                        least[heap, node] = least[heap, child]
                        found[heap, node] = found[heap, child]
                        node = child
                        child = 2 * child + 1
                    least[heap, node] = score
                    found[heap, node] = first + j
