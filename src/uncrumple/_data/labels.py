"""Labels as a stage: what the other labelled rows predict for a row is appended to it as columns.

No row sees its own label, so the map shows only what the data can predict, and unseen rows separate as fitted ones do.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.spatial import KDTree
from scipy.special import log_softmax, softmax

from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, blocks, squares
from uncrumple._data.ridge import KernelRidge, fit_ridge
from uncrumple._data.stage import RowStage
from uncrumple._data.targets import Targets

# Standard errors, as if rows were independent. Each pair of rows predicts both ways, which doubles the true variance,
# so this is 3.5 of the true ones. Under 1% of meaningless labels pass, though the kernel is chosen to suit them.
_BEYOND_CHANCE = 5
_FULL_WEIGHT = 6.0  # the labels' RMS radius over the data's at supervision=1, where the data only breaks ties
# A column that was learnt from this many rows counts half in squared distances. At full weight, four labels for each
# of 77 classes drew a worse map than no labels did.
_HALF_TRUSTED_ROWS = 10
_KEY_COLUMNS = 4
SAME_ROW = 1e-5  # of the RMS radius: wider than float32's rounding, and too narrow to catch another row
_LOG_GAINS = (-5.0, 5.0)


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
        cls, rows: Matrix, targets: Targets, supervision: float, folds: np.ndarray | None, rng: np.random.Generator
    ) -> "Labels | None":
        """The stage, or None if `rows`, which are those of `targets`, predict them no better than chance.

        Rows of one fold do not predict each other; by default each is alone.
        """
        basis = PrincipalComponents.fit(rows[inliers(rows)], rng)
        points = basis.project(rows)
        first, values = _merged_copies(_keys(points), targets.values)
        means = values.mean(axis=0)
        ridge, held_out = fit_ridge(points[first], values - means, None if folds is None else folds[first], rng)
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
        found = self._tree.query(_keys(points), distance_upper_bound=SAME_ROW)[1]
        labelled = found < len(self.keys)
        scores[labelled] = self.held_out[found[labelled]]
        columns = self.weight * self._calibrated(scores)
        if sparse.issparse(rows):
            return sparse.hstack([rows, sparse.csr_array(columns)], format="csr")
        return np.hstack([rows, columns])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(self.basis.centre)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.keys)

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


def key_directions(width: int) -> np.ndarray:
    """(width, 4) fixed directions that mix all columns, so that rows which differ in any have different keys."""
    return np.random.default_rng(0).normal(size=(width, _KEY_COLUMNS))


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
