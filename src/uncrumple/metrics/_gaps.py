"""Whether groups that stand apart in one space do so in the other."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import cdist

from uncrumple.metrics._neighbourhoods import Side, graph

TOUCHING = 0.4  # the least contact of two groups that have no gap between them
_MORE_THAN_OWN = 3  # times their contact where they were found, which a thin bridge can make high
_ROWS_FOR_WIDTH = 200


class Border(NamedTuple):
    """Two groups that stand apart. `contact` is about 1 where the other space has no gap between them."""

    groups: tuple[int, int]
    contact: float
    is_gap_in_other: bool


def find_borders(groups: np.ndarray, side: Side, other: Side) -> list[Border]:
    """The pairs of groups that touch in the other space, and enough near pairs besides to link all groups."""
    count = groups.max() + 1
    present = np.unique(groups[groups >= 0]).tolist()  # a small group may have no point among these
    if len(present) < 2:
        return []
    first, second = (groups[end] for end in other.edges())
    grouped = (first >= 0) & (second >= 0)
    links = graph(first[grouped], second[grouped], (count, count)).toarray()
    members = [np.flatnonzero(groups == label) for label in range(count)]
    borders = []
    for a, b in combinations(present, 2):
        contact = _contact(members[a], members[b], other) if links[a, b] + links[b, a] else 0.0
        touching = contact >= TOUCHING and contact > _MORE_THAN_OWN * _contact(members[a], members[b], side)
        width = cdist(
            *(side.points[members[label][:: 1 + len(members[label]) // _ROWS_FOR_WIDTH]] for label in (a, b))
        ).min()
        borders.append((not touching, width, Border((a, b), contact, not touching)))
    linked = DisjointSet(range(count))
    return [border for is_gap, _, border in sorted(borders) if linked.merge(*border.groups) or not is_gap]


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
