"""Whether rows in time order go round a loop more than once. A wandering path closes loops by crossing itself."""

import numpy as np

from uncrumple._context.timeline import Timeline
from uncrumple.topology._circular import TURN

_SECTORS = 4
_FEWEST_PASSES = 2


def is_gone_round_again(angles: np.ndarray, rows: np.ndarray, timeline: Timeline) -> bool:
    """Whether each quarter of the loop, which `rows` form, is passed from end to end at least twice."""
    sectors = np.full(len(angles), -1)
    sectors[rows] = (angles[rows] * _SECTORS / TURN).astype(int) % _SECTORS
    sectors = np.insert(sectors[timeline.order], timeline.bounds, -1)  # nothing passes from one sequence to the next
    visits = sectors[np.diff(sectors, prepend=-2) != 0]
    before, during, after = visits[:-2], visits[1:-1], visits[2:]
    is_pass = (np.minimum(np.minimum(before, during), after) >= 0) & ((during - before) % _SECTORS % 2 == 1)
    is_pass &= (during - before - after + during) % _SECTORS == 0
    return bool(np.bincount(during[is_pass], minlength=_SECTORS).min() >= _FEWEST_PASSES)
