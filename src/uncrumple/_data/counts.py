"""Counts on a scale where their noise is even, and rates from denoised values on that scale."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, blocks, dense, sample_rows
from uncrumple._data.stage import RowStage
from uncrumple._neighbors.index import ExactIndex

_OFFSET = 3 / 8  # Anscombe's, which evens out the variance best at a few counts
_FITTED_ROWS = 2000  # give a column's noise to a few per cent
_NEIGHBORS = 15
_GUIDE_AXES = 20
_LEAST_DISPERSION = 1e-3  # less cannot be told from Poisson's 0, and this keeps one formula for both
_MOST_DISPERSION = 10.0
_LEAST_SPREAD = 0.3  # a rare column's noise is a few spikes, which would pass for signal if they were scaled up further
_TABLED_RATES = np.concatenate(
    [[0], np.geomspace(1e-3, 200, 200)]
)  # above, the bias of the plain inverse is a constant factor
_TABLED_COUNTS = 20_000


@dataclass(frozen=True, eq=False)
class CountScale(RowStage):
    """Anscombe's transform for counts whose variance is ``rate + dispersion * rate**2``, with unit noise.

    It keeps zeros, and so keeps sparse rows sparse.
    """

    dispersion: float
    spread: np.ndarray  # (D,) of each column's noise after the transform, which is less than 1 at low rates

    @classmethod
    def fit(cls, rows: Matrix, rng: np.random.Generator) -> "CountScale":
        """Compare counts (n, D) with those of similar rows, which have nearly the same rates."""
        _check(rows)
        rows = rows[sample_rows(rows.shape[0], _FITTED_ROWS, rng)]
        n_rows, n_columns = rows.shape
        k = min(_NEIGHBORS, n_rows - 1)
        unit = np.ones(n_columns)
        if not k:
            return cls(_LEAST_DISPERSION, unit)
        # A column's neighbours are found from the other half of the columns, so that its own noise has no say.
        halves = [half for half in (np.arange(0, n_columns, 2), np.arange(1, n_columns, 2)) if len(half)]
        guides = cls(_LEAST_DISPERSION, unit)(rows)
        means = [_neighbor_means(guides[:, half], k, rng) for half in reversed(halves)]
        parts = [
            (half[part], mean) for half, mean in zip(halves, means, strict=True) for part in blocks(len(half), n_rows)
        ]
        by_column = sparse.csc_array(rows) if sparse.issparse(rows) else rows

        ratios = []
        for columns, mean in parts:
            counts = dense(by_column[:, columns])
            # For a rate r, x (x - 1) has the mean (1 + dispersion) r^2, and x times a neighbour's count has r^2.
            ratios.append([(counts * (counts - 1)).sum(0), (counts * (mean @ counts)).sum(0), counts.sum(0)])
        own, shared, totals = np.concatenate(ratios, axis=1)
        informative = (totals >= np.median(totals[totals > 0]) if totals.any() else False) & (shared > 0)
        dispersion = np.median(own[informative] / shared[informative]) - 1 if informative.any() else 0
        dispersion = float(np.clip(dispersion, _LEAST_DISPERSION, _MOST_DISPERSION))

        spread = np.empty(n_columns)
        for columns, mean in parts:
            values = _anscombe(dense(by_column[:, columns]), dispersion)
            spread[columns] = np.sqrt(((values - mean @ values) ** 2).mean(0) * k / (k + 1))
        return cls(dispersion, np.clip(spread, _LEAST_SPREAD, _most_spread(dispersion)))

    def __call__(self, rows: Matrix) -> Matrix:
        """Stabilise counts (n, D), which are left as they are."""
        _check(rows)
        if not sparse.issparse(rows):
            return _anscombe(rows, self.dispersion) / self.spread
        values = _anscombe(rows.data, self.dispersion) / self.spread[rows.indices]
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)

    def undo(self, stabilized: np.ndarray) -> np.ndarray:
        """The rates (n, D), never negative, whose counts have the mean `stabilized` on this scale."""
        values = np.maximum(stabilized * self.spread, 0)
        means = self._tabled_means
        beyond = _TABLED_RATES[-1] / _inverse(means[-1], self.dispersion) * _inverse(values, self.dispersion)
        return np.where(values < means[-1], np.interp(values, means, _TABLED_RATES), beyond)

    @cached_property
    def _tabled_means(self) -> np.ndarray:
        return _moments(self.dispersion)[0]


def _check(rows: Matrix) -> None:
    if (rows.data if sparse.issparse(rows) else rows).min(initial=0) < 0:
        raise ValueError('noise_model="counts" needs counts, and the input holds negative values.')


def _anscombe(counts: np.ndarray, dispersion: float) -> np.ndarray:
    origin = np.arcsinh(np.sqrt(dispersion * _OFFSET))
    return 2 / np.sqrt(dispersion) * (np.arcsinh(np.sqrt(dispersion * (counts + _OFFSET))) - origin)


def _inverse(values: np.ndarray, dispersion: float) -> np.ndarray:
    origin = np.arcsinh(np.sqrt(dispersion * _OFFSET))
    return np.sinh(np.minimum(values * np.sqrt(dispersion) / 2 + origin, 300)) ** 2 / dispersion - _OFFSET


def _moments(dispersion: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of transformed negative binomial counts, at each tabled rate."""
    size = 1 / dispersion
    top = _TABLED_RATES[-1]
    counts = np.arange(min(_TABLED_COUNTS, top + 12 * np.sqrt(top + dispersion * top**2)))
    log_chances = special.gammaln(counts + size) - special.gammaln(counts + 1)
    log_chances = log_chances + special.xlogy(counts, (_TABLED_RATES / (_TABLED_RATES + size))[:, None])
    chances = special.softmax(log_chances, axis=1)
    values = _anscombe(counts, dispersion)
    means = chances @ values
    return means, np.sqrt(np.maximum(chances @ values**2 - means**2, 0))


def _most_spread(dispersion: float) -> float:
    """What neighbours differ by beyond this is signal."""
    return max(float(_moments(dispersion)[1].max()), _LEAST_SPREAD)


def _neighbor_means(guides: Matrix, k: int, rng: np.random.Generator) -> sparse.csr_array:
    """The (n, n) matrix that averages each row's k nearest others among `guides` (n, D)."""
    found = ExactIndex(
        np.ascontiguousarray(PrincipalComponents.fit(guides, rng).project(guides)[:, :_GUIDE_AXES])
    ).own_neighbors(k)[1]
    n = len(found)
    return sparse.csr_array((np.full(n * k, 1 / k), found.ravel(), np.arange(0, n * k + 1, k)), (n, n))
