"""Denoising is no worse than leaving it out."""

import numpy as np
import pytest
from scipy import sparse

from benchmarks.ordinary import ordinary_table
from uncrumple import ManifoldDenoiser, datasets
from uncrumple._arrays.pca import Sample
from uncrumple._denoise.manifold import Manifold


def denoise(X, **options):
    model = ManifoldDenoiser(random_state=0, **options)
    return model.fit_transform(X), model


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def ring(rng, n, width, noise=0.1):
    angles = rng.uniform(0, 2 * np.pi, n)
    clean = np.c_[np.cos(angles), np.sin(angles), np.zeros((n, width - 2))]
    return clean + rng.normal(0, noise, clean.shape), clean


@pytest.mark.parametrize("seed", range(40))
def test_no_group_of_an_ordinary_table_is_harmed(seed):
    table = ordinary_table(seed, max_rows=800, max_columns=60)
    result = denoise(table.points)[0]
    discrete = ~np.isin(table.kinds, ["plain", "skewed"])
    np.testing.assert_array_equal(result[:, discrete], table.points[:, discrete])
    slack = 0.01 * rms(table.points - table.points.mean(0))
    for group in np.unique(table.groups):
        rows = table.groups == group
        assert rms((result - table.clean)[rows]) <= rms((table.points - table.clean)[rows]) + slack


STRAIGHT = {
    "a long Gaussian": lambda rng, n: rng.normal(size=(n, 2)) * [10, 1],
    "columns in unequal units": lambda rng, n: np.c_[rng.uniform(20, 80, n), rng.normal(size=(n, 2)) * [15, 1]],
    "groups in a row": lambda rng, n: rng.normal(size=(n, 3)) + rng.integers(6, size=(n, 1)) * [4, 0, 0],
    "round groups": lambda rng, n: rng.normal(size=(n, 20)) + 10 * np.eye(20)[rng.integers(3, size=n)],
    "one factor": lambda rng, n: rng.normal(size=(n, 12)) + 2 * rng.normal(size=(n, 1)),
    "a measurement and a rating": lambda rng, n: np.c_[rng.normal(size=n), rng.integers(1, 6, n)],
    "answers": lambda rng, n: np.clip(np.round(3 + rng.normal(size=(n, 1)) + rng.normal(size=(n, 6))), 1, 5),
}


@pytest.mark.parametrize("name", STRAIGHT)
def test_straight_clouds_and_groups_are_no_manifold(name):
    X = STRAIGHT[name](np.random.default_rng(0), 1000)
    result, model = denoise(X)
    np.testing.assert_array_equal(result, X)
    assert model.smoothness_ == 0


@pytest.mark.parametrize("options", [{"noise": 0.5}, {"intrinsic_dim": 3}])
def test_straight_factors_are_denoised_on_request(options):
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 40))
    assert rms(denoise(clean + rng.normal(0, 0.5, clean.shape), **options)[0] - clean) < 0.35 * 0.5


def test_a_plate_in_many_columns_is_denoised():
    rng = np.random.default_rng(0)
    clean = np.c_[rng.random((800, 2)), np.zeros((800, 28))]
    assert rms(denoise(clean + rng.normal(0, 0.05, clean.shape))[0] - clean) < 0.35 * 0.05


@pytest.mark.parametrize(("width", "out"), [(3, 6), (20, 7), (50, 8)])
def test_a_rare_group_beside_a_ring_keeps_its_distance(width, out):
    X, clean = ring(np.random.default_rng(0), 2000, width)
    rare = np.argsort(clean[:, 0])[:10]
    X[rare, 2] += 0.1 * out
    result = denoise(X)[0]
    assert result[rare, 2].mean() > 0.85 * X[rare, 2].mean()
    assert rms(np.delete(result[:, 2], rare)) < 0.03


def test_a_rare_type_keeps_its_markers_in_counts():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0.5, 0.6, (3, 80))[rng.integers(3, size=1500)]
    rates[:10, :4] *= 8
    result = denoise(rng.poisson(rates).astype(float), noise_model="counts")[0]
    assert result[:10, :4].mean() > 0.7 * rates[:10, :4].mean()


@pytest.mark.parametrize("width", [4, 80])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_answers_beside_a_ring_keep_their_values(width, form):
    rng = np.random.default_rng(0)
    noisy, clean = ring(rng, 600, width)
    answers = 0.2 * rng.integers(2, size=(600, 10))  # as wide as the noise
    result = denoise(form(np.c_[noisy, answers]))[0]
    np.testing.assert_array_equal(result[:, width:], answers)
    assert rms(result[:, :width] - clean) < 0.06


def test_projected_components_keep_the_answers_too():
    rng = np.random.default_rng(0)
    answers = 0.2 * rng.integers(2, size=(600, 10))
    sample = Sample.of(np.c_[ring(rng, 600, 4)[0], answers], rng)
    manifold = Manifold.fit(sample, rng)
    assert manifold.findings.moved_share > 0.9
    rows = sample.pca.restore(manifold.project(sample.points, sample.residual))
    np.testing.assert_allclose(rows[:, 4:], answers, atol=1e-9)


def test_many_copies_of_one_row_do_not_make_columns_discrete():
    X = np.vstack([datasets.circle(600).points, np.zeros((600, 2))])
    assert denoise(X)[1].moved_share_ > 0.9


def test_one_turn_of_a_spiral_is_not_pulled_onto_the_next():
    cloud = datasets.swiss_roll(2000, noise=0.04)
    assert rms(denoise(cloud.points)[0] - cloud.clean) < 1.02 * rms(cloud.points - cloud.clean)


@pytest.mark.parametrize("noise", [0, 0.01, 0.05])
def test_other_variables_beside_an_angles_sine_and_cosine_are_no_noise(noise):
    rng = np.random.default_rng(0)
    X = np.c_[ring(rng, 3000, 2, noise)[0], rng.normal(size=(3000, 8))]
    X /= X.std(0)
    assert rms((denoise(X)[0] - X)[:, 2:]) < 0.01
