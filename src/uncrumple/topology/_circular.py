"""From a bar to the points that form its loop, and to an angle for every vertex.

After de Silva, Morozov and Vejdemo-Johansson (2011), Persistent cohomology and circular coordinates.
"""

from itertools import permutations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import cg

from uncrumple._jit import kernel, lowest_bit
from uncrumple.topology._persistence import loop_barcode
from uncrumple.topology._sweep import toggle

TURN = 2 * np.pi
LONGEST_STEP = TURN / 6  # a chord as long as the radius: a longer step crosses the hole, or a gap
_DENSE_VERTICES = 256  # up to here, solving outright is quicker than iterating
_UNKNOWN = np.iinfo(np.int8).min
_ABSENT = _UNKNOWN + 1


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` distinct rows, each as far as can be from those before it."""
    centred = points - points.mean(0)
    squares = np.einsum("ij,ij->i", centred, centred)
    gaps = np.full(len(points), np.inf)
    chosen = [0]
    for _ in range(min(count, len(points)) - 1):
        np.minimum(gaps, squares + squares[chosen[-1]] - 2 * (centred @ centred[chosen[-1]]), out=gaps)
        gaps[chosen[-1]] = 0
        farthest = int(gaps.argmax())
        if gaps[farthest] <= 8 * np.finfo(squares.dtype).eps * squares[farthest]:
            break
        chosen.append(farthest)
    return np.array(chosen)


def cycle_through(links: sparse.csr_array, birth_edge: np.ndarray, birth: float) -> np.ndarray:
    """The points, in order, of a short cycle that `birth_edge` closes with the `links` that persistence takes first.

    `links` is a symmetric matrix of lengths. Squaring them makes the way round take every small step, and so pass
    through each point on it.
    """
    start, end = max(birth_edge), min(birth_edge)
    graph = links.astype(np.float64)
    is_later = links.data > birth
    ties = np.flatnonzero(links.data == birth)
    ends = np.sort([links.indices[ties], links.indptr.searchsorted(ties, "right") - 1], axis=0)
    is_later[ties] = (ends[1] > start) | ((ends[1] == start) & (ends[0] >= end))
    graph.data = np.where(is_later, np.inf, graph.data**2)
    before = dijkstra(graph, indices=start, return_predecessors=True)[1]
    cycle = [end]
    while before[cycle[-1]] >= 0:
        cycle.append(before[cycle[-1]])
    return np.array(cycle)


def hole_width(distances: np.ndarray, cycle: np.ndarray) -> float:
    """The distance at which the other edges of `distances` fill in a `cycle` of its points."""
    distances = distances.astype(np.float32)
    # With edges of no length the cycle is the oldest class, so its bar ends only when it is itself filled in.
    distances[cycle, np.roll(cycle, 1)] = distances[np.roll(cycle, 1), cycle] = 0
    births, deaths = loop_barcode(distances).intervals.T
    return float(deaths[births == 0].max(initial=0))


def wrapped(differences: np.ndarray) -> np.ndarray:
    """Differences of angles, taken the short way round."""
    return (differences + np.pi) % TURN - np.pi


def winding(angles: np.ndarray) -> int:
    """How often the angles along a closed path go round. NaN is skipped."""
    known = angles[np.isfinite(angles)]
    return round(wrapped(known - np.roll(known, 1)).sum() / TURN)


def goes_round(angles: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the edges hold a way round, given each point's angle from 0 to 2 pi, or NaN off the loop.

    Take two copies of the points, and change copy on passing the angle 0. A way round joins the copies.
    """
    is_short = np.abs(wrapped(angles[starts] - angles[ends])) <= LONGEST_STEP
    starts, ends = starts[is_short], ends[is_short]
    passes = np.abs(angles[starts] - angles[ends]) > np.pi
    n = len(angles)
    pairs = np.array([np.r_[starts, starts + n], np.r_[ends + n * passes, ends + n * ~passes]], np.int32)
    cover = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(2 * n, 2 * n))
    component = connected_components(cover, directed=False)[1]
    return bool((component[:n] == component[n:]).any())


def cocycle(distances: np.ndarray, birth_edge: np.ndarray, death: float) -> np.ndarray:
    """(n, n) how often each edge crosses a cut through the bar's loop, or NaN for an edge as long as `death`."""
    crossings = _zero_before(distances, birth_edge, death)
    crossings[birth_edge, birth_edge[::-1]] = 1, -1
    edges = np.argwhere(np.tril(crossings == _UNKNOWN))
    edges = edges[np.argsort(distances[edges[:, 0], edges[:, 1]], kind="stable")]
    _zero_joins(crossings, edges)
    _fill_by_triangles(crossings, edges[crossings[edges[:, 0], edges[:, 1]] == _UNKNOWN])
    return np.where(crossings == _ABSENT, np.nan, crossings)


def _zero_before(distances: np.ndarray, birth_edge: np.ndarray, death: float) -> np.ndarray:
    """0 for the edges that `persistence` takes before `birth_edge`. It reads the lower triangle, with ties by index."""
    edge = max(birth_edge), min(birth_edge)
    wins_tie = np.arange(distances.size).reshape(distances.shape) < np.ravel_multi_index(edge, distances.shape)
    is_before = (distances < distances[edge]) | ((distances == distances[edge]) & wins_tie)
    lower = np.tril(np.where(is_before, 0, np.where(distances < death, _UNKNOWN, _ABSENT)), -1).astype(np.int8)
    return lower + lower.T + np.diag(np.full(len(lower), _ABSENT, np.int8))


@kernel
def _zero_joins(crossings: np.ndarray, edges: np.ndarray) -> None:
    """An edge that joins two components is free to be 0. All must be joined before a loop in one can be judged."""
    component = np.arange(len(crossings))
    for u in range(len(crossings)):
        for v in range(u):
            if crossings[u, v] > _ABSENT and component[u] != component[v]:
                _relabel(component, component[u], component[v])
    for at in range(len(edges)):
        u, v = edges[at, 0], edges[at, 1]
        if component[u] != component[v]:
            crossings[u, v] = crossings[v, u] = 0
            _relabel(component, component[u], component[v])


@kernel
def _relabel(labels: np.ndarray, old: int, new: int) -> None:
    for at in range(len(labels)):
        if labels[at] == old:
            labels[at] = new


@kernel
def _fill_by_triangles(crossings: np.ndarray, edges: np.ndarray) -> None:
    """Two sides of a triangle fix the third. When none does, the shortest edge left opens another loop, and gets 0."""
    known = np.zeros((len(crossings), (len(crossings) + 63) // 64), np.int64)  # one bit for each edge
    for u in range(len(crossings)):
        for v in range(u):
            if crossings[u, v] > _ABSENT:
                toggle(known, u, v)
    left = len(edges)
    is_stuck = False
    while left:
        kept = 0
        for at in range(left):
            u, v = edges[at, 0], edges[at, 1]
            w = -1
            for word in range(known.shape[1]):
                both = known[u, word] & known[v, word]
                if both:
                    w = 64 * word + lowest_bit(both)
                    break
            if w >= 0 or (is_stuck and at == 0):
                crossings[u, v] = crossings[u, w] - crossings[v, w] if w >= 0 else 0
                crossings[v, u] = -crossings[u, v]
                toggle(known, u, v)
            else:
                edges[kept, 0], edges[kept, 1] = u, v
                kept += 1
        is_stuck = kept == left
        left = kept


def harmonic_shifts(n: int, starts: np.ndarray, ends: np.ndarray, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n,) the shifts f that make the weighted squares of ``steps + f[ends] - f[starts]`` least."""
    adjacency = sparse.csr_array((weights, (starts, ends)), shape=(n, n))
    adjacency = adjacency + adjacency.T
    # A trace of pull towards zero fixes the free constant, and holds a vertex that has no edge.
    degrees = adjacency.sum(axis=1) + 1e-9 * weights.mean()
    pulls = np.bincount(starts, weights * steps, n) - np.bincount(ends, weights * steps, n)
    if n <= _DENSE_VERTICES:
        return np.linalg.solve(np.diag(degrees) - adjacency.toarray(), pulls)
    return cg(sparse.diags_array(degrees) - adjacency, pulls, rtol=1e-4, M=sparse.diags_array(1 / degrees))[0]


def smoothest_basis(steps: np.ndarray) -> np.ndarray:
    """(L, L) whole combinations of L angles, given by their (L, edges) steps, that vary least and so most apart.

    Any such basis describes the same loops: on a torus, a and a + b do as well as a and b. This is the lattice
    reduction of Scoccola et al. (2023), Toroidal coordinates, done pair by pair.
    """
    products = steps @ steps.T
    basis = np.eye(len(steps), dtype=np.int64)
    has_changed = True
    while has_changed:
        has_changed = False
        for a, b in permutations(range(len(steps)), 2):
            along = products @ basis[b]
            if 2 * abs(basis[a] @ along) > 1.01 * (basis[b] @ along) > 0:  # the margin keeps a tie from cycling
                basis[a] -= round((basis[a] @ along) / (basis[b] @ along)) * basis[b]
                has_changed = True
    return basis
