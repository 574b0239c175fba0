"""Which cells of a table are numbers."""

import re
import unicodedata

import numpy as np
import pandas as pd

_SPREADSHEET_ERRORS = {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"}
_BLANKS = {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "<NA>", "?", "-", "."}
MISSING = frozenset(_BLANKS | _SPREADSHEET_ERRORS)
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DECORATED = re.compile(r"[-+(]?[$€£¥]?\s?-?(\d{1,3}([,.' ]\d{3})+|\d+)([.,]\d+)?\s?[%$€£)]?")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def is_number(cell: str) -> bool:
    """Whether the cell is a plain number, with either decimal mark."""
    return _NUMBER.fullmatch(_plain(cell)) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a person would call the cell a number: `1,234.50` and `12%` count."""
    return is_number(cell) or _DECORATED.fullmatch(_plain(cell)) is not None


def is_text(cell: str) -> bool:
    return cell.strip() not in MISSING and not looks_numeric(cell)


def mostly_numeric(column: pd.Series) -> bool:
    """Whether more than half of the filled cells are numbers, judged on cells spread along the column."""
    if column.dtype.kind in "fiu":
        return not np.isnan(to_numbers(column)).all()
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    filled = column.dropna()
    cells = [str(cell).strip() for cell in filled.iloc[:: len(filled) // 1000 + 1]]
    cells = [cell for cell in cells if cell not in MISSING]
    return sum(map(looks_numeric, cells)) > len(cells) / 2


def to_numbers(column: pd.Series, *, decimal: str = ".", grouped: bool = False) -> np.ndarray:
    """The column as floats, NaN where missing. Thousands separators are accepted only if `grouped`."""
    if column.dtype.kind in "fiub":
        dtype = np.float32 if column.dtype == np.float32 else np.float64
        return column.to_numpy(dtype) if isinstance(column.dtype, np.dtype) else column.to_numpy(dtype, na_value=np.nan)
    values = np.full(len(column), np.nan)
    for row in np.flatnonzero(column.notna()).tolist():
        cell = column.array[row]
        value = _parsed(cell, decimal, grouped) if isinstance(cell, str) else _parsed(str(cell), ".", False)
        if value is None:
            raise ValueError(_complaint(str(cell), row, str(column.name), decimal))
        values[row] = value
    return values


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def _parsed(cell: str, decimal: str, grouped: bool) -> float | None:
    cell, other_mark = _plain(cell), "," if decimal == "." else "."
    if cell in MISSING:
        return np.nan
    if grouped and _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(f"[{other_mark}' ]", "", cell)
    return float(cell.replace(",", ".")) if other_mark not in cell and _NUMBER.fullmatch(cell) else None


def _complaint(cell: str, row: int, name: str, decimal: str) -> str:
    advice = f"Correct the cell, or leave the column out with --exclude {name!r}."
    if looks_numeric(cell) and (marks := [mark for mark in ".," if _parsed(cell, mark, True) is not None]):
        advice = f"The decimal mark was taken to be {decimal!r}. Correct the cell, or state the mark: "
        advice += (
            " or ".join(f"--decimal {mark!r} reads it as {_parsed(cell, mark, True):.15g}" for mark in marks) + "."
        )
    elif row == 0 and not re.search(r"\d", cell):
        advice += " If this row holds the column names, give its line with --header."
    return f"Data row {row + 1:,} of the numeric column {name!r} holds {cell[:60]!r}, not a plain number. {advice}"
