"""Accounting for every line of a text table: it is the header, data, or skipped."""

import re
from dataclasses import dataclass
from itertools import pairwise

from uncrumple._arrays.limits import check_size
from uncrumple._io.dataset import Request
from uncrumple._io.numerals import are_codes, decimal_mark, is_text
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.header import column_names, find_header
from uncrumple._io.tables.sample import COMMENT_MARK, Row, Typical, later_rows, of_usual_width, rows_of, sample_length
from uncrumple._io.tables.separator import separator
from uncrumple._io.totals import STATISTIC

_LONGEST_FOOTER = 200


@dataclass(frozen=True)
class Layout:
    sep: str
    decimal: str | None  # None if no cell proves one.
    width: int
    names: list[str] | None  # `width` of them, some perhaps empty.
    verbatim: list[int]  # Columns of text or codes, which must not be parsed.
    lines: list[int]  # Of the data, from 0.
    records: list[str]  # One for each of `lines`.
    skipped: list[int]  # Lines that are neither blank, nor the header, nor data.


def decide_layout(lines: list[str], request: Request, *, scan: bool = False) -> Layout:
    n_judged = sample_length(lines)
    sep = request.sep or separator(lines[:n_judged], request.na_values)
    records = fields.records(lines, sep)
    filled = [line for line, record in enumerate(records) if record and not record.isspace()]
    end = min(filled[-request.skip_footer :], default=0) if request.skip_footer else len(records)
    rows = rows_of(records[: min(n_judged, end)], sep, request.na_values)
    usual = of_usual_width(later_rows([row for row in rows if row.line >= (request.header or 0)], sep))
    if not usual:
        raise ValueError("It holds no rows.")
    typical = Typical(usual, sep)
    check_size(len(filled), typical.width)

    header, start = _header_and_start(rows, typical, request.header, scan)
    names = column_names(header, records, typical) if header else None
    width = max(typical.width, len(names or []))
    data = _without_comments([line for line in filled if start <= line < end], records, typical)
    if request.skip_footer is None:
        data = data[: len(data) - _footer_length(data, records, typical, request)]
    if not data:
        raise ValueError("It has column names but no rows below them.")
    accounted = {*data, header.line if header else None}
    return Layout(
        sep=sep,
        decimal=request.decimal or decimal_mark(cell for row in usual for cell in typical.values(row)),
        width=width,
        names=names,
        verbatim=_verbatim(typical, records),
        lines=data,
        records=_of_width(data, records, sep, width),
        skipped=[line for line in filled if line not in accounted],
    )


def _header_and_start(rows: list[Row], typical: Typical, stated: int | None, scan: bool) -> tuple[Row | None, int]:
    if stated is None:
        header, first = find_header(rows, typical, scan=scan)
        if first is None:
            raise ValueError("It has column names but no rows below them.")
        return header, first.line
    header = next((row for row in rows if row.line == stated - 1), None)
    if stated and header is None:
        raise ValueError(f"Line {stated}, given to --header, is empty or too far down.")
    return header, stated


def _verbatim(typical: Typical, records: list[str]) -> list[int]:
    """Beyond the columns that were judged, one row shows where the text is."""
    parsed = {at for at in typical.numeric if not are_codes(typical.columns[at])}
    cells = fields.split(records[typical.rows[0].line], typical.sep)
    further = [at for at in range(len(typical.columns), typical.width) if is_text(cells[at])]
    return [at for at in range(len(typical.columns)) if at not in parsed] + further


def _without_comments(lines: list[int], records: list[str], typical: Typical) -> list[int]:
    """Leave out comments and rows of bare separators."""
    is_suspect = re.compile(rf'[\s"]*(?:{COMMENT_MARK})|[\s"{re.escape(typical.sep)}]*$').match

    def is_filler(line: int) -> bool:
        row = Row.of(line, records[line], typical.sep)
        return not any(fields.split(records[line], typical.sep)) or typical.is_comment(row)

    return [line for line in lines if not (is_suspect(records[line]) and is_filler(line))]


def _footer_length(lines: list[int], records: list[str], typical: Typical, request: Request) -> int:
    """How many of the last lines are notes. A row with gaps is told from a note by how it begins."""
    tail = []
    for line in reversed(lines[-_LONGEST_FOOTER:]):
        tail.append(row := Row.of(line, records[line], typical.sep, request.na_values))
        if _is_full_row(row, typical):
            break
    else:
        return 0
    tail.reverse()
    length = 0
    is_apart = False
    for previous, row in pairwise(tail):
        is_apart |= row.line > previous.line + 1 + records[previous.line].count("\n")
        length = length + 1 if _is_note(row, typical, is_apart) else 0
    return length


def _is_full_row(row: Row, typical: Typical) -> bool:
    # As in `Total,12,30` or `Source: census, 2020`.
    is_titled = typical.numeric[:1] == [0] and (is_text(row.cells[0]) or _is_statistic(row.cells[0], typical))
    is_prose = row.width != typical.width and not typical.has_usual_label(row) and is_text(row.cells[0])
    return typical.n_numbers(row) > len(typical.numeric) / 2 and not is_titled and not is_prose


def _is_statistic(cell: str, typical: Typical) -> bool:
    """`50%` is a median only under row names that are no percentages."""
    return bool(STATISTIC.fullmatch(cell)) and (is_text(cell) or "%" not in "".join(typical.rows[0].cells))


def _is_note(row: Row, typical: Typical, is_apart: bool) -> bool:
    opening = next((cell for cell in row.cells if cell), "")
    if _is_statistic(opening, typical):
        return True
    if is_apart and row.n_filled == 1 and (len(typical.numeric) > 2 or is_text(opening)):
        return not (typical.has_usual_label(row) and re.search(r"\d", opening))
    if not is_text(opening) or opening in typical.words or (typical.has_usual_label(row) and not is_apart):
        return False
    if row.width != typical.width:
        return typical.n_numbers(row) <= max(len(typical.numeric) / 2, 1)
    # In a line of the table's width, a note is prose, and one word is a cell that went wrong.
    if " " in opening or opening.endswith(":"):
        return row.n_filled <= 2 and typical.n_numbers(row) < len(typical.columns) / 2
    return is_apart and not typical.has_values(row)


def _of_width(lines: list[int], records: list[str], sep: str, width: int) -> list[str]:
    """The records at `lines`. Empty fields at a record's end may be missing or spare, if separators mark the others."""
    chosen = [records[line] for line in lines]
    for at in [at for at, record in enumerate(chosen) if fields.count(record, sep) != width]:
        found = fields.count(chosen[at], sep)
        chosen[at] = chosen[at].rstrip(sep + " ") if found > width else chosen[at]
        if sep == SPACES or fields.count(chosen[at], sep) > width:
            cause = "a gap or a space in a label" if sep == SPACES else "a stray separator"
            raise ValueError(
                f"Line {lines[at] + 1} has {found} fields, where the table has {width} columns. Look for {cause} in "
                f"line {lines[at] + 1}. --sep, --header and --skip-footer say where the table is."
            )
    return chosen
