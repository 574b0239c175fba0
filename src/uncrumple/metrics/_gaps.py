"""The groups that stand apart in one space, and whether they do in the other."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from uncrumple._jit import kernel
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
    fewest = float(max(_FEWEST_POINTS, k + 1, _SMALLEST_SHARE * n))
    order = np.argsort(tree.data, kind="stable")
    roots = _join(tree.row[order].astype(np.int64), tree.col[order].astype(np.int64), tree.data[order], radius, fewest)
    sizes = np.bincount(roots, minlength=n)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.where(sizes >= fewest, ranks, -1)[roots]


@kernel
def _join(starts: np.ndarray, ends: np.ndarray, reach: np.ndarray, radius: np.ndarray, fewest: float) -> np.ndarray:
    """The first point of each point's set, after taking the edges in turn."""
    parents = np.arange(len(radius))
    sizes = np.ones(len(radius))
    total_radius = radius.copy()
    for edge in range(len(starts)):
        a = _root(parents, starts[edge])
        b = _root(parents, ends[edge])
        usual = max(total_radius[a] / sizes[a], total_radius[b] / sizes[b])
        if min(sizes[a], sizes[b]) < fewest or reach[edge] <= _GAP_IN_RADII * usual:
            a, b = min(a, b), max(a, b)
            parents[b] = a
            sizes[a] += sizes[b]
            total_radius[a] += total_radius[b]
    for point in range(len(parents)):
        parents[point] = _root(parents, point)
    return parents


@kernel
def _root(parents: np.ndarray, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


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
