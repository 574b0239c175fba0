"""The one solver: heavy-ball descent on the sum of the terms, from a coarse graph down to the rows' own.

Maps are (d, m) float32 and centred, in widths of the Cauchy kernel.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.threads import in_background
from uncrumple._layout.anchors import Tether, Ties, UpdateAnchors
from uncrumple._layout.connectivity import BREAK, HeldEdges, held_edges
from uncrumple._layout.frame import framed, laid_over, upright
from uncrumple._layout.geometry import clearest_view, flatness
from uncrumple._layout.order import DistanceOrder
from uncrumple._layout.problem import PICTURE_COMPONENTS, SHEET, Problem, Weights, above_default, between
from uncrumple._layout.terms import Array, Terms
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import Affinities, Level
from uncrumple._neighbors.index import ExactIndex
from uncrumple._progress import progress

_TOP_NODES = 150  # at the least
_TOP_STEPS = 150
_LEVEL_STEPS = 45  # on each level between that and the rows. With fewer, groups are torn more often
_MOMENTUM = 0.8
_FIRST_EXAGGERATION = 12.0  # t-SNE's, of attraction over repulsion: lets groups pass through one another
_COARSE_COHESION = 0.5  # is added while groups form
_FADING_SHARE = 0.4  # of the last level's steps, over which the coarse settings fade
_COOLING_SHARE = 0.1  # of them, over which the step size falls to nothing
_WIDEST = 2.0  # times the cube root of the rows: the bound on a flat map's RMS radius
_BUCKLING = 1.5  # times the attraction: with more repulsion than that, a curve that cannot grow folds into waves
_LEAST_CROWD = 10.0  # rows. With a lower bound, a few rows or a thin line would be blown apart
_STEERING_INTERVAL = 7  # steps
_FLAT = 0.9  # past this flatness, no view is better than the widest
_NEGLIGIBLE = 0.1  # a geometry term that weighs less is left out


@dataclass(frozen=True, eq=False)
class Layout:
    embedding: np.ndarray  # (n, d) centred, and at the size that fits the far distances best
    width: float  # within which two places count as neighbours
    scale: float  # the length, in those units, of the solver's 1
    order_missed: float  # by how much the distance order is short of what a fit sets out to hold
    history: dict[str, np.ndarray]
    summary: str  # what ran, in a sentence


@dataclass(frozen=True)
class Step:
    """The settings that change on the way down."""

    exaggeration: float
    forming: float  # 1 while the groups form, and 0 at the end
    rate: float


def lay_out(
    problem: Problem,
    rng: np.random.Generator,
    *,
    locality: float = 0.5,
    topology_weight: float = 1.0,
    geometry_weight: float = 1.0,
    n_threads: int = 1,
    verbose: bool = False,
    terms: Terms | None = None,
) -> Layout:
    """Solve `problem`, with the numba kernels unless other `terms` are given."""
    terms = terms or Terms(n_threads)
    n, n_components = len(problem.graph), problem.axes.shape[1] - 1
    centre = problem.axes.mean(0, dtype=np.float64).astype(np.float32)
    linear = np.ascontiguousarray((problem.axes - centre)[:, :-1].T, np.float32)
    picture = linear if n_components <= PICTURE_COMPONENTS else linear[:2]
    anchors = problem.anchors
    known_scale = anchors.scale if isinstance(anchors, UpdateAnchors) else None
    # A settled map is joined already, and a surface that is cut open would trail the forest's edges across its gaps.
    spanning = 0 if known_scale else 1 - above_default(locality)
    with in_background(n_threads) as start:
        found = start(problem.find_loops)
        measured = start(flatness, problem.graph, picture.T)
        held = start(hold := partial(held_edges, problem.graph, problem.far, topology_weight, spanning))
        levels = terms.levels_of(problem.graph, n if known_scale else _TOP_NODES)
        order = terms.distance_order(problem.far, problem.graph, levels, picture)
        edges, wholeness = hold() if held.cancel() else held.result()  # on whichever thread is free first
    loops, flat = found.result(), measured.result()
    if SHEET < flat < _FLAT and picture is linear:
        view = clearest_view(problem.graph, problem.axes - centre)
        if (other := flatness(problem.graph, view)) > SHEET:
            linear, flat = np.ascontiguousarray(view.T, np.float32), other
    weights = Weights.chosen(n, n_components, flatness=flat, locality=locality, geometry_weight=geometry_weight)
    ties, wanted_order = Ties.to_linear(linear, flat, weights.rigidity), order.bar(weights.order)
    ties = anchors.ties(ties) if anchors else ties
    plans = _schedule(len(levels), anchors.share_of_steps if anchors else 1, weights.n_steps)
    if known_scale:
        plans = [[Step(1, 0, step.rate) for step in plans[0][_TOP_STEPS:]]]
    goals = Goals(
        weights,
        order,
        min(wanted_order, order.order(ties.targets)) if anchors else wanted_order,
        edges,
        wholeness,
        loops,
        ties.lasting,
    )

    with ThreadPoolExecutor(n_threads) as pool, progress("Laying out", sum(map(len, plans)), shown=verbose) as advance:
        descent = Descent(problem.graph, goals, terms, rng, pool.map if n_threads > 1 else map, advance)
        for depth, steps in enumerate(plans):
            # Of the coarser level, only the nodes are still needed. Its edges make room for the finer one's steps.
            coarser = replace(levels.pop(), edges=None) if depth else None
            terms.enter(level := levels[-1])
            targets, tether = ties.at(level)
            if coarser is None:
                z = targets / np.float32(known_scale or _radius(targets, level) or 1)
            else:
                z = _handed_down(z, coarser, level, targets, level.means(ties.kept[None])[0], terms)
            del targets, coarser
            z = descent.run(z, level, tether, steps)

    if anchors:
        places, scale = laid_over(z.T.astype(np.float64), anchors.places, anchors.is_old, problem.graph.neighbors)
    else:
        places = framed(upright(z.T.astype(np.float64), linear.T), problem.graph.neighbors)
        scale = order.scale(places.T)
        places *= scale
    width = min(scale, _spacing(places))
    return Layout(places, width, scale, max(wanted_order - order.order(z), 0.0), descent.history(), descent.summary())


def _schedule(n_levels: int, share: float, last_steps: float) -> list[list[Step]]:
    """Each level's steps, coarsest first. The exaggeration falls level by level, and the map swells as it does."""
    plans: list[list[Step]] = []
    first = _FIRST_EXAGGERATION
    for depth in range(max(n_levels - 1, 1), 0, -1):
        last = 2**depth**0.5
        done = np.linspace(0, 1, round(share * _LEVEL_STEPS) if plans else _TOP_STEPS, endpoint=False)
        plans.append([Step(first * (last / first) ** t, 1, 1) for t in done])
        first = last
    done = np.linspace(0, 1, round(share * last_steps), endpoint=False)
    left = np.maximum(1 - done / _FADING_SHARE, 0)
    rates = np.minimum((1 - done) / _COOLING_SHARE, 1)
    final = [Step(first**part, part, rate) for part, rate in zip(left, rates, strict=True)]
    return [*plans, final] if n_levels > 1 else [plans[0] + final]


