"""One pass over the distances of a data set and of its maps, from which every score follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from uncrumple.metrics._distances import SquaredDistances, blocks
from uncrumple.metrics._spaces import Points, sample_rows

EXACT_ROWS = 20_000
SAMPLED_ROWS = 1000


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
    data: Points, maps: Sequence[np.ndarray], seed: int | None, *, n_neighbors: int = 0, sigmas: Sequence[float] = ()
) -> list[Comparison]:
    """Judge every row, or a sample of many rows, against all rows. The data's share of the work is done once."""
    n_rows = data.shape[0]
    judged = np.arange(n_rows) if n_rows <= EXACT_ROWS else sample_rows(n_rows, SAMPLED_ROWS, seed)
    spaces = [SquaredDistances(points) for points in (data, *maps)]
    diameters = [space.largest(len(judged)) if sigmas else 0.0 for space in spaces]
    parts: list[list[tuple[np.ndarray, ...]]] = [[] for _ in maps]
    for rows in blocks(judged, n_rows):
        source, *images = (
            _Block(space(rows), rows, n_neighbors, sigmas, diameter)
            for space, diameter in zip(spaces, diameters, strict=True)
        )
        for image, found in zip(images, parts, strict=True):
            ranks = source.ranks_of(image.nearest), image.ranks_of(source.nearest)
            error = np.subtract(source.distances, image.distances, out=image.distances)
            found.append((*ranks, source.density, image.density, np.einsum("ij,ij->i", error, error)))
    return [Comparison(n_rows, *map(np.concatenate, zip(*found, strict=True))) for found in parts]


class _Block:
    """Some rows' distances to all rows in one space, with their nearest neighbours and their densities."""

    def __init__(self, squared: np.ndarray, rows: np.ndarray, k: int, sigmas: Sequence[float], diameter: float) -> None:
        self.density = np.empty((len(rows), len(sigmas)))
        for column, sigma in enumerate(sigmas):
            exponent = np.empty(squared.shape, dtype=np.float32)
            np.multiply(squared, -1 / (sigma * (diameter or 1)), out=exponent, casting="same_kind")
            self.density[:, column] = np.exp(exponent, out=exponent).sum(axis=1, dtype=np.float64)
        self.distances = np.sqrt(squared, out=squared)
        self.nearest = np.empty((len(rows), k), dtype=np.intp)
        for distances, row, nearest in zip(self.distances, rows, self.nearest, strict=True) if k else ():
            close = np.flatnonzero(distances <= _bound(distances, k + 1))
            close = close[close != row]
            nearest[:] = close[np.argsort(distances[close], kind="stable")[:k]]

    def ranks_of(self, others: np.ndarray) -> np.ndarray:
        """1 for the nearest other row. Rows at one distance share the best rank, so ties cost a map nothing."""
        ranks = np.empty(others.shape, dtype=np.int32)
        for distances, columns, found in zip(self.distances, others, ranks, strict=True) if others.size else ():
            wanted = distances[columns]
            found[:] = np.searchsorted(np.sort(distances.compress(distances < wanted.max())), wanted)
        return np.maximum(ranks, 1)


def _bound(values: np.ndarray, count: int) -> float:
    """A value that at least `count` of `values` do not exceed, and seldom many more: the minima of groups give one."""
    groups = min(len(values), 4 * count)
    minima = values[: len(values) // groups * groups].reshape(-1, groups).min(axis=0)
    return np.partition(minima, count - 1)[count - 1]


def sampled_pairs(points: Points, seed: int | None, count: int = SAMPLED_ROWS) -> np.ndarray:
    """The distances of all pairs among `count` seeded rows. One seed gives the same pairs in any space."""
    some = SquaredDistances(points[sample_rows(points.shape[0], count, seed)])
    return np.sqrt(some(np.arange(some.n_rows))[np.triu_indices(some.n_rows, 1)])


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's correlation. With no order on one side it is 0, and with none on either it is 1."""
    flat = [len(values) == 0 or np.ptp(values) == 0 for values in (first, second)]
    if any(flat):
        return float(all(flat))
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])
