"""The degree-0 topology term: what is one connected component in the data is one in the map, and has a size there.

The paper's signature loss holds the length of every edge of the spanning tree. No flat map of rough data can do that,
and to try costs neighbours. So this holds only the tree's backbone, and only keeps its edges from becoming a break.
"""

from typing import NamedTuple

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._jit import kernel
from uncrumple._layout.terms import Array, Terms
from uncrumple._neighbors.affinities import Affinities, Level
from uncrumple._neighbors.graph import LANDMARKS, FarDistances

_RANKS = 0, 1, 2, 4, 8, 16  # of the edges that may be in the tree. Chance gaps in a curve are a dozen rows wide
_SHARED = 0.25  # of their neighbours two joined rows share, at the least. Across a real gap they share fewer
_LONGEST = 1 / 3  # of the data's radius. Between rows that are farther apart, noise could hide a gap
_DIP = 1.5  # times the mean radius of the neighbourhoods on either side. Rows that are sparser lie in a gap
BREAK = 0.05  # of the map's radius: a wider gap is seen as one
_APART = 0.25  # of its weight is left to a row's last edge, at the most, if the row's group ends before that


class Forest(NamedTuple):
    """The spanning forest whose neighbouring rows share the most neighbours."""

    rows: np.ndarray  # (e,) where the edges of its backbone start
    ranks: np.ndarray  # (e,) of their other ends
    wholeness: float  # the chance that two rows are in one tree

    @classmethod
    def of(cls, graph: Affinities, data_radius: float) -> "Forest":
        """Twigs of under half a neighbourhood are left out: they are most of the edges, and little tears with them."""
        n, k = graph.neighbors.shape
        neighbors, tried = np.ascontiguousarray(graph.neighbors, np.int32), np.array([r for r in _RANKS if r < k])
        unshared = np.multiply(_LONGEST * data_radius < graph.distances[:, tried].T, np.uint16(k + 1), order="C")
        _count_unshared(neighbors, tried, np.full(n, -1, np.int32), unshared)
        is_tried = unshared < (1 - _SHARED) * (k + 1)
        order = np.argsort(unshared[is_tried], kind="stable")
        rows = np.broadcast_to(np.arange(n, dtype=np.int32), unshared.shape)[is_tried][order]
        ranks = tried.astype(np.uint8).repeat(is_tried.sum(axis=1))[order]
        del order, unshared, is_tried  # a large fit's memory peaks about here
        ends, roots, is_kept = neighbors[rows, ranks], np.arange(n, dtype=np.int32), np.zeros(len(rows), bool)
        work = np.zeros((4, n), np.intp)
        _backbone(rows, ends, graph.radii, k // 2, roots, _DIP * graph.radii.astype(np.float64), work, is_kept)
        while (roots != (above := roots[roots])).any():
            roots = above
        shares = np.bincount(roots) / n
        return cls(rows[is_kept], ranks[is_kept], float(shares @ shares))


class HeldEdges(NamedTuple):
    """Edges that may not become a break. The struts among them may not become too short either."""

    starts: Array  # (e,) rows, or a level's nodes
    ends: Array
    struts: Array  # (e,) half a strut's true length, in radii of the data, and 0 for the other edges
    stiffness: Array

    @classmethod
    def of(
        cls, graph: Affinities, forest: Forest | None, data_radius: float, weight: float, spanning: float
    ) -> "HeldEdges":
        """The `forest`'s backbone, with a share `spanning` of the weight, and struts within the smallest groups."""
        is_small = graph.fading(slice(-1, None))[:, 0] < _APART  # the row's group is smaller than a neighbourhood
        rows = np.flatnonzero(is_small)
        others = graph.companions(rows)
        rows, width = rows[(is_small[others] & (others != rows[:, None])).all(1)], others.shape[1]
        starts, ranks = rows.repeat(width), np.tile(np.arange(width), len(rows))
        if forest:
            starts, ranks = np.r_[starts, forest.rows], np.r_[ranks, forest.ranks]
        is_strut = np.arange(len(starts)) < width * len(rows)
        struts = is_strut * graph.distances[starts, ranks] / np.float32(2 * data_radius)
        stiffness = np.where(is_strut, weight / width, weight * spanning).astype(np.float32)
        return cls(starts, graph.neighbors[starts, ranks], struts, stiffness)

    def at(self, level: Level, terms: Terms) -> "HeldEdges":
        """Those between two nodes of `level`, where its map is."""
        starts, ends = level.nodes[self.starts].astype(np.intp), level.nodes[self.ends].astype(np.intp)
        return HeldEdges(*(terms.put(own[starts != ends]) for own in (starts, ends, self.struts, self.stiffness)))

    def pull(self, z: Array, radius: Array, propped: Array, terms: Terms) -> Array:
        """(d + 1, m) the forces on `z` and then their stiffness. Struts have a share `propped` of their length."""
        xp = terms.xp
        offsets = terms.take(z, self.ends) - terms.take(z, self.starts)
        lengths = xp.sqrt(terms.squares(offsets)) + 1e-9
        # The other terms space rows about a kernel width apart, so that is never too long or too short.
        shortest, longest = propped * (self.struts * radius).clip(None, 1), terms.clip(BREAK * radius, 1, np.inf)
        offsets *= self.stiffness * (1 - xp.minimum(xp.maximum(lengths, shortest), longest) / lengths)
        # The stiffness sets in before a bound is reached, or a row would overshoot it at every other step.
        nearness = xp.maximum(lengths / longest, shortest / lengths)
        pulls = xp.vstack([offsets, self.stiffness * (2 * nearness - 1).clip(0, 1)])
        sums = terms.sums_at(self.ends, pulls, z.shape[1])
        sums[:-1] *= -1
        return sums + terms.sums_at(self.starts, pulls, z.shape[1])


def held_edges(graph: Affinities, far: FarDistances, weight: float, spanning: float) -> tuple[HeldEdges, float]:
    """The edges to hold, and the wholeness of the forest, which has a share `spanning` of the `weight`."""
    rows = sample_rows(len(graph), LANDMARKS)
    data_radius = float(np.sqrt(np.mean(far(rows[::2], rows[1::2]) ** 2) / 2)) or 1.0
    forest = Forest.of(graph, data_radius) if weight and spanning else None
    return HeldEdges.of(graph, forest, data_radius, weight, spanning), forest.wholeness if forest else 0.0


@kernel
def _count_unshared(neighbors: np.ndarray, ranks: np.ndarray, marks: np.ndarray, out: np.ndarray) -> None:
    """Where `out` (ranks, n) is 0, count the neighbours of the row's neighbour that are neither it nor its own."""
    n, k = neighbors.shape
    for i in range(n):
        if out[0, i]:
            continue
        marks[i] = i
        for j in range(k):
            marks[np.uint32(neighbors[i, j])] = i
        for turn in range(len(ranks)):
            if not out[turn, i]:
                other, count = np.uint32(neighbors[i, ranks[turn]]), 0
                for j in range(k):
                    count += marks[np.uint32(neighbors[other, j])] != i
                out[turn, i] = count


@kernel
def _backbone(
    starts: np.ndarray,
    ends: np.ndarray,
    radii: np.ndarray,
    twig: int,
    roots: np.ndarray,
    totals: np.ndarray,
    work: np.ndarray,
    is_kept: np.ndarray,
) -> None:
    """Mark Kruskal's forest of the edges in their order, less those with under `twig` rows on one side.

    `totals` starts as the `radii` times the dip that parts two trees, and sums them for each tree.
    """
    joined, degrees, edge_sums, pruned = work[0], work[1], work[2], work[3]
    for edge in range(len(starts)):
        first, second = starts[edge], ends[edge]
        radius = max(radii[first], radii[second])
        while roots[first] != first:
            roots[first] = first = roots[roots[first]]
        while roots[second] != second:
            roots[second] = second = roots[roots[second]]
        if first != second and radius <= max(
            totals[first] / (joined[first] + 1), totals[second] / (joined[second] + 1)
        ):
            roots[first] = second
            totals[second] += totals[first]
            joined[second] += joined[first] + 1
            is_kept[edge] = True
            for row in (starts[edge], ends[edge]):
                degrees[row] += 1
                edge_sums[row] += edge  # so a leaf's sum is its one edge
    for leaf in range(len(roots)):
        row = leaf
        while degrees[row] == 1 and pruned[row] + 1 < twig:
            edge = edge_sums[row]
            other = starts[edge] + ends[edge] - row
            is_kept[edge] = False
            degrees[row] = 0
            degrees[other] -= 1
            edge_sums[other] -= edge
            pruned[other] += pruned[row] + 1
            row = other
