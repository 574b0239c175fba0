"""The significant loops among plain points: each scale's holes, judged against chance and counted once.

The null is a random flat sheet of as many rows: uniform, Gaussian, an uneven strip, or uniform under noise in more
dimensions. Two are the worst case, for a volume's chance holes are smaller and a line has none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from uncrumple._arrays.rows import squares
from uncrumple._neighbors.index import ExactIndex
from uncrumple._structure.cells import FEWEST_ROWS, ROW_SCALE, SCALES, Cells, all_cells, neighbor_count
from uncrumple.topology import Barcode
from uncrumple.topology._circular import (
    TURN,
    cocycle,
    cycle_through,
    farthest_points,
    goes_round,
    harmonic_shifts,
    hole_width,
    winding,
)
from uncrumple.topology._persistence import loop_barcode

FALSE_ALARM_RATE = 0.02  # the chance that such a sheet shows any loop
RATE_PER_SCALE = FALSE_ALARM_RATE / len(SCALES)

# By scale: rows, the strength that is passed at RATE_PER_SCALE, and what more makes that e times rarer.
# `python -m benchmarks.loops null` prints this table.
# fmt: off
_TAILS = {
    0: [
        (16, 1.19, 0.12), (28, 1.43, 0.11), (48, 1.59, 0.07), (80, 1.81, 0.08), (130, 2.00, 0.08),
        (220, 2.25, 0.10), (380, 2.31, 0.06), (640, 2.54, 0.08),
    ],
    32: [
        (16, 1.04, 0.13), (28, 1.27, 0.12), (48, 1.49, 0.12), (80, 1.42, 0.08), (130, 1.39, 0.11),
        (220, 1.15, 0.05), (380, 1.02, 0.06), (640, 0.89, 0.05), (1500, 0.83, 0.05), (4000, 0.87, 0.06),
    ],
    128: [
        (130, 1.47, 0.11), (220, 1.32, 0.07), (380, 1.41, 0.08), (640, 1.35, 0.06), (1500, 1.09, 0.05),
        (4000, 0.93, 0.05),
    ],
    512: [
        (640, 1.44, 0.08), (1500, 1.39, 0.05), (4000, 1.29, 0.05),
    ],
}
# fmt: on

# The squared distance to the fourth neighbour over that to the second is 2 in a sheet, and 4 along an even curve.
_SHEET = np.log(2)
_CURVE = np.log(4)

_MOST_LOOPS = 64  # a bound on time, for a mesh or a foam
_WIDTH = 1 / 3  # of a loop's death: its rows lie this near to its cycle, which is about 0.7 of a circle's radius


def chance_strength(scale: int, n_rows: int, share: float) -> float:
    """The strength that a loop must pass among `n_rows` searched rows, whose component is `share` of all rows.

    The components divide the false-alarm rate between them by their shares.
    """
    sizes, bounds, slopes = np.array(_TAILS[scale]).T
    bound, slope = (np.interp(np.log(n_rows), np.log(sizes), values) for values in (bounds, slopes))
    return float(bound - slope * np.log(share))


@dataclass(frozen=True, eq=False)
class Bar:
    birth: float
    death: float
    birth_edge: np.ndarray
    cycle: np.ndarray  # cells, in order
    strength: float


def strong_bars(cells: Cells, barcode: Barcode, least: float) -> Iterator[Bar]:
    """The bars of more than the `least` strength: log(death / birth), and more where the cycle is a thin curve.

    A few dozen random points leave wide holes, but the points round those are part of a sheet.
    """
    births, deaths = barcode.intervals.T
    ratios = np.log(deaths / births)
    hopeful = np.flatnonzero(ratios + _CURVE - _SHEET > least)
    if not len(hopeful) or len(cells.centres) < 5:
        return
    thinness = _thinness(cells.centres)
    pairs = cells.links.row, cells.links.col
    links = sparse.csr_array((cells.paths[pairs], pairs), cells.links.shape)
    for at in hopeful:
        cycle = cycle_through(links, barcode.birth_edges[at], births[at])
        strength = float(ratios[at] + min(max(thinness[cycle].mean(), _SHEET), _CURVE) - _SHEET)
        if strength > least:
            birth, death = barcode.intervals[at].tolist()
            yield Bar(birth, death, barcode.birth_edges[at], cycle, strength)


def _thinness(centres: np.ndarray) -> np.ndarray:
    """(m,) the log of each cell's squared distance to its fourth neighbour over that to its second."""
    gaps = ExactIndex(centres).own_neighbors(4)[0]
    return 2 * np.log(gaps[:, 3] / gaps[:, 1])


