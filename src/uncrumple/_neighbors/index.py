"""The interface of every neighbour search, and the exact one: a k-d tree, or blocks of a matrix product."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import isqrt

import numpy as np
from scipy.spatial import KDTree

from uncrumple._arrays.duplicates import RowLookup
from uncrumple._arrays.rows import Matrix, blocks, in_threads, median_rows, runs, squares
from uncrumple._neighbors.selection import Shortlists, offer, smallest, smallest_in_tiles

N_NEIGHBORS = 15  # that a fitted index is asked for, to place a new row
Neighbors = tuple[np.ndarray, np.ndarray]  # distances and positions, both (m, k) and nearest first

TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves
_BLOCK_CELLS = 1 << 19  # a block of scores stays in the cache
_LEAST_QUERIES = 256  # in a block. With fewer, the product waits for the points to come from memory


class NeighborIndex(ABC):
    """Holds n rows. What a query finds depends on that query alone."""

    @abstractmethod
    def query(self, queries: Matrix, k: int) -> Neighbors:
        """The k nearest of its rows to each query."""

    @abstractmethod
    def own_neighbors(self, k: int, n_threads: int = 1) -> Neighbors:
        """The same for each of its own rows, among the others."""

    @abstractmethod
    def copies(self, queries: Matrix) -> np.ndarray:
        """(m,) the position of the row that each query is, or -1."""

    def as_queries(self, rows: Matrix) -> Matrix:
        """`rows`, checked, in the form that this index compares."""
        return rows


def others_of(
    search: Callable[[np.ndarray], Neighbors], positions: np.ndarray, block_rows: int, n_threads: int
) -> Neighbors:
    """The neighbours of an index's own rows at `positions`. `search` gives a block's k + 1 nearest."""

    def work(part: slice) -> Neighbors:
        return without_self(*search(positions[part]), positions[part])

    distances, found = zip(*in_threads(work, runs(len(positions), block_rows), n_threads), strict=True)
    return np.concatenate(distances), np.concatenate(found)


def without_self(distances: np.ndarray, found: np.ndarray, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The k + 1 nearest to some `rows`, less each row itself. Indices come back as int32."""
    is_self = found == np.r_[rows][:, None]
    is_self[:, -1] |= ~is_self.any(1)  # among many equal points, a row need not find itself
    return distances[~is_self].reshape(len(found), -1), found[~is_self].reshape(len(found), -1).astype(np.int32)


class ExactIndex(NeighborIndex):
    """Finds the rows of `points` (n, D) that are nearest to a query."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree = (
            KDTree(points, balanced_tree=False, compact_nodes=False) if points.shape[1] <= TREE_DIMENSIONS else None
        )
        if self._tree is None:
            self._origin = np.median(points[median_rows(*points.shape)], axis=0)
            centred = points - self._origin
            self._squares = squares(centred)
            # float32 halves the work, unless its rounding would be felt between near neighbours.
            self._table: np.ndarray = np.empty((len(points), points.shape[1] + 1), self._sufficient_dtype(centred))
            np.multiply(centred, -2, out=self._table[:, :-1])
            self._table[:, -1] = self._squares

    def query(self, queries: np.ndarray, k: int) -> Neighbors:
        return self._ranked(queries, self.nearest(queries, k), k)

    def own_neighbors(self, k: int, n_threads: int = 1) -> Neighbors:
        def search(part: slice) -> Neighbors:
            queries = self.points[part]
            return self._ranked(queries, self.nearest(queries, k + 1), k, np.r_[part][:, None])

        parts = blocks(len(self.points), 4 * k * self.points.shape[1])
        distances, found = zip(*in_threads(search, parts, n_threads), strict=True)
        return np.concatenate(distances), np.concatenate(found)

    def copies(self, queries: np.ndarray) -> np.ndarray:
        return RowLookup(self.points).find(queries)

    def nearest(self, queries: np.ndarray, k: int) -> np.ndarray:
        """The positions alone, which cost less: the nearest first, and the others in no stated order."""
        if self._tree is not None:
            return self._tree.query(queries, k)[1].reshape(len(queries), k)
        lifted = np.ones((len(queries), self._table.shape[1]), self._table.dtype)
        np.subtract(queries, self._origin, out=lifted[:, :-1])
        found = np.empty((len(queries), k), np.int64)
        for part in runs(len(queries), max(_LEAST_QUERIES, _BLOCK_CELLS // len(self.points))):
            some = lifted[part]
            tiles = (some @ self._table[run].T for run in runs(len(self.points), _BLOCK_CELLS // len(some)))
            found[part] = (
                smallest(next(tiles), k)
                if some.shape[0] * len(self.points) <= _BLOCK_CELLS
                else smallest_in_tiles(tiles, len(some), k, some.dtype)
            )
        return found

    def nearest_to_own(self, k: int, n_threads: int) -> np.ndarray:
        """``nearest(points, k)`` in no stated order, from half the products, as each tile serves its columns too."""
        n, dtype, lifted = len(self.points), self._table.dtype, self._table * self._table.dtype.type(-0.5)
        lifted[:, -1] = 1
        parts, lengths = runs(n, isqrt(_BLOCK_CELLS)), np.ascontiguousarray(self._table[:, -1])
        later, earlier = Shortlists.empty(n, k, dtype), Shortlists.empty(n, k, dtype)

        def work(pair: tuple[slice, slice]) -> None:
            rows, columns = pair
            offer(tile := lifted[rows] @ self._table[columns].T, lengths[rows], np.r_[rows], columns.start, *later)
            if rows != columns:
                turned = np.add(tile.T, lengths[rows], order="C")
                offer(turned, np.zeros(len(turned), dtype), np.r_[columns], rows.start, *earlier)

        for gap in range(len(parts)):  # the tiles along one diagonal share no shortlist
            in_threads(work, list(zip(parts, parts[gap:], strict=False)), n_threads)
        found = np.hstack([later.best(), earlier.best()])
        return np.take_along_axis(found, smallest(np.hstack([later.scores[:, :k], earlier.scores[:, :k]]), k), 1)

    def rounding(self, queries: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """(m,) the most by which `nearest` may misjudge a squared distance from each query, within its `reach`."""
        if self._tree is not None:
            return np.zeros(len(queries))
        lengths = np.sqrt(squares(queries - self._origin))
        return (self._table.shape[1] + 4) * np.finfo(self._table.dtype).eps / 2 * (2 * lengths + reach) ** 2

    def _ranked(self, queries: np.ndarray, found: np.ndarray, k: int, skipped: np.ndarray | int = -1) -> Neighbors:
        squared = squares(self.points[found] - queries[:, None])
        squared[found == skipped] = np.inf
        order = np.argsort(squared, axis=1)[:, :k]
        return np.sqrt(np.take_along_axis(squared, order, 1)), np.take_along_axis(found, order, 1)

    def _sufficient_dtype(self, centred: np.ndarray) -> type:
        rows = np.arange(0, len(centred), 1 + len(centred) // 20)
        gaps = -2 * centred[rows] @ centred.T
        gaps += self._squares
        n_blurred = np.count_nonzero(gaps <= (1e-4 - 1) * self._squares[rows, None], axis=1)
        return np.float64 if np.mean(n_blurred > min(5, len(centred) - 1)) >= 0.1 else np.float32
