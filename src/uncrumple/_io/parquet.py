"""Parquet files, which stream by row group when they are large."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io import stored
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, assign_roles, from_table
from uncrumple._io.vectors import from_vectors, stacked_vectors, vector_column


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

        head = _frame(next(file.iter_batches(1000), file.schema_arrow.empty_table())).set_axis(headings, axis=1)
        bounds = np.cumsum([0] + [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)])
        if vectors := vector_column(head, request):
            first = np.asarray(head[vectors].iloc[0])
            check_size(shape[0], len(first))
            dtype = np.dtype(np.float64 if first.dtype == np.float64 else np.float32)
            read = partial(_vector_group, path.resolve(), vectors, bounds, dtype, len(first))
            points = stored.StoredRows(read, np.unique(bounds), len(first), dtype, shape[0] * first.nbytes)
            others = _frame(file.read([name for name in file.schema_arrow.names if name != vectors]))
            return from_vectors(points, vectors, others.set_axis(head.columns.drop(vectors), axis=1), request)
        if request.transpose or shape[0] * shape[1] * 8 <= stored.STREAM_ABOVE_BYTES:
            stored.check_loadable(shape[0] * shape[1] * 8)
            return from_table(Table(_frame(file.read()), headings, write=write), request)

        roles = assign_roles(Table(head, headings), request)
        features, carried = (
            [file.schema_arrow.names[at] for at in role.values()] for role in (roles.features, roles.carried)
        )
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


def _vector_group(
    path: Path, name: str, bounds: np.ndarray, dtype: np.dtype, width: int, start: int, stop: int
) -> np.ndarray:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        group = file.read_row_group(int(np.searchsorted(bounds, start, side="right")) - 1, [name])
    return stacked_vectors(group.column(0).to_numpy(), width, dtype, start)
