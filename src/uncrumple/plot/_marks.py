"""The lines that are drawn over a map: tears, loops and the path through time. The report uses these too."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from uncrumple._data.grouping import Timeline
from uncrumple.metrics import Diagnosis, Loop
from uncrumple.metrics._verdict.loops import distinct_loops
from uncrumple.plot._colours import INK

_MOST_TEARS = 120
_LOOP_DASHES = {"kept": (), "lost": (5, 2), "invented": (1, 1.5), "unconfirmed": (5, 1.5, 1, 1.5)}
_CLEAR_STEPS = 400  # a longer path is drawn fainter, so that the points still show through it


class Mark(NamedTuple):
    """Colours belong to the points, so lines differ in weight and dashes alone."""

    name: str
    rows: np.ndarray  # that it passes through. -1 parts its strokes
    dashes: tuple[float, ...]  # in widths
    width: float
    opacity: float

    def line(self, positions: np.ndarray) -> np.ndarray:
        return np.where(self.rows[:, None] < 0, np.nan, positions[self.rows])

    def draw(self, ax: Any, positions: np.ndarray) -> Line2D:
        style = (0, self.dashes) if self.dashes else "-"
        (line,) = ax.plot(*self.line(positions).T, color=INK, linestyle=style, linewidth=self.width, alpha=self.opacity)
        line.set_label(self.name)
        return line


def marks(diagnosis: Diagnosis) -> list[Mark]:
    """One mark for each kind of finding that there is."""
    found = [tear_mark(diagnosis)] if len(diagnosis.tears) else []
    loops = distinct_loops(diagnosis.loops)
    for status in _LOOP_DASHES:
        if chosen := [loop for loop in loops if loop.status == status]:
            found.append(loop_mark(chosen))
    return found


def tear_mark(diagnosis: Diagnosis) -> Mark:
    tears = diagnosis.tears[:: -(-len(diagnosis.tears) // _MOST_TEARS)]
    return Mark("tear", _strokes(tears), (), 0.5, 0.55)


def loop_mark(loops: list[Loop]) -> Mark:
    """Loops of one status."""
    status = loops[0].status
    line = _strokes(np.r_[loop.path, loop.path[0]] for loop in loops)
    return Mark(f"{status} loop", line, _LOOP_DASHES[status], 1.4, 1.0)


def path_mark(timeline: Timeline) -> Mark:
    """One stroke for each sequence, through its rows in time order."""
    line = _strokes(np.split(timeline.order, timeline.bounds[1:-1]))
    opacity = float(np.clip(0.6 * np.sqrt(_CLEAR_STEPS / len(timeline.order)), 0.06, 0.6))
    return Mark("path through time", line, (), 0.5, opacity)


def _strokes(runs: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.append(rows, -1) for rows in runs])
