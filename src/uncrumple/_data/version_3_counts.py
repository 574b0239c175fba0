"""The scale of counts in a model that release 0.2 or 0.3 saved. Nothing fits it any more."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from uncrumple._arrays.rows import Matrix, by_column, stored_values, with_values
from uncrumple._data.counts import ANSCOMBE, check_counts, stabilized, unstabilized
from uncrumple._data.stage import RowStage

_TABLED_RATES = np.concatenate(
    [[0], np.geomspace(1e-3, 200, 200)]
)  # above, the bias of the plain inverse is a constant factor
_TABLED_COUNTS = 20_000


@dataclass(frozen=True, eq=False)
class Version3Counts(RowStage):
    """Anscombe's transform for counts whose variance is ``rate + dispersion * rate**2``, with unit noise.

    It keeps zeros, and so keeps sparse rows sparse.
    """

    dispersion: float
    spread: np.ndarray  # (D,) of each column's noise after the transform, which is less than 1 at low rates

    def __call__(self, rows: Matrix) -> Matrix:
        """Stabilise counts (n, D), which are left as they are."""
        check_counts(rows)
        return with_values(
            rows, stabilized(stored_values(rows), ANSCOMBE, self.dispersion) / by_column(rows, self.spread)
        )

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """The rates (n, D), never negative, whose counts have the mean `rows` on this scale."""
        values = np.maximum(rows * self.spread, 0)
        means = self._tabled_means
        beyond = (
            _TABLED_RATES[-1]
            / unstabilized(means[-1], ANSCOMBE, self.dispersion)
            * unstabilized(values, ANSCOMBE, self.dispersion)
        )
        return np.where(values < means[-1], np.interp(values, means, _TABLED_RATES), beyond)

    @cached_property
    def _tabled_means(self) -> np.ndarray:
        return _means(self.dispersion)


def _means(dispersion: float) -> np.ndarray:
    """Of transformed negative binomial counts, at each tabled rate."""
    size = 1 / dispersion
    top = _TABLED_RATES[-1]
    counts = np.arange(min(_TABLED_COUNTS, top + 12 * np.sqrt(top + dispersion * top**2)))
    log_chances = special.gammaln(counts + size) - special.gammaln(counts + 1)
    log_chances = log_chances + special.xlogy(counts, (_TABLED_RATES / (_TABLED_RATES + size))[:, None])
    return special.softmax(log_chances, axis=1) @ stabilized(counts, ANSCOMBE, dispersion)
