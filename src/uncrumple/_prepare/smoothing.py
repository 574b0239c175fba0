"""Time order as a stage: a Gaussian mean over each row's past and future, with a width that the data chooses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.pca import inliers
from uncrumple._arrays.rows import Matrix, blocks, squares
from uncrumple._arrays.sources import stacked
from uncrumple._prepare.narrowing import narrowed
from uncrumple._prepare.timeline import Timeline

Reader = Callable[[np.ndarray], Matrix]  # rising row numbers to those rows

WIDTHS = 2 ** np.arange(-1, 7.5, 0.5)  # in steps
# A row is predicted best with more noise left than its neighbours can be found in. On four neural recordings,
# behaviour decoded best at one to three times that width.
WIDENING = 1.5
_TRUNCATION = 3  # widths; the Gaussian's tails beyond hold 0.3% of it
_STRETCHES = 4
_STRETCH_ROWS = 2048  # over twice the span of the widest kernel that is tried
_STANDARD_ERRORS = 3  # by which the rows around must predict a row better than its whole sequence does


@dataclass(frozen=True, eq=False)
class Smoothing:
    """`width` is the Gaussian's standard deviation in steps. At 0 the rows stay as they are."""

    width: float
    is_ordered: bool = True  # False if rows that are near in time proved no more alike than any others

    @classmethod
    def fit(cls, rows: Matrix, timeline: Timeline) -> "Smoothing":
        return cls.fit_from(lambda wanted: rows[wanted], timeline)

    @classmethod
    def fit_from(cls, read: Reader, timeline: Timeline) -> "Smoothing":
        """Choose the width by how well the rows around each row predict it, on a few stretches that `read` gives."""
        chosen, timeline = timeline.stretches(_STRETCHES, _STRETCH_ROWS)
        rows = read(chosen)
        usable = inliers(rows)
        usable &= np.bincount(timeline.sequences, usable)[timeline.sequences] > 1
        timeline = Timeline.from_codes(timeline.sequences[usable])
        if not len(timeline.pairs(2)[0]):
            return cls(0.0, is_ordered=False)
        points = narrowed(rows[usable])
        width, errors = _best_width(points, timeline)
        gains = _errors_of_sequence_means(points, timeline) - errors
        if gains.mean() <= _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)):
            return cls(0.0, is_ordered=False)
        return cls(WIDENING * width if _has_noise(points, timeline) else 0.0)

    @property
    def reach(self) -> int:
        """How many steps away a row still counts."""
        return int(np.ceil(_TRUNCATION * self.width))

    def __call__(self, rows: Matrix, timeline: Timeline) -> Matrix:
        """All of `rows` (n, D), smoothed. Sparse rows stay sparse."""
        return self.at(np.arange(rows.shape[0]), rows, timeline) if self.width else rows

    def at(self, wanted: np.ndarray, rows: Matrix, timeline: Timeline, *, leave_out: bool = False) -> Matrix:
        """The smoothed rows `wanted`. With `leave_out`, each comes from the rows around it alone."""
        parts = blocks(len(wanted), 2 * self.reach + 1)
        return stacked([self._weights(wanted[part], timeline, leave_out) @ rows for part in parts])

    def _weights(self, wanted: np.ndarray, timeline: Timeline, leave_out: bool) -> sparse.csr_array:
        """(len(wanted), n) weights that turn all rows into the smoothed rows `wanted`."""
        around, exists = timeline.around(wanted, self.reach)
        lags = np.arange(-self.reach, self.reach + 1)
        if leave_out:
            exists &= lags != 0
        weights = exists * np.exp(-0.5 * (lags / self.width) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.concatenate([[0], np.cumsum(exists.sum(axis=1))])
        return sparse.csr_array((weights[exists], around[exists], starts), (len(wanted), len(timeline.order)))

    def state(self) -> dict[str, Any]:
        return {"width": self.width, "is_ordered": self.is_ordered}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Smoothing":
        return cls(state["width"], state["is_ordered"])


def _best_width(points: np.ndarray, timeline: Timeline) -> tuple[float, np.ndarray]:
    """The width past which the error of predicting left-out rows stops falling, and each row's error there."""
    everything = np.arange(len(points))
    best = 0.0
    least = np.full(len(points), np.inf)
    for width in WIDTHS:
        errors = squares(points - Smoothing(width).at(everything, points, timeline, leave_out=True))
        if errors.mean() >= least.mean():
            break
        best = float(width)
        least = errors
    return best, least


def _errors_of_sequence_means(points: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each row's squared distance from the mean of the others in its sequence: the error at infinite width."""
    sizes = np.diff(timeline.bounds)[timeline.sequences, None]
    sums = np.zeros((len(timeline.bounds), points.shape[1]))
    np.add.at(sums, timeline.sequences, points)
    return squares(points - (sums[timeline.sequences] - points) / (sizes - 1))


def _has_noise(points: np.ndarray, timeline: Timeline) -> bool:
    """Whether the variogram, carried back from lags 2 and 1, leaves a jump at lag 0. A smooth path's does not."""
    one, two = (squares(points[earlier] - points[later]).mean() for earlier, later in map(timeline.pairs, (1, 2)))
    return bool(2 * one > two)
