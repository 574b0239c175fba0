"""Merging rows along their strongest edges, level by level, as in algebraic multigrid (Vaněk et al. 1996)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._graph.affinities import Affinities
from uncrumple._jit import kernel

_STRONG = 0.6  # of a node's heaviest edge; merges about six nodes into one


@dataclass(frozen=True, eq=False)
class Level:
    """A graph whose nodes each stand for one row or more."""

    edges: sparse.csr_array  # (m, m) symmetric; a node's edge to itself sums those among its rows
    masses: np.ndarray  # (m,) float32 numbers of rows
    nodes: np.ndarray  # (n,) each row's node

    def __len__(self) -> int:
        return len(self.masses)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(c, m) float32 means over each node's rows of `values` (c, n)."""
        return np.array([np.bincount(self.nodes, row, len(self)) / self.masses for row in values], np.float32)


def merged(edges: sparse.csr_array, parents: np.ndarray, count: int) -> sparse.csr_array:
    """(count, count) sums of the `edges` between the nodes of each two `parents`."""
    starts = np.arange(len(parents) + 1, dtype=np.int32)
    members = sparse.csr_array((np.ones(len(parents), np.float32), parents, starts), shape=(len(parents), count))
    renamed = sparse.csr_array((edges.data, parents.take(edges.indices), edges.indptr), shape=(len(parents), count))
    return members.T.tocsr() @ renamed  # which sums the edges that now end in one node


def levels_of(
    graph: Affinities,
    fewest: int,
    edges: sparse.csr_array | None = None,
    merge: Callable[..., sparse.csr_array] = merged,
) -> list[Level]:
    """Ever coarser graphs, from the rows' own to the last that has `fewest` nodes or more.

    A device brings its own `edges`, equal to the graph's matrix, and its own way to `merge` them.
    """
    n = len(graph)
    levels = [Level(graph.matrix if edges is None else edges, np.ones(n, np.float32), np.arange(n, dtype=np.int32))]
    turns = np.argsort(graph.radii, kind="stable")  # the densest first, so that the rows' order does not matter
    while True:
        fine = levels[-1]
        parents = np.full(len(fine), -1, np.int32)
        count = _aggregate(fine.edges.indptr, fine.edges.indices, fine.edges.data, fine.masses, turns, parents)
        if not fewest <= count <= len(fine) // 2:
            return levels
        masses = np.bincount(parents, fine.masses, count).astype(np.float32)
        levels.append(Level(merge(fine.edges, parents, count), masses, parents[fine.nodes]))
        turns = np.arange(count)


@kernel
def _aggregate(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, masses: np.ndarray, turns: np.ndarray, out: np.ndarray
) -> int:
    """A node whose strong neighbours are all free takes them. The rest then join their strongest taken neighbour."""
    count = 0
    for i in turns:
        if out[i] >= 0:
            continue
        bound = 0.0
        for e in range(starts[i], starts[i + 1]):
            if ends[e] != i and _STRONG * weights[e] / masses[ends[e]] > bound:
                bound = _STRONG * weights[e] / masses[ends[e]]
        is_free = True
        for e in range(starts[i], starts[i + 1]):
            is_free &= out[ends[e]] < 0 or weights[e] / masses[ends[e]] < bound
        if is_free:
            for e in range(starts[i], starts[i + 1]):
                if weights[e] / masses[ends[e]] >= bound:
                    out[ends[e]] = count
            out[i] = count
            count += 1
    for i in turns:
        if out[i] < 0:
            heaviest = -1.0
            for e in range(starts[i], starts[i + 1]):
                if out[ends[e]] >= 0 and weights[e] / masses[ends[e]] > heaviest:
                    heaviest = weights[e] / masses[ends[e]]
                    out[i] = out[ends[e]]
    return count
