"""JSON arrays."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.roles import Table, from_table
from uncrumple._io.text import read_bytes
from uncrumple._io.vectors import from_vectors, stacked_vectors, vector_column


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
    # At the top level, --key has not been used up on finding the rows.
    if (
        vectors := vector_column(frame, replace(request, key=request.key if content is document else None))
    ) is not None:
        points = stacked_vectors(frame[vectors].to_numpy(), len(frame[vectors].iloc[0]), np.dtype(np.float64))
        return from_vectors(points, vectors, frame.drop(columns=vectors).rename(columns=str), request)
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
