"""Groups whose rows are known, and continua."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks.groups import CONTINUA, second_is_found, two_groups
from benchmarks.loops import circles
from uncrumple import find_groups
from uncrumple._structure.communities import communities


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def numbers(groups):
    labels = np.full(sum(len(group.rows) for group in groups), -1)
    for at, group in enumerate(groups):
        labels[group.rows] = at
    return labels


def test_groups_come_largest_first_with_their_columns(rng):
    kinds = rng.permutation(np.repeat(range(3), [1800, 300, 25]))
    table = pd.DataFrame(rng.normal(size=(len(kinds), 20))).add_prefix("gene")
    table.iloc[kinds == 1, [0, 1]] += [8, 6]
    table.iloc[kinds == 2, [5, 6]] += [9, -6]
    groups = find_groups(table)
    assert np.array_equal(numbers(groups), kinds)
    assert all(group.separate for group in groups)
    assert [group.name for group in groups[1:]] == ["gene0 and gene1 high", "gene5 high, gene6 low"]


@pytest.mark.parametrize("n_columns", [1, 2, 30])
def test_a_gap_is_found_in_few_dimensions_and_in_many(n_columns, rng):
    assert second_is_found((300, 200), two_groups((300, 200), n_columns, 8, rng))


@pytest.mark.parametrize("name", CONTINUA)
def test_no_part_of_a_continuum_is_separate(name, rng):
    assert not any(group.separate for n in (100, 800) for group in find_groups(CONTINUA[name](n, rng)))


def test_one_cloud_is_not_cut_into_parts(rng):
    found = [find_groups(rng.normal(size=(500, width))) for width in (2, 5, 10, 30) for _ in range(3)]
    whole = [(group.name, group.separate, group.columns) for group, *others in found if not others]
    assert len(whole) == 12
    assert set(whole) == {("all rows", False, ())}


def test_rings_stay_whole_and_separate(rng):
    rings = np.vstack([circles(500, 1, 20, 0.1, rng)[0] + 3 * at for at in range(4)])
    assert [(len(group.rows), group.separate) for group in find_groups(rings)] == [(500, True)] * 4


def test_groups_that_touch_are_listed_but_not_separate(rng):
    groups = find_groups(two_groups((500, 500), 20, 4.2, rng))
    assert adjusted_rand_score(np.repeat([0, 1], 500), numbers(groups)) > 0.8
    assert not any(group.separate for group in groups)


def test_the_digits_are_told_apart():
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, numbers(find_groups(X))) > 0.85


def test_copies_units_storage_and_threads_change_nothing(rng):
    points = two_groups((120, 80), 4, 10, rng)
    before, truth = points.copy(), np.repeat([0, 1], [120, 80])
    for table in (points, sparse.csr_array(points), 1e-30 * points, points + 1e9, points.tolist()):
        groups = find_groups(table, n_jobs=2)
        assert np.array_equal(numbers(groups), truth)
        assert groups[1].name == "column 0 high"
    assert np.array_equal(points, before)
    copies = np.r_[0:200, np.repeat(range(120, 130), 30)]
    assert np.array_equal(numbers(find_groups(points[copies])), 1 - truth[copies])


def test_periodic_and_cosine_decide_what_is_near(rng):
    hours = pd.DataFrame({"hour": np.r_[rng.normal(0, 0.7, 150), rng.normal(12, 0.7, 100)] % 24})
    assert [len(group.rows) for group in find_groups(hours, periodic=24) if group.separate] == [150, 100]
    rays = (np.eye(5)[np.repeat([0, 1], [150, 100])] + rng.normal(0, 0.05, (250, 5))) * rng.random((250, 1))
    assert [len(group.rows) for group in find_groups(rays, metric="cosine") if group.separate] == [150, 100]


@pytest.mark.parametrize("table", [np.zeros((50, 3)), np.eye(3), np.ones((1, 1)), np.eye(40)], ids=len)
def test_awkward_tables_have_no_separate_group(table):
    groups = find_groups(table)
    assert numbers(groups).shape == (len(table),)
    assert not any(group.separate for group in groups)


def test_records_are_grouped_and_named_by_their_words(rng):
    is_new = np.arange(300) < 100
    records = pd.DataFrame(rng.normal(size=(300, 2)) * [1, 1e4], columns=["age", "income"]).assign(
        contract=np.where(is_new, "monthly", "yearly"), internet=np.where(is_new, "fibre", "none")
    )
    records.loc[7, "income"] = np.nan
    (new,) = (group for group in find_groups(records) if 0 in group.rows)
    assert (new.name, new.separate) == ("contract: monthly, internet: fibre", True)
    assert new.rows.tolist() == list(range(100))


def test_another_metric_is_enough_and_rows_that_share_nothing_pull_in_no_others(rng):
    kinds = np.repeat(range(3), [150, 100, 50])
    bits = (rng.random((3, 200)) < 0.2)[kinds] ^ (rng.random((300, 200)) < 0.05)
    loners = np.eye(40, dtype=bool)
    for table, truth in ((block_diag(loners, bits), np.r_[[3] * 40, kinds]), (bits, kinds)):
        groups = find_groups(table, metric="jaccard")
        assert np.array_equal(numbers(groups), truth)
        assert [(group.separate, group.unlinked) for group in groups[:3]] == [(True, False)] * 3
    *_, last = find_groups(block_diag(bits, loners), metric="jaccard")
    assert (last.name, last.unlinked, last.separate, len(last.rows)) == ("unlinked rows", True, False, 40)


def test_communities_are_the_blocks_of_a_random_graph(rng):
    blocks = np.repeat(range(5), 60)
    links = np.triu(rng.random((300, 300)) < np.where(blocks[:, None] == blocks, 0.3, 0.02), 1)
    assert adjusted_rand_score(blocks, communities(sparse.csr_array(1.0 * (links | links.T)), rng, 1)) == 1


def test_no_seed_lists_the_digits_touching_groups_as_one():
    X, digit = load_digits(return_X_y=True)
    some = np.isin(digit, [1, 3, 8, 9])
    for seed in range(8):
        assert len(find_groups(X[some], random_state=seed)[0].rows) < some.sum() / 2
