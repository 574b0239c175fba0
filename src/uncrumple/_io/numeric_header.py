"""Telling column names such as 0, 1, 2, years, doses or wavelengths from a first row of data."""

import re

import numpy as np

from uncrumple._io.cells import is_number
from uncrumple._io.names import listing

_CORNER = re.compile(r"|(\w+[ _])?(id|name|sample|label|class|gene|country)", re.IGNORECASE)
_LONG_SERIES = 6
_ROWS_COMPARED = 20


def is_numeric_header(line: int, cells: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Whether the numbers form a series unlike the rows below. Raises where that is as likely as not."""
    positions = [at for at in numeric if is_number(cells[at]) and cells[at].isascii()]
    series, below = [cells[at] for at in positions], [row for row in below if len(row) == len(cells)]
    steps = _steps(cells, positions)
    compared = [_steps(row, positions) for row in below[:_ROWS_COMPARED]]
    # The corner above a column of row names is empty, or a word for such a column.
    has_corner = _CORNER.fullmatch(cells[0]) and len({row[0] for row in below} - {"", cells[0]}) == len(below)
    if not below or (has_corner and cells[0]):
        return bool(below)
    if not _is_ordered(steps):
        return False
    if has_corner or (len(series) >= _LONG_SERIES and _is_even(steps) and not any(map(_is_even, compared))):
        return True

    counts_from_zero = series == [str(at) for at in range(len(series))]
    is_whole_series = len(series) > 2 and _is_even(steps) and all(map(str.isdigit, series))
    whole_below = np.mean([row[at].lstrip("-").isdigit() for row in below for at in positions])
    if (counts_from_zero or is_whole_series) and whole_below < 0.1:
        return True
    are_years = is_whole_series and 1800 < int(series[0]) < 2200 and abs(steps).max() <= 10
    is_plausible = is_whole_series and (counts_from_zero or are_years) and not any(map(_is_even, compared[:2]))
    stands_alone = len(series) >= 5 and len(compared) >= 5 and (steps > 0).all() and not any(map(_is_ordered, compared))
    if is_plausible or stands_alone:
        raise ValueError(
            f"Line {line + 1} ({listing(series)}) could be column names or data. "
            f"Say which with --header {line + 1} or --header 0."
        )
    return False


def _steps(cells: list[str], positions: list[int]) -> np.ndarray:
    chosen = (cells[at] for at in positions)
    values = np.array([float(cell.replace(",", ".")) for cell in chosen if is_number(cell) and cell.isascii()])
    return np.diff(values[np.isfinite(values)])


def _is_ordered(steps: np.ndarray) -> bool:
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def _is_even(steps: np.ndarray) -> bool:
    return _is_ordered(steps) and bool(np.ptp(steps) < 0.5 * abs(steps).max())
