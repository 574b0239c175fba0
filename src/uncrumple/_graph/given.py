"""Distances that the user has worked out: a square matrix, or a graph as a sparse one."""

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, blocks, sample_rows
from uncrumple._graph.edges import edge_graph
from uncrumple._jit import kernel

_ASYMMETRY = 0.01  # of the distances' size; rounding in a saved file leaves far less
_CHECKED_ROWS = 1000
_TINY = np.finfo(np.float32).tiny  # an edge of length 0 would read as no edge


def check_distances(rows: Matrix) -> None:
    """Refuse values that are no distances."""
    values = rows.data if sparse.issparse(rows) else rows
    if not np.isfinite(values).all():
        raise ValueError(
            "The distances have missing or infinite entries. "
            "Give the known ones as a sparse matrix, which is read as a graph."
        )
    if values.min(initial=0) < 0:
        raise ValueError(
            "Negative values in data: distances cannot be negative. If these are correlations, give 1 less each."
        )


def check_square(matrix: Matrix) -> None:
    """Refuse what is not the distances among one set of rows."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f'metric="precomputed" needs the distances among the rows, as a square matrix, and X is '
            f"{matrix.shape[0]:,} x {matrix.shape[1]:,}."
        )
    for part in blocks(*matrix.shape) if not sparse.issparse(matrix) else [slice(None)]:
        check_distances(matrix[part])
    diagonal = matrix.diagonal().astype(np.float64)
    if diagonal.mean() > _ASYMMETRY * float(matrix.max()) and not (
        sparse.issparse(matrix) and np.ptp(matrix.data) == 0
    ):
        raise ValueError(
            "The matrix looks like similarities, since rows are not at distance 0 from themselves. "
            "Turn them into distances first, for example as 1 less each."
        )
    if not sparse.issparse(matrix):
        some = sample_rows(len(matrix), _CHECKED_ROWS)
        block = matrix[np.ix_(some, some)].astype(np.float64)
        if np.linalg.norm(block - block.T) > _ASYMMETRY * np.linalg.norm(block):
            raise ValueError(
                "The distance matrix is not symmetric. If it holds one triangle, add its transpose; "
                "and check that its rows and columns are in the same order."
            )


def nearest_given(rows: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k least distances in each of `rows` and their columns, nearest first. Short rows are padded with infinity."""
    if not sparse.issparse(rows):
        found = np.argpartition(rows, k - 1, axis=1)[:, :k]
        found = np.take_along_axis(found, np.argsort(np.take_along_axis(rows, found, 1), axis=1, kind="stable"), 1)
        return np.take_along_axis(rows, found, 1).astype(np.float64), found
    counts = np.diff(rows.indptr)
    if not counts.all():
        raise ValueError("A new row has no edge to any fitted row, so it has no place on the map.")
    order = np.lexsort([rows.data, np.repeat(np.arange(len(counts)), counts)])
    entries = order[rows.indptr[:-1, None] + np.minimum(np.arange(k), counts[:, None] - 1)]
    return np.where(np.arange(k) < counts[:, None], rows.data[entries], np.inf), rows.indices[entries]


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
    order = np.lexsort([lengths, (np.arange(len(starts)) >= own.nnz) & (not by_length), starts])
    bounds = np.r_[0, np.cumsum(np.bincount(starts, minlength=given.shape[0]))].astype(np.int32)
    return sparse.csr_array((lengths[order], ends[order].astype(np.int32), bounds), given.shape)


def graph_neighbors(graph: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Path lengths and indices (n, k): a node's own edges, then its neighbours'. Short rows repeat the node."""
    distances = np.zeros((graph.shape[0], k), np.float32)
    found = np.empty((graph.shape[0], k), np.int32)
    _breadth_first(graph.indptr, graph.indices, graph.data, distances, found)
    return distances, found


@kernel
def _breadth_first(
    starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, distances: np.ndarray, found: np.ndarray
) -> None:
    n, k = found.shape
    seen_by = np.full(n, -1)
    for i in range(n):
        seen_by[i] = i
        count = 0
        turn = -1
        while turn < count < k:
            node = i if turn < 0 else found[i, turn]
            for e in range(starts[node], starts[node + 1]):
                if seen_by[ends[e]] != i and count < k:
                    seen_by[ends[e]] = i
                    found[i, count] = ends[e]
                    distances[i, count] = lengths[e] + (0 if turn < 0 else distances[i, turn])
                    count += 1
            turn += 1
        for rank in range(count, k):
            found[i, rank] = i
