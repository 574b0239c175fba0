"""How the patches of a map hold the data's groups, and so which of its gaps are real."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from uncrumple._structure.groups import Group, group_labels, leaves_and_islands, lineage
from uncrumple.metrics._findings import Gap
from uncrumple.metrics._neighbourhoods import Side, graph
from uncrumple.metrics._picture import FEWEST_POINTS

_TOUCHING = 0.4  # the least contact of two sets of rows that have no gap between them
_OF_A_GROUP, _OF_A_PATCH = 1 / 4, 1 / 2  # with less of both, a group's rows in a patch are strays
_STRAYS = 0.1  # of some rows may lie elsewhere


class Patches:
    """Each row's `patch` of the map, and its `group`, `leaf` and `island` in the tree. Any may be -1 for none.

    Contact is measured among the `reference` rows, which the sides `data` and `image` describe.
    """

    def __init__(
        self, groups: Sequence[Group], patch: np.ndarray, reference: np.ndarray, data: Side, image: Side
    ) -> None:
        self.groups, self.patch, self.group = groups, patch, group_labels(groups, len(patch))
        self.leaf, self.island = leaves_and_islands(groups, len(patch))
        self.torn: dict[tuple[int, ...], Group] = {}  # by the two patches of each invented gap
        self.hidden: set[Group] = set()  # at any level, that the map has lost a gap round
        self.gaps = [*self._shown(reference, data, image), *self._lost(reference, image)]

    def sides(self, gap: Gap) -> list[np.ndarray]:
        return [np.flatnonzero((self.patch if gap.found_in == "map" else self.group) == at) for at in gap.groups]

    def shows(self, group: Group) -> bool:
        """Whether a real gap lies all round the group, and the map has lost none of it."""
        return group.separate and group not in self.hidden

    def are_parted(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether a real gap lies between these rows and those: they lie on islands, and share none."""
        first, second = (np.bincount(self.island[rows] + 1, minlength=self.island.max() + 2) for rows in (one, other))
        shared = np.minimum(first, second)[1:].sum()
        return bool(max(shared / min(len(one), len(other)), first[0] / len(one), second[0] / len(other)) < _STRAYS)

    def _shown(self, reference: np.ndarray, data: Side, image: Side) -> Iterator[Gap]:
        """Between the patches that share a group with no parts, and enough near ones besides to link them all."""
        patch = self.patch[reference]
        members = {at: np.flatnonzero(patch == at) for at in np.unique(patch[patch >= 0]).tolist()}
        if len(present := np.array([*members])) < 2:
            return
        counts = graph(self.leaf + 1, self.patch + 1, (self.leaf.max() + 2, self.patch.max() + 2)).toarray()
        is_much = (counts >= _OF_A_GROUP * counts.sum(axis=1)[:, None]) | (counts >= _OF_A_PATCH * counts.sum(axis=0))
        held = (counts * (is_much & (counts >= FEWEST_POINTS)))[1:, 1:]
        spacing = pdist([image.points[rows].mean(axis=0) for rows in members.values()])
        links = (
            minimum_spanning_tree(squareform(1 + spacing / (spacing.max() or 1)))
            + held[:, present].T @ held[:, present]
        )
        for a, b in present[np.argwhere(np.triu(links + links.T, 1))].tolist():
            contact, shared = _contact(members[a], members[b], data), held[:, [a, b]].min(axis=1)
            if shared.any() and contact >= _TOUCHING:
                self.torn[a, b] = self.groups[usual(self.group[self.leaf == shared.argmax()])]
            is_real = not shared.any() and self.are_parted(reference[members[a]], reference[members[b]])
            yield Gap(
                "map", "invented" if (a, b) in self.torn else "real" if is_real else "unconfirmed", (a, b), contact
            )

    def _lost(self, reference: np.ndarray, image: Side) -> Iterator[Gap]:
        """Groups that a real gap parts, and that touch in one patch. A few strays can touch where the bodies do not."""
        group = self.group[reference]
        starts, ends = image.edges()
        links = graph(group[starts] + 1, group[ends] + 1, (len(self.groups) + 1,) * 2)
        for a, b in (np.column_stack(sparse.triu(links + links.T, 1, "csr").nonzero()) - 1).tolist():
            one, other = self.groups[a].rows, self.groups[b].rows
            if a >= 0 and usual(self.patch[one]) == usual(self.patch[other]) and self.are_parted(one, other):
                contact = _contact(np.flatnonzero(group == a), np.flatnonzero(group == b), image)
                if contact >= _TOUCHING:
                    self.hidden |= {*lineage(self.groups[a])} ^ {*lineage(self.groups[b])}
                    yield Gap("data", "lost", (a, b), contact)


def usual(codes: np.ndarray) -> int:
    """The commonest of these codes from -1 up."""
    return int(np.bincount(codes + 1).argmax()) - 1


def _contact(first: np.ndarray, second: np.ndarray, side: Side) -> float:
    """The neighbour links between two groups, over those that cross a parallel cut through the middle of either."""
    heading = side.points[second].mean(axis=0) - side.points[first].mean(axis=0)
    # A rare group has too few rows to be all its own neighbours, however far it lies from the rest.
    neighbours = side.neighbours[:, : max(min(len(first), len(second)) // 3, 1)]

    def crossing(one: np.ndarray, another: np.ndarray) -> int:
        return int(np.isin(neighbours[one], another).sum() + np.isin(neighbours[another], one).sum())

    inner = [crossing(*np.array_split(rows[np.argsort(side.points[rows] @ heading)], 2)) for rows in (first, second)]
    # A cut can fall between two pieces of a group and meet no link. One through a mere curve meets about this many.
    fewest = neighbours.shape[1] ** 2 / 4
    return crossing(first, second) / max(min(inner), fewest)
