"""Time order as a stage: a Gaussian mean over each row's past and future, along the directions that they predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.pca import EXACT_COLUMNS, in_basis, inliers, narrowing_basis
from uncrumple._arrays.rows import Matrix, blocks, column_variances, dense, squares, stacked
from uncrumple._data.grouping import Grouping, Timeline
from uncrumple._data.pairing import is_one_group
from uncrumple._data.stage import Stage
from uncrumple._denoise.held_out import loses_by_smoothing

Reader = Callable[[np.ndarray], Matrix]  # rising row numbers to those rows

WIDTHS = 2 ** np.arange(-1, 7.5, 0.5)  # in steps
# A row is predicted best with more noise left than its neighbours can be found in. On four neural recordings,
# behaviour decoded best at one to three times that width.
WIDENING = 1.5
_TRUNCATION = 3  # widths; the Gaussian's tails beyond hold 0.3% of it
_STRETCHES = 4
_TRIAL_COLUMNS = 128
_STRETCH_ROWS = 2048  # over twice the span of the widest kernel that is tried
_STANDARD_ERRORS = 3  # by which the rows around must predict a row better than its whole sequence does
_ABOVE_NOISE = 2  # a direction with this many times the noise's variance holds more signal than noise


@dataclass(frozen=True, eq=False)
class Smoothing(Stage):
    """`width` is the Gaussian's standard deviation in steps. At 0 the rows stay as they are.

    With `filters`, only the P series ``rows @ filters`` are smoothed, and `patterns` turns their change into columns.
    """

    width: float
    is_ordered: bool = True  # False if rows that are near in time proved no more alike than any others
    filters: np.ndarray | None = None  # (D, P)
    patterns: np.ndarray | None = None  # (P, D)
    would_blend: bool = False  # and so the width is 0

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
        basis = narrowing_basis(rows := rows[usable])
        points = _centred(in_basis(rows, basis), timeline)
        width = _best_width(points, timeline)[0]
        filters, patterns = _predicted_directions(points, timeline, width)
        if not len(patterns):
            return cls(0.0, is_ordered=False)
        is_partial = _holds_more_than_noise(points, timeline, width, filters @ patterns)
        series = points @ filters if is_partial else points
        width, errors = _best_width(series, timeline)
        if not _is_predicted(series, timeline, errors):
            return cls(0.0, is_ordered=False)
        too_wide = is_partial and sparse.issparse(rows) and rows.shape[1] > EXACT_COLUMNS  # to be made dense
        if too_wide or not _has_noise(series, timeline):
            return cls(0.0)
        found = cls(WIDENING * width)
        if is_partial:
            axes = np.eye(len(filters)) if basis is None else basis.axes
            found = cls(width, True, axes @ filters, patterns @ axes.T)
        return cls(0.0, would_blend=True) if found._blends(rows, timeline) else found

    @property
    def reach(self) -> int:
        """How many steps away a row still counts."""
        return int(np.ceil(_TRUNCATION * self.width))

    def __call__(self, rows: Matrix, timeline: Timeline) -> Matrix:
        """All of `rows` (n, D), smoothed. Sparse rows stay sparse, unless there are `filters`."""
        return self.at(np.arange(rows.shape[0]), rows, timeline) if self.width else rows

    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix:
        if grouping.wanted is None or grouping.timeline is None:  # nothing is within reach
            return rows
        return self.at(grouping.wanted, rows, grouping.timeline)

    def at(self, wanted: np.ndarray, rows: Matrix, timeline: Timeline, *, leave_out: bool = False) -> Matrix:
        """The smoothed rows `wanted`. With `leave_out`, each comes from the rows around it alone."""
        parts = blocks(len(wanted), 2 * self.reach + 1)
        series = rows if self.filters is None else rows @ self.filters
        smoothed = stacked([self._weights(wanted[part], timeline, leave_out) @ series for part in parts])
        return smoothed if self.filters is None else dense(rows[wanted]) + (smoothed - series[wanted]) @ self.patterns

    def _blends(self, rows: Matrix, timeline: Timeline) -> bool:
        widest = np.argsort(-column_variances(rows), kind="stable")[:_TRIAL_COLUMNS]
        given = dense(rows[:, widest])
        smoothed = self(given, timeline) if self.filters is None else self(rows, timeline)[:, widest]
        return loses_by_smoothing(given, smoothed) or _jumps_in_one_column(given, given - smoothed)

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


def _best_width(points: np.ndarray, timeline: Timeline) -> tuple[float, np.ndarray]:
    """The width past which the error of predicting left-out rows stops falling, and each row's error there."""
    best = 0.0
    least = np.full(len(points), np.inf)
    for width in WIDTHS:
        errors = squares(points - _predictions(points, timeline, width))
        if errors.mean() >= least.mean():
            break
        best = float(width)
        least = errors
    return best, least


