"""An angle for every row: smooth from row to row, independent of the other loops', and even along the loop."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from uncrumple._arrays.rows import blocks, squares
from uncrumple._data.grouping import Timeline
from uncrumple._neighbors.index import ExactIndex
from uncrumple._structure.cells import Component
from uncrumple._structure.search import Cycle
from uncrumple.topology._circular import LONGEST_STEP, TURN, harmonic_shifts, smoothest_basis, winding, wrapped

_SECTORS = 16
_VOTERS = 8

_LAP_SECTORS = 4
_FEWEST_PASSES = 2
_OFF_THE_LOOP = -1
_END = -2  # of a sequence


def loop_angles(cycles: list[Cycle]) -> list[np.ndarray]:
    """For each loop, (n,) radians from 0 to 2 pi, or NaN for the rows of other components."""
    found: dict[Cycle, np.ndarray] = {}
    for component in dict.fromkeys(cycle.cells.component for cycle in cycles):
        together = [cycle for cycle in cycles if cycle.cells.component is component]
        searched = component.sample
        angles = np.array([_smoothed(cycle.cell_angles[cycle.cells.labels], component) for cycle in together])
        angles = _independent(angles, [np.searchsorted(searched, cycle.path) for cycle in together], component)
        angles = np.array([_evened(one, component) for one in angles])
        everywhere = np.full((len(together), together[0].n_rows), np.nan)
        others = np.setdiff1d(component.rows, searched, assume_unique=True)
        voters, weights = nearest_voters(component.points, component.points_of(others))
        everywhere[:, others] = [mean_angles(one[voters], weights) for one in angles]
        everywhere[:, searched] = angles
        found.update(zip(together, everywhere, strict=True))
    return [found[cycle] for cycle in cycles]


def nearest_voters(known: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's nearest `known` rows, nearest first, and their weights, both (q, k). An equal row alone counts."""
    voters = np.empty((len(queries), min(_VOTERS, len(known))), np.int64)
    gaps = np.empty(voters.shape)
    index = ExactIndex(known)
    for part in blocks(len(queries), _VOTERS * known.shape[1]):
        voters[part] = index.nearest(queries[part], voters.shape[1])
        gaps[part] = squares(known[voters[part]] - queries[part, None])
    order = gaps.argsort(axis=1)
    gaps = np.take_along_axis(gaps, order, axis=1) + np.finfo(float).tiny
    return np.take_along_axis(voters, order, axis=1), gaps[:, :1] / gaps


def mean_angles(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(q,) weighted circular means of (q, k) angles; NaN where the first is."""
    means = np.angle(np.nansum(weights * np.exp(1j * angles), axis=1)) % TURN
    return np.where(np.isnan(angles[:, 0]), np.nan, means)


def _smoothed(angles: np.ndarray, component: Component) -> np.ndarray:
    starts, ends = component.pairs()
    steps = wrapped(angles[ends] - angles[starts])
    is_short = np.abs(steps) <= LONGEST_STEP
    return (angles + harmonic_shifts(len(angles), starts, ends, steps, is_short + 0.0)) % TURN


def _independent(angles: np.ndarray, paths: list[np.ndarray], component: Component) -> np.ndarray:
    """The smoothest whole combinations of (L, s) `angles`, each given to a loop whose path it winds round."""
    starts, ends = component.pairs()
    angles = smoothest_basis(wrapped(angles[:, ends] - angles[:, starts])) @ angles % TURN
    windings = [[abs(winding(one[path])) == 1 for one in angles] for path in paths]
    return angles[linear_sum_assignment(windings, maximize=True)[1]]


def _evened(angles: np.ndarray, component: Component) -> np.ndarray:
    """Angles halfway to being in proportion to the way travelled.

    The smoothest angles race through the places that hold few rows, and lengths overrate those where rows change fast.
    """
    starts, ends = component.pairs()
    points = component.points
    return _restretched(angles, starts, ends, np.sqrt(squares(points[ends] - points[starts])), 0.5)


def steady_in_time(angles: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Angles that change as fast at every place, as a heading or a phase does."""
    earlier, later = timeline.pairs()
    is_short = np.abs(wrapped(angles[later] - angles[earlier])) <= LONGEST_STEP
    return _restretched(angles, earlier[is_short], later[is_short], np.ones(is_short.sum()), 1)


def _restretched(
    angles: np.ndarray, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, power: float
) -> np.ndarray:
    """Widen each sector by a `power` of the length that a radian has there, on the steps from `starts` to `ends`."""
    steps = wrapped(angles[ends] - angles[starts])
    sectors = ((angles[starts] + steps / 2) * _SECTORS // TURN).astype(int) % _SECTORS
    turned = np.bincount(sectors, steps**2, _SECTORS)
    if not turned.all():
        return angles
    travelled = np.r_[0, np.cumsum((np.bincount(sectors, np.abs(steps) * lengths, _SECTORS) / turned) ** power)]
    return np.interp(angles, np.linspace(0, TURN, _SECTORS + 1), TURN * travelled / travelled[-1]) % TURN


def is_gone_round_again(angles: np.ndarray, rows: np.ndarray, timeline: Timeline) -> bool:
    """Whether each quarter of the loop, which `rows` form, is passed from end to end at least twice.

    A wandering path closes loops by crossing itself, and goes round those only once.
    A sequence that starts or ends in a quarter passes half of it, so that trials of one lap each add up.
    """
    sectors = np.full(len(angles), _OFF_THE_LOOP)
    sectors[rows] = (angles[rows] * _LAP_SECTORS / TURN).astype(int) % _LAP_SECTORS
    sectors = np.insert(sectors[timeline.order], timeline.bounds, _END)
    visits = sectors[np.r_[True, sectors[1:] != sectors[:-1]]]
    steps = (np.diff(visits) + 1) % _LAP_SECTORS - 1
    steps[(np.abs(steps) > 1) | (visits[1:] < 0) | (visits[:-1] < 0)] = 0
    passes = np.abs(steps[:-1] + steps[1:]) / 2
    counts = (passes == 1) | (visits[:-2] == _END) | (visits[2:] == _END)
    counts &= visits[1:-1] >= 0
    return bool(np.bincount(visits[1:-1][counts], passes[counts], _LAP_SECTORS).min() >= _FEWEST_PASSES)
