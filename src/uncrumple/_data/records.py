"""A table of records as rows of numbers, in which each column has a fair weight whatever its kind or unit.

As in Gower's distance (1971), two levels of a category lie 1 apart, and so do the two ends of a number's range. A gap
is filled with what the row's other cells predict, so that the row is compared by what it has.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from uncrumple import _limits as limits
from uncrumple._arrays.rows import blocks, sample_rows
from uncrumple._data.angles import checked_periods
from uncrumple._data.headings import is_identifier
from uncrumple._data.names import listing
from uncrumple._data.values import (
    factorized,
    first_cell,
    folded,
    role_of,
    spelling,
    spelt_dates,
    spelt_numbers,
    spelt_times,
    usual_spellings,
)

_RANK = 16
_RIDGE = 0.05  # of a column's mean variance. A category's columns add up to a constant, and would leave no noise.

_FEW_LEVELS = 20
_COMMON = 0.02  # of the rows. Of many levels, the rarer ones would each be drawn as an island.
_LINEAR = 3 * 1.4826  # median deviations, which for normal values are three standard deviations
_TAIL = 0.005  # of the values at each end, and at least one, lie outside a column's range
LIMIT = 1.0  # ranges from the median, which for normal values is five standard deviations
_LEVEL = 0.5**0.5
_READERS = {"number": spelt_numbers, "date": spelt_dates, "time": spelt_times}
_NO_END = np.datetime64("9999-01-01", "s").astype(float)  # databases write 9999-12-31 for what has not ended


@dataclass(frozen=True, eq=False)
class GapFiller:
    """The conditional mean under probabilistic PCA (Tipping and Bishop 1999), for each row on its own."""

    means: np.ndarray  # (W,)
    loadings: np.ndarray  # (W, k) in units of the noise

    @classmethod
    def fit(cls, rows: np.ndarray) -> "GapFiller":
        """`rows` (n, W) have NaN for their gaps."""
        means = np.ma.masked_invalid(rows).mean(axis=0).filled(0)
        centred = np.nan_to_num(rows - means) / np.sqrt(len(rows))
        _, spreads, axes = randomized_svd(centred, min(_RANK, *rows.shape), random_state=0)
        total, width = np.sum(centred**2), rows.shape[1]
        noise = max((total - np.sum(spreads**2)) / max(width - len(axes), 1), _RIDGE * total / width) or 1.0
        return cls(means, axes.T * np.sqrt(np.maximum(spreads**2 / noise - 1, 0)))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rank = self.loadings.shape[1]
        products = np.einsum("wi,wj->wij", self.loadings, self.loadings).reshape(-1, rank * rank)
        incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
        filled = rows.copy()
        for part in blocks(len(incomplete), rank * rank):
            some = rows[incomplete[part]]
            is_known = ~np.isnan(some)
            precisions = (is_known @ products).reshape(-1, rank, rank) + np.eye(rank)
            latent = np.linalg.solve(precisions, (np.nan_to_num(some - self.means) @ self.loadings)[..., None])
            filled[incomplete[part]] = np.where(is_known, some, self.means + latent[..., 0] @ self.loadings.T)
        return filled


@dataclass(frozen=True)
class Number:
    """Linear near the median and logarithmic far from it, so that a heavy tail does not flatten the other values."""

    role: ClassVar[str] = "number"
    centre: float
    bend: float
    weight: float  # 0 for a constant

    @classmethod
    def fit(cls, column: pd.Series) -> "Number":
        values = cls.values(column)
        values = values[~np.isnan(values)]
        if (values == values[:1]).all():
            return cls(float(values[:1].sum()), 1.0, 0.0)
        centre = np.median(values)
        bend = _LINEAR * np.median(np.abs(values - centre)[values != centre])
        bent = np.sort(np.arcsinh((values - centre) / bend))
        tail = int(np.ceil(_TAIL * len(bent)))
        return cls(float(centre), float(bend), 1 / float(max(bent[-1 - tail] - bent[tail], 0) or np.ptp(bent)))

    @classmethod
    def values(cls, column: pd.Series) -> np.ndarray:
        numbers, is_text = _READERS[cls.role](column)
        if is_text.any():
            raise ValueError(f"The column {column.name!r} must hold {cls.role}s, but {first_cell(column, is_text)}.")
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def labels(self, name: str) -> list[str]:
        return [name]

    def encode(self, column: pd.Series) -> np.ndarray:
        bent = np.arcsinh((self.values(column) - self.centre) / self.bend)
        return (self.weight * bent).clip(-LIMIT, LIMIT)[:, None]

    def decode(self, block: np.ndarray) -> Any:
        return self.centre + self.bend * np.sinh(block[:, 0].clip(-LIMIT, LIMIT) / (self.weight or np.inf))


class Date(Number):
    """Seconds since 1970."""

    role = "date"

    @classmethod
    def fit(cls, column: pd.Series) -> Number:
        real = super().fit(column[cls.values(column) < _NO_END])
        return real if real.weight else super().fit(column)

    def decode(self, block: np.ndarray) -> Any:
        return (1e6 * super().decode(block)).astype("datetime64[us]")


class Time(Number):
    """Seconds since midnight."""

    role = "time"

    def decode(self, block: np.ndarray) -> Any:
        return pd.to_timedelta(super().decode(block), unit="s")


@dataclass(frozen=True)
class Angle:
    """A place on a circle whose diameter is 1."""

    role: ClassVar[str] = "angle"
    period: float
    start: float

    @classmethod
    def fit(cls, column: pd.Series, period: float) -> "Angle":
        return cls(period, -period / 2 if (Number.values(column) < 0).any() else 0.0)

    def labels(self, name: str) -> list[str]:
        return [f"cos {name}", f"sin {name}"]

    def encode(self, column: pd.Series) -> np.ndarray:
        radians = 2 * np.pi * Number.values(column) / self.period
        return np.column_stack([np.cos(radians), np.sin(radians)]) / 2

    def decode(self, block: np.ndarray) -> Any:
        turns = np.arctan2(block[:, 1], block[:, 0]) / (2 * np.pi)
        return self.start + (turns * self.period - self.start) % self.period


@dataclass(frozen=True)
class Category:
    """A column for each level. A rare or unseen level is 0 in all of them, and so equally far from each."""

    role: ClassVar[str] = "category"
    levels: list[Any]

    @classmethod
    def fit(cls, column: pd.Series) -> "Category":
        codes, found = factorized(column)
        counts = np.bincount(codes[codes >= 0], minlength=len(found))
        counts = np.bincount(usual_spellings(found, counts), counts, len(found))
        fewest = max(2, _COMMON * counts.sum() if np.count_nonzero(counts) > _FEW_LEVELS else 0)
        return cls(sorted((level for level, n in zip(found, counts, strict=True) if n >= fewest), key=spelling))

    def labels(self, name: str) -> list[str]:
        return [f"{name}: {level}" for level in self.levels] or [name]

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each cell's position among the levels: -1 for a gap, and one past the last for any other level."""
        codes, found = factorized(column)
        known = {spelling(level): at for at, level in enumerate(self.levels)}
        folds = Counter(map(folded, self.levels))
        loose = {folded(level): at for at, level in enumerate(self.levels) if folds[folded(level)] == 1}
        positions = (known.get(spelling(level), loose.get(folded(level), len(known))) for level in found)
        return np.array([*positions, -1])[codes]

    def encode(self, column: pd.Series) -> np.ndarray:
        codes = self.codes(column)[:, None]
        return np.where(codes < 0, np.nan, _LEVEL * (codes == np.arange(len(self.levels) or 1)) * bool(self.levels))

    def decode(self, block: np.ndarray) -> Any:
        """The likeliest level, or None where that is one of the rare ones."""
        block = block[:, : len(self.levels)]
        likeliest = np.column_stack([block, _LEVEL - block.sum(axis=1)]).argmax(axis=1)
        return pd.Series(np.array([*self.levels, None], object)[likeliest]).infer_objects()


