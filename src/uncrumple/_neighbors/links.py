"""The neighbours that a model keeps, and joining new rows to them."""

from dataclasses import dataclass, replace

import numpy as np

from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex, edge_squares
from uncrumple._neighbors.index import Neighbors, others_of

_SEARCHED_ROWS = 4096  # in one thread's turn


@dataclass(frozen=True, eq=False)
class Links:
    """The edges' lengths are not kept, as they would double the size and follow from the rows' coordinates."""

    neighbors: np.ndarray  # (n, k) nearest first, in the smallest type that holds them
    residual: np.ndarray  # (n,) squared length that the coordinates leave out of a row
    scale: float  # of their layout

    @classmethod
    def of(cls, affinities: Affinities, residual: np.ndarray, scale: float) -> "Links":
        neighbors = affinities.neighbors.astype(np.int32, copy=False).view(np.uint32)
        return cls(neighbors.astype(np.min_scalar_type(len(affinities)), copy=False), residual, scale)


def searched(
    cells: CellIndex, filed: np.ndarray, residual: np.ndarray, rows: np.ndarray, k: int, n_threads: int
) -> Affinities:
    """The neighbours of some `rows`. The index holds the rows in the order `filed`.

    Distances count each row's `residual`, as if it had a direction of its own. The axes were fitted to the first rows
    and leave out more of later ones, which would otherwise seem nearer to each other than to the first.
    """
    lifted = np.column_stack([cells.points, np.sqrt(residual[filed])])
    index = replace(cells, points=lifted, centres=np.pad(cells.centres, [(0, 0), (0, 1)]))
    positions = np.argsort(filed)

    def search(some: np.ndarray) -> Neighbors:
        distances, found = index.query(np.pad(cells.points[positions[some]], [(0, 0), (0, 1)]), k + 1)
        return np.sqrt(distances**2 + residual[some, None]).astype(np.float32), filed[found]

    distances, found = others_of(search, rows, _SEARCHED_ROWS, n_threads)
    return Affinities(found, distances)


def measured(points: np.ndarray, residual: np.ndarray, rows: np.ndarray, neighbors: np.ndarray) -> Affinities:
    """The same for `rows` whose `neighbors` are known. Those keep their order, which may be that of the whole rows."""
    squares = edge_squares(points[rows], points, neighbors) + residual[rows, None] + residual[neighbors]
    return Affinities(neighbors, np.sort(np.sqrt(squares, dtype=np.float32), axis=1))


def joined(old: Affinities, added: Affinities, is_old: np.ndarray, k: int) -> Affinities:
    """The graph of all rows, from the neighbours that the `old` ones had and those that the `added` ones found.

    Both name their neighbours by position in `is_old`. An old row gains those added rows that found it and are nearer
    than its own neighbours.
    """
    neighbors, distances = np.empty((len(is_old), k), np.int32), np.empty((len(is_old), k), np.float32)
    for rows, graph in ((is_old, old), (~is_old, added)):
        neighbors[rows], distances[rows] = graph.neighbors[:, :k], graph.distances[:, :k]
    finders, ranks = np.nonzero(added.distances < np.where(is_old, distances[:, -1], 0)[added.neighbors])
    starts, lengths = added.neighbors[finders, ranks], added.distances[finders, ranks]
    ends = np.flatnonzero(~is_old)[finders]
    order = np.lexsort([lengths, starts])
    rows, firsts, counts = np.unique(starts[order], return_index=True, return_counts=True)
    # Each round gives every row its next offer, in place of its last neighbour.
    for turn in range(min(counts.max(initial=0), k)):
        offers, own = order[firsts[counts > turn] + turn], rows[counts > turn]
        is_nearer = lengths[offers] < distances[own, k - 1 - turn]
        neighbors[own[is_nearer], k - 1 - turn] = ends[offers[is_nearer]]
        distances[own[is_nearer], k - 1 - turn] = lengths[offers[is_nearer]]
    order = np.argsort(distances[rows], axis=1, kind="stable")
    for table in (neighbors, distances):
        table[rows] = np.take_along_axis(table[rows], order, 1)
    return Affinities(neighbors, distances)
