"""Which of the first lines names the columns, and where the data begin."""

import re
from itertools import pairwise

from uncrumple._io.numerals import is_text
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.numeric_header import is_numeric_header
from uncrumple._io.tables.sample import COMMENT_MARK, Row, Typical

# `% fat`, `# of rooms` and `#` are names. `# x`, `#x` and `//X` are names behind a mark.
_MARK_BEFORE_NAMES = re.compile(r"(#! FIELDS |#+ *(?!of |#)|// *)(?=\S)")
_LEADING_MARK = re.compile(rf"\s*(#! FIELDS|{COMMENT_MARK})")


def find_header(rows: list[Row], typical: Typical, *, scan: bool) -> tuple[Row | None, Row | None]:
    """The row of column names, if any, and the first row of data."""
    plain = _below_details([row for row in rows if not typical.is_comment(row) or _are_names(row, typical)], typical)
    unmarked = next((at for at, row in enumerate(plain) if not row.is_marked), 0)
    if plain and _could_name(plain[unmarked], typical):  # Whatever a comment above the names holds, it is no row.
        plain = [row for at, row in enumerate(plain) if at >= unmarked or not typical.is_numbers(row)]
    start = _first_numbers(plain, typical)
    if start is None and plain[1:]:  # All is text, as in a list of edges. Names do not come again below.
        later = {cell for row in plain[1:] for cell in row.cells if cell}
        is_data = 2 * sum(cell in later for cell in plain[0].cells) >= len(plain[0].cells)
        return (None, plain[0]) if is_data else (plain[0], plain[1])
    if start is None:
        return None, None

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
    row_names = {cell for cell in typical.columns[0] if is_text(cell) or cell.isdigit()}
    if len(names) == width - 1 and len(row_names) == len(typical.rows):
        return ["", *names]  # R gives its row names no heading.
    raise ValueError(
        f"Line {header.line + 1} has {len(names)} column names, but the rows have {width} fields. "
        "Check the file's separator and decimal mark, or use --sep or --header."
    )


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
