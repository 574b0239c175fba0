"""The torch backend against the numba kernels: term by term, step by step, and by the maps that they draw."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness

from uncrumple import Uncrumple
from uncrumple._arrays import tensors
from uncrumple._layout import repulsion, solver
from uncrumple._layout.anchors import PartialTether, Tether
from uncrumple._layout.connectivity import HeldEdges
from uncrumple._layout.problem import Problem, Weights
from uncrumple._layout.terms import Terms
from uncrumple._layout.topology import OpenLoops
from uncrumple._layout.torch_backend import Repulsion, TorchTerms, block_repulsion
from uncrumple._neighbors import cells, torch_backend
from uncrumple._neighbors.affinities import Affinities, levels_of, merged
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.graph import Graph

NAME = "cuda" if torch.cuda.is_available() else "cpu:0"
DEVICE = torch.device(NAME)
WEIGHTS = Weights(cohesion=0.2, repulsion=1.3, order=0.97, least_order=0.02, geometry=0.5, rigidity=0.1, n_steps=50)
STEP = solver.Step(exaggeration=2.0, forming=0.2, rate=0.9)


def rng():
    return np.random.default_rng(0)


def put(array):
    return tensors.put(array, DEVICE)


def error(found, wanted):
    found = tensors.get(found) if torch.is_tensor(found) else found
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def repulsion_error(found, wanted):
    """The crowding is far larger than the pushes, and would hide their error."""
    return max(error(found[:-1], wanted[:-1]), error(found[-1], wanted[-1]))


def cloud(n_axes, n, scale=5.0):
    return rng().normal(0, scale, (n_axes, n)).astype(np.float32)


def groups(n, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(n) % 5
    return 4 * rng().normal(size=(5, 8))[labels] + random.normal(size=(n, 8)), labels


@cache
def ring(n=400):
    """A thick ring, with two loops to hold open."""
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    points = rng().normal(0, 0.2, (n, 5)).astype(np.float32)
    points[:, :2] += np.column_stack([np.cos(angles), np.sin(angles)])
    distances, neighbors = cells.approximate_nearest(points, 12, rng())
    space = Graph.of_points(points, 0.01, Affinities(neighbors, distances))
    loops = [(np.arange(0, n, 20), n), (np.arange(5, n, 50), n / 2)]
    return Problem(space.affinities, space.far, points, lambda: OpenLoops(loops, points, 1.0))


@pytest.fixture
def strict(monkeypatch):
    """Work comes in several blocks, and a tensor that is made with no device lands on one that holds no numbers."""
    monkeypatch.setattr(tensors, "BLOCK_CELLS", 30_000)
    with torch.device("meta"):
        yield


@pytest.mark.parametrize(("n", "width", "k"), [(3, 1, 2), (300, 2, 299), (1500, 12, 10)])
def test_the_search_finds_what_the_kernels_find(monkeypatch, strict, n, width, k):
    monkeypatch.setattr(cells, "EXACT_ROWS", 0)
    monkeypatch.setattr(cells, "_PROBES", 3)
    points = cloud(n, width)
    index, order = CellIndex.fit(points, rng(), k=k)
    np.testing.assert_array_equal(torch_backend.fit_index(points, rng(), k, DEVICE)[1], order)
    (distances, neighbors), wanted = torch_backend.own_neighbors(index, k, DEVICE), index.own_neighbors(k, 1)
    np.testing.assert_allclose(distances, wanted[0], rtol=1e-4)
    assert np.mean(neighbors == wanted[1]) > 0.999


def test_the_search_is_exact_among_copies_and_in_tight_groups_far_apart():
    points = cloud(600, 4, 1e-2) + np.float32(1000) * (np.arange(600) % 2)[:, None].astype(np.float32)
    points[:40] = points[0]
    distances, neighbors = torch_backend.approximate_nearest(points, 5, rng(), DEVICE)
    true = cdist(points, points) + np.diag(np.full(600, np.inf))
    np.testing.assert_allclose(distances, np.sort(true)[:, :5], rtol=1e-4)
    np.testing.assert_allclose(distances, np.take_along_axis(true, neighbors, 1), rtol=1e-4)


def test_the_levels_are_the_same(monkeypatch, strict):
    monkeypatch.setattr(tensors, "BLOCK_CELLS", 5000)
    graph = ring().graph
    found = torch_backend.levels_of(graph, 8, DEVICE)
    # Of two equal edges the first wins, and the backend's are sorted.
    wanted = levels_of(graph, 8, graph.matrix.sorted_indices(), lambda *args: merged(*args).sorted_indices())
    assert len(wanted) > 1
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours.nodes, theirs.nodes)
        np.testing.assert_allclose(ours.edges.toarray(), theirs.edges.toarray(), rtol=1e-4)


def test_scattered_sums_do_not_depend_on_their_order():
    values, places = cloud(2, 5000) ** 5, rng().integers(7, size=5000)
    order = rng().permutation(5000)
    found = tensors.sums_at(put(places), put(values), 7)
    assert error(found, [np.bincount(places, row) for row in values]) < 1e-6
    assert torch.equal(found, tensors.sums_at(put(places[order]), put(values[:, order]), 7))


@pytest.mark.parametrize(("n_axes", "n"), [(1, 300), (2, 300), (5, 300), (1, 1500), (2, 1500)])
def test_repulsion_is_the_same_by_pairs_and_by_the_grid(strict, n_axes, n):
    z, masses = cloud(n_axes, n), rng().integers(1, 9, n).astype(np.float32)
    term = Repulsion(DEVICE)
    term.survey(z / np.float32(1.3))  # the map has grown since
    assert bool(term._grid) == (n > 300)
    forces = term.forces(put(z), put(masses), rng())
    term.survey(z)
    wanted = repulsion.repulsion(z, masses, rng())
    assert repulsion_error(term.forces(put(z), put(masses), rng()), wanted) < 1e-3
    assert repulsion_error(forces, wanted) < 0.05


def test_a_row_off_the_grid_is_left_out():
    z, masses = cloud(2, 1500), np.ones(1500, np.float32)
    term = Repulsion(DEVICE)
    term.survey(z)
    wanted = term.forces(put(z[:, 2:]), put(masses[2:]), rng())
    z[:, :2] = [[1e6, 0], [0, -1e6]]
    forces = term.forces(put(z), put(masses), rng())
    assert not forces[:, :2].any()
    assert repulsion_error(forces[:, 2:], tensors.get(wanted)) < 1e-4


def test_repulsion_is_the_same_by_blocks(strict):
    z, masses, order = cloud(4, 503), rng().integers(1, 9, 503).astype(np.float32), rng().permutation(503)
    wanted = repulsion.block_repulsion(z, masses, order, 5)
    assert repulsion_error(block_repulsion(put(z), put(masses), put(order), 5), wanted) < 1e-5


def descent_on(terms, n_axes, depth):
    """A descent with every term, a level of the ring, a map of it, and a tether that pins half its nodes."""
    problem = ring()
    levels = levels_of(problem.graph, 8)
    linear = np.ascontiguousarray(problem.axes[:, :n_axes].T)
    order = terms.distance_order(problem.far, problem.graph, levels, linear)
    level = levels[depth]
    anchors = level.means(linear)
    tether = (PartialTether if depth else Tether)(
        anchors, np.where(np.arange(len(level)) % 2, 5, 0.1).astype(np.float32), level.masses
    )
    rows = np.arange(0, len(problem.graph), 3)
    struts, stiffness = np.float32(0.2) * (rows % 2).astype(np.float32), np.ones(len(rows), np.float32)
    edges = HeldEdges(rows, problem.graph.neighbors[rows, -1], struts, stiffness)
    goals = solver.Goals(WEIGHTS, order, 0.9, edges, 1.0, problem.find_loops(), 0.5)
    descent = solver.Descent(problem.graph, goals, terms, rng(), map, lambda count: None)
    return descent, level, 4 * anchors + cloud(n_axes, len(level), 0.5), tether


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("n_axes", [2, 4])
def test_each_term_is_the_same(monkeypatch, strict, n_axes, depth):
    monkeypatch.setattr(tensors, "BLOCK_CELLS", 2000)
    results = []
    for terms in (TorchTerms(DEVICE), Terms()):
        descent, level, z, tether = descent_on(terms, n_axes, depth)
        terms.enter(level)
        order = descent._goals.order
        order.enter(level)
        order.steer(z, 1, 0)
        places, isometry = terms.put(z), None if depth else descent._isometry
        if isometry:
            isometry.forces(terms.put(np.roll(z, 1, 0)))  # so that its copy of the map lags
        forces = terms.forces(places, 0.3, order, 11, isometry, rng(), map)
        forces = *forces[: 4 if depth else 5], *terms.loop_forces(places, ring().find_loops())
        radius = terms.put(np.array(4, np.float32))
        held = descent._goals.edges.at(level, terms).pull(places, radius, 0.9, terms)
        results.append([*forces, held, terms.inner + 1, *terms.moved(tether).pull(places, radius)])
    errors = [error(found, wanted) for found, wanted in zip(*results, strict=True)]
    assert errors.pop(3) < 2e-3  # the order's distances are rounded to bytes, a few of them the other way
    assert max(errors) < 1e-4


def test_a_loop_that_has_shrunk_to_a_point_or_a_line_gives_finite_forces():
    terms, level = TorchTerms(DEVICE), levels_of(ring().graph, 8)[0]
    terms.enter(level)
    for z in (np.zeros((2, 400), np.float32), np.tile(cloud(1, 400), (2, 1))):
        forces = tensors.get(terms.loop_forces(put(z), ring().find_loops())[0])
        assert np.abs(forces).max() <= np.abs(z).max()


@pytest.mark.parametrize(("n_axes", "depth"), [(2, 0), (2, 1), (4, 0)])
def test_the_steps_are_the_same(n_axes, depth):
    def moves(terms, count):
        descent, level, z, tether = descent_on(terms, n_axes, depth)
        return descent.run(z.copy(), level, tether, [STEP] * count) - z

    for count in (1, 10):
        assert error(moves(TorchTerms(DEVICE), count), moves(Terms(), count)) < 5e-3


def to_meta(value):
    if torch.is_tensor(value):
        return value.to("meta")
    if isinstance(value, tuple) and any(map(torch.is_tensor, value)):
        return getattr(value, "_make", tuple)(map(to_meta, value))
    if type(value).__module__.startswith("uncrumple._layout") and not isinstance(value, tuple):
        vars(value).update({name: to_meta(own) for name, own in vars(value).items()})
    return value


@pytest.mark.parametrize("n_axes", [2, 3])
def test_a_step_stays_on_the_device(monkeypatch, n_axes):
    """The meta device holds no numbers, so reading one back fails, as does mixing in a tensor from the host."""
    monkeypatch.setattr("uncrumple._layout.torch_backend.needs_grid", lambda z: True)
    terms = TorchTerms(DEVICE)
    descent, level, z, tether = descent_on(terms, n_axes, 0)
    z = to_meta(put(descent.run(z, level, tether, [STEP])))
    to_meta(descent).step(z, torch.zeros_like(z), to_meta(terms.moved(tether)), STEP, 10.0)
    with pytest.raises(RuntimeError, match=r"device|meta"):
        descent.step(z, torch.zeros_like(z), terms.moved(tether), STEP, 10.0)


def test_a_seed_repeats_the_random_blocks():
    z, masses = put(cloud(3, 1300)), put(np.ones(1300, np.float32))
    first, again, other = (Repulsion(DEVICE).forces(z, masses, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "options"), [(1400, {}), (300, {"n_components": 1}), (300, {"n_components": 5, "metric": "manhattan"})]
)
def test_the_map_is_as_good(n, options):
    points = groups(n)[0]
    scores = []
    for device in (NAME, "cpu"):
        places = Uncrumple(device=device, homology_dim=0, random_state=0, **options).fit_transform(points)
        scores.append([trustworthiness(points, places), spearmanr(pdist(points[:200]), pdist(places[:200]))[0]])
    assert scores[0][0] > 0.9
    assert np.all(np.subtract(*scores) > [-0.01, -0.03])


@pytest.mark.slow
def test_a_fit_repeats_under_any_settings_of_torch_and_an_update_keeps_it():
    points = groups(200)[0]
    models = []
    for settings in (nullcontext(), torch.autocast(DEVICE.type)):
        with settings:
            models.append(Uncrumple(device=NAME, random_state=0).fit(points))
    before = models[0].embedding_
    np.testing.assert_array_equal(before, models[1].embedding_)
    after = models[1].update(groups(40, seed=1)[0]).embedding_
    assert error(after[:200], before) < 0.1


def test_running_out_of_memory_says_what_to_do(monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch_backend, "_nearest_cells", fail)
    with pytest.raises(MemoryError, match=r'ran out of memory.*device="cpu"'):
        Uncrumple(device=NAME).fit(groups(50)[0])


def test_a_device_that_cannot_do_the_work_is_refused():
    with pytest.raises(ValueError, match='device="meta" lacks'):
        Uncrumple(device="meta").fit(groups(50)[0])
