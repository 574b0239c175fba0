"""The steps that turn raw rows into the rows that a model maps. Sparse rows stay sparse."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.bad_values import bad_values
from uncrumple._arrays.rows import (
    Matrix,
    by_column,
    by_row,
    column_variances,
    squared_distances_to,
    stored_values,
    with_values,
)
from uncrumple._data.stage import RowStage
from uncrumple._limits import MAX_VALUE

ORDER = ("impute", "log_normalize", "arcsinh", "standardize")

# Cytometry's conventional cofactors.
_MASS_COFACTOR = 5.0
_FLUORESCENCE_COFACTOR = 150.0
# A cell without a marker gives no ions, but some light. So ion counts are often 0, and fluorescence hardly ever is.
_ZERO_SHARE_OF_ION_COUNTS = 0.1


@dataclass(frozen=True, eq=False)
class Preprocessing(RowStage):
    """Fitted steps, applied in the order of these fields. A field is None where its step is off."""

    fill: np.ndarray | None = None  # (D,) column means, for missing and infinite values
    depth: float | None = None  # the total that each row of counts is scaled to, before log(1 + x)
    cofactor: float | None = None  # of arcsinh(x / cofactor)
    offset: np.ndarray | None = None  # (D,) only angles depend on the origin, so only they need centring
    spread: np.ndarray | None = None  # (D,)
    unit_length: bool = False
    keeps_gaps: bool = False  # for a metric that compares rows by what they have

    @classmethod
    def fit(
        cls, rows: Matrix, steps: Collection[str], *, unit_length: bool, cofactor: float | None = None
    ) -> "Preprocessing":
        fill = _finite_means(rows) if "impute" in steps else None
        depth = offset = spread = None
        if "log_normalize" in steps:
            totals = cls(fill)(rows).sum(axis=1)
            depth = float(np.median(totals[totals > 0])) if (totals > 0).any() else 1.0
        if "arcsinh" in steps and cofactor is None:
            cofactor = _cofactor(cls(fill, depth)(rows))
        if "standardize" in steps:
            offset, spread = _moments(cls(fill, depth, cofactor)(rows))
        return cls(fill, depth, cofactor, offset if unit_length else None, spread, unit_length)

    def __call__(self, rows: Matrix) -> Matrix:
        """Process float64 `rows` (n, D), which are left as they are."""
        if self.fill is not None:
            rows = with_values(
                rows, np.where(np.isfinite(stored_values(rows)), stored_values(rows), by_column(rows, self.fill))
            )
        _check_values(stored_values(rows)[~np.isnan(stored_values(rows))] if self.keeps_gaps else stored_values(rows))
        if self.depth is not None:
            if stored_values(rows).min(initial=0) < 0:
                raise bad_values("log_normalize is for counts, and the input holds negative values.", lambda x: x < 0)
            totals = rows.sum(axis=1)
            rows = with_values(
                rows, np.log1p(stored_values(rows) * by_row(rows, self.depth / np.where(totals, totals, 1)))
            )
        if self.cofactor is not None:
            rows = with_values(rows, np.arcsinh(stored_values(rows) / self.cofactor))
        if self.offset is not None:
            if sparse.issparse(rows):
                raise ValueError('standardize with metric="cosine" centres the columns, which needs dense input.')
            rows = rows - self.offset
        if self.spread is not None:
            rows = with_values(rows, stored_values(rows) / by_column(rows, self.spread))
        if self.unit_length:
            lengths = np.sqrt(squared_distances_to(rows, np.zeros(rows.shape[1])))
            rows = with_values(rows, stored_values(rows) / by_row(rows, np.where(lengths, lengths, 1)))
            if len(empty := np.flatnonzero(lengths == 0)):
                # At the origin they would be most rows' nearest. This is at least a right angle from any counts.
                rows = rows - sparse.csr_array((np.ones(len(empty)), (empty, 0 * empty)), rows.shape)
        return rows

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Back to raw units, as far as they can be known: counts come back at `depth`, directions at length 1."""
        if self.unit_length:
            return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        if self.spread is not None:
            rows = rows * self.spread
        if self.cofactor is not None:
            largest = np.arcsinh(MAX_VALUE / self.cofactor)
            rows = self.cofactor * np.sinh(np.clip(rows, -largest, largest))
        return rows if self.depth is None else np.expm1(np.clip(rows, 0, np.log1p(self.depth)))


def checked_steps(preprocess: str | Sequence[str] | None) -> list[str]:
    is_list = isinstance(preprocess, Iterable) and not isinstance(preprocess, str)
    steps: list[Any] = [] if preprocess is None else list(preprocess) if is_list else [preprocess]
    if steps != [step for step in ORDER if step in steps]:
        raise ValueError(f"preprocess takes steps from {list(ORDER)}, each once and in that order; got {preprocess!r}.")
    return steps


def _check_values(values: np.ndarray) -> None:
    largest = np.maximum(values.max(initial=0), -values.min(initial=0))
    if not np.isfinite(largest):
        raise bad_values(
            "The input holds NaN or infinite values, or masked ones. Drop the rows with missing values, "
            'or fit a model with preprocess=["impute"].',
            lambda x: ~np.isfinite(x),
        )
    if largest > MAX_VALUE:
        raise bad_values(
            f"The input holds values too large to square ({largest:.3g}); the limit is {MAX_VALUE:g}.",
            lambda x: np.abs(x) > MAX_VALUE,
        )


def _finite_means(rows: Matrix) -> np.ndarray:
    missing = ~np.isfinite(stored_values(rows))
    if not missing.any():
        return rows.sum(axis=0) / rows.shape[0]
    known = rows.shape[0] - with_values(rows, missing).sum(axis=0)
    return with_values(rows, np.where(missing, 0, stored_values(rows))).sum(axis=0) / np.maximum(known, 1)


def _cofactor(rows: Matrix) -> float:
    # Mass cytometers spread each zero over (-1, 0].
    zero_share = 1 - np.count_nonzero(np.abs(stored_values(rows)) >= 1) / (rows.shape[0] * rows.shape[1])
    return _MASS_COFACTOR if zero_share > _ZERO_SHARE_OF_ION_COUNTS else _FLUORESCENCE_COFACTOR


def _moments(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    mean, spread = rows.mean(axis=0), np.sqrt(column_variances(rows))
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)  # a constant column stays as it is
