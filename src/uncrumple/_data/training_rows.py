"""Choosing the rows that a map is learnt from, of data that may not fit in memory."""

from functools import partial

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import PrincipalComponents, Sample, inliers
from uncrumple._arrays.rows import Matrix, runs, sample_rows, stacked, values_per_row, with_values
from uncrumple._arrays.sources import computed, take_rows
from uncrumple._data.data import Data, Seen
from uncrumple._data.preparation import ColumnProfile
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.smoothing import Smoothing
from uncrumple._neighbors.kmeans import Prototypes, unusual_rows

_UNUSUAL_SHARE = 0.05
_NOVELTY_PROTOTYPES = 192
_PROFILED_ROWS = 4000
_LEAST_THINNED_ROWS = 300  # fewer would not show a manifold


def training_sample(data: Data, seen: Seen, rng: np.random.Generator, n_threads: int) -> tuple[Sample, ColumnProfile]:
    """The rows to find the manifold in, and what they say of the raw columns."""
    chosen, raw = seen.rows, seen.values
    if _stride(data) > 1:
        chosen, raw = _thinned(data, limits.SAMPLE_ROWS, rng), None
    if raw is None:
        raw = take_rows(data.source, chosen)
    sample = _with_unusual_rows(data, chosen, data.take(chosen, raw), rng, n_threads)
    if len(sample.points) < 2:
        raise ValueError(f"A map needs at least 2 different rows; X has 1 (n_samples={len(data)}).")
    _, in_raw, in_sample = np.intersect1d(chosen, sample.rows, return_indices=True)
    some = sample_rows(len(in_raw), _PROFILED_ROWS)
    raw = raw[in_raw[some]]
    filling = Preprocessing.fit(raw, ["impute"], unit_length=False)
    means = (seen.angles.after(filling, raw)[0] if seen.angles else filling).fill
    assert means is not None
    return sample, ColumnProfile.of(raw, means, data.preparation.in_own_columns(raw), sample.points[in_sample[some]])


def rows_that_fit(data: Data, k: int, rng: np.random.Generator) -> np.ndarray:
    """The rising numbers of as many rows as half the memory can lay out, with k neighbours each."""
    return _thinned(data, limits.graph_rows(k), rng)


def _with_unusual_rows(
    data: Data, chosen: np.ndarray, rows: Matrix, rng: np.random.Generator, n_threads: int
) -> Sample:
    """The `chosen` rows, given as `rows`, and those of `data` that they describe badly."""
    sample = Sample.of(rows, rng, chosen, n_threads, data.preparation.n_axes)
    if _n_thinned(data) == len(chosen):
        return sample
    prototypes = Prototypes.fit(sample.points, sample.residual, _NOVELTY_PROTOTYPES, rng)
    novelty = data.map_blocks(lambda block: prototypes.novelty(sample.pca, block), (), np.float32, n_threads)
    rare = unusual_rows(computed(novelty), chosen, int(_UNUSUAL_SHARE * limits.SAMPLE_ROWS), rng)
    if not len(rare):
        return sample
    return Sample.of(
        stacked([rows, data.take(rare)]), rng, np.concatenate([chosen, rare]), n_threads, data.preparation.n_axes
    )


def rows_to_lay_out(data: Data, sample: Sample, k: int, rng: np.random.Generator, n_threads: int) -> Sample:
    """Every distinct row of `data`, or as many as half the memory holds, in the sample's coordinates and float32."""
    if _n_thinned(data) > limits.SAMPLE_ROWS:
        is_laid = np.zeros(len(data), bool)
        is_laid[rows_that_fit(data, k, rng)] = is_laid[sample.rows] = True
        rows = np.flatnonzero(is_laid)
        laid = Sample(sample.pca, *coordinates_of(data, rows, sample.pca, n_threads), rows)
    else:
        laid = Sample(sample.pca, sample.points.astype(np.float32), sample.residual.astype(np.float32), sample.rows)
    kept = distinct_rows(laid.points)
    kept = kept[inliers(laid.points)[kept]]
    return laid if len(kept) == len(laid.rows) else laid.take(kept)


def coordinates_of(
    data: Data, rows: np.ndarray, pca: PrincipalComponents, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The float32 principal coordinates (m, W) of some `rows`, and the squared length (m,) that they leave out."""
    table = data.map_some(rows, partial(_coordinates, pca), pca.axes.shape[1] + 1, np.float32, n_threads)
    return table[:, :-1], table[:, -1]


def whole_rows(data: Data, rows: np.ndarray, centre: np.ndarray, unit: float, n_threads: int) -> Matrix | None:
    """The rising `rows` in all their columns, in float32 and in this `unit`, or None if they would crowd the memory."""
    first = data.take(rows[:64])
    per_row = values_per_row(first) * (4 if sparse.issparse(first) else 1)
    if 4 * per_row * len(rows) > limits.memory_size() / 4:
        return None
    if not sparse.issparse(first):
        return data.map_some(rows, partial(_centred, centre, unit), first.shape[1], np.float32, n_threads)
    parts = (data.take(rows[part]) for part in runs(len(rows), limits.PART_CELLS // per_row))
    return stacked([with_values(part, _centred(0.0, unit, part.data).astype(np.float32)) for part in parts])


def _centred(centre: np.ndarray | float, unit: float, values: np.ndarray) -> np.ndarray:
    values = values - centre
    values /= unit
    return values.clip(-1e15, 1e15, out=values)  # float32 can still sum their squares


def _coordinates(pca: PrincipalComponents, rows: Matrix) -> np.ndarray:
    points = pca.project(rows)
    return np.column_stack([points, pca.residual(rows, points)]).clip(-1e18, 1e18)  # float32 can still square that


def _stride(data: Data) -> int:
    """Rows fewer steps apart than this are near copies after smoothing, and would pass for a smooth curve."""
    smoothing = data.preparation.stage(Smoothing)
    if smoothing is None or smoothing.filters is not None:  # what is not smoothed keeps the rows distinct
        return 1
    return max(1, min(int(smoothing.width), len(data) // _LEAST_THINNED_ROWS))


def _n_thinned(data: Data) -> int:
    return -(-len(data) // _stride(data))


def _thinned(data: Data, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rising numbers of up to `count` random rows, at least a stride apart in time."""
    chosen, timeline = sample_rows(_n_thinned(data), count, rng), data.grouping.timeline
    return np.sort(timeline.order[_stride(data) * chosen]) if timeline and _stride(data) > 1 else chosen
