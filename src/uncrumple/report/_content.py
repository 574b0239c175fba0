"""The data that the page's script draws, as JSON. Points are numbered by their place among those that are drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from uncrumple._prepare.timeline import Timeline
from uncrumple.metrics import Diagnosis
from uncrumple.metrics._verdict.loops import by_fate
from uncrumple.plot._colours import CATEGORY_COLOURS, CYCLIC, GREY, INK, PALETTE, Colouring, diagnostics
from uncrumple.plot._marks import Mark, loop_mark, marks, path_mark, tear_mark
from uncrumple.report._packing import packed

_SYMBOLS = ("circle", "triangle", "square")
_SCALE_STEPS = 64
_STRIP_HEIGHT = 1 / 6  # of its length, for a map of one column
_PATH_STRETCHES = 100
_PATH_STEPS = 500  # in each stretch. A longer path would only be a darker tangle
_MOST_ANGLES = 6  # colourings by a loop's angle, each of which costs as much as a label


@dataclass(frozen=True, eq=False)
class Drawn:
    """The points that the page draws, in drawing order."""

    diagnosis: Diagnosis
    rows: np.ndarray

    @cached_property
    def judged(self) -> np.ndarray:
        """The positions in `diagnosis.rows` of the first points. A large map has more, which were not judged."""
        return np.searchsorted(self.diagnosis.rows, self.rows[: len(self.diagnosis.rows)])

    def places_of(self, rows: np.ndarray) -> dict[str, str]:
        return packed(np.flatnonzero(np.isin(self.rows, rows)))


def the_map(image: np.ndarray, drawn: Drawn, timeline: Timeline | None) -> dict[str, Any]:
    flat = image[:, :2] - np.median(image[drawn.rows, :2], axis=0)  # float32 keeps no digits far from the origin
    flat /= np.abs(flat).max() or 1
    if flat.shape[1] == 1:
        flat = np.column_stack([flat, np.random.default_rng(0).random(len(flat)) * np.ptp(flat) * _STRIP_HEIGHT])
    diagnosis = drawn.diagnosis
    # A few torn points are no reason to draw over the whole map, until the reader asks for them.
    has_many_tears = any(finding.kind == "tear" and finding.tone == "careful" for finding in diagnosis.findings)
    path = None
    if timeline is not None:
        rows, stretches = timeline.stretches(_PATH_STRETCHES, _PATH_STEPS)
        path = _line(path_mark(stretches, flat[rows]))
    return {
        "map": _columns(flat[drawn.rows]),
        "rows": packed(drawn.rows),
        "marks": [_line(mark) for mark in marks(diagnosis, flat)],
        "showsMarks": has_many_tears or bool(diagnosis.loops),
        "path": path,
        "loops": [
            {"mark": _line(loop_mark([loop], flat)), "points": drawn.places_of(loop.rows)} for loop in diagnosis.loops
        ],
        "findings": list(_findings(drawn, flat)),
        "grey": GREY,
        "ink": INK,
    }


def solid(**stages: np.ndarray) -> dict[str, Any]:
    """Clouds of up to three columns within one unit ball, so that no turn and no stage leaves the view."""
    both = np.stack([np.pad(points, ((0, 0), (0, 3 - points.shape[1]))) for points in stages.values()])
    both = both - (both.min(axis=(0, 1)) + both.max(axis=(0, 1))) / 2
    both /= np.linalg.norm(both, axis=2).max() or 1
    return {name: _columns(points) for name, points in zip(stages, both, strict=True)}


def colours(found: Colouring, chosen: np.ndarray, role: str) -> dict[str, Any]:
    """The `chosen` points' colouring. Its `role` is "label", or the name that the script knows it by."""
    values = found.values[chosen]
    common = {"name": found.name, "role": role, "meaning": found.meaning}
    if found.categories is not None:
        entries = [{"name": name, "colour": GREY, "symbol": _SYMBOLS[0]} for name in (*found.categories, found.rest)]
        for style, place in enumerate(found.largest_categories()):
            entries[place] |= {"colour": CATEGORY_COLOURS[style], "symbol": _SYMBOLS[style // len(PALETTE)]}
        return common | {"values": packed(values % len(entries)), "categories": entries}
    known = values[np.isfinite(values)]
    low, high = found.limits or ((known.min(), known.max()) if len(known) else (0, 1))
    limits = {"low": float(low), "high": float(high), "ends": found.ends}
    return common | limits | {"values": packed(values), "scale": scale_of(found)}


def scale_of(found: Colouring) -> list[str]:
    return [to_hex(colour) for colour in found.scale(np.linspace(0, 1, _SCALE_STEPS))]


def found_colourings(drawn: Drawn) -> Iterator[dict[str, Any]]:
    diagnosis = drawn.diagnosis
    for role, found in diagnostics(diagnosis).items():
        yield colours(found, drawn.judged, role)
    for space, labels in (("map", diagnosis.map_groups), ("data", diagnosis.data_groups)):
        if labels.max() > 0:
            names = tuple(f"group {label}" for label in range(labels.max() + 1))
            found = Colouring(labels, f"groups in the {space}", names, "others")
            yield colours(found, drawn.judged, f"{space}_groups")
    loops = [(number, loop) for number, loop in enumerate(diagnosis.loops) if loop.found_in == "data"]
    for number, loop in loops[:_MOST_ANGLES]:
        if loop.angles is not None:
            found = Colouring(
                np.degrees(loop.angles).astype(np.float32),
                f"angle round loop {number + 1}",
                scale=CYCLIC,
                limits=(0, 360),
                meaning="How far round this loop of the data a point lies, in degrees. Where 0 falls is arbitrary.",
            )
            yield colours(found, drawn.judged, "angle")


def _findings(drawn: Drawn, flat: np.ndarray) -> Iterator[dict[str, Any]]:
    """The points and the lines that each of the verdict's entries is about."""
    diagnosis = drawn.diagnosis
    loops = iter(by_fate(diagnosis.loops).values())
    for finding in diagnosis.findings:
        lines = []
        if finding.kind == "tear":
            lines.append(_line(tear_mark(diagnosis, flat)))
        if finding.kind == "loop":
            lines.append(_line(loop_mark(next(loops), flat)))
        yield {"kind": finding.kind, "points": drawn.places_of(finding.rows), "marks": lines}


def _columns(points: np.ndarray) -> list[dict[str, str]]:
    return [packed(column) for column in points.T.astype(np.float32)]


def _line(mark: Mark) -> dict[str, Any]:
    return mark._asdict() | {"line": _columns(mark.line)}
