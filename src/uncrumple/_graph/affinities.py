"""The weighted neighbour graph that training and refinement share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

_RANK_OFFSET = 4  # weights of 1 / (4 + rank) fall about as t-SNE's do, averaged over several perplexities


@dataclass(frozen=True, eq=False)
class Affinities:
    """Each row's neighbours, weighted by rank alone, so that dense and sparse places count alike."""

    neighbors: np.ndarray  # (n, k) nearest first

    @property
    def rank_weights(self) -> np.ndarray:
        """(k,) weight of a neighbour by its rank. They sum to 1."""
        weights = 1 / (_RANK_OFFSET + np.arange(self.neighbors.shape[1]))
        return weights / weights.sum()

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(n, n) symmetric float32 weights, whose rows sum to 1 on average."""
        n, k = self.neighbors.shape
        weights = np.tile((self.rank_weights / 2).astype(np.float32), n)
        starts = k * np.arange(n + 1, dtype=np.int32)
        one_way = sparse.csr_array((weights, self.neighbors.astype(np.int32).ravel(), starts), shape=(n, n))
        return one_way + one_way.T

    def divergence_offset(self) -> float:
        """The constant that turns the neighbourhood loss into a Kullback-Leibler divergence, zero at best."""
        n = len(self.neighbors)
        weights = self.matrix.data[:: 1 + n // 20_000].astype(np.float64)
        return float(weights @ np.log(weights * n) / weights.sum())
