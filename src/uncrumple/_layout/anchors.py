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
        anchors = anchors - (anchors @ self._shares)[:, None]
        self._anchors = anchors / (np.sqrt(np.vdot(anchors * self._shares, anchors)) or np.float32(1))
        self._moments = self._anchors * self._shares

    def pull(self, z: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The forces (d, m) and their stiffness (m,), times the squared `radius` of z. It works on tensors too."""
        wanted = (self._moments.ravel() @ z.ravel()) * self._anchors + (z @ self._shares)[:, None]
        return self.stiffness * (wanted - z), self.stiffness


class PartialTether(Tether):
    """Ties a part of the map. Moves count against that part's radius, so a far new region does not slacken the ties."""

    def __init__(self, anchors: np.ndarray, stiffness: np.ndarray, masses: np.ndarray) -> None:
        super().__init__(anchors, stiffness, masses)
        offsets = anchors - np.average(anchors, 1, masses, keepdims=True)
        whole = float(np.sqrt(np.average(squares(offsets.T), weights=masses)))
        self._part = float(np.vdot(self._moments, anchors)) / (whole or 1)  # of the whole map's radius

    def pull(self, z: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = z - (z @ self._shares)[:, None]
        # Exaggeration shrinks a shapeless group to a point, from which stiff ties would never let it swell again.
        size = (self._moments.ravel() @ z.ravel()).clip((self._part * radius).clip(None, 1), None)
        stiffness = self.stiffness * (radius**2 / ((centred * self._shares).ravel() @ centred.ravel()).clip(1, None))
        centred -= size * self._anchors
        centred *= -stiffness
        return centred, stiffness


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
