"""The distances from some rows to all rows, in the data and in its maps, from which every score follows.

Its search is exact, and takes nothing from a fit's.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from uncrumple import _limits as limits
from uncrumple._arrays.pca import MAX_AXES
from uncrumple._arrays.rows import in_threads, runs, sample_rows
from uncrumple._data.distances import Distances, Straight, Tile
from uncrumple._neighbors.cells import edge_squares
from uncrumple._neighbors.index import ExactIndex
from uncrumple._neighbors.kmeans import nearest_centres

ROUNDING = 1e-9  # squared distances that differ by a smaller share are a tie
_TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves

EXACT_ROWS = limits.WHOLE_ROWS
QUICK_EXACT_ROWS = 700  # exact scores cost rows squared, and must stay a small part of a fit
_QUICK_ROWS, _QUICK_CELLS = 300, 10_000_000
_ASKED_ROWS = (100, 500)  # recall then has a standard error of about 0.015 and 0.007
_ASKED_CELLS = 100_000_000
_OUTER_ROWS = 32
_PAIRED_ROWS = 1000
_SPARE = 6  # rows that are proposed beyond those wanted, with the row itself
_PROPOSED_ROWS = 512
_LEAST_BATCH = 16
_STRIP_CELLS = 1 << 16  # of a tile, which stay in the cache from one pass to the next


class Searched(NamedTuple):
    neighbours: np.ndarray  # (m, k) row numbers, nearest first and without the row itself
    squared: np.ndarray  # (m, k) to those
    picked: np.ndarray  # (m, p) squared, to the rows that were asked for by number


def batches(space: Distances, rows: np.ndarray) -> list[slice]:
    """As many of `rows` as fill one tile, if they are worth a pass over all. Else all, so that a file is read once."""
    size = limits.TILE_CELLS // space.n_rows
    is_cheap = space.n_rows <= limits.WHOLE_ROWS or (size >= _LEAST_BATCH and space.whole() is not None)
    return runs(len(rows), size if is_cheap else len(rows))


class Sweep:
    """The tiles from `rows` to all rows, to go through more than once. A tile's worth is worked out only once."""

    def __init__(self, space: Distances, rows: np.ndarray) -> None:
        self._space = space
        self._rows = rows
        self._kept = list(space.to_all(rows)) if len(rows) * space.n_rows <= limits.TILE_CELLS else None

    def __iter__(self) -> Iterator[Tile]:
        return iter(self._kept or self._space.to_all(self._rows))


class Proposals(NamedTuple):
    """Rows that rounded products found near each of m rows, with their exact squared distances."""

    found: np.ndarray  # (m, c)
    squared: np.ndarray  # (m, c) infinite for the row itself
    sure: np.ndarray  # (m,) no other row is nearer than this, whatever the rounding was

    @classmethod
    def of(cls, space: Distances, rows: np.ndarray, count: int, n_threads: int) -> "Proposals | None":
        """Enough for `count` neighbours, or None where the rows are too few or cannot be multiplied."""
        if (points := space.whole()) is None or space.n_rows <= count + _SPARE:
            return None
        index, is_dear = ExactIndex(points), points.shape[1] > MAX_AXES
        mutual = index.nearest_to_own(count + _SPARE, n_threads) if is_dear and len(rows) == len(points) else None

        def propose(part: slice) -> tuple[np.ndarray, ...]:
            queries = points[rows[part]]
            found = index.nearest(queries, count + _SPARE) if mutual is None else mutual[part]
            farthest = (squared := edge_squares(queries, points, found)).max(axis=1)
            squared[found == rows[part, None]] = np.inf
            return found, squared, farthest - 2 * index.rounding(queries, np.sqrt(farthest))

        parts = in_threads(propose, runs(len(rows), _PROPOSED_ROWS), n_threads)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, rows: np.ndarray) -> "Proposals":
        """From those of all rows, the same within the rising `rows`."""
        places = np.full(len(self.found), -1)
        places[rows] = np.arange(len(rows))
        found = places[self.found[rows]]
        return Proposals(found, np.where(found < 0, np.inf, self.squared[rows]), self.sure[rows])


