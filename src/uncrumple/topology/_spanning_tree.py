"""Degree 0 alone: the minimum spanning tree, which needs no sort."""

import numpy as np

from uncrumple._jit import kernel


@kernel
def spanning_tree(matrix: np.ndarray) -> np.ndarray:
    """Prim's algorithm on a dense (n, n) matrix. Returns the (n - 1, 2) edges."""
    n = len(matrix)
    edges = np.empty((max(n - 1, 0), 2), np.int64)
    outside = np.empty(n, np.int64)
    link = np.empty(n, np.int64)
    gap = np.empty(n, matrix.dtype)
    for i in range(n):
        outside[i] = i
        link[i] = n - 1
        gap[i] = np.inf
    newest = n - 1
    for left in range(n - 1, 0, -1):
        row = matrix[newest]
        best = 0
        least = np.inf
        for i in range(left):
            if row[outside[i]] < gap[i]:
                gap[i] = row[outside[i]]
                link[i] = newest
            if gap[i] < least:
                best = i
                least = gap[i]
        newest = outside[best]
        edges[n - 1 - left, 0] = link[best]
        edges[n - 1 - left, 1] = newest
        outside[best] = outside[left - 1]
        link[best] = link[left - 1]
        gap[best] = gap[left - 1]
    return edges
