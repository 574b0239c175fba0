"""The one way in which scores and findings read the data. A new kind of distance is a new subclass of `Distances`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._data.narrowing import in_basis, narrowing_basis
from uncrumple._structure.groups import group_numbers
from uncrumple.metrics._spaces import (
    AXES_ROWS,
    checked_data,
    column_variances,
    in_metric,
    take,
    unrolled_with_noise,
)

Tile = tuple[slice, np.ndarray]  # a run of all the rows, and the squared distances (asked rows, run) to it

WHOLE_ROWS = 20_000  # up to here a tile can reach across all rows
TILE_CELLS = 1 << 21
_READ_CELLS = 1 << 24


class Distances(ABC):
    """The distances among `n_rows` rows. Row numbers are always given in rising order."""

    n_rows: int

    @abstractmethod
    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        """Squared distances from `rows` to every row, as one tile for each of ``tile_runs(len(rows), n_rows)``."""

    @abstractmethod
    def among(self, rows: np.ndarray) -> "Distances":
        """The distances among `rows` alone, in memory."""

    def matrix(self) -> np.ndarray:
        """All the distances, not squared: for a few rows."""
        return np.sqrt(np.hstack([squared for _, squared in self.to_all(np.arange(self.n_rows))]))

    @abstractmethod
    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """A few dense columns whose straight distances come close to these, for what needs a shape, as loops do."""

    def groups(self, points: np.ndarray, seed: int, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group and whether each group is separate, given the `coordinates` of all rows."""
        return group_numbers(points, seed, n_threads)

    def pieces(self) -> np.ndarray | None:
        """Each row's piece, in a graph that has several."""
        return None

    def body(self) -> np.ndarray:
        """The rows whose `coordinates` mean something."""
        return np.arange(self.n_rows)

    def column_variances(self) -> np.ndarray | None:
        """Of the user's columns, where the distances are a sum over those."""
        return None


def tile_runs(n_asked: int, n_rows: int) -> list[slice]:
    """How all the rows are cut into tiles. It is the same in every space, so that tiles can be compared."""
    width = min(max(TILE_CELLS // n_asked, 1), WHOLE_ROWS)
    return [slice(start, min(start + width, n_rows)) for start in range(0, n_rows, width)]


class Straight(Distances):
    """Euclidean or cosine distances in all columns of any table. One on disk is read a long run at a time."""

    def __init__(self, table: Any, metric: str = "euclidean") -> None:
        self.n_rows, self.n_columns = table.shape
        self._table = table.tocsr() if sparse.issparse(table) else table
        self._metric = metric
        first = self._rows(np.arange(min(self.n_rows, 1 + TILE_CELLS // max(self.n_columns, 1))))
        # Products lose digits far from the origin. The median stays among the points when one is wild.
        self._origin = None if sparse.issparse(first) else np.median(first[:: 1 + len(first) // 1000], axis=0)
        stored = first.nnz / first.shape[0] if sparse.issparse(first) else self.n_columns
        self._read_rows = int(_READ_CELLS / max(stored, 1))
        self._held: tuple[slice, Matrix, np.ndarray] | None = None

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        parts = tile_runs(len(rows), self.n_rows)
        if self.n_rows <= self._read_rows:
            _, points, norms = self._holding(slice(0, self.n_rows))
            asked, asked_norms = points[rows], norms[rows]
        else:
            asked, asked_norms = self._centred(rows)
        asked = -2 * asked
        # Within the product, the lengths cost two more columns. Added afterwards, they cost two passes over each tile.
        is_lifted = self._origin is not None and len(rows) > self.n_columns
        if is_lifted:
            asked = np.column_stack([asked, np.ones(len(rows)), asked_norms])
        for run in parts:
            held, points, norms = self._holding(run)
            within = slice(run.start - held.start, run.stop - held.start)
            if is_lifted:
                squared = asked @ np.column_stack([points[within], norms[within], np.ones(run.stop - run.start)]).T
            else:
                squared = dense(asked @ points[within].T)
                squared += norms[within]
                squared += asked_norms[:, None]
            own = np.flatnonzero((rows >= run.start) & (rows < run.stop))
            squared[own, rows[own] - run.start] = 0
            yield run, np.maximum(squared, 0, out=squared)

    def among(self, rows: np.ndarray) -> "Straight":
        return self if len(rows) == self.n_rows else Straight(take(self._table, rows), self._metric)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, 1 + len(rows) // max(self._read_rows, 1))
        return np.vstack([in_basis(self._rows(part), self._basis) for part in parts])

    def column_variances(self) -> np.ndarray | None:
        return column_variances(self._rows(sample_rows(self.n_rows, AXES_ROWS)))

    @cached_property
    def _basis(self) -> Any:
        return narrowing_basis(self._rows(sample_rows(self.n_rows, AXES_ROWS)))

    def _rows(self, rows: np.ndarray) -> Matrix:
        return in_metric(checked_data(take(self._table, rows)), self._metric)

    def _centred(self, rows: np.ndarray) -> tuple[Matrix, np.ndarray]:
        points = self._rows(rows) if self._origin is None else self._rows(rows) - self._origin
        return points, row_norms(points, squared=True)

    def _holding(self, run: slice) -> tuple[slice, Matrix, np.ndarray]:
        """Centred rows that include `run`, and their squared lengths. The last ones read are kept."""
        if self._held is None or run.start < self._held[0].start or run.stop > self._held[0].stop:
            held = slice(run.start, min(max(run.stop, run.start + self._read_rows), self.n_rows))
            self._held = held, *self._centred(np.arange(held.start, held.stop))
        return self._held


class Unrolled(Distances):
    """Distances along the manifold, with all that lies off it still counted."""

    def __init__(self, along: Straight, narrow: Straight, whole: Straight) -> None:
        self.n_rows = whole.n_rows
        self._parts = along, narrow, whole

    @classmethod
    def of(cls, whole: Straight, seed: int) -> "Unrolled":
        narrow = whole.coordinates(np.arange(whole.n_rows))
        return cls(Straight(unrolled_with_noise(narrow, seed)), Straight(narrow), whole)

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        along, narrow, whole = self._parts
        if narrow.n_columns == whole.n_columns:
            yield from along.to_all(rows)
            return
        # The manifold is found in the leading components. The others add to each distance as they are.
        for (run, squared), (_, inside), (_, total) in zip(*(part.to_all(rows) for part in self._parts), strict=True):
            yield run, squared + np.maximum(total - inside, 0)

    def among(self, rows: np.ndarray) -> "Unrolled":
        return Unrolled(*(part.among(rows) for part in self._parts))

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return self._parts[0].coordinates(rows)


def along_manifold(data: Distances, seed: int) -> Distances:
    if not isinstance(data, Straight):
        raise ValueError("unroll=True needs rows of coordinates, with metric='euclidean' or 'cosine'.")
    return Unrolled.of(data, seed)