def search(
    space: Distances, rows: np.ndarray, k: int, picks: np.ndarray, proposals: Proposals | None = None
) -> Searched:
    """The k nearest of each of `rows`, and its distances to its own row of `picks`. `proposals` only save time."""
    if proposals is None or (points := space.whole()) is None:
        return _scanned(space, rows, k, picks)
    order = np.argsort(proposals.squared, axis=1)[:, :k]
    neighbours, squared = (np.take_along_axis(own, order, axis=1) for own in proposals[:2])
    found = Searched(
        neighbours, squared, edge_squares(points if len(rows) == len(points) else points[rows], points, picks)
    )
    if (is_doubtful := ~(squared[:, -1] <= proposals.sure)).any():
        for array, exact in zip(found, _scanned(space, rows[is_doubtful], k, picks[is_doubtful]), strict=True):
            array[is_doubtful] = exact
    return found


def _scanned(space: Distances, rows: np.ndarray, k: int, picks: np.ndarray) -> Searched:
    parts = [scan(space.to_all(rows[part]), rows[part], k, picks[part]) for part in batches(space, rows)]
    return Searched(*map(np.concatenate, zip(*parts, strict=True)))


def scan(tiles: Iterable[Tile], rows: np.ndarray, k: int, picks: np.ndarray) -> Searched:
    """`search` within one batch."""
    least = np.full((len(rows), k + 1), np.inf)
    numbers = np.zeros(least.shape, np.int64)
    picked = np.empty(picks.shape)
    for run, squared in tiles:
        here = np.nonzero((picks >= run.start) & (picks < run.stop))
        picked[here] = squared[here[0], picks[here] - run.start]
        if k:
            hit = np.flatnonzero(squared.min(axis=1) < least[:, -1])
            nearer = squared if len(hit) == len(rows) else squared[hit]
            columns = _candidates(nearer, k + 1)
            values = np.hstack([least[hit], np.take_along_axis(nearer, columns, axis=1)])
            order = values.argsort(axis=1)[:, : k + 1]
            least[hit] = np.take_along_axis(values, order, axis=1)
            numbers[hit] = np.take_along_axis(np.hstack([numbers[hit], columns + run.start]), order, axis=1)
    others = _others(numbers, rows)
    return Searched(np.take_along_axis(numbers, others, axis=1), np.take_along_axis(least, others, axis=1), picked)


