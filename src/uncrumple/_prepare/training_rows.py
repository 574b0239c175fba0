"""Choosing the rows that a map is learnt from, of a source that may not fit in memory."""

import numpy as np

from uncrumple._arrays.pca import inliers
from uncrumple._arrays.rows import Matrix, distinct_rows, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import stacked
from uncrumple._graph.prototypes import Prototypes, unusual_rows
from uncrumple._prepare.prepared import PreparedRows

SAMPLE_ROWS = 16_000  # for the preprocessing, the principal components and the manifold
REFINED_ROWS = 200_000
_UNUSUAL_SHARE = 0.05
_NOVELTY_PROTOTYPES = 192
_READ_CELLS = 1 << 25  # of the raw rows, held at once


def first_rows(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """The rising numbers of every row or, of many, a uniform sample."""
    return sample_rows(n_rows, SAMPLE_ROWS, rng)


def thinned_rows(source: PreparedRows, rng: np.random.Generator) -> np.ndarray:
    """The same among the rows that smoothing in time has left distinct."""
    return source.sample(SAMPLE_ROWS, rng)


def with_unusual_rows(
    source: PreparedRows, chosen: np.ndarray, rows: Matrix, rng: np.random.Generator, n_threads: int
) -> Sample:
    """The `chosen` rows, given as `rows`, and those of `source` that they describe badly."""
    sample = Sample.of(rows, rng, chosen)
    if source.n_thinned == len(chosen):
        return sample
    prototypes = Prototypes.fit(sample.points, sample.remainder, _NOVELTY_PROTOTYPES, rng)
    novelty = source.map(lambda block: prototypes.novelty(sample.pca, block), (), np.float32, n_threads)
    rare = unusual_rows(np.asarray(novelty), chosen, int(_UNUSUAL_SHARE * SAMPLE_ROWS), rng)
    if not len(rare):
        return sample
    return Sample.of(stacked([rows, source.take(rare)]), rng, np.concatenate([chosen, rare]))


def with_refined_rows(source: PreparedRows, sample: Sample, rng: np.random.Generator) -> Sample:
    """`sample` and then up to `REFINED_ROWS` rows of `source`, in the sample's coordinates."""
    if source.n_thinned <= SAMPLE_ROWS:
        return sample
    added = np.setdiff1d(source.sample(REFINED_ROWS, rng), sample.rows)
    points = [sample.points]
    remainders = [sample.remainder]
    size = max(1, _READ_CELLS // max(source.shape[1], 1024))
    for at in range(0, len(added), size):
        rows = source.take(added[at : at + size])
        points.append(sample.pca.project(rows))
        remainders.append(sample.pca.remainder(rows, points[-1]))
    whole = np.concatenate(points)
    kept = distinct_rows(whole.round(12))
    kept = kept[inliers(whole)[kept]]
    return Sample(sample.pca, whole[kept], np.concatenate(remainders)[kept], np.concatenate([sample.rows, added])[kept])
