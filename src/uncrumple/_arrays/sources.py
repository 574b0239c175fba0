"""Reading rows a block at a time, from memory, from disk or from a Dask array."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, blocks, in_threads

_READ_CELLS = 1 << 24


def is_dask(source: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(source, sys.modules["dask.array"].Array)


def is_dask_frame(source: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(source, sys.modules["dask.dataframe"].DataFrame)


def is_out_of_core(source: Any) -> bool:
    """Dask, Zarr and HDF5 arrays, and AnnData's backed sparse matrices."""
    if hasattr(source, "columns"):  # a data frame has an attribute for each column, whatever its name
        return False
    return is_dask(source) or hasattr(source, "chunks") or (hasattr(source, "to_memory") and hasattr(source, "dtype"))


def take_rows(source: Any, indices: np.ndarray) -> Matrix:
    """The rows at sorted `indices`, in memory."""
    if not is_out_of_core(source):
        return _in_memory(source[indices])
    if is_dask(source):
        import dask

        ends = np.cumsum(source.chunks[0])
        wanted = [
            indices[(indices >= end - n) & (indices < end)] - end + n
            for n, end in zip(source.chunks[0], ends, strict=True)
        ]
        chunks = zip(source.to_delayed().ravel(), wanted, strict=True)
        parts = dask.compute(*(dask.delayed(take_rows)(chunk, rows) for chunk, rows in chunks if len(rows)))
    else:
        wanted = [indices[(indices >= run.start) & (indices < run.stop)] - run.start for run in row_runs(source)]
        parts = [take_rows(source[run], rows) for run, rows in zip(row_runs(source), wanted, strict=True) if len(rows)]
    return stacked(parts)


def stacked(parts: Any) -> Matrix:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def map_rows(
    source: Any,
    function: Callable[[Matrix], np.ndarray],
    shape: tuple[int, ...],
    dtype: Any,
    n_threads: int,
    advance: Callable[[int], object] | None = None,
) -> Any:
    """`function` of each block of rows, where a row's result has `shape`. Lazy if `source` is a Dask array."""
    if is_dask(source):
        chunks = (source.chunks[0], *((size,) for size in shape))
        meta = np.empty((0,) * len(chunks), dtype)
        dropped = None if shape else 1
        return source.map_blocks(map_rows, function, shape, dtype, 1, chunks=chunks, meta=meta, drop_axis=dropped)
    result = np.empty((source.shape[0], *shape), dtype)
    for run in row_runs(source) if is_out_of_core(source) else [None]:
        rows, target = (source, result) if run is None else (source[run], result[run])

        def fill(part: slice, rows: Matrix = rows, target: np.ndarray = target) -> None:
            target[part] = function(_in_memory(rows[part]))
            if advance:
                advance(part.stop - part.start)

        stored = rows.nnz // max(rows.shape[0], 1) if sparse.issparse(rows) else rows.shape[1]
        in_threads(fill, blocks(rows.shape[0], max(stored, int(np.prod(shape)))), n_threads)
    return result


def row_runs(source: Any) -> list[slice]:
    """Long runs of rows, in whole storage chunks, so that each chunk is decompressed once."""
    chunk = (getattr(source, "chunks", None) or (1,))[0]
    size = chunk * max(1, _READ_CELLS // (chunk * source.shape[1]))
    return [slice(start, min(start + size, source.shape[0])) for start in range(0, source.shape[0], size)]


def _in_memory(rows: Any) -> Matrix:
    if not sparse.issparse(rows):
        return np.asarray(rows, dtype=np.float64, order="C")
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return rows