def _candidates(squared: np.ndarray, k: int) -> np.ndarray:
    """Columns that include each row's k least. They lie in the k groups of columns with the least minima."""
    height, width = squared.shape
    size = isqrt(width // k)
    if size < 2:
        return np.broadcast_to(np.arange(width), squared.shape)
    count = width // size
    minima = squared[:, : count * size].reshape(height, size, count).min(axis=1)
    groups = minima.argpartition(k, axis=1)[:, :k]
    members = (groups[:, :, None] + count * np.arange(size)).reshape(height, k * size)
    return np.hstack([members, np.broadcast_to(np.arange(count * size, width), (height, width % size))])


def _others(numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """All places but the row's own. Among many copies it may not have been found, and then the last is left out."""
    return np.argsort(numbers == rows[:, None], axis=1, kind="stable")[:, :-1]


def map_neighbours(image: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """(m, k) the rows that are drawn nearest to each of `rows`, nearest first."""
    nothing = np.empty((len(rows), 0), np.int64)
    if not k:
        return nothing
    if image.shape[1] > _TREE_DIMENSIONS:
        return search(Straight(image), rows, k, nothing).neighbours
    numbers = KDTree(image, balanced_tree=False).query(image[rows], k + 1)[1]
    return np.take_along_axis(numbers, _others(numbers, rows), axis=1)


def nearest_of(space: Distances, rows: np.ndarray, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """For every row, the position in `rows` of the nearest, and the squared distance to it."""
    owners = np.empty(space.n_rows, np.int64)
    least = np.empty(space.n_rows)
    if (points := space.whole()) is None:
        for run, squared in space.to_all(rows):
            least[run] = squared.min(axis=0)
            owners[run] = (squared == least[run]).argmax(axis=0)
    else:
        owners = nearest_centres(points, points[rows], n_threads)
        least = edge_squares(points, points, rows[owners, None])[:, 0]
    owners[rows] = np.arange(len(rows))
    return owners, least


@dataclass(frozen=True)
class Comparison:
    """What was found about one map, with one row for each row that was judged."""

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


def asked_rows(n_rows: int, seed: int, *, is_quick: bool) -> np.ndarray:
    """The rows whose neighbours are looked up among all rows."""
    if n_rows <= (QUICK_EXACT_ROWS if is_quick else EXACT_ROWS):
        return np.arange(n_rows)
    count = min(_QUICK_CELLS // n_rows, _QUICK_ROWS) if is_quick else _ASKED_CELLS // n_rows
    return sample_rows(n_rows, int(np.clip(count, *_ASKED_ROWS)), seed)


def compare(
    data: Distances,
    maps: Sequence[np.ndarray],
    seed: int,
    *,
    n_neighbors: int = 0,
    sigmas: Sequence[float] = (),
    is_quick: bool = False,
) -> list[Comparison]:
    """Judge every row, or a sample if `is_quick` or of many, against all rows."""
    asked = asked_rows(data.n_rows, seed, is_quick=is_quick)
    spaces = [data, *map(Straight, maps)]
    rates = [1 / (np.array(sigmas) * (_squared_diameter(space, asked) if sigmas else 1)) for space in spaces]
    drawn_near = np.hstack([map_neighbours(image, asked, n_neighbors) for image in maps])
    parts = [
        _compared(spaces, asked[part], drawn_near[part], n_neighbors, rates, len(asked) < data.n_rows)
        for part in batches(data, asked)
    ]
    return [
        Comparison(data.n_rows, *map(np.concatenate, zip(*found, strict=True))) for found in zip(*parts, strict=True)
    ]


def _compared(
    spaces: Sequence[Distances],
    rows: np.ndarray,
    drawn_near: np.ndarray,
    k: int,
    rates: Sequence[np.ndarray],
    is_sample: bool,
) -> list[tuple[np.ndarray, ...]]:
    """The arrays of each map's `Comparison`, for one batch of rows. The first space is the data."""
    sweeps = [Sweep(space, rows) for space in spaces]
    near = scan(sweeps[0], rows, k, drawn_near)
    limits = [near.picked, *(scan(sweep, rows, 0, near.neighbours).picked for sweep in sweeps[1:])]
    nearer = [np.zeros(limit.shape, np.int64) for limit in limits]
    densities = [np.zeros((len(rows), len(rate))) for rate in rates]
    errors = np.zeros((len(spaces) - 1, len(rows)))
    # Where the rows are a sample, its error dwarfs that of float32, whose exponentials cost far less.
    dtype = np.float32 if is_sample else np.float64
    for tiles in zip(*sweeps, strict=True):
        for strip in runs(len(rows), _STRIP_CELLS // tiles[0][1].shape[1]):
            lengths = []
            for at, (_, tile) in enumerate(tiles):
                nearer[at][strip] += _count_below(squared := tile[strip], limits[at][strip])
                for column, rate in enumerate(rates[at]):
                    weights = np.multiply(squared, -rate, out=np.empty(squared.shape, dtype))
                    densities[at][strip, column] += np.exp(weights, out=weights).sum(axis=1)
                lengths.append(np.sqrt(squared, out=squared))
            for error, in_map in zip(errors, lengths[1:], strict=True):
                in_map -= lengths[0]
                error[strip] += np.einsum("ij,ij->i", in_map, in_map)
    # The row itself is counted, so the nearest other has rank 1. Rows at one distance share the best rank.
    ranks = [np.maximum(count, 1) for count in nearer]
    return [
        (ranks[0][:, at * k : (at + 1) * k], ranks[at + 1], densities[0], densities[at + 1], error)
        for at, error in enumerate(errors)
    ]


def _count_below(squared: np.ndarray, limits: np.ndarray) -> np.ndarray:
    counts = np.zeros(limits.shape, np.int64)
    if limits.size:
        limits = limits * (1 - ROUNDING)
        for row, limit, top, count in zip(squared, limits, limits.max(axis=1), counts, strict=True):
            below = row.compress(row < top)
            below.sort()
            count[:] = below.searchsorted(limit)
    return counts


def _squared_diameter(space: Distances, asked: np.ndarray) -> float:
    """Exact if all rows are asked. Else the longest from the rows that are farthest from some asked ones."""
    if len(asked) < space.n_rows:
        reach = np.concatenate([tile.max(axis=0) for _, tile in space.to_all(asked[:: len(asked) // _OUTER_ROWS])])
        asked = np.sort(np.argsort(reach)[-_OUTER_ROWS:])
    return max(tile.max() for part in batches(space, asked) for _, tile in space.to_all(asked[part])) or 1.0


def sampled_pairs(space: Distances, seed: int) -> np.ndarray:
    """The distances of all pairs among some seeded rows. One seed gives the same pairs in any space."""
    matrix = space.among(sample_rows(space.n_rows, _PAIRED_ROWS, seed)).matrix()
    return matrix[~np.tri(len(matrix), dtype=bool)]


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
