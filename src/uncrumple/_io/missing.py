"""Missing and infinite values: marked, then counted and refused, dropped, or left for the model to impute."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.sources import keep_rows, mapped
from uncrumple._data.names import counted, listing
from uncrumple._io.chunks import each_chunk
from uncrumple._io.dataset import Dataset
from uncrumple._io.numerals import value_of


@dataclass(frozen=True)
class Usable:
    """The rows that can be embedded, and where they stand among the input's."""

    points: Any
    kept: np.ndarray | None = None  # A mask over the input's rows, where any were dropped.
    note: str | None = None

    def lined_up(self, values: np.ndarray) -> np.ndarray:
        """One row for each input row, NaN for those that were dropped."""
        if self.kept is None:
            return values
        padded = np.full((len(self.kept), values.shape[1]), np.nan, values.dtype)
        padded[self.kept] = values
        return padded

    def only(self, mask: np.ndarray) -> "Usable":
        kept = np.ones(len(mask), bool) if self.kept is None else self.kept.copy()
        kept[kept] = mask
        return Usable(keep_rows(self.points, mask), kept)

    def input_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.kept is None else np.flatnonzero(self.kept)[rows]


def with_gaps_for(points: Any, spellings: Iterable[str]) -> Any:
    """`points` with NaN for each number among the user's `spellings` of a missing value."""
    values = [value for value in map(value_of, spellings) if value is not None]
    return mapped(points, partial(blanked, values=values)) if values else points


def blanked(rows: Any, values: list[float]) -> Any:
    if not sparse.issparse(rows):
        return np.where(np.isin(rows, np.array(values, rows.dtype)), np.nan, rows)
    if 0 in values:
        raise ValueError("In a sparse matrix, 0 cannot stand for a missing value.")
    rows = rows.astype(np.result_type(rows.dtype, np.float32))
    rows.data = blanked(rows.data, values)
    return rows


def usable_rows(dataset: Dataset, policy: str, client: Any = None, *, remedy: str | None = None) -> Usable:
    """Apply the policy `error`, `drop` or `impute`."""
    masks = []
    first_gap = None
    per_column = np.zeros(dataset.points.shape[1], np.int64)
    for complete, counts, first_column in each_chunk(dataset.points, _gaps, client):
        masks.append(complete)
        per_column += counts
        first_gap = first_column if first_gap is None else first_gap
    if first_gap is None:
        return Usable(dataset.points)

    kept = np.concatenate(masks)
    found = f"{counted(per_column.sum(), 'missing or infinite value')} in {counted((~kept).sum(), 'row')}"
    if policy == "impute":
        return Usable(dataset.points, note=f"Imputing {found}.")
    if policy == "drop" and kept.any():
        return Usable(keep_rows(dataset.points, kept), kept, f"Leaving out {found}. Those rows stay in the output.")
    if policy == "drop":
        worst = (dataset.feature_name(at) for at in np.argsort(-per_column, kind="stable") if per_column[at])
        raise ValueError(f"Every row has a missing value, most of them in {listing(worst, 3)}. Use --exclude.")
    raise ValueError(
        f"The input has {found}; the first is in {dataset.row_place(int(np.argmin(kept)))}, "
        f"column {dataset.feature_name(first_gap)!r}. {remedy or 'Add --missing drop or --missing impute.'}"
    )


def _gaps(rows: Any) -> tuple[np.ndarray, np.ndarray, int | None]:
    """Which rows are complete, the number of gaps in each column, and the column of the first gap."""
    if sparse.issparse(rows):
        entries = np.flatnonzero(~np.isfinite(rows.data))
        in_row = np.searchsorted(rows.indptr, entries, side="right") - 1
        in_column = rows.indices[entries]
    else:
        in_row, in_column = np.nonzero(~np.isfinite(rows))
    complete = np.bincount(in_row, minlength=rows.shape[0]) == 0
    return complete, np.bincount(in_column, minlength=rows.shape[1]), int(in_column[0]) if len(in_row) else None
