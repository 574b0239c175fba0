"""Exact neighbours of some rows among all rows, from tiles of distances. NumPy alone, so nothing is compiled."""

from collections.abc import Iterable, Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from uncrumple import _limits as limits
from uncrumple._data.distances import Distances, Straight, Tile

ROUNDING = 1e-9  # squared distances that differ by a smaller share are a tie
_TREE_DIMENSIONS = 8  # past this a tree visits most of its leaves


class Searched(NamedTuple):
    neighbours: np.ndarray  # (m, k) row numbers, nearest first and without the row itself
    squared: np.ndarray  # (m, k) to those
    picked: np.ndarray  # (m, p) squared, to the rows that were asked for by number


def batches(rows: np.ndarray, n_rows: int) -> list[slice]:
    """Where there are few rows, as many of `rows` as fill one tile. Else all, so that a file is read through once."""
    size = limits.TILE_CELLS // n_rows if n_rows <= limits.WHOLE_ROWS else len(rows)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


class Sweep:
    """The tiles from `rows` to all rows, to go through more than once. A single tile is worked out only once."""

    def __init__(self, space: Distances, rows: np.ndarray) -> None:
        self._space = space
        self._rows = rows
        self._kept = list(space.to_all(rows)) if len(rows) * space.n_rows <= limits.TILE_CELLS else None

    def __iter__(self) -> Iterator[Tile]:
        return iter(self._kept or self._space.to_all(self._rows))


def search(space: Distances, rows: np.ndarray, k: int, picks: np.ndarray) -> Searched:
    """The k nearest of each of `rows`, and its distances to its own row of `picks`."""
    parts = [scan(space.to_all(rows[part]), rows[part], k, picks[part]) for part in batches(rows, space.n_rows)]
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


def nearest_of(space: Distances, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every row, the position in `rows` of the nearest, and the squared distance to it."""
    owners = np.empty(space.n_rows, np.int64)
    least = np.empty(space.n_rows)
    for run, squared in space.to_all(rows):
        least[run] = squared.min(axis=0)
        owners[run] = (squared == least[run]).argmax(axis=0)
    owners[rows] = np.arange(len(rows))
    return owners, least
