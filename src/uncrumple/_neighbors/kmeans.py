"""Summing up rows by the centres of small cells: k-means, and prototypes that tell usual rows from novel ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, blocks, in_threads, sample_rows, squares
from uncrumple._neighbors.index import ExactIndex

Assign = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # `nearest_centres`, or the same on a device

_ROWS_PER_CENTRE = 24  # cells need only be compact, so a sample and a few rounds are enough
_ROUNDS = 3

_SMALLEST_CELL = 4
_USUAL_QUANTILE = 0.995  # of the uniform sample's novelty
_TAIL_MARGIN = 1.1  # leaves out the tails of the groups that the sample holds
_CLEARLY_NOVEL = 2.0  # times the usual novelty, past which all rows are drawn alike
_PREFERENCE = 8  # a clearly novel row is then over 100 times as likely to be drawn as one at the margin


def cell_centres(
    points: np.ndarray,
    count: int,
    rng: np.random.Generator,
    n_threads: int = 1,
    assign: Assign | None = None,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """(count, W) rough k-means centres of `points` (n, W).

    scikit-learn's KMeans takes longer to import than this takes to run, and warns of cells that come out empty.
    """
    if count == 1:
        return points.mean(0, keepdims=True, dtype=np.float64)
    sample = points[sample_rows(len(points), _ROWS_PER_CENTRE * count, rng)].astype(np.float64)
    centres = sample[rng.choice(len(sample), count, replace=False)]
    for _ in range(rounds):
        cells = (assign or nearest_centres)(sample, centres, n_threads)
        sizes = np.bincount(cells, minlength=count)[:, None]
        centres = np.where(sizes > 0, cell_sums(sample, cells, count) / np.maximum(sizes, 1), centres)
    return centres


def cell_sums(points: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """(count, W) float64 sums of the `points` in each cell."""
    return sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)), (count, len(cells))) @ points


def nearest_centres(points: np.ndarray, centres: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """(n,) each point's cell."""
    index = ExactIndex(centres)
    return np.concatenate(
        in_threads(lambda part: index.nearest(points[part], 1)[:, 0], blocks(*points.shape), n_threads)
    )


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
