"""Sentences about groups of points: their sizes, their mixing and the gaps between them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from uncrumple._arrays.rows import sample_rows
from uncrumple._data.grouping import group_codes
from uncrumple._data.pairing import isolated_batches
from uncrumple.metrics._findings import Finding, Gap, Tone
from uncrumple.metrics._neighbourhoods import graph
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.wording import MOST_NAMED, capitalized, counted, listed, regions, some_listed, times

_WRONG_SIZE = 1.8  # reads as "twice"; samples of one shape differ by up to about 1.3
_ROWS_OF_A_GROUP = 200
_NEARER_PAIRS = 1 / 3  # the longer ones would measure the gap, where a label is in two pieces
_DOT = 1e-3  # of the widest group's width: anything narrower is drawn as one dot
_CLOSEST = 5  # neighbours. With more, a small label that stands alone would reach into the next
_MIXED_SHARE = 0.15  # of a label's neighbours, that the map adds from one other label
_MIXED_RATIO = 2.0
_FAR_LARGER = 3
_FULL_CONTACT = 0.7  # midway from the least contact that counts to that within one group
_EXAGGERATED = "The gap between {} and {} is exaggerated: in the data they touch, though less than within each."
# For the worst gap, and for the others.
_GAP_SENTENCES = {
    "invented": (
        "The gap between {} and {} is made by the map: in the data they are joined.",
        " It makes {}, beside {}.",
    ),
    "lost": ("The map draws {} together with {}, but in the data a gap parts them.", " It hides {}, beside {}."),
}
_REAL_GROUPS: tuple[tuple[bool, Tone, str], ...] = (
    (True, "good", "are separate in the data too: a real gap parts them from the others."),
    (False, "note", "may shade into others: in the data they are thinly joined, and no real gap was shown."),
)


def batches(evidence: Evidence) -> Iterator[Finding]:
    if evidence.batch is None:
        return
    codes, names = group_codes(evidence.batch, len(evidence.image), "batch")
    points = evidence.data.points
    isolated = sorted(isolated_batches(points, evidence.batch).items(), key=lambda item: item[1])
    if isolated:
        rows = np.flatnonzero(np.isin(codes, [names.index(name) for name, _ in isolated]))
        which = some_listed([f"“{name}” ({share:.0%})" for name, share in isolated])
        text = (
            f"Few rows of {'batch' if len(isolated) == 1 else 'the batches'} {which} lie among other batches. "
            "With so little in common, the batch effect cannot be told from a real difference."
        )
        yield Finding("batch", "careful", text, rows)


def sizes(evidence: Evidence) -> Iterator[Finding]:
    """The groups that the map shrinks most and enlarges most, against the median of the others."""
    for parts in (evidence.regions, regions(evidence.found.data_groups)):
        if found := list(_wrong_sizes(evidence, parts)):
            yield from found
            return


def mixed_labels(evidence: Evidence) -> Iterator[Finding]:
    """The two labels that the map mixes most, beyond their mixing in the data."""
    parts = evidence.places.labelled()
    if evidence.labels is None or len(parts) < 2:
        return
    codes = pd.Index([evidence.places.codes[rows[0]] for rows in parts]).get_indexer(evidence.labels.cat.codes)
    codes[codes < 0] = len(parts)
    shares = []
    for neighbours in (evidence.near.in_data, evidence.near.in_map):
        closest = neighbours[:, :_CLOSEST]
        own = codes[evidence.found.rows].repeat(closest.shape[1])
        links = graph(own, codes[closest.ravel()], (len(parts) + 1, len(parts) + 1)).toarray()
        shares.append(links / np.maximum(links.sum(axis=1, keepdims=True), 1))
    in_data, in_map = shares
    added = np.where(in_map >= _MIXED_RATIO * in_data, in_map - in_data, 0)[:-1, :-1]
    np.fill_diagonal(added, 0)
    a, b = np.unravel_index(added.argmax(), added.shape)
    if added[a, b] >= _MIXED_SHARE:
        one, other = evidence.places.names(parts[a], parts[b])
        text = (
            f"{capitalized(one)} are more distinct from {other} than they look: those make up {in_map[a, b]:.0%} "
            f"of their closest neighbours in the map, and {in_data[a, b]:.0%} in the data."
        )
        yield Finding("mixing", "careful", text, np.union1d(parts[a], parts[b]))


def gaps(evidence: Evidence) -> Iterator[Finding]:
    for status, (sentence, summary) in _GAP_SENTENCES.items():
        faults = sorted((gap for gap in evidence.found.gaps if gap.status == status), key=lambda gap: -gap.contact)
        if faults:
            sides = [_sides(evidence, gap) for gap in faults]
            is_slight = status == "invented" and faults[0].contact < _FULL_CONTACT
            text = (_EXAGGERATED if is_slight else sentence).format(*evidence.places.names(*sides[0]))
            if len(faults) > 1:
                places = some_listed([evidence.places.name(smaller) for smaller, _ in sides[1:]])
                text += summary.format(counted(len(faults) - 1, "more gap"), places)
            rows = np.concatenate([sides[0][1], *(smaller for smaller, _ in sides)])
            yield Finding("gap", "note" if is_slight else "careful", text, np.unique(rows))
    yield from _real_groups(evidence)


def _sides(evidence: Evidence, gap: Gap) -> tuple[np.ndarray, np.ndarray]:
    """The smaller group and the larger. A far larger one is no place, so only its part that touches the other."""
    found = evidence.found
    groups, other = (
        (found.map_groups, evidence.outline.data)
        if gap.found_in == "map"
        else (found.data_groups, evidence.outline.map)
    )
    smaller, larger = sorted((np.flatnonzero(groups == group) for group in gap.groups), key=len)
    if len(larger) < _FAR_LARGER * len(smaller):
        return smaller, larger
    links = evidence.reference[np.column_stack(other.edges())]
    touching = links[np.isin(links, smaller)[:, ::-1] & np.isin(links, larger)]
    return smaller, evidence.around(touching[evidence.places.densest(touching)]) if len(touching) else larger


def _real_groups(evidence: Evidence) -> Iterator[Finding]:
    """The groups of the map that no invented gap borders."""
    found = evidence.found
    doubted = {group for gap in found.gaps if gap.status == "invented" for group in gap.groups}
    real = sorted({group for gap in found.gaps if gap.status == "real" for group in gap.groups} - doubted)
    if not real:
        return
    count = found.map_groups.max() + 1
    patches = [np.flatnonzero(found.map_groups == group) for group in range(count)]
    is_separate = evidence.are_separate(patches)
    for wanted, tone, claim in _REAL_GROUPS:
        if not (parts := [patches[group] for group in real if is_separate[group] == wanted]):
            continue
        example = min(map(evidence.places.name, parts), key=lambda name: (name.startswith("the points"), len(name)))
        if len(parts) == 1:
            subject = capitalized(example)
        elif len(parts) == count:
            subject = f"{'Both' if count == 2 else f'All {count}'} groups of the map, such as {example},"
        else:
            subject = f"{len(parts)} of the map's {count} groups, such as {example},"
        yield Finding("groups", tone, f"{subject} {claim}", np.concatenate(parts))


def _wrong_sizes(evidence: Evidence, parts: list[np.ndarray]) -> Iterator[Finding]:
    widths = np.array([_widths(evidence, rows) for rows in parts])
    parts = [rows for rows, width in zip(parts, widths, strict=True) if width[0] > 0]
    if len(parts) < 2 or not widths[:, 1].any():
        return
    in_data, in_map = widths[widths[:, 0] > 0].T
    scales = np.maximum(in_map / in_map.max(), _DOT) / np.maximum(in_data / in_data.max(), _DOT)
    ratios = np.array([scale / np.median(np.delete(scales, place)) for place, scale in enumerate(scales)])
    # A size is called wrong only where the points' own stretch, which the reader can colour by, says so too.
    stretch = evidence.found.stretch
    is_enlarged = np.array([np.median(stretch[rows]) > np.median(np.delete(stretch, rows)) for rows in parts])
    for factors, claim in (
        (~is_enlarged / ratios, "are {} as spread out as they are drawn"),
        (is_enlarged * ratios, "are drawn {} as spread out as they are"),
    ):
        wrong = [place for place in np.argsort(-factors)[:MOST_NAMED] if factors[place] >= _WRONG_SIZE]
        if not wrong:
            continue
        first, *others = ((evidence.places.name(parts[place]), times(factors[place])) for place in wrong)
        text = f"Compared with the rest, {first[0]} {claim.format(first[1])}."
        if others:
            text += f" So are {listed([f'{name} ({factor})' for name, factor in others])}."
        yield Finding("size", "careful", text, np.concatenate([parts[place] for place in wrong]))
        if len(parts) == 2:  # the other sentence would say the same
            return


def _widths(evidence: Evidence, rows: np.ndarray) -> tuple[float, float]:
    """The mean distance, in the data and in the map, of the pairs of `rows` that are nearer in the data."""
    some = rows[sample_rows(len(rows), _ROWS_OF_A_GROUP)]
    in_data = squareform(evidence.data.among(some).matrix(), checks=False)
    nearer = in_data <= np.quantile(in_data, _NEARER_PAIRS)
    return float(in_data[nearer].mean()), float(pdist(evidence.image[some])[nearer].mean())
