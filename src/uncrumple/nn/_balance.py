"""Setting the neighbourhood term's weight as training goes, so that no data set needs its own."""

import numpy as np

from uncrumple._arrays.rows import squares, unit_ranks
from uncrumple.nn._targets import TrainingTargets

_PAIRS = 2000
_ROUGH_WEIGHT = 0.4
_SMOOTH_WEIGHT = 0.03  # on a surface, more weight buys neighbours only by tearing it
_LOCALITY_RANGE = 25.0  # `locality` multiplies or divides the weight and the slack by up to this
_GIVE = 8.0  # how far below its ceiling the weight may fall


class Balance:
    """Neighbourhoods get as much weight as they can have while distances stay about as well ordered as PCA's."""

    def __init__(self, targets: TrainingTargets, locality: float, n_steps: int, rng: np.random.Generator) -> None:
        self._reference = targets.reference
        self._rng = rng
        self._pace = min(0.2, 80 / n_steps)
        self._lean = _LOCALITY_RANGE ** (2 * locality - 1)
        self.weight = self._ceiling = self._lean * targets.blend(_ROUGH_WEIGHT, _SMOOTH_WEIGHT)

    def update(self, rows: np.ndarray, z: np.ndarray) -> None:
        """Nudge the weight, given the map `z` of some `rows`."""
        starts, ends = self._rng.integers(len(rows), size=(2, _PAIRS))
        points = self._reference[rows]
        truth, linear, ours = (unit_ranks(squares(p[starts] - p[ends])) for p in (points, points[:, : z.shape[1]], z))
        pcas = truth @ linear
        # The cap is a share of PCA's correlation: a fixed one would give away most where PCA has least.
        slack = self._lean * min(0.004 + 0.2 * (1 - pcas), 0.02 * max(pcas, 0.1))
        surplus = np.clip((truth @ ours - pcas + slack) / slack, -1, 1)
        self.weight = float(np.clip(self.weight * np.exp(self._pace * surplus), self._ceiling / _GIVE, self._ceiling))
