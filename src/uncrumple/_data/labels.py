"""Labels as a stage: what the other labelled rows predict for a row is appended to it as columns.

No row sees its own label, so the map shows only what the data can predict, and unseen rows separate as fitted ones do.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from uncrumple._arrays.duplicates import SAME_ROW, NearCopies, key_directions
from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, blocks, in_threads, runs, sample_rows, squares
from uncrumple._data.grouping import one_per_row, rows_by_group, stratified_rows
from uncrumple._data.stage import RowStage

MAX_CLASSES = 1000  # each becomes a column
_MAX_WHOLE_FLOAT_CLASSES = 200  # pandas makes floats of classes with gaps; with more values, they are measurements
_FITTED_ROWS = 10_000
_LEAST_ROWS_PER_CLASS = 20

_LANDMARKS = 1000
_BLOCK_ROWS = 750
_TRIAL_ROWS = 1500  # the kernel's width is chosen on a smaller fit
_TRIAL_LANDMARKS = 300
_SHARPNESSES = 0.25 * 2.0 ** np.arange(10)  # over the mean squared radius
_PENALTIES = 10.0 ** np.arange(-3, 2.5, 0.5)
_FAR = 40  # the kernel's exponent stops here, since products of denormal numbers are slow
_JITTER = 1e-6  # keeps the kernel matrix positive definite, and is far below the least penalty
_PAST_THE_BEST = 1.1  # an error this many times the least so far is no chance rise

# Standard errors, as if rows were independent. Each pair of rows predicts both ways, which doubles the true variance,
# so this is 3.5 of the true ones. Under 1% of meaningless labels pass, though the kernel is chosen to suit them.
_BEYOND_CHANCE = 5
_FULL_WEIGHT = 6.0  # the labels' RMS radius over the data's at supervision=1, where the data only breaks ties
# A column that was learnt from this many rows counts half in squared distances. At full weight, four labels for each
# of 77 classes drew a worse map than no labels did.
_HALF_TRUSTED_ROWS = 10
_LOG_GAINS = (-5.0, 5.0)


@dataclass(frozen=True, eq=False)
class Targets:
    """The labelled rows to learn from."""

    rows: np.ndarray  # (m,) rising
    values: np.ndarray  # (m, C) one column of 0 and 1 for each class, or standardised numbers
    are_classes: bool

    @classmethod
    def of(cls, y: Any, n_rows: int, rng: np.random.Generator) -> "Targets":
        if y is None:
            raise ValueError("supervision requires y to be passed, but the target y is None. Call fit(X, y).")
        numbers = _as_numbers(y, n_rows)
        if numbers is not None:
            return cls._of_numbers(numbers, rng)
        codes, classes = _learnable_classes(one_per_row(y, n_rows, "y"))
        rows = np.flatnonzero(codes >= 0)
        rows = rows[stratified_rows(codes[rows], _FITTED_ROWS, _LEAST_ROWS_PER_CLASS, rng)]
        return cls(rows, np.eye(len(classes))[codes[rows]], are_classes=True)

    @classmethod
    def _of_numbers(cls, numbers: np.ndarray, rng: np.random.Generator) -> "Targets":
        if np.isinf(numbers).any():
            raise ValueError("y holds infinite values. Mark a missing value with NaN.")
        known = np.ma.masked_invalid(numbers)
        varying = known.ptp(axis=0).filled(0) > 0
        if not varying.any():
            raise ValueError("y has only one value, or none, so it cannot shape the map.")
        known = known[:, varying]
        rows = np.flatnonzero(known.count(axis=1))
        rows = rows[stratified_rows(np.zeros(len(rows), int), _FITTED_ROWS, 0, rng)]
        return cls(rows, ((known[rows] - known.mean(axis=0)) / known.std(axis=0)).filled(0), are_classes=False)


def _as_numbers(y: Any, n_rows: int) -> np.ndarray | None:
    """`y` as (n_rows, C) floats, or None if it holds classes."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return None
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        columns = [one_per_row(column, n_rows, "y") for column in np.asarray(y).T]
        if any(pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer") for column in columns):
            raise ValueError("A y of several columns must hold numbers. Give classes as one column.")
        return np.column_stack([_floats(column) for column in columns])
    values = one_per_row(y, n_rows, "y")
    if pd.api.types.infer_dtype(values) not in ("floating", "mixed-integer-float"):
        return None
    numbers = _floats(values)
    known = numbers[~np.isnan(numbers)]
    are_whole = np.isfinite(known).all() and (known == known.round()).all()
    are_few = len(np.unique(known)) <= min(_MAX_WHOLE_FLOAT_CLASSES, len(known) / 2)
    return None if np.ndim(y) == 1 and are_whole and are_few else numbers[:, None]


def _floats(values: np.ndarray) -> np.ndarray:
    return np.where(pd.isna(values), np.nan, values).astype(np.float64)


def class_codes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, or -1 where it has none, and the classes."""
    return pd.factorize(pd.Series(values, dtype=object).mask(lambda column: column.isin([-1, "-1"])))


def _learnable_classes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, classes = class_codes(values)
    if len(classes) < 2:
        found = f"only one class, {classes[0]}" if len(classes) else "no label that is not missing"
        raise ValueError(f"y has {found}. supervision needs at least two classes.")
    if len(classes) > MAX_CLASSES or np.bincount(codes[codes >= 0]).max() == 1:
        raise ValueError(
            f"y has {len(classes):,} classes in {(codes >= 0).sum():,} labelled rows. supervision needs at most "
            f"{MAX_CLASSES:,} classes, with several rows each. If y is a measurement, give it as floats."
        )
    return codes, classes


@dataclass(frozen=True, eq=False)
class KernelRidge:
    landmarks: np.ndarray  # (m, W)
    sharpness: float  # the kernel is exp(-sharpness * squared distance)
    weights: np.ndarray  # (m, C)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return _kernel(points, self.landmarks, self.sharpness) @ self.weights


def fit_ridge(
    points: np.ndarray, values: np.ndarray, folds: np.ndarray | None, rng: np.random.Generator, n_threads: int = 1
) -> tuple[KernelRidge, np.ndarray]:
    """The regression of centred `values` (n, C) on `points` (n, W) of RMS radius 1, and held-out predictions (n, C).

    Each row is predicted without its own value or, given `folds` (n,), without any of its fold's.
    """
    trial = sample_rows(len(points), _TRIAL_ROWS, rng)
    landmarks = points[trial[sample_rows(len(trial), _TRIAL_LANDMARKS, rng)]]
    best = _Spectrum(points[trial], values[trial], landmarks, _SHARPNESSES[0], n_threads)
    for sharpness in _SHARPNESSES[1:]:
        sharper = _Spectrum(points[trial], values[trial], landmarks, sharpness, n_threads)
        if sharper.error > _PAST_THE_BEST * best.error:
            break
        best = min(best, sharper, key=lambda spectrum: spectrum.error)
    landmarks = points[sample_rows(len(points), _LANDMARKS, rng)]
    best = _Spectrum(points, values, landmarks, best.sharpness, n_threads)
    residuals = best.row_residuals(np.array([best.penalty]))[:, 0] if folds is None else best.fold_residuals(folds)
    return KernelRidge(landmarks, float(best.sharpness), best.weights()), values - residuals


class _Spectrum:
    """Orthogonal kernel features, in which every penalty's fit and leverages cost one product."""

    def __init__(
        self, points: np.ndarray, values: np.ndarray, landmarks: np.ndarray, sharpness: float, n_threads: int = 1
    ) -> None:
        identity, parts = np.eye(len(landmarks)), runs(len(points), _BLOCK_ROWS)
        root = np.linalg.cholesky(_kernel(landmarks, landmarks, sharpness) + _JITTER * identity)
        whitening = solve_triangular(root, identity, lower=True).T
        self._features = features = np.empty((len(points), len(landmarks)))
        self._values, self.sharpness = values, sharpness

        def whiten(part: slice) -> np.ndarray:
            own = np.matmul(_kernel(points[part], landmarks, sharpness), whitening, out=features[part])
            return own.T @ own

        def rotate(part: slice) -> np.ndarray:
            features[part] = features[part] @ rotation
            return features[part].T @ values[part]

        def errors(part: slice) -> np.ndarray:
            return squares(self.row_residuals(_PENALTIES, part)).sum(axis=0)

        self._variances, rotation = np.linalg.eigh(sum(in_threads(whiten, parts, n_threads)))
        self._to_features = whitening @ rotation
        self._moments = np.sum(in_threads(rotate, parts, n_threads), axis=0)
        self.error, self.penalty = min(
            zip(np.sum(in_threads(errors, parts, n_threads), axis=0), _PENALTIES, strict=True)
        )

    def weights(self) -> np.ndarray:
        return self._to_features @ self._coefficients(self.penalty)

    def row_residuals(self, penalties: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """(m, P, C) under each of the `penalties`."""
        features, gains = self._features[rows], 1 / (self._variances[:, None] + penalties)
        fitted = np.tensordot(features, gains[:, :, None] * self._moments[:, None], 1)
        return (self._values[rows, None] - fitted) / (1 - features**2 @ gains)[:, :, None]

    def fold_residuals(self, folds: np.ndarray) -> np.ndarray:
        residuals = self._values - self._features @ self._coefficients(self.penalty)
        for own in rows_by_group(folds):
            leverages = (self._features[own] / (self._variances + self.penalty)) @ self._features[own].T
            residuals[own] = np.linalg.solve(np.eye(len(own)) - leverages, residuals[own])
        return residuals

    def _coefficients(self, penalty: float) -> np.ndarray:
        return self._moments / (self._variances + penalty)[:, None]


def _kernel(points: np.ndarray, landmarks: np.ndarray, sharpness: float) -> np.ndarray:
    powers = 2 * sharpness * points @ landmarks.T
    powers -= sharpness * squares(points)[:, None]
    powers -= sharpness * squares(landmarks)
    return np.exp(powers.clip(-_FAR, 0, out=powers), out=powers)


@dataclass(frozen=True, eq=False)
class Labels(RowStage):
    """Turns (n, D) rows into (n, D + C), with a column for each class or each column of numbers."""

    basis: PrincipalComponents
    ridge: KernelRidge
    keys: np.ndarray  # (m, 4) by which the labelled rows are recognised
    held_out: np.ndarray  # (m, C) their predictions from the other rows
    log_priors: np.ndarray | None  # (C,) or None for numbers
    gain: float = 1.0  # calibrates the predictions; near 0 if they are worthless
    weight: float = 1.0  # in the rows' units

    @classmethod
    def fit(
        cls,
        rows: Matrix,
        targets: Targets,
        supervision: float,
        folds: np.ndarray | None,
        rng: np.random.Generator,
        n_threads: int = 1,
    ) -> "Labels | None":
        """The stage, or None if `rows`, which are those of `targets`, predict them no better than chance.

        Rows of one fold do not predict each other; by default each is alone.
        """
        basis = PrincipalComponents.fit(rows[inliers(rows)], rng)
        points = basis.project(rows)
        first, values = _merged_copies(_keys(points), targets.values)
        means = values.mean(axis=0)
        ridge, held_out = fit_ridge(
            points[first], values - means, None if folds is None else folds[first], rng, n_threads
        )
        if not _beats_chance(held_out, values - means):
            return None
        log_priors = np.log(means) if targets.are_classes else None
        stage = cls(basis, ridge, _keys(points[first]), held_out.astype(np.float32), log_priors)
        stage = replace(stage, gain=stage._best_gain(values))
        variance = values.var(axis=0).sum() or 1.0
        trust = len(values) / (len(values) + _HALF_TRUSTED_ROWS * values.shape[1])
        weight = _weight(supervision) * basis.scale * np.sqrt(trust / variance)
        return replace(stage, weight=float(weight))

    def __call__(self, rows: Matrix) -> Matrix:
        points = self.basis.project(rows)
        scores = np.vstack([self.ridge(points[part]) for part in blocks(len(points), len(self.ridge.landmarks))])
        found = self._labelled.find(_keys(points))
        labelled = found >= 0
        scores[labelled] = self.held_out[found[labelled]]
        columns = self.weight * self._calibrated(scores)
        if sparse.issparse(rows):
            return sparse.hstack([rows, sparse.csr_array(columns)], format="csr")
        return np.hstack([rows, columns])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(self.basis.centre)]

    @cached_property
    def _labelled(self) -> NearCopies:
        return NearCopies(self.keys)

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        return self.gain * scores if self.log_priors is None else softmax(self.log_priors + self.gain * scores, axis=1)

    def _best_gain(self, values: np.ndarray) -> float:
        scores = self.held_out.astype(np.float64)
        log_priors = self.log_priors
        if log_priors is None:
            return float(np.clip(np.vdot(scores, values) / (squares(scores).sum() or 1.0), 0, 1))
        # As in Platt's scaling, one imagined error keeps the gain finite where the classes are separable.
        softened = (len(values) * values + np.exp(log_priors)) / (len(values) + 1)

        def loss(log_gain: float) -> float:
            return -float(np.vdot(softened, log_softmax(log_priors + np.exp(log_gain) * scores, axis=1)))

        return float(np.exp(minimize_scalar(loss, bounds=_LOG_GAINS, options={"xatol": 0.02}).x))


def _beats_chance(predicted: np.ndarray, values: np.ndarray) -> bool:
    """A t-test of the agreement with centred `values` (n, C), against its spread if the rows were shuffled."""
    predicted = predicted - predicted.mean(axis=0)
    agreement = np.vdot(predicted, values)
    if agreement <= 0:
        return False
    unexplained = values - predicted * agreement / np.vdot(predicted, predicted)
    variance = np.vdot(predicted.T @ predicted, unexplained.T @ unexplained) / max(len(values) - 2, 1)
    return bool(agreement**2 > _BEYOND_CHANCE**2 * variance)


def _keys(points: np.ndarray) -> np.ndarray:
    return points @ key_directions(points.shape[1])


def _merged_copies(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and the set's mean values. A copy would give a row's label away."""
    _, first, owners = np.unique(np.round(keys / SAME_ROW), axis=0, return_index=True, return_inverse=True)
    sums = np.zeros((len(first), values.shape[1]))
    np.add.at(sums, owners.ravel(), values)
    return first, sums / np.bincount(owners.ravel())[:, None]


def _weight(supervision: float) -> float:
    """The odds of `supervision`, eased so that they stay finite at 1."""
    return supervision / (1 - supervision + (2 * supervision - 1) * supervision / _FULL_WEIGHT)
