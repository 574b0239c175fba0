"""The data's columns, compactly, so that the page can say which of them set a selection apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from uncrumple._arrays.rows import Matrix, dense
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._structure.description import Columns
from uncrumple._structure.groups import named_groups
from uncrumple.metrics import Diagnosis
from uncrumple.metrics._spaces import column_variances, take
from uncrumple.plot._colours import Colouring
from uncrumple.report._content import scale_of
from uncrumple.report._packing import packed

_MOST_CELLS = 5_000_000  # a byte each, which keeps the page small enough to send by mail
_FEWEST_ROWS = 5000  # wide data gives up columns first: a rare group still has some points among so many
_MOST_COLUMNS = 2000  # as many as single-cell studies keep of their genes
_MOST_WORDS = 30  # of one column
_MISSING = 255  # the levels below it are for values


def as_numbers(X: Any, names: list[str] | None) -> tuple[Any, list[str] | None]:
    """A data frame with a column of 0 and 1 for each common word in place of its words, and its new names."""
    if not isinstance(X, pd.DataFrame) or names is None or all(dtype.kind in "biuf" for dtype in X.dtypes):
        return X, names
    found = {}
    for name, (_, column) in zip(names, X.items(), strict=True):
        if column.dtype.kind in "biuf":
            found[name] = column.to_numpy(dtype=np.float64, na_value=np.nan)
            continue
        for word in column.value_counts().index[:_MOST_WORDS]:
            found[f"{name}: {word}"] = column.isin([word]).to_numpy(dtype=np.float64)
    return np.column_stack(list(found.values())), list(found)


def columns(X: Any, rows: np.ndarray, names: Sequence[str] | None, *, log_normalize: bool) -> dict[str, Any]:
    """The columns that vary most, most first, for the first of `rows`. Each value is the number of its quantile."""
    rows = rows[: max(_FEWEST_ROWS, _MOST_CELLS // X.shape[1])]
    table = _table(X, np.sort(rows))
    filled = _processed(table, ["impute", "log_normalize"] if log_normalize else ["impute"])
    variances = column_variances(filled)
    chosen = np.argsort(-variances, kind="stable")[: min(_MOST_COLUMNS, _MOST_CELLS // len(rows))]
    values = dense((filled if log_normalize else table)[:, chosen])[np.searchsorted(np.sort(rows), rows)]
    codes, levels = zip(*map(_quantised, np.ascontiguousarray(values.T)), strict=True)
    return {
        "names": [f"column {column}" if names is None else names[column] for column in chosen],
        "count": len(rows),
        "codes": packed(np.concatenate(codes)),
        "levels": packed(np.concatenate(levels)),
        "starts": np.cumsum([0, *map(len, levels)]).tolist(),
        "scale": scale_of(Colouring(values)),
        "isLogNormalized": log_normalize,
    }


def group_names(X: Any, names: Sequence[str] | None, diagnosis: Diagnosis, *, log_normalize: bool) -> list[str]:
    """For each of the data's groups, the columns of `X` that set it apart."""
    if log_normalize:
        table = _processed(_table(X, diagnosis.rows), ["impute", "log_normalize"])
    else:
        table = take(X, diagnosis.rows) if isinstance(X, pd.DataFrame) else _table(X, diagnosis.rows)
    return [group.name for group in named_groups(diagnosis.data_groups, diagnosis.separate, Columns.of(table, names))]


def _table(X: Any, rows: np.ndarray) -> Matrix:
    table = check_array(take(X, rows), accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    return sparse.csr_array(table) if sparse.issparse(table) else table


def _processed(table: Matrix, steps: list[str]) -> Matrix:
    return Preprocessing.fit(table, steps, unit_length=False)(table)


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
