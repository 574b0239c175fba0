"""Sentences about labels that are drawn in several patches: torn by the map, or really several groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from uncrumple._arrays.rows import sample_rows
from uncrumple.metrics._comparison import map_neighbours, search
from uncrumple.metrics._findings import Finding
from uncrumple.metrics._gaps import find_borders
from uncrumple.metrics._neighbourhoods import Side, neighbour_count
from uncrumple.metrics._picture import longer_side, patches
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.wording import capitalized, listed

_ROWS_OF_A_LABEL = 1500
_SMALLEST_SHARE = 0.05  # of a label: a smaller patch is a few strays or mislabelled rows


class _Split(NamedTuple):
    name: str
    patches: list[np.ndarray]  # largest first
    torn: list[tuple[int, ...]]  # the pairs of patches that are joined in the data
    n_groups: int  # in the data
    is_parted: bool  # by gaps that pass the test of `find_groups`


def split_labels(evidence: Evidence) -> Iterator[Finding]:
    labels = evidence.places.labelled()
    if len(labels) < 2:
        return
    side = longer_side(evidence.image)
    splits = [split for rows in labels if evidence.has_a_place(rows) and (split := _split(evidence, rows, side))]
    if torn := [split for split in splits if split.torn]:
        first = torn[0]
        one, other = (evidence.places.where(first.patches[patch]) for patch in first.torn[0])
        groups = "one group" if first.n_groups == 1 else f"only {first.n_groups} groups"
        text = (
            f"{capitalized(first.name)} are drawn in {len(first.patches)} patches, but in the data they are {groups}. "
            f"The map has torn the patch {other} from {'another there' if one == other else f'the one {one}'}."
        )
        yield Finding("patches", "careful", text + _others(" It also tears {}.", torn[1:]), _points(torn))
    for is_parted in (True, False):
        if not (real := [split for split in splits if not split.torn and split.is_parted == is_parted]):
            continue
        first = real[0]
        text = f"{capitalized(first.name)} are drawn in {len(first.patches)} patches, " + (
            f"and really are {first.n_groups} groups: in the data too a gap parts them."
            if is_parted
            else "which the map has not torn: in the data they are only thinly joined, though no real gap was shown."
        )
        yield Finding("patches", "note", text + _others(" The same holds for {}.", real[1:]), _points(real))


def _split(evidence: Evidence, rows: np.ndarray, side: float) -> _Split | None:
    """The patches of the label that has these points, if it has several. Other labels' rows cannot join them."""
    found = patches(evidence.image[rows], side)
    count = int(np.sum(np.bincount(found[found >= 0]) >= _SMALLEST_SHARE * len(rows)))
    if count < 2:
        return None
    found[found >= count] = -1
    some = sample_rows(len(rows), _ROWS_OF_A_LABEL)
    data, image = evidence.data.among(rows[some]), evidence.image[rows[some]]
    everyone = np.arange(len(some))
    k = neighbour_count(len(some))
    points = data.coordinates(everyone)
    unbroken = np.zeros((len(some), k), bool)
    in_data = Side(points, points, search(data, everyone, k, np.empty((len(some), 0), int)).neighbours, unbroken)
    in_map = Side(image, image, map_neighbours(image, everyone, k), unbroken)
    parts = [rows[found == patch] for patch in range(count)]
    touching = [border.groups for border in find_borders(found[some], in_map, in_data) if not border.is_gap_in_other]
    torn = [pair for pair in touching if not evidence.are_separate([parts[patch] for patch in pair]).all()]
    joined = DisjointSet(range(count))
    for pair in torn:
        joined.merge(*pair)
    return _Split(evidence.places.label(rows), parts, sorted(torn), joined.n_subsets, all(evidence.are_separate(parts)))


def _others(sentence: str, splits: list[_Split]) -> str:
    """Every label is named, since any one may be the reader's own."""
    return sentence.format(listed([split.name for split in splits])) if splits else ""


def _points(splits: list[_Split]) -> np.ndarray:
    return np.sort(np.concatenate([patch for split in splits for patch in split.patches]))
