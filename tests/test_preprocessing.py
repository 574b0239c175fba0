"""The arcsinh step."""

import numpy as np
import pytest
from scipy import sparse

from uncrumple import Uncrumple

RNG = np.random.default_rng(0)
FLUORESCENCE = RNG.normal(50, 80, (200, 6)) + 20_000 * (RNG.random((200, 6)) < 0.3)
ION_COUNTS = RNG.poisson(300 * (RNG.random((200, 6)) < 0.5)) - RNG.random((200, 6))


@pytest.mark.parametrize(("rows", "cofactor"), [(FLUORESCENCE, 150), (ION_COUNTS, 5)], ids=["flow", "mass"])
def test_arcsinh_takes_the_instruments_cofactor(rows, cofactor):
    model = Uncrumple(preprocess="arcsinh").fit(rows)
    np.testing.assert_allclose(model.prepare(rows), np.arcsinh(rows / cofactor))
    np.testing.assert_allclose(model.prepare(sparse.csr_array(rows)).toarray(), model.prepare(rows))


def test_arcsinh_comes_before_standardizing_and_is_undone():
    model = Uncrumple(preprocess=["arcsinh", "standardize"], noise=0).fit(FLUORESCENCE)
    np.testing.assert_allclose(model.prepare(FLUORESCENCE).std(axis=0), 1)
    np.testing.assert_allclose(model.denoise(FLUORESCENCE), FLUORESCENCE)
