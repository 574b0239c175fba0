"""The loops of any number of rows, equal ones included, with every row's angle."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.rows import sample_rows
from uncrumple._data.timeline import Timeline
from uncrumple._structure.angles import loop_angles, mean_angles, nearest_voters, steady_in_time
from uncrumple._structure.cells import POOLED_ROWS
from uncrumple._structure.laps import is_gone_round_again
from uncrumple._structure.search import Cycle, search_loops

SEARCHED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Found:
    """A loop. Rows are positions among all n points."""

    cycle: Cycle
    path: np.ndarray
    rows: np.ndarray
    angles: np.ndarray  # (n,) NaN in other components
    cells: np.ndarray  # (n,) each row's cell at the loop's scale, -1 in other components


def loops_with_angles(points: np.ndarray, timeline: Timeline | None, seed: int) -> tuple[list[Found], np.ndarray]:
    """The loops of `points` (n, W), clearest first, and the diagram (bars, 2) that they stand out from."""
    distinct = distinct_rows(points)
    searched = distinct[sample_rows(len(distinct), SEARCHED_ROWS, seed)]
    search = search_loops(points[searched].astype(np.float64), seed=seed)
    if not search.cycles:
        return [], search.diagram

    # The other rows follow the searched ones near them. Past the bound there are many, so fewer are asked.
    asked = sample_rows(len(searched), POOLED_ROWS if len(distinct) > SEARCHED_ROWS else SEARCHED_ROWS, seed)
    others = np.delete(np.arange(len(points)), searched)
    voters, weights = nearest_voters(points[searched[asked]], points[others])
    voters = asked[voters]
    stand_ins = np.empty(len(points), np.int64)
    stand_ins[searched] = np.arange(len(searched))
    stand_ins[others] = voters[:, 0]

    loops = []
    for cycle, own_angles in zip(search.cycles, loop_angles(search.cycles), strict=True):
        angles = own_angles[stand_ins]
        angles[others] = mean_angles(own_angles[voters], weights)
        rows = np.flatnonzero(np.isin(stand_ins, cycle.rows))
        if timeline is not None:
            if not is_gone_round_again(angles, rows, timeline):
                continue
            angles = steady_in_time(angles, timeline)
        loops.append(Found(cycle, searched[cycle.path], rows, angles, cycle.labels[stand_ins]))
    return loops, search.diagram
