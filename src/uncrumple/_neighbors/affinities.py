"""The weights of the neighbour graph, and the coarser graphs that merging its nodes gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import runs, sample_rows
from uncrumple._jit import kernel

NEAREST = 5  # neighbours stand for a row's own spot
_RANK_OFFSET = 3  # weights of 1 / (3 + rank) fall about as t-SNE's do, averaged over several perplexities
_REACH = 1.15  # times the radius of the neighbourhood that an edge ends in; few edges within a group are longer
FAINTEST = 0.03  # still sets an outlier on the side where its nearest rows are
_NOT_OUTLIERS = 0.95  # of the rows, at the least
PROBED_ROWS = 2000  # give a mean over the rows to a few percent

_STRONG = 0.6  # of a node's heaviest edge; merges about six nodes into one
_CACHED_ROWS = 1 << 17


@dataclass(frozen=True, eq=False)
class Affinities:
    """Each row's neighbours, weighted by rank, so that dense and sparse places count alike."""

    neighbors: np.ndarray  # (n, k) int32, nearest first
    distances: np.ndarray  # (n, k) float32
    loudest: float = 1.0  # a row with a higher `loudness` is an outlier, and not a noisy copy of its neighbours

    def __len__(self) -> int:
        return len(self.neighbors)

    @property
    def rank_weights(self) -> np.ndarray:
        """(k,) weight of a neighbour by its rank. They sum to 1."""
        weights = 1 / (_RANK_OFFSET + np.arange(self.neighbors.shape[1]))
        return weights / weights.sum()

    @cached_property
    def radii(self) -> np.ndarray:
        """(n,) how far each row's neighbourhood reaches."""
        return self.distances.max(1)

    def loudness(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each row's distance from its nearest, over the least that one of them has. It is near 1 in a rare group."""
        spacing = self.distances[:, :NEAREST].mean(1) + np.float32(1e-18)
        return spacing[rows] / spacing[self.neighbors[rows, :NEAREST].T.copy()].min(0)

    @cached_property
    def reaches(self) -> np.ndarray:
        """(n,) how long a row's edges may be before they fade, in radii of the neighbourhoods that they end in."""
        return np.maximum(np.minimum(self.loudness(), np.float32(self.loudest)), np.float32(_REACH))

    def allowing_for_noise(self, points: np.ndarray) -> "Affinities":
        """With the `loudest` that is common among `points` (n, T), as far as loud rows are copies of quiet ones.

        Copies have the quiet rows' covariance, and noise of no direction on top. A shell round them has only the noise.
        """
        rows = sample_rows(len(self), PROBED_ROWS)
        loudness = self.loudness(rows)
        usual, loudest = np.quantile(loudness, [0.5, _NOT_OUTLIERS])
        quiet, loud = rows[loudness <= usual], rows[(loudness > loudest**0.5) & (loudness <= loudest)]
        if min(len(quiet), len(loud), points.shape[1]) < 2:
            return self
        shape = np.cov(points[quiet].T)
        shape -= np.eye(len(shape)) * shape.diagonal().mean()
        shared = np.vdot(np.cov(points[loud].T), shape) / (np.vdot(shape, shape) or 1)
        return replace(self, loudest=float(loudest ** np.clip(shared, 0, 1)))

    def fading(self, ranks: slice = slice(None)) -> np.ndarray:
        """(n, k) float32 share of its weight that each edge keeps, or those of some `ranks`.

        An edge fades where it is longer than the neighbourhood that it ends in. An outlier or a rare group has such
        edges only for want of nearer rows, and they would pull it into a group that it is no part of.
        """
        shares = self.radii[self.neighbors[:, ranks]]  # `take` would first copy the positions to 64 bits
        shares *= self.reaches[:, None]
        with np.errstate(all="ignore"):  # an edge of no length does not fade
            shares /= self.distances[:, ranks]
        np.fmin(shares, 1, out=shares)
        shares *= shares
        shares *= shares
        return np.maximum(shares, np.float32(FAINTEST), out=shares)

    def companions(self, rows: np.ndarray) -> np.ndarray:
        """(m, NEAREST) each row's nearest, with the row itself in place of any whose neighbourhood it is outside."""
        nearest = self.neighbors[rows, :NEAREST]
        is_kept = self.distances[rows, :NEAREST] <= _REACH * self.radii[nearest]
        return np.where(is_kept, nearest, rows.astype(np.int32)[:, None])

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """`weights`, kept. Python 3.11 lets one thread at a time work this out, even for different graphs."""
        return self.weights()

    def weights(self) -> sparse.csr_array:
        """(n, n) symmetric float32 weights, whose rows sum to about 1."""
        n, k = self.neighbors.shape
        weights = self.fading()
        weights *= (self.rank_weights / 2).astype(np.float32)
        starts = k * np.arange(n + 1, dtype=np.int32)
        one_way = sparse.csr_array(
            (weights.ravel(), self.neighbors.astype(np.int32, copy=False).ravel(), starts), (n, n)
        )
        return one_way + one_way.T

    def divergence_offset(self) -> float:
        """The constant that turns the neighbourhood loss into a Kullback-Leibler divergence, zero at best."""
        weights = self.matrix.data[:: 1 + len(self) // 20_000].astype(np.float64)
        return float(weights @ np.log(weights * len(self)) / weights.sum())


@dataclass(frozen=True, eq=False)
class Level:
    """A graph whose nodes each stand for one row or more."""

    edges: sparse.csr_array  # (m, m) symmetric; a node's edge to itself sums those among its rows
    masses: np.ndarray  # (m,) float32 numbers of rows
    nodes: np.ndarray  # (n,) each row's node

    def __len__(self) -> int:
        return len(self.masses)

    def nearest(self, graph: Affinities) -> np.ndarray:
        """(m, NEAREST or more) the nodes of the nearest rows to one row of each node."""
        if len(self) == len(self.nodes):
            return np.ascontiguousarray(graph.neighbors, np.int32)
        members = np.empty(len(self), np.intp)
        members[self.nodes] = np.arange(len(self.nodes))
        return self.nodes[graph.neighbors[members, :NEAREST]].astype(np.int32, order="C")

    def means(self, values: Iterable[np.ndarray]) -> np.ndarray:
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
    # The densest go first, so that the rows' order matters little. Within runs, so that near nodes get near numbers.
    turns = np.concatenate([run.start + np.argsort(graph.radii[run], kind="stable") for run in runs(n, _CACHED_ROWS)])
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
