"""The overlapping sets of a graph's nodes that are tested: its groups, and cells of every size within them.

None of them depends on the conditions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import in_threads
from uncrumple._data.distances import IndexedGraph
from uncrumple._structure.communities import merged, restricted, settled
from uncrumple._structure.tree import descendants, grow_tree

_COVERS = 2, 8  # the fewest and the most. Each draws its borders elsewhere
_GROWTH = 1.4  # of the cells from one level to the next, at the least
_OUTLIERS = 4  # one node in so many
_COVERED_NODES = 400_000  # in all covers together, between those bounds. Large data has rows enough to find a border


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Of m nodes."""

    groups: np.ndarray  # (m,) at the tree's most useful level
    relatives: list[np.ndarray]  # the nodes of each group of the tree's other levels
    outliers: np.ndarray  # strangest first. They need not resemble each other, and then no cell holds many
    covers: list[list[np.ndarray]]  # each has (m,) labels of cells for ever smaller sizes
    links: sparse.csr_array  # (m, m) weights, within the groups
    points: np.ndarray  # (m, T)

    @classmethod
    def of(cls, linked: IndexedGraph, smallest: float, rng: np.random.Generator, n_threads: int) -> "Neighborhoods":
        """The cells have about `smallest` nodes and more."""
        tree = list(descendants(grow_tree(linked.graph, rng, n_threads)))
        groups = np.empty(len(linked.rows), np.intp)
        for at, node in enumerate(node for node in tree if node.is_listed):
            groups[node.rows] = at
        links = restricted(linked.graph.affinities.matrix, groups)
        streams = rng.spawn(np.clip(_COVERED_NODES // len(groups), *_COVERS))
        covers = in_threads(lambda own: _cells(links, smallest, own), streams, n_threads)
        strangest = np.argsort(-linked.graph.affinities.loudness(), kind="stable")[: len(groups) // _OUTLIERS]
        relatives = [node.rows for node in tree if not node.is_listed]
        return cls(groups, relatives, strangest, covers, links, linked.graph.points)

    @classmethod
    def of_single_nodes(cls, count: int) -> "Neighborhoods":
        """For rows of so few kinds that they have no graph."""
        return cls(np.arange(count), [], np.arange(0), [[]], sparse.csr_array((count, count)), np.zeros((count, 1)))


def _cells(links: sparse.csr_array, smallest: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Communities at resolutions that halve, each made of those before, until no link joins two."""
    levels, labels = [], np.arange(links.shape[0])
    most = len(labels) / smallest
    resolution = most / 2 ** rng.uniform(2, 3)  # few of a small cell's links stay within it
    while links.nnz > np.count_nonzero(links.diagonal()):
        step = settled(links, np.arange(links.shape[0]), rng, resolution)
        labels, links, resolution = step[labels], merged(links, step), resolution / 2
        if links.shape[0] <= most:
            levels.append(labels)
            most = links.shape[0] / _GROWTH
    return levels[::-1]
