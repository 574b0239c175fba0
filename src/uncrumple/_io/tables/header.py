"""Which of the first lines names the columns, even with names such as 0, 1, 2 or years, and where the data begin."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from uncrumple._data.names import listing
from uncrumple._io.bookkeeping import names_things
from uncrumple._io.numerals import NUMBER, is_text
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.sample import COMMENT_MARK, Row, Typical, shape

# `% fat`, `# of rooms` and `#` are names. `# x`, `#x` and `//X` are names behind a mark.
_MARK_BEFORE_NAMES = re.compile(r"(#! FIELDS |#+ *(?!of |#)|// *)(?=\S)")
_LEADING_MARK = re.compile(rf"\s*(#! FIELDS|{COMMENT_MARK})")

_ROWS_COMPARED = 200
_FEWEST_ROWS = 5  # Among fewer, any row may stand out.
_LONG_SERIES = 5  # One row in 60 of this length is in order by chance.
_ROUNDER = 0.6  # Of the fewest significant digits in any other row.
_LARGER = 3  # Times the largest median of any other row.
_YEAR = re.compile(r"(18|19|20|21)\d\d")


def find_header(rows: list[Row], typical: Typical, *, scan: bool, distances: bool) -> tuple[Row | None, Row | None]:
    """The row of column names, if any, and the first row of data."""
    plain = _below_details([row for row in rows if not typical.is_comment(row) or _are_names(row, typical)], typical)
    unmarked = next((at for at, row in enumerate(plain) if not row.is_marked), 0)
    if plain and _could_name(plain[unmarked], typical):  # Whatever a comment above the names holds, it is no row.
        plain = [row for at, row in enumerate(plain) if at >= unmarked or not typical.is_numbers(row)]
    start = _first_numbers(plain, typical)
    if start is None and plain[1:]:  # All is text, as in a list of edges. Names do not come again below.
        for at, row in enumerate(plain[:-1]):
            later = {cell for other in plain[at + 1 :] for cell in other.cells if cell}
            if 2 * sum(cell in later for cell in row.cells) >= len(row.cells):
                return None, row
            if 2 * row.n_filled > len(typical.columns):  # A title fills few cells.
                return row, plain[at + 1]
        return plain[0], plain[1]
    if start is None:
        return None, None

    if distances and (header := next((row for row in plain[: start + 1] if _heads_matrix(row, plain, typical)), None)):
        return header, next(row for row in plain if row.line > header.line)
    if header := _text_header(plain[:start], typical):
        below = (row for row in plain[: start + 1] if row.line > header.line and not _is_subheading(row, typical))
        return header, next(below, plain[start])
    while start and _is_incomplete_row(plain[start - 1], typical):
        start -= 1
    first = plain[start]
    if not scan and is_numeric_header(first, plain[start + 1 :], typical):
        return first, plain[start + 1]
    above = plain[max(start - 1, 0)]
    adjoins = above.line == first.line - 1 and typical.sep != SPACES
    if adjoins and 1 < above.width < typical.width and all(map(is_text, above.cells)):
        return above, first  # A header of the wrong width, which `column_names` reports.
    return _commented_header([row for row in rows if row.line < first.line], typical), first


def column_names(header: Row, records: list[str], typical: Typical) -> list[str]:
    """One name for each column, some perhaps empty."""
    width = typical.width
    names = fields.split(records[header.line], typical.sep)
    if typical.sep == SPACES and len(names) > width:
        names = fields.split(_LEADING_MARK.sub("", records[header.line], count=1), SPACES)
    elif mark := _MARK_BEFORE_NAMES.match(names[0]):
        names[0] = names[0][mark.end() :]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) >= width:
        return names
    if not any(cell for row in typical.rows for cell in fields.split(records[row.line], typical.sep)[len(names) :]):
        return names + [""] * (width - len(names))
    row_names = {cell for cell in typical.columns[0] if is_text(cell) or cell.isdigit() or cell in names}
    if len(names) == width - 1 and len(row_names) == len(typical.rows):
        return ["", *names]  # R gives its row names no heading.
    raise ValueError(
        f"Line {header.line + 1} has {len(names)} column names, but the rows have {width} fields. "
        "Check the file's separator and decimal mark, or use --sep or --header."
    )


def _heads_matrix(row: Row, rows: list[Row], typical: Typical) -> bool:
    """Whether a line names the columns of distances: it has an empty corner or none, or repeats the rows' names."""
    below = [other.cells[0] for other in rows if other.line > row.line][:_FEWEST_ROWS]
    corner, *names = row.cells if row.width == typical.width else ["absent", *row.cells]
    is_repeated = len(below) > 2 and is_text(corner) and names[: len(below)] == below
    return is_repeated or (bool(below) and not corner and row.n_filled > len(names) / 2)


