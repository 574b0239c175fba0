"""The directions in wide rows that stand above their noise, whose variance is a row's level times a column's.

Weighing rows and columns so that such noise is even is called biwhitening (Landa, Zhang and Kluger).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.pca import Affine
from uncrumple._arrays.products import times
from uncrumple._arrays.rows import (
    Matrix,
    dense,
    in_threads,
    runs,
    sample_rows,
    squared_distances_to,
    squares,
    stored_values,
    with_values,
)

MOST_AXES = 128
FIRST_AXES = 32  # that are looked for. The count doubles for as long as most of them stand out
_FILLED = 0.75  # of those looked for, past which the faintest have not converged
_MISSED_AXES = 12  # that are looked for in new rows
QUIETEST = 0.2  # of the usual row's noise, so that no row weighs more than five usual ones
ROUNDING = 1e-5  # of a variance in float32
_EDGE_SLACK = 3  # in widths of the Tracy-Widom law, which noise exceeds about once in 500


class _Block(NamedTuple):
    part: slice
    rows: Matrix
    columns: Matrix  # their transpose

    def squared(self) -> Matrix:
        return with_values(self.rows, stored_values(self.rows) ** 2)


class _Rows:
    """Rows in float32 blocks, which are sparse if most values are 0, however they were stored."""

    def __init__(self, rows: Matrix, n_threads: int) -> None:
        (n, width), n_values = rows.shape, np.count_nonzero(stored_values(rows))
        self.is_sparse = is_sparse = 4 * n_values < n * width
        some = dense(rows[:: 1 + n // 32])
        self.origin = np.zeros(width) if is_sparse else np.median(some, axis=0)
        self.unit = float(np.abs(some - self.origin).max()) or 1.0
        parts = runs(n, min(-(-n // 2), limits.PART_CELLS * n // (n_values + 1)))
        self._n_threads = n_threads

        def block(part: slice) -> _Block:
            own = sparse.csr_array(rows[part]) if is_sparse else dense(rows[part]) - self.origin
            values = np.divide(stored_values(own), self.unit, out=np.empty_like(stored_values(own), np.float32))
            own = with_values(own, values)
            return _Block(part, own, own.T.tocsr() if is_sparse else own.T)

        self._blocks = in_threads(block, parts, n_threads)

    def times(self, matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """(n, k) the rows less `centre`, times `matrix` (D, k)."""
        matrix = np.ascontiguousarray(matrix, np.float32)
        return np.vstack(self._each(lambda block: times(block.rows, matrix))) - centre.astype(np.float32) @ matrix

    def sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """(D, k) sums of the rows less `centre`, under each column of `weights` (n, k)."""
        weights = np.ascontiguousarray(weights, np.float32)
        sums: Any = sum(self._each(lambda block: times(block.columns, weights[block.part])))
        return sums - np.outer(centre.astype(np.float32), weights.sum(0))

    def column_moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean row, and each column's mean of weighted squares about it."""
        single = weights.astype(np.float32)
        first, second = np.sum(
            self._each(lambda block: [single[block.part] @ own for own in (block.rows, block.squared())]), 0, float
        )
        return first / weights.sum(), np.maximum(second - first**2 / weights.sum(), 0) / len(weights)

    def row_squares(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """(n,) weighted sums of squares about `centre`."""
        single = weights.astype(np.float32)
        own = np.concatenate(self._each(lambda block: block.squared() @ single), dtype=float)
        return np.maximum(own - 2 * self.times((weights * centre)[:, None], centre / 2)[:, 0], 0)

    def _each(self, work: Callable[[_Block], Any]) -> list[Any]:
        return in_threads(work, self._blocks, self._n_threads)


class _Components(NamedTuple):
    axes: np.ndarray  # (D, K) orthonormal, in the weighted columns
    scores: np.ndarray  # (n, K)
    variances: np.ndarray  # (K,) of the scores under the rows' weights, falling


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The leading axes of rows whose loud columns are turned down. A row's noise `level` is 1 if it is usual."""

    centre: np.ndarray  # (D,)
    weights: np.ndarray  # (D,) up to 1. No column is turned up, or the border of an image would take over
    axes: np.ndarray  # (D, k)
    column_noise: np.ndarray  # (D,) variance in each weighted column, at level 1
    inflation: np.ndarray  # (k,) the share by which a row that the axes were fitted to scores too high
    n_signal: int  # of the axes, those that stand above the noise
    is_complete: bool  # the axes ended in a floor of noise, and not at the most that were looked for

    @classmethod
    def fit(
        cls,
        matrix: Matrix,
        rng: np.random.Generator,
        n_threads: int = 1,
        *,
        least_noise: float = 0.0,
        fewest_axes: int = 1,
        most_axes: int = MOST_AXES,
        n_steps: int = 4,
    ) -> "Spectrum":
        """`matrix` holds distinct rows. A column is loud if its variance is above the median's and `least_noise`."""
        rows, (n, width) = _Rows(matrix, n_threads), matrix.shape
        most_axes = max(min(most_axes, n // 3, width // 3), 1)

        def floor(noise: np.ndarray) -> float:
            return max(float(np.median(noise[noise > 0])) if noise.any() else 1, least_noise / rows.unit**2)

        # At first all is taken for noise. Otherwise a loud column would become an axis, and then seem to have none.
        centre, totals = rows.column_moments(np.ones(n))
        by_row = _row_weights(rows.row_squares(1 / np.maximum(totals / floor(totals), 1), centre))
        centre, noise = rows.column_moments(by_row)
        is_shaped = np.zeros(width, bool) if rows.is_sparse else _shaped_columns(matrix, by_row, noise)
        totals, scores, n_rounds = noise, rng.normal(size=(n, min(FIRST_AXES, most_axes))), 3
        while True:
            by_column = np.where(is_shaped, 1, 1 / np.maximum(noise / floor(noise), 1))
            most = np.where(is_shaped, np.minimum(totals, floor(noise)), totals * by_column)
            found = _leading(rows, centre, by_row, by_column, scores, n_steps)
            left, k = most, 0
            for _ in range(len(found.variances)):  # each axis that is taken out lowers the edge for the next
                spikes = _spikes(found.variances, left, n)
                if (count := int(spikes.stand_out.sum())) <= k:
                    break
                k, explained = count, found.axes[:, :count] ** 2 @ found.variances[:count]
                left = (totals * by_column - explained) / ((1 - k / n) * (1 - k / width))
                left = np.clip(left, ROUNDING * totals * by_column, most)
            scores, n_rounds = found.scores, n_rounds - 1
            if k > _FILLED * scores.shape[1] and scores.shape[1] < most_axes:
                more = rng.normal(size=(n, min(scores.shape[1], most_axes - scores.shape[1])))
                scores, n_rounds = np.hstack([scores, more]), max(n_rounds, 1)
            if not n_rounds:
                break
            lengths = rows.row_squares(by_column, centre)
            residuals = np.maximum(lengths - squares(scores[:, :k]), ROUNDING * lengths)
            earlier, by_row = by_row, _row_weights(residuals)
            noise = left / by_column * (by_row @ residuals) / (earlier @ residuals or 1)
            centre, totals = rows.column_moments(by_row)
        # An axis that one row makes alone is that row's noise, which a heavy tail has thrown far.
        is_shared = 2 * (by_row[:, None] * scores**2).max(0) < n * found.variances
        kept = np.argsort(~(is_shared & spikes.stand_out), kind="stable")
        n_signal = int(np.count_nonzero(is_shared & spikes.stand_out))
        kept = kept[: max(n_signal, fewest_axes)]
        return cls(
            rows.origin + rows.unit * centre,
            np.sqrt(by_column),
            np.ascontiguousarray(found.axes[:, kept], np.float64),
            rows.unit**2 * left,
            spikes.inflation[kept],
            n_signal,
            bool(k <= _FILLED * scores.shape[1]),
        )

    @cached_property
    def axis_noise(self) -> np.ndarray:
        """(k,) the noise's variance along each axis, at level 1."""
        return np.maximum(self.column_noise @ self.axes**2, ROUNDING * self.column_noise.mean() or 1.0)

    @cached_property
    def usual_residual(self) -> float:
        """The squared length of the noise outside the axes, at level 1."""
        return float(max(self.column_noise.sum() - self.axis_noise.sum(), self.axis_noise.min()))

    def project(self, rows: Matrix, directions: np.ndarray) -> np.ndarray:
        """(n, m) the centred and weighted `rows` along `directions` (D, m)."""
        return Affine(self.centre, self.weights[:, None] * directions, np.zeros(()))(rows)

    def scores(self, rows: Matrix, is_fitted: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's scores (n, k), and its noise level (n,).

        The axes lean towards the noise of the rows that they were fitted to (Lee, Zou and Wright). Such a row gets
        the scores that it would have had if it had been left out, so that nothing tells it from a new one.
        """
        scores, total = self.project(rows, self.axes), self.column_noise.sum() or 1.0
        lengths = squared_distances_to(rows, self.centre, self.weights)
        leverage = is_fitted * np.clip((lengths - squares(scores)) / (QUIETEST * total), 0, 1)
        scores /= 1 + leverage[:, None] * self.inflation
        return scores, np.maximum(lengths - squares(scores), ROUNDING * (lengths + total)) / self.usual_residual

    def missed_axes(self, matrix: Matrix, known: np.ndarray, n_threads: int) -> np.ndarray:
        """(D, m) directions outside the `known` ones, in which new, distinct rows agree beyond their noise.

        Each is scaled so that a row's squared score is its signal's.
        """
        rows, n = _Rows(matrix, n_threads), matrix.shape[0]
        by_row = 1 / np.maximum(self.scores(matrix, False)[1], QUIETEST)
        centre, start = (self.centre - rows.origin) / rows.unit, np.random.default_rng(0).normal(size=(n, _MISSED_AXES))
        found = _leading(rows, centre, by_row, self.weights**2, start[:, :n], 6, _orthonormal(known))
        spikes = _spikes(found.variances, self.column_noise / rows.unit**2, n)
        return (found.axes / np.sqrt(1 + spikes.inflation))[:, spikes.stand_out]


def _row_weights(noise: np.ndarray) -> np.ndarray:
    """Under which each row has as much noise as the median one."""
    return 1 / np.maximum(noise / (np.median(noise) or noise.mean() or 1), QUIETEST)


def _shaped_columns(matrix: Matrix, by_row: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(D,) the columns that are flat or lopsided, where quiet ones are bell-shaped. They are signal, shared or not."""
    some = sample_rows(len(by_row), max(min(limits.PART_CELLS // len(variances), 4000), 100))
    values = dense(matrix[some])
    values = np.sort((values - values.mean(axis=0)) * np.sqrt(by_row[some, None]), axis=0)
    lowest, low, middle, high, highest = values[(np.array([0.003, 0.2, 0.5, 0.8, 0.997]) * len(some)).astype(int)]
    # A Gaussian's tails are alike, and reach 3.3 times as far as its quintiles. An even spread's reach 1.7 times.
    shorter, longer = np.sort([middle - lowest, highest - middle], axis=0)
    is_shaped = (longer >= 2 * shorter) | (highest - lowest < 2.3 * (high - low))
    is_quiet = variances <= np.median(variances)
    return is_shaped & ~is_quiet & (is_shaped[is_quiet].mean() < 0.02)


def _leading(
    rows: _Rows,
    centre: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    scores: np.ndarray,
    n_steps: int,
    known: np.ndarray | None = None,
) -> _Components:
    """Subspace iteration from earlier `scores` (n, K), outside the `known` axes. The weights are those of squares."""
    row_roots, column_roots = (np.sqrt(own, dtype=np.float32)[:, None] for own in (by_row, by_column))
    for _ in range(n_steps):
        axes = column_roots * rows.sums(row_roots * _orthonormal(row_roots * scores), centre)
        if known is not None:
            axes = axes - known @ (known.T @ axes)
        axes = _orthonormal(axes)
        scores = rows.times(column_roots * axes, centre)
    variances, turn = np.linalg.eigh((scores.T * by_row) @ scores / len(scores))
    turn = turn[:, ::-1] * np.where(scores[0] @ turn[:, ::-1] < 0, -1, 1)  # rounding must not decide a sign
    return _Components(axes @ turn, scores @ turn, variances[::-1].clip(0))


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """A float32 basis of the columns' span, through their Gram matrix, which is several times faster than QR."""
    vectors = vectors.astype(np.float64)
    vectors /= np.sqrt(squares(vectors.T)) + 1e-300
    values, turn = np.linalg.eigh(vectors.T @ vectors)
    return (vectors @ (turn / np.sqrt(np.where(values > 1e-12, values, np.inf)))).astype(np.float32)


class _Spikes(NamedTuple):
    stand_out: np.ndarray  # (K,) bool
    inflation: np.ndarray  # (K,)


def _spikes(variances: np.ndarray, noise: np.ndarray, n_rows: int) -> _Spikes:
    """Which `variances` of `n_rows` are more than noise gives, whose own in the columns are `noise` (D,).

    An axis whose true variance is t shows the variance ``t * (1 + sum(noise / (t - noise)) / n_rows)``. The least value
    of that is the edge of the noise, as in the Marchenko-Pastur law.
    """
    if not noise.any():
        return _Spikes(np.zeros(len(variances), bool), np.zeros(len(variances)))
    counts, bounds = np.histogram(noise, 256, (0, noise.max()))
    levels = np.histogram(noise, bounds, weights=noise)[0] / np.maximum(counts, 1)
    true = noise.max() * (1 + np.geomspace(1e-3, 1e6, 400))
    inflation = (levels / (true[:, None] - levels)) @ counts / n_rows
    shown = true * (1 + inflation)
    at = shown.argmin()
    rows, columns = np.sqrt(n_rows), noise.sum() / np.sqrt(noise @ noise)
    width = (1 / rows + 1 / columns) ** (1 / 3) / (rows + columns)  # Tracy and Widom's, over the edge
    inflation = np.exp(np.interp(np.log(variances + 1e-300), np.log(shown[at:]), np.log(inflation[at:])))
    return _Spikes(variances > shown[at] * (1 + _EDGE_SLACK * width), inflation)
