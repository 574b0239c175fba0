"""Deciding, from its first lines, how a text table is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from uncrumple._io.cells import MISSING, is_number, is_text, looks_numeric
from uncrumple._io.dataset import Request
from uncrumple._io.numeric_header import is_numeric_header

SPACES = " "
_COMMENT = re.compile(r"\s*(#+|//|%+(?=[%\s])|```\w*)")
_COLUMNS_JUDGED = 200  # Enough to find the header of a table with a column for every gene.
_DELIMITERS = "\t;|,"


class Row(NamedTuple):
    line: int  # Where the row starts, from 0.
    cells: list[str]


class _Fit(NamedTuple):
    regular: bool = False  # Nearly all rows have one width.
    numbers: float = -1  # The share of cells that are numbers.
    glued: bool = False  # Most rows have a cell with a space between digits.


@dataclass(frozen=True)
class Layout:
    sep: str
    decimal: str
    width: int
    names: list[str] | None  # `width` of them, some perhaps empty.
    first_line: int  # Of the data, from 0.
    skipped: list[int]  # Lines above the data that are neither blank nor the header.
    verbatim: list[int]  # Columns of text or codes, which must not be parsed.


def decide_layout(lines: list[str], request: Request) -> Layout:
    sep = request.sep or _separator(lines)
    rows = _split(lines, sep)
    body = _body(rows, lines)
    if not body:
        raise ValueError("It holds no rows.")
    width = len(body[0].cells)
    columns = [[row.cells[position] for row in body] for position in range(width)]
    numeric = [at for at, cells in enumerate(columns) if _mostly_numbers(cells)]
    parsed = {at for at in numeric if not _are_codes(columns[at])}
    numeric = numeric[:_COLUMNS_JUDGED]

    if request.header is None:
        header, first = _header_and_data(rows, body, numeric, lines, sep)
    else:
        header = next((row for row in rows if row.line == request.header - 1), None)
        if request.header and header is None:
            raise ValueError(f"Line {request.header}, given to --header, is empty or too far down.")
        first = next((row for row in rows if row.line >= request.header and not _is_comment(row, lines)), None)
    if first is None:
        raise ValueError("It has column names but no rows below them.")
    if len(first.cells) > width:
        raise ValueError(f"Line {first.line + 1} has {len(first.cells)} fields, where most lines have {width}.")
    names = _names(header, columns) if header else None
    return Layout(
        sep=sep,
        decimal=request.decimal or _decimal_mark([cell for at in numeric for cell in columns[at]]),
        width=max(width, len(names or [])),
        names=names,
        first_line=first.line,
        skipped=[row.line for row in rows if row.line < first.line and not (header and row.line == header.line)],
        verbatim=[at for at in range(width) if at not in parsed],
    )


def _mostly_numbers(cells: list[str]) -> bool:
    counts = Counter(cells)
    return sum(count * (1 if looks_numeric(cell) else -1) for cell, count in counts.items() if cell not in MISSING) > 0


def _split(lines: list[str], sep: str) -> list[Row]:
    if sep == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader, rows, start = csv.reader(lines, delimiter=sep, skipinitialspace=True), [], 0
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows.append(Row(start, [cell.strip() for cell in cells]))
        start = reader.line_num
    return rows


def _is_comment(row: Row, lines: list[str]) -> bool:
    """`#FF0000,1,2` is data: a comment has a space after its hash, or no separator."""
    line = lines[row.line]
    is_cell = row.cells[0] == "#N/A" or (len(row.cells) > 1 and re.match(r"#[^ #]", line))
    return _COMMENT.match(line) is not None and not is_cell


def _body(rows: list[Row], lines: list[str]) -> list[Row]:
    """Rows that are surely data: those of the usual width in the later half."""
    rows = [row for row in rows if not _is_comment(row, lines)]
    later = rows[len(rows) // 2 :]
    widths = Counter(len(row.cells) for row in later)
    return [row for row in later if len(row.cells) == widths.most_common(1)[0][0]]


def _separator(lines: list[str]) -> str:
    """The separator that gives rows of one width and leaves the largest share of cells as numbers."""
    fits = {sep: _fit(lines, sep) for sep in _DELIMITERS}
    best = max(fits, key=lambda sep: fits[sep][:2])
    delimited, spaced = fits[best], _fit(lines, SPACES)
    # Spaces also occur inside text, so they win only where they explain everything or the delimiter clearly fails.
    fails = not delimited.regular or delimited.numbers <= 0 or delimited.glued
    if spaced[:2] > delimited[:2] and spaced.numbers > 0 and (spaced.numbers == 1 or fails):
        return SPACES
    return best if delimited.numbers >= 0 else ","


def _fit(lines: list[str], sep: str) -> _Fit:
    try:
        rows = [row for row in _split(lines, sep) if not _is_comment(row, lines)]
    except csv.Error:  # The wrong separator makes one field of a whole wide line.
        return _Fit()
    body = _body(rows, lines)
    if not body or len(body[0].cells) < 2:
        return _Fit()
    cells = [cell for row in body for cell in row.cells[:_COLUMNS_JUDGED] if cell not in MISSING]
    return _Fit(
        regular=len(body) >= 0.9 * (len(rows) - len(rows) // 2),
        numbers=sum(map(looks_numeric, cells)) / max(len(cells), 1),
        glued=sum(bool(re.search(r"\d +[-+]?\d", cell)) for cell in cells) >= len(body),
    )


def _header_and_data(
    rows: list[Row], body: list[Row], numeric: list[int], lines: list[str], sep: str
) -> tuple[Row | None, Row | None]:
    """The row of column names, if any, and the first row of data."""
    width = len(body[0].cells)
    plain = _below_details([row for row in rows if not _is_comment(row, lines)], numeric, width)
    data = [at for at, row in enumerate(plain) if len(row.cells) >= width and _is_numbers(row, numeric)]
    if not data:
        return plain[0], plain[1] if plain[1:] else None
    # Details above a table, such as `Rows,344,,,`, hold numbers too, but fill few cells.
    start = next((at for at in data if sum(map(bool, plain[at].cells)) > width / 2), data[0])
    above, first = plain[:start], plain[start]

    if header := _text_header(above, body[0], numeric, lines, sep):
        below = [row for row in above if row.line > header.line and not _are_units(row, numeric)]
        return header, [*below, first][0]
    if plain[start + 1 :] and is_numeric_header(
        first.line, first.cells, [row.cells for row in plain[start + 1 :]], numeric
    ):
        return first, plain[start + 1]
    adjoining = above[-1].cells if above and above[-1].line == first.line - 1 and sep != SPACES else []
    if 1 < len(adjoining) < width and all(map(is_text, adjoining)):
        return above[-1], first  # A header of the wrong width, which `_names` reports.
    while above and len(above[-1].cells) == width and _has_values(above[-1], numeric):
        first = above.pop()  # Leading rows that are mostly missing.
    comments = [row for row in rows if row.line == first.line - 1 and _is_comment(row, lines)]
    return _commented_header(comments[0], lines, sep, width) if comments else None, first


def _below_details(rows: list[Row], numeric: list[int], width: int) -> list[Row]:
    """Drop an instrument's `Rate,100` lines, where a blank line and a header set the table apart from them."""
    for at, (earlier, row) in enumerate(pairwise(rows), start=1):
        if _is_numbers(earlier, numeric) and not any(map(is_text, _under(earlier, numeric))):
            break
        if row.line > earlier.line + 1 and len(row.cells) == width and all(map(is_text, row.cells)):
            return rows[at:] if any(_is_numbers(detail, numeric) for detail in rows[:at]) else rows
    return rows


