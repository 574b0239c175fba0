"""Distances that the user has worked out: a square matrix, or a graph as a sparse one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uncrumple._arrays.bad_values import BadValues, bad_values
from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.rows import Matrix, blocks, sample_rows, stored_values
from uncrumple._jit import kernel
from uncrumple._neighbors.index import NeighborIndex, Neighbors, others_of

_ASYMMETRY = 0.01  # of the distances' size; rounding in a saved file leaves far less
_ROUNDING = 1e-6  # of the largest distance
_COSINE_ROUNDING = 1e-5  # what single precision can leave of 1 less a cosine of 1
_CHECKED_ROWS = 1000
_HUB_EDGES = 4  # that are followed from one node, for each neighbour wanted; this bounds the work round a hub
_TINY = np.finfo(np.float32).tiny  # an edge of length 0 would read as no edge


@dataclass(frozen=True, eq=False)
class PrecomputedIndex(NeighborIndex):
    """A query is a row's distances to all the fitted rows, of which this holds those in the `columns`."""

    columns: np.ndarray  # (n,)
    matrix: np.ndarray | None = None  # the distances among all the fitted rows, which a model does not keep

    def query(self, queries: Matrix, k: int) -> Neighbors:
        return nearest_given(queries, k)

    def own_neighbors(self, k: int, n_threads: int = 1) -> Neighbors:
        positions = np.arange(len(self.columns))
        block_rows = blocks(len(positions), len(positions))[0].stop
        return others_of(lambda some: self.query(self.far(some, slice(None)), k + 1), positions, block_rows, n_threads)

    def copies(self, queries: Matrix) -> np.ndarray:
        distances, found = self.query(queries, 1)
        return np.where(distances[:, 0] == 0, found[:, 0], -1)

    def as_queries(self, rows: Matrix) -> Matrix:
        check_distances(rows)
        return rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]

    def far(self, rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        assert self.matrix is not None
        return np.asarray(self.matrix[np.ix_(self.columns[rows], self.columns[others])], np.float64)


def rounding(largest: float) -> float:
    """How far from 0 a distance of 0 may come out, beside the `largest`."""
    return max(_ROUNDING * largest, min(_COSINE_ROUNDING, _ASYMMETRY * largest))


def check_distances(rows: Matrix) -> None:
    """Refuse values that are no distances."""
    values = stored_values(rows)
    if not np.isfinite(values).all():
        raise bad_values(
            "The distances have missing (NaN) or infinite entries. "
            "Give the known ones as a sparse matrix, which is read as a graph.",
            lambda x: ~np.isfinite(x),
        )
    if values.min(initial=0) < (least := -rounding(values.max(initial=0))):
        raise bad_values(
            "Negative values in data: distances cannot be negative. If these are correlations, give 1 less each.",
            lambda x: x < least,
        )


def check_square(matrix: Matrix) -> None:
    """Refuse what is not the distances among one set of rows."""
    for part in blocks(*matrix.shape) if not sparse.issparse(matrix) else [slice(None)]:
        check_distances(matrix[part])
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f'metric="precomputed" needs the distances among the rows, as a square matrix, and X is '
            f"{matrix.shape[0]:,} x {matrix.shape[1]:,}."
        )
    diagonal = matrix.diagonal().astype(np.float64)
    are_links = sparse.issparse(matrix) and (matrix.data == matrix.data[:1]).all()  # which may join a node to itself
    if diagonal.mean() > _ASYMMETRY * float(matrix.max()) and not are_links:
        raise ValueError(
            "The matrix looks like similarities, since rows are not at distance 0 from themselves. "
            "Turn them into distances first, for example as 1 less each."
        )
    if not sparse.issparse(matrix):
        some = sample_rows(len(matrix), _CHECKED_ROWS)
        block = matrix[np.ix_(some, some)].astype(np.float64)
        kinds = distinct_rows(block)
        if np.sum((block + block.T)[np.ix_(kinds, kinds)] == 0) - len(kinds) > len(kinds) * (len(kinds) - 1) / 2:
            raise ValueError(
                "Most of the matrix is 0, which would mean that most rows are the same. "
                "If it lists a graph's edges, pass it as a sparse matrix: scipy.sparse.csr_array(X)."
            )
        if np.linalg.norm(block - block.T) > _ASYMMETRY * np.linalg.norm(block):
            first, second = some[[*np.unravel_index(np.argmax(block - block.T), block.shape)]]
            raise ValueError(
                f"The distance matrix is not symmetric: counted from 0, row {first} has {matrix[first, second]:g} in "
                f"column {second}, and row {second} has {matrix[second, first]:g} in column {first}. "
                "If it holds one triangle, add its transpose; "
                "and check that its rows and columns are in the same order."
            )


def given_names(matrix: Matrix, names: Any) -> list[str]:
    """What the columns of a square `matrix` hold, for describing groups. `names` are those of its rows, or None."""
    names = (f"row {at}" for at in range(matrix.shape[1])) if names is None else names
    return [f"{'edge' if sparse.issparse(matrix) else 'distance'} to {name}" for name in names]


