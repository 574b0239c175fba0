"""The signal in wide, noisy rows, as a stage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.duplicates import NearCopies, distinct_rows, key_directions
from uncrumple._arrays.pca import Sample, inliers
from uncrumple._arrays.rows import Matrix, blocks, dense, sample_rows, squared_distances_to, squares, values_per_row
from uncrumple._arrays.threads import in_background
from uncrumple._data.counts import Counts
from uncrumple._data.stage import RowStage
from uncrumple._denoise.held_out import gains_by_signal, loses_by_signal, stepped_columns
from uncrumple._denoise.manifold import Manifold
from uncrumple._denoise.mixture import Mixture
from uncrumple._denoise.rates import Rates
from uncrumple._denoise.spectrum import Spectrum
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex

_FEWEST_AXES = 4  # are kept though they hold only noise, or two groups would be drawn as two lines
_AXES_FOR_BATCHES = 20  # likewise. A batch is matched to within a group's radius, which in fewer is next to nothing
_FEWEST_ROWS = 30  # distinct ones. Fewer cannot tell noise from structure
NEW_KIND = 0.2, 0.5  # of `contrast`: between these, what the axes miss of a row makes it foreign
NOISE_REACH = 9  # times the variance of a row's noise along an axis, which it seldom exceeds
_SMALLEST_KIND = 4  # rows. Fewer agree by chance where noise has heavy tails
_OUTLIER = 10  # times the noise of the loud rows, in variance
_EVEN = 2  # the most that variances differ by, between rows or between columns
_PROBED_ROWS = 300  # give the share of neighbours that can be known to about 0.01


@dataclass(frozen=True, eq=False)
class Signal(RowStage):
    """Turns (n, D) rows into (n, k) denoised coordinates, along the directions that stand above the noise."""

    counts: Counts | None
    spectrum: Spectrum
    keys: np.ndarray  # (m, 4) by which the rows that the axes were fitted to are recognised
    mixture: Mixture | None  # None with batches. Drawn tight, one type in two batches would pass for two types
    loudest: float  # the noise level past which a row is an outlier
    contrast: float  # the variance of the signal or that of the noise, whichever is less
    noise_share: float  # of the rows' variance
    known_share: float  # of a row's nearest neighbours, that can be told through the noise
    held: np.ndarray  # the positions of the discrete columns, which keep their values when rows are denoised
    rates: Rates | None = None
    added: tuple[np.ndarray, ...] = ()  # (D, m) axes for a rare kind of row, or for one that an update brought

    @classmethod
    def fit(cls, rows: Matrix, counts: Counts | None, n_threads: int, *, has_batches: bool = False) -> "Signal | None":
        """None if the rows gain nothing by it."""
        rows, rng = _usable(rows), np.random.default_rng(0)  # the signal is of the rows, and must not follow a seed
        if rows.shape[0] < _FEWEST_ROWS:
            return None
        scaled = counts(rows := sparse.csr_array(rows)) if counts else rows
        if loses_by_signal(scaled, rng, n_threads) if counts else not gains_by_signal(rows, rng, n_threads):
            return None
        fewest = _AXES_FOR_BATCHES if has_batches else _FEWEST_AXES
        spectrum = Spectrum.fit(scaled, rng, n_threads, fewest_axes=fewest, least_noise=float(bool(counts)))
        scores, levels = spectrum.scores(scaled, True)
        if not spectrum.n_signal or (not counts and _is_smooth(spectrum, scores, levels, rng)):
            return None
        spreads = np.sqrt(spectrum.axis_noise)
        mixture = Mixture.fit(scores / spreads, levels, rng)
        moved = mixture(scores / spreads, levels)
        points, noise = spreads * moved, np.sqrt(levels)[:, None] * rng.normal(size=moved.shape)
        variance = float(points.var(axis=0).sum())
        with in_background(n_threads) as start:
            rates = counts and start(Rates.fit, points, counts.counts(rows), rng)
            whole = squared_distances_to(scaled, spectrum.centre, spectrum.weights).mean()
            return cls(
                counts,
                spectrum,
                _keys(spectrum, scaled),
                None if has_batches else mixture,
                _OUTLIER * float(np.quantile(levels, 0.95)),
                min(variance, spectrum.usual_residual),
                float(max(1 - variance / whole, 0)),
                # With noise added and removed again, the rows are another signal that could as well lie behind these.
                _shared_neighbors(points, spreads * mixture(moved + noise, levels)),
                np.zeros(0, int) if counts else stepped_columns(rows),
                rates.result() if rates else None,
            )

    def __call__(self, rows: Matrix) -> np.ndarray:
        parts = blocks(rows.shape[0], values_per_row(rows))
        scaled = (self._scaled(rows[part] if len(parts) > 1 else rows) for part in parts)
        return np.vstack([self._points(own, *self._scores(own)) for own in scaled])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """For counts, the rates of such rows at their usual depth."""
        if self.counts:
            return self.counts.as_given(self._usual_rates(rows))
        return self.spectrum.centre + self._in_columns(rows)

    def restore(self, rows: np.ndarray, given: Matrix) -> np.ndarray:
        if self.counts and self.rates:
            return self.counts.as_given(self.rates.own(self._usual_rates(rows), self.counts.counts(given)))
        restored = self.undo(rows)
        restored[:, self.held] = dense(given[:, self.held])
        if len(outliers := np.flatnonzero(self.along(np.zeros((given.shape[1], 0)), given)[:, -1] > self.loudest)):
            restored[outliers] = dense(given[outliers])
        return restored

    def removed(self, rows: Matrix) -> np.ndarray:
        """(n, k) the noise that is taken out within the axes."""
        scores, levels = self._scores(scaled := self._scaled(rows))
        return scores - self._points(scaled, scores, levels)[:, : scores.shape[1]]

    def noise(self, rows: Matrix) -> np.ndarray:
        """(n,) the standard deviation of each row's noise, on a typical column."""
        return self.usual_noise * np.sqrt(self._scores(self._scaled(rows))[1])

    @property
    def usual_noise(self) -> float:
        return float(np.sqrt(self.spectrum.column_noise.mean()))

    def surprise(self, rows: Matrix, *, with_points: bool) -> np.ndarray:
        """(n, 1) what the axes leave of each row, over what is usual, for counts at the row's own depth.

        The rows' signal may follow it, which takes little more work.
        """
        depths = self.counts.counts(rows).sum(axis=1) / self.counts.depth if self.counts and self.counts.depth else 1
        scores, levels = self._scores(scaled := self._scaled(rows))
        return np.column_stack([depths * levels, *([self._points(scaled, scores, levels)] if with_points else [])])

    def missed_axes(self, rows: Matrix, n_threads: int) -> np.ndarray:
        """(D, m) directions that the axes lack, and that some of these `rows` share."""
        return self.spectrum.missed_axes(self._scaled(_usable(rows)), self._all_axes, n_threads)

    def along(self, axes: np.ndarray, rows: Matrix) -> np.ndarray:
        """(n, m + 1) each row's scores on other `axes`, and then the level of the noise that is left."""
        scaled = self._scaled(rows)
        scores = self.spectrum.project(scaled, np.hstack([axes, *self.added]))
        return np.column_stack([scores[:, : axes.shape[1]], self._left(self._scores(scaled)[1], scores)])

    def foreignness(self, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(n,) from 0 to 1, for rows with these `scores` on missed axes."""
        beyond = np.maximum(scores**2 - NOISE_REACH * self.usual_noise**2 * levels[:, None], 0).sum(1)
        return np.interp(beyond / self.contrast, NEW_KIND, [0, 1])

    def widened(self, rows: Matrix, n_threads: int) -> "Signal":
        """With further axes, if some of these `rows` are of a kind that it lacks."""
        missed = self.missed_axes(rows, n_threads)
        *scores, levels = self.along(missed, _usable(rows)).T
        kept = [np.count_nonzero(self.foreignness(own[:, None], levels) > 1 / 2) >= _SMALLEST_KIND for own in scores]
        return replace(self, added=(*self.added, missed[:, kept])) if any(kept) else self

    @property
    def n_directions(self) -> int:
        return self.spectrum.n_signal + sum(axes.shape[1] for axes in self.added)

    @property
    def summary(self) -> str:
        count = self.n_directions
        share = "over 99%" if self.noise_share > 0.99 else f"{self.noise_share:.0%}"
        start = self.counts.summary if self.counts else "Each row and each column was weighed by its own noise."
        carry = "directions carry" if count > 1 else "direction carries"
        return f"{start} {count} {carry} signal, and {share} of the spread was noise."

    def fitted_attributes(self) -> dict[str, Any]:
        return {
            "noise_": self.usual_noise,
            "noise_model_": "counts" if self.counts else "uneven",
            "n_signal_": self.n_directions,
            "noise_share_": self.noise_share,
            "moved_share_": 1.0,
            "moved_distance_": float(np.sqrt(self.spectrum.usual_residual)),
            "denoising_summary_": self.summary,
        }

    def _points(self, scaled: Matrix, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        spreads = np.sqrt(self.spectrum.axis_noise)
        # Other rows are at 0 on the added axes, or the noise of new rows would part them from old ones.
        added = [self.spectrum.project(scaled, axes) for axes in self.added]
        gated = (own * self.foreignness(own, self._left(levels, own))[:, None] for own in added)
        if self.mixture:
            points = spreads * self.mixture(scores / spreads, levels)
        else:  # on axes of noise alone, loud rows would be a halo round quiet ones
            points = scores / np.where(np.arange(len(spreads)) < self.spectrum.n_signal, 1, np.sqrt(levels)[:, None])
        # An outlier must not vanish into a group. Its noise, as far as the axes see it, sends it as far out as it was.
        excess = np.maximum(1 - self.loudest / self._left(levels, np.hstack([scores[:, :0], *added])).clip(1), 0)
        reach = np.sqrt(excess * self.spectrum.usual_residual / self.spectrum.axis_noise.sum())
        return np.hstack([points + reach[:, None] * scores, *gated])

    def _left(self, levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Noise `levels`, once these further `scores` are known to be none."""
        return np.maximum(levels - squares(scores) / self.spectrum.usual_residual, 0)

    def _in_columns(self, points: np.ndarray) -> np.ndarray:
        return points @ self._all_axes.T / self.spectrum.weights

    def _usual_rates(self, points: np.ndarray) -> np.ndarray:
        assert self.counts and self.rates
        own, added = np.split(points, [self.spectrum.axes.shape[1]], axis=1)
        usual = self.rates.usual(own)
        if not self.added:
            return usual
        # The cells do not tell rows apart by the added axes.
        return self.counts.moved(usual, self._in_columns(np.hstack([0 * own, added])))

    @cached_property
    def _all_axes(self) -> np.ndarray:
        return np.hstack([self.spectrum.axes, *self.added])

    def _scaled(self, rows: Matrix) -> Matrix:
        return self.counts(sparse.csr_array(rows)) if self.counts else rows

    def _scores(self, scaled: Matrix) -> tuple[np.ndarray, np.ndarray]:
        return self.spectrum.scores(scaled, self._fitted_rows.find(_keys(self.spectrum, scaled)) >= 0)

    @cached_property
    def _fitted_rows(self) -> NearCopies:
        return NearCopies(self.keys)


def _usable(rows: Matrix) -> Matrix:
    """A copy of a row would pass for signal, and a row that is far out would set every column's noise."""
    kept = distinct_rows(rows)
    kept = kept[inliers(rows)[kept]]
    return rows if len(kept) == rows.shape[0] else rows[kept]


def _is_smooth(spectrum: Spectrum, scores: np.ndarray, levels: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the rows lie near a curve or a surface, under even noise. Its patches then remove more than a mixture."""
    low, high = np.quantile(levels, [0.1, 0.9])
    if high > _EVEN * low or _EVEN * np.quantile(spectrum.weights, 0.1) ** 2 < 1:
        return False
    projection = Manifold.fit(Sample.of(scores, rng), rng, noise_model="isotropic").projection
    return bool(projection and projection.patches)


def _keys(spectrum: Spectrum, rows: Matrix) -> np.ndarray:
    return spectrum.project(rows, key_directions(len(spectrum.centre))) / np.sqrt(spectrum.column_noise.sum())


def _shared_neighbors(points: np.ndarray, others: np.ndarray) -> float:
    """The share of a row's nearest neighbours that two versions of the same rows agree on."""
    asked, k = sample_rows(len(points), _PROBED_ROWS), min(N_NEIGHBORS, len(points) // 3)
    first, second = (ExactIndex(own).nearest(own[asked], k + 1)[:, 1:] for own in (points, others))
    return float((first[:, :, None] == second[:, None]).any(axis=2).mean())
