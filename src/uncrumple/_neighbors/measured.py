"""From rows and a metric, a matrix of distances or a graph, in memory, to their neighbour graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array

from uncrumple._arrays.duplicates import unique_rows
from uncrumple._arrays.rows import Matrix, runs, sample_rows
from uncrumple._arrays.sources import is_out_of_core, stacked, take_rows
from uncrumple._neighbors.graph import Graph
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex, check_square

_READ_CELLS = 1 << 22


def checked_matrix(X: Any) -> Matrix:
    """A square matrix of distances, or a graph as a sparse one."""
    X = take_rows(X, np.arange(X.shape[0])) if is_out_of_core(X) else X
    matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    check_square(matrix)
    return matrix


def measured(X: Any, name: Any, take: Callable[[np.ndarray], Matrix] | None = None) -> tuple[Metric | None, Matrix]:
    """The metric of this `name`, fitted to X, and X as it stores rows. For "precomputed", None and the checked matrix.

    `take` gives the rows at some rising numbers, if X cannot.
    """
    if name == "precomputed":
        return None, checked_matrix(take(np.arange(X.shape[0])) if take else X)
    if not take:
        X = X if is_out_of_core(X) else check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    read = take or partial(take_rows, X)
    n_rows, size = X.shape[0], 1 + _READ_CELLS // X.shape[1]
    metric = Metric.fit(name, read(sample_rows(n_rows, size)))

    def stored(part: slice) -> Matrix:
        rows = read(np.arange(part.start, part.stop))
        assert_all_finite(rows, allow_nan=name == "nan_euclidean", input_name="X")
        return metric.stored(rows)

    return metric, stacked([stored(part) for part in runs(n_rows, max(size, 1024))])


def linked(
    metric: Metric | None, rows: Matrix, k: int, seed: int, n_threads: int = 1, *, merge_copies: bool = True
) -> tuple[Graph, np.ndarray]:
    """The graph of up to k neighbours of what `measured` gave, and each row's node (n,) in it."""
    is_graph = metric is None and sparse.issparse(rows)
    kept = nodes = np.arange(rows.shape[0])
    if merge_copies and not is_graph:
        kept, nodes = unique_rows(rows)
    k = min(k, len(kept) - 1)
    if not k:
        raise ValueError("X needs at least 2 different rows.")
    if is_graph:
        return Graph.of_graph(rows, k), nodes
    if metric is None:
        return Graph.of_index(PrecomputedIndex(kept, rows), k, n_threads), nodes
    index, order = PivotIndex.fit(metric, rows[kept], np.random.default_rng(seed), n_threads, k)
    return Graph.of_index(index, k, n_threads), np.argsort(order)[nodes]
