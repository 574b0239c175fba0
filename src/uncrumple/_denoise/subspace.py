"""Coordinates in which the noise is even, and the leading ones that hold all the signal."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri, ndtri

from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._denoise.probes import POINTS_PER_AXIS
from uncrumple._neighbors.index import ExactIndex

_ROUNDING = 1e-12  # of the largest variance: an axis with less holds nothing
_EDGE_SLACK = 1.1  # the largest noise eigenvalue strays this far past the Marchenko-Pastur edge in small samples
_FEWEST_NOISE_AXES = 4  # fewer cannot show that they are alike; they must also be half of all axes
_FEWEST_VALUES = 4000  # rows times noise axes: in a smaller table, quite different variances pass for equal
_CELLS = 32  # enough to follow a curve's first ten harmonics
_LENGTH_QUANTILES = np.array([0.15, 0.5, 0.85])
_LENGTH_SLACK = 1.3  # the power by which lengths may spread more than chi-squared ones


@dataclass(frozen=True, eq=False)
class Subspace:
    """``points @ forward`` has even noise, and signal only in its first `n_signal` columns."""

    forward: np.ndarray  # (W, R)
    backward: np.ndarray  # (R, W)
    n_signal: int
    noise: float = 0.0  # of the other columns; 0 where none was shown to be noise
    n_outside: int = 0  # further axes of the same noise, which the principal components leave out
    reach: float | None = None  # the length of a row's other columns beyond which they are not noise

    @classmethod
    def spanning(cls, points: np.ndarray) -> "Subspace":
        """The axes along which principal coordinates `points` (n, W) vary at all."""
        variances = squares(points.T)
        rank = max(1, int((variances > _ROUNDING * variances.max()).sum()))
        forward = np.eye(points.shape[1], rank)
        return cls(forward, forward.T.copy(), rank)

    def signal(self, points: np.ndarray) -> np.ndarray:
        return points @ self.forward[:, : self.n_signal]

    def without_noise_axes(
        self, points: np.ndarray, residual: np.ndarray, n_outside: int, n_effective: int | None = None
    ) -> "Subspace":
        """Set the trailing axes apart, if they and `n_outside` more with squared lengths `residual` are even noise.

        Under that null their eigenvalues are below the Marchenko-Pastur edge, and rows have chi-squared lengths.
        """
        coordinates = points @ self.forward
        n, width = coordinates.shape
        n_axes = width + n_outside
        variances = (coordinates**2).mean(0)
        for kept in range(1, min(width, n // POINTS_PER_AXIS, n_axes - max(_FEWEST_NOISE_AXES, n_axes // 2) + 1)):
            freedom = n_axes - kept
            level = (variances[kept:].sum() + residual.mean()) / freedom
            edge = _edge(level, freedom, min(n, n_effective or n))
            if variances[kept] <= edge < variances[kept - 1]:
                if n * freedom < _FEWEST_VALUES:
                    break
                low, middle, high = np.quantile(squares(coordinates[:, kept:]) + residual, _LENGTH_QUANTILES)
                expected = chdtri(freedom, 1 - _LENGTH_QUANTILES)
                if high >= low * (expected[2] / expected[0]) ** _LENGTH_SLACK:
                    break
                noise = float(np.sqrt(middle / expected[1]))
                return replace(self, n_signal=kept, noise=noise, n_outside=n_outside)
        return self

    def with_faint_axes(self, points: np.ndarray, residual: np.ndarray, rng: np.random.Generator) -> "Subspace":
        """Take back trailing axes that are too faint to stand out, but that similar rows share, and set the reach.

        Null: the trailing axes are noise. Their means over cells of the signal are then noise too, and the longest
        rows point every way, where those of a rare group would point one way.
        """
        if not self.noise:
            return self
        signal, trailing = np.split(points @ self.forward, [self.n_signal], axis=1)
        seeds = sample_rows(len(points), _CELLS, rng)
        cells = ExactIndex(signal[seeds]).nearest(signal, 1)[:, 0]
        sums = np.zeros((len(seeds), trailing.shape[1]))
        np.add.at(sums, cells, trailing)
        scores = sums / np.sqrt(np.maximum(np.bincount(cells, minlength=len(seeds)), 1))[:, None]
        found = self._with_axes_of(scores, max(self.noise**2, (trailing**2).sum() / max(trailing.size, 1)))

        trailing = points @ found.forward[:, found.n_signal :]
        longest = trailing[np.argsort(squares(trailing))[-_CELLS:]]
        found = found._with_axes_of(longest / np.sqrt(squares(longest) + 1e-300)[:, None], 1 / max(longest.shape[1], 1))

        middle, high = np.quantile(found._lengths(points @ found.forward, residual), _LENGTH_QUANTILES[1:])
        farthest = ndtri(1 - 0.5 / len(points))  # in standard deviations, of so many draws of noise
        return replace(found, reach=float(middle + (high - middle) * farthest / ndtri(_LENGTH_QUANTILES[2])))

    def _with_axes_of(self, scores: np.ndarray, level: float) -> "Subspace":
        """Add to the signal the trailing directions in which `scores` vary more than noise of the variance `level`."""
        variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
        found = int((variances > _edge(level, scores.shape[1], len(scores))).sum())
        turn = block_diag(np.eye(self.n_signal), axes[:, ::-1])
        return replace(
            self, forward=self.forward @ turn, backward=turn.T @ self.backward, n_signal=self.n_signal + found
        )

    def whitened(self, points: np.ndarray, whitening: np.ndarray) -> "Subspace":
        """Apply `whitening` (R, R), and turn to the principal axes of the result. The noise keeps its RMS size."""
        covariance = np.cov(points @ self.forward @ whitening, rowvar=False)
        whitening = whitening @ np.linalg.eigh(covariance)[1][:, ::-1]
        inverse = np.linalg.inv(whitening)
        size = np.sqrt((inverse**2).sum() / len(inverse))
        return Subspace(self.forward @ whitening * size, inverse / size @ self.backward, len(inverse))

    def dropped(self, coordinates: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """(n,) share of each row's trailing axes to drop: all of it, unless it is too long to be noise."""
        if not self.noise or self.reach is None:
            return np.full(len(coordinates), float(self.noise > 0))
        return np.clip(1 - (self._lengths(coordinates, residual) - self.reach) / (2 * self.noise), 0, 1)

    def _lengths(self, coordinates: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return np.sqrt(squares(coordinates[:, self.n_signal :]) + residual * (self.n_outside > 0))


def _edge(variance: float, n_axes: int, n_rows: int) -> float:
    """The largest eigenvalue that `n_axes` of even noise show in `n_rows` (Marchenko and Pastur)."""
    return _EDGE_SLACK * variance * (1 + np.sqrt(n_axes / n_rows)) ** 2
