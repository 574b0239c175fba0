"""Cutting points into small cells."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import blocks, in_threads, sample_rows
from uncrumple._neighbors.exact import ExactIndex

Assign = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # `nearest_centres`, or the same on a device

_ROWS_PER_CENTRE = 24  # cells need only be compact, so a sample and a few rounds are enough
_ROUNDS = 3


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
