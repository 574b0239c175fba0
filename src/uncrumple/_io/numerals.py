"""Which cells of a table are numbers, and what numbers they are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from uncrumple._data.values import MISSING

UNIT = re.compile(r"\s?[%$€£¥]\s?")
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DECORATED = re.compile(r"[-+]?[$€£¥]?\s?-?(\d{1,3}([,.' ]\d{3})+|\d+)([.,]\d+)?\s?[%$€£)]?")
_NEGATIVE = re.compile(
    r"([$€£¥]?) *\(([$€£¥]?[\d.,][\d.,' ]*[%$€£]?)\)|([\d.,]*\d)-"
)  # (1.4) and 1.4-, as in accounts.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d+$)")
_BEYOND_LIMIT = re.compile(r"[<>≤≥].*|n\.?d\.?|b[dq]l|lo[dq]", re.IGNORECASE)  # An assay's way to give no number.
_CHOICES = re.compile(r"0|[1-9]\d?(, ?[1-9]\d?)*")
_TRUTHS = {"true": "1", "false": "0"}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}
TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1.234 is a thousand and more, or one and a bit.
_CELLS_JUDGED = 1000
_EXACT_DIGITS = 15  # A float holds no more.


def value_of(cell: str) -> float | None:
    """The value of a plain number with either decimal mark."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell := _plain(cell)) else None


def looks_numeric(cell: str) -> bool:
    """Whether a person would call the cell a number: `1,234.50` and `12%` count."""
    return bool(NUMBER.fullmatch(cell) or NUMBER.fullmatch(cell := _plain(cell)) or _DECORATED.fullmatch(cell))


def is_text(cell: str) -> bool:
    return cell.strip() not in MISSING and not looks_numeric(cell)


def are_codes(cells: Iterable[str]) -> bool:
    """Digits that no number could stand for: they have leading zeros, or are too many."""
    filled = {cell.strip() for cell in cells} - MISSING
    lost = (len(cell) > _EXACT_DIGITS or (len(cell) > 1 and cell[0] == "0") for cell in filled)
    return all(map(str.isdigit, filled)) and any(lost)


def mostly_numeric(column: pd.Series) -> bool:
    """Whether more than half of the filled cells are numbers, judged on cells spread along the column."""
    if column.dtype.kind in "fiu":
        return bool(column.notna().any())
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    cells = [cell for cell in _some_cells(column) if not _BEYOND_LIMIT.fullmatch(cell)]
    return sum(map(looks_numeric, cells)) > len(cells) / 2 and not are_lists(map(str, column.dropna().unique()))


def are_lists(cells: Iterable[str]) -> bool:
    """Answers to "tick all that apply", such as 1,3. Unlike decimals, pairs rise, and most choices also lead."""
    filled = set(map(str.strip, cells)) - MISSING
    lists = [list(map(int, cell.split(","))) for cell in filled] if all(map(_CHOICES.fullmatch, filled)) else []
    if not (later := {choice for choices in lists for choice in choices[1:]}) or max(map(len, lists)) > 2:
        return bool(later)
    rise = all(choices[0] < choices[1] for choices in lists if choices[1:])
    return rise and len(later.intersection(choices[0] for choices in lists)) >= len(later) / 2


def is_boolean(column: pd.Series) -> bool:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind == "b"
    return set() < set(map(str.lower, _some_cells(column))) <= _TRUTHS.keys()


