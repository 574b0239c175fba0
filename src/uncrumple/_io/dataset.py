"""What every reader is asked, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Rewriter = Callable[[Path, np.ndarray], None]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's choices about one file. Columns are given by name or position."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # Must exist and be carried, like the column of --color.
    model_columns: tuple[str, ...] = ()  # The features of a saved model, in its order.
    known_labels: tuple[str, ...] = ()  # Carried if they exist.
    transpose: bool = False
    sep: str | None = None
    decimal: str | None = None
    header: int | None = None
    encoding: str | None = None
    key: str | None = None
    use_rep: str | None = None
    layer: str | None = None
    prefer_genes: bool = False  # Over AnnData's principal components.


@dataclass(kw_only=True)
class Dataset:
    """A file's rows, split into numbers to embed and columns to carry along."""

    points: Any  # (n, D): dense, sparse or `StoredRows`.
    names: list[str] | None = None  # Of the D features, where the file has names.
    positions: list[int] | None = None  # Of the features among the file's columns, where they may differ.
    carried: pd.DataFrame = field(default_factory=pd.DataFrame)  # n rows, or no columns.
    labels: list[str] = field(default_factory=list)  # The carried columns that answer `Request.labels`.
    notes: list[str] = field(default_factory=list)
    has_normals: bool = False
    rewrite: Rewriter | None = None  # Writes the file again with other values for `points`.

    def feature_name(self, position: int) -> str:
        if self.names:
            return self.names[position]
        return positional_name(self.positions[position] if self.positions else position)

    def row_names(self, rows: np.ndarray) -> np.ndarray:
        """Names for some rows: the first carried column that tells them apart, or else their numbers in the file."""
        for _, column in self.carried.iloc[rows if self.carried.shape[1] else []].items():
            if column.dtype.kind != "f" and column.astype(str).is_unique:
                return column.astype(str).to_numpy()
        return np.char.add("row ", (rows + 1).astype(str))


def positional_name(position: int) -> str:
    return f"column{position}"
