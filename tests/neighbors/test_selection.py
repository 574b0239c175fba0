import numpy as np
import pytest

from uncrumple._neighbors.selection import Shortlists, offer, smallest

SCORES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "tied": lambda rng, shape: rng.integers(3, size=shape),
    "all zero": lambda rng, shape: np.zeros(shape),
    "falling": lambda rng, shape: -np.sort(rng.random(shape)),
    "of every size": lambda rng, shape: rng.choice([-1, 1], shape) * 10 ** rng.uniform(-35, 35, shape),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", SCORES)
def test_smallest_agrees_with_a_stable_sort(kind, dtype):
    rng = np.random.default_rng(0)
    for width, k in [(2, 2), (7, 3), (31, 31), (32, 5), (33, 2), (200, 16), (3000, 512)]:
        scores = SCORES[kind](rng, (9, width)).astype(dtype)
        found, wanted = smallest(scores, k), np.argsort(scores, axis=1, kind="stable")[:, :k]
        np.testing.assert_array_equal(np.sort(found), np.sort(wanted))
        np.testing.assert_array_equal(found[:, 0], wanted[:, 0])


def test_offers_in_parts_give_what_one_offer_gives():
    rng = np.random.default_rng(0)
    scores = rng.integers(10_000, size=(6, 700)).astype(np.float32)
    lists = Shortlists.empty(6, 20, np.float32)
    for columns in np.split(np.arange(700), [3, 50, 51, 400]):
        queries, offsets = rng.permutation(6), rng.integers(100, size=6).astype(np.float32)
        offer(
            np.ascontiguousarray(scores[queries][:, columns] - offsets[:, None]), offsets, queries, columns[0], *lists
        )
    np.testing.assert_array_equal(np.sort(lists.best()), np.sort(np.argsort(scores, axis=1, kind="stable")[:, :20]))


def test_too_few_finite_scores_still_name_columns_that_exist():
    found = smallest(np.array([[np.inf, np.nan, np.inf, 1.0]]), 3)
    assert found[0, 0] == 3
    assert set(found[0]) <= {0, 1, 2, 3}
