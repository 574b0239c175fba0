"""Degree 0 alone: the minimum spanning tree, which needs no sort."""

import numpy as np

from uncrumple._jit import kernel


@kernel
def spanning_tree(matrix: np.ndarray) -> np.ndarray:
    """Prim's algorithm on a dense (n, n) matrix. Returns the (n - 1, 2) edges."""
    n = len(matrix)
    edges = np.empty((max(n - 1, 0), 2), np.int64)
    outside, link, gap = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, matrix.dtype)
    for i in range(n):
        outside[i], link[i], gap[i] = i, n - 1, np.inf
    newest = n - 1
    for left in range(n - 1, 0, -1):
        row, best, least = matrix[newest], 0, np.inf
        for i in range(left):
            if row[outside[i]] < gap[i]:
                gap[i], link[i] = row[outside[i]], newest
            if gap[i] < least:
                best, least = i, gap[i]
        newest = outside[best]
        edges[n - 1 - left, 0], edges[n - 1 - left, 1] = link[best], newest
        outside[best], link[best], gap[best] = outside[left - 1], link[left - 1], gap[left - 1]
    return edges
