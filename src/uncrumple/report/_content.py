"""The data that the page's script draws, as JSON. Points are numbered by their place among those that are drawn."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from uncrumple._data.grouping import Timeline
from uncrumple._structure.conditions.result import Comparison
from uncrumple._structure.groups import Group, all_levels, group_labels
from uncrumple.metrics import Diagnosis, Finding
from uncrumple.metrics._picture import frame
from uncrumple.metrics._verdict.loops import by_fate
from uncrumple.metrics._verdict.wording import counted, listed
from uncrumple.plot._colours import (
    CATEGORY_COLOURS,
    CYCLIC,
    GREY,
    INK,
    PALETTE,
    Colouring,
    colouring,
    comparison_colourings,
    diagnostics,
)
from uncrumple.plot._marks import Mark, loop_mark, marks, path_mark, tear_mark
from uncrumple.report._charts import loop_numbers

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
    image: np.ndarray  # of all rows
    comparison: Comparison | None = None

    @cached_property
    def judged(self) -> np.ndarray:
        """The positions in `diagnosis.rows` of the first points. A large map has more, which were not judged."""
        return np.searchsorted(self.diagnosis.rows, self.rows[: len(self.diagnosis.rows)])

    def places_of(self, rows: np.ndarray) -> dict[str, str]:
        return packed(np.flatnonzero(np.isin(self.rows, rows)))


def the_map(drawn: Drawn, timeline: Timeline | None) -> dict[str, Any]:
    """Up to three coordinates, with the middle of their frame at 0 and its longer side of length 1."""
    image = drawn.image
    low, high = frame(image[drawn.rows, :3])
    placed = (image[:, :3] - (low + high) / 2) / ((high - low).max() or 1)
    sides = (high - low) / ((high - low).max() or 1)
    if placed.shape[1] == 1:
        placed = np.column_stack([placed, (np.random.default_rng(0).random(len(placed)) - 0.5) * _STRIP_HEIGHT])
        sides = np.array([1, _STRIP_HEIGHT])
    lengths = np.linalg.norm(placed[drawn.rows], axis=1)
    is_framed = (np.abs(placed[drawn.rows]) <= sides / 2 * (1 + 1e-9)).all(axis=1)
    places = np.full(len(image) + 1, -1)
    places[drawn.rows] = np.arange(len(drawn.rows))

    def line(mark: Mark) -> dict[str, Any]:
        """With the point at each corner, so that the line goes when that is hidden."""
        style = {name: value for name, value in mark._asdict().items() if name != "rows"}
        return style | {"line": _columns(mark.line(placed)), "points": packed(places[mark.rows])}

    diagnosis, regions = drawn.diagnosis, drawn.comparison.regions if drawn.comparison else []
    # A few torn points are no reason to draw over the whole map, until the reader asks for them.
    has_many_tears = any(finding.kind == "tear" and finding.tone == "careful" for finding in diagnosis.findings)
    path = None
    if timeline is not None:
        rows, stretches = timeline.stretches(_PATH_STRETCHES, _PATH_STEPS)
        mark = path_mark(stretches)
        path = line(mark._replace(rows=np.append(rows, -1)[mark.rows]))
    return {
        "map": _columns(placed[drawn.rows]),
        # A solid map is framed by a ball, so that it stays in view as it turns.
        "frame": sides.tolist() if len(sides) == 2 else [2 * float(lengths[is_framed].max(initial=0))] * 2,
        "hasRandomHeights": image.shape[1] == 1,
        "rows": packed(drawn.rows),
        "rowCount": len(image),
        "marks": [line(mark) for mark in marks(diagnosis)],
        "showsMarks": (has_many_tears or bool(diagnosis.loops)) and not drawn.comparison,
        "path": path,
        "loops": [{"mark": line(loop_mark([loop])), "points": drawn.places_of(loop.rows)} for loop in diagnosis.loops],
        "findings": [
            {"kind": finding.kind, "points": drawn.places_of(finding.rows), "marks": list(map(line, lines))}
            for finding, lines in _lines_of_findings(diagnosis)
        ]
        + [{"kind": "region", "points": drawn.places_of(region.rows), "marks": []} for region in regions],
        "patches": packed(diagnosis.map_groups[drawn.rows] + 1),
        "grey": GREY,
        "ink": INK,
    }


def solid(**stages: np.ndarray) -> dict[str, Any]:
    """Clouds of up to three columns within one unit ball, so that no turn and no stage leaves the view."""
    both = np.stack([np.pad(points, ((0, 0), (0, 3 - points.shape[1]))) for points in stages.values()])
    both = both - (both.min(axis=(0, 1)) + both.max(axis=(0, 1))) / 2
    both /= np.linalg.norm(both, axis=2).max() or 1
    return {name: _columns(points) for name, points in zip(stages, both, strict=True)}


def colours(found: Colouring, drawn: Drawn, role: str) -> dict[str, Any]:
    """A colouring of all rows, or of those that were judged. Its `role` is "label", or the script's name for it."""
    values = found.values[drawn.rows if len(found.values) == len(drawn.image) else drawn.judged]
    common = {"name": found.name, "role": role, "meaning": found.meaning}
    if found.categories is not None:
        entries: list[dict[str, Any]]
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


