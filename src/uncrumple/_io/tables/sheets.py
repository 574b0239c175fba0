"""Spreadsheets."""

import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from uncrumple._data.names import choose_key, listing
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.numerals import decimal_mark, looks_numeric
from uncrumple._io.roles import from_table
from uncrumple._io.tables import fields
from uncrumple._io.tables.layout import decide_layout
from uncrumple._io.tables.text import TextTable

Cells = dict[int, dict[int, Any]]  # The filled cells, by row and column from 0.

_CELLS_JUDGED = 10_000
_NOTES_SHARE = 0.25  # A sheet of notes has fewer numbers than this, as a share of the fullest sheet's.
_STRAY_COLUMNS = 5  # A lone cell beyond this many empty columns is no part of the table.
_CELLS_TO_A_BYTE = 10  # No sheet that is mostly filled packs so well.
_EXACT_INTEGERS = 1e16


def read_sheet(path: Path, request: Request) -> Dataset:
    sheets, visible, load = _opened(path)
    sheet = choose_key(sheets, request.key or _data_sheet(visible or sheets, load))
    cells = load(sheet)
    counts = Counter(column for row in cells.values() for column in row)
    last = max((column for column, count in counts.items() if count > 1), default=max(counts, default=0))
    strays = sorted(column for column in counts if column > last + _STRAY_COLUMNS)
    columns = range(max(counts.keys() - strays, default=0) + 1)
    proven = request.decimal or decimal_mark(map(str, _some(cells)))
    decimal = proven or "."
    # A sheet has titles, units and blank rows like a CSV file, so it takes the same road, one line to a row.
    lines = [""] * (max(cells, default=0) + 1)
    for row, filled in cells.items():
        texts = [_text(filled.get(column, ""), decimal) for column in columns]
        lines[row] = fields.joined(texts, "\t") if any(texts) else ""
    text = TextTable(decide_layout(lines, replace(request, sep="\t", decimal=decimal)), lines)
    table = replace(text.table(request), decimal=proven)
    if len(sheets) > 1 and not request.key:
        table.notes.append(f"Read the sheet {sheet!r}. --key chooses among {listing(sheets)}.")
    if strays:
        table.notes.append(f"Skipped a lone cell far to the right, in column {listing(at + 1 for at in strays)}.")

    def write(target: Path, changed: dict[int, np.ndarray]) -> None:
        openpyxl = require("openpyxl", extra="tables", purpose="Writing a spreadsheet")
        # Formulas become their values: saving would otherwise drop the values, which other readers rely on.
        workbook = openpyxl.load_workbook(path, data_only=True)
        for position, values in changed.items():
            for row, value in zip(text.layout.lines, values, strict=True):
                if not np.isnan(value):
                    workbook[sheet].cell(row + 1, position + 1).value = float(value)
        workbook.save(target)

    table.write = write if path.suffix.lower() == ".xlsx" else None
    return from_table(table, request)


def _opened(path: Path) -> tuple[list[str], list[str], Callable[[str], Cells]]:
    """The names of the sheets, those that are not hidden, and a function that loads one."""
    calamine = require("python_calamine", extra="tables", purpose="Reading a spreadsheet")
    with path.open("rb") as stream:
        book = calamine.CalamineWorkbook.from_filelike(stream)

    @cache
    def load(name: str) -> Cells:
        if not _is_mostly_empty(path):
            sheet = book.get_sheet_by_name(name)
            return _filled(sheet.to_python(skip_empty_area=True), *(sheet.start or (0, 0)))
        openpyxl = require("openpyxl", extra="tables", purpose="Reading a spreadsheet")
        with path.open("rb") as stream:
            sheet = openpyxl.load_workbook(stream, read_only=True, data_only=True)[name]
            sheet.reset_dimensions()
            return _filled(sheet.iter_rows(values_only=True), 0, 0)

    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    return list(book.sheet_names), visible, load


def _is_mostly_empty(path: Path) -> bool:
    """Whether a sheet reaches far beyond its contents. calamine is quick, but makes room for every empty cell."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                reach = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', stream.read(4096))
            width = sum((letter - 64) * 26**at for at, letter in enumerate(reach[1][::-1])) if reach else 0
            if reach and width * int(reach[2]) > _CELLS_TO_A_BYTE * member.compress_size:
                return True
    return False


def _filled(rows: Iterable[Any], top: int, left: int) -> Cells:
    found = ({at: cell for at, cell in enumerate(cells, left) if cell not in (None, "")} for cells in rows)
    return {row: cells for row, cells in enumerate(found, top) if cells}


def _some(cells: Cells) -> list[Any]:
    return list(islice((cell for row in cells.values() for cell in row.values()), _CELLS_JUDGED))


def _data_sheet(sheets: list[str], load: Callable[[str], Cells]) -> str:
    """The first sheet that is no notes: those hold more text than numbers, and few numbers beside another sheet."""
    count = cache(lambda sheet: sum(looks_numeric(str(cell)) for cell in _some(load(sheet))))
    for sheet in sheets:
        if count(sheet) > len(_some(load(sheet))) / 2 or count(sheet) >= _NOTES_SHARE * max(map(count, sheets)):
            break
    return sheet


def _text(cell: Any, decimal: str) -> str:
    if not isinstance(cell, float):
        return " ".join(str(cell).splitlines())
    return str(int(cell)) if cell.is_integer() and abs(cell) < _EXACT_INTEGERS else repr(cell).replace(".", decimal)