def _some_cells(column: pd.Series) -> list[str]:
    step = len(column) // _CELLS_JUDGED + 1
    spread = column.iloc[::step].dropna()
    cells = (str(cell).strip() for cell in (spread if len(spread) else column.dropna().iloc[:_CELLS_JUDGED]))
    return [cell for cell in cells if cell not in MISSING]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove, by being numbers with that mark and not with the other."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    votes = Counter[str]()
    for cell in marked[:: len(marked) // _CELLS_JUDGED + 1]:
        if len(marks := _readings(_bare(cell))) == 1:
            votes.update(list(marks))
    return None if not votes else "," if votes[","] > votes["."] else "."


def to_numbers(column: pd.Series, *, stated: str | None = None, usual: str | None = None) -> np.ndarray:
    """The column as floats, NaN where missing.

    The decimal mark is the one `stated` by the user, or proved by the column, or `usual` in the rest of its table.
    """
    if column.dtype.kind in "fiub":
        dtype = np.float32 if column.dtype == np.float32 else np.float64
        return column.to_numpy(dtype) if isinstance(column.dtype, np.dtype) else column.to_numpy(dtype, na_value=np.nan)
    cells = column.astype(object).where(column.notna(), "").tolist()
    if is_boolean(column):
        cells = [_TRUTHS.get(str(cell).strip().lower(), cell) for cell in cells]
    texts = list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))
    proven = stated or decimal_mark(texts) or usual
    decimal = proven or "."
    unit = unit_of(texts)
    bare = {cell: _bare(cell) if unit else _plain(cell) for cell in texts}
    # Among numbers with three decimals, one with the other mark is as likely a slip as a thousand.
    is_doubtful = not stated and (not proven or any(cell[-4:-3] == decimal for cell in bare.values()))
    known = {cell: _parsed(text, decimal, is_doubtful) for cell, text in bare.items()}
    values = [known[cell] if isinstance(cell, str) else _parsed(str(cell), ".") for cell in cells]
    if None in values:
        row = values.index(None)
        raise ValueError(_complaint(str(cells[row]), row, str(column.name), decimal))
    return np.array(values, np.float64)


def unit_of(cells: Collection[object]) -> str | None:
    """The percent or currency sign that every filled cell has. Zero needs none."""
    filled = (cell for cell in cells if isinstance(cell, str) and cell.strip() not in MISSING and cell.strip() != "0")
    signs = {"".join(UNIT.findall(cell)).strip() for cell in filled}
    return signs.pop() or None if len(signs) == 1 else None


def typed(column: pd.Series) -> pd.Series:
    """A column that was kept as text, as the numbers that it spells if it is all numbers and no codes."""
    if column.dtype.kind == "O" and mostly_numeric(column) and not are_codes(column.dropna().astype(str)):
        with suppress(ValueError):  # A label with a typo is still a label.
            return pd.Series(to_numbers(column), column.index, name=column.name)
    return column


def _plain(cell: str) -> str:
    cell = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")).strip()
    if cell[-1:] in ")-" and (negative := _NEGATIVE.fullmatch(cell)):
        return "-" + "".join(negative.groups(""))
    return _FORTRAN_EXPONENT.sub("e", cell) if "d" in cell.lower() else cell


def _bare(cell: str) -> str:
    return UNIT.sub("", _plain(cell))


def _parsed(cell: str, decimal: str, is_doubtful: bool = False) -> float | None:
    other_mark = "," if decimal == "." else "."
    if cell in MISSING:
        return np.nan
    if _GROUPED[decimal].fullmatch(cell) and not (is_doubtful and TWO_READINGS.fullmatch(cell)):
        cell = re.sub(f"[{other_mark}' ]", "", cell)
    return float(cell.replace(",", ".")) if other_mark not in cell and NUMBER.fullmatch(cell) else None


def _readings(cell: str) -> dict[str, float]:
    return {mark: value for mark in ".," if (value := _parsed(cell, mark)) is not None}


def readings_by_flag(cell: str) -> str:
    return " or ".join(f"--decimal {mark!r} reads it as {value:.15g}" for mark, value in _readings(_bare(cell)).items())


def _complaint(cell: str, row: int, name: str, decimal: str) -> str:
    advice = f"Correct the cell, or leave the column out with --exclude {name!r}."
    if _readings(_plain(cell)):
        advice = f"The decimal mark was taken to be {decimal!r}. Correct the cell, or state the mark: "
        advice += f"{readings_by_flag(cell)}."
    elif not looks_numeric(cell):
        advice += f" If it stands for a missing value, add --na-values {cell[:60].strip()!r}."
        advice += " If this row holds the column names, give its line with --header." if row == 0 else ""
    return f"Data row {row + 1:,} of the numeric column {name!r} holds {cell[:60]!r}, not a plain number. {advice}"
