"""Cutting points into small cells."""

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import blocks, in_threads, sample_rows, squares

_ROWS_PER_CENTRE = 24  # cells need only be compact, so a sample and a few rounds are enough
_ROUNDS = 3


def cell_centres(points: np.ndarray, count: int, rng: np.random.Generator, n_threads: int = 1) -> np.ndarray:
    """(count, W) rough k-means centres of `points` (n, W).

    scikit-learn's KMeans takes longer to import than this takes to run, and warns of cells that come out empty.
    """
    if count == 1:
        return points.mean(0, keepdims=True, dtype=np.float64)
    sample = points[sample_rows(len(points), _ROWS_PER_CENTRE * count, rng)].astype(np.float64)
    origin = sample.mean(0)
    sample -= origin
    centres = sample[rng.choice(len(sample), count, replace=False)]
    rounded = (sample / (np.abs(sample).max() or 1)).astype(np.float32)
    for _ in range(_ROUNDS):
        cells = nearest_centres(rounded, (centres / (np.abs(sample).max() or 1)).astype(np.float32), n_threads)
        sizes = np.bincount(cells, minlength=count)[:, None]
        members = sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)), (count, len(cells)))
        centres = np.where(sizes > 0, members @ sample / np.maximum(sizes, 1), centres)
    return centres + origin


def nearest_centres(points: np.ndarray, centres: np.ndarray, n_threads: int = 1) -> np.ndarray:
    """(n,) each point's cell."""
    parts = blocks(len(points), 8 * len(centres))
    return np.concatenate(in_threads(lambda part: centre_scores(points[part], centres).argmin(1), parts, n_threads))


def centre_scores(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(n, C) half the squared distances, less each point's own part, at the precision of `centres`."""
    scores = -points.astype(centres.dtype, copy=False) @ centres.T
    scores += squares(centres) / 2
    return scores
