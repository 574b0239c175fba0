"""Telling column names such as 0, 1, 2, years, doses or gene numbers from a first row of data.

The first line is data if it is like the rows below it. If it is unlike them in its numbers and in its label, it holds
names. Anything between is a question for the user.
"""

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
_YEARS = (1800, 2200)
_ROUNDER = 0.6  # Of the fewest significant digits in any other row.
_LARGER = 3  # Times the largest median of any other row.


def is_numeric_header(first: Row, below: list[Row], typical: Typical) -> bool:
    """Whether the first line holds names. Raises where the file cannot decide."""
    below = [row for row in below if row.width == typical.width][:_ROWS_COMPARED]
    if first.width == typical.width - 1 and typical.has_row_names:
        first = Row(first.line, ["", *first.cells], typical.width)
    positions = [at for at in typical.numeric if at < len(first.cells) and _is_plain(first.cells[at])]
    if not below or not positions:
        return False
    names = [first.cells[at] for at in positions]
    others = [cells for row in below if all(map(_is_plain, cells := [row.cells[at] for at in positions]))]
    traits = _distinctive_traits(names, others)
    is_ordered = len(names) > 1 and _is_ordered(_values(names))
    corner = first.cells[0]
    has_corner = corner not in (row.cells[0] for row in below) and (
        names_things(corner) if corner else typical.has_row_names
    )
    has_odd_label = _has_odd_label(first, below, typical)

    if has_corner and (traits or (is_ordered and corner)):
        return True
    if (has_odd_label or typical.words_in(first)) and is_ordered and traits:
        return True
    if "long series" in traits or ("whole" in traits and bool(traits & {"from zero", "years"})):
        return True
    could_name = len(names) > 2 and (is_ordered or _are_serials(names))
    if has_corner or (traits and len(names) > 1) or (has_odd_label and could_name):
        raise ValueError(
            f"Line {first.line + 1} ({listing(names)}) could be column names or data. "
            f"Say which with --header {first.line + 1} or --header 0."
        )
    return False


def _distinctive_traits(names: list[str], others: list[list[str]]) -> set[str]:
    """What the numbers have in common with names, and with none of the other rows."""
    values = _values(names)
    are_serials = _are_serials(names)
    if not are_serials and not _is_ordered(values):
        return set()
    own = _traits(names)
    traits = own.difference(*map(_traits, others))
    traits |= own & {"from zero"} if len(names) > 2 else set()  # pandas' default names.
    if len(others) < _FEWEST_ROWS:
        return traits if own & {"from zero", "years", "long series"} else set()
    if _digits(names) <= _ROUNDER * min(map(_digits, others)):
        traits.add("round")
    below = np.array([_values(cells) for cells in others])
    reach = np.ptp(below, axis=0)
    is_outside = np.abs(values - below.min(axis=0) - reach / 2) > reach
    is_larger = np.median(values) > _LARGER * np.median(np.abs(below), axis=1).max()
    if (is_outside.mean() >= 0.5 or is_larger) and (are_serials or len(names) > 2):
        traits.add("outlying")
    return traits


def _traits(cells: list[str]) -> set[str]:
    values = _values(cells)
    is_whole = all(cell.lstrip("-").isdigit() for cell in cells)
    if not _is_ordered(values):
        return {"whole"} if is_whole else set()
    steps = np.diff(values)
    ratios = values[1:] / values[:-1] if (values > 0).all() else steps
    traits = {
        "whole": is_whole,
        "from zero": cells == [str(at) for at in range(len(cells))],
        "years": is_whole and len(cells) > 1 and _YEARS[0] < values.min() and values.max() < _YEARS[1],
        "rising" if values[-1] > values[0] else "falling": len(cells) >= _LONG_SERIES,
        "series": len(cells) > 2 and (np.allclose(steps, steps[0]) or np.allclose(ratios, ratios[0], rtol=0.01)),
        # A spectrometer's wavelengths are only roughly even.
        "long series": len(cells) > _LONG_SERIES and np.ptp(steps) < 0.5 * np.abs(steps).max(),
    }
    return {name for name, holds in traits.items() if holds}


def _has_odd_label(first: Row, below: list[Row], typical: Typical) -> bool:
    """Whether it stands alone where all labels below repeat, or where all have one shape."""
    label = typical.label(first)
    labels = Counter(map(typical.label, below))
    if not label or label in labels or len(below) < _FEWEST_ROWS:
        return False
    shapes = set(map(shape, labels))
    return min(labels.values()) > 1 or (len(shapes) == 1 and shape(label) not in shapes)


def _are_serials(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _is_plain(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None and "n" not in cell.lower()


def _values(cells: list[str]) -> np.ndarray:
    return np.array([float(cell.replace(",", ".")) for cell in cells])


def _is_ordered(values: np.ndarray) -> bool:
    """Rising or falling. Doses may be repeated, if there are at least three."""
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all()) and int(np.count_nonzero(steps)) >= min(len(steps), 2)


def _digits(cells: list[str]) -> int:
    return sum(max(len(re.sub(r"[eE].*|\D", "", cell).strip("0")), 1) for cell in cells)
