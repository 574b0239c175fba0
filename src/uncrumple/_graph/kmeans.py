"""Cutting points into small cells."""

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.threads import serial_openmp

_ROWS_PER_CENTRE = 24  # cells need only be compact, so a sample and a few rounds are enough
_ROUNDS = 3


def cell_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, W) rough k-means centres of distinct `points` (n, W)."""
    from sklearn.cluster import KMeans

    if count == 1:
        return points.mean(0, keepdims=True, dtype=np.float64)
    sample = points[sample_rows(len(points), _ROWS_PER_CENTRE * count, rng)].astype(np.float64)
    start = sample[rng.choice(len(sample), count, replace=False)]
    with serial_openmp():
        return KMeans(count, init=start, n_init=1, max_iter=_ROUNDS, random_state=0).fit(sample).cluster_centers_
