"""The interface of every neighbour search: exact, by cells, by pivots under any metric, and in given distances."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from uncrumple._arrays.rows import Matrix, in_threads, runs

N_NEIGHBORS = 15  # that a fitted index is asked for, to place a new row
Neighbors = tuple[np.ndarray, np.ndarray]  # distances and positions, both (m, k) and nearest first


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