def _first_numbers(rows: list[Row], typical: Typical) -> int | None:
    # Details above a table, such as `Rows,344,,,`, hold numbers too, but fill few cells.
    for fewest in (len(typical.columns) / 2, 0):
        for at, row in enumerate(rows):
            if row.width >= typical.width and row.n_filled > fewest and typical.is_numbers(row):
                return at
    return None


def _are_names(row: Row, typical: Typical) -> bool:
    """Whether a mark that begins a line is part of the first name, or stuck to it."""
    is_apart = re.match(r"#+ (?!of )", row.cells[0]) or (
        typical.sep == SPACES and _LEADING_MARK.fullmatch(row.cells[0])
    )
    return not is_apart and row.width == typical.width > 1 and all(row.cells)


def _below_details(rows: list[Row], typical: Typical) -> list[Row]:
    """Drop an instrument's `Rate,100` lines, where a blank line and a header set the table apart from them."""
    for at, (earlier, row) in enumerate(pairwise(rows), start=1):
        if typical.n_numbers(earlier) > len(typical.numeric) / 2 and not typical.words_in(earlier):
            break
        if row.line > earlier.line + 1 and row.width == typical.width and all(map(is_text, row.cells)):
            return rows[at:] if any(map(typical.is_numbers, rows[:at])) else rows
    return rows


def _could_name(row: Row, typical: Typical) -> bool:
    is_worded = bool(set(typical.words_in(row)) - typical.words) and not typical.is_numbers(row)
    if typical.sep == SPACES:  # Any title has words, so only an exact fit counts.
        return is_worded and row.width in (typical.width, typical.width - typical.has_row_names)
    return is_worded and row.width >= typical.width - 1 and row.n_filled >= len(typical.columns) / 2


def _text_header(above: list[Row], typical: Typical) -> Row | None:
    fitting = [row for row in above if _could_name(row, typical)]
    used = {row.line for row in fitting}

    def rank(row: Row) -> tuple[int, bool, int]:
        # Names are more varied than units or group headings. On a tie they lead the last block of lines.
        return min(len(set(row.cells) - {""}), typical.width), row.line - 1 not in used, row.line

    return max(fitting, key=rank, default=None)


def _is_subheading(row: Row, typical: Typical) -> bool:
    """Units, a rule or the number of points, between the names and the data."""
    if (row.width == 1 and row.cells[0].isdigit() and typical.width > 2) or {*row.cells, ""} == {"-", ""}:
        return True
    words = set(typical.words_in(row))
    if typical.n_numbers(row) or not words or words <= typical.words:
        return False
    # `s1,ND,ND` is a sample that gave no reading.
    label = typical.label(row)
    if typical.has_usual_label(row) and "unit" not in label.lower():
        return len(words) > 1 and label not in typical.columns[typical.textual[0]] and not re.search(r"\d", label)
    return typical.width > 1


def _is_incomplete_row(row: Row, typical: Typical) -> bool:
    has_no_words = set(typical.words_in(row)) <= typical.words
    if row.width == typical.width:
        return typical.has_values(row) or (
            has_no_words and (typical.has_usual_label(row) or bool(typical.words_in(row)))
        )
    return row.width > typical.width / 2 and has_no_words and typical.is_numbers(row)


def _commented_header(above: list[Row], typical: Typical) -> Row | None:
    """PLUMED's list of fields, or names in the last comment, as `numpy.savetxt` writes them."""
    if listed := [row for row in above if row.cells[:2] == ["#!", "FIELDS"]]:
        return listed[-1]
    if not above or not (last := above[-1]).is_marked:
        return None
    is_apart = typical.sep == SPACES and _LEADING_MARK.fullmatch(last.cells[0]) is not None
    return last if last.width - is_apart == typical.width and all(map(is_text, last.cells[1:])) else None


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
