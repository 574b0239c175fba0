"""The neighbour graph, which every kind of input becomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

_RANK_OFFSET = 3  # weights of 1 / (3 + rank) fall about as t-SNE's do, averaged over several perplexities
REACH = 1.15  # times the radius of the neighbourhood that an edge ends in; few edges within a group are longer
FAINTEST = 0.03  # still sets an outlier on the side where its nearest rows are


@dataclass(frozen=True, eq=False)
class Affinities:
    """Each row's neighbours, weighted by rank, so that dense and sparse places count alike."""

    neighbors: np.ndarray  # (n, k) int32, nearest first
    distances: np.ndarray  # (n, k) float32

    def __len__(self) -> int:
        return len(self.neighbors)

    @property
    def rank_weights(self) -> np.ndarray:
        """(k,) weight of a neighbour by its rank. They sum to 1."""
        weights = 1 / (_RANK_OFFSET + np.arange(self.neighbors.shape[1]))
        return weights / weights.sum()

    @cached_property
    def radii(self) -> np.ndarray:
        """(n,) how far each row's neighbourhood reaches."""
        return self.distances.max(1)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(n, n) symmetric float32 weights, whose rows sum to about 1.

        An edge fades where it is longer than the neighbourhood that it ends in. An outlier or a rare group has such
        edges only for want of nearer rows, and they would pull it into a group that it is no part of.
        """
        n, k = self.neighbors.shape
        weights = (np.float32(REACH) * self.radii).take(self.neighbors)
        with np.errstate(all="ignore"):  # an edge of no length does not fade
            weights /= self.distances
        np.fmin(weights, 1, out=weights)
        weights *= weights
        weights *= weights
        np.maximum(weights, np.float32(FAINTEST), out=weights)
        weights *= (self.rank_weights / 2).astype(np.float32)
        starts = k * np.arange(n + 1, dtype=np.int32)
        one_way = sparse.csr_array(
            (weights.ravel(), self.neighbors.astype(np.int32, copy=False).ravel(), starts), (n, n)
        )
        return one_way + one_way.T

    def divergence_offset(self) -> float:
        """The constant that turns the neighbourhood loss into a Kullback-Leibler divergence, zero at best."""
        weights = self.matrix.data[:: 1 + len(self) // 20_000].astype(np.float64)
        return float(weights @ np.log(weights * len(self)) / weights.sum())
