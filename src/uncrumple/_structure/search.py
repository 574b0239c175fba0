"""The significant loops among plain points, each counted once over all scales."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.spatial.distance import cdist

from uncrumple._graph.neighbors import NeighborIndex
from uncrumple._prepare.timeline import Timeline
from uncrumple._structure.bars import Bar, strong_bars
from uncrumple._structure.cells import FEWEST_ROWS, ROW_SCALE, Cells, all_cells, nearest_others, neighbor_count
from uncrumple._structure.laps import is_gone_round_again
from uncrumple._structure.null import FALSE_ALARM_RATE, chance_strength
from uncrumple.topology import persistence
from uncrumple.topology._circular import TURN, cocycle, harmonic_shifts, winding

_MOST_LOOPS = 64  # a bound on time, for a mesh or a foam
_PATH_ROWS = 32  # at least this many places are tried along a path, so that coarse cells still give a round shape
_WIDTH = 1 / 3  # of a loop's death: its rows lie this near to its cycle, which is about 0.7 of a circle's radius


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
        component = self.cells.component
        corners = self.cells.centres[self.bar.cycle]
        shares = np.arange(count := -(-_PATH_ROWS // len(corners)))[:, None] / count
        places = corners[:, None] + shares * (np.roll(corners, -1, axis=0) - corners)[:, None]
        near = component.sample[np.isin(self.cells.labels, self.bar.cycle)]
        found = near[cdist(places.reshape(-1, corners.shape[1]), component.points[near]).argmin(axis=1)]
        return component.rows[found[np.sort(np.unique(found, return_index=True)[1])]]

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that form it, rising."""
        cycle = self.bar.cycle
        step = np.median(self.cells.paths[cycle, np.roll(cycle, 1)])
        # A curve has no width, and what lies beside it is another curve.
        width = step if self.cells.scale == ROW_SCALE else _WIDTH * self.bar.death
        is_near = self.cells.paths[cycle].min(axis=0) <= width
        return np.flatnonzero(np.append(is_near, False)[self.labels])

    @cached_property
    def cell_angles(self) -> np.ndarray:
        """(n_rows,) the angle of each row's cell, or NaN outside the component."""
        links = self.cells.links
        crossings = cocycle(self.cells.paths, self.bar.birth_edge, self.bar.death)[links.row, links.col]
        used = np.isfinite(crossings)
        turns = harmonic_shifts(links.shape[0], links.row[used], links.col[used], crossings[used], links.data[used])
        return np.append(TURN * (turns % 1), np.nan)[self.labels]

    @cached_property
    def labels(self) -> np.ndarray:
        """(n_rows,) the cell of each row, searched or not, or -1 outside the component."""
        component = self.cells.component
        labels = np.full(self.n_rows, -1)
        if len(component.sample) < len(component.rows):
            labels[component.rows] = NeighborIndex(self.cells.centres).query(component.points, 1)[:, 0]
        labels[component.rows[component.sample]] = self.cells.labels
        return labels


@dataclass(frozen=True, eq=False)
class Search:
    cycles: list[Cycle]  # clearest first
    diagram: np.ndarray  # (bars, 2) the cycles' births and deaths, and those of the chance bars beside them


def search_loops(
    points: np.ndarray,
    neighbors: np.ndarray | None = None,
    *,
    timeline: Timeline | None = None,
    seed: int = 0,
    rate: float = FALSE_ALARM_RATE,
) -> Search:
    """Find the loops of distinct `points` (n, W), with W up to 64.

    `neighbors` (n, k) are each row's nearest others, nearest first: 15 are used. With a `timeline` of these rows, a
    loop must be gone round more than once. `rate` is the share of random flat sheets that may show a loop.
    """
    if len(points) < FEWEST_ROWS:
        return Search([], np.empty((0, 2)))
    points = np.asarray(points, np.float64)
    if neighbors is None or neighbors.shape[1] < neighbor_count(len(points)):
        neighbors = nearest_others(points, neighbor_count(len(points)))
    diagrams: dict[int, list[np.ndarray]] = {}
    candidates = []
    for cells in all_cells(points, neighbors, np.random.default_rng(seed)):
        barcode = persistence(cells.paths)[1]
        bound = chance_strength(cells.scale, len(cells.labels), len(cells.component.rows) / len(points), rate)
        diagrams.setdefault(cells.scale, []).append(barcode.intervals)
        candidates += [
            Cycle(cells, bar, float(np.exp(bar.strength - bound)), len(points))
            for bar in strong_bars(cells, barcode, bound)
        ]
    cycles = _counted_once(candidates)
    if timeline is not None:
        cycles = [cycle for cycle in cycles if is_gone_round_again(cycle.cell_angles, cycle.rows, timeline)]
    return Search(cycles, _diagram(cycles, diagrams))


def _counted_once(candidates: list[Cycle]) -> list[Cycle]:
    """The loops of the scale that shows the most, then those that each other scale adds; clearest first."""
    candidates = sorted(candidates, key=lambda cycle: (cycle.cells.scale, -cycle.clearness))
    by_scale = [list(group)[:_MOST_LOOPS] for _, group in groupby(candidates, lambda cycle: cycle.cells.scale)]
    kept: list[Cycle] = []
    for group in sorted(by_scale, key=lambda group: (-len(group), -group[0].clearness)):
        kept += _beyond(kept, group)
    return sorted(kept, key=lambda cycle: -cycle.clearness)[:_MOST_LOOPS]


def _beyond(known: list[Cycle], group: list[Cycle]) -> list[Cycle]:
    """The loops of one scale, less one for each independent way in which their angles wind round `known` paths."""
    if not known:
        return group
    new = []
    windings = np.empty((0, len(known)))
    for cycle in group:
        more = np.vstack([windings, [winding(cycle.cell_angles[other.path]) for other in known]])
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
