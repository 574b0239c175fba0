"""Persistence in degree 1, with a rule for which bars chance cannot explain.

Points are pooled into cells, which averages noise away and spaces the vertices evenly, so that chance holes stay
small. Two cells are linked where a point of one has a neighbour in the other, and persistence is taken on the
shortest paths over those links: a loop must close through neighbours, however near its two ends come.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree

from uncrumple._graph.neighbors import NeighborIndex
from uncrumple.metrics._neighbourhoods import Side, graph
from uncrumple.topology import persistence

_CELL_COUNTS = (32, 96, 256, 600)
_POINTS_PER_CELL = 3
_LLOYD_ROUNDS = 6
_MOST_SMOOTHING = 4
_FEWEST_CELLS = 7  # a shorter way round cannot be significant
_THREAD_NEIGHBOURS = 2
_THREAD_SIZES = range(24, 500)
_THREAD_MUTUAL = 0.8  # the share of links that go both ways
_THREAD_SHARE = 0.7  # of its length, that a loop must take in


class Bar(NamedTuple):
    birth: float
    death: float
    birth_edge: np.ndarray
    excess: float  # significant from 1 up


@dataclass(frozen=True)
class Cells:
    labels: np.ndarray  # of each point
    centres: np.ndarray
    middles: np.ndarray  # the point that stands for each cell
    paths: np.ndarray  # infinite between components
    bars: list[Bar]


def clearest_cells(side: Side, seed: int) -> list[Cells]:
    """The pooling that shows the most loops: a blurred ring needs coarse cells, and a small one fine cells."""
    counts = sorted({min(count, max(1, len(side.points) // _POINTS_PER_CELL)) for count in _CELL_COUNTS})
    starts = _spread_starts(side.points, counts[-1], np.random.default_rng(seed))
    choices = [[_k_means(side, starts[:count])] for count in reversed(counts)] + [_threads(side)]
    return max(choices, key=lambda some: sum(min(b.excess, 2) for cells in some for b in cells.bars if b.excess >= 1))


def _spread_starts(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeding. scikit-learn's spends most of its time checking arguments once for each start."""
    centred = points - np.median(points, axis=0)
    squares, gaps, starts = np.einsum("ij,ij->i", centred, centred), np.full(len(points), np.inf), [0]
    for draw in rng.random(count - 1):
        np.minimum(gaps, np.abs(squares + squares[starts[-1]] - 2 * (centred @ centred[starts[-1]])), out=gaps)
        totals = gaps.cumsum()
        starts.append(int(np.searchsorted(totals, draw * totals[-1])))
    return np.array(starts)


def _k_means(side: Side, starts: np.ndarray) -> Cells:
    points, (n, k) = side.points, side.neighbours.shape
    mean_of_neighbours = graph(*side.edges(), (n, n)) / k
    for _ in range(min(n // (len(starts) * 10), _MOST_SMOOTHING)):  # empties a blurred hole, within the cells' size
        points = mean_of_neighbours @ points
    centres = points[starts]
    for _ in range(_LLOYD_ROUNDS):
        found = NeighborIndex(centres).query(points, 1)[:, 0]
        _, labels, sizes = np.unique(found, return_inverse=True, return_counts=True)
        centres = graph(labels, np.arange(n), (len(sizes), n)) @ points / sizes[:, None]
    return _linked(labels, centres, NeighborIndex(side.points).query(centres, 1)[:, 0], *side.edges())


def _threads(side: Side) -> list[Cells]:
    """Closed curves sampled at even steps, such as the views of a turning object, where each point is a cell.

    They can be too short for pooling to show. Random samples hardly ever form them: so few neighbours break a random
    curve or sheet into small, uneven pieces. Even steps also mean little noise, so the points are taken as given.
    """
    n, nearest = len(side.points), side.neighbours[:, :_THREAD_NEIGHBOURS]
    starts, ends = np.arange(n).repeat(nearest.shape[1]), nearest.ravel()
    component = connected_components(graph(starts, ends, (n, n)), directed=False)[1]
    mutual = np.bincount(component[starts], (nearest[ends] == starts[:, None]).any(axis=1)) / nearest.shape[1]
    threads = []
    for label, size in enumerate(np.bincount(component).tolist()):
        if size in _THREAD_SIZES and mutual[label] >= _THREAD_MUTUAL * size:
            inside = component == label
            labels = np.where(inside, inside.cumsum() - 1, size)  # all other points share one cell with no links
            middles = np.r_[np.flatnonzero(inside), inside.argmax()]
            cells = _linked(labels, side.as_given[middles], middles, starts[inside[starts]], ends[inside[starts]])
            length = minimum_spanning_tree(cells.paths[:size, :size]).sum()
            # Along its own path a loop dies at a third of its length.
            bars = [bar._replace(excess=3 * bar.death / (_THREAD_SHARE * length)) for bar in cells.bars]
            threads.append(replace(cells, bars=bars))
    return threads


def _linked(
    labels: np.ndarray, centres: np.ndarray, middles: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> Cells:
    links = graph(labels[starts], labels[ends], (len(centres), len(centres)))
    links.data = np.linalg.norm(np.subtract(*(centres[end] for end in links.nonzero())), axis=1)
    paths = dijkstra(links, directed=False).astype(np.float32)
    component = connected_components(links, directed=False)[1]
    bars = []
    for label in np.flatnonzero(np.bincount(component) >= _FEWEST_CELLS):
        inside = np.flatnonzero(component == label)
        barcode = persistence(paths[np.ix_(inside, inside)])[1]
        chance = _chance_ratio(len(inside), int(np.isin(labels, inside).sum()))
        bars += [
            Bar(float(birth), float(death), inside[edge], death / birth / chance)
            for (birth, death), edge in zip(barcode.intervals, barcode.birth_edges, strict=True)
        ]
    return Cells(labels, centres, middles, paths, bars)


def _chance_ratio(n_cells: int, n_points: int) -> float:
    """A bound on death over birth for the holes of a uniform random sheet, fitted to simulations with a margin."""
    return max(2.2, 1 + np.log(n_cells) * (0.28 + 0.45 * np.sqrt(n_cells / n_points)))
