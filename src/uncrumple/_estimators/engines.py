"""Where neighbours are found and the map is solved: by the numba kernels, or by the torch backend on a device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from uncrumple._estimators.options import Options
from uncrumple._layout.terms import Terms
from uncrumple._neighbors.cells import CellIndex, approximate_nearest


@dataclass(frozen=True)
class Engine:
    fit_index: Callable[..., tuple[CellIndex, np.ndarray]]
    own_neighbors: Callable[..., tuple[np.ndarray, np.ndarray]]
    approximate_nearest: Callable[..., tuple[np.ndarray, np.ndarray]]
    terms: Callable[[], Terms]


@contextmanager
def engine(options: Options) -> Iterator[Engine]:
    """The kernels for "auto" and "cpu", and torch for any other device. So "cpu:0" runs torch on the CPU."""
    if options.device == "cpu":
        n_threads = options.n_threads
        yield Engine(
            partial(CellIndex.fit, n_threads=n_threads),
            partial(CellIndex.own_neighbors, n_threads=n_threads),
            partial(approximate_nearest, n_threads=n_threads),
            partial(Terms, n_threads),
        )
        return

    options.check_torch()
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
