"""The islands of a neighbour graph: the sets of rows that a real gap parts from all the others.

Two tests tell a gap. Both work on pieces, which are communities of a few dozen rows. In few dimensions a gap shows as
a valley of density. In many, noise makes all distances alike, but hardly any links cross the gap.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import fdtri

from uncrumple._structure.cells import adjacency
from uncrumple._structure.communities import merged, restricted, settled

_POWER_ROUNDS = 30  # enough for the few dozen members of a community

GROUP_NEIGHBORS = 15  # the false-gap rate was measured with this many
FALSE_GAP_RATE = 0.01  # the share of continua that may be parted. `python -m benchmarks.groups` measures it
_GAP = 5  # the thinness of a seam that is a gap. That of a continuum rarely passes 2


@dataclass(frozen=True, eq=False)
class Pieces:
    """The m pieces of a graph of n rows with k neighbours each."""

    labels: np.ndarray  # (n,)
    links: sparse.csr_array  # (m, m) the number of links between two pieces
    inner_cuts: np.ndarray  # (m,)
    sizes: np.ndarray  # (m,)
    flatness: np.ndarray  # (m,) a piece's size over its dimension
    log_radii: np.ndarray  # (n,) of the ball that holds a row's neighbours
    neighbors: np.ndarray  # (n, k)

    @classmethod
    def of(cls, neighbors: np.ndarray, distances: np.ndarray, rng: np.random.Generator) -> "Pieces":
        graph = adjacency(neighbors).astype(np.float32)
        graph = graph + graph.T
        labels = settled(graph, np.arange(len(neighbors)), rng)
        links, cuts = merged(graph, labels), _inner_cuts(graph, labels, rng)
        flatness, log_radii = np.bincount(labels, row_flatness(distances)), _logs(distances[:, -1]).astype(float)
        return cls(labels, links, cuts, np.bincount(labels), flatness, log_radii, neighbors)


def islands(neighbors: np.ndarray, distances: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(n,) each row's island and its piece, given its nearest others (n, k). Equal rows should be given once."""
    pieces = Pieces.of(neighbors, distances, rng)
    valleys = split_at_valleys(pieces, FALSE_GAP_RATE / len(neighbors))  # any row might be the bridge
    return split_at_seams(pieces, valleys, rng)[pieces.labels], pieces.labels


def row_flatness(distances: np.ndarray) -> np.ndarray:
    """(n,) one over the dimension round each row, by Levina and Bickel's (2004) estimate."""
    logs = _logs(distances)
    return (logs[:, -1:] - logs[:, :-1]).mean(axis=1)


def _logs(distances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(distances, np.finfo(np.float32).tiny))


def split_at_valleys(pieces: Pieces, rate: float) -> np.ndarray:
    """(m,) labels. Pieces are joined over their densest bridges first, unless one is far sparser than both its sides.

    At an even density, the volumes of balls that hold k rows are gamma distributed, so the ratio of a bridge's to a
    side's follows an F distribution. A given bridge then passes by chance at the `rate`.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and most commands need no groups

    k = pieces.neighbors.shape[1]
    sums = np.column_stack([pieces.sizes, np.bincount(pieces.labels, pieces.log_radii), pieces.flatness])

    def stands_out(side: int, bridge: float) -> bool:
        size, log_radii, flatness = sums[side]
        return size * bridge - log_radii > flatness * np.log(fdtri(2 * k, 2 * size, 1 - rate)) > 0

    joined = DisjointSet(range(len(sums)))
    for bridge, start, end in _bridges(pieces):
        one, other = joined[start], joined[end]
        if not (stands_out(one, bridge) and stands_out(other, bridge)):
            joined.merge(one, other)
            sums[joined[one]] = sums[one] + sums[other]
    return np.unique([joined[piece] for piece in range(len(sums))], return_inverse=True)[1]


def _bridges(pieces: Pieces) -> list[tuple[float, int, int]]:
    """The spanning tree of the pieces, densest link first. A link has the log radius of its sparser end."""
    labels, count = pieces.labels, len(pieces.sizes)
    starts, slots = np.nonzero(labels[pieces.neighbors] != labels[:, None])
    ends = pieces.neighbors[starts, slots]
    pairs, which = np.unique(labels[starts] * count + labels[ends], return_inverse=True)
    levels = np.full(len(pairs), np.inf)
    np.minimum.at(levels, which, np.maximum(pieces.log_radii[starts], pieces.log_radii[ends]))
    floor = pieces.log_radii.min() - 1  # SciPy takes a weight of 0 for no edge
    places = tuple(np.array(np.divmod(pairs, count), np.int32))
    tree = minimum_spanning_tree(sparse.csr_array((levels - floor, places), shape=(count, count))).tocoo()
    return sorted(zip((tree.data + floor).tolist(), tree.row.tolist(), tree.col.tolist(), strict=True))


def split_at_seams(pieces: Pieces, within: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(m,) labels that divide those of `within`.

    A seam is the links that leave a set of rows. Its thinness is the set's own narrowest cut over the seam, which is
    about 1 or less in a continuum. Ever larger communities are tried, and cut off where the seam is a gap.
    """
    graph, cuts = restricted(pieces.links, within), pieces.inner_cuts
    labels, resolution = np.arange(len(within)), 1.0
    while True:
        seams = graph.sum(axis=1) - graph.diagonal()
        # Along a curve a seam has about k² / 4 links, and chance may take them all. It matters less in more dimensions.
        flatness = np.bincount(labels, pieces.flatness) / np.bincount(labels, pieces.sizes)
        thinness = np.divide(cuts, seams + flatness * pieces.neighbors.shape[1] ** 2 / 4, 0 * cuts, where=seams > 0)
        graph = restricted(graph, np.where(thinness < _GAP, -1, np.arange(len(seams))))
        if graph.nnz == np.count_nonzero(graph.diagonal()):
            return labels
        while (step := settled(graph, np.arange(len(seams)), rng, resolution)).max() + 1 == len(step):
            resolution /= 2
        labels, cuts, graph = step[labels], _inner_cuts(graph, step, rng), merged(graph, step)


def _inner_cuts(graph: sparse.csr_array, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About how many links a cut through each community must cross: Fiedler's value times a quarter of its volume."""
    inner = restricted(graph, labels)
    masses, degrees = np.maximum(graph.sum(axis=1, dtype=float), 1), inner.sum(axis=1, dtype=float)
    volumes = np.bincount(labels, masses)
    fastest = np.full(len(volumes), 1 / masses.sum())
    np.maximum.at(fastest, labels, (degrees - inner.diagonal()) / masses)
    laplacian = sparse.diags_array(degrees) - inner
    steps = 1 / (3 * fastest[labels] * masses)  # no eigenvalue is above twice the fastest, so none changes sign
    vector = rng.normal(size=len(labels))
    for _ in range(_POWER_ROUNDS):
        vector -= steps * (laplacian @ vector)
        vector -= (np.bincount(labels, masses * vector) / volumes)[labels]
        vector /= np.sqrt(np.bincount(labels, masses * vector**2) / volumes + np.finfo(float).tiny)[labels]
    return np.bincount(labels, vector * (laplacian @ vector)) / 4
