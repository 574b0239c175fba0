"""Keeping rare groups in a bounded training sample, and summarising the data as prototypes."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, squares
from uncrumple._graph.neighbors import NeighborIndex

_SMALLEST_CELL = 4


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Means (m, W) of small cells of the data, with each cell's RMS radius (m,)."""

    centres: np.ndarray
    radii: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, remainder: np.ndarray, count: int, rng: np.random.Generator) -> "Prototypes":
        """Two rounds of k-means. Cells of only a few rows are dropped, so a prototype is never one training row."""
        centres = points[rng.choice(len(points), max(1, min(count, len(points) // 8)), replace=False)]
        for _ in range(2):
            cells = NeighborIndex(centres).query(points, 1)[:, 0]
            sizes = np.bincount(cells)
            centres = (
                np.column_stack([np.bincount(cells, column) for column in points.T]) / np.maximum(sizes, 1)[:, None]
            )
            spread = np.bincount(cells, squares(points - centres[cells]) + remainder) / np.maximum(sizes, 1)
            kept = sizes >= min(_SMALLEST_CELL, sizes.max())
            centres, radii = centres[kept], np.sqrt(spread[kept])
        return cls(centres, radii)

    def distances(self, pca: PrincipalComponents, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distance (n,) to its nearest prototype, in the pca's units, and that prototype's radius."""
        points = pca.project(rows)
        cells = NeighborIndex(self.centres).query(points, 1)[:, 0]
        return np.sqrt(squares(points - self.centres[cells]) + pca.remainder(rows, points)), self.radii[cells]

    def novelty(self, pca: PrincipalComponents, rows: Matrix) -> np.ndarray:
        """(n,) distance to the nearest prototype, in multiples of what is usual there."""
        distances, radii = self.distances(pca, rows)
        return distances / (np.maximum(radii, np.median(self.radii)) + 1e-12)


def unusual_rows(novelty: np.ndarray, sampled: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of up to `count` rows that the uniform sample describes badly and does not hold."""
    usual = np.quantile(novelty[sampled], 0.995)
    candidates = np.setdiff1d(np.flatnonzero(novelty > 1.1 * usual), sampled)
    # Drawn, not ranked, so that the farthest group cannot crowd out the others.
    priority = rng.exponential(size=len(candidates)) / np.minimum(novelty[candidates] / max(usual, 1e-12), 2) ** 8
    return np.sort(candidates[np.argsort(priority)[:count]])
