import numpy as np
import pytest
from ripser import ripser
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from uncrumple import datasets
from uncrumple.topology import persistence
from uncrumple.topology._circular import cycle_through, farthest_points, hole_width
from uncrumple.topology._persistence import loop_barcode

pytestmark = pytest.mark.filterwarnings("ignore:The input (matrix|point cloud)")


def cycle_of(distances, birth_edge):
    return cycle_through(
        sparse.csr_array(np.tril(distances) + np.tril(distances).T), birth_edge, distances[tuple(birth_edge)]
    )


def random_distances(seed):
    """Smooth clouds, grids full of ties and duplicates, and matrices that are no metric at all."""
    rng = np.random.default_rng(seed)
    n = rng.integers(4, 90)
    if seed % 3 == 0:
        return squareform(pdist(rng.normal(size=(n, rng.integers(2, 30)))))
    if seed % 3 == 1:
        return squareform(pdist(rng.integers(5, size=(n, 3))))
    return squareform(rng.integers(1, 200, n * (n - 1) // 2)).astype(float)


def assert_same_bars(barcode, diagram):
    expected = diagram[np.isfinite(diagram[:, 1]) & (diagram[:, 1] > diagram[:, 0])]
    ours = barcode.intervals.astype(np.float32)
    np.testing.assert_allclose(ours[np.lexsort(ours.T)], expected[np.lexsort(expected.T)], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(30))
def test_bars_are_ripsers_and_edges_have_their_lengths(seed, dtype):
    distances = random_distances(seed).astype(dtype)
    for barcode, diagram in zip(persistence(distances), ripser(distances, distance_matrix=True)["dgms"], strict=True):
        assert_same_bars(barcode, diagram)
        np.testing.assert_array_equal(distances[tuple(barcode.birth_edges.T)], barcode.intervals[:, 0])
        np.testing.assert_array_equal(distances[tuple(barcode.death_edges.T)], barcode.intervals[:, 1])


def test_more_live_loops_than_the_first_guess_has_room_for():
    side = np.arange(40) % 2
    distances = np.where(side[:, None] != side, 1.0, 2.0) - 2 * np.eye(40)  # complete bipartite: 19² loops at once
    np.testing.assert_array_equal(persistence(distances)[1].intervals, [[1, 2]] * 19**2)


@pytest.mark.parametrize("seed", range(6))
def test_degree_zero_alone_is_the_spanning_tree(seed):
    distances = random_distances(3 * seed)
    (barcode,) = persistence(distances, max_dim=0)
    np.testing.assert_allclose(np.sort(barcode.intervals[:, 1]), np.sort(minimum_spanning_tree(distances).data))


def test_degree_two_is_ripsers():
    distances = squareform(pdist(datasets.sphere(50).points))
    voids = persistence(distances, max_dim=2)[2]
    assert len(voids.intervals)
    assert_same_bars(voids, ripser(distances, maxdim=2, distance_matrix=True)["dgms"][2])


def test_float64_separates_lengths_that_float32_would_tie():
    square = squareform([1, 1 + 1e-12, 1, 1, 1 + 1e-12, 1])
    np.testing.assert_array_equal(persistence(square)[1].intervals, [[1, 1 + 1e-12]])


def test_negative_zero_is_zero():
    distances = random_distances(1).astype(np.float32)
    signed = np.where(distances == 0, np.float32(-0.0), distances)
    for ours, expected in zip(persistence(signed), persistence(distances), strict=True):
        np.testing.assert_array_equal(ours.intervals, expected.intervals)


@pytest.mark.parametrize("max_dim", [0, 1, 2])
@pytest.mark.parametrize("n", [0, 1, 2, 3])
def test_few_points(n, max_dim):
    shapes = [barcode.intervals.shape for barcode in persistence(1 - np.eye(n), max_dim)]
    assert shapes == [(max(n - 1, 0), 2)] + [(0, 2)] * max_dim


@pytest.mark.parametrize(
    ("distances", "max_dim", "cause"),
    [
        ([[0, np.nan], [np.nan, 0]], 1, "NaN"),
        ([[0, -1], [-1, 0]], 1, "negative"),
        ([[0, 1], [2, 0]], 1, "symmetric"),
        ([[0, 1, 2]], 1, "square"),
        ([[0]], 3, "max_dim"),
        (np.broadcast_to(0.0, (5001, 5001)), 1, "at most 5,000"),
    ],
)
def test_bad_input_is_refused(distances, max_dim, cause):
    with pytest.raises(ValueError, match=cause):
        persistence(distances, max_dim)


def test_a_circles_cycle_goes_once_round_it():
    cloud = datasets.circle(500, noise=0.02)
    chosen = farthest_points(cloud.points, 60)
    distances = squareform(pdist(cloud.points[chosen]))
    loops = persistence(distances)[1]
    angles = cloud.labels[chosen][cycle_of(distances, loops.birth_edges[np.diff(loops.intervals).argmax()])]
    turning = np.angle(np.exp(1j * (angles - np.roll(angles, 1)))).sum()
    assert abs(turning) == pytest.approx(2 * np.pi)


@pytest.mark.parametrize("seed", range(5))
def test_tied_edges_give_no_shortcut_round_a_loop(seed):
    grid = np.random.default_rng(seed).permutation([(x, y) for x in range(-4, 5) for y in range(-4, 5)])
    frame = grid[np.abs(grid).max(axis=1) >= 3]
    distances = squareform(pdist(frame, "chebyshev"))
    (birth_edge,) = persistence(distances)[1].birth_edges
    around = frame[cycle_of(distances, birth_edge)] @ [1, 1j]
    assert abs(np.angle(around / np.roll(around, 1)).sum()) == pytest.approx(2 * np.pi)


@pytest.mark.parametrize("seed", range(6))
def test_the_loop_finders_barcode_is_the_public_one(seed):
    distances = random_distances(seed).astype(np.float32)
    own, public = loop_barcode(distances), persistence(distances)[1]
    assert np.array_equal(own.intervals, public.intervals)
    assert np.array_equal(own.birth_edges, public.birth_edges)


def test_a_circle_is_filled_by_its_inscribed_triangle_or_by_a_row_in_its_middle():
    turn = np.exp(2j * np.pi * np.arange(30) / 30)
    for points, width in ((turn, np.sqrt(3)), (np.r_[turn, 0], 1)):
        assert hole_width(np.abs(points[:, None] - points), np.arange(30)) == pytest.approx(width)
