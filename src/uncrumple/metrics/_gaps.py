"""The groups that stand apart in one space, and whether they do in the other."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from uncrumple.metrics._neighbourhoods import Side, distances_to, graph

TOUCHING = 0.4  # the least contact of two groups that have no gap between them
_MORE_THAN_OWN = 3  # times their contact where they were found, which a thin bridge can make high
_GAP_IN_RADII = 2.5  # neighbourhoods within one Gaussian blob's body vary by less
_ROWS_FOR_WIDTH = 200
_FEWEST_POINTS = 15
_SMALLEST_SHARE = 0.01


class Border(NamedTuple):
    """Two groups that stand apart. `contact` is about 1 where the other space has no gap between them."""

    groups: tuple[int, int]
    contact: float
    is_gap_in_other: bool


def find_groups(side: Side) -> np.ndarray:
    """A group for each point, largest first, or -1: single linkage that does not join two dense groups over a void."""
    n, k = side.neighbours.shape
    radius = distances_to(side.points, side.points, side.neighbours).max(axis=1)
    starts, ends = side.edges()
    reach = np.maximum(radius[starts], radius[ends]) + np.finfo(float).tiny  # a zero would be read as no edge
    tree = minimum_spanning_tree(graph(starts, ends, (n, n), reach)).tocoo()
    fewest = max(_FEWEST_POINTS, k + 1, _SMALLEST_SHARE * n)
    sets = DisjointSet(range(n))
    total_radius = radius.copy()
    for edge in np.argsort(tree.data, kind="stable"):
        a, b = sets[tree.row[edge]], sets[tree.col[edge]]
        sizes = sets.subset_size(a), sets.subset_size(b)
        usual = max(total_radius[a] / sizes[0], total_radius[b] / sizes[1])
        if min(sizes) < fewest or tree.data[edge] <= _GAP_IN_RADII * usual:
            sets.merge(a, b)
            total_radius[sets[a]] = total_radius[a] + total_radius[b]
    groups = np.full(n, -1)
    for label, rows in enumerate(sorted((rows for rows in sets.subsets() if len(rows) >= fewest), key=len)[::-1]):
        groups[list(rows)] = label
    return groups


def find_borders(groups: np.ndarray, side: Side, other: Side) -> list[Border]:
    """The pairs of groups that touch in the other space, and enough near pairs besides to link all groups."""
    count = groups.max() + 1
    if count < 2:
        return []
    first, second = (groups[end] for end in other.edges())
    grouped = (first >= 0) & (second >= 0)
    links = graph(first[grouped], second[grouped], (count, count)).toarray()
    members = [np.flatnonzero(groups == label) for label in range(count)]
    borders = []
    for a, b in combinations(range(count), 2):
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

    def crossing(one: np.ndarray, another: np.ndarray) -> int:
        return int(np.isin(side.neighbours[one], another).sum() + np.isin(side.neighbours[another], one).sum())

    inner = [crossing(*np.array_split(rows[np.argsort(side.points[rows] @ heading)], 2)) for rows in (first, second)]
    # A cut can fall between two pieces of a group and meet no link. One through a mere curve meets about this many.
    fewest = side.neighbours.shape[1] ** 2 / 4
    return crossing(first, second) / max(min(inner), fewest)
