"""JSON and JSON Lines."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._data.names import choose_key
from uncrumple._io.content import format_of, read_bytes, zip_member
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._io.tables.vectors import from_vectors, stacked_vectors, vector_column

LINES_FORMATS = (".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")


def read_json(path: Path, request: Request) -> Dataset:
    """A list of rows, a list of records or an object of columns; or any of these under a key."""
    document, is_lines = _document(read_bytes(path, request.key), format_of(path) in LINES_FORMATS)
    if zip_member(path, request.key):
        request = replace(request, key=None)
    content: Any = document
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
    is_keyed_twice = isinstance(content, dict) and all(isinstance(entry, dict) for entry in content.values())
    is_by_row = is_keyed_twice and _is_keyed_by_row(content, request.orient)
    rows = list(content.values()) if is_by_row else content
    frame = pd.DataFrame({name: _typed(column) for name, column in pd.DataFrame(rows, dtype=object).items()})
    is_named = isinstance(content, dict) or (bool(content) and isinstance(content[0], dict))
    names = list(map(str, frame)) if is_named else _beside(document, "columns", frame.shape[1])
    index = list(content if is_by_row else frame.index) if is_keyed_twice else _beside(document, "index", len(frame))
    has_index = bool(index and names) and index != list(map(str, range(len(frame))))
    shown = frame.set_axis(names or frame.columns, axis=1)
    if has_index:
        shown.insert(shown.shape[1], "index", index, allow_duplicates=True)
    # At the top level, --key has not been used up on finding the rows.
    if (vectors := vector_column(shown, request if content is document else replace(request, key=None))) is not None:
        points = stacked_vectors(shown[vectors].to_numpy(), len(shown[vectors].iloc[0]), np.dtype(np.float64))
        others = shown.drop(columns=vectors).rename(columns=str).reset_index(drop=True)
        return from_vectors(points, vectors, others, request)

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        for position, values in columns.items():
            key = frame.columns[position]
            for row, value in pd.Series(values, frame.index, float).dropna().items():
                outer, inner = (key, row) if isinstance(rows, dict) else (row, key)
                if isinstance(rows[outer], list | dict):
                    rows[outer][inner] = value
                else:
                    rows[row] = value
        parts = document if is_lines else [document]
        target.write_text("".join(json.dumps(part) + "\n" for part in parts), encoding="utf-8")

    table = Table(shown, names and list(shown), write=write, unmeasured=frozenset([frame.shape[1]]))
    return from_table(table, request)


def _document(content: bytes, is_named_lines: bool) -> tuple[Any, bool]:
    """The document, and whether it is a list of the file's lines."""
    text = content.decode(json.detect_encoding(content))
    decoder, documents, end = json.JSONDecoder(), [], 0
    while start := _NOT_SPACE.search(text, end):
        document, end = decoder.raw_decode(text, start.start())  # Its error names the line.
        documents.append(document)
    is_lines = len(documents) != 1 or (is_named_lines and isinstance(documents[0], dict))
    return documents if is_lines else documents[0], is_lines


def _is_keyed_by_row(content: dict[str, dict[str, Any]], orient: str | None) -> bool:
    """Whether an object of objects holds rows. Rows mix text and numbers, or are numbered and outnumber the columns."""
    first = next(iter(content.values()), {})
    across = [next(iter(entry.values()), None) for entry in content.values()]
    outer_mixes, inner_mixes = ({str, float} <= set(map(type, cells)) for cells in (across, first.values()))
    if orient or outer_mixes != inner_mixes:
        return orient == "index" if orient else inner_mixes
    is_numbered = all(map(str.isdigit, content)) and not all(map(str.isdigit, first))
    if is_numbered != (len(content) >= len(first)):
        raise ValueError("Its outer keys may name rows or columns. Say which with --orient index or --orient columns.")
    return is_numbered


def _beside(document: Any, key: str, length: int) -> list[str] | None:
    names = document.get(key) if isinstance(document, dict) else None
    return list(map(str, names)) if isinstance(names, list) and len(names) == length else None


def _typed(column: pd.Series) -> pd.Series:
    """Whole numbers stay whole beside a gap: as floats, long identifiers would lose digits."""
    is_whole = pd.api.types.infer_dtype(column) == "integer" and column.isna().any()
    return pd.Series(pd.array(column.tolist()), column.index) if is_whole else column.infer_objects()


def _holds_rows(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], list | dict)
