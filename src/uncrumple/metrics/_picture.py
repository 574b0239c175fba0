"""A map as its reader sees it: the frame round it, and the patches that stand apart in it."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from uncrumple._arrays.rows import sample_rows
from uncrumple.metrics._comparison import map_neighbours
from uncrumple.metrics._neighbourhoods import graph

FEWEST_POINTS = 10  # a mean over fewer says little
_FEW = 0.01  # of the points, on each side, may lie outside the frame
_FEWEST_FRAMED = 20
_VISIBLE_GAP = 0.03  # of the picture's longer side: about two markers
_GAP_IN_RADII = 2.5  # neighbourhoods within one Gaussian blob's body vary by less
_PATCH_ROWS = 4000


def frame(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest coordinates, without a few points that lie farther out than the rest is wide."""
    if len(points) >= _FEWEST_FRAMED:
        few = int(np.ceil(_FEW * len(points)))
        low, high = np.partition(points, [few, -1 - few], axis=0)[[few, -1 - few]]
        if side := (high - low).max():
            points = points[((points >= low - side) & (points <= high + side)).all(axis=1)]
    return points.min(axis=0), points.max(axis=0)


def patches(points: np.ndarray) -> np.ndarray:
    """Each point's patch, largest first, or -1 for strays."""
    some = points[sample_rows(len(points), _PATCH_ROWS)]
    everyone = np.arange(len(some))
    neighbours = map_neighbours(some, everyone, max(min(FEWEST_POINTS, len(some) // 4), 1))
    radius = np.linalg.norm(some - some[neighbours[:, -1]], axis=1)
    tree, visible = KDTree(some), _VISIBLE_GAP * np.ptp(frame(points), axis=0).max()
    pairs = np.column_stack([everyone.repeat(neighbours.shape[1]), neighbours.ravel()])
    found = _linked_sets(some, np.vstack([pairs, tree.query_pairs(visible, output_type="ndarray")]), radius, visible)
    distances, nearest = tree.query(points)
    return _by_size(np.where(distances <= np.maximum(visible, _GAP_IN_RADII * radius[nearest]), found[nearest], -1))


def _linked_sets(points: np.ndarray, pairs: np.ndarray, radius: np.ndarray, visible: float) -> np.ndarray:
    """Each point's set, by single linkage that crosses no void: a stretch much sparser than the sets beside it."""
    n = len(points)
    starts, ends = (graph(pairs[:, 0], pairs[:, 1], (n, n)) > 0).nonzero()
    lengths = np.linalg.norm(points[starts] - points[ends], axis=1)
    # Of equal reaches the shortest link is taken. A weight of zero would be read as no link.
    reach = np.max([radius[starts], radius[ends], lengths], axis=0) + 1e-9 * lengths + np.finfo(float).tiny
    tree = minimum_spanning_tree(graph(starts, ends, (n, n), reach)).tocoo()
    sets = DisjointSet(range(n))
    totals = radius.copy()
    for edge in np.argsort(tree.data, kind="stable"):
        pair = int(tree.row[edge]), int(tree.col[edge])
        roots, sizes = [sets[end] for end in pair], [sets.subset_size(end) for end in pair]
        if min(sizes) < FEWEST_POINTS:  # too few to have a density, so the link itself must be short
            gap, usual = np.linalg.norm(points[pair[0]] - points[pair[1]]), min(radius[pair[0]], radius[pair[1]])
        else:
            gap, usual = tree.data[edge], max(totals[roots[0]] / sizes[0], totals[roots[1]] / sizes[1])
        if gap <= max(visible, _GAP_IN_RADII * usual, np.finfo(float).tiny):
            sets.merge(*pair)
            totals[sets[pair[0]]] = totals[roots[0]] + totals[roots[1]]
    return np.array([sets[point] for point in range(n)])


def _by_size(sets: np.ndarray) -> np.ndarray:
    """The sets numbered from the largest, and -1 for those of too few points."""
    sizes = np.bincount(sets[sets >= 0])
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.append(np.where(sizes >= FEWEST_POINTS, ranks, -1), -1)[sets]
