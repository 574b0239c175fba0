"""The one search for equal rows, against a dict of tuples."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from uncrumple import Uncrumple
from uncrumple._arrays import duplicates


@pytest.fixture(params=["a good hash", "a hash that collides"])
def any_hash(request, monkeypatch):
    if "collides" in request.param:
        keys = duplicates._keys
        monkeypatch.setattr(duplicates, "_keys", lambda rows: keys(rows) % np.uint64(3))


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked", [np.asarray, sparse.csr_array])
def test_rows_are_equal_only_if_their_values_are(any_hash, held, asked):
    values = np.random.default_rng(0).choice([0.0, -0.0, 1e-9, -1e-9, np.nan], (200, 3))
    rows = np.c_[values, np.full(200, 1.7e12)]
    spelt = [tuple(map(str, row + 0.0)) for row in rows]
    firsts, sets = duplicates.unique_rows(held(rows))
    assert firsts[sets].tolist() == [spelt.index(row) for row in spelt]
    found = duplicates.RowLookup(held(rows[:30])).find(asked(rows))
    assert [spelt[at] if at >= 0 else None for at in found] == [row if row in spelt[:30] else None for row in spelt]


@pytest.mark.parametrize("metric", ["manhattan", "nan_euclidean"])
def test_a_large_constant_column_changes_nothing(metric):
    X = np.random.default_rng(0).normal(size=(400, 3)) / 100
    model = Uncrumple(metric=metric, random_state=0)
    Z = model.fit_transform(np.c_[X, np.full(400, 1.7e12)])
    assert len(np.unique(Z, axis=0)) == 400
    assert spearmanr(pdist(Z), pdist(model.fit_transform(X)))[0] > 0.95
