"""Sentences about single points: overlaps, tears and outliers."""

from collections.abc import Iterator

import numpy as np

from uncrumple.metrics._findings import Finding, Tone
from uncrumple.metrics._neighbourhoods import AFFECTED, COMMON
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.wording import capitalized, counted, is_or_are

_VISIBLE_DIMENSIONS = 3  # more columns than this are no longer a picture
_FOLDED_SHARE = 0.05  # of the points in overlaps: a sheet seen through itself, and no stray points
_OPENED = 0.1  # points on a tear for each in an overlap: with more, a closed surface has been cut open already
_OUTLIER_RADII = 4.0  # times the median point's distance to its neighbours
_OUTLIER_SPREADS = 1.0  # and farther from them than two rows usually are from each other
_HIDDEN = 1 / 3  # of its distance from the others, the most that the map shows of a hidden outlier's


def overlaps(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.found
    rows = found.rows[found.false_neighbors >= AFFECTED]
    share = len(rows) / len(found.rows)
    if share < COMMON:
        return
    spot = rows[evidence.places.densest(rows)]
    text = (
        f"{evidence.amount(len(rows))} drawn on top of very different ones. "
        f"It is worst for {evidence.places.name(spot)}.{_more_dimensions(evidence)}"
    )
    lies_flat = evidence.shape.is_thin and not found.needs_more_dimensions and not found.separate.any()
    if share >= _FOLDED_SHARE and lies_flat and not evidence.table.unroll:
        text += f" If the data is a folded or rolled sheet, try {evidence.option('unroll', True)}."
    is_closed_surface = evidence.shape.is_thin and evidence.shape.is_closed and evidence.shape.dimension > 1
    if share >= _FOLDED_SHARE and is_closed_surface and found.on_tear.mean() < _OPENED * share:
        text += f" To part its layers by cutting it open, try Uncrumple with {evidence.option('locality', 1)}."
    yield Finding("overlap", "careful", text, rows)


def tears(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.found
    places = evidence.places
    if not len(found.tears):
        return
    # Each pair is taken from both ends, so that the spot holds one whole side of the tear.
    pairs = np.vstack([found.tears, found.tears[:, ::-1]])
    pairs = pairs[places.densest(pairs[:, 0])]
    here, there = pairs[places.densest(pairs[:, 1])].T
    sides = np.unique(here), np.unique(there)
    one, other = map(places.name, sides)
    course = f"runs through {one}" if one == other else "is between {} and {}".format(*places.names(*sides))
    count = int(found.on_tear.sum())
    tone: Tone = "careful" if found.on_tear.mean() >= COMMON else "note"
    text = (
        f"{evidence.amount(count)} drawn far from close neighbours, as if the data were torn. "
        f"The {'' if count == 1 else 'main '}tear {course}."
    )
    if tone == "careful" and np.mean(found.false_neighbors >= AFFECTED) < COMMON:  # else the overlap has said it
        text += _more_dimensions(evidence)
    yield Finding("tear", tone, text, found.rows[found.on_tear])


def outliers(evidence: Evidence) -> Iterator[Finding]:
    in_data = evidence.near.data_isolation
    in_map = evidence.near.map_isolation
    is_outlier = in_data > max(_OUTLIER_RADII * np.median(in_data), _OUTLIER_SPREADS)
    judged = evidence.found.rows
    rows = judged[(is_outlier & (in_map < _HIDDEN * in_data))[evidence.point_of[judged]]]
    if len(rows):
        spot = rows[evidence.places.densest(rows)]
        farthest = rows[[in_data[evidence.point_of[rows]].argmax()]]
        where = evidence.places.where(spot if len(spot) == len(rows) else farthest)
        text = (
            f"{capitalized(counted(len(rows), 'outlier'))} {is_or_are(len(rows))} far from all other rows in the data, "
            f"but drawn much closer to them, {'' if len(spot) == len(rows) else 'the farthest '}{where}."
        )
        yield Finding("outlier", "careful", text, rows)


def _more_dimensions(evidence: Evidence) -> str:
    """Advice to add a column, given only where the data would then fit and could still be looked at."""
    shape = evidence.shape
    n_components = evidence.places.image.shape[1]
    if not (evidence.found.needs_more_dimensions and shape.is_thin and shape.needed <= _VISIBLE_DIMENSIONS):
        return ""
    closed = "a closed curve" if shape.dimension == 1 else "a closed surface"
    kind = closed if shape.is_closed else f"{shape.dimension}-dimensional"
    return (
        f" The data is {kind}, which does not fit in {counted(n_components, 'dimension')}: "
        f"try {evidence.option('n_components', shape.needed)}."
    )