def _predicted_directions(points: np.ndarray, timeline: Timeline, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Filters (W, P) and patterns (P, W) of the mixtures of columns that the rows around predict better than chance.

    These are the maximum autocorrelation factors of Switzer and Green (1984).
    """
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    varying = variances > np.finfo(np.float32).eps * variances[-1]
    spreads, axes = np.sqrt(variances[varying]), axes[:, varying]
    white = points @ axes / spreads
    shared = white.T @ _predictions(white, timeline, width)
    strengths, turns = np.linalg.eigh((shared + shared.T) / 2)
    # Chance is the largest eigenvalue of a Wishart matrix, with as many degrees of freedom as the kernel leaves.
    freedom = len(points) / (2 * np.sqrt(np.pi) * max(width, 1))
    turns = turns[:, strengths > (np.sqrt(freedom) + np.sqrt(len(spreads)) + _STANDARD_ERRORS) ** 2 - freedom]
    return axes / spreads @ turns, (axes * spreads @ turns).T


def _holds_more_than_noise(points: np.ndarray, timeline: Timeline, width: float, projection: np.ndarray) -> bool:
    """Whether the widest of the other directions is unpredicted, and wider than the noise in the predicted ones.

    If not, the others hold the same noise and faint signals, as in spike counts, and are smoothed as well.
    """
    rest = points - points @ projection
    # The direction is chosen on half of the rows and measured on the other half, since chance has a part in it.
    widest = rest @ np.linalg.eigh(rest[::2].T @ rest[::2])[1][:, -1:]
    noise = (points - _predictions(points, timeline, width)) @ projection
    if np.mean(widest[1::2] ** 2) <= _ABOVE_NOISE * np.linalg.eigvalsh(noise.T @ noise / len(noise))[-1]:
        return False
    return not _is_predicted(widest, timeline, _best_width(widest, timeline)[1])


def _predictions(points: np.ndarray, timeline: Timeline, width: float) -> np.ndarray:
    return Smoothing(width).at(np.arange(len(points)), points, timeline, leave_out=True)


def _centred(points: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each row less the mean of its sequence."""
    sums = np.zeros((len(timeline.bounds), points.shape[1]))
    np.add.at(sums, timeline.sequences, points)
    return points - sums[timeline.sequences] / np.diff(timeline.bounds)[timeline.sequences, None]


def _is_predicted(centred: np.ndarray, timeline: Timeline, errors: np.ndarray) -> bool:
    """Whether `errors` are clearly below those of the mean of the other rows in each sequence."""
    sizes = np.diff(timeline.bounds)[timeline.sequences]
    gains = squares(centred) * (sizes / (sizes - 1)) ** 2 - errors
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _jumps_in_one_column(rows: np.ndarray, removed: np.ndarray) -> bool:
    """No other column can bear out types that differ in just one. But noise has no gap, unless it comes in counts."""
    at = removed.var(axis=0).argmax()
    return 2 * len(np.unique(rows[:, at])) > len(rows) and not is_one_group(removed[:, [at]] - removed[:, at].mean())


def _has_noise(points: np.ndarray, timeline: Timeline) -> bool:
    """Whether the variogram, carried back from lags 2 and 1, leaves a jump at lag 0. A smooth path's does not."""
    one, two = (squares(points[earlier] - points[later]).mean() for earlier, later in map(timeline.pairs, (1, 2)))
    return bool(2 * one > two)
