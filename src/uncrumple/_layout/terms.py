"""How the solver's terms are worked out: here by the numba kernels, and in `torch_backend` on any device."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from uncrumple._arrays.rows import runs, sums_at
from uncrumple._jit import kernel
from uncrumple._layout.geometry import Isometry
from uncrumple._layout.neighbors import attraction
from uncrumple._layout.order import DistanceOrder
from uncrumple._layout.repulsion import repulsion
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import NEAREST, Affinities, Level, levels_of
from uncrumple._neighbors.graph import FarDistances

Array: TypeAlias = Any  # NumPy's, or a tensor on the torch backend's device
Term = TypeVar("Term")

_ROWS_PER_TASK = 16_384
_THREADED_ROWS = 3000  # with fewer, handing a step's tasks to threads takes longer than doing them


class Terms:
    """All that the solver does differently on a device."""

    xp: Any = np
    sums_at: Callable[[Array, Array, int], Array] = staticmethod(sums_at)
    _level: Level | None = None

    def __init__(self, n_threads: int = 1) -> None:
        self._n_threads = n_threads

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return array

    def moved(self, term: Term) -> Term:
        """`term`, with its arrays where the map is."""
        return term

    def clip(self, number: Array, low: float, high: float) -> Array:
        return np.float32(min(max(number, low), high))

    def squares(self, vectors: Array) -> Array:
        """(m,) squared lengths of `vectors` (d, m)."""
        return np.einsum("ij,ij->j", vectors, vectors)

    def take(self, values: Array, places: Array) -> Array:
        """``values[..., places]``, which NumPy does several times as slowly."""
        return values.take(places, axis=-1)

    def means_at(self, values: Array, nearest: Array) -> Array:
        """(m,) means of the `values` at the first few of each row's `nearest`."""
        means = np.empty(len(nearest), np.float32)
        _means_at(values, nearest, min(NEAREST, nearest.shape[1]), means)
        return means

    def levels_of(self, graph: Affinities, fewest: int) -> list[Level]:
        return levels_of(graph, fewest)

    def distance_order(
        self, far: FarDistances, graph: Affinities, levels: list[Level], linear: np.ndarray
    ) -> DistanceOrder:
        return DistanceOrder(far, graph, levels, linear, self._n_threads)

    def isometry(self, graph: Affinities) -> Isometry:
        return Isometry(graph)

    def enter(self, level: Level) -> None:
        """From now on, maps are of this `level`."""
        if level is not self._level:
            self._level = level
            self.masses, self.shares = self.put(level.masses), self.put(level.masses / level.masses.sum())
            self.inner = self._load_edges(level)

    def survey(self, z: np.ndarray) -> None:
        """Settle what the next few steps must know of the map. The kernels can look for themselves."""

    def attraction(self, z: Array, cohesion: float) -> tuple[Array, Array]:
        """The neighbours' pulls (d, m), and their stiffness (m,)."""
        pulls, stiffness = np.empty_like(z), np.empty(z.shape[1], np.float32)
        attraction(z, self._edges, cohesion, pulls, stiffness)(0, z.shape[1])
        return pulls, stiffness

    def forces(
        self,
        z: Array,
        cohesion: float,
        order: DistanceOrder,
        count: int,
        isometry: Isometry | None,
        rng: np.random.Generator,
        run_all: Callable[..., Any],
    ) -> tuple[Array, ...]:
        """At step `count`: attraction and its stiffness, `repulsion`'s sums, the order's springs and the isometry's."""
        m = z.shape[1]
        pulls, springs, stiffness = np.empty_like(z), np.empty_like(z), np.empty(m, np.float32)
        tasks: list[Callable[[], object]] = [
            partial(repulsion, z, self.masses, rng),
            partial(isometry.forces, z) if isometry else int,
        ]
        pull = attraction(z, self._edges, cohesion, pulls, stiffness)
        for rows in runs(m, _ROWS_PER_TASK):
            tasks.append(partial(pull, rows.start, rows.stop))
            tasks.append(partial(order.pull, z, count, rows, springs))
        pushes, stretches, *_ = (run_all if m >= _THREADED_ROWS else map)(lambda task: task(), tasks)
        return pulls, stiffness, pushes, springs, stretches

    def loop_forces(self, z: Array, loops: OpenLoops) -> tuple[Array, Array]:
        assert self._level
        return loops.forces(z, self._level)

    def _load_edges(self, level: Level) -> Array:
        """Keep the edges of `level`, and return the weight (m,) of those within each node."""
        self._edges = level.edges
        return level.edges.diagonal()


@kernel
def _means_at(values: np.ndarray, places: np.ndarray, count: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = np.float32(0)
        for j in range(count):
            total += values[np.uint32(places[i, j])]
        out[i] = total / np.float32(count)