Column = Number | Angle | Category
_AMOUNTS = {kind.role: kind for kind in (Number, Date, Time)}


@dataclass(frozen=True, eq=False)
class Records:
    """The fitted encoding. Its methods take a pandas frame with the fitted columns, in their order."""

    names: list[str]
    columns: list[Column]
    filler: GapFiller
    shares: np.ndarray  # (D,) of the squared distance between two fitted rows
    usual_count: int  # of the cells that a row has filled

    @classmethod
    def fit(cls, frame: pd.DataFrame, periodic: Any = None) -> "Records":
        names = list(map(str, frame.columns))
        periods = dict(zip(*checked_periods(periodic, len(names), names), strict=True))
        columns = [_fitted(column, periods.get(at)) for at, (_, column) in enumerate(frame.items())]
        parts = _encoded(columns, frame.iloc[sample_rows(len(frame), limits.AXES_ROWS)])
        filler = GapFiller.fit(np.hstack(parts))
        variances = np.array([np.ma.masked_invalid(part).var(axis=0).filled(0).sum() for part in parts])
        counts = sum(~np.isnan(part[:, 0]) for part in parts)
        return cls(names, columns, filler, variances / (variances.sum() or 1.0), int(np.median(counts)))

    @property
    def labels(self) -> list[str]:
        """The names of the encoded columns."""
        return [label for name, column in zip(self.names, self.columns, strict=True) for label in column.labels(name)]

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """(n, W) encoded rows, with their gaps filled."""
        rows = np.empty((len(frame), len(self.labels)))
        for part in blocks(*rows.shape):
            rows[part] = self.filler(np.hstack(_encoded(self.columns, frame.iloc[part])))
        return rows

    def decode(self, rows: np.ndarray) -> pd.DataFrame:
        decoded = [column.decode(block) for column, block in zip(self.columns, self._blocks(rows), strict=True)]
        return pd.DataFrame(dict(enumerate(decoded))).set_axis(self.names, axis=1)

    def with_numbers(self, frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
        """`frame` with the numbers of the encoded `rows`. Its other columns, its gaps and its extremes stay."""
        frame = frame.copy()
        for at, (column, block) in enumerate(zip(self.columns, self._blocks(rows), strict=True)):
            if column.role in ("number", "angle"):
                before = column.encode(frame.iloc[:, at])
                has_moved = (np.abs(before) < LIMIT).all(axis=1) & ~np.isclose(before, block, 0, 1e-12).all(axis=1)
                if has_moved.any():
                    frame.isetitem(at, np.where(has_moved, column.decode(block), Number.values(frame.iloc[:, at])))
        return frame

    def _blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.cumsum([len(column.labels("")) for column in self.columns])[:-1], axis=1)


