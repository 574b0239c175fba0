"""Ranking neighbours by the whole rows, where principal components only proposed them."""

import numpy as np

from uncrumple._arrays.rows import Matrix, in_threads, runs
from uncrumple._graph.metrics import Metric

CANDIDATES = 2  # for each neighbour wanted
_BLOCK_ROWS = 64  # rows that are next to each other in an index share most of their candidates


def reranked(rows: Matrix, candidates: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (n, k), nearest first, of the best of each row's `candidates` (n, c) among `rows`."""
    metric = Metric("euclidean")

    def rank(part: slice) -> tuple[np.ndarray, np.ndarray]:
        is_asked = np.zeros(len(candidates), bool)
        is_asked[candidates[part]] = True
        asked = np.flatnonzero(is_asked)
        distances = np.take_along_axis(
            metric.between(rows[part], rows[asked]), np.searchsorted(asked, candidates[part]), 1
        )
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(candidates[part], order, 1)

    distances, neighbors = zip(*in_threads(rank, runs(len(candidates), _BLOCK_ROWS), n_threads), strict=True)
    return np.concatenate(distances).astype(np.float32), np.concatenate(neighbors)
