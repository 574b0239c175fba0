"""The significant loops of one space, and what becomes of each in the other."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from uncrumple.metrics._cells import Bar, Cells, clearest_cells
from uncrumple.metrics._neighbourhoods import AFFECTED, Side, graph, spread
from uncrumple.topology import persistence
from uncrumple.topology._loops import cycle_through

_OPEN_RATIO = 1.5  # of death over a long step. Less is asked of a known loop than of one that is searched for
_KEPT_ROUNDNESS = 0.4
_LEAP = 10
_MOST_LOOPS = 40


class Found(NamedTuple):
    """A significant loop. Rows are positions among the reference rows."""

    birth: float
    death: float
    path: np.ndarray
    turn: np.ndarray  # each row's share of the way round, NaN off the loop
    is_cut: bool
    is_open: bool
    cut_rows: np.ndarray


def find_loops(side: Side, other: Side, seed: int) -> tuple[list[Found], np.ndarray]:
    """The loops of `side`, longest-lived first, and its whole degree-1 diagram, (bars, 2)."""
    bars = [(bar, cells) for cells in clearest_cells(side, seed) for bar in cells.bars]
    significant = sorted((pair for pair in bars if pair[0].excess >= 1), key=lambda pair: pair[0].birth - pair[0].death)
    diagram = np.array([(bar.birth, bar.death) for bar, _ in bars]).reshape(-1, 2)
    return [_followed(bar, cells, side, other) for bar, cells in significant[:_MOST_LOOPS]], diagram


def is_kept(loop: Found, others: list[Found]) -> bool:
    """Whether the other space, whose loops are `others`, has this one. Two views of one loop must not disagree."""
    return loop.is_open or any(
        _winds(loop.turn[other.path]) or (not loop.is_cut and _winds(other.turn[loop.path]))
        for other in others
        if other.is_open
    )


def _winds(turns: np.ndarray) -> bool:
    known = turns[np.isfinite(turns)]
    steps = (np.roll(known, 1) - known + 0.5) % 1 - 0.5
    return len(known) > 0.8 * len(turns) and abs(round(steps.sum())) == 1


def _followed(bar: Bar, cells: Cells, side: Side, other: Side) -> Found:
    # Squares make the way round take every small step, and so pass through each cell on it.
    cycle = cycle_through(cells.paths.astype(np.float64) ** 2, bar.birth_edge)
    to_cycle = cells.paths[:, cycle]
    members = np.flatnonzero((to_cycle.min(axis=1) <= max(bar.death / 3, 1.5 * bar.birth))[cells.labels])
    turn = np.full(len(cells.labels), np.nan)
    turn[members] = to_cycle.argmin(axis=1)[cells.labels[members]] / len(cycle)
    # A few links often survive across a cut, so no way round may touch a point that has lost many.
    on_loop = np.isfinite(turn)
    at_break = on_loop & ((side.broken & on_loop[side.neighbours]).mean(axis=1) >= AFFECTED)
    is_cut = not _goes_round(np.where(at_break, np.nan, turn), *side.edges(unbroken=True))
    inside = np.flatnonzero(np.isfinite(cells.paths[cycle[0]]))
    there = np.array([np.median(other.points[cells.labels == cell], axis=0) for cell in inside])
    here = np.searchsorted(inside, cycle)
    leaps = _leaps(cells.centres[cycle], there[here], spread(other.points))
    if leaps.any() and not is_cut:
        is_cut, at_break = True, np.isin(cells.labels, cycle[leaps | np.roll(leaps, -1)])
    return Found(
        birth=bar.birth,
        death=bar.death,
        path=cells.middles[cycle],
        turn=turn,
        is_cut=is_cut,
        is_open=not is_cut and _is_open(here, cells.centres[inside], there),
        cut_rows=np.flatnonzero(at_break & is_cut),
    )


def _leaps(polygon: np.ndarray, image: np.ndarray, size: float) -> np.ndarray:
    """Which steps, each from the vertex before, are long in `image` and stretched far beyond the others."""
    own, steps = (np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1) for corners in (polygon, image))
    return (steps * np.median(own) > _LEAP * np.median(steps) * np.maximum(own, np.median(own))) & (steps > size / 4)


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


def _is_open(here: np.ndarray, own: np.ndarray, there: np.ndarray) -> bool:
    """Whether the cycle through the centres numbered `here` has a hole among those `there`, as it has among its own."""
    (own_clearness, own_roundness), (clearness, roundness) = _hole(here, own), _hole(here, there)
    return clearness > min(_OPEN_RATIO, 0.8 * own_clearness) and roundness > _KEPT_ROUNDNESS * own_roundness


def _hole(here: np.ndarray, centres: np.ndarray) -> tuple[float, float]:
    """The distance at which the cycle is filled in, over one of its long steps and over its diameter."""
    distances, after = cdist(centres, centres).astype(np.float32), np.roll(here, 1)
    step, diameter = np.quantile(distances[here, after], 0.9), distances[np.ix_(here, here)].max()
    # With edges of no length the cycle is the oldest class, so its bar ends only when it is itself filled in.
    distances[here, after] = distances[after, here] = 0
    intervals = persistence(distances)[1].intervals
    death = float(intervals[intervals[:, 0] == 0, 1].max(initial=0))
    return (death / float(step), death / float(diameter)) if step else (0.0, 0.0)