def _under(row: Row, positions: list[int]) -> list[str]:
    return [row.cells[at] for at in positions if at < len(row.cells)]


def _is_numbers(row: Row, numeric: list[int]) -> bool:
    cells = _under(row, numeric)
    return sum(map(looks_numeric, cells)) >= max(sum(map(is_text, cells)), 1)


def _has_values(row: Row, numeric: list[int]) -> bool:
    return any(cell and not is_text(cell) for cell in _under(row, numeric))


def _text_header(above: list[Row], typical: Row, numeric: list[int], lines: list[str], sep: str) -> Row | None:
    width = len(typical.cells)

    def variety(row: Row) -> int:
        return min(len(set(row.cells) - {""}), width)

    worded = [row for row in above if any(map(is_text, _under(row, numeric))) and not _is_numbers(row, numeric)]
    fitting = [row for row in worded if len(row.cells) >= width - 1 and sum(map(bool, row.cells)) >= width / 2]
    if sep == SPACES:  # Any title has words, so only an exact fit counts.
        has_row_names = is_text(typical.cells[0]) or lines[typical.line].startswith('"')
        fitting = [row for row in fitting if len(row.cells) in (width, width - has_row_names)]
    # Names are more varied than units or group headings. On a tie they lead the last block of lines.
    used = {row.line for row in fitting}
    return max(fitting, key=lambda row: (variety(row), row.line - 1 not in used, row.line), default=None)


def _are_units(row: Row, numeric: list[int]) -> bool:
    cells = _under(row, numeric)
    if any(map(looks_numeric, cells)) or len(numeric) < 2:
        return False
    return sum(map(is_text, cells)) > 1 or set(row.cells) == {"-"}


def _commented_header(row: Row, lines: list[str], sep: str, width: int) -> Row | None:
    """Names behind a comment mark, as `numpy.savetxt` and CloudCompare write them."""
    bare = _split([_COMMENT.sub("", lines[row.line], count=1)], sep) if _is_comment(row, lines) else []
    fits = bare and len(bare[0].cells) == width and all(map(is_text, bare[0].cells))
    return Row(row.line, bare[0].cells) if fits else None


def _names(header: Row, columns: list[list[str]]) -> list[str]:
    names, width = [re.sub(r"^#(?=\w)", "", header.cells[0]), *header.cells[1:]], len(columns)
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) < width and not any(cell for cells in columns[len(names) :] for cell in cells):
        return names + [""] * (width - len(names))
    row_names = {cell for cell in columns[0] if is_text(cell) or cell.isdigit()}
    if len(names) == width - 1 and len(row_names) == len(columns[0]):
        return ["", *names]  # R gives its row names no heading.
    if len(names) < width:
        raise ValueError(
            f"Line {header.line + 1} has {len(names)} column names, but the rows have {width} fields. "
            "Check the file's separator and decimal mark, or use --sep or --header."
        )
    return names


def _decimal_mark(cells: list[str]) -> str:
    """A comma where some cell proves it. `1,234` proves nothing, so it stays for `to_numbers` to report."""
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    proven = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    return "," if proven and len(commas) > sum("." in cell for cell in cells) else "."


def _are_codes(cells: list[str]) -> bool:
    """Postcodes and sample numbers, whose leading zeros a parser would drop."""
    filled = set(cells) - MISSING
    return all(map(str.isdigit, filled)) and any(len(cell) > 1 and cell[0] == "0" for cell in filled)
