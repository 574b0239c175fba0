"""Telling column names such as 0, 1, 2, years, doses or gene numbers from a first row of data."""

import re
from collections import Counter

import numpy as np

from uncrumple._io.bookkeeping import names_things
from uncrumple._io.names import listing
from uncrumple._io.numerals import NUMBER
from uncrumple._io.tables.sample import Row, Typical, shape

_ROWS_COMPARED = 200
_FEWEST_ROWS = 5  # Among fewer, any row may stand out.
_LONG_SERIES = 5  # One row in 60 of this length is in order by chance.
_ROUNDER = 0.6  # Of the fewest significant digits in any other row.
_LARGER = 3  # Times the largest median of any other row.
_YEAR = re.compile(r"(18|19|20|21)\d\d")


def is_numeric_header(first: Row, below: list[Row], typical: Typical) -> bool:
    """Whether the first line's label and numbers are both unlike those below. Raises where only one is."""
    if first.width == typical.width - 1 and typical.has_row_names:
        first = Row(first.line, ["", *first.cells], typical.width)
    below = [row for row in below if row.width == typical.width][:_ROWS_COMPARED]
    positions = [at for at in typical.numeric if at < len(first.cells) and _is_plain(first.cells[at])]
    if not below or not positions:
        return False
    rows = [cells for row in (first, *below) if all(map(_is_plain, cells := [row.cells[at] for at in positions]))]
    names, corner = rows[0], first.cells[0]
    values = np.array([[float(cell.replace(",", ".")) for cell in cells] for cells in rows])
    steps = np.diff(values)
    # Doses may be repeated, if there are at least three.
    is_ordered = ((steps >= 0).all(1) | (steps <= 0).all(1)) & ((steps != 0).sum(1) >= (2 if len(names) > 2 else 1))
    could_name = is_ordered[0] or (all(map(str.isdigit, names)) and len(set(names)) == len(names))
    is_unlike, is_series = _compared(rows, values, is_ordered) if could_name else (False, False)
    has_corner = all(row.cells[0] != corner for row in below) and (
        names_things(corner) if corner else typical.has_row_names
    )
    has_odd_label = _has_odd_label(first, below, typical)
    if is_series or (has_corner and (is_unlike or (corner and is_ordered[0]))):
        return True
    if (has_odd_label or typical.words_in(first)) and is_ordered[0] and is_unlike:
        return True
    if has_corner or (is_unlike and len(names) > 1) or (has_odd_label and could_name and len(names) > 2):
        raise ValueError(
            f"Line {first.line + 1} ({listing(names)}) could be column names or data. "
            f"Say which with --header {first.line + 1} or --header 0."
        )
    return False


def _compared(rows: list[list[str]], values: np.ndarray, is_ordered: np.ndarray) -> tuple[bool, bool]:
    """Whether the first row has a trait of names that no other has, and whether it is plainly a series of names."""
    width, steps = len(rows[0]), np.diff(values)
    is_whole = np.array([all(cell.lstrip("-").isdigit() for cell in cells) for cells in rows])
    unevenness = steps.max(axis=1, initial=-np.inf) - steps.min(axis=1, initial=np.inf)
    is_even = is_ordered & (unevenness < np.abs(steps).max(axis=1, initial=0) / 2)  # As wavelengths roughly are.
    counts = width > 1 and rows[0] == list(map(str, range(width)))  # pandas' default names.
    are_years = is_ordered & [all(map(_YEAR.fullmatch, cells)) for cells in rows]
    whole, years, even, long = (t[0] and not t[1:].any() for t in (is_whole, are_years, is_even, is_ordered))
    is_series = (even and width > _LONG_SERIES) or (whole and (counts or years))
    if (is_unlike := is_series or years or (counts and width > 2)) or len(rows) <= _FEWEST_ROWS:
        return is_unlike, is_series
    digits = [sum(max(len(re.sub(r"[eE].*|\D", "", cell).strip("0")), 1) for cell in cells) for cells in rows]
    reach = np.ptp(values[1:], axis=0)
    is_outside = (np.abs(values[0] - values[1:].min(axis=0) - reach / 2) > reach).mean() >= 1 / 2
    is_larger = np.median(values[0]) > _LARGER * np.median(np.abs(values[1:]), axis=1).max()
    is_outlying = (is_outside or is_larger) and (is_whole[0] or width > 2)
    is_spaced = (long and width >= _LONG_SERIES) or (even and width > 2 and np.allclose(steps[0], steps[0, 0]))
    return whole or is_spaced or is_outlying or digits[0] <= _ROUNDER * min(digits[1:]), False


def _has_odd_label(first: Row, below: list[Row], typical: Typical) -> bool:
    """Whether it stands alone where all labels below repeat, or where all have one shape."""
    label, labels = typical.label(first), Counter(map(typical.label, below))
    shapes = set(map(shape, labels))
    is_regular = min(labels.values()) > 1 or (len(shapes) == 1 and shape(label) not in shapes)
    return bool(label) and label not in labels and len(below) >= _FEWEST_ROWS and is_regular


def _is_plain(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None and "n" not in cell.lower()
