"""Which character separates the fields of a text table."""

import re
from collections.abc import Collection
from typing import NamedTuple

from uncrumple._io.numerals import MISSING, looks_numeric
from uncrumple._io.tables.fields import SPACES, records
from uncrumple._io.tables.sample import later_rows, of_usual_width, rows_of

DELIMITERS = "\t;|,"
_REGULAR_SHARE = 0.9


class _Fit(NamedTuple):
    regular: bool = False  # Nearly all rows have one width.
    numbers: float = -1  # The share of cells that are numbers.
    glued: bool = False  # Most rows have a cell with a space between digits.


def separator(lines: list[str], na_values: Collection[str]) -> str:
    """The separator that gives rows of one width and leaves the largest share of cells as numbers."""
    fits = {sep: _fit(lines, sep, na_values) for sep in DELIMITERS}
    best = max(fits, key=lambda sep: (fits[sep].numbers > 0, *fits[sep][:2]))
    delimited = fits[best]
    spaced = _fit(lines, SPACES, na_values)
    # Spaces also occur inside text, so they win only where they explain everything or the delimiter clearly fails.
    fails = not delimited.regular or delimited.numbers <= 0 or delimited.glued
    is_better = spaced[:2] > delimited[:2] or delimited.numbers <= 0
    if is_better and spaced.numbers > 0 and (spaced.numbers == 1 or fails):
        return SPACES
    return best if delimited.numbers >= 0 else ","


def _fit(lines: list[str], sep: str, na_values: Collection[str]) -> _Fit:
    if not any(sep in line or (sep == SPACES and "\t" in line) for line in lines):
        return _Fit()
    later = later_rows(rows_of(records(lines, sep), sep, na_values), sep)
    usual = of_usual_width(later)
    if not usual or usual[0].width < 2:
        return _Fit()
    cells = [cell for row in usual for cell in row.cells if cell not in MISSING]
    return _Fit(
        regular=len(usual) >= _REGULAR_SHARE * len(later),
        numbers=sum(map(looks_numeric, cells)) / max(len(cells), 1),
        glued=sum(bool(re.search(r"\d +[-+]?\d", cell)) and not looks_numeric(cell) for cell in cells) >= len(usual),
    )
