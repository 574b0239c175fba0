"""The only module that knows about containers. Whatever holds the rows becomes a matrix in memory, or `StoredRows`."""

import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.rows import Matrix, sample_rows, stacked, with_values
from uncrumple._limits import check_loadable, check_size

Source: TypeAlias = Any  # a `Matrix` or `StoredRows`
_CACHED_CHUNKS = 2  # smoothing in time reads across a chunk's borders


@dataclass(frozen=True, eq=False)
class NamedRows:
    """Rows in any container with their columns' names, as a file or an AnnData has them. It is no table of records."""

    rows: Any
    columns: Sequence[str] | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.rows.shape)


@dataclass(eq=False)
class StoredRows:
    """A read-only matrix that is not in memory. A file's pickles as a recipe, so a worker reads its own chunks."""

    read: Callable[[int, int], Any]  # the rows from start to stop, dense or sparse
    bounds: np.ndarray  # chunk i is the rows bounds[i] to bounds[i + 1]
    width: int
    dtype: np.dtype
    nbytes: int
    kept: dict[int, np.ndarray] = field(default_factory=dict)  # row masks of the chunks that lose rows
    steps: tuple[Callable[[Any], Any], ...] = ()  # that each chunk goes through
    is_lazy: bool = False  # work on it is done by Dask, and gives a Dask array

    ndim = 2

    @classmethod
    def of(cls, array: Any) -> "StoredRows":
        """Of a Dask, Zarr or HDF5 array, or of AnnData's backed sparse matrix."""
        if len(array.shape) != 2 or 0 in array.shape or np.dtype(array.dtype).kind not in "biuf":
            raise ValueError(f"Expected rows and columns of numbers, got shape {array.shape} and type {array.dtype}.")
        check_size(*array.shape)
        dtype = np.dtype(array.dtype)
        nbytes = array.shape[0] * array.shape[1] * dtype.itemsize
        if _is_dask(array):
            bounds = np.cumsum([0, *array.chunks[0]])
            read = _DaskReader(array.rechunk({1: -1}))
            return cls(read, bounds, array.shape[1], dtype, nbytes, steps=(_as_matrix,), is_lazy=True)
        unit = (getattr(array, "chunks", None) or (1,))[0]
        return mapped(cls.regular(partial(_sliced, array), array.shape, dtype, nbytes, unit), _as_matrix)

    @classmethod
    def regular(cls, read: Callable, shape: tuple[int, int], dtype: Any, nbytes: int, unit: int = 1) -> "StoredRows":
        """Chunks of about `limits.CHUNK_BYTES`, each a whole number of the file's own units of rows."""
        step = max(limits.CHUNK_BYTES * shape[0] // max(nbytes, 1) // unit, 1) * unit
        return cls(read, np.append(np.arange(0, shape[0], step), shape[0]), shape[1], np.dtype(dtype), nbytes)

    def __post_init__(self) -> None:
        sizes = np.diff(self.bounds)
        for index, mask in self.kept.items():
            sizes[index] = mask.sum()
        self._starts = np.append(0, np.cumsum(sizes))
        self.shape = (int(self._starts[-1]), self.width)
        # The rows of each chunk that has any, by its number.
        self.runs = {at: slice(*self._starts[at : at + 2].tolist()) for at in np.flatnonzero(sizes).tolist()}
        self._latest: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": {}}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Rows by slice or by an array of positions."""
        if isinstance(key, tuple):
            return self[key[0]][:, key[1]]
        rows = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        if not len(rows):
            return self._cached(0)[:0]
        order = np.argsort(rows, kind="stable")
        if self.is_lazy:
            block = _gathered(self._pieces(rows[order], self.tasks))
        else:
            block = stacked([self._cached(index)[own] for index, own in self._by_chunk(rows[order])])
        return block if (np.diff(rows) >= 0).all() else block[np.argsort(order)]

    def chunk(self, index: int) -> Any:
        start, stop = self.bounds[index : index + 2].tolist()
        try:
            rows = _through(self.steps, self.read(start, stop))
        except RuntimeError as error:  # what decompressors raise
            raise ValueError(f"The file is damaged between rows {start + 1:,} and {stop:,} ({error}).") from error
        return rows[self.kept[index]] if index in self.kept else rows

    @property
    def tasks(self) -> dict[int, Any]:
        """A Dask task for each chunk of `runs`."""
        import dask

        if isinstance(self.read, _DaskReader):
            chunks, finish = self.read.array.to_delayed().ravel(), as_task(partial(_through, self.steps))
            return {index: finish(chunks[index]) for index in self.runs}
        recipe = as_task(self)
        return {index: dask.delayed(StoredRows.chunk)(recipe, index) for index in self.runs}

    def take_lazily(self, rows: np.ndarray, tasks: dict[int, Any]) -> Any:
        """The task that gives the rising `rows`, from those of the chunks."""
        import dask

        return dask.delayed(stacked)(self._pieces(rows, tasks))

    def _pieces(self, rows: np.ndarray, tasks: dict[int, Any]) -> list[Any]:
        """A run of rows goes as a slice, or the graph would hold a number for each row."""
        return [
            tasks[index][slice(int(own[0]), int(own[-1]) + 1) if (np.diff(own) == 1).all() else own]
            for index, own in self._by_chunk(rows)
        ]

    def _by_chunk(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        cuts = np.searchsorted(rows, self._starts)
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            yield index, rows[cuts[index] : cuts[index + 1]] - self._starts[index]

    def _cached(self, index: int) -> Any:
        latest = self._latest  # it is replaced and never changed, as threads share it
        if index not in latest:
            latest = self._latest = dict([*latest.items(), (index, self.chunk(index))][-_CACHED_CHUNKS:])
        return latest[index]


@dataclass(frozen=True, eq=False)
class _DaskReader:
    array: Any

    def __call__(self, start: int, stop: int) -> Any:
        return self.array[start:stop].compute()


def as_source(X: Any, name: str = "X", *, is_finite: bool = False, are_distances: bool = False) -> Source:
    """Rows of numbers, with their shape checked and not copied. A masked value becomes NaN.

    Unless `is_finite`, the values are left to be checked as they are read.
    """
    if isinstance(X, NamedRows):
        return as_source(X.rows, name, is_finite=is_finite, are_distances=are_distances)
    if isinstance(X, StoredRows):
        return X
    X = _from_torch(X)
    if is_dask_frame(X):
        X = X.astype(np.float64).to_dask_array(lengths=True)
    if _is_dask(X):
        return StoredRows.of(X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X)
    is_frame = hasattr(X, "columns")  # which has an attribute for each column, whatever its name
    if not is_frame and (hasattr(X, "chunks") or (hasattr(X, "to_memory") and hasattr(X, "dtype"))):
        return StoredRows.of(X)
    if len(getattr(X, "shape", ())) == 2:
        check_size(*X.shape, are_distances=are_distances)
    from sklearn.utils import check_array  # slow to import, and reading a file needs none of it

    dtypes = [np.float64, np.float32] if is_frame else "numeric"
    X = _as_matrix(X) if np.ma.isMaskedArray(X) else X
    return _as_matrix(check_array(X, accept_sparse="csr", dtype=dtypes, ensure_all_finite=is_finite, input_name=name))


def is_dask_frame(X: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(X, sys.modules["dask.dataframe"].DataFrame)


def as_task(value: Any) -> Any:
    """`value` as one node of a Dask graph, so that it reaches each worker once however many tasks use it."""
    import dask

    return dask.delayed(value, name=f"uncrumple-{uuid.uuid4().hex}", traverse=False)


def computed(result: Any) -> np.ndarray:
    """What `Data.map_blocks` gave, in memory."""
    return _gathered(result.to_delayed().ravel()) if _is_dask(result) else result


def _gathered(tasks: Iterable[Any]) -> Any:
    """The rows of all, stacked here. Dask would stack them on one worker, which may have no room."""
    import dask

    return stacked(dask.compute(*tasks))


def take_rows(source: Source, rows: np.ndarray | slice) -> Matrix:
    """Some rows, in memory and in float64. Those of a slice may share the source's memory."""
    if not sparse.issparse(taken := source[rows]):
        return np.asarray(taken, dtype=np.float64, order="C")
    taken = sparse.csr_array(taken)
    taken = with_values(taken, taken.data.astype(np.float64, copy=False))
    if not taken.has_canonical_format:
        taken = taken.copy()
        taken.sum_duplicates()
    return taken


def in_memory(points: Any) -> Any:
    if not isinstance(points, StoredRows):
        return points
    check_loadable(points.nbytes)
    return stacked([points.chunk(index) for index in points.runs or [0]])


def loadable_rows(points: Any) -> np.ndarray:
    """All rows of a matrix in memory, or a sample of one on disk."""
    n_rows = points.shape[0]
    if not isinstance(points, StoredRows):
        return np.arange(n_rows)
    return sample_rows(n_rows, min(limits.LOADED_ROWS, 2**30 * n_rows // points.nbytes))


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


def concatenated(parts: Sequence[Source]) -> Source:
    """The rows of one part after another, sparse if any part is. They stay on disk if any part does."""
    dtype = np.result_type(*(part.dtype for part in parts))
    is_sparse = any(sparse.issparse(part[:1]) for part in parts)
    parts = [mapped(part, partial(sparse.csr_array if is_sparse else np.asarray, dtype=dtype)) for part in parts]
    starts = np.cumsum([0, *(part.shape[0] for part in parts)])
    check_size(starts[-1], width := parts[0].shape[1])
    nbytes = sum(part.nbytes if hasattr(part, "nbytes") else 12 * part.nnz for part in parts)
    if not any(isinstance(part, StoredRows) for part in parts):
        check_loadable(nbytes)
        return stacked(parts)
    firsts = ([run.start for run in part.runs.values()] if isinstance(part, StoredRows) else [0] for part in parts)
    bounds = np.concatenate([*map(np.add, firsts, starts), starts[-1:]])
    return StoredRows(partial(_from_parts, parts, starts), bounds, width, dtype, nbytes)


def _from_parts(parts: Sequence[Source], starts: np.ndarray, start: int, stop: int) -> Any:
    at = int(starts.searchsorted(start, side="right")) - 1
    return parts[at][start - starts[at] : stop - starts[at]]


def loaded_if_small(points: Any) -> Any:
    return (
        in_memory(points) if isinstance(points, StoredRows) and points.nbytes <= limits.STREAM_ABOVE_BYTES else points
    )


def dense_if_loadable(points: Any) -> np.ndarray:
    if not sparse.issparse(points):
        return points
    check_loadable(points.shape[0] * points.shape[1] * points.dtype.itemsize)
    return points.toarray()


def mapped(points: Any, function: Callable[[Any], Any]) -> Any:
    """`function` applied to the rows: now if they are in memory, else as each chunk is read."""
    return replace(points, steps=(*points.steps, function)) if isinstance(points, StoredRows) else function(points)


def _is_dask(X: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)


def _from_torch(X: Any) -> Any:
    """A torch tensor, on any device and with or without a gradient, as an array. Anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(X, torch.Tensor):
        return X
    X = X.detach().cpu()
    X = X.float() if X.dtype == torch.bfloat16 else X
    if X.layout == torch.strided:
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return sparse.coo_array((X.values().numpy(), tuple(X.indices().numpy())), shape=X.shape)


def _as_matrix(rows: Any) -> Matrix:
    if np.ma.isMaskedArray(rows):  # or the values under the mask would be read
        rows = np.ma.filled(rows.astype(np.result_type(rows.dtype, np.float32)), np.nan)
    return sparse.csr_array(rows) if sparse.issparse(rows) else np.asarray(rows)


def _sliced(array: Any, start: int, stop: int) -> Any:
    return array[start:stop]


def _through(steps: Sequence[Callable[[Any], Any]], rows: Any) -> Any:
    for step in steps:
        rows = step(rows)
    return rows
