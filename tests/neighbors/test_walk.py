"""The walk along the graph, against scikit-learn's exact neighbours."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from uncrumple._neighbors.walk import walked


def exact(rows, k):
    return NearestNeighbors(n_neighbors=k).fit(rows).kneighbors()


def recall(found, true):
    return (found[:, :, None] == true[:, None]).any(axis=1).mean()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_finds_the_neighbours_that_a_few_axes_miss(form):
    rng = np.random.default_rng(0)
    rows = np.maximum(rng.normal(size=(1500, 10)) @ rng.normal(size=(10, 90)) - 2, 0).astype(np.float32)
    rough, true = exact(PCA(5, random_state=0).fit_transform(rows), 30)[1], exact(rows, 10)[1]
    places = rng.permutation(len(rows))
    stored = form(rows[places.argsort()])
    distances, found = walked(stored, places, rough, 15, 2)

    assert recall(rough[:, :15], true) < 0.5 < 0.9 < recall(found, true)
    np.testing.assert_allclose(distances, np.linalg.norm(rows[found] - rows[:, None], axis=2), rtol=1e-5, atol=1e-6)
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(np.column_stack([found, np.arange(len(rows))]))) > 0).all()
    np.testing.assert_array_equal(found, walked(stored, places, rough, 15, 1)[1])


@pytest.mark.parametrize(("n", "k"), [(2, 1), (5, 4), (40, 3)])
def test_copies_are_neighbours_once_each(n, k):
    rough = (np.arange(n)[:, None] + 1 + np.arange(k)) % n
    distances, found = walked(np.ones((n, 3), np.float32), np.arange(n), rough, k, 1)
    assert not distances.any()
    np.testing.assert_array_equal(np.sort(found), np.sort(rough))
