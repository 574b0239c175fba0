"""From a bar to the points that form its loop."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from uncrumple.topology._persistence import loop_barcode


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