def _fitted(column: pd.Series, period: float | None) -> Column:
    if period is not None:
        return Angle.fit(column, float(period))
    if (role := role_of(column)) in _AMOUNTS:
        return _AMOUNTS[role].fit(column)
    if not (isinstance(column.dtype, pd.CategoricalDtype) or is_identifier(column.name)):
        _refuse_stray_text(column)
    category, found = Category.fit(column), factorized(column)[1]
    levels = [*category.levels, None]
    read = zip(found, category.codes(pd.Series(found, dtype=object)), strict=True)
    if others := [f"{cell!r} as {levels[at]!r}" for cell, at in read if levels[at] not in (cell, None)]:
        warnings.warn(f"The column {column.name!r} is read with {listing(others, 5)}.", stacklevel=2)
    return category


def _refuse_stray_text(column: pd.Series) -> None:
    """As a category, a measurement would lose its order, and most of its values would be rare levels."""
    numbers, is_text = spelt_numbers(column)
    known = numbers[~np.isnan(numbers)]
    if len(known) > is_text.sum() and len(np.unique(known)) > _FEW_LEVELS:
        raise ValueError(
            f"The column {column.name!r} holds numbers, but {first_cell(column, is_text)}. Correct that or make it "
            'NaN. If the numbers are codes, give the column astype("category").'
        )


def _encoded(columns: Sequence[Column], frame: pd.DataFrame) -> list[np.ndarray]:
    return [column.encode(cells) for column, (_, cells) in zip(columns, frame.items(), strict=True)]
