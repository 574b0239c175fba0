"""Accounting for every line of a text table: it is the header, data, or skipped."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uncrumple._io.dataset import Request
from uncrumple._io.numerals import are_codes, are_lists, decimal_mark, is_text, looks_numeric
from uncrumple._io.tables import fields, sample
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.header import column_names, find_header
from uncrumple._io.tables.sample import COMMENT_MARK, Row, Typical
from uncrumple._io.totals import STATISTIC
from uncrumple._limits import check_size

_LONGEST_FOOTER = 200
_ODD_STARTS = ' \t"#/%`\N{NO-BREAK SPACE}'


@dataclass(frozen=True)
class TextLayout:
    sep: str
    decimal: str | None  # None if no cell proves one.
    width: int
    names: list[str] | None  # `width` of them, some perhaps empty.
    verbatim: list[int]  # Columns of text or codes, which must not be parsed.
    lines: list[int]  # Of the data, from 0.
    records: list[str]  # Of the whole file, by line. Those of the data have `width` fields.
    skipped: list[int]  # Lines that are neither blank, nor the header, nor data.


def decide_layout(lines: list[str], request: Request, *, scan: bool = False) -> TextLayout:
    n_judged = sample.sample_length(lines)
    sep = request.sep or sample.separator(lines[:n_judged], request.na_values)
    records = fields.records(lines, sep)
    # Only the few lines that begin oddly or have an odd width are looked at closely.
    odd_starts = _ODD_STARTS + sep
    odd = [line for line, record in enumerate(records) if record[:1] in odd_starts]
    widths = fields.counts(records, sep)
    filled = np.delete(np.arange(len(records)), [line for line in odd if not records[line].strip()])
    end = filled[-request.skip_footer :].min(initial=len(records)) if request.skip_footer else len(records)
    rows = sample.rows_of(records[: min(n_judged, end)], sep, request.na_values)
    usual = sample.of_usual_width(sample.later_rows([row for row in rows if row.line >= (request.header or 0)], sep))
    if not usual:
        raise ValueError("It holds no rows.")
    typical = Typical(usual, sep)
    check_size(len(filled), typical.width)

    if request.header is None:
        header, first = find_header(rows, typical, scan=scan, distances=request.distances)
        start = len(records) if first is None else first.line
    else:
        header, start = next((row for row in rows if row.line == request.header - 1), None), request.header
        if start and header is None:
            raise ValueError(f"Line {start}, given to --header, is empty or too far down.")
    names = column_names(header, records, typical) if header else None
    width = max(typical.width, len(names or []))
    is_data = np.zeros(len(records), bool)
    is_data[filled[(start <= filled) & (filled < end)]] = True
    is_data[_fillers([line for line in odd if is_data[line]], records, typical)] = False
    if scan:  # In a PTS file, each scan begins with its number of points.
        is_data[[line for line in np.flatnonzero(widths == 1) if records[line].strip().isdigit()]] = False
    if request.skip_footer is None:
        is_data[_footer(np.flatnonzero(is_data)[-_LONGEST_FOOTER:].tolist(), records, typical, request)] = False
    if not is_data.any():
        raise ValueError("It has column names but no rows below them.")
    for line in np.flatnonzero(is_data & (widths != width)).tolist():
        records[line] = _of_width(records[line], line, sep, width)
    return TextLayout(
        sep=sep,
        decimal=request.decimal or _decimal(typical),
        width=width,
        names=names,
        verbatim=_verbatim(typical, records),
        lines=np.flatnonzero(is_data).tolist(),
        records=records,
        skipped=[line for line in filled[~is_data[filled]].tolist() if not header or line != header.line],
    )


def _decimal(typical: Typical) -> str | None:
    """Answers such as `1,3` prove nothing. They are taken for lists if the mark is a dot, or if commas part fields."""
    columns = [typical.columns[at] for at in typical.numeric]
    lists = [cell for cells in columns if are_lists(cells) for cell in cells if "," in cell]
    mark = decimal_mark(cell for cells in columns if not are_lists(cells) for cell in cells)
    if lists and not mark and typical.sep != "," and all(map(looks_numeric, lists)):
        raise ValueError(f"{lists[0]!r} is a number with --decimal ',' and a list of answers with --decimal '.'.")
    return mark


def _verbatim(typical: Typical, records: list[str]) -> list[int]:
    """Beyond the columns that were judged, one row shows where the text is."""
    parsed = {at for at in typical.numeric if not are_codes(typical.columns[at])}
    cells = fields.split(records[typical.rows[0].line], typical.sep)
    further = [at for at in range(len(typical.columns), typical.width) if is_text(cells[at])]
    return [at for at in range(len(typical.columns)) if at not in parsed] + further


def _fillers(lines: list[int], records: list[str], typical: Typical) -> list[int]:
    """Comments and rows of bare separators."""
    is_suspect = re.compile(rf'[\s"]*(?:({COMMENT_MARK})|[\s"{re.escape(typical.sep)}]*$)').match
    rows = (Row.of(line, records[line], typical.sep) for line in lines if is_suspect(records[line]))
    return [row.line for row in rows if not records[row.line].strip(f' \t"{typical.sep}') or typical.is_comment(row)]


def _footer(lines: list[int], records: list[str], typical: Typical, request: Request) -> list[int]:
    """The last lines, as far as they are notes. A row with gaps is told from a note by how it begins."""
    rows = []
    for line in reversed(lines):
        rows.append(Row.of(line, records[line], typical.sep, request.na_values))
        if not any(_is_note(rows[-1], typical, is_apart) for is_apart in (False, True)):
            break
    is_apart, notes = False, list[int]()
    for previous, row in pairwise(reversed(rows)):
        is_apart |= row.line > previous.line + 1 + records[previous.line].count("\n")
        notes = [*notes, row.line] if _is_note(row, typical, is_apart) else []
    return notes


def _is_note(row: Row, typical: Typical, is_apart: bool) -> bool:
    opening = next((cell for cell in row.cells if cell), "")
    is_full = typical.n_numbers(row) > max(len(typical.numeric) / 2, row.width != typical.width)
    is_full |= not typical.numeric and row.width == typical.width and row.n_filled > 1  # in a table of text alone
    # `50%` is a median only under row names that are no percentages. A full row with a label is left to `totals`.
    if STATISTIC.fullmatch(opening) and (is_text(opening) or "%" not in "".join(typical.rows[0].cells)):
        return typical.numeric[:1] == [0] or not is_full
    if is_apart and row.n_filled == 1 and (len(typical.numeric) > 2 or is_text(opening)):
        return not (typical.has_usual_label(row) and re.search(r"\d", opening))
    if is_full or not is_text(opening) or opening in typical.words or (typical.has_usual_label(row) and not is_apart):
        return False
    # In a line of the table's width, a note is prose, and one word is a cell that went wrong.
    is_prose = " " in opening or opening.endswith(":")
    return row.width != typical.width or (row.n_filled <= 2 if is_prose else is_apart and not typical.has_values(row))


def _of_width(record: str, line: int, sep: str, width: int) -> str:
    """Empty fields at a record's end may be missing or spare, if separators mark the others."""
    trimmed = record.rstrip(sep + " ")
    found, filled = fields.counts([record, trimmed], sep).tolist()
    if sep == SPACES or filled > width:
        cause = "a gap or a space in a label" if sep == SPACES else "a stray separator"
        raise ValueError(
            f"Line {line + 1} has {found} fields, where the table has {width} columns. Look for "
            f"{cause} in line {line + 1}. --sep, --header and --skip-footer say where the table is."
        )
    return trimmed + sep * (width - filled)
