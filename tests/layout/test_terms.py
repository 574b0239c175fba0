"""Each force of refinement against its formula."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from uncrumple._arrays.rows import unit_ranks
from uncrumple._layout.distance_order import DistanceOrder, _rank_correlation
from uncrumple._layout.forces import attraction, landmark_stress
from uncrumple._layout.open_loops import OpenLoops
from uncrumple._layout.repulsion import block_repulsion, grid_repulsion, repulsion


def cloud(n_axes, n, scale=5.0):
    return np.random.default_rng(0).normal(0, scale, (n_axes, n)).astype(np.float32)


def cauchy(z):
    offsets = z[:, :, None].astype(float) - z[:, None]
    return offsets, (1 - np.eye(z.shape[1])) / (1 + (offsets**2).sum(0))


def exact_repulsion(z):
    offsets, w = cauchy(z)
    return z.shape[1] * (w**2 * offsets).sum(2) / w.sum()


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("n_axes", [1, 2, 5])
def test_attraction(n_axes):
    z = cloud(n_axes, 60)
    graph = sparse.random_array((60, 60), density=0.2, format="csr", dtype=np.float32, random_state=0)
    offsets, w = cauchy(z)
    pulls = np.zeros_like(z)
    for first, last in [(0, 25), (25, 60)]:
        attraction(z, graph.indptr.astype(np.int64), graph.indices.astype(np.uint32), graph.data, first, last, pulls)
    assert error(pulls, -(graph.toarray() * w * offsets).sum(2)) < 1e-5


@pytest.mark.parametrize("n_axes", [1, 2, 5])
def test_repulsion_among_few_rows_is_exact(n_axes):
    z = cloud(n_axes, 200)
    assert error(repulsion(z, np.random.default_rng(0)), exact_repulsion(z)) < 1e-5


@pytest.mark.parametrize("n_axes", [1, 2])
@pytest.mark.parametrize("scale", [0.5, 10])
def test_the_grid_is_near_the_exact_force(n_axes, scale):
    z = cloud(n_axes, 1300, scale)
    assert error(repulsion(z, np.random.default_rng(0)), exact_repulsion(z)) < 0.1


def test_a_far_row_does_not_coarsen_the_grid():
    z = cloud(2, 1300)
    z[:, 0] = 1e5
    assert error(grid_repulsion(z), exact_repulsion(z)) < 0.1


def test_random_blocks_give_the_exact_force_on_average():
    z = cloud(4, 200, 1.0)
    rng = np.random.default_rng(0)
    draws = [block_repulsion(z, rng.permutation(200), 4) for _ in range(200)]
    assert error(np.mean(draws, 0), exact_repulsion(z)) < 0.05


def test_landmark_stress():
    rng = np.random.default_rng(0)
    z = cloud(3, 1100)
    landmarks = np.array([3, 700, 1099])
    levels = rng.integers(256, size=(3, 1100)).astype(np.uint8)
    lengths = np.linspace(0, 20, 256, dtype=np.float32)
    offsets = z[:, None] - z[:, landmarks, None]
    distances = np.linalg.norm(offsets, axis=0) + 1e-20
    forces = np.empty_like(z)
    landmark_stress(z, landmarks, levels, lengths, forces)
    assert error(forces, ((lengths[levels] - distances) * offsets / distances).mean(1)) < 1e-5


@pytest.mark.parametrize("spread", [0.3, 10])
def test_counted_ranks_give_spearmans_correlation(spread):
    truth, error = np.random.default_rng(0).normal(size=(2, 5000))
    lengths = np.exp(spread * (truth + error)).astype(np.float32)
    assert _rank_correlation(lengths, unit_ranks(truth)) == pytest.approx(spearmanr(lengths, truth).statistic, abs=1e-3)
    assert _rank_correlation(0 * lengths, unit_ranks(truth)) == 0


def test_the_springs_alone_put_distances_back_in_order():
    rng = np.random.default_rng(0)
    points = cloud(2, 300, 1.0).T.copy()
    z = (points + rng.normal(size=points.shape)).T.astype(np.float32, order="C")
    order = DistanceOrder(points, np.zeros(300), rng, n_axes=2, slack=0, least_stiffness=1)
    assert spearmanr(pdist(points), pdist(z.T)).statistic < 0.6
    for step in range(80):
        z += order.forces(z, step)
        z -= z.mean(1, keepdims=True)
    assert spearmanr(pdist(points), pdist(z.T)).statistic > 0.98


def test_a_squashed_loop_is_rounded_and_emptied_and_other_rows_stay():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring = np.array([np.cos(angles), np.sin(angles)])
    inside = [[0.2], [0.05]]
    outside = [[9.0], [9.0]]
    z = np.hstack([ring * [[3], [1]], inside, outside]).astype(np.float32)
    loops = OpenLoops([(np.arange(40), np.arange(41))], ring.T, 1.0)
    for _ in range(150):
        forces, stiffness = loops.forces(z)
        z += 0.5 * forces / np.maximum(stiffness, 1e-9)
    radii = np.linalg.norm(z - z[:, :40].mean(1, keepdims=True), axis=0)
    assert radii[:40].min() > 0.98 * radii[:40].max()
    assert radii[40] > 0.65 * radii[:40].mean()
    np.testing.assert_array_equal(z[:, 41:], outside)
