"""Tables that keep each row's features as one list, as tables of embeddings do."""

from typing import Any

import numpy as np
import pandas as pd

from uncrumple._data.names import choose_key
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.matrix import from_matrix


def vector_column(frame: pd.DataFrame, request: Request) -> str | None:
    """The column whose cells are lists of numbers, as tables of embeddings have."""
    firsts = zip(frame, frame.iloc[:1].to_numpy(object).ravel(), strict=False)
    lists = {name: cell for name, cell in firsts if isinstance(cell, list | np.ndarray)}
    names = [name for name, cell in lists.items() if len(cell) > 1 and isinstance(cell[0], float | np.floating)]
    if request.key is None and (not names or request.columns or set(names) <= set(request.exclude)):
        return None
    return choose_key(list(lists), request.key, names)


def stacked_vectors(cells: np.ndarray, width: int, dtype: np.dtype, start: int = 0) -> np.ndarray:
    rows = np.full((len(cells), width), np.nan, dtype)
    for row, cell in enumerate(cells):
        if np.ndim(cell) and len(cell) != width:
            raise ValueError(
                f"Row {start + row + 1:,} has a list of {len(cell):,} numbers, and the first has {width:,}."
            )
        rows[row] = cell
    return rows


def from_vectors(points: Any, name: str, others: pd.DataFrame, request: Request) -> Dataset:
    return from_matrix(
        Dataset(points=points, carried=others, notes=[f"The features are the lists in {name!r}."]), request
    )
