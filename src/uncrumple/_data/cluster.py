"""Sending work on a fit's own tables to the Dask cluster that holds its rows."""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.rows import MapRows, map_rows_here, runs
from uncrumple._arrays.sources import StoredRows, computed
from uncrumple._data.data import Data

_CHUNKS_PER_THREAD = 3  # that are sent at once


def row_mapper(data: Data) -> MapRows:
    """`map_rows_here`, on the workers if `data` is lazy and there is a distributed client."""
    if not data.is_lazy or "distributed" not in sys.modules:
        return map_rows_here
    try:
        client = sys.modules["distributed"].default_client()
    except ValueError:
        return map_rows_here
    return partial(_on_workers, _CHUNKS_PER_THREAD * max(sum(client.nthreads().values()), 1))


def _on_workers(
    n_chunks: int,
    function: Callable[..., np.ndarray],
    rows: np.ndarray,
    tables: Sequence[np.ndarray],
    out: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """The rows travel in the task graph. Scattered ones would be lost with the worker that held them."""
    import dask.array

    cuts = np.cumsum([table.shape[1] for table in tables])
    chunk_rows = max(limits.PART_CELLS // int(cuts[-1]), 1)
    work = partial(_of_columns, function, cuts[:-1])
    for part in runs(len(rows), n_chunks * chunk_rows):
        joined = np.hstack([table[rows[part]] for table in tables], dtype=np.float64)
        lazy = Data(StoredRows.of(dask.array.from_array(joined, (chunk_rows, -1), name=False)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            out[part] = computed(lazy.map_blocks(work, out.shape[1:], out.dtype, n_threads))
    return out


def _of_columns(function: Callable[..., np.ndarray], cuts: np.ndarray, joined: np.ndarray) -> np.ndarray:
    return function(*map(np.ascontiguousarray, np.split(joined, cuts, axis=1)))
