"""Parquet files and folders of them, which stream by row group when they are large."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from uncrumple import _limits as limits
from uncrumple._arrays.sources import StoredRows
from uncrumple._data.names import made_unique
from uncrumple._extras import require
from uncrumple._io.content import is_hidden
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._io.tables.vectors import from_vectors, stacked_vectors, vector_column
from uncrumple._limits import check_loadable, check_size

PARQUET_FORMATS = (".parquet", ".pq", ".parq")
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__|")
_ROWS_JUDGED = 1000

Groups = dict[int, tuple[Path, int]]  # From the first row of a row group to its file and its number there.


def parquet_parts(folder: Path) -> list[Path]:
    """The files of a partitioned table, with part 10 after part 9. Names that begin with `_` are not data."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in PARQUET_FORMATS)
    parts = [part for part in found if not is_hidden(part) and not any(name.startswith("_") for name in part.parts)]
    parts.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))
    return [folder / part for part in parts if (folder / part).is_file()]


def read_parquet(path: Path, request: Request) -> Dataset:
    parquet = require("pyarrow.parquet", extra="tables", purpose="Reading Parquet")
    if (path / "_delta_log").is_dir():
        raise ValueError("It is a Delta table, whose folder also holds deleted rows. Save it as plain Parquet.")
    footers = {part: parquet.read_metadata(part) for part in (parquet_parts(path) if path.is_dir() else [path])}
    footers = {part: footer for part, footer in footers.items() if footer.num_rows}
    if not footers:
        raise ValueError("It holds no rows.")
    schemas = [footer.schema.to_arrow_schema() for footer in footers.values()]
    names = schemas[0].names
    if any(set(schema.names) != set(names) for schema in schemas):
        raise ValueError("Its files have different columns, so they are not one table. Name the file that you mean.")
    places = [(part, at) for part, footer in footers.items() for at in range(footer.num_row_groups)]
    starts = np.cumsum([0, *(footers[part].row_group(at).num_rows for part, at in places)])
    groups = {int(start): (part.resolve(), at) for start, (part, at) in zip(starts[:-1], places, strict=True)}
    bounds, n_rows = np.unique(starts), int(starts[-1])
    check_size(n_rows, len(names))
    implied = _implied(path, footers).drop(columns=names, errors="ignore")
    headings = made_unique(["index" if _UNNAMED_INDEX.fullmatch(name) else name for name in names] + list(implied))

    def load(positions: Any) -> pd.DataFrame:
        frame = _read(list(footers), [names[at] for at in positions if at < len(names)])
        beside = implied.iloc[:, [at - len(names) for at in positions if at >= len(names)]]
        return pd.concat([frame, beside], axis=1).set_axis([headings[at] for at in positions], axis=1)

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        content = parquet.read_table(path)
        for position, values in columns.items():
            values = np.where(np.isnan(values), content.column(position).to_numpy(), values)
            values = values.astype(np.float32 if content.field(position).type == "float" else np.float64)
            content = content.set_column(position, content.field(position).name, [values])
        if described := content.schema.pandas_metadata:  # pandas would cast the columns back to their former types.
            changed = {names[at] for at in columns}
            described["columns"] = [entry for entry in described["columns"] if entry["field_name"] not in changed]
            content = content.replace_schema_metadata(content.schema.metadata | {b"pandas": json.dumps(described)})
        parquet.write_table(content, target)

    with parquet.ParquetFile(next(iter(footers))) as file:
        head = _frame(next(file.iter_batches(_ROWS_JUDGED)))
    head = pd.concat([head, implied.iloc[: len(head)]], axis=1).set_axis(headings, axis=1)
    labels = _declared_labels(schemas[0]).union(range(len(names), len(headings)))
    table = Table(head, headings, write=write if path.is_file() else None, unmeasured=labels)
    if vectors := vector_column(head, request):
        first = np.asarray(head[vectors].iloc[0])
        check_size(n_rows, len(first))
        dtype = np.dtype(np.float64 if first.dtype == np.float64 else np.float32)
        read = partial(_row_group, groups, [vectors], dtype, len(first))
        points = StoredRows(read, bounds, len(first), dtype, n_rows * first.nbytes)
        return from_vectors(points, vectors, load([at for at, name in enumerate(headings) if name != vectors]), request)
    if request.transpose or n_rows * len(names) * 8 <= limits.STREAM_ABOVE_BYTES:
        check_loadable(n_rows * len(names) * 8)
        return from_table(replace(table, frame=load(range(len(headings)))), request)

    dataset = from_table(table, replace(request, totals="keep"))  # The first rows decide the columns' roles.
    features = [[*names, *implied][at] for at in dataset.positions or []]
    read = partial(_row_group, groups, features, dataset.points.dtype, len(features))
    dataset.points = StoredRows(read, bounds, len(features), dataset.points.dtype, n_rows * len(features) * 8)
    dataset.carried = load([headings.index(name) for name in dataset.carried])
    return dataset


def _implied(root: Path, footers: dict[Path, Any]) -> pd.DataFrame:
    """The columns that are not stored: those of folders such as `year=2024`, and pandas' named RangeIndex."""
    parts = []
    for part, footer in footers.items():
        folders = re.findall(r"([^/=]+)=([^/]*)/", part.relative_to(root).as_posix())
        frame = pd.DataFrame({name: unquote(text) for name, text in folders}, range(footer.num_rows), dtype="category")
        for index in (footer.schema.to_arrow_schema().pandas_metadata or {}).get("index_columns", []):
            span = range(index["start"], index["stop"], index["step"]) if isinstance(index, dict) else ()
            if len(span) == len(frame) and index["name"]:  # Another program may have dropped rows since.
                frame[index["name"]] = pd.Index(span)
        parts.append(frame)
    return pd.concat(parts, ignore_index=True)


def _declared_labels(schema: Any) -> frozenset[int]:
    """The columns that pandas saved as its index or as categories."""
    described = schema.pandas_metadata or {}
    labels = [entry["field_name"] for entry in described.get("columns", []) if entry["pandas_type"] == "categorical"]
    labels += described.get("index_columns", [])
    return frozenset(at for at, name in enumerate(schema.names) if name in labels)


def _read(parts: list[Path], names: list[str]) -> pd.DataFrame:
    import pyarrow
    from pyarrow import parquet

    contents = [parquet.ParquetFile(part).read(names) for part in parts]  # Joined by their names, in any order.
    return _frame(pyarrow.concat_tables(contents, promote_options="permissive"))


def _frame(content: Any) -> pd.DataFrame:
    """Whole numbers stay whole beside a gap: as floats, long identifiers would lose digits."""
    import pyarrow

    frame = content.to_pandas(ignore_metadata=True)
    for at, column in enumerate(content.columns):
        if column.null_count and pyarrow.types.is_integer(column.type):
            values = pd.arrays.IntegerArray(np.array(column.fill_null(0)), np.array(column.is_null()))
            frame.isetitem(at, values)
    return frame


def _row_group(groups: Groups, names: list[str], dtype: np.dtype, width: int, start: int, stop: int) -> np.ndarray:
    """Of several columns, or of one that holds lists."""
    from pyarrow import parquet

    with parquet.ParquetFile(groups[start][0]) as file:
        columns = (file.read_row_group(groups[start][1], [name]).column(0).to_numpy() for name in names)
        if width > len(names):
            return stacked_vectors(next(columns), width, dtype, start)
        rows = np.empty((stop - start, width), dtype)
        for position, values in enumerate(columns):  # One column at a time, so that the group is never held twice.
            rows[:, position] = values
    return rows
