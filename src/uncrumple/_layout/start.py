"""Where the rows of a new region start. Their nearest old rows would crush them against the map's rim, or fold them."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from uncrumple._arrays.rows import blocks, sample_rows, squares
from uncrumple._layout.problem import Anchors
from uncrumple._neighbors.graph import Graph

_LANDMARKS = 128
_ROUNDS = 10


def starting_places(anchors: Anchors, graph: Graph) -> np.ndarray:
    """`anchors.places` (n, d), with each row of a new region where its distances to the old rows put it.

    This is de Leeuw's majorisation with the old rows fixed, from the linear map laid over theirs.
    """
    places, rows = anchors.places.copy(), np.flatnonzero(anchors.is_new_region)
    if not len(rows):
        return places
    landmarks = np.flatnonzero(anchors.is_old)[sample_rows(int(anchors.is_old.sum()), _LANDMARKS)]
    centre, width = places[landmarks].mean(0), places.shape[1]
    fixed = places[landmarks] - centre
    linear = graph.widest_axes(width)
    origin = linear[landmarks].mean(0)
    turn = orthogonal_procrustes((linear[landmarks] - origin).astype(np.float64), fixed)[0]
    for part in blocks(len(rows), _LANDMARKS):
        true = graph.far(landmarks, rows[part]).T
        z = (linear[rows[part]] - origin) @ turn
        for _ in range(_ROUNDS):
            ratios = true / np.sqrt(np.maximum(squares(z)[:, None] + squares(fixed) - 2 * z @ fixed.T, 1e-12))
            z = ratios.mean(1, keepdims=True) * z - ratios @ fixed / len(fixed)
        places[rows[part]] = centre + z
    return places
