"""From a bar to the points that form its loop."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` distinct rows, each as far as can be from those before it."""
    centred = points - points.mean(0)
    squares = np.einsum("ij,ij->i", centred, centred)
    gaps, chosen = np.full(len(points), np.inf), [0]
    for _ in range(min(count, len(points)) - 1):
        np.minimum(gaps, squares + squares[chosen[-1]] - 2 * (centred @ centred[chosen[-1]]), out=gaps)
        gaps[chosen[-1]] = 0
        farthest = int(gaps.argmax())
        if gaps[farthest] <= 8 * np.finfo(squares.dtype).eps * squares[farthest]:
            break
        chosen.append(farthest)
    return np.array(chosen)


def cycle_through(distances: np.ndarray, birth_edge: np.ndarray) -> np.ndarray:
    """The points, in order, of the shortest cycle that `birth_edge` closes with the edges before it.

    `distances` must order the edges as those given to `persistence` did. As there, the lower triangle is read and
    ties go by index.
    """
    start, end = birth_edge
    position = np.arange(distances.size).reshape(distances.shape)
    birth = max(start, end), min(start, end)
    earlier = np.tril(np.where(distances == distances[birth], position < position[birth], distances < distances[birth]))
    graph = csr_array((distances[earlier].astype(np.float64), np.nonzero(earlier)), shape=distances.shape)
    before = dijkstra(graph, directed=False, indices=start, return_predecessors=True)[1]
    cycle = [end]
    while before[cycle[-1]] >= 0:
        cycle.append(before[cycle[-1]])
    return np.array(cycle)
