"""The anchor term: each row is drawn towards its position in another map, which may have any size and position.

In a fit that is the linear map, and a loose tether picks the same layout each time from several that are about as good.
In an update it is the old map. The rows of a new region start by their distances: their nearest old rows would crush
them against the map's rim, or fold them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes

from uncrumple._arrays.rows import blocks, sample_rows, squares
from uncrumple._neighbors.graph import Graph

_PINNED = 4.0

_LANDMARKS = 128
_ROUNDS = 10


class Tether:
    def __init__(self, anchors: np.ndarray, stiffness: np.ndarray, masses: np.ndarray) -> None:
        """`anchors` is (d, m), and the others (m,)."""
        self.stiffness = stiffness
        self._shares = stiffness * masses / np.vdot(stiffness, masses)
        whole = anchors - np.average(anchors, 1, masses, keepdims=True)
        anchors = anchors - (anchors @ self._shares)[:, None]
        size = np.sqrt(np.vdot(anchors * self._shares, anchors))
        self._anchors = anchors / (size or np.float32(1))
        self._part = float(size / (np.sqrt(np.average(squares(whole.T), weights=masses)) or 1))  # of the map's radius
        self._moments = self._anchors * self._shares

    def pull(self, z: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The forces (d, m) and their stiffness (m,). Uses only what torch's tensors can do too.

        A move counts against the radius of the tied rows, so a new region far from them does not slacken the ties.
        """
        centred = z - (z @ self._shares)[:, None]
        # Exaggeration shrinks a shapeless group to a point, from which stiff ties would never let it swell again.
        size = (self._moments.ravel() @ z.ravel()).clip((self._part * radius).clip(None, 1), None)
        stiffness = self.stiffness / ((centred * self._shares).ravel() @ centred.ravel()).clip(1, None)
        return stiffness * (size * self._anchors - centred), stiffness


@dataclass(frozen=True, eq=False)
class Anchors:
    """An earlier map to keep."""

    places: np.ndarray  # (n, d) where the old rows are, and where the new ones start
    is_old: np.ndarray  # (n,)
    is_new_region: np.ndarray  # (n,) the new rows that have next to no old ones round them
    scale: float | None = None  # of the earlier layout, if the rows start so well that no coarse level is needed

    def tethers(self, loose: float) -> np.ndarray:
        """(n,) weights. The old rows give way in proportion to the added, so small updates add up to a large one."""
        pinned = _PINNED * self.is_old.sum() / max(np.sum(~self.is_old), 1)
        return pinned * self.is_old + loose * ~self.is_new_region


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
