"""The rates behind counts: those of similar rows, pooled, and then moved towards what a row's own counts say."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, dense
from uncrumple._neighbors.index import ExactIndex
from uncrumple._neighbors.kmeans import cell_centres, cell_sums, nearest_centres

_CELL_ROWS = 25
_MOST_CELLS = 256
_POOLED = 12  # cells
_PRIOR_PAIRS = 0.3  # of counts in one row, which speak for a dispersion of 0 in a column that has hardly any


@dataclass(frozen=True, eq=False)
class Rates:
    """The counts of the fitted rows, summed over small cells of the signal."""

    centres: np.ndarray  # (K, k)
    sizes: np.ndarray  # (K,) rows
    sums: sparse.csr_array  # (K, D) float32
    dispersions: np.ndarray  # (D,) the squared coefficient of variation of a column's rate among similar rows
    depth_dispersion: float  # and that of the rows' totals

    @classmethod
    def fit(cls, points: np.ndarray, counts: Matrix, rng: np.random.Generator) -> "Rates":
        """`points` (n, k) are the signal of the `counts` (n, D)."""
        seeds = cell_centres(points, int(np.clip(len(points) // _CELL_ROWS, 1, _MOST_CELLS)), rng)
        _, cells, sizes = np.unique(nearest_centres(points, seeds), return_inverse=True, return_counts=True)
        counts = sparse.csr_array(counts)
        totals = counts.sum(axis=1)
        sums, dispersions = _pooled(counts, totals, cells)
        depth_dispersion = _pooled(sparse.csr_array(totals[:, None]), np.ones(len(cells)), cells)[1].item()
        centres = cell_sums(points, cells, len(sizes)) / sizes[:, None]
        return cls(centres, sizes, sums.astype(np.float32), dispersions, depth_dispersion)

    def usual(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean counts (n, D) of the rows near each of `points`, and the mean (n, k) of their places."""
        count = min(_POOLED + 1, len(self.centres))
        distances, found = self._index.query(points, count)
        weights = ((distances[:, -1:] ** 2 - distances**2) / (distances[:, -1:] ** 2 + 1e-300)) ** 2 + 1e-12
        weights /= (weights * self.sizes[found]).sum(1, keepdims=True)
        starts, shape = count * np.arange(len(points) + 1), (len(points), len(self.centres))
        pooling = sparse.csr_array((weights.ravel(), found.ravel(), starts), shape)
        return dense(pooling @ self.sums), pooling @ (self.sizes[:, None] * self.centres)

    def own(self, usual: np.ndarray, counts: Matrix) -> np.ndarray:
        """Posterior means, under gamma priors about the `usual` rates, for each row's depth and then for each rate."""
        totals, expected = counts.sum(axis=1), usual.sum(1)
        rates = usual * ((1 + self.depth_dispersion * totals) / (1 + self.depth_dispersion * expected))[:, None]
        return rates * (1 + self.dispersions * dense(counts)) / (1 + self.dispersions * rates)

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.centres)


def _pooled(counts: sparse.csr_array, depths: np.ndarray, cells: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Each cell's sums, and each column's dispersion within the cells.

    At the rate r, x (x - 1) has the mean (1 + dispersion) r², and the product of two rows' counts has r².
    """
    count = cells.max() + 1
    sums, squared = (sparse.csr_array(cell_sums(own, cells, count)) for own in (counts, counts.power(2)))
    alone = np.bincount(cells, depths**2)
    across = np.bincount(cells, depths) ** 2 - alone
    is_used = across > 1e-9 * alone
    expected = (is_used * alone / np.where(is_used, across, 1)) @ (sums.power(2) - squared)
    return sums, np.maximum(is_used @ (squared - sums) - expected, 0) / (expected + _PRIOR_PAIRS)
