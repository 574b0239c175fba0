"""Tables in formats other than text: Excel, Parquet and JSON."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io import stored
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.names import listing
from uncrumple._io.roles import Table, assign_roles, from_table
from uncrumple._io.text import TextTable, read_bytes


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


def read_parquet(path: Path, request: Request) -> Dataset:
    parquet = require("pyarrow.parquet", extra="tables", purpose="Reading Parquet")
    with parquet.ParquetFile(path) as file:
        shape = file.metadata.num_rows, len(file.schema_arrow.names)
        check_size(*shape)
        headings = ["index" if name == "__index_level_0__" else name for name in file.schema_arrow.names]

        def write(target: Path, columns: dict[int, np.ndarray]) -> None:
            content = parquet.read_table(path)
            for position, values in columns.items():
                values = values.astype(np.float32 if content.field(position).type == "float" else np.float64)
                content = content.set_column(position, content.field(position).name, [values])
            parquet.write_table(content, target)

        if request.transpose or shape[0] * shape[1] * 8 <= stored.STREAM_ABOVE_BYTES:
            stored.check_loadable(shape[0] * shape[1] * 8)
            return from_table(Table(_frame(file.read()), headings, write=write), request)

        roles = assign_roles(Table(_frame(next(file.iter_batches(10_000))), headings), request)
        features, carried = (
            [file.schema_arrow.names[at] for at in role.values()] for role in (roles.features, roles.carried)
        )
        bounds = np.cumsum([0] + [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)])
        single = all(file.schema_arrow.field(name).type == "float" for name in features)
        dtype = np.dtype(np.float32 if single else np.float64)
        read = partial(_row_group, path.resolve(), features, bounds, dtype)
        return Dataset(
            points=stored.StoredRows(read, np.unique(bounds), len(features), dtype, shape[0] * len(features) * 8),
            names=list(roles.features),
            carried=_frame(file.read(carried)).set_axis(list(roles.carried), axis=1),
            labels=roles.labels,
            rewrite=lambda target, points: write(target, dict(zip(roles.features.values(), points.T, strict=True))),
        )


def _frame(content: Any) -> pd.DataFrame:
    return content.to_pandas(ignore_metadata=True)


def _row_group(path: Path, names: list[str], bounds: np.ndarray, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    from pyarrow import parquet

    rows = np.empty((stop - start, len(names)), dtype)
    with parquet.ParquetFile(path) as file:
        group = int(np.searchsorted(bounds, start, side="right")) - 1
        for position, name in enumerate(names):  # One column at a time, so that the group is never held twice.
            rows[:, position] = file.read_row_group(group, [name]).column(0).to_numpy()
    return rows


def read_json(path: Path, request: Request) -> Dataset:
    """A list of rows, a list of records or an object of columns; or any of these under a key."""
    document = json.loads(read_bytes(path))
    content = document
    if isinstance(document, dict):
        nested = [key for key, value in document.items() if isinstance(value, list) and _holds_rows(value)]
        if request.key or nested:
            content = document[choose_key(list(document), request.key, nested)]
    if not isinstance(content, list | dict):
        raise ValueError("It holds neither a list of rows nor an object of columns.")
    if isinstance(content, list) and content and isinstance(content[0], list):
        for number, row in enumerate(content, start=1):
            if not isinstance(row, list) or len(row) != len(content[0]):
                raise ValueError(f"Row {number:,} does not have {len(content[0])} values, as the first row has.")
    frame = pd.DataFrame(content)
    named = isinstance(content, dict) or (bool(content) and isinstance(content[0], dict))

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        for position, values in columns.items():
            key = frame.columns[position]
            for row, value in zip(frame.index, values.tolist(), strict=True):
                if np.isnan(value):
                    continue
                if isinstance(content, dict):
                    content[key][row] = value
                elif _holds_rows(content):
                    content[row][key] = value
                else:
                    content[row] = value
        target.write_text(json.dumps(document), encoding="utf-8")

    return from_table(Table(frame, [str(name) for name in frame] if named else None, write=write), request)


def _holds_rows(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], list | dict)
