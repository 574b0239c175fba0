"""Keeping rare groups in a bounded training sample, and summarising the data as prototypes."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, sample_rows, squares
from uncrumple._neighbors.exact import ExactIndex
from uncrumple._neighbors.kmeans import cell_centres, cell_sums

_SMALLEST_CELL = 4
_USUAL_QUANTILE = 0.995  # of the uniform sample's novelty
_TAIL_MARGIN = 1.1  # leaves out the tails of the groups that the sample holds
_CLEARLY_NOVEL = 2.0  # times the usual novelty, past which all rows are drawn alike
_PREFERENCE = 8  # a clearly novel row is then over 100 times as likely to be drawn as one at the margin


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Means (m, W) of small cells of the data, with each cell's RMS radius (m,)."""

    centres: np.ndarray
    radii: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, residual: np.ndarray, count: int, rng: np.random.Generator) -> "Prototypes":
        """Cells of only a few rows are dropped, so that a prototype is never one training row."""
        count = max(1, min(count, len(points) // (2 * _SMALLEST_CELL)))
        centres = cell_centres(points[sample_rows(len(points), _SMALLEST_CELL * count, rng)], count, rng, rounds=1)
        cells = ExactIndex(centres).nearest(points, 1)[:, 0]
        sizes = np.bincount(cells)
        centres = cell_sums(points, cells, len(sizes)) / np.maximum(sizes, 1)[:, None]
        spread = np.bincount(cells, squares(points - centres[cells]) + residual) / np.maximum(sizes, 1)
        kept = sizes >= min(_SMALLEST_CELL, sizes.max())
        return cls(centres[kept], np.sqrt(spread[kept]))

    def distances(self, pca: PrincipalComponents, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distance (n,) to its nearest prototype, in the pca's units, and that prototype's radius."""
        points = pca.project(rows)
        cells = ExactIndex(self.centres).nearest(points, 1)[:, 0]
        return np.sqrt(squares(points - self.centres[cells]) + pca.residual(rows, points)), self.radii[cells]

    def novelty(self, pca: PrincipalComponents, rows: Matrix) -> np.ndarray:
        """(n,) distance to the nearest prototype, in multiples of what is usual there."""
        distances, radii = self.distances(pca, rows)
        return distances / (np.maximum(radii, np.median(self.radii)) + 1e-12)


def unusual_rows(novelty: np.ndarray, sampled: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of up to `count` rows that the uniform sample describes badly and does not hold."""
    usual = np.quantile(novelty[sampled], _USUAL_QUANTILE)
    candidates = np.setdiff1d(np.flatnonzero(novelty > _TAIL_MARGIN * usual), sampled)
    # Drawn, not ranked, so that the farthest group cannot crowd out the others.
    odds = np.minimum(novelty[candidates] / max(usual, 1e-12), _CLEARLY_NOVEL) ** _PREFERENCE
    priority = rng.exponential(size=len(candidates)) / odds
    return np.sort(candidates[np.argsort(priority)[:count]])
