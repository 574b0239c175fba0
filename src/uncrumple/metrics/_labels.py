"""Whether a column of labels holds categories or numbers. The verdict and the figures must agree on it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_FEW_WHOLE_NUMBERS = 24  # more are likelier a count or an age than the numbers of clusters
_LARGEST_WHOLE_NUMBER = 2**62  # safely within int64


def label_column(labels: Any, n_rows: int, most_numbers: int = _FEW_WHOLE_NUMBERS) -> pd.Series:
    """A categorical column for text, booleans and a few distinct whole numbers, and else floats with NaN for gaps."""
    if np.shape(labels) != (n_rows,):
        raise ValueError(f"Labels need one value for each of the {n_rows} rows, but have shape {np.shape(labels)}.")
    is_pandas = isinstance(labels, pd.Series | pd.Index | pd.Categorical | list | tuple)
    column = pd.Series(labels if is_pandas else np.asarray(labels)).infer_objects()
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        known = np.isfinite(numbers)
        distinct = np.unique(numbers[known])
        is_whole = not (distinct % 1).any() and (np.abs(distinct) <= _LARGEST_WHOLE_NUMBER).all()
        if len(distinct) > most_numbers or not is_whole:
            return pd.Series(np.where(known, numbers, np.nan), name=column.name)
        column = column.where(known).astype("Int64")
    return pd.Series(pd.Categorical(column).remove_unused_categories(), name=column.name)


def has_categories(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def first_with_categories(columns: Iterable[pd.Series]) -> pd.Series | None:
    """The column whose labels the verdict uses. Many whole numbers are labels if they repeat, and count from 0 or 1."""
    for column in (label_column(column, len(column)) for column in columns):
        if not has_categories(column) and column.min() in (0, 1) and np.ptp(column.dropna()) < column.nunique():
            column = label_column(column, len(column), len(column) // 2)
        if has_categories(column):
            return column
    return None
