"""The lines that a diagnosis draws on a map. The report uses these too."""

from typing import NamedTuple

import numpy as np

from uncrumple.metrics import Diagnosis
from uncrumple.plot._colours import FAULT

_MOST_TEARS = 120
_LOOP_STYLES = {"kept": ("#111111", False), "lost": ("#111111", True), "invented": ("#C51B7D", True)}


class Mark(NamedTuple):
    name: str
    line: np.ndarray  # rows of NaN part its strokes
    colour: str
    is_dashed: bool
    width: float


def marks(diagnosis: Diagnosis, positions: np.ndarray) -> list[Mark]:
    """One mark for each kind of finding that there is. `positions` has a row for every row of the data."""

    def joined(strokes: list[np.ndarray]) -> np.ndarray:
        return np.vstack([np.vstack([stroke, np.full(positions.shape[1], np.nan)]) for stroke in strokes])

    found = []
    if len(diagnosis.tears):
        tears = diagnosis.tears[:: -(-len(diagnosis.tears) // _MOST_TEARS)]
        found.append(Mark("tear", joined(list(positions[tears])), FAULT, False, 0.6))
    in_map = [loop for loop in diagnosis.loops if loop.found_in == "map"]
    # A loop of both spaces is drawn once, by the map's own path, which is the smoother one there.
    shown = np.concatenate([np.empty(0, int), *(loop.rows for loop in in_map if loop.status == "kept")])
    in_data = [
        loop
        for loop in diagnosis.loops
        if loop.found_in == "data" and (loop.status == "lost" or np.isin(loop.path, shown).mean() < 0.5)
    ]
    for status, (colour, is_dashed) in _LOOP_STYLES.items():
        if paths := [np.r_[loop.path, loop.path[0]] for loop in in_map + in_data if loop.status == status]:
            found.append(Mark(f"{status} loop", joined([positions[path] for path in paths]), colour, is_dashed, 1.4))
    return found
