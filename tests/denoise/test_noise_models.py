"""Correlated noise, counts and angles."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from uncrumple import ManifoldDenoiser, datasets
from uncrumple._data.version_3_counts import Version3Counts


def denoise(X, **options):
    model = ManifoldDenoiser(random_state=0, **options)
    return model.fit_transform(X), model


def left(result, noisy, clean):
    return np.linalg.norm(result - clean) / np.linalg.norm(noisy - clean)


def correlated(clean, least, most):
    rng = np.random.default_rng(0)
    width = clean.shape[1]
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return clean + rng.normal(size=clean.shape) * np.geomspace(least, most, width) @ turn


def tuned_counts(dispersion=0.0, n=1000):
    rng = np.random.default_rng(0)
    rates = 6 * np.exp(2 * np.cos(rng.uniform(0, 2 * np.pi, (n, 1)) - np.linspace(0, 6, 40)) - 2)
    gains = rng.gamma(1 / dispersion, dispersion, rates.shape) if dispersion else 1
    return rng.poisson(rates * gains).astype(float), rates


def wrapped(degrees):
    return (degrees + 180) % 360 - 180


def winding(n=1500):
    rng = np.random.default_rng(0)
    clean = rng.uniform(0, 360, (n, 1)) * [1, -1, 2]
    return wrapped(clean + rng.normal(0, 6, clean.shape)), clean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clean", "least", "most", "bound"),
    [
        (datasets.circle(1500, n_features=10).clean, 0.01, 0.2, 0.25),
        (datasets.sphere(3000).clean, 0.01, 0.06, 0.75),
        (datasets.circle(1500, n_features=100).clean, 0.01, 0.1, 0.2),
    ],
    ids=["ring", "scan", "wide"],
)
def test_correlated_noise_is_found_unaided(clean, least, most, bound):
    X = correlated(clean, least, most)
    Y, model = denoise(X)
    assert model.noise_model_ == "correlated"
    assert model.noise_ == pytest.approx((X - clean).std(), rel=0.3)
    assert left(Y, X, clean) < bound


def test_isotropic_is_obeyed_and_leaves_uneven_noise_alone():
    X = correlated(datasets.circle(1000, n_features=10).clean, 0.01, 0.2)
    Y, model = denoise(X, noise_model="isotropic")
    assert model.noise_model_ == "isotropic"
    np.testing.assert_array_equal(Y, X)


def test_whitening_does_not_take_part_of_a_curve_for_noise():
    noisy, clean = (np.c_[np.cos(np.radians(angles)), np.sin(np.radians(angles))] for angles in winding())
    assert left(denoise(noisy)[0], noisy, clean) < 1.01


@pytest.mark.parametrize("dispersion", [0.0, 0.3])
def test_counts_give_rates(dispersion):
    counts, rates = tuned_counts(dispersion)
    result, model = denoise(counts, noise_model="counts")
    assert model.noise_model_ == "counts"
    assert left(result, counts, rates) < 0.35
    assert result.min() >= 0
    assert result.mean() == pytest.approx(rates.mean(), rel=0.03)


def test_sparse_counts_give_what_dense_ones_do():
    counts = tuned_counts(n=400)[0]
    model = denoise(sparse.csr_array(counts), noise_model="counts")[1]
    np.testing.assert_allclose(model.transform(sparse.csr_array(counts)), model.transform(counts), atol=1e-8)
    assert left(model.transform(counts), counts, tuned_counts(n=400)[1]) < 0.4


@pytest.mark.parametrize("rate", [0.05, 2, 50, 5000])
def test_the_count_scale_is_undone_without_bias(rate):
    scale = Version3Counts(0.2, np.ones(1))
    counts = np.random.default_rng(0).negative_binomial(5, 5 / (5 + rate), (200_000, 1)).astype(float)
    assert scale.undo(scale(counts).mean(0, keepdims=True)).item() == pytest.approx(rate, rel=0.03)


def test_angles_are_denoised_across_the_seam():
    noisy, clean = winding()
    result, model = denoise(noisy, periodic=360)
    assert np.linalg.norm(wrapped(result - clean)) < 0.65 * np.linalg.norm(wrapped(noisy - clean))
    assert np.abs(result).max() <= 180
    assert model.noise_ == pytest.approx(6, rel=0.15)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (correlated(datasets.circle(600, n_features=10).clean, 0.01, 0.2), {}),
        (tuned_counts(n=300)[0], {"noise_model": "counts"}),
        (pd.DataFrame(winding(600)[0], columns=list("abc")), {"periodic": dict.fromkeys("abc", 360)}),
        (winding(600)[0], {"periodic": dict.fromkeys(range(3), 360)}),
    ],
    ids=["correlated", "counts", "named angles", "numbered angles"],
)
def test_a_saved_model_gives_the_same(X, options, tmp_path):
    Y, model = denoise(X, **options)
    model.save(tmp_path / "model")
    loaded = ManifoldDenoiser.load(tmp_path / "model")
    assert model.moved_share_ > 0.9
    np.testing.assert_array_equal(loaded.transform(X), Y)
    assert (loaded.denoising_summary_, loaded.get_params()) == (model.denoising_summary_, model.get_params())


@pytest.mark.parametrize("noise_model", ["auto", "correlated", "counts"])
@pytest.mark.parametrize(
    "X",
    [np.ones((1, 3)), np.zeros((50, 4)), np.arange(80.0)[:, None], np.eye(70), np.arange(600.0).reshape(300, 2) % 7],
    ids=["one row", "zeros", "one column", "wide", "repeats"],
)
def test_degenerate_data_stays_finite(X, noise_model):
    assert np.isfinite(denoise(X, noise_model=noise_model)[0]).all()


@pytest.mark.parametrize(("sign", "options", "words"), [(-1, {}, "negative"), (1, {"periodic": 360}, "not counts")])
def test_what_is_not_counts_is_refused(sign, options, words):
    with pytest.raises(ValueError, match=words):
        denoise(sign * tuned_counts(n=50)[0], noise_model="counts", **options)
