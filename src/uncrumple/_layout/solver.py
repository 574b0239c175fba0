"""The one solver: heavy-ball descent on the sum of the terms, from a coarse graph down to the rows' own.

Maps are (d, m) float32 and centred, in widths of the Cauchy kernel.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uncrumple._graph.coarsening import Level, levels_of
from uncrumple._layout.frame import framed, laid_over, upright
from uncrumple._layout.geometry import Isometry, clearest_view, flatness
from uncrumple._layout.neighbors import attraction
from uncrumple._layout.order import DistanceOrder
from uncrumple._layout.problem import PICTURE_COMPONENTS, Problem, Weights
from uncrumple._layout.repulsion import repulsion
from uncrumple._layout.tether import Tether
from uncrumple._progress import progress

_TOP_NODES = 150  # at the least
_TOP_STEPS = 100
_LEVEL_STEPS = 45  # at each later level; up to twice as many for the rows themselves, where steps are cheap
_UPDATE_SHARE = 0.6  # of those steps, where most rows start in their places
_MOMENTUM = 0.8
_FIRST_EXAGGERATION = 12.0  # t-SNE's, of attraction over repulsion: lets groups pass through one another
_COARSE_COHESION = 0.5  # is added while groups form
_FADING_SHARE = 0.4  # of the last level's steps, over which the coarse settings fade
_COOLING_SHARE = 0.1  # of them, over which the step size falls to nothing
_WIDEST = 0.6  # RMS radius, for each row along a side; groups that share no edge would otherwise part for ever
_STEERING_INTERVAL = 7  # steps
_SURFACE = 0.5  # the flatness of a sheet that is seen edge on
_NEGLIGIBLE = 0.1  # a geometry term that weighs less is left out
_ROWS_PER_TASK = 16_384
_THREADED_ROWS = 3000  # with fewer, handing a step's tasks to threads takes longer than doing them


@dataclass(frozen=True, eq=False)
class Layout:
    places: np.ndarray  # (n, d) centred, and at the size that fits the far distances best
    width: float  # of the kernel, in those units
    order_share: float  # of the linear map's distance order
    history: dict[str, np.ndarray]
    summary: str  # what ran, in a sentence


@dataclass(frozen=True)
class Step:
    """The settings that change on the way down."""

    exaggeration: float
    cohesion: float
    rate: float


def lay_out(
    problem: Problem,
    rng: np.random.Generator,
    *,
    locality: float = 0.5,
    geometry_weight: float = 1.0,
    n_threads: int = 1,
    verbose: bool = False,
) -> Layout:
    """Solve `problem`."""
    n, n_components = len(problem.graph), problem.axes.shape[1] - 1
    axes = problem.axes - problem.axes.mean(0, dtype=np.float64).astype(np.float32)
    linear = np.ascontiguousarray(axes[:, :-1].T, np.float32)
    picture = linear if n_components <= PICTURE_COMPONENTS else linear[:2]
    levels = levels_of(problem.graph, _TOP_NODES)
    order = DistanceOrder(problem.far, levels, picture)
    flat = flatness(problem.graph, picture.T)
    if flat > _SURFACE and picture is linear:
        linear = np.ascontiguousarray(clearest_view(problem.graph, axes).T, np.float32)
        flat = flatness(problem.graph, linear.T)
    weights = Weights.chosen(
        n, n_components, flatness=flat, order=order.linear_order, locality=locality, geometry_weight=geometry_weight
    )
    n_steps = _LEVEL_STEPS * max(np.interp(n, [5000, 20_000], [2, 1]), 10 * locality - 4)
    anchors, tethers, kept = linear, np.full(n, weights.tether), np.full(n, flat)
    if pins := problem.pins:
        anchors = np.ascontiguousarray((pins.places - pins.places.mean(0)).T, np.float32)
        tethers, kept = pins.tethers(flat * weights.tether), np.maximum(pins.is_old, flat)
        weights = replace(weights, order=min(weights.order, order.order(anchors) / order.linear_order))
    plans = _schedule(len(levels), _UPDATE_SHARE if pins else 1, n_steps)

    with ThreadPoolExecutor(n_threads) as pool, progress("Laying out", sum(map(len, plans)), shown=verbose) as advance:
        descent = Descent(problem, order, weights, rng, pool.map if n_threads > 1 else map, advance)
        z = levels[-1].means(anchors)
        z /= _radius(z, levels[-1]) or 1
        for level, coarser, steps in zip(levels[::-1], [None, *levels[:0:-1]], plans, strict=True):
            own_anchors, (own_tethers, own_kept) = level.means(anchors), level.means(np.array([tethers, kept]))
            z = _handed_down(z, coarser, level, own_anchors, own_kept) if coarser else z
            z = descent.run(z, level, Tether(own_anchors, own_tethers, level.masses), steps)

    if pins:
        places, scale = laid_over(z.T.astype(np.float64), pins.places, pins.is_old)
    else:
        places = framed(upright(z.T.astype(np.float64), linear.T))
        scale = _best_scale(places, problem, rng)
        places *= scale
    return Layout(places, scale, order.order(z) / order.linear_order, descent.history(), descent.summary())


def _schedule(n_levels: int, share: float, last_steps: float) -> list[list[Step]]:
    """Each level's steps, coarsest first. The exaggeration falls level by level, and the map swells as it does."""
    plans = []
    first = _FIRST_EXAGGERATION
    for depth in range(max(n_levels - 1, 1), 0, -1):
        last = 2**depth**0.5
        done = np.linspace(0, 1, round(share * _LEVEL_STEPS) if plans else _TOP_STEPS, endpoint=False)
        plans.append([Step(first * (last / first) ** t, _COARSE_COHESION, 1) for t in done])
        first = last
    done = np.linspace(0, 1, round(share * last_steps), endpoint=False)
    left = np.maximum(1 - done / _FADING_SHARE, 0)
    rates = np.minimum((1 - done) / _COOLING_SHARE, 1)
    final = [Step(first**part, part * _COARSE_COHESION, rate) for part, rate in zip(left, rates, strict=True)]
    return [*plans, final] if n_levels > 1 else [plans[0] + final]


