"""The anchor term: each row is drawn towards its position in another map, which may have any size and position.

In a fit that is the linear map, and loose ties pick the same layout each time from several that are about as good. With
`align_to` it is the earlier map too. In an update it is the old map, and the rows of a new region start by their
distances: their nearest old rows would crush them against the map's rim, or fold them.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import orthogonal_procrustes

from uncrumple._arrays.rows import blocks, sample_rows, squares
from uncrumple._layout.frame import turned_over
from uncrumple._neighbors.affinities import Level
from uncrumple._neighbors.graph import Graph

# These two act only while the groups form. If they lasted, shapeless data would be drawn in the shape of its guide.
_GUIDING = 0.15
_ALIGNING = 2.0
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
        forces = (self._moments.ravel() @ z.ravel()) * self._anchors
        forces += (z @ self._shares)[:, None]
        forces -= z
        forces *= self.stiffness
        return forces, self.stiffness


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
class Ties:
    targets: np.ndarray  # (d, n) float32
    stiffness: np.ndarray  # (n,)
    kept: np.ndarray  # (n,) the share by which a row starts as its target lies among those of its node
    lasting: float = 1.0  # the share of the stiffness that is left when the groups have formed
    kind: type[Tether] = Tether

    @classmethod
    def to_linear(cls, linear: np.ndarray, flatness: float, rigidity: float) -> "Ties":
        n, stiffness = linear.shape[1], _GUIDING + rigidity
        return cls(linear, np.broadcast_to(stiffness, n), np.broadcast_to(flatness, n), rigidity / stiffness)

    def at(self, level: Level) -> tuple[np.ndarray, Tether]:
        """The targets (d, m) of a level's nodes, each nearest to those of its stiffest rows, and their tether."""
        weights = self.stiffness + 1e-6 * self.stiffness.max()
        totals, stiffness = level.means([weights, self.stiffness])
        targets = level.means(own * weights for own in self.targets) / totals
        return targets, self.kind(targets, stiffness, level.masses)


@dataclass(frozen=True, eq=False)
class Anchors:
    """An earlier map of the same rows, which a new one is to lie over."""

    places: np.ndarray  # (n, d)
    is_old: np.ndarray  # (n,) the rows that it has

    share_of_steps: ClassVar[float] = 1.0

    def ties(self, plain: Ties) -> Ties:
        """Ties to the linear map, laid over the earlier one, and to the earlier one. Two springs add up to one."""
        centre, is_old = self.places[self.is_old].mean(0), self.is_old
        earlier = np.where(is_old[:, None], self.places - centre, 0)
        linear, scale = turned_over(plain.targets.T, earlier, is_old)
        linear *= scale
        rigidity = plain.stiffness[0] * plain.lasting
        stiffness = rigidity + _ALIGNING * is_old + 1e-9
        targets = linear.T + (_ALIGNING * is_old / stiffness) * (earlier - linear).T
        lasting = rigidity / (rigidity + _ALIGNING)
        return replace(plain, targets=targets.astype(np.float32, order="C"), stiffness=stiffness, lasting=lasting)


@dataclass(frozen=True, eq=False)
class UpdateAnchors(Anchors):
    """The map before an update. Its `places` also say where the new rows start."""

    is_new_region: np.ndarray  # (n,) the new rows that have next to no old ones round them
    scale: float | None = None  # of the earlier layout, if the rows start so well that no coarse level is needed

    share_of_steps: ClassVar[float] = 0.45  # as most rows start in their places

    def ties(self, plain: Ties) -> Ties:
        """The old rows give way in proportion to the added, so small updates add up to a large one."""
        targets = np.ascontiguousarray((self.places - self.places.mean(0)).T, np.float32)
        pinned = _PINNED * self.is_old.sum() / max(np.sum(~self.is_old), 1)
        stiffness = pinned * self.is_old + plain.kept * plain.stiffness * ~self.is_new_region
        return Ties(targets, stiffness, np.maximum(self.is_old, plain.kept), kind=PartialTether)


def starting_places(anchors: UpdateAnchors, graph: Graph) -> np.ndarray:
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
    # A map that was aligned to another has that one's units.
    unit = np.sqrt(2 * squares(fixed).mean() / (np.mean(graph.far(landmarks, landmarks) ** 2) or 1))
    for part in blocks(len(rows), _LANDMARKS):
        true = unit * graph.far(landmarks, rows[part]).T
        z = unit * (linear[rows[part]] - origin) @ turn
        for _ in range(_ROUNDS):
            ratios = true / np.sqrt(np.maximum(squares(z)[:, None] + squares(fixed) - 2 * z @ fixed.T, 1e-12))
            z = ratios.mean(1, keepdims=True) * z - ratios @ fixed / len(fixed)
        places[rows[part]] = centre + z
    return places
