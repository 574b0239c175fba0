"""What the cells of a data frame's column stand for: numbers, dates or levels."""

from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

_SPREADSHEET_ERRORS = {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
_WORDS_FOR_NOTHING = {"NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "<NA>"}
MISSING = frozenset({"", "?", "-", "--", "."} | _WORDS_FOR_NOTHING | _SPREADSHEET_ERRORS)


def role_of(column: pd.Series) -> str:
    """What a column holds: "number", "truth", "date" or "word"."""
    inferred = infer_dtype(column)
    if inferred in ("boolean", "categorical"):
        return "truth" if inferred == "boolean" else "word"
    if column.dtype.kind == "M" or inferred in ("date", "datetime", "period"):
        return "date"
    return "word" if spelt_numbers(column)[1].any() else "number"


def spelt_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The column as floats, and which of its cells are text. Durations and times of day are in seconds."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    if infer_dtype(column) in ("time", "timedelta"):
        column = column.map(_in_seconds, na_action="ignore")
    codes, found = factorized(column)
    numbers = [*map(_number, found), np.nan]
    return np.array(numbers, float)[codes], np.array([number is None for number in numbers])[codes]


def spelt_dates(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The column in seconds since 1970, and which of its cells are no dates. A period counts from its start."""
    if infer_dtype(column) == "period":
        column = pd.Series(pd.PeriodIndex(column).asfreq("s", "start").astype("int64"), column.index).where(
            column.notna()
        )
        return spelt_numbers(column)
    dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce").dt.tz_localize(None).to_numpy()
    seconds, is_text = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.zeros(len(column), bool)
    unread = np.isnan(seconds)  # pandas 2 parses only the years from 1678 to 2261
    codes, found = factorized(column[unread])
    others = [*map(_seconds, found), np.nan]
    seconds[unread], is_text[unread] = np.array(others, float)[codes], np.array([n is None for n in others])[codes]
    return seconds, is_text


def first_cell(column: pd.Series, mask: np.ndarray) -> str:
    at = int(mask.argmax())
    return f"row {at:,} (counted from 0) has {str(column.iloc[at])[:60]!r}"


def factorized(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """A code for each cell, which is -1 where it is missing or blank, and a plain value for each code."""
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        raise ValueError(f"The column {column.name!r} holds lists or the like. Give each value a column.") from error
    values = [value if isinstance(value, int | float) else str(value).strip() for value in found.tolist()]
    merged, _ = pd.factorize(np.array([spelling(value) or None for value in values], object))
    firsts = np.unique(merged, return_index=True)[1][int((merged < 0).any()) :]
    return np.append(merged, -1)[codes], [values[at] for at in firsts]


def spelling(level: Any) -> str:
    """The same for a level as a frame holds it and as a file spells it: 3.0 is 3, and TRUE is True."""
    text = str(int(level) if isinstance(level, float) and level.is_integer() else level)
    return text.title() if text.lower() in ("true", "false") else text


def folded(level: Any) -> str:
    return " ".join(spelling(level).casefold().split())


def usual_spellings(levels: list[Any], counts: np.ndarray) -> np.ndarray:
    """For each level, the position of the commonest that differs from it only by letter case or spacing.

    Where all the levels differ only so, as the genotypes AA, Aa and aa do, the case is their meaning.
    """
    folds, distinct = pd.factorize(np.array(list(map(folded, levels)), object))
    if len(distinct) < 2:
        return np.arange(len(levels))
    by_count = np.argsort(-counts, kind="stable")
    return by_count[np.unique(folds[by_count], return_index=True)[1]][folds]


def _in_seconds(cell: time | timedelta) -> float:
    return (datetime.combine(date.min, cell, None) - datetime.min if isinstance(cell, time) else cell).total_seconds()


def _number(cell: Any) -> float | None:
    try:
        return np.nan if cell in MISSING else float(cell)
    except ValueError:
        return None


def _seconds(cell: Any) -> float | None:
    try:
        return np.nan if cell in MISSING else pd.Timestamp(datetime.fromisoformat(str(cell))).timestamp()
    except ValueError:
        return None
