"""Where neighbours are found and the map is solved: by the numba kernels, or by the torch backend on a device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from uncrumple._arrays.threads import thread_count
from uncrumple._extras import require_torch
from uncrumple._layout.terms import Terms
from uncrumple._neighbors.cells import CellIndex, approximate_nearest

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple


@dataclass(frozen=True)
class Engine:
    fit_index: Callable[..., tuple[CellIndex, np.ndarray]]
    own_neighbors: Callable[..., tuple[np.ndarray, np.ndarray]]
    approximate_nearest: Callable[..., tuple[np.ndarray, np.ndarray]]
    terms: Callable[[], Terms]


@contextmanager
def engine(options: "Uncrumple") -> Iterator[Engine]:
    """The kernels for "auto" and "cpu", and torch for any other device. So "cpu:0" runs torch on the CPU."""
    if str(options.device) in ("auto", "cpu"):
        n_threads = thread_count(options.n_jobs)
        yield Engine(
            partial(CellIndex.fit, n_threads=n_threads),
            partial(CellIndex.own_neighbors, n_threads=n_threads),
            partial(approximate_nearest, n_threads=n_threads),
            partial(Terms, n_threads),
        )
        return

    require_torch(f'device="{options.device}"')
    from uncrumple._arrays.tensors import on_device
    from uncrumple._layout.torch_backend.terms import TorchTerms
    from uncrumple._neighbors import torch_backend

    with on_device(options.device) as device:
        yield Engine(
            partial(torch_backend.fit_index, device=device),
            partial(torch_backend.own_neighbors, device=device),
            partial(torch_backend.approximate_nearest, device=device),
            partial(TorchTerms, device),
        )
