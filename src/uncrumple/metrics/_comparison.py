"""One pass over the distances of a data set and of its maps, from which every score follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple.metrics import _kernels
from uncrumple.metrics._distances import SquaredDistances

EXACT_ROWS = 20_000
_JUDGED_ROWS = 500
_OUTER_ROWS = 100
_PAIRED_ROWS = 1000


@dataclass(frozen=True)
class Comparison:
    """What the pass found about one map, with one row for each row that was judged."""

    n_rows: int
    ranks_in_data: np.ndarray  # of the row's nearest in the map, nearest first
    ranks_in_map: np.ndarray  # of the row's nearest in the data
    data_density: np.ndarray  # one column per kernel width
    map_density: np.ndarray
    squared_error: np.ndarray

    def recall(self, sizes: Sequence[int]) -> float:
        return float(np.mean([(self.ranks_in_data[:, :k] <= k).mean() for k in sizes] or 1))

    def trust(self, sizes: Sequence[int]) -> float:
        return self._rank_score(self.ranks_in_data, sizes)

    def continuity(self, sizes: Sequence[int]) -> float:
        return self._rank_score(self.ranks_in_map, sizes)

    def kl(self, column: int) -> float:
        p, q = (density[:, column] / density[:, column].sum() for density in (self.data_density, self.map_density))
        return max(0.0, float(p @ np.log(p / q)))

    def rmse(self) -> float:
        return float(np.sqrt(self.squared_error.mean() / self.n_rows))

    def _rank_score(self, ranks: np.ndarray, sizes: Sequence[int]) -> float:
        def score(k: int) -> float:
            return 1 - 2 * np.maximum(ranks[:, :k] - k, 0).sum(axis=1).mean() / (k * (2 * self.n_rows - 3 * k - 1))

        return float(np.mean([score(k) for k in sizes] or 1))


def compare(
    data: Matrix,
    maps: Sequence[np.ndarray],
    seed: int,
    *,
    n_neighbors: int = 0,
    sigmas: Sequence[float] = (),
    is_quick: bool = False,
) -> list[Comparison]:
    """Judge every row, or a sample if `is_quick` or of many, against all rows. The data is gone through once."""
    n_rows = data.shape[0]
    exact = n_rows <= EXACT_ROWS and not is_quick
    judged = np.arange(n_rows) if exact else sample_rows(n_rows, _JUDGED_ROWS, seed)
    spaces = [SquaredDistances(points) for points in (data, *maps)]
    diameters = [space.largest(n_rows if exact else _OUTER_ROWS) if sigmas else 0.0 for space in spaces]
    parts: list[list[tuple[np.ndarray, ...]]] = [[] for _ in maps]
    for (rows, source), *images in zip(*(space.blocks(judged) for space in spaces), strict=True):
        near_in_data = _nearest(source, rows, n_neighbors)
        density = _density(source, sigmas, diameters[0])
        for (_, image), diameter, found in zip(images, diameters[1:], parts, strict=True):
            ranks = _ranks(source, _nearest(image, rows, n_neighbors)), _ranks(image, near_in_data)
            error = np.empty(len(rows))
            _kernels.sum_squared_errors(source, image, error)
            found.append((*ranks, density, _density(image, sigmas, diameter), error))
    return [Comparison(n_rows, *map(np.concatenate, zip(*found, strict=True))) for found in parts]


def _density(squared: np.ndarray, sigmas: Sequence[float], diameter: float) -> np.ndarray:
    totals = np.empty((len(sigmas), len(squared)))
    for sigma, total in zip(sigmas, totals, strict=True):
        _kernels.sum_gaussians(squared, 1 / (sigma * (diameter or 1)), total)
    return totals.T


def _nearest(squared: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    nearest = np.empty((len(rows), k), dtype=np.int64)
    if k:
        # Split a row into groups. If k + 1 of their minima are within a bound, so are k neighbours, and few more.
        groups = min(squared.shape[1], 8 * k)
        minima = squared[:, : squared.shape[1] // groups * groups].reshape(len(rows), -1, groups).min(axis=1)
        _kernels.fill_nearest(squared, rows, np.partition(minima, k)[:, k].copy(), nearest)
    return nearest


def _ranks(squared: np.ndarray, others: np.ndarray) -> np.ndarray:
    """1 for the nearest other row. Rows at one distance share the best rank, so ties cost a map nothing."""
    ranks = np.zeros(others.shape, dtype=np.int32)
    if others.size:
        wanted = np.take_along_axis(squared, others, axis=1)
        order = wanted.argsort(axis=1)
        counts = np.zeros_like(ranks)
        _kernels.count_between(squared, np.take_along_axis(wanted, order, axis=1), counts)
        np.put_along_axis(ranks, order, counts.cumsum(axis=1), axis=1)
    return np.maximum(ranks, 1)


def sampled_pairs(points: Matrix, seed: int) -> np.ndarray:
    """The distances of all pairs among some seeded rows. One seed gives the same pairs in any space."""
    # Where the other scores are exact, anyone can repeat this one from `default_rng(seed).permutation`.
    stream = np.random.default_rng(seed) if points.shape[0] <= EXACT_ROWS else seed
    some = SquaredDistances(points[sample_rows(points.shape[0], _PAIRED_ROWS, stream)])
    everyone = np.arange(some.n_rows)
    pairs = np.concatenate([squared[rows[:, None] < everyone] for rows, squared in some.blocks(everyone)])
    return np.sqrt(np.maximum(pairs, 0))


def rank_correlations(first: np.ndarray, *others: np.ndarray) -> list[float]:
    """Spearman's correlation of `first` with each. With no order on one side it is 0, and with none on either 1."""
    ranks = _centred_ranks(first)
    return [
        float(np.clip(ranks @ other, -1, 1)) if ranks.any() or other.any() else 1.0
        for other in map(_centred_ranks, others)
    ]


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Of length 1, or all 0. Ties share their mean rank. scipy's `rankdata` sorts stably, which takes far longer."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2 - len(values) / 2)[places]
    return ranks / (np.linalg.norm(ranks) or 1)
