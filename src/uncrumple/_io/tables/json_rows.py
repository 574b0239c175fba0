"""JSON and JSON Lines."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._io.content import format_of, read_bytes, zip_member
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.roles import Table, from_table
from uncrumple._io.tables.vectors import from_vectors, stacked_vectors, vector_column

LINES_FORMATS = (".jsonl", ".ndjson")


def read_json(path: Path, request: Request) -> Dataset:
    """A list of rows, a list of records or an object of columns; or any of these under a key."""
    document, is_lines = _document(read_bytes(path, request.key), format_of(path) in LINES_FORMATS)
    if zip_member(path, request.key):
        request = replace(request, key=None)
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
    is_by_row = _is_keyed_by_row(content)
    rows = list(content.values()) if isinstance(content, dict) and is_by_row else content
    frame = pd.DataFrame({name: _typed(column) for name, column in pd.DataFrame(rows, dtype=object).items()})
    # At the top level, --key has not been used up on finding the rows.
    if (
        vectors := vector_column(frame, replace(request, key=request.key if content is document else None))
    ) is not None:
        points = stacked_vectors(frame[vectors].to_numpy(), len(frame[vectors].iloc[0]), np.dtype(np.float64))
        return from_vectors(points, vectors, frame.drop(columns=vectors).rename(columns=str), request)
    is_named = isinstance(content, dict) or (bool(content) and isinstance(content[0], dict))
    names = [str(name) for name in frame] if is_named else _names_beside(document, frame.shape[1])

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        for position, values in columns.items():
            key = frame.columns[position]
            for row, value in zip(frame.index, values.tolist(), strict=True):
                if np.isnan(value):
                    continue
                if isinstance(rows, dict):
                    rows[key][row] = value
                elif _holds_rows(rows):
                    rows[row][key] = value
                else:
                    rows[row] = value
        parts = document if is_lines else [document]
        target.write_text("".join(json.dumps(part) + "\n" for part in parts), encoding="utf-8")

    return from_table(Table(frame, names, write=write), request)


def _document(content: bytes, is_named_lines: bool) -> tuple[Any, bool]:
    """The document, and whether it is a list of the file's lines."""
    text = content.decode(json.detect_encoding(content))
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" and not is_named_lines:
            raise
    else:
        return ([document], True) if is_named_lines and isinstance(document, dict) else (document, False)
    rows = []
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"Line {number:,} is not JSON: {error.msg} at character {error.colno}.") from error
    return rows, True


def _is_keyed_by_row(content: Any) -> bool:
    """Whether it is an object of records under their row numbers, and so not an object of columns."""
    if not isinstance(content, dict) or not all(isinstance(entry, dict) for entry in content.values()):
        return False
    return all(map(str.isdigit, content)) and not any(all(map(str.isdigit, entry)) for entry in content.values())


def _names_beside(document: Any, width: int) -> list[str] | None:
    names = document.get("columns") if isinstance(document, dict) else None
    return [str(name) for name in names] if isinstance(names, list) and len(names) == width else None


def _typed(column: pd.Series) -> pd.Series:
    """Whole numbers stay whole beside a gap: as floats, long identifiers would lose digits."""
    is_whole = pd.api.types.infer_dtype(column) == "integer" and column.isna().any()
    return pd.Series(pd.array(column.tolist()), column.index) if is_whole else column.infer_objects()


def _holds_rows(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], list | dict)
