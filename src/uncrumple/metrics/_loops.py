"""The significant loops of the data and of its map, and what becomes of each in the other."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from uncrumple._structure.loops import Found
from uncrumple.metrics._findings import Space
from uncrumple.metrics._neighbourhoods import AFFECTED, Side, distances_to, spread
from uncrumple.topology._circular import TURN, goes_round, hole_width, winding

Status = Literal["kept", "lost", "invented", "unconfirmed"]

_SHARED_PATH = 0.8  # of a path's rows, that must have an angle for it to wind round another loop
_OPEN_RATIO = 1.5  # of death over a long step. Less is asked of a known loop than of one that is searched for
_LONG_STEP = 0.9  # a quantile
_KEPT_CLEARNESS = 0.8  # of a loop's own, where that is too low for the ratio above
_KEPT_ROUNDNESS = 0.4  # of a loop's own: a flatter one is not seen as a loop
_LEAP = 10  # times the usual stretch: a step that is torn, and not merely enlarged
_SHORTEST_LEAP = 1 / 4  # of the other space's spread
_FEWEST_NEIGHBORHOODS = 6  # in a smaller loop, any row's neighbours reach all round
_AGREEING = 0.9  # the mean resultant of neighbours' angles where the data fixes the angle: a spread of 25 degrees
_SCATTERED = 0.5  # and where it does not
_WIDEST_OPENING = TURN / 3  # between the angles of neighbours that lie all round a row
_AS_DENSE = 1.3  # of the usual neighbourhood's radius: two standard deviations for 15 neighbours in a sheet


class Judged(NamedTuple):
    """A significant loop with its fate. Rows are positions among the reference rows."""

    found_in: Space
    status: Status
    loop: Found
    break_rows: np.ndarray


class _Image(NamedTuple):
    """What a loop looks like in the other space."""

    loop: Found
    is_cut: bool
    is_open: bool
    cut_rows: np.ndarray


def judge_loops(data: Side, image: Side, data_loops: list[Found], map_loops: list[Found]) -> list[Judged]:
    """The data's loops and then the map's, each in their own order."""
    in_data = [_followed(loop, data, image) for loop in data_loops]
    in_map = [_followed(loop, image, data) for loop in map_loops]

    def judged(space: Space, seen: _Image, others: list[_Image]) -> Judged:
        # The map chose its holes by looking at the data, so only a loop that the data shows by itself vouches for one.
        if (space == "data" and seen.is_open) or any(_are_one(seen, other) for other in others):
            return Judged(space, "kept", seen.loop, seen.cut_rows[:0])
        if space == "data":
            return Judged(space, "lost", seen.loop, seen.cut_rows)
        is_joined_falsely = len(seen.cut_rows) and not goes_round(seen.loop.angles, *data.edges())
        if is_joined_falsely or _is_filled(seen.loop, data):
            return Judged(space, "invented", seen.loop, seen.cut_rows)
        return Judged(space, "unconfirmed", seen.loop, seen.cut_rows[:0])

    return [judged("data", seen, in_map) for seen in in_data] + [judged("map", seen, in_data) for seen in in_map]


def _are_one(one: _Image, other: _Image) -> bool:
    """Whether loops of the two spaces are the same, and open in both."""
    return any(
        (one.is_open or other.is_open) and not first.is_cut and _winds(first.loop.path, second.loop)
        for first, second in ((one, other), (other, one))
    )


def _winds(path: np.ndarray, loop: Found) -> bool:
    return bool(np.isin(path, loop.rows).mean() > _SHARED_PATH) and abs(winding(loop.angles[path])) == 1


def _followed(loop: Found, side: Side, other: Side) -> _Image:
    on_loop = np.isin(np.arange(len(loop.angles)), loop.rows)
    # A few links often survive across a cut, so no way round may touch a point that has lost many.
    at_break = on_loop & ((side.broken & on_loop[side.neighbours]).mean(axis=1) >= AFFECTED)
    angles = np.where(on_loop & ~at_break, loop.angles, np.nan)
    is_cut = bool(side.broken[on_loop].any()) and not goes_round(angles, *side.edges(unbroken=True))
    cycle = loop.cycle.bar.cycle
    own, there = (_cell_medians(space.points, loop.cells) for space in (side, other))
    leaps = _leaps(own[cycle], there[cycle], spread(other.points))
    if leaps.any() and not is_cut:
        is_cut = True
        at_break = np.isin(loop.cells, cycle[leaps | np.roll(leaps, -1)])
    return _Image(loop, is_cut, not is_cut and _is_open(cycle, own, there), np.flatnonzero(at_break & is_cut))


def _cell_medians(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(m, W) for the cells from 0 up. A torn cell's mean would lie where none of its rows is."""
    sizes = np.bincount(cells[cells >= 0])
    rows = np.argsort(cells, kind="stable")[np.sum(cells < 0) :]
    starts = sizes.cumsum() - sizes
    medians = np.empty((len(sizes), points.shape[1]))
    for size in np.unique(sizes):
        medians[sizes == size] = np.median(points[rows[starts[sizes == size, None] + np.arange(size)]], axis=1)
    return medians


def _is_filled(loop: Found, data: Side) -> bool:
    """Whether the map's hole is one ordinary place in the data, with neighbours all round and order everywhere else."""
    rows = loop.rows[np.isfinite(loop.angles[data.neighbours[loop.rows]]).all(axis=1)]
    if len(rows) < _FEWEST_NEIGHBORHOODS * data.neighbours.shape[1]:
        return False
    around = np.sort(loop.angles[data.neighbours[rows]], axis=1)
    agreement = np.abs(np.exp(1j * around).mean(axis=1))
    if np.median(agreement) < _AGREEING or np.sum(agreement < _SCATTERED) > 2 * around.shape[1]:
        return False
    is_surrounded = np.diff(around, axis=1, append=around[:, :1] + TURN).max(axis=1) < _WIDEST_OPENING
    radii = distances_to(data.as_given[rows], data.as_given, data.neighbours[rows]).max(axis=1)
    return bool((is_surrounded & (radii < _AS_DENSE * np.median(radii))).any())


def _leaps(polygon: np.ndarray, image: np.ndarray, size: float) -> np.ndarray:
    """Which steps, each from the vertex before, are long in `image` and stretched far beyond the others."""
    own, steps = (np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1) for corners in (polygon, image))
    is_stretched = steps * np.median(own) > _LEAP * np.median(steps) * np.maximum(own, np.median(own))
    return is_stretched & (steps > _SHORTEST_LEAP * size)


def _is_open(cycle: np.ndarray, own: np.ndarray, there: np.ndarray) -> bool:
    """Whether the `cycle` of cells has a hole among the centres `there`, as it has among its `own`."""
    own_clearness, own_roundness = _hole(cycle, own)
    clearness, roundness = _hole(cycle, there)
    return clearness > min(_OPEN_RATIO, _KEPT_CLEARNESS * own_clearness) and roundness > _KEPT_ROUNDNESS * own_roundness


def _hole(cycle: np.ndarray, centres: np.ndarray) -> tuple[float, float]:
    """The distance at which the cycle is filled in, over one of its long steps and over its diameter."""
    distances = cdist(centres, centres)
    step = np.quantile(distances[cycle, np.roll(cycle, 1)], _LONG_STEP)
    diameter = distances[np.ix_(cycle, cycle)].max()
    death = hole_width(distances, cycle)
    return (death / float(step), death / float(diameter)) if step else (0.0, 0.0)