def other_levels(drawn: Drawn) -> list[dict[str, Any] | None]:
    """The colourings by each level of the groups from the top down, with None for the verdict's own."""
    levels = all_levels(drawn.diagnosis.groups)
    return [_by_groups(drawn, groups, at) if at else None for at, groups in levels.items() if len(groups) > 1]


def _by_groups(drawn: Drawn, groups: Sequence[Group], level: int) -> dict[str, Any]:
    apart = [f"“{group.name}”" for group in groups if group.separate]
    parted = "each" if len(apart) == len(groups) else listed(apart) if apart else "none"
    found = Colouring(
        group_labels(groups, len(drawn.image)),
        f"groups, {counted(abs(level), 'level')} {'finer' if level > 0 else 'coarser'}"
        if level
        else "groups in the data",
        tuple(group.name for group in groups),
        "others",
        meaning=f"{len(groups):,} groups of the data. A real gap parts {parted} from all the others.",
    )
    return colours(found, drawn, "data_groups")


def found_colourings(drawn: Drawn) -> Iterator[dict[str, Any]]:
    diagnosis = drawn.diagnosis
    if len(diagnosis.groups) > 1:
        yield _by_groups(drawn, diagnosis.groups, 0)
    for role, found in diagnostics(diagnosis).items():
        yield colours(found, drawn, role)
    numbered = zip(loop_numbers(diagnosis.loops), diagnosis.loops, strict=True)
    loops = [(number, loop) for number, loop in numbered if loop.found_in == "data"]
    for number, loop in loops[:_MOST_ANGLES]:
        if loop.angles is not None:
            found = Colouring(
                np.degrees(loop.angles).astype(np.float32),
                f"angle round loop {number}",
                scale=CYCLIC,
                limits=(0, 360),
                meaning="How far round this loop of the data a point lies, in degrees. Where 0 falls is arbitrary.",
            )
            yield colours(found, drawn, "angle")


def comparison_colours(drawn: Drawn) -> Iterator[dict[str, Any]]:
    if drawn.comparison:
        enrichment, regions = comparison_colourings(drawn.comparison)
        yield colours(enrichment, drawn, "enrichment")
        if regions.categories:
            yield colours(regions, drawn, "regions")


def noise_colouring(drawn: Drawn, noise: Any) -> Iterator[dict[str, Any]]:
    if noise is not None:
        meaning = "How much noise each row had. The place of a noisier row is less certain."
        yield colours(
            replace(colouring(pd.Series(np.asarray(noise), name="noise"), len(noise)), meaning=meaning), drawn, "noise"
        )


def _lines_of_findings(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Mark]]]:
    loops = iter(by_fate(diagnosis.loops).values())
    for finding in diagnosis.findings:
        if finding.kind == "tear":
            yield finding, [tear_mark(diagnosis)]
        else:
            yield finding, [loop_mark(next(loops))] if finding.kind == "loop" else []


def _columns(points: np.ndarray) -> list[dict[str, str]]:
    return [packed(column) for column in points.T.astype(np.float32)]


def packed(values: np.ndarray) -> dict[str, str]:
    """The values exactly, in the narrowest of the types that the script reads."""
    with np.errstate(invalid="ignore", over="ignore"):
        casts = (values.astype(kind) for kind in ("<u1", "<f4", "<f8"))
        narrow = next(cast for cast in casts if cast.dtype == "<f8" or np.array_equal(cast, values, equal_nan=True))
    return {"dtype": narrow.dtype.name, "deflated": base64.b64encode(zlib.compress(narrow.tobytes(), 1)).decode()}
