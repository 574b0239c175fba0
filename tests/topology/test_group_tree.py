"""The tree of groups: its levels, where it cuts, and where it does not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.groups import CONTINUA
from uncrumple import find_groups
from uncrumple._structure.groups import all_levels, group_labels, whole_tree
from uncrumple._structure.profiles import Profiles


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def agreement(truth, groups):
    return adjusted_rand_score(truth, group_labels(groups, len(truth)))


def families(rng, within):
    """Three families of four."""
    kinds = np.repeat(range(12), 80)
    centres = 40 * np.eye(20)[np.arange(12) // 4] + within * np.eye(20)[3:15]
    return centres[kinds] + rng.normal(size=(len(kinds), 20)), kinds


def linked_rings(n, noise, random_state):
    rng, kinds = np.random.default_rng(random_state), np.arange(n) % 2
    x, y = np.cos(angles := rng.uniform(0, 2 * np.pi, n)), np.sin(angles)
    return np.column_stack([x + kinds, y * (1 - kinds), y * kinds]) + rng.normal(0, noise, (n, 3)), kinds


@pytest.mark.parametrize("n", [600, 4000])
@pytest.mark.parametrize("make", [make_moons, lambda n, **more: make_circles(n, factor=0.5, **more), linked_rings])
def test_a_curved_group_is_one_group(make, n):
    X, kinds = make(n, noise=0.04, random_state=n)
    groups = find_groups(X)
    assert agreement(kinds, groups) == 1
    assert [(group.separate, group.parent, group.parts) for group in groups] == [(True, None, ())] * 2


def test_few_continua_are_cut(rng):
    assert sum(len(find_groups(make(n, rng))) > 1 for make in CONTINUA.values() for n in (80, 300, 1000)) <= 1


@pytest.mark.parametrize(("within", "are_separate"), [(9, True), (3.4, False)])
def test_families_are_the_parents_and_separate_is_judged_at_each_level(within, are_separate, rng):
    X, kinds = families(rng, within)
    members, parents = find_groups(X), find_groups(X, level=-1)
    assert agreement(kinds, members) > (0.99 if are_separate else 0.8)
    assert {group.separate for group in members} == {are_separate}
    assert agreement(kinds // 4, parents) == 1
    assert {(group.separate, group.parent) for group in parents} == {(True, None)}
    assert [len(find_groups(X, level=level)) for level in (-9, 9)] == [3, 12]


def test_kinds_that_touch_within_a_small_separate_group_are_its_parts(rng):
    X = rng.normal(size=(3000, 20))
    X[:500, 0] += 20
    X[:200, 1] += 4.2
    small = find_groups(X)[1]
    assert (small.rows.tolist(), small.separate) == (list(range(500)), True)
    assert len(np.setxor1d(small.parts[1].rows, np.arange(200))) <= 25
    assert (set(small.parts[1].columns), small.parts[1].separate) == ({"column 0", "column 1"}, False)


@pytest.mark.parametrize("width", [2, 30])
def test_a_far_group_of_fewer_rows_than_neighbours_is_separate(width, rng):
    X = rng.normal(size=(500, width))
    X[:11, 0] += 40
    assert [(len(group.rows), group.separate) for group in find_groups(X)] == [(489, True), (11, True)]


def test_each_level_holds_each_row_once_and_names_are_unique():
    groups = pickle.loads(pickle.dumps(find_groups(load_digits().data)))
    levels, tree = all_levels(groups), whole_tree(groups)
    assert min(levels) < 0 < max(levels)
    for level in levels.values():
        assert np.sort(np.concatenate([group.rows for group in level])).tolist() == list(range(1797))
    assert pd.DataFrame(tree).name.tolist() == [group.name for group in tree]
    assert len({group.name for group in tree}) == len(tree)
    for group in (group for group in tree if group.parts):
        assert np.array_equal(np.sort(np.concatenate([part.rows for part in group.parts])), group.rows)
        assert len(group.parts) > 1
        assert {part.parent for part in group.parts} == {group}


def test_a_level_is_a_whole_number():
    with pytest.raises(ValueError, match="whole number"):
        find_groups(np.eye(3), level=0.5)


def test_a_profile_counts_the_links_across_a_chain(rng):
    """Each link of a path is a cut of its own, whatever numbers the rows have."""
    weights, order = np.r_[np.full(39, 0.5), 0.1, np.full(59, 0.4)], rng.permutation(100)
    path = sparse.csr_array((weights, (order[:-1], order[1:])), shape=(100, 100))
    cuts = Profiles(path + path.T, np.arange(100)).cuts(np.sort(order[:40]), np.sort(order[40:]))
    assert cuts == pytest.approx((0.1, 0.4))
