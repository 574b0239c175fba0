"""Choosing the rows that a map is learnt from, of a source that may not fit in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uncrumple._arrays.pca import inliers
from uncrumple._arrays.rows import Matrix, distinct_rows, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import map_rows, stacked, take_rows
from uncrumple._manifold.sampling import Prototypes, unusual_rows

SAMPLE_ROWS = 16_000  # for the preprocessing, the principal components and the manifold
REFINED_ROWS = 200_000
_UNUSUAL_SHARE = 0.05
_NOVELTY_PROTOTYPES = 192
_READ_CELLS = 1 << 25  # of the raw rows, held at once

Process = Callable[[Matrix], Matrix]  # from raw rows to those that are mapped; each row on its own


def first_rows(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """The rising numbers of every row or, of many, a uniform sample."""
    return sample_rows(n_rows, SAMPLE_ROWS, rng)


def with_unusual_rows(
    source: Any, process: Process, chosen: np.ndarray, rows: Matrix, rng: np.random.Generator, n_threads: int
) -> Sample:
    """The `chosen` rows, given processed as `rows`, and those of `source` that they describe badly."""
    sample = Sample.of(rows, rng, chosen)
    if source.shape[0] == len(chosen):
        return sample
    prototypes = Prototypes.fit(sample.points, sample.remainder, _NOVELTY_PROTOTYPES, rng)
    novelty = map_rows(source, lambda raw: prototypes.novelty(sample.pca, process(raw)), (), np.float32, n_threads)
    rare = unusual_rows(np.asarray(novelty), chosen, int(_UNUSUAL_SHARE * SAMPLE_ROWS), rng)
    if not len(rare):
        return sample
    return Sample.of(stacked([rows, process(take_rows(source, rare))]), rng, np.concatenate([chosen, rare]))


def with_refined_rows(source: Any, process: Process, sample: Sample, rng: np.random.Generator) -> Sample:
    """`sample` and then up to `REFINED_ROWS` rows of `source`, in the sample's coordinates."""
    n_rows, n_columns = source.shape
    if n_rows <= SAMPLE_ROWS:
        return sample
    added = np.setdiff1d(sample_rows(n_rows, REFINED_ROWS, rng), sample.rows)
    points = [sample.points]
    remainders = [sample.remainder]
    size = max(1, _READ_CELLS // max(n_columns, 1024))
    for at in range(0, len(added), size):
        rows = process(take_rows(source, added[at : at + size]))
        points.append(sample.pca.project(rows))
        remainders.append(sample.pca.remainder(rows, points[-1]))
    whole = np.concatenate(points)
    kept = distinct_rows(whole.round(12))
    kept = kept[inliers(whole)[kept]]
    return Sample(sample.pca, whole[kept], np.concatenate(remainders)[kept], np.concatenate([sample.rows, added])[kept])
