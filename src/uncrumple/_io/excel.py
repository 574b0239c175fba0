"""Spreadsheets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.names import listing
from uncrumple._io.roles import from_table
from uncrumple._io.text import TextTable


def read_excel(path: Path, request: Request) -> Dataset:
    require("python_calamine", extra="tables", purpose="Reading a spreadsheet")
    with pd.ExcelFile(path, engine="calamine") as book:
        sheets = [str(name) for name in book.sheet_names]
        sheet = choose_key(sheets, request.key or sheets[0])
        grid = book.parse(sheet, header=None, dtype=object, na_filter=False).fillna("")
    # A sheet has titles, units and blank rows like a CSV file, so it takes the same road, one line to a row.
    lines = grid.astype(str).replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False)
    text = TextTable.parse(lines, replace(request, sep=","))
    table = text.table(request)
    if len(sheets) > 1 and not request.key:
        table.notes.append(f"Read the sheet {sheet!r}. --key chooses among {listing(sheets)}.")

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        openpyxl = require("openpyxl", extra="tables", purpose="Writing a spreadsheet")
        # Formulas become their values: saving would otherwise drop the values, which other readers rely on.
        workbook = openpyxl.load_workbook(path, data_only=True)
        rows = [number for number, line in enumerate(text.body.split(b"\n"), start=1) if line]
        for position, values in columns.items():
            for row, value in zip(rows, values, strict=True):
                if not np.isnan(value):
                    workbook[sheet].cell(row, position + 1).value = float(value)
        workbook.save(target)

    table.write = write if path.suffix.lower() == ".xlsx" else None
    return from_table(table, request)