@dataclass(frozen=True, eq=False)
class Cycle:
    """A significant loop. Rows are positions among all `n_rows` points, and are worked out when first asked for."""

    cells: Cells
    bar: Bar
    clearness: float  # the bar's strength over the bound of chance, as a ratio: above 1
    n_rows: int

    @cached_property
    def path(self) -> np.ndarray:
        """Rows that lead once round it, in order."""
        return self.cells.component.sample[self._along(SCALES[1])]

    def _along(self, least: int) -> np.ndarray:
        """The places in the sample of the rows nearest to at `least` so many places along the cycle, in order."""
        corners = self.cells.centres[self.bar.cycle]
        shares = np.arange(count := -(-least // len(corners)))[:, None] / count
        places = corners[:, None] + shares * (np.roll(corners, -1, axis=0) - corners)[:, None]
        near = np.flatnonzero(np.isin(self.cells.labels, self.bar.cycle))
        index = ExactIndex(self.cells.component.points[near])
        found = near[index.nearest(places.reshape(-1, corners.shape[1]), 1)[:, 0]]
        return found[np.sort(np.unique(found, return_index=True)[1])]

    def is_unbroken(self) -> bool:
        """Whether its rows run all the way round without a gap: an unusual step of half the hole's width or more.

        Neighbours are linked across any gap, so groups, or the values of a rating, enclose holes about one step wide.
        """
        component = self.cells.component
        points = component.points
        rim = self._along(SCALES[-1])
        spread = farthest_points(points, SCALES[-1]) if len(points) > SCALES[-1] else np.arange(len(points))
        seen = points[np.r_[rim, np.setdiff1d(spread, rim)]]
        starts, ends = component.pairs()
        lengths = np.sqrt(squares(points[starts] - points[ends]))
        is_step = lengths < max(hole_width(cdist(seen, seen), np.arange(len(rim))) / 2, np.median(lengths))
        beside = component.neighbors[:, :2]  # along a curve, however fast it runs
        is_step |= (beside[starts] == ends[:, None]).any(axis=1) & (beside[ends] == starts[:, None]).any(axis=1)
        angles = np.where(self._is_near, self.cell_angles, np.nan)[self.cells.labels]
        return goes_round(angles, starts[is_step], ends[is_step])

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that form it, rising."""
        return np.flatnonzero(np.append(self._is_near, False)[self.labels])

    @property
    def size(self) -> float:
        """About how many rows form it, from the searched ones alone."""
        return float(self._is_near[self.cells.labels].mean() * len(self.cells.component.rows))

    @cached_property
    def cell_angles(self) -> np.ndarray:
        """(m,) the angle of each cell."""
        links = self.cells.links
        crossings = cocycle(self.cells.paths, self.bar.birth_edge, self.bar.death)[links.row, links.col]
        used = np.isfinite(crossings)
        turns = harmonic_shifts(links.shape[0], links.row[used], links.col[used], crossings[used], links.data[used])
        return TURN * (turns % 1)

    @cached_property
    def labels(self) -> np.ndarray:
        """(n_rows,) the cell of each row, searched or not, or -1 outside the component."""
        labels = np.full(self.n_rows, -1)
        labels[self.cells.component.rows] = self.cells.labels_of(self.cells.component.rows)
        return labels

    def winding(self, path: np.ndarray) -> int:
        """How often a closed `path` of rows goes round this loop. Rows of other components are skipped."""
        rows = self.cells.component.rows
        inside = path[rows.take(rows.searchsorted(path), mode="clip") == path]
        return winding(self.cell_angles[self.cells.labels_of(inside)]) if len(inside) else 0

    @cached_property
    def _is_near(self) -> np.ndarray:
        """(m,) whether each cell's rows help to form it."""
        cycle = self.bar.cycle
        step = np.median(self.cells.paths[cycle, np.roll(cycle, 1)])
        # A curve has no width, and what lies beside it is another curve.
        width = step if self.cells.scale == ROW_SCALE else _WIDTH * self.bar.death
        return self.cells.paths[cycle].min(axis=0) <= width


@dataclass(frozen=True, eq=False)
class Search:
    cycles: list[Cycle]  # clearest first
    diagram: np.ndarray  # (bars, 2) the cycles' births and deaths, and those of the chance bars beside them


def search_loops(
    points: np.ndarray, neighbors: np.ndarray | None = None, *, seed: int = 0, n_threads: int = 1
) -> Search:
    """Find the loops of distinct `points` (n, W), with W up to 64.

    `neighbors` (n, k) are each row's nearest others, nearest first: 15 are used.
    """
    if len(points) < FEWEST_ROWS:
        return Search([], np.empty((0, 2)))
    if neighbors is None or neighbors.shape[1] < neighbor_count(len(points)):
        neighbors = ExactIndex(points.astype(np.float64)).own_neighbors(neighbor_count(len(points)))[1]
    diagrams: dict[int, list[np.ndarray]] = {}
    candidates = []
    for cells in all_cells(points, neighbors, np.random.default_rng(seed), n_threads):
        barcode = loop_barcode(cells.paths)
        bound = chance_strength(cells.scale, len(cells.labels), len(cells.component.rows) / len(points))
        diagrams.setdefault(cells.scale, []).append(barcode.intervals)
        candidates += [
            Cycle(cells, bar, float(np.exp(bar.strength - bound)), len(points))
            for bar in strong_bars(cells, barcode, bound)
        ]
    cycles = _counted_once(candidates)
    return Search(cycles, _diagram(cycles, diagrams))


def _counted_once(candidates: list[Cycle]) -> list[Cycle]:
    """The loops of the scale that shows the most, then those that each other scale adds; clearest first."""
    candidates = sorted(candidates, key=lambda cycle: (cycle.cells.scale, -cycle.clearness))
    by_scale = [list(group)[:_MOST_LOOPS] for _, group in groupby(candidates, lambda cycle: cycle.cells.scale)]
    kept: list[Cycle] = []
    for group in sorted(by_scale, key=lambda group: (-len(group), -group[0].clearness)):
        kept += filter(Cycle.is_unbroken, _beyond(kept, group))
    return sorted(kept, key=lambda cycle: -cycle.clearness)[:_MOST_LOOPS]


def _beyond(known: list[Cycle], group: list[Cycle]) -> list[Cycle]:
    """The loops of one scale, less one for each independent way in which their angles wind round `known` paths."""
    if not known:
        return group
    new = []
    windings = np.empty((0, len(known)))
    for cycle in group:
        more = np.vstack([windings, [cycle.winding(other.path) for other in known]])
        if np.linalg.matrix_rank(more) > len(windings):
            windings = more
        else:
            new.append(cycle)
    return new


def _diagram(cycles: list[Cycle], diagrams: dict[int, list[np.ndarray]]) -> np.ndarray:
    """All bars at the scale of the clearest loop, or else the finest scale, and the loops of other scales."""
    scale = cycles[0].cells.scale if cycles else max(diagrams, default=0)
    others = [(cycle.bar.birth, cycle.bar.death) for cycle in cycles if cycle.cells.scale != scale]
    return np.vstack([*diagrams.get(scale, []), np.reshape(others, (-1, 2))])
