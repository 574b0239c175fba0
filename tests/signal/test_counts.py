"""What is taken for counts, and what becomes of them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from tests.signal.tables import agreement, cells, logarithms
from uncrumple import ManifoldDenoiser, Uncrumple, diagnose, find_groups
from uncrumple._data.counts import Counts

COUNTS, TYPES, RATES = cells()
RNG = np.random.default_rng(0)
OPINIONS = RNG.normal(size=(500, 3)) @ RNG.normal(size=(3, 100))


def fitted(X, **options):
    return Uncrumple(random_state=0, **options).fit(X)


@pytest.mark.parametrize(
    ("rows", "log_base"),
    [
        (COUNTS, None),
        (COUNTS.toarray(), None),
        (2 * COUNTS + (COUNTS == 3) - (COUNTS == 2) - (COUNTS[::-1] == 3).multiply(COUNTS == 1), None),
        (RNG.poisson(np.exp(OPINIONS / 4 + RNG.normal(3, 2, 100))).astype(float), None),
        (logarithms(COUNTS), np.e),
        (logarithms(COUNTS).toarray().round(2), np.e),
        (logarithms(COUNTS) / np.log(2), 2),
        (COUNTS.log1p(), np.e),
    ],
    ids=["sparse", "dense", "mostly even", "deep", "logs", "rounded logs", "base 2", "logs of raw counts"],
)
def test_counts_are_recognized(rows, log_base):
    assert Counts.recognized(rows).log_base == log_base


@pytest.mark.parametrize(
    "rows",
    [
        load_digits().data,
        (250 * np.tanh(OPINIONS.clip(0) ** 2) * RNG.uniform(0.9, 1, OPINIONS.shape)).round(),
        RNG.binomial(2, RNG.beta(0.3, 2, 2000), (300, 2000)),
        np.clip(3 + OPINIONS, 1, 5).round(),
        np.clip(OPINIONS - 1, 0, 4).round(),
        np.clip(3 + OPINIONS, 1, 5).round() * (RNG.random(OPINIONS.shape) < 0.2),
        COUNTS.toarray() > 0,
        COUNTS.toarray() / COUNTS.sum(axis=1)[:, None],
        np.log2(1 + np.exp(OPINIONS + RNG.normal(4, 2, 100))),
        RNG.poisson(0.05, (500, 100)),
        RNG.poisson(3, (500, 10)),
        OPINIONS.round(),
    ],
    ids=["pixel", "photo", "genotype", "rating", "skewed", "star", "flag", "share", "array", "spike", "few", "signed"],
)
def test_other_numbers_are_not(rows):
    assert Counts.recognized(rows.astype(float)) is None


@pytest.mark.parametrize(
    ("X", "preprocess"),
    [
        (COUNTS, None),
        (COUNTS, ["log_normalize"]),
        (COUNTS, ["log_normalize", "standardize"]),
        (logarithms(COUNTS), None),
    ],
)
def test_types_shape_the_map_and_depth_does_not(X, preprocess):
    model, depths = fitted(X, preprocess=preprocess), COUNTS.sum(axis=1)
    assert (model.noise_model_, model.n_signal_) == ("counts", 3)
    assert agreement(model.embedding_, TYPES) > 0.99
    assert agreement(model.embedding_, depths > np.median(depths)) < 0.58


def test_with_no_noise_the_counts_or_their_logarithms_are_mapped_as_they_are():
    model, depths = fitted(COUNTS, noise=0), COUNTS.sum(axis=1)
    assert model.n_signal_ is None
    assert (model.prepare(COUNTS) != COUNTS).nnz == 0
    logs = fitted(COUNTS, noise=0, preprocess=["log_normalize"]).prepare(COUNTS)
    np.testing.assert_allclose(logs.toarray(), logarithms(COUNTS, np.median(depths)).toarray())


def test_denoising_gives_the_rates_at_each_row_s_depth():
    rates = ManifoldDenoiser(random_state=0).fit_transform(COUNTS)
    assert np.linalg.norm(rates - RATES) < 0.25 * np.linalg.norm(COUNTS - RATES)
    np.testing.assert_allclose(rates.sum(1), COUNTS.sum(axis=1), rtol=0.1)
    np.testing.assert_allclose(fitted(COUNTS).denoise(COUNTS), rates, atol=1e-6)


def test_logarithms_come_back_as_logarithms():
    found = ManifoldDenoiser(random_state=0).fit_transform(logarithms(COUNTS))
    assert np.abs(found - logarithms(sparse.csr_array(RATES)).toarray()).mean() < 0.15


def test_a_place_decodes_to_the_rates_of_its_type():
    model = fitted(COUNTS)
    decoded = model.inverse_transform(model.embedding_[:20])
    assert all(np.corrcoef(row, rates)[0, 1] > 0.99 for row, rates in zip(decoded, RATES, strict=False))


def test_a_column_that_varies_on_its_own_keeps_that_in_the_rates():
    rates = RATES.copy()
    rates[:, 0] = 5 * RNG.gamma(0.3, 1 / 0.3, len(rates))
    found = ManifoldDenoiser(random_state=0).fit_transform(RNG.poisson(rates))
    assert np.corrcoef(found[:, 0], rates[:, 0])[0, 1] > 0.9


def unlike_types(n_types, seed):
    """They share few genes, so one batch moves each of them another way."""
    rng = np.random.default_rng(seed)
    types, batch = rng.integers(n_types, size=200 * n_types), rng.integers(2, size=200 * n_types)
    rates = rng.gamma(0.5, 3, (n_types, 300))[types] * rng.lognormal(0, 0.3, (2, 300))[batch]
    return rng.poisson(rates), types, batch


@pytest.mark.parametrize(("n_types", "seed"), [(3, 0), (6, 1)])
def test_batches_mix_in_every_one_of_very_unlike_types(n_types, seed):
    counts, types, batch = unlike_types(n_types, seed)
    corrected = Uncrumple(random_state=0).fit_transform(counts, batch=batch)
    assert max(agreement(corrected[types == own], batch[types == own]) for own in range(n_types)) < 0.7
    assert agreement(corrected, types) > 0.99


def test_batches_of_counts_that_share_no_type_stay_apart():
    counts, types, batch = unlike_types(6, 2)
    kept = types % 2 == batch
    with pytest.warns(UserWarning, match="little in common"):
        corrected = Uncrumple(random_state=0).fit_transform(counts[kept], batch=batch[kept])
    assert agreement(corrected, types[kept]) > 0.99


def test_batches_mix_from_raw_counts():
    batch = np.arange(len(TYPES)) % 2
    counts = RNG.poisson(RATES * RNG.lognormal(0, 0.3, (2, RATES.shape[1]))[batch])
    assert agreement(fitted(counts).embedding_, batch) > 0.9
    corrected = Uncrumple(random_state=0).fit_transform(counts, batch=batch)
    assert agreement(corrected, batch) < 0.6
    assert agreement(corrected, TYPES) > 0.99


@pytest.mark.parametrize("n_foreign", [60, 220])
def test_a_new_type_in_a_new_batch_is_told_even_if_it_is_most_of_it(n_foreign):
    rng, known = np.random.default_rng(0), np.flatnonzero(TYPES < 3)
    reference, query = known[120:], np.r_[known[:120], np.flatnonzero(TYPES == 3)[:n_foreign]]
    model = Uncrumple(random_state=0).fit(COUNTS[reference], batch=["old"] * len(reference))
    counts = rng.poisson(RATES[query] * rng.lognormal(0, 0.2, RATES.shape[1]))
    confidence = model.transfer_labels(counts, TYPES[reference], batch=["new"] * len(query))[1]
    assert np.median(confidence[120:]) < 0.1 < 0.8 < np.median(confidence[:120])


@pytest.mark.parametrize("describes", [False, True])
def test_groups_are_named_by_markers_and_not_by_depth(describes):
    rates = np.tile(RNG.lognormal(0, 1, 100), (400, 1))
    rates[:200] *= 6
    rates[:200, 7] *= 8
    rates[200:, 9] = 20
    counts = RNG.poisson(rates)
    groups = find_groups(counts, describe_by=counts if describes else None)
    assert sorted(len(group.rows) for group in groups) == [200, 200]
    assert all({"column 7", "column 9"} == set(group.columns[:2]) for group in groups)


def test_the_verdict_says_what_the_map_is_judged_by():
    model = fitted(COUNTS)
    verdict = " ".join(diagnose(COUNTS, model.embedding_, model=model).verdict)
    assert "3 directions carry signal" in model.denoising_summary_
    assert f"{model.denoising_summary_} The map is judged by that signal." in verdict
    assert "cannot be known" in verdict
    assert "look like raw counts" in " ".join(diagnose(COUNTS, model.embedding_).verdict)


def test_rows_on_another_scale_than_the_fitted_ones_give_a_warning():
    with pytest.warns(UserWarning, match="not whole numbers"):
        fitted(COUNTS).transform(logarithms(COUNTS))
    with pytest.warns(UserWarning, match="these are whole numbers"):
        fitted(logarithms(COUNTS)).transform(COUNTS)


def test_a_negative_value_anywhere_means_that_they_are_no_counts():
    rows = COUNTS.toarray()
    rows[1, 1] = -1
    assert fitted(rows).noise_model_ != "counts"
    with pytest.raises(ValueError, match="negative"):
        fitted(COUNTS).transform(rows)
    with pytest.raises(ValueError, match="noise must be"):
        find_groups(rows, noise="none")


def test_empty_rows_and_columns_and_gaps_do_no_harm():
    counts = np.pad(COUNTS.toarray(), [(0, 3), (0, 5)])
    counts[np.arange(50), np.arange(50)] = np.nan
    model = fitted(counts, preprocess=["impute"])
    assert model.noise_model_ == "counts"
    assert agreement(model.embedding_[:-3], TYPES) > 0.99
    assert np.isfinite(model.denoise(counts)).all()
