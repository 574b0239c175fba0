"""Letting every row move on the neighbour graph, with the layout, the loops and any surface held."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from uncrumple._layout.distance_order import DistanceOrder
from uncrumple._layout.forces import attraction
from uncrumple._layout.open_loops import OpenLoops
from uncrumple._layout.repulsion import repulsion
from uncrumple._neural.targets import Targets
from uncrumple._progress import progress

PICTURE_COMPONENTS = 3  # a wider map is for clustering, not for looking at
_STEPS = {2000: 240.0, 10_000: 400.0}  # by rows: a small map has less far to swell
_FEWEST_STEPS = 200
_SURFACE_STEPS = 60
_MOMENTUM = 0.8  # with the gains below, t-SNE's optimiser (van der Maaten and Hinton 2008)
_START_RADIUS = 0.1  # kernel widths, for each row along the side of a square map
_EARLY_EXAGGERATION = 10.0  # lets groups pass through one another before they swell
_EARLY_SHARE = 0.4  # of the steps, over which it fades
_COOLING_SHARE = 0.2  # of the steps, over which the step size falls to nothing
# Plain t-SNE forces break a large held map into crumbs. By rows, the exaggeration that keeps it whole: measured on flow
# cytometry (19,000 rows) and Fashion-MNIST (70,000).
_COHESION = {10_000: 1.0, 20_000: 1.6, 200_000: 2.5}
_CLUSTER_EXAGGERATION = 2.0  # opens the gaps that density-based clustering needs
_LEAST_STIFFNESS = 0.05  # keeps groups that share no edges from drifting
_DISTANT_STIFFNESS = 10.0  # the least at locality=0
_LOCAL_SLACK = 0.1  # the share of PCA's distance order that locality=1 gives away
_SURFACE_RADIUS = 3.0  # times the usual start, so that a surface starts at the size that it would swell to
_SURFACE_TETHER = 0.02  # lets a band unfold across its width, and keeps a ring from meandering
_FLAT_TETHER = 4.0  # where the encoder has room for the true shape, refinement would only add wiggles
_SURFACE_PASSES = 4  # without these, the mammoth's two flanks part into threads
# Noise that denoising has left blurs the encoder's surface, and averaged moves cannot sharpen it. By the noise's
# share of a neighbour's distance, the passes of averaging that the start needs. Clean surfaces fall under the first.
_START_PASSES = {0.15: 0.0, 0.6: 2.0}
_ROWS_PER_TASK = 8192
_THREADED_ROWS = 3000  # with fewer, handing a step's tasks to threads takes longer than doing them


@dataclass(frozen=True)
class Refinement:
    """The settings that follow from the options and the data."""

    n_steps: int
    radius: float  # of the map at the start, in kernel widths
    first_exaggeration: float  # of attraction over repulsion
    exaggeration: float
    slack: float
    least_stiffness: float
    tether: float  # stiffness of each row's spring to where the encoder put it
    n_passes: float  # of averaging the rows' moves over the graph, so that a surface bends and does not break
    loop_weight: float
    rigidity: float

    @classmethod
    def chosen(
        cls, n_rows: int, n_components: int, *, locality: float, rigidity: float, is_flat: bool, topology_weight: float
    ) -> "Refinement":
        """`rigidity` is 1 for a surface and 0 for rough data. With `is_flat`, it fits without overlap."""
        local = max(2 * locality - 1, 0)
        distant = max(1 - 2 * locality, 0)
        held = rigidity * (1 - local)
        free = (1 - local) * (1 - held)
        cohesion = _by_rows(_COHESION, n_rows) ** free
        exaggeration = cohesion * (_CLUSTER_EXAGGERATION**free if n_components > PICTURE_COMPONENTS else 1)
        # In more axes a side has few rows, and a start that small would take most of the steps to swell.
        side = n_rows**0.5 if n_components <= 2 else 3 * n_rows ** (1 / n_components)
        rough_steps = max(_by_rows(_STEPS, n_rows) / exaggeration, _FEWEST_STEPS)  # stronger attraction settles sooner
        return cls(
            n_steps=round(rough_steps + held * (_SURFACE_STEPS - rough_steps)),
            # Stronger attraction ends in a smaller map, and one that starts too wide freezes into crumbs.
            radius=_START_RADIUS * side * _SURFACE_RADIUS**held / cohesion,
            first_exaggeration=max(_EARLY_EXAGGERATION ** (1 - held), exaggeration),
            exaggeration=exaggeration,
            slack=_LOCAL_SLACK * local,
            least_stiffness=_LEAST_STIFFNESS * (_DISTANT_STIFFNESS / _LEAST_STIFFNESS) ** distant,
            # A little of either costs rough data much detail, so both set in slowly.
            tether=(_FLAT_TETHER if is_flat else _SURFACE_TETHER) * held**4,
            n_passes=_SURFACE_PASSES * held**3,
            loop_weight=topology_weight * (1 - held),
            rigidity=held,
        )

    def refine(
        self, start: np.ndarray, targets: Targets, rng: np.random.Generator, n_threads: int, verbose: bool
    ) -> tuple[np.ndarray, float]:
        """The refined map (n, d), laid over `start` (n, d) and at its size, and the kernel's width in those units."""
        n, n_components = start.shape
        blur = np.interp(targets.noise_share, list(_START_PASSES), list(_START_PASSES.values()))
        start = _averaged(start, targets.affinities.matrix, self.rigidity * blur)
        anchors = np.ascontiguousarray((start - start.mean(0)).T, np.float32)
        anchors /= np.sqrt(np.vdot(anchors, anchors) / n) or 1
        # An axis on which all rows agree would never be used.
        z = (self.radius * (anchors + rng.normal(0, 1e-5, anchors.shape))).astype(np.float32)
        order = DistanceOrder(
            targets.reference,
            targets.remainder,
            rng.spawn(1)[0],
            n_axes=n_components if n_components <= PICTURE_COMPONENTS else 2,
            slack=self.slack,
            least_stiffness=self.least_stiffness,
        )
        has_loops = targets.loops and self.loop_weight and n_components > 1
        cycles = [(loop.path, loop.rows) for loop in targets.loops] if has_loops else []
        loops = OpenLoops(cycles, targets.points, self.loop_weight) if cycles else None
        with (
            ThreadPoolExecutor(n_threads) as pool,
            progress("Refining", self.n_steps, shown=verbose) as advance,
        ):
            self._descend(z, anchors, targets.affinities.matrix, order, loops, rng, pool, advance)
        refined, width = _laid_over(z.T.astype(np.float64), start)
        return start + _averaged(refined - start, targets.affinities.matrix, self.n_passes), width

    def _descend(
        self,
        z: np.ndarray,
        anchors: np.ndarray,
        graph: sparse.csr_array,
        order: DistanceOrder,
        loops: OpenLoops | None,
        rng: np.random.Generator,
        pool: Executor,
        advance: Callable[[int], object],
    ) -> None:
        """Move the centred map `z` (d, n) in place."""
        n = z.shape[1]
        degrees = np.maximum(graph.sum(1), 1).astype(np.float32)
        edges = graph.indptr.astype(np.int64), graph.indices.astype(np.uint32), graph.data
        runs = list(pairwise([*range(0, n, _ROWS_PER_TASK), n]))
        run_all = pool.map if n >= _THREADED_ROWS else map
        pulls = np.empty_like(z)
        velocity = np.zeros_like(z)
        gains = np.ones_like(z)
        for step in range(self.n_steps):
            done = step / self.n_steps
            early = (self.first_exaggeration / self.exaggeration) ** max(1 - done / _EARLY_SHARE, 0)
            tasks = [partial(repulsion, z, rng), partial(order.forces, z, step)]
            tasks += [partial(attraction, z, *edges, first, last, pulls) for first, last in runs]
            pushes, springs, *_ = run_all(lambda task: task(), tasks)

            # Each row's step is its force over its stiffness, which makes 1 a safe step size everywhere.
            spring = np.float32(order.stiffness * n / np.vdot(z, z))
            forces = pulls + pushes / np.float32(early * self.exaggeration) + spring * springs
            stiffness = degrees + spring + np.float32(self.tether)
            if self.tether:
                forces += np.float32(self.tether) * (np.vdot(z, anchors) / n * anchors - z)
            if loops is not None:
                loop_forces, loop_stiffness = loops.forces(z)
                forces += loop_forces
                stiffness += loop_stiffness
            gains = np.where(forces * velocity > 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
            velocity *= _MOMENTUM
            velocity += min(1, (1 - done) / _COOLING_SHARE) * gains * forces / stiffness
            z += velocity
            z -= z.mean(1, keepdims=True)
            advance(1)


def _by_rows(table: dict[int, float], n_rows: int) -> float:
    """A setting between those measured at a few sizes, interpolated in the logarithm of the rows."""
    return float(np.interp(np.log(n_rows), np.log(list(table)), list(table.values())))


def _averaged(values: np.ndarray, graph: sparse.csr_array, n_passes: float) -> np.ndarray:
    """`values` (n, d) replaced by their neighbours' mean, so many times. The last pass may go part of the way."""
    degrees = graph.sum(1)[:, None]
    for done in range(int(np.ceil(n_passes))):
        values = values + min(n_passes - done, 1) * (graph @ values.astype(np.float32) / degrees - values)
    return values


def _laid_over(z: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    """Centred `z` turned, sized and moved to lie over `start`, and the factor by which it grew."""
    centred = start - start.mean(0)
    left, _, right = np.linalg.svd(z.T @ centred)
    factor = float(np.linalg.norm(centred) / np.linalg.norm(z)) or 1.0
    return factor * z @ left @ right + start.mean(0), factor
