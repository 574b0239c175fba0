"""The rates behind counts: those of similar rows, pooled, and then moved towards what a row's own counts say."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, dense, squares, with_values
from uncrumple._neighbors.index import ExactIndex
from uncrumple._neighbors.kmeans import cell_centres, cell_sums, nearest_centres

_CELL_ROWS = 15
_MOST_CELLS = 256
_SMALLEST_CELL = 4  # so that a model holds no one row's counts
_PRIOR_PAIRS = 0.3  # of counts in one row, which speak for a dispersion of 0 in a column that has hardly any


@dataclass(frozen=True, eq=False)
class Rates:
    """The counts of the fitted rows, summed over small cells of the signal."""

    centres: np.ndarray  # (K, k)
    sizes: np.ndarray  # (K,) rows
    sums: sparse.csr_array  # (K, D) float32
    dispersion: float  # of the common columns, typically
    dispersions: np.ndarray  # (D,) the squared coefficient of variation of a column's rate among similar rows
    depth_dispersion: float  # and that of the rows' totals

    @classmethod
    def fit(cls, points: np.ndarray, counts: Matrix, rng: np.random.Generator) -> "Rates":
        """`points` (n, k) are the signal of the `counts` (n, D)."""
        cells = _cells(points, rng)
        sizes = np.bincount(cells)
        counts = sparse.csr_array(counts)
        totals = counts.sum(axis=1)
        sums, dispersions = _pooled(counts, totals, cells)
        depth_dispersion = _pooled(sparse.csr_array(totals[:, None]), np.ones(len(cells)), cells)[1].item()
        dispersion = float(np.median(dispersions[np.argsort(sums.sum(axis=0))[len(dispersions) // 2 :]]))
        centres = cell_sums(points, cells, len(sizes)) / sizes[:, None]
        return cls(centres, sizes, sums.astype(np.float32), dispersion, dispersions, depth_dispersion)

    def usual(self, points: np.ndarray) -> np.ndarray:
        """(n, D) the mean counts of the rows near each of `points`."""
        count = min(round(np.sqrt(2 * len(self.centres))) + 1, len(self.centres))  # of more rows, more but nearer ones
        distances, found = self._index.query(points, count)
        weights = (1 - distances**2 / (distances[:, -1:] ** 2 + 1e-300)) ** 2 + 1e-12
        weights /= (weights * self.sizes[found]).sum(1, keepdims=True)
        starts, shape = count * np.arange(len(points) + 1), (len(points), len(self.centres))
        return dense(sparse.csr_array((weights.ravel(), found.ravel(), starts), shape) @ self.sums)

    def own(self, usual: np.ndarray, counts: Matrix) -> np.ndarray:
        """The `usual` rates at each row's own depth, and then moved towards its counts.

        Both are the best linear estimates, where the dispersion that all columns have is noise and any more is signal.
        """
        expected = usual.sum(1) + 1e-300
        common = self.dispersion * squares(usual / expected[:, None])
        depths = _estimate(expected, counts.sum(axis=1), self.depth_dispersion, common)
        return _estimate(usual * (depths / expected)[:, None], dense(counts), self.dispersions, self.dispersion)

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.centres)


def _cells(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n,) each row's. The farthest rows start cells too, or a rare kind would be pooled with a common one."""
    centres = cell_centres(points, int(np.clip(len(points) // _CELL_ROWS, 1, _MOST_CELLS)), rng)
    distances = squares(points - centres[nearest_centres(points, centres)])
    for _ in range(len(centres) // 8):
        centres = np.vstack([centres, points[distances.argmax()]])
        distances = np.minimum(distances, squares(points - centres[-1]))
    sizes = np.bincount(nearest_centres(points, centres), minlength=len(centres))
    return np.unique(nearest_centres(points, centres[sizes >= _SMALLEST_CELL]), return_inverse=True)[1]


def _estimate(rates: np.ndarray, counts: np.ndarray, dispersion: Any, as_noise: Any) -> np.ndarray:
    signal = np.maximum(dispersion - as_noise, 0) * rates
    return rates + signal / (1 + signal + as_noise * rates) * (counts - rates)


def _pooled(counts: sparse.csr_array, depths: np.ndarray, cells: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Each cell's sums, and each column's dispersion within the cells.

    At the rate r, x (x - 1) has the mean (1 + dispersion) r², and the product of two rows' counts has r².
    """
    places = np.array([cells, np.arange(len(cells))], counts.indices.dtype)  # wider ones would widen the counts' too
    sums, squared = sparse.csr_array((np.ones(len(cells)), tuple(places))) @ counts, with_values(counts, counts.data**2)
    alone = np.bincount(cells, depths**2)
    across = np.bincount(cells, depths) ** 2 - alone
    is_used = across > 1e-9 * alone
    shares = is_used * alone / np.where(is_used, across, 1)
    expected = shares @ with_values(sums, sums.data**2) - shares[cells] @ squared
    return sums, np.maximum(is_used[cells] @ squared - is_used @ sums - expected, 0) / (expected + _PRIOR_PAIRS)
