"""The apostrophe that keeps text from being run as a formula when a CSV file is opened in a spreadsheet."""

from typing import Any

import pandas as pd

from uncrumple._data.values import MISSING
from uncrumple._io.numerals import NUMBER


def as_inert_text(column: pd.Series) -> pd.Series:
    """The column, with an apostrophe before each text that begins like a formula."""
    return column.map(guarded, na_action="ignore") if column.dtype.kind == "O" else column


def guarded(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and _is_formula(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    text = cell.lstrip("'").strip()  # Text that looks guarded is guarded again, so that it too reads back unchanged.
    return len(text) > 1 and text[0] in "=+-@" and text not in MISSING and not NUMBER.fullmatch(text)