@dataclass(frozen=True, eq=False)
class Goals:
    """The terms besides the graph's own, and their weights."""

    weights: Weights
    order: DistanceOrder
    order_bar: float
    edges: HeldEdges
    wholeness: float  # of the spanning forest
    loops: OpenLoops | None
    lasting_ties: float  # the share of the tether that is left at the end


class Descent:
    """Takes steps on one level after another."""

    def __init__(
        self,
        graph: Affinities,
        goals: Goals,
        terms: Terms,
        rng: np.random.Generator,
        run_all: Callable[..., object],
        advance: Callable[[int], object],
    ) -> None:
        self._graph = graph
        self._goals = goals
        self._terms = terms
        self._rng = rng
        self._run_all = run_all
        self._advance = advance
        self._isometry = terms.isometry(graph) if goals.weights.geometry > _NEGLIGIBLE else None
        self._count = 0
        self._records: list[tuple[int, float]] = []

    def history(self) -> dict[str, np.ndarray]:
        steps, orders = np.array(self._records).T
        return {"step": steps.astype(np.int64), "distances": 1 - orders}

    def summary(self) -> str:
        kept = ["their neighbours", "the order of far distances"]
        kept += ["near distances"] if self._isometry else []
        if loops := self._goals.loops:
            kept.append("one loop" if len(loops) == 1 else f"{len(loops)} loops")
        listed = f"{', '.join(kept[:-1])} and {kept[-1]}"
        return f"Laid out {len(self._graph):,} distinct rows, keeping {listed}. No network was trained."

    def run(self, z: np.ndarray, level: Level, tether: Tether, steps: list[Step]) -> np.ndarray:
        """The map `z` of `level` after `steps`. It is moved in place."""
        terms, goals = self._terms, self._goals
        terms.enter(level)
        goals.order.enter(level)
        self._edges = goals.edges.at(level, terms)
        self._nearest = terms.put(level.nearest(self._graph))
        for axis in z:  # one on which all agree would go unused
            axis += self._rng.normal(0, 1e-5, len(axis)).astype(np.float32)
        # Groups that share no edge would part for ever, and be specks in the picture. Large maps are denser.
        widest = _WIDEST * len(level.nodes) ** (2 / 3 / min(len(z), 2))
        places, velocity, tether = terms.put(z), terms.put(np.zeros_like(z)), terms.moved(tether)
        for number, step in enumerate(steps):
            if number % _STEERING_INTERVAL == 0:
                z = terms.get(places)  # the only time that a device is waited for
                terms.survey(z)
                order = goals.order.steer(z, goals.order_bar, goals.weights.least_order)
                self._records.append((self._count, order))
            self.step(places, velocity, tether, step, widest)
            self._count += 1
            self._advance(1)
        return terms.get(places)

    def step(self, z: Array, velocity: Array, tether: Tether, step: Step, widest: float) -> None:
        """Move `z` and `velocity` on, in place. Numbers that come from them stay arrays, so as to stay on a device."""
        xp, shares = self._terms.xp, self._terms.shares
        moments = z * shares
        radius = _dot(moments, z) ** 0.5
        forces, stiffness, swelling = self._forces(z, tether, moments, radius, step, radius > 0.99 * widest)
        # Each node's step is its force over its stiffness, which makes 1 a safe step size everywhere.
        forces *= float(step.rate) / stiffness
        velocity *= _MOMENTUM
        velocity += forces
        # A node that is held loosely must not be flung off the map.
        limit = 1 + BREAK * radius
        velocity *= limit / xp.maximum(xp.sqrt(self._terms.squares(velocity)), limit)
        z += velocity
        # Swelling is the slowest of all motions, so the whole map is taken straight towards its size.
        growth = self._terms.clip(swelling, 0.8, 1.2) ** 0.5
        z *= self._terms.clip(radius * growth, 1, widest) / radius
        z -= (z @ shares)[:, None]

    def _forces(
        self, z: Array, tether: Tether, moments: Array, radius: Array, step: Step, is_full: Array
    ) -> tuple[Array, ...]:
        """The sum of the terms' forces (d, m), its stiffness (m,), and how much repulsion outweighs attraction."""
        terms, goals, weights = self._terms, self._goals, self._goals.weights
        isometry = self._isometry if z.shape[1] == len(self._graph) else None
        cohesion = float(weights.cohesion + step.forming * _COARSE_COHESION)
        forces, stiffness, sums, springs, stretches = terms.forces(
            z, cohesion, goals.order, self._count, isometry, self._rng, self._run_all
        )
        forces /= terms.masses
        stiffness = (stiffness - terms.inner / 2) / terms.masses

        # t-SNE divides every push by the mean crowding, and a group of fewer rows than that shrinks to a dot. So where
        # a row's nearest are less crowded, its push is divided by their crowding.
        usual_crowding = sums[-1] @ terms.shares + 1e-9
        crowding = terms.means_at(sums[-1], self._nearest)
        crowding = terms.xp.minimum(crowding.clip(_LEAST_CROWD, None), usual_crowding)
        pushes = sums[:-1] * (float(weights.repulsion / step.exaggeration) / crowding)
        swelling = _dot(pushes, moments) / terms.clip(-_dot(forces, moments), 1e-20, np.inf)
        # Separate groups push on for ever, so only a map that is all of a piece can be eased until it fits.
        pushes /= terms.clip(is_full * swelling * (goals.wholeness / _BUCKLING), 1, np.inf)
        forces += pushes
        del sums, pushes, crowding  # as large maps' memory peaks below

        # These terms say what shape the map has, and leave its size to the two above.
        usual, order_stiffness = stiffness.mean(), float(goals.order.stiffness)
        tied = float(between((goals.lasting_ties, 1), step.forming))
        shaping, tie_stiffness = tether.pull(z, radius)
        shaping *= tied
        shaping += order_stiffness * springs
        shaping /= radius**2
        stiffness += (order_stiffness + tied * tie_stiffness) / radius**2 + usual / 20
        if isometry:
            shaping += float(weights.geometry) * usual * stretches
            stiffness += float(weights.geometry) * usual
        shaping -= _dot(shaping, moments) / radius**2 * z
        forces += shaping
        del springs, shaping

        if len(self._edges.starts):
            # A group smaller than a neighbourhood needs its struts only where the map is more crowded than that.
            propped = terms.clip(1 - self._graph.neighbors.shape[1] / usual_crowding, 0, 1)
            held = self._edges.pull(z, radius, propped, terms) / terms.masses
            forces += held[:-1]
            stiffness += held[-1]
        if goals.loops:
            loop_forces, loop_stiffness = terms.loop_forces(z, goals.loops)
            forces += loop_forces
            stiffness += loop_stiffness
        return forces, stiffness, swelling


