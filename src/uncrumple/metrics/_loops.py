"""The significant loops of one space, and what becomes of each in the other.

Points are pooled into k-means cells, which averages noise away and spaces the vertices evenly, so that chance holes
stay small. Two cells are linked where a point of one has a neighbour in the other, and persistence is taken on the
shortest paths over those links: a loop must close through neighbours, however near its two ends come.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from uncrumple._manifold.neighbours import NeighbourIndex
from uncrumple.metrics._neighbourhoods import Side, graph
from uncrumple.topology import persistence
from uncrumple.topology._loops import cycle_through

_LEAST_RATIO = 2.2  # of death over birth
_OPEN_RATIO = 1.5  # of death over a long step, for a known loop that is only followed into the other space
_CELL_COUNTS = (32, 96, 256, 600)
_POINTS_PER_CELL = 3
_LLOYD_ROUNDS = 6
_MOST_LOOPS = 40
_FEWEST_CELLS = 7  # a shorter way round cannot reach the least ratio
_MOST_SMOOTHING = 4


class Found(NamedTuple):
    """A significant loop. Rows are positions among the reference rows."""

    birth: float
    death: float
    path: np.ndarray
    members: np.ndarray
    is_cut: bool
    is_open: bool
    cut_rows: np.ndarray


class _Bar(NamedTuple):
    birth: float
    death: float
    birth_edge: np.ndarray
    excess: float  # its ratio over the one that chance can reach


@dataclass(frozen=True)
class _Cells:
    labels: np.ndarray  # of each point
    centres: np.ndarray
    links: sparse.csr_array
    paths: np.ndarray  # infinite between components
    bars: list[_Bar]

    @property
    def significant(self) -> list[_Bar]:
        found = [bar for bar in self.bars if bar.excess >= 1]
        return sorted(found, key=lambda bar: bar.birth - bar.death)

    @property
    def evidence(self) -> float:
        return sum(min(bar.excess, 2) for bar in self.significant)


def find_loops(side: Side, other: Side, seed: int) -> tuple[list[Found], np.ndarray]:
    """The loops of `side`, longest-lived first, and its whole degree-1 diagram, (bars, 2)."""
    counts = sorted({min(count, max(1, len(side.points) // _POINTS_PER_CELL)) for count in _CELL_COUNTS})
    centred = side.points - np.median(side.points, axis=0)
    starts = kmeans_plusplus(centred, counts[-1], random_state=seed, n_local_trials=1)[1]
    # A blurred ring shows in coarse cells and a small one in fine cells. Take the size that shows the most.
    cells = max((_pooled(side, starts[:count]) for count in reversed(counts)), key=lambda cells: cells.evidence)
    diagram = np.array([(bar.birth, bar.death) for bar in cells.bars]).reshape(-1, 2)
    return [_followed(bar, cells, side, other) for bar in cells.significant[:_MOST_LOOPS]], diagram


def _pooled(side: Side, starts: np.ndarray) -> _Cells:
    points, (n, k) = side.points, side.neighbours.shape
    mean_of_neighbours = graph(*side.edges(), (n, n)) / k
    for _ in range(min(n // (len(starts) * 10), _MOST_SMOOTHING)):  # empties a blurred hole, within the cells' size
        points = mean_of_neighbours @ points
    centres = points[starts]
    for _ in range(_LLOYD_ROUNDS):
        labels = np.unique(NeighbourIndex(centres).query(points, 1)[:, 0], return_inverse=True)[1]
        centres = _means(points, labels)
    first, second = (labels[end] for end in side.edges())
    links = graph(first, second, (len(centres), len(centres)))
    links.data = np.linalg.norm(np.subtract(*(centres[end] for end in links.nonzero())), axis=1)
    paths = dijkstra(links, directed=False)
    component = connected_components(links, directed=False)[1]
    bars = []
    for label in np.flatnonzero(np.bincount(component) >= _FEWEST_CELLS):
        inside = np.flatnonzero(component == label)
        barcode = persistence(paths[np.ix_(inside, inside)].astype(np.float32))[1]
        chance = _chance_ratio(len(inside), np.isin(labels, inside).sum())
        bars += [
            _Bar(float(birth), float(death), inside[edge], death / birth / chance)
            for (birth, death), edge in zip(barcode.intervals, barcode.birth_edges, strict=True)
        ]
    return _Cells(labels, centres, links, paths, bars)


def _chance_ratio(n_cells: int, n_points: int) -> float:
    """A bound on death over birth for the holes of a uniform random sheet, fitted to simulations with a margin."""
    return max(_LEAST_RATIO, 1 + np.log(n_cells) * (0.29 + 0.35 * np.sqrt(n_cells / n_points)))


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels)
    return graph(labels, np.arange(len(labels)), (len(sizes), len(labels))) @ points / sizes[:, None]


def _followed(bar: _Bar, cells: _Cells, side: Side, other: Side) -> Found:
    # Squares make the way round take every small step, and so pass through each cell on it.
    cycle = cycle_through(cells.paths**2, bar.birth_edge)
    to_cycle = cells.paths[:, cycle]
    members = np.flatnonzero((to_cycle.min(axis=1) <= max(bar.death / 3, 1.5 * bar.birth))[cells.labels])
    turn = np.full(len(cells.labels), np.nan)
    turn[members] = to_cycle.argmin(axis=1)[cells.labels[members]] / len(cycle)
    # A few links often survive across a cut, so no way round may touch a point that has lost many.
    is_cut = not _goes_round(np.where(side.is_broken, np.nan, turn), *side.edges(unbroken=True))
    return Found(
        birth=bar.birth,
        death=bar.death,
        path=NeighbourIndex(side.points).query(cells.centres[cycle], 1)[:, 0],
        members=members,
        is_cut=is_cut,
        is_open=not is_cut and _is_open(cycle, cells, other),
        cut_rows=members[side.is_broken[members] & is_cut],
    )


def _goes_round(turn: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the edges hold a way round, given each point's share of a full turn (NaN off the loop).

    Take two copies of the points, and change copy on passing the start of the turn. A way round joins the copies.
    """
    step = np.abs(turn[starts] - turn[ends])
    short = np.minimum(step, 1 - step) <= 1 / 4
    n, starts, ends, passes = len(turn), starts[short], ends[short], step[short] > 1 / 2
    cover = graph(np.r_[starts, starts + n], np.r_[ends + n * passes, ends + n * ~passes], (2 * n, 2 * n))
    component = connected_components(cover, directed=False)[1]
    return bool((component[:n] == component[n:]).any())


def _is_open(cycle: np.ndarray, cells: _Cells, other: Side) -> bool:
    """Whether the cycle still goes round a hole in its own component, seen in the other space."""
    inside = np.flatnonzero(np.isfinite(cells.paths[cycle[0]]))
    centres = np.array([np.median(other.points[cells.labels == cell], axis=0) for cell in inside])
    distances = cdist(centres, centres).astype(np.float32)
    here = np.searchsorted(inside, cycle)
    after = np.roll(here, 1)
    step = np.quantile(distances[here, after], 0.9)
    # With edges of no length the cycle is the oldest class, so its bar ends only when it is itself filled in.
    distances[here, after] = distances[after, here] = 0
    intervals = persistence(distances)[1].intervals
    return bool(intervals[intervals[:, 0] == 0, 1].max(initial=0) > _OPEN_RATIO * step)
