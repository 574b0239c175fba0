"""From a bar to the points that form its loop."""

import numpy as np

from uncrumple._jit import kernel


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


@kernel
def comes_before(distances: np.ndarray, u: int, v: int, edge: np.ndarray) -> bool:
    """Whether `persistence` takes the edge (u, v) before `edge`. It reads the lower triangle, with ties by index."""
    own = max(u, v), min(u, v)
    other = max(edge[0], edge[1]), min(edge[0], edge[1])
    return own < other if distances[own] == distances[other] else distances[own] < distances[other]


@kernel
def cycle_through(distances: np.ndarray, birth_edge: np.ndarray) -> np.ndarray:
    """The points, in order, of a short cycle that `birth_edge` closes with the edges before it.

    `distances` are those given to `persistence`. This is Dijkstra's search on their squares, which makes the way round
    take every small step, and so pass through each point on it.
    """
    n = len(distances)
    costs = np.full(n, np.inf)
    before = np.full(n, -1)
    is_done = np.zeros(n, np.bool_)
    u = birth_edge[0]
    costs[u] = 0
    while u >= 0 and u != birth_edge[1]:
        is_done[u] = True
        cheapest = -1
        for v in range(n):
            if is_done[v]:
                continue
            cost = costs[u] + np.float64(distances[u, v]) ** 2
            if cost < costs[v] and comes_before(distances, u, v, birth_edge):
                costs[v] = cost
                before[v] = u
            if before[v] >= 0 and (cheapest < 0 or costs[v] < costs[cheapest]):
                cheapest = v
        u = cheapest
    cycle = [birth_edge[1]]
    while before[cycle[-1]] >= 0:
        cycle.append(before[cycle[-1]])
    return np.array(cycle)
