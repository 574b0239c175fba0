"""Kernel ridge regression on landmarks (Nystrom's method), with predictions for held-out rows in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._data.groups import rows_by_group

_LANDMARKS = 1000
_TRIAL_ROWS = 1500  # the kernel's width is chosen on a smaller fit
_TRIAL_LANDMARKS = 300
_SHARPNESSES = 0.25 * 2.0 ** np.arange(10)  # over the mean squared radius
_PENALTIES = 10.0 ** np.arange(-3, 2.5, 0.5)
_FAR = 40  # the kernel's exponent stops here, since products of denormal numbers are slow
_JITTER = 1e-6  # keeps the kernel matrix positive definite, and is far below the least penalty
_PAST_THE_BEST = 1.1  # an error this many times the least so far is no chance rise


@dataclass(frozen=True, eq=False)
class KernelRidge:
    landmarks: np.ndarray  # (m, W)
    sharpness: float  # the kernel is exp(-sharpness * squared distance)
    weights: np.ndarray  # (m, C)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return _kernel(points, self.landmarks, self.sharpness) @ self.weights


def fit_ridge(
    points: np.ndarray, values: np.ndarray, folds: np.ndarray | None, rng: np.random.Generator
) -> tuple[KernelRidge, np.ndarray]:
    """The regression of centred `values` (n, C) on `points` (n, W) of RMS radius 1, and held-out predictions (n, C).

    Each row is predicted without its own value or, given `folds` (n,), without any of its fold's.
    """
    trial = sample_rows(len(points), _TRIAL_ROWS, rng)
    landmarks = points[trial[sample_rows(len(trial), _TRIAL_LANDMARKS, rng)]]
    best = _Spectrum(points[trial], values[trial], landmarks, _SHARPNESSES[0])
    for sharpness in _SHARPNESSES[1:]:
        sharper = _Spectrum(points[trial], values[trial], landmarks, sharpness)
        if sharper.error > _PAST_THE_BEST * best.error:
            break
        best = min(best, sharper, key=lambda spectrum: spectrum.error)
    landmarks = points[sample_rows(len(points), _LANDMARKS, rng)]
    best = _Spectrum(points, values, landmarks, best.sharpness)
    residuals = best.row_residuals(best.penalty) if folds is None else best.fold_residuals(folds)
    return KernelRidge(landmarks, float(best.sharpness), best.weights()), values - residuals


class _Spectrum:
    """Orthogonal kernel features, in which every penalty's fit and leverages cost one product."""

    def __init__(self, points: np.ndarray, values: np.ndarray, landmarks: np.ndarray, sharpness: float) -> None:
        identity = np.eye(len(landmarks))
        root = np.linalg.cholesky(_kernel(landmarks, landmarks, sharpness) + _JITTER * identity)
        whitening = solve_triangular(root, identity, lower=True).T
        features = _kernel(points, landmarks, sharpness) @ whitening
        self._variances, rotation = np.linalg.eigh(features.T @ features)
        self._to_features = whitening @ rotation
        self._features = features @ rotation
        self._squares = self._features**2
        self._values = values
        self._moments = self._features.T @ values
        self.sharpness = sharpness
        self.error, self.penalty = min((squares(self.row_residuals(penalty)).mean(), penalty) for penalty in _PENALTIES)

    def weights(self) -> np.ndarray:
        return self._to_features @ self._coefficients(self.penalty)

    def row_residuals(self, penalty: float) -> np.ndarray:
        leverages = self._squares @ (1 / (self._variances + penalty))
        return (self._values - self._features @ self._coefficients(penalty)) / (1 - leverages)[:, None]

    def fold_residuals(self, folds: np.ndarray) -> np.ndarray:
        residuals = self._values - self._features @ self._coefficients(self.penalty)
        for own in rows_by_group(folds):
            leverages = (self._features[own] / (self._variances + self.penalty)) @ self._features[own].T
            residuals[own] = np.linalg.solve(np.eye(len(own)) - leverages, residuals[own])
        return residuals

    def _coefficients(self, penalty: float) -> np.ndarray:
        return self._moments / (self._variances + penalty)[:, None]


def _kernel(points: np.ndarray, landmarks: np.ndarray, sharpness: float) -> np.ndarray:
    gaps = squares(points)[:, None] + squares(landmarks) - 2 * points @ landmarks.T
    return np.exp(-np.clip(sharpness * gaps, 0, _FAR))
