"""Choosing the coordinates in which the noise is even, and probing the data in them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from uncrumple._arrays.rows import squares
from uncrumple._arrays.sample import Sample
from uncrumple._denoise.noise import MAJORITY, NoiseField
from uncrumple._denoise.probes import FEWEST_ROWS, MAX_DIM, Probes, rough_dim
from uncrumple._denoise.significance import LEVEL
from uncrumple._denoise.subspace import Subspace
from uncrumple._denoise.whitening import Whitening, from_neighborhoods, from_normals

NOISE_MODELS = ("auto", "isotropic", "correlated", "counts")

_FILLED_COLUMNS = 16  # a manifold may fill up to so many axes. With more, whitening must leave most as pure noise
_MOST_PROBES = 0.7
_PILOT_PROBES = 8  # if most probes would find an even sheet, two of so many do in all but 1 case in 700
_ONE_LEVEL = 0.7  # the readings' scatter under even noise stays below this, even on a tightly bent sheet
_EXPLAINED = 0.5  # of the readings' differences, by the direction that they face, before whitening is tried


@dataclass(frozen=True, eq=False)
class NoiseModel:
    name: str
    subspace: Subspace
    signal: np.ndarray  # (n, n_signal) the sample in the subspace
    probes: Probes | None  # None where there are too few rows or columns

    @classmethod
    def fit(
        cls,
        sample: Sample,
        name: str,
        dim: int | None,
        n_circles: int,
        n_held: int,
        rng: np.random.Generator,
        *,
        is_vouched: bool,
    ) -> "NoiseModel":
        """Fit the model `name`, one of NOISE_MODELS. "correlated" is isotropic where it cannot be estimated.

        Noise cannot move a row off `n_circles` angles' circles, nor along `n_held` discrete columns.
        """
        points = sample.points
        n_continuous = len(sample.pca.centre) - n_held
        span = Subspace.spanning(points)
        n_outside = len(sample.pca.centre) - span.n_signal if span.n_signal == points.shape[1] else 0

        def probed(name: str, subspace: Subspace, count: int = 0) -> NoiseModel:
            signal = subspace.signal(points)
            n_free = min(subspace.n_signal, len(sample.pca.centre) - n_circles)
            dims = np.array([dim] if dim else range(1, MAX_DIM + 1))
            # Rows that share a discrete column's value are exactly flat, which says nothing of a manifold.
            dims = dims[dims < min(n_free, n_continuous)]
            has_room = len(signal) >= FEWEST_ROWS and len(dims)
            probes = Probes.read(signal, dims, n_free, rng, is_vouched=is_vouched, count=count) if has_room else None
            return cls(name, subspace, signal, probes)

        def narrowed(whole: Subspace, narrow: Subspace) -> Subspace:
            return narrow.with_faint_axes(points, sample.residual, rng) if narrow.n_signal >= (dim or 1) else whole

        if name == "counts":
            return probed(name, narrowed(span, span.above_noise(points, 1 / sample.pca.scale, n_outside)))
        if n_continuous <= 1:
            return probed("isotropic", span)
        plain = probed("isotropic", narrowed(span, span.without_noise_axes(points, sample.residual, n_outside)))
        has_discrete = n_continuous < span.n_signal  # whitening would stretch their steps without limit
        if name == "isotropic" or span.n_signal == 1 or (name == "auto" and (has_discrete or plain._is_even())):
            return plain
        found = plain._whitening(span, points, rng, insist=name == "correlated")
        if found is None or (name == "auto" and not plain._could_gain_by(found)):
            return plain
        whole = span.whitened(points, found.matrix)
        subspace = narrowed(whole, whole.without_noise_axes(points, np.zeros(len(points)), 0, found.n_rows))
        if subspace.noise and _has_sheets(points @ subspace.forward[:, subspace.n_signal :], rng):
            subspace = whole  # part of the manifold has been mistaken for noise, and shrunk to its size
        if name == "auto" and subspace.n_signal > _FILLED_COLUMNS and not subspace.noise:
            return plain
        if name == "auto" and probed("correlated", subspace, _PILOT_PROBES)._even_share <= 1 / _PILOT_PROBES:
            return plain
        whitened = probed("correlated", subspace)
        return whitened if name == "correlated" or whitened._explains_more_than(plain) else plain

    @property
    def smoothness(self) -> float:
        return self.probes.smoothness if self.probes else 0.0

    def gains(self) -> np.ndarray:
        """Wiener's gain for each axis of the signal, or 1 where a few rows lie too far out for a Gaussian axis."""
        squared = self.signal**2 + 1e-100
        is_gaussian = squared.max(0) < squared.mean(0) * chdtri(1, LEVEL / len(squared))
        return np.maximum(1 - is_gaussian * self.subspace.noise**2 / squared.mean(0), 0)

    def dimension(self, rng: np.random.Generator) -> int:
        """The commonest dimension among the sheets, or a rough one where there are few."""
        if self.probes and self.probes.is_flat.mean() >= MAJORITY and self.probes.smoothness > 0:
            return int(np.bincount(self.probes.dim[self.probes.is_flat]).argmax())
        return self.subspace.n_signal if self.subspace.noise and self.smoothness else rough_dim(self.signal, rng)

    def field(self, given: float | None, dim: int) -> NoiseField | None:
        """The noise in the signal's axes. Its standard deviation may be `given`."""
        if not self.probes:
            return None
        if given:
            return NoiseField.vouched(self.probes, given**2, min(dim, self.probes.n_free - 1))
        if self.name == "counts" or (self.name == "isotropic" and self.subspace.noise):
            return NoiseField.known(self.probes, self.subspace.noise**2)
        # Whitening sharpens bends, which would pass for detail. That one covariance fits everywhere outweighs them.
        is_confirmed = self.name == "correlated" and self._scatter < _ONE_LEVEL
        return NoiseField.estimate(self.probes, len(self.signal), is_confirmed=is_confirmed)

    def level(self, field: NoiseField | None) -> float:
        """The RMS over the columns of the noise's standard deviation."""
        if not field or not field.variance.any():
            return self.subspace.noise
        levels = np.full(len(self.subspace.backward), self.subspace.noise or field.typical)
        levels[: self.subspace.n_signal] = field.typical
        return float(np.sqrt(np.average(levels**2, weights=squares(self.subspace.backward))))

    def reason(self) -> str:
        """Why nothing moves, as a key for `Findings`."""
        if len(self.signal) < FEWEST_ROWS:
            return "few rows"
        if self.name == "counts":
            return "unrelated"
        if not self.probes and not self.subspace.noise:
            return "no room"
        return "no sheet" if self.smoothness < MAJORITY else "detail"

    def _whitening(
        self, span: Subspace, points: np.ndarray, rng: np.random.Generator, *, insist: bool
    ) -> Whitening | None:
        """From the probes, where they found sheets with one normal, and otherwise from local covariances."""
        if self.probes and self.subspace is span:
            usable = self.probes.is_even & (self.probes.dim == span.n_signal - 1)
            if usable.mean() > _MOST_PROBES:
                found, explained = from_normals(self.probes.normals[usable], self.probes.variance[usable])
                return found if insist or explained > _EXPLAINED else None
        return from_neighborhoods(span.signal(points), rng)

    @property
    def _even_share(self) -> float:
        return float(self.probes.is_even.mean()) if self.probes else 0.0

    @property
    def _scatter(self) -> float:
        return self.probes.scatter if self.probes else np.inf

    def _is_even(self) -> bool:
        return self.subspace.noise > 0 or (self._even_share > _MOST_PROBES and self._scatter < _ONE_LEVEL)

    def _could_gain_by(self, whitening: Whitening) -> bool:
        """Where there are even sheets, whitening narrows their readings by no more than it stretches variances."""
        least_scatter = self._scatter - 2 * np.log(np.linalg.cond(whitening.matrix))
        return self._even_share < MAJORITY or bool(least_scatter < min(_ONE_LEVEL, self._scatter / 2))

    def _explains_more_than(self, other: "NoiseModel") -> bool:
        """Only sheets are evidence: some whitening makes any Gaussian cloud look like signal and noise."""
        if self._even_share < _MOST_PROBES:
            return False
        return other._even_share < MAJORITY or self._scatter < min(_ONE_LEVEL, other._scatter / 2)


def _has_sheets(points: np.ndarray, rng: np.random.Generator) -> bool:
    dims = np.arange(1, min(MAX_DIM + 1, points.shape[1]))
    return len(dims) > 0 and Probes.read(points, dims, points.shape[1], rng, is_vouched=True).is_flat.mean() > MAJORITY
