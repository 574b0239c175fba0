"""Running a function over all rows a chunk at a time, here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.sources import StoredRows, as_task
from uncrumple._extras import require
from uncrumple._limits import check_loadable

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
    chunks = list(points.tasks.values() if isinstance(points, StoredRows) else map(as_task, _chunks(points)))
    window = _CHUNKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    # As a node of the graph, the function and its model reach each worker once, and survive a worker's death.
    work = client.persist(as_task(function))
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


def _chunks(points: Any) -> Iterator[Any]:
    if isinstance(points, StoredRows):
        return map(points.chunk, points.runs)
    return (points[start : start + limits.LOADED_ROWS] for start in range(0, points.shape[0], limits.LOADED_ROWS))
