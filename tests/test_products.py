"""The kernels for sparse rows, against the dense formulas."""

import numpy as np
import pytest
from scipy import sparse

from uncrumple._arrays.products import times
from uncrumple._arrays.rows import squared_distances_to
from uncrumple._data.counts import Counts, stabilized


@pytest.mark.parametrize("width", [0, 1, 5, 32])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_and_distances(width, dtype):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(40, 30)) * (rng.random((40, 30)) < np.linspace(0, 1, 40)[:, None])).astype(dtype)
    matrix, centre, weights = rng.normal(size=(30, width)).astype(dtype), rng.normal(size=30), rng.random(30)
    np.testing.assert_allclose(times(sparse.csr_array(rows), matrix), rows @ matrix, atol=1e-5)
    found = squared_distances_to(sparse.csr_array(rows), centre, weights)
    np.testing.assert_allclose(found, (((rows - centre) * weights) ** 2).sum(axis=1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_counts_that_are_small_large_or_not_whole(form):
    rng = np.random.default_rng(0)
    rows = rng.poisson(rng.lognormal(0, 2.5, 60), (50, 60)) + (rng.random((50, 60)) < 0.05) * rng.random((50, 60))
    counts = Counts.fit(rows)
    at_depth = np.minimum(rows * counts.depth / rows.sum(axis=1, keepdims=True), counts.caps)
    found = sparse.csr_array(counts(form(rows))).toarray()
    np.testing.assert_allclose(found, stabilized(at_depth, counts.offset) / counts.spread, atol=1e-12)
