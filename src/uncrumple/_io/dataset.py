"""What every reader is asked, and what it returns."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._data.annotated import Axes
from uncrumple._data.headings import is_identifier
from uncrumple._io.numerals import typed

Rewriter = Callable[[Path, np.ndarray], None]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's choices about one file. Columns are given by name or position."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # Must exist and be carried, like the column of --color.
    model_columns: tuple[str, ...] = ()  # The features of a saved model, in its order.
    fitted_model: Any = None  # Supplies its layer, and values for genes that the file lacks.
    known_labels: tuple[str, ...] = ()  # Carried if they exist.
    preferred: re.Pattern[str] | None = None  # Names the features, if any column fits it.
    transpose: bool = False
    sep: str | None = None
    decimal: str | None = None
    header: int | None = None
    skip_footer: int | None = None
    totals: str | None = None  # "skip" or "keep".
    orient: str | None = None  # "index" or "columns".
    na_values: tuple[str, ...] = ()
    compensate: bool | None = None
    encoding: str | None = None
    key: str | None = None
    use_rep: str | None = None
    layer: str | None = None
    prefer_genes: bool = False  # Over AnnData's principal components.
    words: tuple[str, ...] | None = None  # If words may be features: those of `model_columns`, or else ().
    distances: bool = False  # A table is a matrix of distances or a list of edges.


@dataclass(kw_only=True)
class Dataset:
    """A file's rows, split into numbers to embed and columns to carry along."""

    points: Any  # (n, D): dense, sparse or `StoredRows`.
    names: list[str] | None = None  # Of the D features, where the file has names.
    positions: list[int] | None = None  # Of the features among the file's columns, where they may differ.
    carried: pd.DataFrame = field(default_factory=pd.DataFrame)  # n rows, or no columns.
    labels: list[str] = field(default_factory=list)  # The carried columns that answer `Request.labels`.
    excluded: tuple[str, ...] = ()  # The columns that `Request.exclude` matched, which no page may show.
    words: list[str] | None = None  # The carried columns that may be features, if the rows may be records.
    records: pd.DataFrame | None = None  # The numbers and the `words`, if the rows are records.
    described: str | None = None  # What `points` holds, where its columns are not the file's.
    read_genes: Callable[[], tuple[Any, list[str]]] | None = None  # With their names, if `points` are components.
    axes: Axes | None = None  # Of the PCA that gave those components.
    notes: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # Each file's number of rows, where files were joined.
    lacking: dict[str, str] = field(default_factory=dict)  # For a carried column that not all have, one that lacks it.
    has_normals: bool = False
    is_cytometry: bool = False
    rewrite: Rewriter | None = None  # Writes the file again with other values for `points`.

    def feature_name(self, position: int) -> str:
        if self.names:
            return self.names[position]
        return positional_name(self.positions[position] if self.positions else position)

    def row_place(self, row: int) -> str:
        """Where a user would look for it."""
        for file, size in self.sizes.items():
            if row < size:
                return f"data row {row + 1:,} of {file}"
            row -= size
        return f"data row {row + 1:,}"

    def named(self, name: str) -> pd.Series:
        """A carried column that names things, such as batches. Text stays text, so 1.1 is not 1.10."""
        column = self.carried[name]
        if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
            return column
        return column.astype(str).str.strip().str.normalize("NFC").where(typed(column).notna())

    def typed(self, name: str) -> pd.Series:
        """A carried column that may name or measure: numbers if it spells numbers, unless they would merge classes."""
        numbers, text = typed(self.carried[name]), self.named(name)
        is_merged = numbers.nunique() < text.nunique() <= len(text) / 2
        return text if numbers.dtype.kind == "O" or is_merged else numbers

    def row_names(self, rows: np.ndarray) -> np.ndarray:
        """Names for some rows: the first carried column that tells them apart, or else their numbers in the file."""
        for name, column in self.carried.iloc[rows if self.carried.shape[1] else []].items():
            if name not in self.excluded and names_rows(column):
                return column.astype(str).to_numpy()
        return np.char.add("row ", (rows + 1).astype(str))


def names_rows(column: pd.Series) -> bool:
    """Whether a carried column tells the rows apart, and is no measurement."""
    text = column.astype(str)
    return text.is_unique and (
        typed(column).dtype.kind != "f" or text.str.isdigit().all() or is_identifier(column.name)
    )


def positional_name(position: int) -> str:
    return f"column{position}"
