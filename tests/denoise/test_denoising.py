"""The denoiser, told nothing, on shapes whose true surface is known."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from uncrumple import ManifoldDenoiser, datasets


def denoise(X, **options):
    model = ManifoldDenoiser(random_state=0, **options)
    return model.fit_transform(X), model


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def off_sphere(points):
    return np.linalg.norm(points, axis=1) - 1


def off_torus(points):
    return np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - 0.4


def cube(n, noise):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (n, 3))
    points[np.arange(n), rng.integers(3, size=n)] = rng.choice([-1, 1], n)
    return points + rng.normal(0, noise, points.shape)


def off_cube(points):
    beyond = np.abs(points) - 1
    return np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(1), 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("shape", "offset", "dim", "left"),
    [
        (datasets.circle, off_sphere, 1, 0.16),
        (datasets.sphere, off_sphere, 2, 0.24),
        (datasets.torus, off_torus, 2, 0.3),
    ],
)
def test_most_noise_goes_and_nothing_shrinks(shape, offset, dim, left, seed):
    X = shape(3000, random_state=seed).points
    Y, model = denoise(X)
    assert (model.intrinsic_dim_, model.noise_) == (dim, pytest.approx(0.05, rel=0.2))
    assert rms(offset(Y)) < left * rms(offset(X))
    assert abs(offset(Y).mean()) < 0.1 * 0.05


def test_new_points_are_denoised_too():
    new = datasets.torus(500, random_state=1).points
    assert rms(off_torus(denoise(datasets.torus(3000).points)[1].transform(new))) < 0.35 * rms(off_torus(new))


@pytest.mark.parametrize("n_features", [30, 200, pytest.param(1500, marks=pytest.mark.slow)])
def test_noise_in_many_dimensions(n_features):
    cloud = datasets.circle(1000, n_features=n_features, noise=0.1)
    Y, model = denoise(cloud.points)
    assert (model.intrinsic_dim_, model.noise_) == (1, pytest.approx(0.1, rel=0.1))
    assert rms(Y - cloud.clean) < 0.25 * rms(cloud.points - cloud.clean)


def test_a_curve_that_fills_every_dimension():
    rng = np.random.default_rng(0)
    phases = np.outer(rng.uniform(0, 2 * np.pi, 3000), np.arange(1, 7))
    clean = np.c_[np.cos(phases), np.sin(phases)]
    Y, model = denoise(clean + rng.normal(0, 0.1, clean.shape))
    assert model.intrinsic_dim_ == 1
    assert rms(Y - clean) < 0.04


@pytest.mark.slow
@pytest.mark.parametrize(
    "clean",
    [
        datasets.torus(3000).clean,
        datasets.trefoil(n_features=20).clean,
        cube(3000, 0),
        np.random.default_rng(0).random((2000, 2)),
    ],
    ids=["torus", "knot", "cube", "filled square"],
)
def test_clean_data_is_left_alone(clean):
    spacing = np.median(KDTree(clean).query(clean, 2)[0][:, 1])
    assert np.linalg.norm(denoise(clean)[0] - clean, axis=1).mean() < 0.02 * spacing


def test_sharp_edges_stay_sharp():
    X = cube(8000, 0.03)
    Y, near_edge = denoise(X)[0], np.sort(np.abs(X))[:, 1] > 0.9
    assert rms(off_cube(Y)) < 0.5 * rms(off_cube(X))
    assert rms(off_cube(Y[near_edge])) < rms(off_cube(X[near_edge]))


def test_a_boundary_does_not_retreat_and_points_do_not_clump():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((3000, 2)), rng.normal(0, 0.02, 3000)]
    Y = denoise(X)[0]
    assert rms(Y[:, 2]) < 0.2 * 0.02
    assert np.abs(Y - X)[:, :2].max() < 0.01


def test_uneven_density_several_components_and_outliers():
    rng = np.random.default_rng(0)
    angles = rng.vonmises(0, 1.2, 3000)
    dense, sparse = (
        np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.04, (3000, 2)),
        datasets.circle(600, noise=0.04).points,
    )
    outliers = rng.uniform([-2, -2], [6, 2], (150, 2))
    Y = denoise(np.vstack([dense, sparse + np.array([4, 0]), outliers]))[0]
    assert rms(off_sphere(Y[:3000])) < 0.25 * 0.04
    assert rms(off_sphere(Y[3000:3600] - [4, 0])) < 0.45 * 0.04
    far = np.minimum(abs(off_sphere(outliers)), abs(off_sphere(outliers - [4, 0]))) > 0.5
    assert np.median(np.linalg.norm(Y[3600:] - outliers, axis=1)[far]) < 1e-9


def test_given_settings_are_used():
    X = datasets.sphere(1500).points
    np.testing.assert_array_equal(denoise(X, noise=0)[0], X)
    Y, model = denoise(X, noise=0.045, intrinsic_dim=2)
    assert (model.noise_, model.intrinsic_dim_) == (pytest.approx(0.045), 2)
    assert rms(off_sphere(Y)) < 0.35 * 0.05


def test_a_branching_tree_is_a_curve():
    cloud = datasets.tree()
    Y, model = denoise(cloud.points)
    assert model.intrinsic_dim_ == 1
    assert rms(Y - cloud.clean) < 0.4 * rms(cloud.points - cloud.clean)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_round_clusters_are_not_flattened(seed):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.uniform(-10, 10, (4, 3)), 400, axis=0) + rng.normal(size=(1600, 3))
    assert min(np.linalg.eigvalsh(np.cov(cluster.T))[0] for cluster in np.split(denoise(X)[0], 4)) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [10, 30, 100])
def test_a_round_cloud_in_many_dimensions_is_not_shrunk(n_features):
    points = np.random.default_rng(1).normal(size=(1000, n_features))
    np.testing.assert_allclose(ManifoldDenoiser(random_state=0).fit_transform(points), points)


def test_a_level_that_changes_from_place_to_place_is_followed():
    clean = datasets.sphere(6000).clean
    X = clean + 0.02 * 3 ** clean[:, :1] * np.random.default_rng(1).normal(size=clean.shape)
    Y = denoise(X)[0]
    for side in (clean[:, 0] < -0.5, clean[:, 0] > 0.5):
        assert rms(off_sphere(Y[side])) < 0.4 * rms(off_sphere(X[side]))


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "left"), [(12, 0.4), (5, 1.0), (3, 1.05)])
def test_two_faces_are_not_pressed_into_one(gap, left):
    rng = np.random.default_rng(0)
    faces = rng.choice([-0.001, 0.001], 4000) * gap
    X = np.c_[rng.random((4000, 2)), faces + rng.normal(0, 0.002, 4000)]
    assert rms(denoise(X)[0][:, 2] - faces) < left * 0.002


def test_pipes_are_not_drawn_into_wires():
    rng = np.random.default_rng(0)
    turn = rng.uniform(0, 2 * np.pi, 2000)
    X = np.c_[0.012 * np.cos(turn), 0.012 * np.sin(turn), 3 * rng.random(2000)] + rng.normal(0, 0.004, (2000, 3))
    assert np.hypot(*denoise(X)[0][:, :2].T).mean() > 0.85 * 0.012


def test_the_ground_is_denoised_and_plants_and_wires_stay():
    rng = np.random.default_rng(0)
    heights = (rng.random(4000) < 0.3) * rng.gamma(2, 1.5, 4000)
    wire = np.c_[np.linspace(0, 60, 200), np.full(200, 30), np.full(200, 0.6)]
    X = np.vstack([np.c_[60 * rng.random((4000, 2)), heights], wire]) + rng.normal(0, 0.04, (4200, 3))
    Y = denoise(X)[0]
    assert rms(Y[:4000][heights == 0, 2]) < 0.5 * 0.04
    assert np.abs(Y - X)[:4000][heights > 1].max() < 0.15
    assert Y[4000:, 2].mean() == pytest.approx(0.6, abs=0.02)


def test_scan_lines_are_denoised_across_the_lines():
    X = np.c_[np.repeat(np.arange(20), 300) * 0.03, np.tile(np.arange(300), 20) * 0.0015, np.zeros(6000)]
    X[:, 2] = np.random.default_rng(0).normal(0, 0.004, 6000)
    Y, model = denoise(X)
    assert model.noise_ == pytest.approx(0.004, rel=0.2)
    assert rms(Y[:, 2]) < 0.4 * 0.004


def test_exactly_flat_terraces_are_left_alone():
    xy = np.random.default_rng(0).random((2000, 2))
    X = np.c_[xy, np.floor(3 * xy[:, 0]) / 5]
    np.testing.assert_allclose(denoise(X)[0], X, atol=1e-6)


def test_a_curve_beside_a_surface_keeps_each_dimension():
    ring = datasets.circle(1500, noise=0).points
    X = np.vstack([datasets.sphere(2500, noise=0).points, np.c_[ring, np.full(1500, 3)]])
    Y = denoise(X + np.random.default_rng(1).normal(0, 0.03, X.shape))[0]
    assert rms(off_sphere(Y[:2500])) < 0.3 * 0.03
    assert max(rms(off_sphere(Y[2500:, :2])), rms(Y[2500:, 2] - 3)) < 0.3 * 0.03


def test_the_attributes_say_what_moved():
    X = 1000 * datasets.circle(1000).points
    Y, model = denoise(X)
    distances = np.linalg.norm(Y - X, axis=1)
    moved = distances[distances > 0.01 * model.noise_]
    assert model.moved_share_ == pytest.approx(len(moved) / len(X))
    assert model.moved_distance_ == pytest.approx(np.median(moved))
    assert f"{model.moved_distance_:.3g}" in model.denoising_summary_
    assert (model.noise_model_, model.smoothness_) == ("isotropic", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("X", "options", "words"),
    [
        (datasets.circle(20).points, {}, "too few"),
        (datasets.circle(500).points, {"noise": 0}, "given as 0"),
        (datasets.circle(500).points, {"intrinsic_dim": 2}, "fills every dimension"),
        (datasets.torus(1000).clean, {}, "its own detail"),
        (np.random.default_rng(0).normal(size=(500, 3)), {}, "do not lie near"),
        (
            np.random.default_rng(0).lognormal(3, 1, (500, 10)).round(),
            {"noise_model": "counts"},
            "The values are counts",
        ),
    ],
)
def test_the_summary_says_why_nothing_moved(X, options, words):
    Y, model = denoise(X, **options)
    np.testing.assert_array_equal(Y, X)
    assert (model.moved_share_, model.noise_) == (0, 0)
    assert words in model.denoising_summary_


@pytest.mark.slow
def test_smoothness_fades_as_a_ring_fills_in():
    values = [denoise(datasets.circle(1000, noise=noise).points)[1].smoothness_ for noise in (0.1, 0.3, 0.8)]
    assert values[0] == 1
    assert 0 < values[1] < 1
    assert values[2] == 0
