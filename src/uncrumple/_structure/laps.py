"""Whether rows in time order go round a loop more than once. A wandering path closes loops by crossing itself."""

import numpy as np

from uncrumple._data.timeline import Timeline
from uncrumple.topology._circular import TURN

_SECTORS = 4
_FEWEST_PASSES = 2
_OFF_THE_LOOP = -1
_END = -2  # of a sequence


def is_gone_round_again(angles: np.ndarray, rows: np.ndarray, timeline: Timeline) -> bool:
    """Whether each quarter of the loop, which `rows` form, is passed from end to end at least twice.

    A sequence that starts or ends in a quarter passes half of it, so that trials of one lap each add up.
    """
    sectors = np.full(len(angles), _OFF_THE_LOOP)
    sectors[rows] = (angles[rows] * _SECTORS / TURN).astype(int) % _SECTORS
    sectors = np.insert(sectors[timeline.order], timeline.bounds, _END)
    visits = sectors[np.r_[True, sectors[1:] != sectors[:-1]]]
    steps = (np.diff(visits) + 1) % _SECTORS - 1
    steps[(np.abs(steps) > 1) | (visits[1:] < 0) | (visits[:-1] < 0)] = 0
    passes = np.abs(steps[:-1] + steps[1:]) / 2
    counts = (passes == 1) | (visits[:-2] == _END) | (visits[2:] == _END)
    counts &= visits[1:-1] >= 0
    return bool(np.bincount(visits[1:-1][counts], passes[counts], _SECTORS).min() >= _FEWEST_PASSES)
