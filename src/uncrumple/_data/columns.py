"""The user's own columns: their names, whether they are a model's, and their values for describing rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import NamedRows, Source, StoredRows, as_source, is_dask_frame, take_rows
from uncrumple._data.counts import Counts
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.tables import as_pandas, is_frame


@dataclass(frozen=True, eq=False)
class OwnColumns:
    """The columns by which groups and selections are described. They may hold gaps and, in a frame, words."""

    table: Any  # a pandas frame, or a `Source`
    names: list[str] | None
    normalization: Preprocessing | None = None  # of counts, which say more once their depth is gone

    @classmethod
    def of(cls, table: Any, names: Sequence[str] | None, n_rows: int, argument: str) -> "OwnColumns":
        own = as_pandas(table) if is_frame(table) else as_source(table, argument)
        if own.shape[0] != n_rows:
            raise ValueError(f"{argument} has {own.shape[0]:,} rows, but X has {n_rows:,}.")
        return cls(own, column_names(table, names, own.shape[1]), None if is_frame(table) else without_depth(own))

    def take(self, rows: np.ndarray) -> Any:
        """The rising `rows`, in memory."""
        return self.normalization(take_rows(self.table, rows)) if self.normalization else take_table(self.table, rows)


def without_depth(source: Source) -> Preprocessing | None:
    """Log-normalisation, if `source` holds raw counts."""
    n_rows = min(source.shape[0], 2 + limits.PART_CELLS // source.shape[1])
    some = slice(0, n_rows) if isinstance(source, StoredRows) else sample_rows(source.shape[0], min(n_rows, 500))
    counts = Counts.recognized(take_rows(source, some), may_be_logs=False)
    return Preprocessing(depth=counts.depth) if counts else None


def take_table(table: Any, rows: np.ndarray) -> Any:
    """The rising `rows` of a frame or a `Source`, in memory and in the type that they have."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows]
    return table if len(rows) == table.shape[0] and not isinstance(table, StoredRows) else table[rows]


def column_names(X: Any, given: Sequence[str] | None, width: int) -> list[str] | None:
    """The names that were `given`, or else those that X has."""
    names = getattr(X, "columns", None) if given is None else given
    if names is not None and len(names) != width:
        raise ValueError(f"feature_names has {len(names):,} names, but there are {width:,} columns to name.")
    return None if names is None else [str(name) for name in names]


def check_columns(model: Any, X: Any, read: Any, *, reset: bool = False) -> None:
    """scikit-learn's check of the columns of X, which was `read` as this table. With `reset`, the model notes them."""
    header = X if is_frame(X) else read
    if (isinstance(X, NamedRows) and X.columns is not None) or is_dask_frame(X):
        header = pd.DataFrame(np.empty((0, len(X.columns))), columns=X.columns)
    validate_data(model, header, reset=reset, skip_check_array=True)
