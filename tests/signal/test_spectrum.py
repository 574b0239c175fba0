"""The axes, the edge of the noise and the mixture, against SVD, refits and known truth."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.stats import kstest

from tests.signal.tables import uneven, widened
from uncrumple._denoise.mixture import Mixture
from uncrumple._denoise.spectrum import Spectrum, _spikes


def fitted(rows, **options):
    return Spectrum.fit(rows, np.random.default_rng(0), **options)


@pytest.mark.parametrize("aspect", [0.2, 1, 5])
def test_even_noise_has_the_edge_and_the_inflation_of_the_closed_forms(aspect):
    edge, spike = (1 + aspect**0.5) ** 2, 8
    shown = np.array([(1 + spike) * (1 + aspect / spike), 1.05 * edge, 0.999 * edge])
    found = _spikes(shown, np.ones(int(2000 * aspect)), 2000)
    assert found.stand_out.tolist() == [True, True, False]
    assert found.inflation[0] == pytest.approx(aspect / spike, rel=0.01)


def test_noise_alone_seldom_has_an_axis():
    tables = (uneven(np.zeros((300, 150)), np.random.default_rng(seed)) for seed in range(40))
    assert sum(fitted(table).n_signal > 0 for table in tables) <= 3


@pytest.mark.parametrize("rank", [1, 5, 40, 90])
def test_as_many_axes_are_found_as_there_are(rank):
    rng = np.random.default_rng(rank)
    rows = uneven(widened(rng.normal(0, 5, (1200, rank)), 500, rng), rng, 0.3, 0.3)
    assert rank <= fitted(rows).n_signal <= rank + 2


def test_under_even_noise_the_axes_are_the_principal_ones():
    rng = np.random.default_rng(0)
    rows = widened(rng.normal(0, 4, (800, 4)), 200, rng) + rng.normal(size=(800, 200))
    principal = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:4].T
    assert subspace_angles(fitted(rows).axes, principal).max() < 0.1


def test_the_levels_of_rows_and_columns_are_found():
    rng = np.random.default_rng(0)
    by_row, by_column = rng.lognormal(0, 0.5, 1000), rng.lognormal(0, 0.5, 300)
    rows = widened(rng.normal(0, 5, (1000, 3)), 300, rng) + by_row[:, None] * by_column * rng.normal(size=(1000, 300))
    spectrum = fitted(rows)
    variances = np.outer(spectrum.scores(rows, True)[1], spectrum.column_noise / spectrum.weights**2)
    assert np.abs(np.log(variances / np.outer(by_row, by_column) ** 2)).mean() < 0.12
    assert spectrum.weights.max() == 1


def test_a_fitted_row_gets_the_scores_that_leaving_it_out_gives():
    rng = np.random.default_rng(0)
    rows = widened(rng.normal(0, 3, (200, 1)), 1000, rng) + rng.normal(size=(200, 1000))
    spectrum = fitted(rows)
    alone = [fitted(np.delete(rows, at, 0)).scores(rows[[at]], False)[0][0, 0] for at in range(15)]
    corrected, plain = (spectrum.scores(rows[:15], is_fitted)[0][:, 0] for is_fitted in (True, False))
    assert np.linalg.norm(corrected) == pytest.approx(np.linalg.norm(alone), rel=0.1)
    assert np.linalg.norm(plain) > 1.3 * np.linalg.norm(alone)


def test_storage_threads_and_units_change_nothing():
    rng = np.random.default_rng(0)
    rows = rng.poisson(rng.gamma(0.3, 0.5, (3, 300))[rng.integers(3, size=400)]).astype(float)
    axes = fitted(rows).axes
    np.testing.assert_array_equal(fitted(sparse.csr_array(rows), n_threads=2).axes, axes)
    np.testing.assert_allclose(fitted(1e100 * rows).axes[:, :2], axes[:, :2], atol=1e-3)


def test_a_loud_column_with_a_shape_of_its_own_is_signal():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 100))
    rows[:, 0] += 10 * rng.integers(2, size=1000)
    rows[:, 1] *= 5
    spectrum = fitted(rows)
    assert spectrum.n_signal == 1
    assert abs(spectrum.axes[0, 0]) > 0.99
    assert spectrum.weights[1] == pytest.approx(0.2, rel=0.15)


def test_the_mixture_leaves_quiet_and_loud_rows_spread_as_the_signal_is():
    rng = np.random.default_rng(0)
    clean, levels = rng.normal(0, 2, (4000, 4)), np.tile([0.5, 4.0], 2000)
    noisy = clean + np.sqrt(levels)[:, None] * rng.normal(size=clean.shape)
    moved = Mixture.fit(noisy, levels, rng)(noisy, levels)
    for part in (moved[::2], moved[1::2]):
        assert kstest(part[:, 0] / 2, "norm").statistic < 0.05
    assert np.linalg.norm(moved - clean) < 0.85 * np.linalg.norm(noisy - clean)


def test_the_mixture_draws_a_ring_tight():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    noisy = np.c_[8 * np.cos(angles), 8 * np.sin(angles), np.zeros((3000, 4))] + rng.normal(size=(3000, 6))
    moved = Mixture.fit(noisy, np.ones(3000), rng)(noisy, np.ones(3000))
    assert moved[:, 2:].std() < 0.55
    assert np.hypot(*moved[:, :2].T).std() < 0.7
