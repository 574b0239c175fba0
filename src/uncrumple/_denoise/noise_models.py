"""Choosing the coordinates in which the noise is even, and probing the data in them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uncrumple._arrays.pca import Sample
from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._denoise.noise import MAJORITY, NoiseField
from uncrumple._denoise.probes import FEWEST_ROWS, MAX_DIM, Probes, rough_dim
from uncrumple._denoise.subspace import Subspace
from uncrumple._neighbors.index import ExactIndex

_ROUNDS = 5  # both estimates have stopped changing by then
_NEIGHBORS = 60  # or twice the columns, so that a local covariance can be inverted
_FEWEST_NEIGHBORHOODS = 4  # that share no row
_MOST_ROWS = 20_000
_MOST_PLACES = 256
_CELLS = 2048  # places times columns: wide neighbourhoods hold more rows each
_REUSE = 4  # neighbourhoods overlap, and an inverse is noisier than a covariance: so many rows count as one
_RIDGE = 1e-3  # of a local covariance's mean variance, for columns that are constant in a neighbourhood
_BULK_RATIO = 3.0  # whitened axes of pure noise have variances within this factor of the median
_WIDE = 16  # columns, beyond which the noise on all of them outweighs the distances along the manifold
_PRIOR_WEIGHT = 0.1  # of even noise, against one reading: it decides the directions that no sheet faces
_WIDEST_RATIO = 1000  # of a reading to the median. Beyond, it is an exact plane or no sheet, and would swamp the rest
_LEAST_QUANTILE = 0.02  # of the readings: no direction is taken to be quieter

NOISE_MODELS = ("auto", "isotropic", "correlated", "counts")

_FILLED_COLUMNS = 16  # a manifold may fill up to so many axes. With more, whitening must leave most as pure noise
_MOST_PROBES = 0.7
_PILOT_PROBES = 8  # if most probes would find an even sheet, two of so many do in all but 1 case in 700
_ONE_LEVEL = 0.7  # the readings' scatter under even noise stays below this, even on a tightly bent sheet
_WIDEST_NOISE = 1 / 3  # of the variance along the data's widest axis. A wider direction is a variable of its own
_EXPLAINED = 0.5  # of the readings' differences, by the direction that they face, before whitening is tried


class Whitening(NamedTuple):
    matrix: np.ndarray  # (W, W): ``points @ matrix`` has even noise
    n_rows: int  # the sample size that the estimate is worth


def from_neighborhoods(points: np.ndarray, rng: np.random.Generator) -> Whitening | None:
    """The harmonic mean of local covariances among `points` (n, W). None if there are too few rows.

    A local covariance is the noise's plus a few tangent directions. These turn from place to place, and the harmonic
    mean follows the smallest values, so the noise's is left.
    """
    points = points[sample_rows(len(points), _MOST_ROWS, rng)]
    n, width = points.shape
    k = max(_NEIGHBORS, 2 * width)
    if n < _FEWEST_NEIGHBORHOODS * k:
        return None
    count = min(_MOST_PLACES, _CELLS // width)
    matrix, covariance = np.eye(width), np.cov(points, rowvar=False)
    for done in range(_ROUNDS):
        guides = points @ (_without_bulk(matrix, covariance) if done else matrix)
        members = points[ExactIndex(guides).nearest(guides[sample_rows(n, count, rng)], k)] @ matrix
        members -= members.mean(1, keepdims=True)
        local = members.swapaxes(1, 2) @ members
        local += (_RIDGE * np.einsum("aii->a", local) / width + 1e-100)[:, None, None] * np.eye(width)
        precisions = np.linalg.inv(local)
        # Each place counts the same, however dense it is.
        precision = (precisions / np.einsum("aii->a", precisions)[:, None, None]).mean(0)
        matrix = matrix @ np.linalg.cholesky(width * precision)
    return Whitening(matrix, count * k // _REUSE)


def _without_bulk(matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A rough whitening `matrix` of wide rows, onto the axes that stand out. Neighbours there are true ones."""
    if len(matrix) <= _WIDE:
        return matrix
    variances, axes = np.linalg.eigh(matrix.T @ covariance @ matrix)
    stands_out = variances > _BULK_RATIO * np.median(variances)
    return matrix @ axes[:, stands_out] if stands_out.any() else matrix


def from_normals(normals: np.ndarray, variances: np.ndarray) -> tuple[Whitening, float]:
    """The covariance C for which ``n @ C @ n`` best gives the `variances` (m,) read along `normals` (m, W).

    Also returns the share of the log variances' spread that it explains.
    """
    m, width = normals.shape
    design = (normals[:, :, None] * normals[:, None]).reshape(m, -1)
    relative = np.clip(variances / np.median(variances), 1 / _WIDEST_RATIO, _WIDEST_RATIO)
    least = np.quantile(relative, _LEAST_QUANTILE)
    predicted = np.ones(m)
    for _ in range(_ROUNDS):
        # A reading's error grows with its size. A wild one, from an edge or from clutter, counts for less.
        weighted = design.T / (predicted * np.maximum(predicted, relative))
        gram = weighted @ design + _PRIOR_WEIGHT * np.eye(width**2)
        covariance = np.eye(width) + np.linalg.solve(gram, weighted @ (relative - 1)).reshape(width, width)
        predicted = np.maximum(design @ covariance.ravel(), least)
    values, axes = np.linalg.eigh(covariance)
    explained = 1 - np.log(relative / predicted).var() / (np.log(relative).var() + 1e-12)
    return Whitening(axes / np.sqrt(np.maximum(values, least)), m), float(explained)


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
        return whitened if name == "correlated" or whitened._explains_more_than(plain, points.var(0).max()) else plain

    @property
    def smoothness(self) -> float:
        return self.probes.smoothness if self.probes else 0.0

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
        if self.name == "isotropic" and self.subspace.noise:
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

    def _explains_more_than(self, other: "NoiseModel", widest: float) -> bool:
        """Only sheets are evidence: some whitening makes any Gaussian cloud look like signal and noise.

        Where a few columns form a sheet, some whitening also makes noise of all the others, however wide they are.
        """
        if not self.probes or self._even_share < _MOST_PROBES:
            return False
        variance = max(np.median(self.probes.variance[self.probes.is_even]), self.subspace.noise**2)
        if variance * np.linalg.norm(self.subspace.backward, 2) ** 2 > _WIDEST_NOISE * widest:
            return False
        return other._even_share < MAJORITY or self._scatter < min(_ONE_LEVEL, other._scatter / 2)


def _has_sheets(points: np.ndarray, rng: np.random.Generator) -> bool:
    dims = np.arange(1, min(MAX_DIM + 1, points.shape[1]))
    return len(dims) > 0 and Probes.read(points, dims, points.shape[1], rng, is_vouched=True).is_flat.mean() > MAJORITY