def _dot(first: Array, second: Array) -> Array:
    return first.ravel() @ second.ravel()


def _radius(z: np.ndarray, level: Level) -> np.float32:
    return np.sqrt(np.vdot(z * level.masses, z) / level.masses.sum())


def _handed_down(
    z: np.ndarray, coarse: Level, fine: Level, targets: np.ndarray, kept: np.ndarray, terms: Terms
) -> np.ndarray:
    """Each node starts at the mean of its neighbours' parents or, by its share `kept`, as its anchor lies."""
    parents = np.empty(len(fine), np.int32)
    parents[fine.nodes] = coarse.nodes
    z = z.take(parents, axis=1)
    pulls, stiffness = map(terms.get, terms.attraction(terms.put(z), 0.0))
    within = targets - coarse.means(targets.take(fine.nodes, axis=1)).take(parents, axis=1)
    scale = _radius(z, fine) / (_radius(targets, fine) or 1)
    return z + (1 - kept) * pulls / stiffness + np.float32(scale) * kept * within


def _spacing(places: np.ndarray) -> float:
    """The usual distance to the tenth nearest place."""
    some = places[sample_rows(len(places), limits.SAMPLE_ROWS)]
    asked = some[sample_rows(len(some), 500)]
    found = ExactIndex(some).nearest(asked, min(11, len(some)))
    spacing = np.median(np.linalg.norm(some[found] - asked[:, None], axis=2).max(1))
    return float(spacing * (len(some) / len(places)) ** (1 / places.shape[1])) or np.inf
