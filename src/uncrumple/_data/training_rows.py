"""Choosing the rows that a map is learnt from, of a source that may not fit in memory."""

from functools import partial
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import map_rows, stacked
from uncrumple._data.prepared import PreparedRows, Step
from uncrumple._limits import memory_size
from uncrumple._neighbors.prototypes import Prototypes, unusual_rows

SAMPLE_ROWS = 16_000  # for the preprocessing, the principal components and the manifold
ROW_BYTES = 2000  # at the peak of laying out a row of 64 columns
_UNUSUAL_SHARE = 0.05
_NOVELTY_PROTOTYPES = 192
_READ_CELLS = 1 << 24  # of the raw rows, held at once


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
    sample = Sample.of(rows, rng, chosen, n_threads)
    if source.n_thinned == len(chosen):
        return sample
    prototypes = Prototypes.fit(sample.points, sample.residual, _NOVELTY_PROTOTYPES, rng)
    novelty = source.map(lambda block: prototypes.novelty(sample.pca, block), (), np.float32, n_threads)
    rare = unusual_rows(np.asarray(novelty), chosen, int(_UNUSUAL_SHARE * SAMPLE_ROWS), rng)
    if not len(rare):
        return sample
    return Sample.of(stacked([rows, source.take(rare)]), rng, np.concatenate([chosen, rare]), n_threads)


def rows_to_lay_out(source: PreparedRows, sample: Sample, rng: np.random.Generator, n_threads: int) -> Sample:
    """Every distinct row of `source`, or as many as half the memory holds, in the sample's coordinates and float32."""
    if source.n_thinned > SAMPLE_ROWS:
        is_laid = np.zeros(len(source), bool)
        is_laid[source.sample(memory_size() // (2 * ROW_BYTES), rng)] = is_laid[sample.rows] = True
        rows = np.flatnonzero(is_laid)
        laid = Sample(sample.pca, *coordinates_of(source, rows, sample.pca, n_threads), rows)
    else:
        laid = Sample(sample.pca, sample.points.astype(np.float32), sample.residual.astype(np.float32), sample.rows)
    kept = distinct_rows(laid.points)
    return laid.take(kept[inliers(laid.points)[kept]])


def coordinates_of(
    source: PreparedRows, rows: np.ndarray, pca: PrincipalComponents, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The float32 principal coordinates (m, W) of some `rows`, and the squared length (m,) that they leave out."""
    table = map_some(source, rows, partial(_coordinates, pca), pca.axes.shape[1] + 1, np.float32, n_threads)
    return table[:, :-1], table[:, -1]


def map_some(
    source: PreparedRows, rows: np.ndarray, function: Step, width: int, dtype: Any, n_threads: int
) -> np.ndarray:
    """(m, width) `function` of the prepared rows at the rising numbers `rows`, read a part at a time."""
    if 2 * len(rows) > len(source):
        whole = np.asarray(source.map(function, (width,), dtype, n_threads))
        return whole if len(rows) == len(source) else whole[rows]
    result = np.empty((len(rows), width), dtype)
    size = max(1, _READ_CELLS // max(source.shape[1], 64))
    for at in range(0, len(rows), size):
        result[at : at + size] = map_rows(source.take(rows[at : at + size]), function, (width,), dtype, n_threads)
    return result


def _coordinates(pca: PrincipalComponents, rows: Matrix) -> np.ndarray:
    points = pca.project(rows)
    return np.column_stack([points, pca.residual(rows, points)]).clip(-1e18, 1e18)  # float32 can still square that
