"""Columns that wrap round. Each becomes a circle whose circumference is its period, so small steps keep their size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.stage import RowStage

USUAL_PERIODS = (360.0, 2 * np.pi)
_ROUNDING = 1e-3  # of a period: files give pi as 3.142
_SEAM = 0.02  # of a period: a column that wraps has values this near to both ends of its range


@dataclass(frozen=True, eq=False)
class Angles(RowStage):
    """Turns (n, D) rows into (n, D + k): the other columns, then the k cosines, then the k sines."""

    columns: np.ndarray  # (k,) rising
    periods: np.ndarray  # (k,)
    starts: np.ndarray  # (k,) where each column's range begins

    @classmethod
    def fit(cls, rows: Matrix, periodic: Any, names: Sequence[str] | None = None) -> "Angles | None":
        """The stage for the option `periodic`, or None if that names no column. `names` are those of the columns."""
        columns, periods = checked_periods(periodic, rows.shape[1], names)
        if not len(columns):
            return None
        return cls(columns, periods, _range_starts(dense(rows[:, columns]), periods))

    def __call__(self, rows: Matrix) -> Matrix:
        radii = self.periods / (2 * np.pi)
        radians = dense(rows[:, self.columns]) / radii
        circles = np.hstack([radii * np.cos(radians), radii * np.sin(radians)])
        others = rows[:, self.others(rows.shape[1])]
        if sparse.issparse(rows):
            return sparse.hstack([others, sparse.csr_array(circles)], format="csr")
        return np.hstack([others, circles])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Dense (n, D + k) rows back to (n, D), with each angle in the range that the fitted rows used."""
        count = len(self.columns)
        n_columns = rows.shape[1] - count
        others, cosines, sines = np.split(rows, [n_columns - count, n_columns], axis=1)
        angles = np.arctan2(sines, cosines) * self.periods / (2 * np.pi)
        result = np.empty((len(rows), n_columns))
        result[:, self.others(n_columns)] = others
        result[:, self.columns] = self.starts + (angles - self.starts) % self.periods
        return result

    def after(self, steps: Preprocessing, raw: Matrix) -> tuple[Preprocessing, "Angles"]:
        """`steps`, fitted to `raw`, with circular means and spreads for the angles; and this stage in their units."""
        if steps.depth is not None or steps.cofactor is not None or steps.unit_length:
            raise ValueError('periodic cannot be combined with log_normalize, arcsinh or metric="cosine".')
        radii = self.periods / (2 * np.pi)
        values = np.ma.masked_invalid(dense(raw[:, self.columns]))
        resultant = np.ma.exp(1j * values / radii).mean(axis=0).filled(1)
        if steps.fill is not None:
            steps = replace(steps, fill=self._put(steps.fill, radii * np.angle(resultant)))
        if steps.spread is None:
            return steps, self
        variance = 1 - np.abs(resultant) ** 2
        spread = np.where(variance > 64 * np.finfo(float).eps, radii * np.sqrt(np.abs(variance)), 1.0)
        scaled = Angles(self.columns, self.periods / spread, self.starts / spread)
        return replace(steps, spread=self._put(steps.spread, spread)), scaled

    def others(self, n_columns: int) -> np.ndarray:
        """The positions of the columns that are no angles."""
        return np.delete(np.arange(n_columns), self.columns)

    def _put(self, by_column: np.ndarray, by_angle: np.ndarray) -> np.ndarray:
        result = by_column.copy()
        result[self.columns] = by_angle
        return result


def checked_periods(periodic: Any, n_columns: int, names: Sequence[str] | None) -> tuple[np.ndarray, np.ndarray]:
    """The rising positions (k,) of the columns that `periodic` names, and their periods (k,)."""
    if periodic is None:
        periodic = {}
    if not isinstance(periodic, Mapping):
        return np.arange(n_columns), np.full(n_columns, _checked_period(periodic))
    periods = {_position(column, n_columns, names): _checked_period(period) for column, period in periodic.items()}
    if len(periods) < len(periodic):
        raise ValueError(f"periodic names a column twice: {periodic!r}.")
    columns = sorted(periods)
    return np.array(columns, np.int64), np.array([periods[column] for column in columns], float)


def likely_angles(rows: Matrix) -> dict[int, float]:
    """The period of each column that fills a usual range of angles, in degrees or radians, from end to end."""
    if sparse.issparse(rows):
        return {}
    low, high = _extremes(dense(rows[sample_rows(rows.shape[0], limits.AXES_ROWS)]))
    found: dict[int, float] = {}
    for period in USUAL_PERIODS:
        for start in (0, -period / 2):
            margins = np.stack([low - start, start + period - high]) / period
            fills = ((margins > -_ROUNDING) & (margins < _SEAM)).all(axis=0)
            found |= dict.fromkeys(np.flatnonzero(fills).tolist(), period)
    return dict(sorted(found.items()))


def _checked_period(period: Any) -> float:
    if isinstance(period, bool) or not isinstance(period, Real) or not 0 < float(period) < np.inf:
        raise ValueError(f"A period must be a positive number, such as 360; periodic has {period!r}.")
    return float(period)


def _position(column: Any, n_columns: int, names: Sequence[str] | None) -> int:
    if isinstance(column, Integral):
        if not -n_columns <= int(column) < n_columns:
            raise ValueError(f"periodic names column {column}, but X has {n_columns} columns, counted from 0.")
        return int(column) % n_columns
    if names is None:
        raise ValueError(f"periodic names the column {column!r}, but X has no column names. Give its position.")
    if column not in list(names):
        raise ValueError(f"periodic names the column {column!r}, which X does not have.")
    return list(names).index(column)


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.ma.masked_invalid(values)
    return known.min(axis=0).filled(0), known.max(axis=0).filled(0)


def _range_starts(values: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """0 or minus half a period, whichever holds the column; failing both, its least value."""
    low, high = _extremes(values)
    slack = _ROUNDING * periods
    from_zero = (low >= -slack) & (high <= periods + slack)
    centred = (low >= -periods / 2 - slack) & (high <= periods / 2 + slack)
    # A column that both ranges hold follows the others.
    if not (centred & ~from_zero).any():
        centred &= ~from_zero
    return np.select([centred, from_zero], [-periods / 2, 0.0], low)
