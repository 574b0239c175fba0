"""How often each test rejects data drawn from its null, and that it does reject what it is meant to."""

import numpy as np
import pytest

from uncrumple import ManifoldDenoiser
from uncrumple._denoise import significance
from uncrumple._denoise.sheets import Neighborhoods, Sheets, two_groups

DRAWS = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ball(rng, k, width):
    points = rng.normal(size=(DRAWS, k, width))
    return points / np.linalg.norm(points, axis=2, keepdims=True) * rng.random((DRAWS, k, 1)) ** (1 / width)


def fitted(members, dim):
    return Sheets.fit(Neighborhoods.of(members, members[:, 0], dim, members.shape[2]), dim, tested=True)


def over_discs(rng, heights):
    """Sheets fitted to `heights` (DRAWS, k, normals), or a function of the position that gives them."""
    discs = ball(rng, 128, 2)
    return fitted(np.concatenate([discs, 0.02 * (heights(discs) if callable(heights) else heights)], axis=2), 2)


def test_the_fit_is_least_squares(rng):
    members = rng.normal(size=(5, 40, 5)) * [3, 2, 0.1, 0.1, 0.1]
    near = Neighborhoods.of(members, members[:, 0], 2, 5)
    for (u, v, *normal), variance in zip(near.coordinates, Sheets.fit(near, 2, tested=True).variance, strict=True):
        squares = np.linalg.lstsq(np.c_[u**0, u, v, u * u, u * v, v * v], np.transpose(normal))[1]
        assert variance == pytest.approx(squares.mean() / (40 - 6))


@pytest.mark.parametrize("k", [16, 128])
@pytest.mark.parametrize("dim", [1, 2])
def test_flatness(rng, k, dim):
    def rate(members):
        sheets = fitted(members, dim)
        return (significance.flatness(sheets.narrowest, sheets.widest, k, sheets.freedom, is_whole=False) > 0).mean()

    assert rate(ball(rng, k, dim + 1)) <= 0.01
    assert rate(ball(rng, k, dim + 1) * ([1] * dim + [0.1])) > 0.9


@pytest.mark.parametrize("k", [32, 128])
def test_two_groups(rng, k):
    def rate(values):
        gains = two_groups(np.ones((DRAWS, 1, k)), values - values.mean(1, keepdims=True))[0]
        return (gains > significance.two_group_bound(k)).mean()

    assert rate(rng.normal(size=(DRAWS, k))) <= 0.01
    assert rate(rng.random((DRAWS, k))) <= 0.01
    assert rate(rng.normal(size=(DRAWS, k)) + rng.choice([0, 10], (DRAWS, k))) > 0.9


def test_valleys(rng):
    def rate(along):
        return significance.has_valley(np.stack([along, rng.normal(0, 0.3, along.shape)], 2), along).mean()

    assert rate(10 * rng.random((DRAWS, 128))) <= 0.03
    assert rate(rng.normal(size=(DRAWS, 128)) + rng.choice([0, 5], (DRAWS, 128))) > 0.9


@pytest.mark.parametrize("k", [200, 2000])
def test_edges(rng, k):
    def rate(values):
        return significance.has_edges(values - values.mean(0)).mean()

    assert rate(rng.normal(size=(k, DRAWS))) <= 0.01
    assert rate(rng.random((k, DRAWS))) > 0.9


def test_lack_of_fit(rng):
    noise = rng.normal(size=(DRAWS, 128, 1))
    assert (over_discs(rng, noise).lack_of_fit < 0.1).mean() == pytest.approx(0.1, abs=0.03)
    assert (over_discs(rng, lambda at: noise + 5 * at[..., :1] ** 3).lack_of_fit < 0.1).mean() > 0.9


@pytest.mark.parametrize("n_normals", [2, 8])
def test_evenness(rng, n_normals):
    def rate(spread):
        sheets = over_discs(rng, rng.normal(size=(DRAWS, 128, n_normals)) * spread)
        return (significance.unevenness(sheets.widest, sheets.variance, sheets.freedom, n_normals) > 0).mean()

    assert rate(1) <= 0.01
    assert rate([2] + [1] * (n_normals - 1)) > 0.9


def test_hollowness_and_skew(rng):
    def rates(heights):
        sheets = over_discs(rng, heights)
        regions = rng.permuted(np.tile(np.arange(DRAWS), (500, 1)), axis=1)[:, :24]
        hollowness = significance.hollowness(sheets.mean_length, sheets.freedom, 1)
        hollow = significance.hollow_evidence(np.median(hollowness[regions], axis=1), 1000)
        skewed = significance.skew_evidence(sheets.skewness[regions], sheets.freedom[regions])
        return (hollow > 0).mean(), (skewed > 0).mean()

    noise = rng.normal(size=(DRAWS, 128, 1))
    assert max(rates(noise)) <= 0.02
    assert rates(noise + rng.choice([0, 3], noise.shape))[0] > 0.9
    assert rates(noise + rng.exponential(1, noise.shape))[1] > 0.9


def test_one_level(rng):
    def rate(levels):
        readings = levels * rng.chisquare(26, (DRAWS, 24)) / 26
        low = np.quantile(significance.variance_ceiling(readings, 26), 0.1, axis=1)
        return (significance.level_evidence(np.median(readings, axis=1), low, 2.0) > 0).mean()

    assert rate(1) <= 0.05
    assert rate(np.geomspace(1, 10, 24)) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential"])
def test_tables_of_pure_noise_are_never_moved(rng, draw):
    for shape in [(40, 3), (50, 10), (100, 2), (100, 5), (100, 10), (100, 20), (300, 30)] * 3:
        X = getattr(rng, draw)(size=shape)
        np.testing.assert_array_equal(ManifoldDenoiser(random_state=0).fit_transform(X), X)
