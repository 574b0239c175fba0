"""From a neighbour graph alone to each row's group, and whether a gap parts each group from all the others."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from uncrumple._neighbors.affinities import Affinities
from uncrumple._structure.cells import adjacency
from uncrumple._structure.communities import communities, merged, restricted, settled
from uncrumple._structure.gaps import Pieces, split_at_seams, split_at_valleys

GROUP_NEIGHBORS = 15  # the false-gap rate was measured with this many
FALSE_GAP_RATE = 0.01  # the share of continua that may be parted. `python -m benchmarks.groups` measures it
_GAP = 5  # the thinness of a seam that is a gap. That of a continuum rarely passes 2
_NARROWING = 2  # the thinness of a seam between two groups that touch
_HINT_RATE = 0.05  # for one bridge alone: a valley that is worth a look, and proves nothing
_RESOLUTION = 0.8  # of modularity: Seurat's default
_SMALL = 1 / 3  # of the rows. That so small a group is separate says more than its parts would
# Over the dimension: the thinness that a round cloud stays below. A long or skewed one may pass it, and be listed in
# parts, which does less harm than listing touching groups as one.
_ONE_CLOUD = 4.5
_CLOSEST = 4  # so many neighbours hold a cloud together


def partition(neighbors: np.ndarray, distances: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group (n,), numbered from the largest down, and for each group whether it is separate.

    `neighbors` and `distances` (n, k) are each row's nearest others, nearest first, under any metric. The first 15 are
    used, and there must be two. Equal rows should be given once.
    """
    neighbors, distances = neighbors[:, :GROUP_NEIGHBORS], distances[:, :GROUP_NEIGHBORS]
    rng = np.random.default_rng(seed)
    graph = adjacency(neighbors).astype(np.float32)
    graph = graph + graph.T
    pieces = Pieces.of(graph, neighbors, distances, rng)
    valleys = split_at_valleys(pieces, FALSE_GAP_RATE / len(neighbors))  # any row might be the bridge
    islands = split_at_seams(pieces, valleys, _GAP, rng)[0]
    regions, thinnest = split_at_seams(pieces, islands, _NARROWING, rng)

    sizes = np.bincount(regions, pieces.sizes)[regions]
    is_small_island = (sizes == np.bincount(islands, pieces.sizes)[islands]) & (sizes < _SMALL * len(neighbors))
    is_divided = _has_parts(pieces, regions, thinnest) & ~is_small_island
    islands, regions, is_divided = islands[pieces.labels], regions[pieces.labels], is_divided[pieces.labels]
    weighted = restricted(Affinities(neighbors.astype(np.int32), distances.astype(np.float32)).matrix, regions)
    parts = communities(merged(weighted, pieces.labels), rng, _RESOLUTION)[pieces.labels]
    groups = np.where(is_divided, settled(weighted, parts, rng, _RESOLUTION), -1 - regions)

    _, firsts, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((firsts, -sizes))
    homes = islands[firsts[order]]
    return np.argsort(order)[groups], (np.bincount(homes)[homes] == 1) & (len(homes) > 1)


def _has_parts(pieces: Pieces, regions: np.ndarray, thinnest: np.ndarray) -> np.ndarray:
    """For each piece, whether its region has a valley, a thin seam or bodies that the closest links do not join.

    Modularity would cut up even a single cloud.
    """
    flatness = np.bincount(regions, pieces.flatness) / np.bincount(regions, pieces.sizes)
    hints = np.unique(np.column_stack([regions, split_at_valleys(pieces, _HINT_RATE)]), axis=0)
    has_valley = np.bincount(hints[:, 0]) > 1
    bodies = connected_components(adjacency(pieces.neighbors[:, :_CLOSEST]), directed=False)[1]
    pairs, sizes = np.unique(bodies * np.int64(len(has_valley)) + regions[pieces.labels], return_counts=True)
    has_bodies = np.bincount(pairs[sizes > GROUP_NEIGHBORS] % len(has_valley), minlength=len(has_valley)) > 1
    has_bodies &= 1.5 * flatness < 1  # in under 1.5 dimensions, the closest links break by chance
    return (has_valley | has_bodies)[regions] | np.isin(regions, regions[thinnest > _ONE_CLOUD * flatness[regions]])
