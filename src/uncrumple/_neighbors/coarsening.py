"""Merging rows along their strongest edges, level by level, as in algebraic multigrid (Vaněk et al. 1996)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._jit import kernel
from uncrumple._neighbors.affinities import Affinities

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
    firsts = np.r_[0, np.bincount(parents, minlength=count).cumsum()]
    members = np.argsort(parents, kind="stable")
    starts, ends, weights = (
        np.zeros_like(edges.indptr[: count + 1]),
        np.empty_like(edges.indices),
        np.zeros(edges.nnz, np.float32),
    )
    _merge(edges.indptr, edges.indices, edges.data, parents, firsts, members, starts, ends, weights, np.full(count, -1))
    return sparse.csr_array((weights[: starts[-1]].copy(), ends[: starts[-1]].copy(), starts), shape=(count, count))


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
    while len(fine := levels[-1]) >= 2 * fewest:
        parents = np.full(len(fine), -1, np.int32)
        count = _aggregate(fine.edges.indptr, fine.edges.indices, fine.edges.data, fine.masses, turns, parents)
        if not fewest <= count <= len(fine) // 2:
            break
        masses = np.bincount(parents, fine.masses, count).astype(np.float32)
        levels.append(Level(merge(fine.edges, parents, count), masses, parents[fine.nodes]))
        turns = np.arange(count)
    return levels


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


@kernel
def _merge(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    parents: np.ndarray,
    firsts: np.ndarray,
    members: np.ndarray,
    merged_starts: np.ndarray,
    merged_ends: np.ndarray,
    merged_weights: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Gustavson's sparse product in one pass. `slots` says where the last edge to each parent was written."""
    size = 0
    for parent in range(len(slots)):
        first = size
        for member in range(firsts[parent], firsts[parent + 1]):
            for e in range(np.uint64(starts[members[member]]), np.uint64(starts[members[member] + 1])):
                other = np.uint32(parents[np.uint32(ends[e])])
                is_new = slots[other] < first
                slot = size if is_new else slots[other]
                size += is_new
                slots[other] = slot
                merged_ends[np.uint64(slot)] = other
                merged_weights[np.uint64(slot)] += weights[e]
        merged_starts[parent + 1] = size
