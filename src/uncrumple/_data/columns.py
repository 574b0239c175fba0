"""The user's own columns: their names, whether they are a model's, and their values for describing rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import validate_data

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import NamedRows, Source, StoredRows, as_source, is_dask_frame, take_rows
from uncrumple._data.counts import FEWEST_COLUMNS, Counts
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.tables import as_pandas, is_frame, is_numeric_table

_WORD = r"[^\W_][\w\u0300-\u036f\u0900-\u0dff]+"  # Python's letters lack combining marks, such as India's vowel signs
_MOST_WORDS = 50_000
MOST_LABELS = 30  # that a page takes unasked
SENTENCE_WORDS = 3  # in the usual text. Fewer are names or dates


@dataclass(frozen=True, eq=False)
class OwnColumns:
    """The columns by which groups and selections are described. They may hold gaps and, in a frame, words."""

    table: Any  # a pandas frame, or a `Source`
    names: list[str] | None
    normalization: Preprocessing | None = None  # of counts, which say more once their depth is gone
    texts: np.ndarray | None = None  # (n,) where the columns say which words each row's text has

    @classmethod
    def of(cls, table: Any, names: Sequence[str] | None, n_rows: int, argument: str) -> "OwnColumns":
        """From a table, or from one text or value for each row."""
        if isinstance(table, str):
            raise ValueError(f"{argument} takes the values themselves, and not the name of a column.")
        table = _as_frame(table)
        own = as_pandas(table) if is_frame(table) else as_source(table, argument)
        if own.shape[0] != n_rows:
            raise ValueError(f"{argument} has {own.shape[0]:,} rows, but X has {n_rows:,}.")
        if is_frame(own) and own.shape[1] == 1 and _holds_texts(own.iloc[:, 0]):
            return cls._of_texts(own.iloc[:, 0], argument)
        names = column_names(table, names, own.shape[1])
        if is_frame(table) and not is_numeric_table(own):
            return cls(own, names)
        source = as_source(own, argument)
        return cls(source, names, steps) if (steps := without_depth(source)) else cls(own, names)

    @classmethod
    def _of_texts(cls, column: pd.Series, argument: str) -> "OwnColumns":
        from sklearn.feature_extraction.text import CountVectorizer

        texts = column.astype(object).where(column.notna(), "").astype(str).str.normalize("NFC").to_numpy(object)
        counter = CountVectorizer(binary=True, token_pattern=_WORD, min_df=min(2, len(texts)), max_features=_MOST_WORDS)
        try:
            words = counter.fit_transform(texts)
        except ValueError:
            raise ValueError(f"No word is in two of the texts of {argument}, so they can describe no group.") from None
        return cls(sparse.csr_array(words), counter.get_feature_names_out().tolist(), texts=texts)

    @cached_property
    def log_base(self) -> float | None:
        """If `take` gives the logarithms of counts."""
        if self.normalization:
            return math.e
        counts = _counts(as_source(self.table)) if is_numeric_table(self.table) else None
        return counts.log_base if counts else None

    def take(self, rows: np.ndarray) -> Any:
        """The rising `rows`, in memory."""
        return self.normalization(take_rows(self.table, rows)) if self.normalization else take_table(self.table, rows)


def without_depth(source: Source) -> Preprocessing | None:
    """Log-normalisation, if `source` holds raw counts."""
    counts = _counts(source)
    return Preprocessing(depth=counts.depth) if counts and not counts.log_base else None


def _counts(source: Source) -> Counts | None:
    if source.shape[1] < FEWEST_COLUMNS:
        return None
    n_rows = min(source.shape[0], 2 + limits.PART_CELLS // source.shape[1])
    some = slice(0, n_rows) if isinstance(source, StoredRows) else sample_rows(source.shape[0], min(n_rows, 500))
    return Counts.recognized(take_rows(source, some))


def _as_frame(table: Any) -> Any:
    """One value for each row becomes a frame. `np.ndim` would copy texts into an array as wide as the longest."""
    is_list = isinstance(table, list | tuple) and all(map(pd.api.types.is_scalar, table))
    if not is_list and len(getattr(table, "shape", ())) != 1:
        return table
    return pd.Series(table).infer_objects().to_frame(getattr(table, "name", None) or "value")


def _holds_texts(column: pd.Series) -> bool:
    """Not numbers, nor one of a few short answers, which are named whole."""
    if column.dtype.kind != "O" or column.dtype == "category":
        return False
    some = column.iloc[sample_rows(len(column), 500)].dropna().astype(str)
    return bool(some.nunique() > len(some) / 2 or some.str.split().str.len().mean() >= SENTENCE_WORDS)


def is_worth_showing(values: pd.Series) -> bool:
    """Whether colouring by these values could show anything: numbers, or categories that repeat."""
    return values.nunique() > 1 and (values.dtype.kind in "fiu" or values.nunique() <= len(values) / 2)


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
