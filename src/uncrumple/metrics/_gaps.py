"""How the patches of a map hold the data's groups, and so which of its gaps are real."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from uncrumple._structure.groups import Group, group_labels, lineage, whole_tree
from uncrumple.metrics._findings import Gap
from uncrumple.metrics._neighbourhoods import Side, graph
from uncrumple.metrics._picture import FEWEST_POINTS

_TOUCHING = 0.4  # the least contact of two sets of rows that have no gap between them
_OF_A_GROUP, _OF_A_PATCH = 1 / 4, 1 / 2  # with less of both, a group's rows in a patch are strays
_STRAYS = 0.1  # of some rows may lie elsewhere
_ROWS_FOR_WIDTH = 2000


class Patches:
    """Each row's `patch` of the map, and its `group`, `leaf` and `island` in the tree. Any may be -1 for none."""

    def __init__(self, groups: Sequence[Group], patch: np.ndarray) -> None:
        leaves = [group for group in whole_tree(groups) if not (group.parts or group.unlinked)]
        shores = [next((above for above in lineage(leaf) if above.separate), None) for leaf in leaves]
        islands = {shore: at for at, shore in enumerate(dict.fromkeys(shores))}
        self.groups, self.patch, self._n_islands = groups, patch, len(islands)
        self.group, self.leaf = group_labels(groups, len(patch)), group_labels(leaves, len(patch))
        self.island = np.array([*map(islands.__getitem__, shores), -1])[self.leaf]

    def holding(self, codes: np.ndarray) -> np.ndarray:
        """(codes, patches) whether a patch holds more than a few strays of the rows with a code."""
        counts = graph(codes + 1, self.patch + 1, (codes.max() + 2, self.patch.max() + 2)).toarray()
        is_much = (counts >= _OF_A_GROUP * counts.sum(axis=1)[:, None]) | (counts >= _OF_A_PATCH * counts.sum(axis=0))
        return np.asarray(is_much & (counts >= FEWEST_POINTS))[1:, 1:]

    def are_parted(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether a real gap lies between these rows and those: they lie on islands, and share none."""
        first, second = (np.bincount(self.island[rows] + 1, minlength=self._n_islands + 1) for rows in (one, other))
        shared = np.minimum(first, second)[1:].sum()
        return bool(max(shared / min(len(one), len(other)), first[0] / len(one), second[0] / len(other)) < _STRAYS)

    def gaps(self, reference: np.ndarray, data: Side, image: Side, name: Callable[..., list[str]]) -> tuple[Gap, ...]:
        """Contact is measured among the `reference` rows, which the two sides describe."""

        def gap(space: Literal["data", "map"], status: str, pair: tuple[int, int], contact: float) -> Gap:
            one, other = name(*(np.flatnonzero((self.patch if space == "map" else self.group) == at) for at in pair))
            return Gap(space, status, pair, contact, (one, other))  # type: ignore[arg-type]

        return (
            *(gap("map", *found) for found in self._shown(reference, data, image)),
            *(gap("data", "lost", *found) for found in self._lost(reference, image)),
        )

    def _shown(self, reference: np.ndarray, data: Side, image: Side) -> Iterator[tuple[str, tuple[int, int], float]]:
        """Between the patches that share a group with no parts, and enough near ones besides to link them all."""
        patch = self.patch[reference]
        present = np.unique(patch[patch >= 0])
        if len(present) < 2:
            return
        members = [np.flatnonzero(patch == at) for at in present]
        held = self.holding(self.leaf)[:, present]
        pairs = set(zip(*np.triu(held.T @ held, 1).nonzero(), strict=True))
        some = np.linspace(0, 1, _ROWS_FOR_WIDTH // len(members), endpoint=False)
        points = image.points[np.concatenate([rows[(some * len(rows)).astype(int)] for rows in members])]
        widths = cdist(points, points).reshape((len(members), len(some)) * 2).min(axis=(1, 3))
        pairs |= set(zip(*minimum_spanning_tree(np.triu(1 + widths / (widths.max() or 1), 1)).nonzero(), strict=True))
        for a, b in sorted(pairs):
            contact = _contact(members[a], members[b], data)
            if (held[:, a] & held[:, b]).any():
                status = "invented" if contact >= _TOUCHING else "unconfirmed"
            else:
                status = "real" if self.are_parted(reference[members[a]], reference[members[b]]) else "unconfirmed"
            yield status, (int(present[a]), int(present[b])), contact

    def _lost(self, reference: np.ndarray, image: Side) -> Iterator[tuple[tuple[int, int], float]]:
        """Groups that a real gap parts, and that touch in one patch. A few strays can touch where the bodies do not."""
        group = self.group[reference]
        for a, b in np.unique(np.sort(group[np.column_stack(image.edges())], axis=1), axis=0).tolist():
            one, other = self.groups[a].rows, self.groups[b].rows
            if 0 <= a < b and self.are_parted(one, other) and usual(self.patch[one]) == usual(self.patch[other]):
                contact = _contact(np.flatnonzero(group == a), np.flatnonzero(group == b), image)
                if contact >= _TOUCHING:
                    yield (a, b), contact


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