def nearest_given(rows: Matrix, k: int) -> Neighbors:
    """The k least distances in each of `rows` and their columns, nearest first. Short rows are padded with infinity."""
    if not sparse.issparse(rows):
        found = np.argpartition(rows, k - 1, axis=1)[:, :k]
        found = np.take_along_axis(found, np.argsort(np.take_along_axis(rows, found, 1), axis=1, kind="stable"), 1)
        return np.maximum(np.take_along_axis(rows, found, 1), 0, dtype=np.float64), found
    counts = np.diff(rows.indptr)
    if not counts.all():
        raise BadValues(
            "A new row has no edge to any fitted row, so it has no place on the map.",
            lambda some: np.diff(some.indptr) == 0,
        )
    order = np.lexsort([rows.data, np.repeat(np.arange(len(counts)), counts)])
    entries = order[rows.indptr[:-1, None] + np.minimum(np.arange(k), counts[:, None] - 1)]
    return np.where(np.arange(k) < counts[:, None], np.maximum(rows.data[entries], 0), np.inf), rows.indices[entries]


def both_ways(matrix: Matrix, *, by_length: bool) -> sparse.csr_array:
    """The graph of a sparse `matrix`. Each row lists its edges shortest first.

    Unless `by_length`, its own come before those that only end in it: a tool such as BBKNN chose them on purpose.
    """
    given = sparse.coo_array(matrix)
    is_edge = given.row != given.col
    lengths = np.maximum(given.data[is_edge].astype(np.float32), _TINY)
    own = edge_graph(given.shape[0], given.row[is_edge], given.col[is_edge], lengths)
    back = own.T.tocsr()
    own, back = own.tocoo(), (back - back.multiply(own != 0)).tocoo()
    starts, ends, lengths = (np.r_[getattr(own, name), getattr(back, name)] for name in ("row", "col", "data"))
    ties = np.random.default_rng(0).permutation(len(starts))  # by number, the first nodes would be everyone's nearest
    order = np.lexsort([ties, lengths, (np.arange(len(starts)) >= own.nnz) & (not by_length), starts])
    bounds = np.r_[0, np.cumsum(np.bincount(starts, minlength=given.shape[0]))].astype(np.int32)
    return sparse.csr_array((lengths[order], ends[order].astype(np.int32), bounds), given.shape)


def graph_neighbors(graph: sparse.csr_array, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Path lengths and indices (n, k): a node's own edges, then its neighbours'. Short rows repeat the node.

    Where the edges give no order, as when all have length 1, the nodes that are nearer among `points` come first.
    """
    n = graph.shape[0]
    distances = np.zeros((n, k), np.float32)
    found = np.arange(n, dtype=np.int32).repeat(k).reshape(n, k)
    _breadth_first(graph.indptr, graph.indices, graph.data, np.ascontiguousarray(points), distances, found)
    return distances, found


@kernel
def _breadth_first(
    starts: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    points: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    n, k = found.shape
    seen_by = np.full(n, -1)
    paths = np.empty(n)
    queue = np.empty(n, np.int64)
    tiers = np.empty(n)  # one for each length of the node's own edges, and then one for each further step
    keys = np.empty(k)
    for i in range(n):
        seen_by[i], paths[i], queue[0], tiers[0] = i, 0.0, i, 0.0
        first, count = 0, 1
        while first < count <= k:
            last = count
            for at in range(first, last):
                node = queue[at]
                for e in range(starts[node], min(starts[node + 1], starts[node] + _HUB_EDGES * k)):
                    if seen_by[ends[e]] != i:
                        is_longer = lengths[e] != paths[queue[count - 1]]
                        tiers[count] = tiers[last - 1] + 1 if at else tiers[count - 1] + is_longer
                        seen_by[ends[e]], paths[ends[e]], queue[count] = i, np.inf, ends[e]
                        count += 1
                    paths[ends[e]] = min(paths[ends[e]], paths[node] + lengths[e])
            first = last
        for at in range(1, count):
            gap = 0.0
            for axis in range(points.shape[1]):
                gap += (points[i, axis] - points[queue[at], axis]) ** 2
            key = tiers[at] + gap / (1 + gap)
            rank = min(at - 1, k - 1)
            if at <= k or key < keys[rank]:
                while rank and keys[rank - 1] > key:
                    keys[rank], found[i, rank] = keys[rank - 1], found[i, rank - 1]
                    rank -= 1
                keys[rank], found[i, rank] = key, queue[at]
        for rank in range(k):
            distances[i, rank] = paths[found[i, rank]]


def edge_graph(n_nodes: int, starts: ArrayLike, ends: ArrayLike, lengths: ArrayLike) -> sparse.csr_array:
    """A graph with 32-bit indices: before SciPy 1.17.1, csgraph takes no others."""
    places = np.asarray(starts, np.int32), np.asarray(ends, np.int32)
    return sparse.csr_array((lengths, places), shape=(n_nodes, n_nodes))
