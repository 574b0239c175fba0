"""Holding the layout: springs to landmarks that keep the order of the data's distances, and no more."""

import numpy as np

from uncrumple._arrays.rows import squares, unit_ranks
from uncrumple._jit import kernel
from uncrumple._layout.forces import landmark_stress

_GROUPS = 8  # of landmarks, which take turns
_GROUP_SIZE = 32
_LEVELS = 256  # a distance is stored in one byte
_MATCHED_PAIRS = 8192
_MATCHED_SHARE = 0.95  # of the distances; longer ones are kept in proportion
_JUDGED_PAIRS = 32_768  # a rank correlation is then known to about 0.005
_STEERING_INTERVAL = 4  # steps
_STEERING_PACE = 0.25  # the most by which the logarithm of the stiffness changes at once
_FULL_PACE_SHORTFALL = 0.02  # of the correlation to equal
_LEAST_ORDER = 0.35  # PCA can keep none, as for groups inside a shell, and would then set no bar
_MAX_STIFFNESS = 30.0


class DistanceOrder:
    """Pulls each distance towards the map's own distance of the same rank, as non-metric MDS does.

    The springs are as slack as they can be while the order stays nearly as good as in the principal components.
    """

    def __init__(
        self,
        points: np.ndarray,
        remainder: np.ndarray,
        rng: np.random.Generator,
        *,
        n_axes: int,
        slack: float,
        least_stiffness: float,
    ) -> None:
        """`points` (n, W) are float32 principal coordinates, of which the first `n_axes` are the map to equal."""
        n = len(points)
        self._landmarks = np.resize(rng.permutation(n), (_GROUPS, _GROUP_SIZE))
        self._levels = _distance_levels(points, remainder, self._landmarks)
        group, member, rows = (rng.integers(size, size=_MATCHED_PAIRS) for size in self._levels.shape)
        self._matched = self._landmarks[group, member], rows
        counts = np.bincount(self._levels[group, member, rows], minlength=_LEVELS)
        self._middle_ranks = np.minimum(np.cumsum(counts) - (counts + 1) // 2, _MATCHED_PAIRS - 1)
        # The longest distances are a few outliers' own, so matching their ranks would let those rows drift off.
        last = np.searchsorted(np.cumsum(counts), _MATCHED_SHARE * _MATCHED_PAIRS)
        self._middle_ranks[last:] = min(self._middle_ranks[last], int(_MATCHED_SHARE * _MATCHED_PAIRS))
        self._beyond = np.maximum((np.arange(_LEVELS, dtype=np.float32) + 0.5) / np.float32(last + 0.5), 1) ** 2

        starts, ends = self._judged = tuple(rng.integers(n, size=(2, _JUDGED_PAIRS)))
        offsets = points[starts] - points[ends]
        self._true_ranks = unit_ranks(squares(offsets) + (remainder[starts] + remainder[ends]) * (starts != ends))
        linear = float(self._true_ranks @ unit_ranks(squares(offsets[:, :n_axes])))
        self._reference = max(linear, _LEAST_ORDER)
        # Where PCA keeps little order, all of it comes cheaply. Where it keeps much, the last few percent cost most.
        self._goal = self._reference * (1 - slack - np.interp(self._reference, [0.5, 0.9], [0, 0.025]))
        self._least_stiffness = least_stiffness
        self.stiffness = max(1.0, least_stiffness)

    def forces(self, z: np.ndarray, step: int) -> np.ndarray:
        """(d, n) pulls on the centred map `z`, for a stiffness of 1."""
        if step % _STEERING_INTERVAL == 0:
            self._steer(z)
        lengths = self._beyond * np.sqrt(np.sort(_pair_squares(z, *self._matched))[self._middle_ranks])
        forces = np.empty_like(z)
        landmark_stress(z, self._landmarks[step % _GROUPS], self._levels[step % _GROUPS], lengths, forces)
        # Springs that disagree shrink a map, and its size is not theirs to set.
        forces -= np.vdot(forces, z) / np.vdot(z, z) * z
        return forces

    def _order(self, z: np.ndarray) -> float:
        return _rank_correlation(_pair_squares(z, *self._judged), self._true_ranks)

    def _steer(self, z: np.ndarray) -> None:
        shortfall = np.clip((self._goal - self._order(z)) / (self._reference * _FULL_PACE_SHORTFALL), -1, 1)
        stiffness = self.stiffness * np.exp(_STEERING_PACE * shortfall)
        self.stiffness = float(np.clip(stiffness, self._least_stiffness, _MAX_STIFFNESS))


@kernel
def _pair_squares(z: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths = np.zeros(len(starts), np.float32)
    for axis in z:
        for pair in range(len(starts)):
            lengths[pair] += (axis[starts[pair]] - axis[ends[pair]]) ** 2
    return lengths


@kernel
def _rank_correlation(lengths: np.ndarray, true_ranks: np.ndarray) -> float:
    """Spearman's, of float32 `lengths` with centred `true_ranks` of norm 1, by counting and not by sorting.

    A positive float's leading 16 bits rise with it, in steps of under 1%. Lengths that share them count as ties.
    """
    keys = lengths.view(np.uint32) >> 16
    counts = np.bincount(keys)
    ranks = np.cumsum(counts) - (counts + len(keys)) / 2
    product = norm = 0.0
    for pair, key in enumerate(keys):
        product += ranks[key] * true_ranks[pair]
        norm += ranks[key] ** 2
    return product / max(np.sqrt(norm), 1.0)


def _distance_levels(points: np.ndarray, remainder: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(groups, size, n) each row's distance from each landmark, in even steps of its root."""
    lengths = squares(points) + remainder.astype(np.float32)
    longest = 4 * lengths.max() or 1.0  # of the squared distances
    levels = np.empty((*landmarks.shape, len(points)), np.uint8)
    for group, rows in zip(levels, landmarks, strict=True):
        shares = np.maximum(points[rows] @ points.T * -2 + lengths + lengths[rows, None], 0) / longest
        group[:] = np.minimum(_LEVELS * np.sqrt(np.sqrt(shares)), _LEVELS - 1)
    return levels
