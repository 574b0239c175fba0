"""Matrices that stay on disk and are read a chunk of rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import stacked

CHUNK_BYTES = 32 * 2**20
STREAM_ABOVE_BYTES = 256 * 2**20
SAMPLE_ROWS = 100_000
MAX_LOADED_BYTES = 16 * 2**30


@dataclass(eq=False)
class StoredRows:
    """A read-only matrix over a file. It pickles as a recipe, so that a worker reads its own chunks."""

    read: Callable[[int, int], Any]  # Rows start to stop of the file, dense or sparse.
    bounds: np.ndarray  # Chunk i is the file's rows bounds[i] to bounds[i + 1].
    width: int
    dtype: np.dtype
    nbytes: int
    kept: dict[int, np.ndarray] = field(default_factory=dict)  # Row masks of the chunks that lose rows.
    ndim = 2

    @classmethod
    def regular(cls, read: Callable, shape: tuple[int, int], dtype: Any, nbytes: int, unit: int = 1) -> "StoredRows":
        """Chunks of about `CHUNK_BYTES`, each a whole number of the file's own units of rows."""
        step = max(CHUNK_BYTES * shape[0] // max(nbytes, 1) // unit, 1) * unit
        return cls(read, np.append(np.arange(0, shape[0], step), shape[0]), shape[1], np.dtype(dtype), nbytes)

    def __post_init__(self) -> None:
        self.sizes = np.diff(self.bounds)
        for index, mask in self.kept.items():
            self.sizes[index] = mask.sum()
        self._starts = np.append(0, np.cumsum(self.sizes))
        self.shape = (int(self._starts[-1]), self.width)
        self.chunks = (int(np.diff(self.bounds).max()), self.width)  # How the estimators tell a matrix on disk.
        self._latest: tuple[int, Any] = (-1, None)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": (-1, None)}

    def __len__(self) -> int:
        return self.shape[0]

    def chunk(self, index: int) -> Any:
        start, stop = self.bounds[index : index + 2].tolist()
        try:
            rows = self.read(start, stop)
        except RuntimeError as error:  # What decompressors raise.
            raise ValueError(f"The file is damaged between rows {start + 1:,} and {stop:,} ({error}).") from error
        return rows[self.kept[index]] if index in self.kept else rows

    def __getitem__(self, key: Any) -> Any:
        """Rows by slice or by an array of positions."""
        if isinstance(key, tuple):
            return self[key[0]][:, key[1]]
        rows = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        if not len(rows):
            return self._cached(0)[:0]
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        pieces = [self._cached(owner)[rows[owners == owner] - self._starts[owner]] for owner in np.unique(owners)]
        block = stacked(pieces)
        return block if (np.diff(owners) >= 0).all() else block[np.argsort(np.argsort(owners, kind="stable"))]

    def _cached(self, index: int) -> Any:
        # Callers' slices need not match the chunks, so neighbouring slices share one.
        latest = self._latest
        if latest[0] != index:
            latest = self._latest = (index, self.chunk(index))
        return latest[1]


def check_loadable(nbytes: int) -> None:
    if nbytes > MAX_LOADED_BYTES:
        raise ValueError(
            f"This needs {nbytes / 2**30:,.0f} GiB in memory at once; the limit is {MAX_LOADED_BYTES / 2**30:g} GiB. "
            "embed and transform stream .npy, Zarr, Parquet and .h5ad files of any size."
        )


def in_memory(points: Any) -> Any:
    if not isinstance(points, StoredRows):
        return points
    check_loadable(points.nbytes)
    return stacked([points.chunk(index) for index in range(len(points.sizes))])


def loaded_if_small(points: Any) -> Any:
    return in_memory(points) if isinstance(points, StoredRows) and points.nbytes <= STREAM_ABOVE_BYTES else points


def loadable_rows(points: Any) -> np.ndarray:
    """All rows of a matrix in memory, or a sample of one on disk."""
    n_rows = points.shape[0]
    if not isinstance(points, StoredRows):
        return np.arange(n_rows)
    return sample_rows(n_rows, min(SAMPLE_ROWS, 2**30 * n_rows // points.nbytes))


def dense(points: Any) -> np.ndarray:
    if not sparse.issparse(points):
        return points
    check_loadable(points.shape[0] * points.shape[1] * points.dtype.itemsize)
    return points.toarray()


def keep_columns(points: Any, positions: Sequence[int]) -> Any:
    if not isinstance(points, StoredRows):
        return points[:, positions]
    narrowed = mapped(points, partial(keep_columns, positions=positions))
    return replace(narrowed, width=len(positions), nbytes=points.nbytes * len(positions) // points.width)


def keep_rows(points: Any, mask: np.ndarray) -> Any:
    if not isinstance(points, StoredRows):
        return points[mask]
    if points.kept:  # `mask` speaks of the rows that are left.
        earlier = np.concatenate(
            [points.kept.get(at, np.ones(size, bool)) for at, size in enumerate(np.diff(points.bounds))]
        )
        earlier[earlier] = mask
        mask = earlier
    masks = np.split(mask, points.bounds[1:-1])
    return replace(points, kept={index: part for index, part in enumerate(masks) if not part.all()})


def mapped(points: Any, function: Callable[[Any], Any]) -> Any:
    """`function` applied to the rows: now if they are in memory, else as each chunk is read."""
    if not isinstance(points, StoredRows):
        return function(points)
    return replace(points, read=partial(_read_then, points.read, function))


def _read_then(read: Callable[[int, int], Any], function: Callable[[Any], Any], start: int, stop: int) -> Any:
    return function(read(start, stop))
