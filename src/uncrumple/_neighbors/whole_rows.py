"""Ranking neighbours by the whole rows, where principal components only proposed them."""

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, in_threads, runs
from uncrumple._neighbors.cells import edge_squares
from uncrumple._neighbors.metrics import Metric

CANDIDATES = 2  # for each neighbour wanted
_BLOCK_ROWS = 64  # rows that are next to each other in an index share most of their candidates


def reranked(rows: Matrix, candidates: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (n, k), nearest first, of the best of each row's `candidates` (n, c) among `rows`."""

    def rank(part: slice) -> tuple[np.ndarray, np.ndarray]:
        distances = _distances(rows, part, candidates[part])
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(candidates[part], order, 1)

    distances, neighbors = zip(*in_threads(rank, runs(len(candidates), _BLOCK_ROWS), n_threads), strict=True)
    return np.concatenate(distances).astype(np.float32), np.concatenate(neighbors)


def _distances(rows: Matrix, part: slice, candidates: np.ndarray) -> np.ndarray:
    if not sparse.issparse(rows):
        return np.sqrt(edge_squares(rows[part], rows, candidates))
    asked, positions = np.unique(candidates, return_inverse=True)
    table = Metric("euclidean").between(rows[part], rows[asked])
    return np.take_along_axis(table, positions.reshape(candidates.shape), 1)
