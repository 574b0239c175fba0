"""Each term of the layout against its formula."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from uncrumple._arrays.rows import unit_ranks
from uncrumple._layout import order
from uncrumple._layout.anchors import PartialTether, Tether
from uncrumple._layout.frame import framed, upright
from uncrumple._layout.geometry import Isometry, clearest_view, flatness
from uncrumple._layout.neighbors import attraction
from uncrumple._layout.order import DistanceOrder, _springs, rank_correlation
from uncrumple._layout.repulsion import block_repulsion, grid_repulsion, repulsion
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import Affinities, levels_of
from uncrumple._neighbors.graph import Graph
from uncrumple._neighbors.index import ExactIndex


def cloud(n_axes, n, scale=5.0):
    return np.random.default_rng(0).normal(0, scale, (n_axes, n)).astype(np.float32)


def masses(n):
    return np.random.default_rng(1).integers(1, 4, n).astype(np.float32)


def graph_of(points, k=10):
    distances, neighbors = ExactIndex(points).own_neighbors(k)
    return Affinities(neighbors.astype(np.int32), distances.astype(np.float32))


def cauchy(z):
    offsets = z[:, :, None].astype(float) - z[:, None]
    return offsets, (1 - np.eye(z.shape[1])) / (1 + (offsets**2).sum(0))


def exact_repulsion(z, masses):
    """The pushes and then the crowding. Each node is repeated as often as its mass."""
    counts = masses.astype(int)
    offsets, w = cauchy(z.repeat(counts, axis=1))
    return np.vstack([(w**2 * offsets).sum(2), w.sum(1)])[:, counts.cumsum() - 1]


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def repulsion_error(found, wanted):
    """The crowding is far larger than the pushes, and would hide their error."""
    return max(error(found[:-1], wanted[:-1]), error(found[-1], wanted[-1]))


@pytest.mark.parametrize("n_axes", [1, 2, 5])
def test_attraction(n_axes):
    z = cloud(n_axes, 60)
    graph = sparse.random_array((60, 60), density=0.2, format="csr", dtype=np.float32, random_state=0)
    graph = sparse.csr_array(graph - sparse.diags_array(graph.diagonal()))
    offsets, w = cauchy(z)
    pulls, stiffness = np.zeros_like(z), np.zeros(60, np.float32)
    for rows in (slice(0, 25), slice(25, 60)):
        attraction(z, graph, 0.3, pulls, stiffness)(rows.start, rows.stop)
    springs = graph.toarray() * (w + 0.3 * np.sqrt(w))
    assert error(pulls, -(springs * offsets).sum(2)) < 1e-5
    assert error(stiffness, springs.sum(1)) < 1e-5


@pytest.mark.parametrize("n_axes", [1, 2, 5])
def test_repulsion_among_few_rows_is_exact(n_axes):
    z = cloud(n_axes, 200)
    assert repulsion_error(repulsion(z, masses(200), np.random.default_rng(0)), exact_repulsion(z, masses(200))) < 1e-5


@pytest.mark.parametrize("n_axes", [1, 2])
@pytest.mark.parametrize("scale", [0.5, 10])
def test_the_grid_is_near_the_exact_force(n_axes, scale):
    z = cloud(2, 700, scale)
    z[n_axes:] = 0
    assert repulsion_error(grid_repulsion(z, masses(700)), exact_repulsion(z, masses(700))) < 0.1


def test_a_far_row_does_not_coarsen_the_grid():
    z, ones = cloud(2, 1300), np.ones(1300, np.float32)
    z[:, 0] = 1e5
    assert repulsion_error(grid_repulsion(z, ones), exact_repulsion(z, ones)) < 0.1


def test_random_blocks_give_the_exact_force_on_average():
    z = cloud(4, 200, 1.0)
    rng = np.random.default_rng(0)
    draws = [block_repulsion(z, masses(200), rng.permutation(200), 4) for _ in range(200)]
    assert repulsion_error(np.mean(draws, 0), exact_repulsion(z, masses(200))) < 0.05


def test_springs_to_landmarks():
    z = cloud(3, 1100)
    ends = z.take([3, 700, 1099], axis=1)
    steps = np.random.default_rng(0).integers(256, size=(1100, 3)).astype(np.uint8)
    lengths = np.linspace(0, 20, 256, dtype=np.float32)
    offsets = z[:, :, None] - ends[:, None]
    distances = np.linalg.norm(offsets, axis=0) + 1e-20
    forces = np.empty_like(z)
    _springs(z, ends, steps, lengths, 0, 1100, forces)
    assert error(forces, ((lengths[steps] - distances) * offsets / distances).mean(2)) < 1e-5


@pytest.mark.parametrize("spread", [0.3, 10])
def test_counted_ranks_give_spearmans_correlation(spread):
    truth, error = np.random.default_rng(0).normal(size=(2, 5000))
    lengths = np.exp(spread * (truth + error)).astype(np.float32)
    assert rank_correlation(lengths, unit_ranks(truth)) == pytest.approx(spearmanr(lengths, truth).statistic, abs=1e-3)
    assert rank_correlation(0 * lengths, unit_ranks(truth)) == 0


def test_the_springs_alone_put_distances_back_in_order():
    points = cloud(2, 300, 1.0).T.copy()
    z = (points + np.random.default_rng(1).normal(size=points.shape)).T.astype(np.float32, order="C")
    graph = graph_of(points)
    order = DistanceOrder(Graph.of_points(points, 0.0, graph).far, graph, levels_of(graph, 300), points.T.copy())
    assert spearmanr(pdist(points), pdist(z.T)).statistic < 0.6
    forces = np.empty_like(z)
    for step in range(80):
        order.steer(z, 1.0, 0.0)
        order.pull(z, step, slice(0, 300), forces)
        z += forces
    true = spearmanr(pdist(points), pdist(z.T)).statistic
    assert true > 0.98
    assert order.order(z) == pytest.approx(true, abs=0.01)


def test_a_squashed_loop_is_rounded_and_other_rows_stay():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring = np.array([np.cos(angles), np.sin(angles)])
    inside = [[0.2], [0.05]]
    outside = [[9.0], [9.0]]
    z = np.hstack([ring * [[3], [1]], inside, outside]).astype(np.float32)
    loops = OpenLoops([(np.arange(40), 41)], ring.T, 1.0)
    (level,) = levels_of(graph_of(z.T), 42)
    for _ in range(150):
        forces, stiffness = loops.forces(z, level)
        z += 0.5 * forces / np.maximum(stiffness, 1e-9)
    radii = np.linalg.norm(z - z[:, :40].mean(1, keepdims=True), axis=0)
    assert radii[:40].min() > 0.98 * radii[:40].max()
    np.testing.assert_allclose(z[:, 40:], np.hstack([inside, outside]), rtol=1e-6)


def test_geometry_is_at_rest_in_a_scaled_isometry_and_undoes_a_stretch():
    points = np.random.default_rng(0).random((400, 2))
    graph = graph_of(points)
    turned = (7 * points @ np.array([[0.6, 0.8], [-0.8, 0.6]])).T.astype(np.float32, order="C")
    assert np.abs(Isometry(graph).forces(turned)).mean() < 1e-3
    z, isometry = (points * [2, 1]).T.astype(np.float32, order="C"), Isometry(graph)
    for _ in range(2000):
        z += isometry.forces(z)
    assert (
        np.corrcoef(pdist(z.T), pdist(points))[0, 1] > 0.99 > np.corrcoef(pdist(points * [2, 1]), pdist(points))[0, 1]
    )


@pytest.mark.parametrize("n_columns", [2, 3, 6])
def test_flatness_is_the_share_of_the_dimensions_that_a_map_has(n_columns):
    points = np.random.default_rng(0).random((3000, n_columns))
    assert flatness(graph_of(points), points[:, :2]) == pytest.approx(2 / n_columns, abs=0.02)


def test_a_tube_is_seen_from_its_end():
    angles, heights = np.random.default_rng(0).random((2, 3000))
    axes = np.c_[3 * heights, np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)]
    axes -= axes.mean(0)
    axes[:, 0] *= 0.6
    assert np.linalg.norm(clearest_view(graph_of(axes), axes), axis=1).std() < 0.1


@pytest.mark.parametrize("kind", [Tether, PartialTether])
def test_the_tether_ignores_size_and_position(kind):
    anchors = cloud(2, 50)
    tether = kind(anchors, masses(50), masses(50))
    assert np.abs(tether.pull(3 * anchors + 2, np.float32(1))[0]).max() < 1e-4
    assert np.vdot(tether.pull(anchors[::-1].copy(), np.float32(1))[0], anchors[::-1]) < 0


def test_a_mirrored_map_is_stood_upright():
    linear = cloud(2, 50).T.astype(float)
    linear -= linear.mean(0)
    np.testing.assert_allclose(upright(linear[:, ::-1] + 4, linear), linear, atol=1e-9)


def test_outliers_are_drawn_in_but_stay_outside_and_in_order():
    places = np.vstack([cloud(2, 1000, 1.0).T, [[50, 0], [500, 0], [0, -1e6]]])
    drawn = framed(places, graph_of(places).neighbors)
    radii = np.linalg.norm(drawn, axis=1)
    assert radii[:1000].max() < radii[1000] < radii[1001] < radii[1002] < 2 * radii[:1000].max()
    assert (drawn == places).all(1).mean() > 0.99


def test_a_small_far_group_is_drawn_in_without_being_flattened():
    places = np.vstack([cloud(2, 2000, 3.0).T, cloud(2, 8, 0.3).T + np.array([60, 0])])
    drawn = framed(places, graph_of(places).neighbors)[2000:]
    assert drawn[:, 0].max() < 30
    assert np.corrcoef(pdist(drawn), pdist(places[2000:]))[0, 1] > 0.95


def test_coarse_graphs_keep_the_mass_and_the_weight_and_merge_no_two_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=3000)
    levels = levels_of(graph_of(rng.normal(size=(3000, 5)) + 30 * np.eye(5)[groups]), 20)
    assert len(levels) > 2
    for level in levels:
        assert level.masses.sum() == 3000
        assert level.edges.sum() == pytest.approx(levels[0].edges.sum(), rel=1e-4)
        assert len(set(zip(level.nodes, groups, strict=True))) == len(level)


def test_rows_are_sampled_evenly_where_integers_have_32_bits(monkeypatch):
    """As on Windows, before NumPy 2."""
    rows = np.arange(1_000_000)
    monkeypatch.setattr(np, "arange", partial(np.arange, dtype=np.int32))
    assert set(np.diff(order._evenly(rows, 4096))) == {244, 245}
