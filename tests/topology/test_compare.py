"""`compare` on cohorts whose truth is known, and its statistics against SciPy's and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, pairwise_distances
from sklearn.neighbors import kneighbors_graph

from benchmarks.conditions import cohort, new_part, one_end, scored, shifted, tripled, tripled_and_gone
from uncrumple import Uncrumple, compare
from uncrumple._structure.conditions.abundance import Tables, abundance, prior
from uncrumple._structure.conditions.design import Design

N = 900
CONDITION = np.where(np.arange(N) % 2, "treated", "control")
IS_NEW = (np.arange(N) < 200) & (CONDITION == "treated")
X = np.random.default_rng(0).normal(size=(N, 6)) + 10 * np.outer(IS_NEW, np.eye(6)[2])


def score(found, truth):
    return scored([(region.rows, 2 * region.more_in - 1) for region in found.regions], truth)[2]


def kinds_of(rng, shares, sizes):
    kinds = np.concatenate(
        [rng.choice(len(own), size, p=own / np.sum(own)) for own, size in zip(shares, sizes, strict=True)]
    )
    return rng.normal(size=(len(kinds), 10)) + 8 * np.eye(10)[kinds], np.arange(len(sizes)).repeat(sizes), kinds


def test_a_new_kind_is_found_named_and_counted():
    before = X.copy()
    found = compare(pd.DataFrame(X, columns=list("abcdef")), CONDITION)
    (region,) = found.regions
    np.testing.assert_array_equal(region.rows, np.flatnonzero(IS_NEW))
    assert (region.name, region.columns[0], region.more_in, region.change) == ("c high", "c", "treated", "new")
    assert region.counts == {"control": 0, "treated": 100}
    assert IS_NEW[list(region.typical_rows)].all()
    assert str(region) == "“c high” is new in treated. It holds 22% of treated (100 rows) and none of control."
    assert str(found).startswith("1 region differs between treated and control, at a false discovery rate of 10%.")
    assert "independent draw" in str(found)
    assert found.enrichment[IS_NEW].min() > 3
    assert np.abs(found.enrichment[~IS_NEW]).mean() < 0.1
    assert found.to_frame().loc[0, ["name", "in_control", "in_treated"]].tolist() == ["c high", 0, 100]
    np.testing.assert_array_equal(X, before)


def test_the_reference_turns_the_sign_and_the_words_alone():
    usual = compare(X, CONDITION)
    for turned in (
        compare(X, CONDITION, reference="treated"),
        compare(X, pd.Categorical(CONDITION, ["treated", "control"])),
    ):
        assert turned.conditions == ("treated", "control")
        assert (turned.regions[0].more_in, turned.regions[0].change) == ("treated", "gone")
        assert turned.regions[0].ratio == pytest.approx(usual.regions[0].ratio)
        np.testing.assert_allclose(turned.enrichment, -usual.enrichment, atol=0.3)
    assert compare(X, np.where(CONDITION == "treated", 10, 9)).conditions == (9, 10)


@pytest.mark.parametrize(
    ("change", "floor"), [(tripled, 0.9), (tripled_and_gone, 0.9), (new_part, 0.8), (one_end, 0.7), (shifted, 0.5)]
)
def test_changes_of_groups_within_groups_and_along_a_continuum(change, floor):
    cohorts = (cohort(np.random.default_rng(seed), change, donors=(10, 10)) for seed in range(3))
    assert np.mean([score(compare(x, sides, sample=who), truth) for x, sides, who, truth in cohorts]) > floor


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [{"donors": (3, 3)}, {"drift": 0.5}, {"donors": (3, 9), "uneven": 1.0}, {"paired": True}]
)
def test_chance_differences_between_donors_are_seldom_reported(design):
    """At a rate of 5%, four of twenty or more have a chance under 2%."""
    cohorts = [cohort(np.random.default_rng(seed), size=100, mix=0.5, **design) for seed in range(20)]
    assert sum(bool(compare(x, sides, sample=who).regions) for x, sides, who, _ in cohorts) < 4
    if "paired" not in design:  # where a donor's habits cancel out, with no help
        assert sum(bool(compare(x, sides).regions) for x, sides, _, _ in cohorts[:6]) >= 3


def test_one_kinds_growth_is_no_others_loss():
    x, sides, kinds = kinds_of(np.random.default_rng(0), [[3] + [1] * 7, [27] + [1] * 7], [1500, 1500])
    found = compare(x, sides)
    region = found.regions[0]
    assert {own.more_in for own in found.regions} == {1}
    np.testing.assert_array_equal(region.rows, np.flatnonzero(kinds == 0))
    is_counted = ~np.isin(np.arange(3000), [row for own in found.regions[1:] for row in own.rows])
    table = pd.crosstab(kinds[is_counted] == 0, sides[is_counted])
    assert region.ratio == pytest.approx(stats.contingency.odds_ratio(table, kind="sample").statistic, rel=0.02)
    assert np.median(found.enrichment[kinds == 0]) == pytest.approx(np.log2(region.ratio), abs=0.1)
    assert np.median(np.abs(found.enrichment[kinds > 0])) < 0.1


def test_pairs_show_what_donors_hide():
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 0.9, (6, 5))
    x, unit, kinds = kinds_of(rng, [*shares, *shares * [2.5, 1, 1, 1, 1]], [300] * 12)
    paired = compare(x, unit // 6, sample=unit % 6)
    assert (paired.replicates, paired.n_replicates) == ("pairs", (6, 6))
    assert score(paired, 1.0 * (kinds == 0)) > 0.95
    assert not compare(x, unit // 6, sample=unit).regions


@pytest.mark.parametrize("sample", [np.arange(N), np.arange(N) // 2])
def test_samples_of_one_row_or_one_pair(sample):
    assert [region.rows.tolist() for region in compare(X, CONDITION, sample=sample).regions] == [
        np.flatnonzero(IS_NEW).tolist()
    ]


def test_a_kind_of_one_donor_is_no_finding():
    donor = np.where(IS_NEW, 1, np.arange(N) % 8)
    assert compare(X, CONDITION, sample=donor).regions == []


def test_too_few_samples_are_said_to_be():
    found = compare(X, CONDITION, sample=np.arange(N) % 4)
    assert (found.regions, found.is_tested, found.n_replicates) == ([], False, (2, 2))
    assert "too few samples" in found.headline
    assert found.enrichment[IS_NEW].min() > 3


def test_rows_in_time_order_are_no_replicates():
    walk = np.random.default_rng(0).normal(size=(N, 4)).cumsum(axis=0)
    assert not compare(walk, np.arange(N) > N / 2, sequential=True).is_tested
    assert compare(walk, np.arange(N) // 150 % 2, sequential=True, sequence=np.arange(N) // 150).n_replicates == (3, 3)


def test_conditions_are_compared_within_batches():
    """One batch has more of a kind and more of a condition, which do not go together within either."""
    x, unit, _ = kinds_of(np.random.default_rng(0), [[1, 1, 1, 1]] * 2 + [[4, 1, 1, 1]] * 2, [600, 150, 150, 600])
    assert compare(x, unit % 2).regions
    assert not compare(x, unit % 2, batch=unit // 2).regions


def test_a_batch_of_one_condition_is_left_out_and_said_to_be():
    batch = np.where((np.arange(N) >= 800) & (CONDITION == "control"), 3, np.arange(N) % 3)
    assert "leaves out 50 rows whose batch" in str(compare(X, CONDITION, batch=batch))


def test_copies_are_no_evidence_but_a_flood_of_one_row_is():
    rng = np.random.default_rng(0)
    copied = compare(rng.normal(size=(300, 4)).repeat(10, axis=0), np.arange(3000) < 1500)
    assert not copied.regions
    assert "counted as one" in str(copied)
    flooded = np.where(IS_NEW[:, None], X[300], X)
    assert IS_NEW[compare(flooded, CONDITION).regions[0].rows].sum() == 100


def test_rows_of_a_few_kinds():
    answers = np.random.default_rng(0).integers(2, size=(N, 2)) | IS_NEW[:, None]
    assert answers[compare(answers, CONDITION).regions[0].rows].all()


def test_a_wider_spread_is_found_in_the_outlying_rows():
    rows = np.random.default_rng(0).normal(size=(2000, 20)) * np.repeat([1, 1.3], 1000)[:, None]
    assert ("outlying rows", 1) in [(own.name, own.more_in) for own in compare(rows, np.arange(2000) // 1000).regions]


def test_conditions_with_nothing_in_common():
    found = compare(X + 20 * (CONDITION == "treated")[:, None], CONDITION)
    assert {region.change for region in found.regions} == {"new", "gone"}
    assert "technical shift" in str(found)


@pytest.mark.parametrize(
    "call",
    [
        lambda: compare(sparse.csr_array(X), CONDITION),
        lambda: compare(pairwise_distances(X), CONDITION, metric="precomputed"),
        lambda: compare(kneighbors_graph(X, 15, mode="distance"), CONDITION, metric="precomputed"),
        lambda: compare(X, CONDITION, metric="manhattan"),
        lambda: compare(X, CONDITION, model=Uncrumple(preprocess=["standardize"]).fit(X)),
        lambda: compare(
            pd.DataFrame(X).add_prefix("x").assign(plan=np.where(IS_NEW, "trial", "paid")), CONDITION, records=True
        ),
        lambda: compare(np.random.default_rng(0).poisson(1 + 5 * np.outer(IS_NEW, np.arange(200) < 20)), CONDITION),
    ],
)
def test_every_kind_of_input(call):
    rows = call().regions[0].rows
    assert IS_NEW[rows].sum() > 0.9 * max(len(rows), IS_NEW.sum())


def test_texts_name_the_regions():
    texts = np.where(IS_NEW, "please refund my order", "where is my order").tolist()
    assert "refund" in compare(X, CONDITION, describe_by=texts).regions[0].name


@pytest.mark.parametrize("seed", range(4))
def test_regions_are_disjoint_and_say_what_their_rows_do(seed):
    x, sides, who, _ = cohort(np.random.default_rng(seed), tripled_and_gone, size=150)
    found, again = (compare(x, sides, sample=who if seed % 2 else None, fdr=0.2, n_jobs=count) for count in (1, 2))
    np.testing.assert_array_equal(found.enrichment, again.enrichment)
    rows = np.concatenate([region.rows for region in found.regions])
    assert len(rows) == len(set(rows))
    assert len({region.name for region in found.regions}) == len(found.regions)
    for region in found.regions:
        assert [*region.counts.values()] == np.bincount(sides[region.rows], minlength=2).tolist()
        assert region.ratio > 1
        assert region.q_value <= 0.2
        assert np.median(found.enrichment[region.rows]) * (2 * region.more_in - 1) > 0


@pytest.mark.parametrize("n_rows", [2, 6, 16, 17, 40])
def test_tiny_tables(n_rows):
    found = compare(X[-n_rows:], CONDITION[-n_rows:])
    assert (found.regions, len(found.to_frame())) == ([], 0)
    assert np.isfinite(found.enrichment).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition": np.arange(N) % 3}, "there are 3: '0', '1', '2'"),
        ({"condition": ["a"] * N}, "every row is of 'a'"),
        ({"condition": pd.Categorical(["a"] * N, ["a", "b"])}, "'b' has no rows"),
        ({"condition": [None, *CONDITION[1:]]}, "missing for 1 of the rows"),
        ({"condition": CONDITION[1:]}, "899 values"),
        ({"batch": np.arange(N) % 4}, "cannot be told from the batch: no batch holds"),
        ({"batch": np.where(np.arange(N) < 4, 0, np.arange(N) % 2)}, "hardly any batch"),
        ({"reference": "sham"}, "'control' or 'treated'"),
        ({"fdr": 5}, "between 0 and 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        compare(X, **{"condition": CONDITION} | options)


def test_the_condition_may_not_shape_the_rows():
    frame = pd.DataFrame(X).add_prefix("x").assign(arm=CONDITION)
    with pytest.raises(ValueError, match="'arm' is also a column of X"):
        compare(frame, frame["arm"])
    with pytest.raises(ValueError, match="no supervision"):
        compare(X, CONDITION, model=Uncrumple(supervision=0.5).fit(X, IS_NEW))


def test_one_stratum_against_scipy():
    design = Design.of(2, [0, 1])
    counts, others = np.array([[3.0, 17], [40, 22], [0, 12]]), np.array([[5e5, 6e5]] * 3)
    found = abundance(counts, others, design, np.empty((3, 2)))
    for at, (first, second) in enumerate(counts):
        law = stats.binom(int(first + second), 6 / 11)
        mid_p = 2 * min(law.sf(second), law.cdf(second - 1)) + law.pmf(second)
        assert found.p_values[at] == pytest.approx(mid_p, rel=0.01)
        g_test = stats.chi2_contingency([counts[at], others[at]], correction=False, lambda_="log-likelihood")
        assert found.deviances[at] == pytest.approx(g_test.statistic, rel=1e-3)


def test_strata_against_logistic_regression():
    rng = np.random.default_rng(0)
    sides, pairs = rng.integers(2, size=4000), rng.integers(4, size=4000)
    is_inside = rng.random(4000) < 1 / (1 + np.exp(pairs - 0.8 * sides))
    design = Design.of(4000, sides, pairs)
    tables = Tables(*(np.bincount(design.units, own)[None] for own in (is_inside, ~is_inside)), design)
    features = np.eye(4)[pairs], np.c_[np.eye(4)[pairs], sides]
    fits = [LogisticRegression(C=1e9, fit_intercept=False, tol=1e-8).fit(own, is_inside) for own in features]
    losses = [
        log_loss(is_inside, fit.predict_proba(own), normalize=False) for fit, own in zip(fits, features, strict=True)
    ]
    assert tables.log_ratios()[0] == pytest.approx(fits[1].coef_[0, -1], abs=0.01)
    assert tables.deviances(tables.fitted_shares())[0] == pytest.approx(2 * (losses[0] - losses[1]), rel=1e-3)


def test_the_variance_between_samples_is_recovered_and_the_p_values_hold():
    rng = np.random.default_rng(0)
    design, sizes = Design.of(8, np.arange(8) % 2, np.arange(8)), rng.integers(300, 3000, 8)
    counts = rng.binomial(sizes, 1 / (1 + np.exp(3 + 0.3 * rng.normal(size=(4000, 8))))).astype(float)
    usual = prior(counts, sizes - counts, design)
    assert usual[0] == pytest.approx(0.3**2, rel=0.15)
    p_values = abundance(counts, sizes - counts, design, np.tile(usual, (4000, 1))).p_values
    assert 0.02 < np.mean(p_values < 0.05) < 0.06
