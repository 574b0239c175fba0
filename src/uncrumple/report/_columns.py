"""The data's columns, compactly, so that the page can say which of them set a selection apart."""

from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.rows import column_variances, dense
from uncrumple._arrays.sources import take_rows
from uncrumple._data.columns import OwnColumns
from uncrumple._data.preprocessing import Preprocessing
from uncrumple.plot._colours import Colouring
from uncrumple.report._content import packed, scale_of

_MOST_CELLS = 5_000_000  # a byte each, which keeps the page small enough to send by mail
_FEWEST_ROWS = 5000  # wide data gives up columns first: a rare group still has some points among so many
_MOST_COLUMNS = 2000  # as many as single-cell studies keep of their genes
_MOST_WORDS = 30  # of one column
_MISSING = 255  # the levels below it are for values


def as_numbers(own: OwnColumns) -> OwnColumns:
    """The same, with a column of 0 and 1 for each common word in place of a frame's words."""
    if not isinstance(own.table, pd.DataFrame):
        return own
    found = []
    for name, (_, column) in zip(own.names or (), own.table.items(), strict=True):
        if column.dtype.kind in "biuf":
            found.append((name, column.to_numpy(dtype=np.float64, na_value=np.nan)))
            continue
        words = column.value_counts().index[:_MOST_WORDS]
        found += [(f"{name}: {word}", np.where(column.isna(), np.nan, column.isin([word]))) for word in words]
    names, numbers = zip(*found, strict=True)
    return OwnColumns(np.column_stack(numbers), list(names))


def columns(own: OwnColumns, rows: np.ndarray) -> dict[str, Any]:
    """The columns that vary most, most first, for the first of `rows`. Each value is the number of its quantile."""
    rows, names = rows[: max(_FEWEST_ROWS, _MOST_CELLS // own.table.shape[1])], own.names
    table = take_rows(own.take(np.sort(rows)), slice(None))
    variances = column_variances(Preprocessing.fit(table, ["impute"], unit_length=False)(table))
    chosen = np.argsort(-variances, kind="stable")[: min(_MOST_COLUMNS, _MOST_CELLS // len(rows))]
    values = dense(table[:, chosen])[np.searchsorted(np.sort(rows), rows)]
    codes, levels = zip(*map(_quantised, np.ascontiguousarray(values.T)), strict=True)
    return {
        "names": [f"column {column}" if names is None else names[column] for column in chosen],
        "count": len(rows),
        "codes": packed(np.concatenate(codes)),
        "levels": packed(np.concatenate(levels)),
        "starts": np.cumsum([0, *map(len, levels)]).tolist(),
        "scale": scale_of(Colouring(values)),
        "isLogNormalized": own.normalization is not None,
    }


def _quantised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A level for each value, in their order, and each level's mean. Few distinct values are kept exactly."""
    known = np.isfinite(values)
    _, level, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if len(counts) > _MISSING:
        middles = (counts.cumsum() - counts / 2) / counts.sum()
        level = np.unique((middles * _MISSING).astype(int), return_inverse=True)[1][level]
    codes = np.full(len(values), _MISSING, np.uint8)
    codes[known] = level
    return codes, np.bincount(level, values[known]) / np.bincount(level)
