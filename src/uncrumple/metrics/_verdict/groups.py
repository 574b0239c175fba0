"""Sentences about the data's groups: their sizes, and the gaps between them and within them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from uncrumple._arrays.rows import sample_rows
from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.groups import Group, at_level
from uncrumple.metrics._findings import Finding, Gap
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.wording import MOST_NAMED, factor, listed, some_listed

_WRONG_SIZE = 1.8  # rounds to 2; samples of one shape differ by up to about 1.3
_ROWS_OF_A_GROUP = 200
_NEARER_PAIRS = 1 / 3  # the longer ones would measure the gap, where a label is in two pieces
_DOT = 1e-3  # of the widest group's width: anything narrower is drawn as one dot


def gaps(evidence: Evidence) -> Iterator[Finding]:
    found, places = evidence.found, evidence.places
    if torn := _worst_first(evidence, "invented"):
        first, *others = dict.fromkeys(evidence.patches.torn[each.groups] for each in torn)
        sides = [np.intersect1d(side, first.rows) for side in evidence.patches.sides(torn[0])]
        ends = [places.where(side, first) for side in sides]
        gap = f"within the group {places.title(first)}"
        gap += ", between its points {} and those {},".format(*ends) if ends[0] != ends[1] else ""
        gap = gap if len(found.groups) > 1 else "between {} and {}".format(*places.names(*sides))
        text = f"The gap {gap} is made by the map: in the data the two sides are joined."
        text += f" It also tears {_the_groups(evidence, others)}." if others else ""
        yield Finding("gap", "careful", text, _rows([first, *others]))
    if lost := [[found.groups[at] for at in gap.groups] for gap in _worst_first(evidence, "lost")]:
        one, other = map(places.title, lost[0])
        text = f"The map draws the group {one} together with {other}, but in the data a real gap parts them."
        more = list(dict.fromkeys(smaller for _, smaller in lost[1:] if smaller is not lost[0][1]))
        text += f" It also hides a gap beside {_the_groups(evidence, more)}." if more else ""
        yield Finding("gap", "careful", text, _rows([*lost[0], *more]))
    if all(map(evidence.patches.shows, found.groups)):
        subject = "Both" if len(found.groups) == 2 else f"All {len(found.groups):,}"
        text = f"{subject} groups are separate: a real gap parts each from the others, and the map shows it."
        yield Finding("groups", "good", text, _rows(found.groups))
    elif shown := sorted(_shown(evidence, at_level(found.groups, -found.n_rows)), key=lambda group: -len(group.rows)):
        text = f"A real gap parts {'each of ' * (len(shown) > 1)}{_the_groups(evidence, shown)} from all other points"
        yield Finding("groups", "good", f"{text}, and the map shows it.", _rows(shown))
    if touching := [group for group in _drawn_alone(evidence) if not group.separate]:
        they = "it touches" if len(touching) == 1 else "they touch"
        text = f"The map draws {_the_groups(evidence, touching)} apart, but in the data {they} others"
        yield Finding("groups", "note", f"{text}, and no real gap was shown all round.", _rows(touching))


def share_told_apart(evidence: Evidence) -> float:
    """Of the groups, those that are not torn, and have a patch to themselves or a real gap that the map shows."""
    told = {*_drawn_alone(evidence), *filter(evidence.patches.shows, evidence.found.groups)}
    return len((told - {*evidence.patches.torn.values()}) & {*evidence.found.groups}) / len(evidence.found.groups)


def _worst_first(evidence: Evidence, status: str) -> list[Gap]:
    return sorted((gap for gap in evidence.found.gaps if gap.status == status), key=lambda gap: -gap.contact)


def _shown(evidence: Evidence, groups: Iterable[Group]) -> Iterator[Group]:
    """The highest such groups. Where most rows are in several groups, it is the few that stand apart from them."""
    for group in groups:
        if evidence.patches.shows(group) and not (group.parts and 2 * len(group.rows) > evidence.found.n_rows):
            yield group
        else:
            yield from _shown(evidence, group.parts)


def _drawn_alone(evidence: Evidence) -> list[Group]:
    """The groups, at their level or above, that are about the same as a patch of the map, where it has several."""
    patches = evidence.patches.patch
    matches = ((rows, evidence.places.group(rows)) for rows in rows_by_group(patches + 1)[1:] if patches.max() > 0)
    found = [group for rows, group in matches if group and evidence.places.are_same(rows, group) and not group.unlinked]
    return [group for group in found if 2 * len(group.rows) <= len(patches) or not group.parts]


def _the_groups(evidence: Evidence, groups: Sequence[Group]) -> str:
    return f"the group{'s' * (len(groups) > 1)} {some_listed([*map(evidence.places.title, groups)])}"


def _rows(groups: Sequence[Group]) -> np.ndarray:
    return np.unique(np.concatenate([group.rows for group in groups]))


def sizes(evidence: Evidence) -> Iterator[Finding]:
    """The regions that the map shrinks most and enlarges most, against the median of the others."""
    parts = evidence.regions
    widths = np.array([_widths(evidence, evidence.points(rows)) for rows in parts])
    parts = [rows for rows, width in zip(parts, widths, strict=True) if width[0] > 0]
    if len(parts) < 2 or not widths[:, 1].any():
        return
    in_data, in_map = widths[widths[:, 0] > 0].T
    scales = np.maximum(in_map / in_map.max(), _DOT) / np.maximum(in_data / in_data.max(), _DOT)
    ratios = np.array([scale / np.median(np.delete(scales, place)) for place, scale in enumerate(scales)])
    # A size is called wrong only where the points' own stretch, which the reader can colour by, says so too.
    stretch, points = evidence.near.stretch, map(evidence.points, parts)
    is_enlarged = np.array([np.median(stretch[own]) > np.median(np.delete(stretch, own)) for own in points])
    for factors, claim in ((~is_enlarged / ratios, "understates"), (is_enlarged * ratios, "overstates")):
        wrong = [place for place in np.argsort(-factors)[:MOST_NAMED] if factors[place] >= _WRONG_SIZE]
        if not wrong:
            continue
        first, *others = ((evidence.places.name(parts[place]), factor(factors[place])) for place in wrong)
        spreads = [f"the spread of {first[0]} by a factor of {first[1]}", *map("of {0[0]} by {0[1]}".format, others)]
        text = f"Compared with the rest, the map {claim} {listed(spreads)}."
        yield Finding("size", "careful", text, np.concatenate([parts[place] for place in wrong]))
        if len(parts) == 2:  # the other sentence would say the same
            return


def _widths(evidence: Evidence, points: np.ndarray) -> tuple[float, float]:
    """The mean distance, in the data and in the map, of the pairs of `points` that are nearer in the data."""
    some = points[sample_rows(len(points), _ROWS_OF_A_GROUP)]
    in_data = squareform(evidence.outline.asked.among(some).matrix(), checks=False)
    nearer = in_data <= np.quantile(in_data, _NEARER_PAIRS)
    return float(in_data[nearer].mean()), float(pdist(evidence.places.image[evidence.point_rows[some]])[nearer].mean())
