"""What the cells of a data frame's column stand for: numbers, dates or levels."""

import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

Reading = tuple[np.ndarray, np.ndarray]  # floats with NaN for gaps, and which cells are text that means no such thing

_SPREADSHEET_ERRORS = {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
_WORDS_FOR_NOTHING = {"NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "<NA>"}
MISSING = frozenset({"", "?", "-", "--", "."} | _WORDS_FOR_NOTHING | _SPREADSHEET_ERRORS)
_DATE = re.compile(r"\d{4}-\d\d")
_TIME = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:[-+]\d\d:\d\d)?")


def role_of(column: pd.Series) -> str:
    """What a column holds: "number", "truth", "date", "time" or "word"."""
    inferred = infer_dtype(column)
    if inferred in ("boolean", "categorical"):
        return "truth" if inferred == "boolean" else "word"
    if column.dtype.kind == "M" or inferred in ("date", "datetime", "period"):
        return "date"
    if inferred == "time" or not (is_text := spelt_numbers(column)[1]).any():
        return "time" if inferred == "time" else "number"
    first = str(column.iloc[is_text.argmax()]).strip()
    if _DATE.match(first) and not spelt_dates(column)[1].any():
        return "date"
    # Beside 1:02:10, 59:30 would be minutes and seconds.
    is_time = _TIME.fullmatch(first) and column[is_text].astype(str).str.count(":").nunique() == 1
    return "time" if is_time and not spelt_times(column)[1].any() else "word"


def spelt_numbers(column: pd.Series) -> Reading:
    """Durations are in seconds."""
    if column.dtype.kind == "m" or (column.dtype == object and infer_dtype(column) == "timedelta"):
        column = pd.to_timedelta(column).dt.total_seconds()
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    return _read(column, float)


def spelt_dates(column: pd.Series) -> Reading:
    """In seconds since 1970. A period counts from its start."""
    if infer_dtype(column) == "period":
        starts = pd.PeriodIndex(column).asfreq("s", "start")
        return np.where(starts.isna(), np.nan, starts.asi8), np.zeros(len(column), bool)
    dates = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce").dt.tz_localize(None).to_numpy()
    seconds, is_text = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.zeros(len(column), bool)
    unread = np.isnan(seconds)  # pandas 2 parses only the years from 1678 to 2261
    seconds[unread], is_text[unread] = _read(
        column[unread], lambda cell: pd.Timestamp(datetime.fromisoformat(str(cell))).timestamp()
    )
    return seconds, is_text


def spelt_times(column: pd.Series) -> Reading:
    """Times of day, in seconds since midnight."""
    return _read(column, _clock_seconds)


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
    return " ".join(unicodedata.normalize("NFKC", spelling(level)).casefold().removesuffix(".").split())


def usual_spellings(levels: list[Any], counts: np.ndarray) -> np.ndarray:
    """For each level, the position of the commonest that differs from it only by case, spacing or a full stop.

    Where all the levels differ only so, as the genotypes AA, Aa and aa do, the case is their meaning.
    """
    folds, distinct = pd.factorize(np.array(list(map(folded, levels)), object))
    if len(distinct) < 2:
        return np.arange(len(levels))
    by_count = np.argsort(-counts, kind="stable")
    return by_count[np.unique(folds[by_count], return_index=True)[1]][folds]


def _read(column: pd.Series, parse: Callable[[Any], float]) -> Reading:
    codes, found = factorized(column)
    values, is_text = np.full(len(found) + 1, np.nan), np.zeros(len(found) + 1, bool)  # the last is for gaps
    for at, cell in enumerate(found):
        try:
            values[at] = np.nan if cell in MISSING else parse(cell)
        except ValueError:
            is_text[at] = True
    return values[codes], is_text[codes]


def _clock_seconds(cell: Any) -> float:
    if not (match := _TIME.fullmatch(str(cell))):
        raise ValueError(cell)
    hours, minutes, seconds = map(float, match.groups("0"))
    return 60 * (60 * hours + minutes) + seconds
