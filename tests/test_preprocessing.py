"""The arcsinh step, and the saved form of every step."""

import numpy as np
import pytest
from scipy import sparse

from uncrumple._data.preprocessing import Preprocessing, checked_steps

RNG = np.random.default_rng(0)
FLUORESCENCE = RNG.normal(50, 80, (200, 6)) + 20_000 * (RNG.random((200, 6)) < 0.3)
ION_COUNTS = RNG.poisson(300 * (RNG.random((200, 6)) < 0.5)) - RNG.random((200, 6))


@pytest.mark.parametrize(("rows", "cofactor"), [(FLUORESCENCE, 150), (ION_COUNTS, 5)], ids=["flow", "mass"])
def test_arcsinh_takes_the_instruments_cofactor(rows, cofactor):
    step = Preprocessing.fit(rows, checked_steps("arcsinh"), unit_length=False)
    np.testing.assert_allclose(step(rows), np.arcsinh(rows / cofactor))
    np.testing.assert_allclose(step(sparse.csr_array(rows)).toarray(), step(rows))


def test_arcsinh_comes_before_standardizing_and_is_undone():
    steps = Preprocessing.fit(FLUORESCENCE, ["arcsinh", "standardize"], unit_length=False)
    np.testing.assert_allclose(steps(FLUORESCENCE).std(axis=0), 1)
    np.testing.assert_allclose(steps.undo(steps(FLUORESCENCE)), FLUORESCENCE)
