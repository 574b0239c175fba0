"""Running a function over all rows a chunk at a time, here or on a Dask cluster."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from uncrumple._extras import require
from uncrumple._io.stored import StoredRows, check_loadable

_ROWS_IN_MEMORY_CHUNK = 100_000
_CHUNKS_PER_THREAD = 4
_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`, or None without an address."""
    if address is None:
        yield None
        return
    distributed = require("distributed", extra="dask", purpose="--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError as error:
            raise ValueError(f"The Dask scheduler at {address} has no workers.") from error
        try:
            yield client
        except distributed.KilledWorker as error:
            raise ValueError("One chunk killed every worker that tried it. Give the workers more memory.") from error


def each_chunk(points: Any, function: Callable[[Any], Any], client: Any = None) -> Iterator[Any]:
    """`function` of each chunk of rows, in order. Only a few results exist at a time."""
    if client is None:
        yield from map(function, _chunks(points))
        return
    import dask

    chunks = _delayed_chunks(points)
    work = dask.delayed(function, name=f"work-{uuid.uuid4().hex}")
    window = _CHUNKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    # As a node of the graph, the function and its model reach each worker once, and survive a worker's death.
    work = client.persist(work)
    for start in range(0, len(chunks), window):
        yield from client.compute([work(chunk) for chunk in chunks[start : start + window]], sync=True)


def gathered(chunks: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """The chunks as one array, without holding them twice."""
    whole = np.empty((0, 0))
    done = 0
    for chunk in chunks:
        if not done:
            check_loadable(n_rows * chunk[:1].nbytes)
            whole = np.empty((n_rows, chunk.shape[1]), chunk.dtype)
        whole[done : done + len(chunk)] = chunk
        done += len(chunk)
    return whole


def as_dask(points: StoredRows) -> Any:
    """A Dask array whose chunks the workers read from the file themselves."""
    import dask.array

    meta = points[:0][:, :0]
    sizes = points.sizes[points.sizes > 0]
    shapes = ((int(size), points.width) for size in sizes)
    chunks = zip(_delayed_chunks(points), shapes, strict=True)
    return dask.array.concatenate([dask.array.from_delayed(*chunk, points.dtype, meta) for chunk in chunks])


def _chunks(points: Any) -> Iterator[Any]:
    if isinstance(points, StoredRows):
        return map(points.chunk, np.flatnonzero(points.sizes).tolist())
    return (points[start : start + _ROWS_IN_MEMORY_CHUNK] for start in range(0, points.shape[0], _ROWS_IN_MEMORY_CHUNK))


def _delayed_chunks(points: Any) -> list[Any]:
    import dask

    def node(value: Any) -> Any:
        return dask.delayed(value, name=f"rows-{uuid.uuid4().hex}", traverse=False)

    if not isinstance(points, StoredRows):
        return list(map(node, _chunks(points)))
    source = node(points)
    return [dask.delayed(StoredRows.chunk)(source, index) for index in np.flatnonzero(points.sizes).tolist()]
