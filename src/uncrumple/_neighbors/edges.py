"""Graphs for SciPy's csgraph."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse


def edge_graph(n_nodes: int, starts: ArrayLike, ends: ArrayLike, lengths: ArrayLike) -> sparse.csr_array:
    """A graph with 32-bit indices: before SciPy 1.17.1, csgraph takes no others."""
    places = np.asarray(starts, np.int32), np.asarray(ends, np.int32)
    return sparse.csr_array((lengths, places), shape=(n_nodes, n_nodes))
