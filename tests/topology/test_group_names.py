"""What names a group: its columns, its counts or its words."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.groups import two_groups
from uncrumple import find_groups
from uncrumple._data.columns import OwnColumns
from uncrumple._structure.description import Columns


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def described(table, names, rows):
    return Columns.of(OwnColumns.of(table, names, table.shape[0], "table"), np.arange(table.shape[0])).describe(rows)


def blobs(kinds, rng):
    return 15 * np.eye(kinds.max() + 1)[kinds] + rng.normal(size=(len(kinds), kinds.max() + 1))


def test_names_come_from_the_columns_that_are_supplied(rng):
    points, is_second = two_groups((150, 100), 3, 10, rng), np.arange(250) >= 150
    genes = sparse.csr_matrix(rng.poisson(np.where(is_second[:, None], [0.2, 9, 4], 0.2)))
    assert find_groups(points, describe_by=genes, feature_names=["A", "B", "C"])[1].name == "B and C high"
    records = pd.DataFrame({"contract": np.where(is_second, "monthly", "yearly"), "pet": rng.choice(["a", None], 250)})
    records["late"] = is_second & (rng.random(250) < 0.7)
    first, second = find_groups(points, describe_by=records)
    assert (first.name, second.name) == ("contract: yearly, late: False", "contract: monthly, late: mostly True")
    assert (second.columns, second.values) == (("contract", "late"), ("monthly", "True"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"describe_by": np.ones((2, 2))}, "describe_by has 2 rows, but X has 3"),
        ({"feature_names": ["a"]}, "1 names, but there are 3 columns"),
        ({"describe_by": pd.DataFrame({"a": [1, 2, np.inf]})}, "infinite"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        find_groups(np.eye(3), **options)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_effects_of_a_selection_are_cohens_and_skip_missing_values(store, rng):
    table = np.column_stack([rng.normal(size=(200, 3)), np.full(200, 0.1), np.full(200, np.nan)])
    table[:40, :3] += [0, -3, 1.5]
    table[rng.random(table.shape) < 0.1] = np.nan
    inside, outside = table[:40, 1:3], table[40:, 1:3]
    spread = np.sqrt((np.nanvar(inside, axis=0) + np.nanvar(outside, axis=0)) / 2)
    found = described(store(table), "abcde", np.arange(40))
    effects = (np.nanmean(inside, axis=0) - np.nanmean(outside, axis=0)) / spread
    assert {trait.column: trait.effect for trait in found.traits} == pytest.approx(
        dict(zip("bc", effects, strict=True)), rel=0.02
    )


def test_a_name_tells_a_group_from_its_siblings_by_columns_that_it_lists(rng):
    kinds = np.repeat(range(5), [240, 230, 220, 210, 900])
    means = np.array([[9, 7, 0, 0, 0, 2], [9, 7, 2, 0, 0, 0], [0, 0, 0, 9, 7, 0], [0, 0, 0, 9, 7, 0], [0] * 6])
    table = means[kinds] + rng.normal(size=(len(kinds), 6))
    _, *groups = find_groups(blobs(kinds, rng), describe_by=table, feature_names="abcdef")
    assert [group.name for group in groups] == ["a and f high", "a and c high", "d and e high", "d and e high, a low"]
    assert [group.columns[:2] for group in groups] == [("a", "f"), ("a", "c"), ("d", "e"), ("d", "e")]


def test_groups_that_nothing_tells_apart_are_numbered(rng):
    groups = find_groups(blobs(np.repeat(range(3), 50), rng), describe_by=np.ones((150, 2)))
    assert [group.name for group in groups] == ["no clear column", "no clear column (2)", "no clear column (3)"]


def test_what_a_group_has_comes_before_what_it_lacks(rng):
    table = rng.normal(size=(300, 4))
    table[:100] += [-4, -3, 2, 1.5]
    assert described(table, "abcd", np.arange(100)).name == "c and d high"


@pytest.mark.parametrize("form", ["sparse", "frame", "logarithms"])
def test_counts_have_fold_changes_and_shares(form, rng):
    kinds = np.repeat([0, 1], [200, 100])
    rates = np.tile(rng.lognormal(0, 1, 100), (300, 1))
    rates[:, 7] = np.where(kinds, 3, 0.2)
    counts = rng.poisson(rates * rng.lognormal(0, 0.3, (300, 1)))
    scaled = counts / counts.sum(axis=1, keepdims=True)
    table = {"sparse": sparse.csr_array(counts), "frame": pd.DataFrame(counts), "logarithms": np.log1p(1e4 * scaled)}
    group = find_groups(blobs(kinds, rng), describe_by=table[form])[1]
    assert group.columns[0].endswith("7")
    assert group.fold_changes[0] == pytest.approx(scaled[200:, 7].mean() / scaled[:200, 7].mean(), rel=0.05)
    assert (group.shares[0], group.other_shares[0]) == (np.mean(counts[200:, 7] > 0), np.mean(counts[:200, 7] > 0))


def test_measurements_have_no_fold_change(rng):
    group = find_groups(two_groups((150, 100), 3, 10, rng))[1]
    assert np.isnan([*group.fold_changes, *group.shares]).all()


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_texts_give_keywords_in_any_language_and_typical_rows(container, rng):
    own = [["Rückgabe", "gebühr"], ["пароль", "вход"], ["पार्सल", "कूरियर"]]
    kinds = np.repeat(range(3), [120, 100, 80])
    texts = [", ".join([*rng.choice(["und", "die", "mein", "bitte"], 5), *rng.choice(own[kind], 2)]) for kind in kinds]
    texts[5] = "" if container is np.array else None
    points = blobs(kinds, rng)
    for group, words in zip(find_groups(points, describe_by=container(texts)), own, strict=True):
        assert set(group.name.split(", ")) == set(group.columns) == {word.lower() for word in words}
        offsets = np.linalg.norm(points[group.rows] - points[group.rows].mean(axis=0), axis=1)
        assert group.typical_rows == tuple(group.rows[np.argsort(offsets)[:3]])


def test_texts_with_no_word_in_common_are_refused():
    with pytest.raises(ValueError, match="No word is in two of the texts"):
        find_groups(np.eye(3), describe_by=["one", "two", "three"])


@pytest.mark.parametrize(("count", "name"), [(95, "plan: gold"), (70, "plan: mostly gold"), (45, "plan: often gold")])
def test_a_name_says_when_not_all_rows_have_the_value(count, name):
    plans = pd.DataFrame({"plan": np.where(np.arange(400) < count, "gold", "plain")})
    assert described(plans, None, np.arange(100)).name == name


def test_groups_in_a_row_are_named_by_how_much_they_have(rng):
    table = pd.DataFrame({"dose": np.repeat([10, 1200, 20, 2500], [400, 300, 200, 100]) + rng.normal(0, 0.1, 1000)})
    assert [group.name for group in find_groups(table)][::2] == ["dose low", "dose near 20"]
