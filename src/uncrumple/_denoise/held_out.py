"""Whether rows gain by becoming their signal, or by smoothing. Some would lose detail, so held-out columns decide."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.rows import (
    Matrix,
    column_variances,
    dense,
    sample_rows,
    squared_distances_to,
    squares,
    unit_ranks,
)
from uncrumple._denoise.spectrum import FIRST_AXES, MOST_AXES, Spectrum
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex, without_self
from uncrumple._neighbors.selection import smallest

_PILOT_ROWS = 1000
_TRIAL_ROWS = 5000
_ASKED_ROWS = 400
_HELD_OUT = 5  # one column in so many
_BEYOND_CHANCE = 3  # standard errors
_FALSE_ALARMS = 1e-5
_CLEARLY_BETTER = 1.3  # clean images, texts and molecules give 0.9 to 1.2
_NO_WORSE = 0.97
_MOSTLY = 0.8  # of the squared distance between neighbours
_LITTLE = 1 / 3  # of the held-out variance. Where neighbours predict less, more rows may show a fainter signal
_MOST_STEPS = 32  # between the values of a discrete column
_MIXED = 0.05  # of the columns. With more that are discrete, the table is no set of like measurements
_HALO_SHARES = 0.4, 0.2, 0.1, 0.05  # of the rows. Fewer loud ones are outliers
_SHARED = 0.25  # of the quiet rows' signal, that loud ones must have to pass for noisy copies of them


class _Trial(NamedTuple):
    """Neighbours were found in most columns, and predicted the others."""

    as_given: float  # the share of the variance that the rows' own neighbours predict
    by_signal: float  # and those of their signal
    error: float  # the standard one, of their difference
    is_shared: bool  # the held-out columns follow the signal beyond chance
    noise_share: float  # of the squared distance between neighbours. 0 if the axes do not end in a floor of noise
    would_mislead: bool  # a map of the signal would draw a shell as a clump, or would be a map of the rows' depths

    @property
    def favours_signal(self) -> bool:
        bar = (
            _NO_WORSE * self.as_given - 2 * self.error
            if self.noise_share > _MOSTLY
            else _CLEARLY_BETTER * self.as_given
        )
        return self.is_shared and not self.would_mislead and self.by_signal > bar


def gains_by_signal(rows: Matrix, rng: np.random.Generator, n_threads: int) -> bool:
    """For distinct `rows`. Most data is settled by a small trial."""
    some = rows[sample_rows(rows.shape[0], _PILOT_ROWS)]
    if _are_components(some) or len(stepped_columns(some)) > _MIXED * rows.shape[1]:
        return False
    trial = _trial(some, FIRST_AXES, rng, n_threads)
    if not (trial.favours_signal or trial.would_mislead) and trial.as_given < _LITTLE:
        trial = _trial(rows[sample_rows(rows.shape[0], _TRIAL_ROWS)], MOST_AXES, rng, n_threads)
    return trial.favours_signal


def loses_by_signal(rows: Matrix, rng: np.random.Generator, n_threads: int) -> bool:
    """For counts, whose noise is certain. Yet a few neurons or abundant species may say more than shared axes do."""
    trial = _trial(rows[sample_rows(rows.shape[0], _PILOT_ROWS)], FIRST_AXES, rng, n_threads)
    return trial.by_signal < _NO_WORSE * trial.as_given - _BEYOND_CHANCE * trial.error


def loses_by_smoothing(rows: np.ndarray, smoothed: np.ndarray) -> bool:
    """Whether neighbours among the `smoothed` rows predict the held-out columns of `rows` clearly worse.

    Noise is each column's own, but a jump from one type to another shows in several. Every column is held out in turn.
    """
    kept, variances = distinct_rows(rows), rows.var(axis=0)
    if rows.shape[1] < 2 or len(kept) < 3 * N_NEIGHBORS:
        return False
    asked, centre = sample_rows(len(kept), _ASKED_ROWS), rows.mean(axis=0)
    versions, shares = [rows[kept] - centre, smoothed[kept] - centre], np.zeros((2, len(asked)))
    for turn in range(min(_HELD_OUT, rows.shape[1])):
        is_held = np.arange(rows.shape[1]) % _HELD_OUT == turn
        for own, version in zip(shares, versions, strict=True):
            found = ExactIndex(seen := version[:, ~is_held]).nearest(seen[asked], N_NEIGHBORS + 1)
            predicted = _predicted(versions[0][:, is_held], asked, without_self(found, found, asked)[1])
            own += predicted * variances[is_held].sum() / variances.sum()
    losses = _NO_WORSE * shares[0] - shares[1]
    return bool(losses.mean() > _BEYOND_CHANCE * losses.std() / np.sqrt(len(losses)))


def stepped_columns(rows: Matrix) -> np.ndarray:
    """The positions of those that repeat a few values other than 0, as answers, flags and genotypes do."""
    rows = rows[sample_rows(rows.shape[0], _ASKED_ROWS)]
    judged = np.flatnonzero((rows != 0).sum(axis=0) >= 8)
    values = np.sort(dense(rows[:, judged]), axis=0)
    n_steps = np.count_nonzero(np.diff(values, axis=0), axis=0)
    return judged[(n_steps > 0) & (n_steps <= np.minimum(_MOST_STEPS, np.count_nonzero(values, axis=0) / 3))]


def _trial(rows: Matrix, most_axes: int, rng: np.random.Generator, n_threads: int) -> _Trial:
    n, width = rows.shape
    is_held = rng.permutation(width) < width // _HELD_OUT
    seen, held = (rows[:, np.flatnonzero(mask)] for mask in (~is_held, is_held))
    if not sparse.issparse(rows):  # products lose digits far from the origin
        seen, held = seen - seen.mean(axis=0), held - held.mean(axis=0)
    spectrum = Spectrum.fit(seen, rng, n_threads, most_axes=most_axes, n_steps=2)
    scores, levels = spectrum.scores(seen, True)
    noise = levels[:, None] * spectrum.axis_noise
    signal = np.average(scores**2 - noise, 0, 1 / np.maximum(levels, np.median(levels))).clip(0)
    points = scores * np.sqrt(signal / (signal + noise))

    asked, k = sample_rows(n, _ASKED_ROWS), min(N_NEIGHBORS, n // 3)
    lengths = squared_distances_to(seen, np.zeros(seen.shape[1]))
    plain = smallest(lengths - 2 * dense(seen[asked] @ seen.T), k + 1)
    denoised = ExactIndex(points).nearest(points[asked], k + 1)
    plain, denoised = (without_self(found, found, asked)[1] for found in (plain, denoised))
    as_given, by_signal = (_predicted(held, asked, found) for found in (plain, denoised))

    left = (levels[asked, None] + levels[denoised]).mean(1) * spectrum.usual_residual
    within = squares(scores[denoised] - scores[asked, None]).mean(1)
    weights = 1 / np.maximum(levels[asked], np.median(levels))  # loud rows say least
    weights /= weights.sum()
    return _Trial(
        weights @ as_given,
        weights @ by_signal,
        float(np.linalg.norm(weights * (by_signal - as_given - weights @ (by_signal - as_given)))),
        bool(spectrum.n_signal) and _follow(held, scores, levels),
        spectrum.is_complete * np.median(left / (left + within)),
        _has_halo(squares(scores) - noise.sum(1), levels) or _shows_depth(seen, points),
    )


def _follow(rows: Matrix, scores: np.ndarray, levels: np.ndarray) -> bool:
    """Whether the columns of `rows` regress on `scores`. If they did not, the sum below would be chi-squared."""
    weights = 1 / np.maximum(levels, np.quantile(levels, 0.25))
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * np.column_stack([np.ones(len(scores)), scores]))[0]
    along = rows.T @ (np.sqrt(weights)[:, None] * basis)
    variances = (rows**2).T @ weights - along[:, 0] ** 2
    varies = variances > 1e-9 * variances.max()
    total = len(scores) * (squares(along[varies, 1:]) / variances[varies]).sum()
    return bool(total > chdtri(varies.sum() * scores.shape[1], _FALSE_ALARMS))


def _has_halo(signal: np.ndarray, levels: np.ndarray) -> bool:
    """Whether a good share of rows are far louder than the rest, and clearly lack their squared length of `signal`."""
    quiet, median = np.quantile(levels, [0.25, 0.5])
    usual = signal[levels <= median].mean()
    for share in _HALO_SHARES:
        loud = signal[levels > np.quantile(levels, 1 - share)]
        if len(loud) > 1 and np.quantile(levels, 1 - share / 2) > 2 * quiet:
            error = _BEYOND_CHANCE * loud.std() / np.sqrt(len(loud))
            if loud.mean() < min(_SHARED * usual, usual - error):
                return True
    return False


def _shows_depth(rows: Matrix, points: np.ndarray) -> bool:
    """Whether most values are their column's least, as 0 is in rescaled counts, and `points` tell how many are not."""
    filled = (rows > (0 if sparse.issparse(rows) else rows.min(axis=0))).sum(axis=1)
    if 2 * np.median(filled) > rows.shape[1] or not np.ptp(filled):
        return False
    depths, centred = np.log1p(filled) - np.log1p(filled).mean(), points - points.mean(axis=0)
    return bool(2 * squares(depths - centred @ np.linalg.lstsq(centred, depths, rcond=None)[0]) < squares(depths))


def _are_components(rows: Matrix) -> bool:
    """Principal components come in order of their variance, and then the loud columns are the signal."""
    return bool(unit_ranks(column_variances(rows)) @ unit_ranks(np.arange(rows.shape[1])) < -0.9)


def _predicted(rows: Matrix, asked: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """(m,) how much nearer each `asked` row is to its neighbours' mean than to that of all, over the variance.

    The neighbours' own squares are left out, or quiet rows would be the best neighbours of every row.
    """
    (m, k), centre = neighbors.shape, rows.mean(axis=0)
    means = (
        sparse.csr_array((np.full(m * k, 1 / k), neighbors.ravel(), k * np.arange(m + 1)), (m, rows.shape[0])) @ rows
    )
    lengths = squared_distances_to(rows, centre)
    errors = squared_distances_to(rows[asked] - means, 0 * centre)
    scatter = (lengths[neighbors].mean(1) - squared_distances_to(means, centre)) / (k - 1)
    return (lengths[asked] - errors + scatter) / (lengths.mean() or 1)
