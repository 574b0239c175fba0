"""Asking for the distances that a neighbour graph does not hold."""

from collections.abc import Callable

import numpy as np

from uncrumple._arrays.rows import squares

# From the numbers of a few rows (L,), and of others (m,) or a slice of all, to the distances (L, m) between them.
FarDistances = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]


def straight_distances(points: np.ndarray, remainder: np.ndarray | float = 0.0) -> FarDistances:
    """Among centred `points` (n, W). `remainder` (n,) is the squared length that the W columns leave out of a row."""
    lengths = (squares(points) + remainder).astype(np.float32)

    def distances(rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        table = -2 * points[rows] @ points[others].T
        table += lengths[others]
        table += lengths[rows, None]
        return np.sqrt(np.maximum(table, 0, out=table), out=table)

    return distances