class Descent:
    """Takes steps on one level after another."""

    def __init__(
        self,
        problem: Problem,
        order: DistanceOrder,
        weights: Weights,
        rng: np.random.Generator,
        run_all: Callable[..., object],
        advance: Callable[[int], object],
    ) -> None:
        self._problem = problem
        self._order = order
        self._weights = weights
        self._rng = rng
        self._run_all = run_all
        self._advance = advance
        self._isometry = Isometry(problem.graph) if weights.geometry > _NEGLIGIBLE else None
        self._count = 0
        self._records: list[tuple[int, float]] = []

    def history(self) -> dict[str, np.ndarray]:
        steps, orders = np.array(self._records).T
        return {"step": steps.astype(np.int64), "distances": 1 - orders}

    def summary(self) -> str:
        kept = ["their neighbours", "the order of far distances"]
        kept += ["near distances"] if self._isometry else []
        if loops := self._problem.loops:
            kept.append("one loop" if len(loops) == 1 else f"{len(loops)} loops")
        listed = f"{', '.join(kept[:-1])} and {kept[-1]}"
        return f"Laid out {len(self._problem.graph):,} distinct rows, keeping {listed}. No network was trained."

    def run(self, z: np.ndarray, level: Level, tether: Tether, steps: list[Step]) -> np.ndarray:
        """The map `z` of `level` after `steps`."""
        self._order.enter(level)
        shares = level.masses / level.masses.sum()
        inner = level.edges.diagonal()
        z = z + self._rng.normal(0, 1e-5, z.shape).astype(np.float32)  # an axis on which all agree would go unused
        widest = max(_WIDEST * len(level.nodes) ** (1 / min(len(z), 2)), 1)
        velocity = np.zeros_like(z)
        for number, step in enumerate(steps):
            if number % _STEERING_INTERVAL == 0:
                order = self._order.steer(z, self._weights.order, self._weights.least_order)
                self._records.append((self._count, order))
            moments = z * shares
            radius = np.sqrt(np.vdot(moments, z))
            forces, stiffness, swelling = self._forces(z, level, inner, tether, moments, radius, step)
            # Each node's step is its force over its stiffness, which makes 1 a safe step size everywhere.
            forces *= np.float32(step.rate) / stiffness
            velocity *= np.float32(_MOMENTUM)
            velocity += forces
            # A node that is held loosely must not be flung off the map.
            limit = np.float32(1 + radius / 20)
            velocity *= limit / np.maximum(np.sqrt(np.einsum("ij,ij->j", velocity, velocity)), limit)
            z += velocity
            # Swelling is the slowest of all motions, so the whole map is taken straight towards its size.
            growth = min(max(swelling, 0.8), 1.2) ** 0.5
            z *= np.float32(min(max(radius * growth, 1), widest) / radius)
            z -= (z @ shares)[:, None]
            self._count += 1
            self._advance(1)
        return z

    def _forces(
        self,
        z: np.ndarray,
        level: Level,
        inner: np.ndarray,
        tether: Tether,
        moments: np.ndarray,
        radius: float,
        step: Step,
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The sum of the terms' forces (d, m), its stiffness (m,), and how much repulsion outweighs attraction."""
        weights = self._weights
        m = len(level)
        cohesion = weights.cohesion + step.cohesion
        forces, springs, stiffness = np.empty_like(z), np.empty_like(z), np.empty(m, np.float32)
        isometry = self._isometry if m == len(level.nodes) else None
        tasks: list[Callable[[], object]] = [
            partial(repulsion, z, level.masses, self._rng),
            partial(isometry.forces, z) if isometry else int,
        ]
        for rows in (slice(at, min(at + _ROWS_PER_TASK, m)) for at in range(0, m, _ROWS_PER_TASK)):
            tasks.append(partial(attraction, z, level.edges, cohesion, rows, forces, stiffness))
            tasks.append(partial(self._order.pull, z, self._count, rows, springs))
        pushes, stretches, *_ = (self._run_all if m >= _THREADED_ROWS else map)(lambda task: task(), tasks)  # type: ignore[misc]

        forces /= level.masses
        stiffness = (stiffness - inner / 2) / level.masses
        pushes *= np.float32(weights.repulsion / step.exaggeration)
        swelling = float(np.vdot(pushes, moments)) / max(-float(np.vdot(forces, moments)), 1e-30)
        forces += pushes

        # These terms say what shape the map has, and leave its size to the two above.
        usual = float(stiffness.mean())
        shaping = (np.float32(self._order.stiffness) * springs + tether.forces(z)) / np.float32(radius**2)
        stiffness += (np.float32(self._order.stiffness) + tether.stiffness) / np.float32(radius**2) + np.float32(
            usual / 20
        )
        if isometry:
            shaping += np.float32(weights.geometry * usual) * stretches
            stiffness += np.float32(weights.geometry * usual)
        forces += shaping - np.float32(np.vdot(shaping, moments) / radius**2) * z

        if self._problem.loops:
            loop_forces, loop_stiffness = self._problem.loops.forces(z, level)
            forces += loop_forces
            stiffness += loop_stiffness
        return forces, stiffness, swelling


def _radius(z: np.ndarray, level: Level) -> np.float32:
    return np.sqrt(np.vdot(z * level.masses, z) / level.masses.sum())


def _handed_down(z: np.ndarray, coarse: Level, fine: Level, anchors: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each node starts at the mean of its neighbours' parents or, by its share `kept`, as its anchor lies."""
    parents = np.empty(len(fine), np.int32)
    parents[fine.nodes] = coarse.nodes
    z = z.take(parents, axis=1)
    pulls, stiffness = np.empty_like(z), np.empty(len(fine), np.float32)
    attraction(z, fine.edges, 0.0, slice(0, len(fine)), pulls, stiffness)
    within = anchors - coarse.means(anchors.take(fine.nodes, axis=1)).take(parents, axis=1)
    scale = _radius(z, fine) / (_radius(anchors, fine) or 1)
    return z + (1 - kept) * pulls / stiffness + np.float32(scale) * kept * within


def _best_scale(places: np.ndarray, problem: Problem, rng: np.random.Generator) -> float:
    """The factor that brings the map's distances closest to the true ones."""
    starts = rng.integers(len(places), size=32)
    ends = rng.integers(len(places), size=1024)
    ours = np.linalg.norm(places[starts, None] - places[ends], axis=2)
    theirs = problem.far(starts, ends)
    return float(np.vdot(ours, theirs) / np.vdot(ours, ours)) if ours.any() and theirs.any() else 1.0
