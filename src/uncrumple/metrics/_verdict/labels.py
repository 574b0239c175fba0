"""Sentences about the reader's own labels: those drawn in patches, those mixed, and those that may be wrong."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from uncrumple._data.grouping import rows_by_group
from uncrumple.metrics._findings import Finding
from uncrumple.metrics._gaps import usual
from uncrumple.metrics._neighbourhoods import graph
from uncrumple.metrics._picture import FEWEST_POINTS
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.places import ENRICHED
from uncrumple.metrics._verdict.wording import MOST_NAMED, capitalized, counted, listed

_SMALLEST_SHARE = 0.05  # of a label: a smaller patch is a few strays or mislabelled rows
_CLOSEST = 5  # neighbours. With more, a small label that stands alone would reach into the next
_MIXED_SHARE = 0.15  # of a label's neighbours, that the map adds from one other label
_MIXED_RATIO = 2.0


def split_labels(evidence: Evidence) -> Iterator[Finding]:
    """Each patch of a label gets its own answer, against the largest."""
    patches, places = evidence.patches, evidence.places
    split = [parts for rows in evidence.labelled if len(parts := _patches_of(evidence, rows)) > 1]
    for main, *others in split[:MOST_NAMED]:
        label = places.labels[places.codes[main[0]]]
        spots = [places.spot(rows) for rows in (main, *others)]
        text = f"The {label} points are drawn in {len(spots)} patches. The largest is {spots[0]}."
        for at, rows in enumerate(others, 1):
            one = f"{'another' if spots[at] in spots[:at] else 'the one'} {spots[at]}"
            is_torn = tuple(sorted(patches.patch[[main[0], rows[0]]])) in patches.torn
            if patches.are_parted(main, rows):
                text += f" A real gap parts it from {one}."
            elif is_torn and usual(patches.leaf[main]) == usual(patches.leaf[rows]):
                text += f" The map has torn it from {one}."
            else:
                text += f" No real gap was shown between it and {one}."
        yield Finding("patches", "note", text, np.sort(np.concatenate([main, *others])))
    if rest := split[MOST_NAMED:]:  # Every label is named, since any one may be the reader's own.
        labels = listed([places.labels[places.codes[parts[0][0]]] for parts in rest])
        rows = np.sort(np.concatenate([part for parts in rest for part in parts]))
        yield Finding("patches", "note", f"The {labels} points are also drawn in more than one patch.", rows)


def _patches_of(evidence: Evidence, rows: np.ndarray) -> list[np.ndarray]:
    """Of one label's rows, largest first. None if it is drawn among all the others, as a donor's label is."""
    codes, patch = evidence.places.codes, evidence.patches.patch[rows]
    beside = codes[evidence.near.in_map[evidence.points(rows)]]
    everywhere = len(rows) / len(codes)
    if np.mean(beside == codes[rows[0]]) < min(ENRICHED * everywhere, (1 + everywhere) / 2):
        return []
    parts = sorted((rows[own] for own in rows_by_group(patch + 1)[1:]), key=len, reverse=True)
    return [own for own in parts if len(own) >= max(_SMALLEST_SHARE * len(rows), FEWEST_POINTS)]


def mixed_labels(evidence: Evidence) -> Iterator[Finding]:
    """The two labels that the map mixes most, beyond their mixing in the data."""
    parts, places = evidence.labelled, evidence.places
    if len(parts) < 2:
        return
    codes = np.full(len(places.codes), len(parts))
    for at, rows in enumerate(parts):
        codes[rows] = at
    shares = []
    for closest in (evidence.near.in_data[:, :_CLOSEST], evidence.near.in_map[:, :_CLOSEST]):
        own = codes[evidence.point_rows].repeat(closest.shape[1])
        links = graph(own, codes[closest.ravel()], (len(parts) + 1, len(parts) + 1)).toarray()
        shares.append(links / np.maximum(links.sum(axis=1, keepdims=True), 1))
    in_data, in_map = shares
    added = np.where(in_map >= _MIXED_RATIO * in_data, in_map - in_data, 0)[:-1, :-1]
    np.fill_diagonal(added, 0)
    a, b = np.unravel_index(added.argmax(), added.shape)
    if added[a, b] >= _MIXED_SHARE:
        one, other = (places.labels[places.codes[parts[at][0]]] for at in (a, b))
        text = (
            f"The {one} points are more distinct from the {other} points than they look: those make up "
            f"{in_map[a, b]:.0%} of their closest neighbours in the map, and {in_data[a, b]:.0%} in the data."
        )
        yield Finding("mixing", "careful", text, np.union1d(parts[a], parts[b]))


def suspect_labels(evidence: Evidence) -> Iterator[Finding]:
    found, places = evidence.found, evidence.places
    if len(rows := found.suspect_rows):
        (own, other), _ = Counter(zip(places.codes[rows], found.suggested_labels, strict=True)).most_common(1)[0]
        text = (
            f"{capitalized(counted(len(rows), 'point'))} may have the wrong label: in the data, most of "
            f"{'its' if len(rows) == 1 else 'their'} closest neighbours share another. "
            f"{'It is' if len(rows) == 1 else 'Most often it is'} {places.labels[own]} among {places.quoted(other)}."
        )
        yield Finding("labels", "note", text, rows)
