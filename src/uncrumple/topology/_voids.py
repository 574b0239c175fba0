"""Degree 2, through GUDHI."""

import numpy as np

from uncrumple._extras import require


def void_edges(matrix: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 2) edges at which voids are born and at which they die, among edges up to `radius`."""
    gudhi = require("gudhi", extra="voids", purpose="Degree-2 persistence")
    pairs = np.empty((0, 4), np.int64)
    if len(matrix) >= 6:  # the smallest void is an octahedron
        lengths = np.tril(matrix, -1).astype(np.float64)
        complex_ = gudhi.SimplexTree.create_from_array(lengths + lengths.T, max_filtration=radius)
        complex_.expansion(3)
        complex_.compute_persistence(homology_coeff_field=2, persistence_dim_max=complex_.dimension() < 3)
        by_degree = complex_.flag_persistence_generators()[1]
        if len(by_degree) > 1:
            pairs = by_degree[1].astype(np.int64)
    return pairs[:, :2], pairs[:, 2:]
