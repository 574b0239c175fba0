"""Which columns of a table are features, and whether they are records or like measurements.

docs/records.md states the rule. The command asks the same functions about a file.
"""

import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import Source, StoredRows, as_source, dense_if_loadable, in_memory, mapped
from uncrumple._data.angles import checked_periods
from uncrumple._data.headings import is_cytometry, is_never_measured
from uncrumple._data.names import listing
from uncrumple._data.options import DataOptions
from uncrumple._data.records import Category, Number, Records
from uncrumple._data.values import role_of

_OTHER_DATE = re.compile(  # whose day may come first or second, so that they have no sure order
    r"\d{4}[./]\d\d?[./]\d|\d\d?[-. ](\d\d?|[a-z]{3,9})[-. ]\d{4}|\d\d?/\d\d?/\d\d|[a-z]{3,9}\.? \d\d?, \d{4}", re.I
)
_UNLIKE = 10  # a ratio of spreads, at which the narrower column has a hundredth of the say
MOST_NUMBERS = 50  # more are genes, pixels or wavelengths, whose spreads differ for a reason
_NAMED_COLUMNS = 5


@dataclass(frozen=True, eq=False)
class Selection:
    """From a table to rows of numbers, and back."""

    names: list[str]  # of all its columns
    features: list[int]  # the positions of those that count: the numbers, and then the others
    records: Records | None  # None: the features are numbers, and are taken as they are
    is_mixed: bool  # it holds more than numbers, so rows come back as a frame

    @classmethod
    def fit(cls, X: Any, options: DataOptions) -> "Selection | None":
        """None for rows that are all numbers, and that are taken as they are."""
        if options.records and (option := options.against_records):
            raise ValueError(f"{option} is for columns of like numbers, so it cannot go with records=True.")
        may_be_records = options.records is None and not options.treats_numbers
        if is_numeric_table(X) and not (
            options.records or (may_be_records and is_frame(X) and X.shape[1] <= MOST_NUMBERS)
        ):
            return None
        frame = as_pandas(X)
        if frame.empty:
            as_source(frame)  # which says what is wrong
        names = list(map(str, frame.columns))
        numbers, words, dates = _by_role(frame, options)
        are_records = options.records
        if are_records is None and (may_be_records or ((words or dates) and not options.against_records)):
            values = (Number.values(frame.iloc[:, at]) for at in numbers)
            are_records = look_like_records([names[at] for at in numbers], values, len(words))
        features = numbers + sorted(words + dates) if are_records else numbers
        if not features and (
            option := options.against_records or (None if options.records is None else "records=False")
        ):
            raise ValueError(f"{option} is for columns of like numbers, and the column {names[0]!r} holds none.")
        if not features:
            raise ValueError("No column holds numbers, or words that repeat.")
        if not are_records and len(features) == len(names):
            return None
        _warn_of_labels(np.delete(np.array(names, object), features).tolist(), options)
        selection = cls(names, features, None, not is_numeric_table(frame))
        if not are_records:
            return selection
        return replace(selection, records=Records.fit(frame.iloc[:, features], selection.periods(options.periodic)))

    @property
    def labels(self) -> list[str]:
        """The names of the columns that `encode` gives."""
        return self.records.labels if self.records else [self.names[at] for at in self.features]

    def periods(self, periodic: Any) -> Any:
        """The option `periodic`, by the positions among the features."""
        if not isinstance(periodic, Mapping):
            return periodic
        columns, periods = checked_periods(periodic, len(self.names), self.names)
        return {self.features.index(at): period for at, period in zip(columns.tolist(), periods, strict=True)}

    def completed(self, X: Any) -> pd.DataFrame:
        """Later rows as a frame, which may have come without the columns that are no features."""
        frame, kept = as_pandas(X), sorted(self.features)
        if len(kept) < len(self.names) and list(map(str, frame.columns)) == [self.names[at] for at in kept]:
            return self._with_all_columns(frame, kept)
        return frame

    def encode(self, table: Any) -> Source:
        """From a frame or a `Source`. Rows that are not in memory are encoded as they are read."""
        if isinstance(table, StoredRows):
            return replace(mapped(table, self.encode), width=len(self.labels), dtype=np.dtype(np.float64))
        features = as_pandas(table).iloc[:, self.features]
        return self.records(features) if self.records and len(features) else as_source(as_numbers(features))

    def decode(self, rows: np.ndarray) -> Any:
        """Columns that are no features come back empty."""
        features = self.records.decode(rows) if self.records else pd.DataFrame(rows)
        frame = self._with_all_columns(features, self.features)
        return frame if self.is_mixed else frame.to_numpy(rows.dtype)

    def with_numbers(self, frame: Any, rows: np.ndarray) -> Any:
        """`frame` with the numbers of the encoded `rows`."""
        frame = as_pandas(frame)
        moved = self.records.with_numbers(frame.iloc[:, self.features], rows) if self.records else pd.DataFrame(rows)
        frame = frame.copy()
        for at, (_, column) in zip(self.features, moved.items(), strict=True):
            frame.isetitem(at, column.array)
        return frame if self.is_mixed else frame.to_numpy(rows.dtype, na_value=np.nan)

    def by_column(self, values: np.ndarray, others: float) -> np.ndarray:
        """`values` of the features, in the order of the table's columns."""
        spread = np.full(len(self.names), others)
        spread[self.features] = values
        return spread

    def _with_all_columns(self, frame: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
        return frame.set_axis(positions, axis=1).reindex(columns=range(len(self.names))).set_axis(self.names, axis=1)


def look_like_records(names: Sequence[str], numbers: Iterable[np.ndarray], n_words: int) -> bool:
    """For a table with these columns of `numbers`, and `n_words` that are categories."""
    if is_cytometry(names):
        return False
    if n_words > len(names) or not names:
        return True
    if len(names) > MOST_NUMBERS or all(name[-1:].isdigit() or name.lower() in ("x", "y", "z") for name in names):
        return False
    spreads = np.array([known.std() for column in numbers if len(known := column[np.isfinite(column)])])
    return bool(spreads.max(initial=0) > _UNLIKE * spreads[spreads > 0].min(initial=np.inf))


def is_category(name: str, cells: pd.Series) -> bool:
    """Not for dates, nor for identifiers and free text, most of whose cells are too rare to have their own level."""
    if is_never_measured(name):
        return False
    cells = cells.iloc[sample_rows(len(cells), limits.AXES_ROWS)]
    category = Category.fit(cells)
    if all(_OTHER_DATE.match(str(level)) for level in category.levels):
        return False
    codes = category.codes(cells)
    return bool(len(np.unique(codes[codes >= 0])) > 1 and np.mean(codes[codes >= 0] < len(category.levels)) > 1 / 2)


def are_dummies(truths: Sequence[np.ndarray], n_numbers: int) -> bool:
    """Whether columns of True and False are numbers: they are most of the table, or two neighbours are never both."""
    are_exclusive = (not (first & second).any() for first, second in pairwise(truths))
    return len(truths) > 1 and (len(truths) > n_numbers or any(are_exclusive))


def is_frame(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or _is_polars(X)


def is_numeric_table(X: Any) -> bool:
    """Whether X is anything but a pandas or polars frame with a column whose type is not a number's."""
    if isinstance(X, pd.DataFrame):
        return all(dtype.kind in "fiuc" for dtype in set(X.dtypes))
    return not _is_polars(X) or all(dtype.is_numeric() for dtype in X.dtypes)


def as_numbers(X: Any) -> Any:
    """X, with floats for a frame's columns that are no plain numbers, such as durations and text with gaps."""
    if is_numeric_table(X):
        return X
    frame = as_pandas(X).copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiubc":
            frame.isetitem(at, Number.values(frame.iloc[:, at]))
    return frame


def as_pandas(X: Any) -> pd.DataFrame:
    if not _is_polars(X):
        return X if isinstance(X, pd.DataFrame) else _framed(X)
    polars = sys.modules["polars"]  # Its own conversion needs pyarrow.
    kinds = {name: "category" for name, dtype in X.schema.items() if dtype in (polars.Categorical, polars.Enum)}
    return pd.DataFrame({column.name: column.to_numpy() for column in X}).astype(kinds)


def _is_polars(X: Any) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame)


def _framed(X: Any) -> pd.DataFrame:
    if isinstance(X, list | tuple | np.ndarray) and np.ndim(X) == 2 and np.asarray(X).dtype.kind in "OSU":
        return pd.DataFrame(np.asarray(X, object)).infer_objects()
    return pd.DataFrame(dense_if_loadable(in_memory(as_source(X))), columns=getattr(X, "columns", None))


def _by_role(frame: pd.DataFrame, options: DataOptions) -> tuple[list[int], list[int], list[int]]:
    """The positions of the numbers, of the words that may be features, and of the dates and times."""
    names = list(map(str, frame.columns))
    roles = np.array([role_of(column) for _, column in frame.items()], object)
    if isinstance(options.periodic, Mapping):
        roles[checked_periods(options.periodic, len(names), names)[0]] = "number"
    truths = [Number.values(frame.iloc[:, at]) == 1 for at in np.flatnonzero(roles == "truth")]
    takes_numbers = options.treats_numbers if options.records is None else not options.records
    if takes_numbers or len(truths) == len(names) or are_dummies(truths, np.sum(roles == "number")):
        roles[roles == "truth"] = "number"
    words = np.flatnonzero(np.isin(roles, ["word", "truth"])).tolist()
    words = [at for at in words if options.records or is_category(names[at], frame.iloc[:, at])]
    return np.flatnonzero(roles == "number").tolist(), words, np.flatnonzero(np.isin(roles, ["date", "time"])).tolist()


def _warn_of_labels(names: list[str], options: DataOptions) -> None:
    if names:
        remedy = "" if options.against_records else " records=True makes a feature of every column."
        listed = listing(map(repr, names), _NAMED_COLUMNS)
        warnings.warn(f"Taken for labels, and left out of the distances: {listed}.{remedy}", stacklevel=2)
