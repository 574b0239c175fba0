"""The signal in wide, noisy rows, as a stage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import NearCopies, distinct_rows, key_directions
from uncrumple._arrays.pca import inliers
from uncrumple._arrays.rows import Matrix, sample_rows, squared_distances_to, squares
from uncrumple._data.counts import Counts
from uncrumple._data.stage import RowStage
from uncrumple._denoise.held_out import gains_by_signal
from uncrumple._denoise.mixture import Mixture
from uncrumple._denoise.rates import Rates
from uncrumple._denoise.spectrum import Spectrum
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex

_FEWEST_ROWS = 30  # distinct ones. Fewer cannot tell noise from structure
NEW_KIND = 0.2, 0.5  # of the variance of the signal: between these, what the axes miss of a row makes it foreign
_PROBED_ROWS = 300  # give the share of neighbours that can be known to about 0.01


@dataclass(frozen=True, eq=False)
class Signal(RowStage):
    """Turns (n, D) rows into (n, k) denoised coordinates, along the directions that stand above the noise."""

    counts: Counts | None
    spectrum: Spectrum
    keys: np.ndarray  # (m, 4) by which the rows that the axes were fitted to are recognised
    mixture: Mixture
    loudest: float  # of those rows' noise levels
    variance: float  # of the signal, over all its directions
    noise_share: float  # of the rows' variance
    known_share: float  # of a row's nearest neighbours, that can be told through the noise
    rates: Rates | None = None
    added: tuple[np.ndarray, ...] = ()  # (D, m) the axes of each update that brought a new kind of row

    @classmethod
    def fit(cls, rows: Matrix, counts: Counts | None, n_threads: int) -> "Signal | None":
        """None if the rows gain nothing by it. Of `counts` that is not asked, as their noise is certain."""
        rows, rng = _usable(rows), np.random.default_rng(0)  # the signal is of the rows, and must not follow a seed
        if rows.shape[0] < _FEWEST_ROWS or not (counts or gains_by_signal(rows, rng, n_threads)):
            return None
        scaled = counts(rows) if counts else rows
        spectrum = Spectrum.fit(scaled, rng, n_threads, least_noise=float(bool(counts)))
        if not spectrum.n_signal:
            return None
        scores, levels = spectrum.scores(scaled, True)
        spreads = np.sqrt(spectrum.axis_noise)
        mixture = Mixture.fit(scores / spreads, levels, rng)
        moved = mixture(scores / spreads, levels)
        # With noise added and removed again, the rows are another signal that could as well lie behind these.
        other = mixture(moved + np.sqrt(levels)[:, None] * rng.normal(size=moved.shape), levels)
        points = spreads * moved
        variance = float(points.var(axis=0).sum())
        return cls(
            counts,
            spectrum,
            _keys(spectrum, scaled),
            mixture,
            float(levels.max()),
            variance,
            float(max(1 - variance / squared_distances_to(scaled, spectrum.centre, spectrum.weights).mean(), 0)),
            _shared_neighbors(points, spreads * other),
            Rates.fit(points, counts.counts(rows), rng) if counts else None,
        )

    def __call__(self, rows: Matrix) -> np.ndarray:
        scores, levels = self._scores(scaled := self._scaled(rows))
        spreads = np.sqrt(self.spectrum.axis_noise)
        added = (self.spectrum.project(scaled, axes) for axes in self.added)
        return np.hstack([spreads * self.mixture(scores / spreads, levels), *map(self._if_foreign, added)])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """For counts, the rates of such rows at their usual depth."""
        if self.counts:
            return self.counts.as_given(self._usual_rates(rows))
        return self.spectrum.centre + self._in_columns(rows)

    def restore(self, rows: np.ndarray, given: Matrix) -> np.ndarray:
        if not (self.counts and self.rates):
            return self.undo(rows)
        return self.counts.as_given(self.rates.own(self._usual_rates(rows), self.counts.counts(given)))

    def removed(self, rows: Matrix) -> np.ndarray:
        """(n, k) the noise that is taken out within the axes."""
        scores = self._scores(self._scaled(rows))[0]
        return scores - self(rows)[:, : scores.shape[1]]

    def noise(self, rows: Matrix) -> np.ndarray:
        """(n,) the standard deviation of each row's noise, on a typical column."""
        return self.usual_noise * np.sqrt(self._scores(self._scaled(rows))[1])

    @property
    def usual_noise(self) -> float:
        return float(np.sqrt(self.spectrum.column_noise.mean()))

    def missed_axes(self, rows: Matrix, n_threads: int) -> np.ndarray:
        """(D, m) directions that the fit lacks, and that some of these new `rows` share."""
        return self.spectrum.missed_axes(self._scaled(_usable(rows)), self._all_axes, n_threads)

    def unexplained(self, missed: np.ndarray, rows: Matrix) -> np.ndarray:
        """(n, m + 1) each row's scores on the `missed` axes, and the length of its noise beyond any fitted row's."""
        scaled, total = self._scaled(rows), self.spectrum.column_noise.sum()
        excess = (self._scores(scaled)[1] - self.loudest) * total
        excess -= sum(squares(self.spectrum.project(scaled, axes)) for axes in (*self.added, missed))
        return np.column_stack([self.spectrum.project(scaled, missed), np.sqrt(np.maximum(excess, 0))])

    def foreignness(self, unexplained: np.ndarray) -> np.ndarray:
        """(n,) from 0 to 1."""
        return np.interp(squares(unexplained) / self.variance, NEW_KIND, [0, 1])

    def widened(self, rows: Matrix, n_threads: int) -> "Signal":
        """With further axes, if some of these new `rows` are of a kind that the fit lacks."""
        missed = self.missed_axes(rows, n_threads)
        is_new = np.count_nonzero(self.foreignness(self.spectrum.project(self._scaled(rows), missed)) == 1) > 1
        return replace(self, added=(*self.added, missed)) if is_new else self

    @property
    def summary(self) -> str:
        count = self.spectrum.n_signal
        share = "over 99%" if self.noise_share > 0.99 else f"{self.noise_share:.0%}"
        start = self.counts.summary if self.counts else "Each row and each column was weighed by its own noise."
        carry = "directions carry" if count > 1 else "direction carries"
        return f"{start} {count} {carry} signal, and {share} of the spread was noise."

    def fitted_attributes(self) -> dict[str, Any]:
        return {
            "noise_": self.usual_noise,
            "noise_model_": "counts" if self.counts else "uneven",
            "n_signal_": self.spectrum.n_signal,
            "noise_share_": self.noise_share,
            "moved_share_": 1.0,
            "moved_distance_": float(np.sqrt(self.spectrum.usual_residual)),
            "denoising_summary_": self.summary,
        }

    def _if_foreign(self, scores: np.ndarray) -> np.ndarray:
        """Old rows are at 0 on added axes, so new rows of their kinds must be too."""
        return scores * self.foreignness(scores)[:, None]

    def _in_columns(self, points: np.ndarray) -> np.ndarray:
        return points @ self._all_axes.T / self.spectrum.weights

    def _usual_rates(self, points: np.ndarray) -> np.ndarray:
        assert self.counts and self.rates
        usual, places = self.rates.usual(points[:, : self.spectrum.axes.shape[1]])
        # The pooled rows seldom lie evenly round a row. The axes say what the difference amounts to.
        offsets = points - np.pad(places, [(0, 0), (0, points.shape[1] - places.shape[1])])
        depths = usual.sum(1, keepdims=True) / self.counts.depth if self.counts.depth else 1
        return np.maximum(usual + depths * self.counts.spread * self._in_columns(offsets), usual / 2)

    @cached_property
    def _all_axes(self) -> np.ndarray:
        return np.hstack([self.spectrum.axes, *self.added])

    def _scaled(self, rows: Matrix) -> Matrix:
        return self.counts(rows) if self.counts else rows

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


def _keys(spectrum: Spectrum, rows: Matrix) -> np.ndarray:
    return spectrum.project(rows, key_directions(len(spectrum.centre))) / np.sqrt(spectrum.column_noise.sum())


def _shared_neighbors(points: np.ndarray, others: np.ndarray) -> float:
    """The share of a row's nearest neighbours that two versions of the same rows agree on."""
    asked, k = sample_rows(len(points), _PROBED_ROWS), min(N_NEIGHBORS, len(points) // 3)
    first, second = (ExactIndex(own).nearest(own[asked], k + 1)[:, 1:] for own in (points, others))
    return float((first[:, :, None] == second[:, None]).any(axis=2).mean())
