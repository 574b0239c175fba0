"""Keeping text from being run as a formula when a CSV file is opened in a spreadsheet."""

import pandas as pd

from uncrumple._io.numerals import MISSING, is_number


def as_inert_text(column: pd.Series) -> pd.Series:
    """The column, with an apostrophe before each text that begins like a formula."""
    if column.dtype.kind != "O":
        return column
    return column.map(_inert, na_action="ignore")


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or cell.lstrip()[:1] not in ("=", "+", "-", "@"):
        return cell
    return cell if len(cell) == 1 or cell in MISSING or is_number(cell) else "'" + cell
