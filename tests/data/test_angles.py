import numpy as np
import pytest
from scipy import sparse
from scipy.stats import circmean

from uncrumple._data.angles import Angles, likely_angles
from uncrumple._data.preprocessing import Preprocessing


def wrap(degrees):
    return (degrees + 180) % 360 - 180


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return np.c_[wrap(rng.normal(180, 10, 500)), rng.normal(size=500), rng.uniform(0, 24, 500)]


def test_a_small_step_across_the_seam_keeps_its_size():
    pair = np.array([[179.5, 3.0], [-179.5, 3.0]])
    first, second = Angles.fit(pair, {0: 360})(pair)
    assert np.linalg.norm(first - second) == pytest.approx(1, rel=1e-4)


def test_undo_gives_each_column_back_in_its_own_range(rows):
    angles = Angles.fit(rows, {"phi": 360, -1: 24}, ["phi", "energy", "hour"])
    np.testing.assert_allclose(angles.undo(angles(rows)), rows, atol=1e-10)
    np.testing.assert_allclose(angles.undo(angles(rows + np.array([720, 0, -24]))), rows, atol=1e-10)
    np.testing.assert_allclose(angles(sparse.csr_array(rows)).toarray(), angles(rows))


def test_missing_angles_and_spreads_are_circular(rows):
    rows[::10, 0] = np.nan
    steps = Preprocessing.fit(rows, ["impute", "standardize"], unit_length=False)
    steps, angles = Angles.fit(rows, {0: 360}).after(steps, rows)
    assert steps.fill[0] == pytest.approx(circmean(rows[:, 0], 180, -180, nan_policy="omit"))
    assert steps.spread[0] == pytest.approx(10, rel=0.1)
    np.testing.assert_allclose(steps.undo(angles.undo(angles(steps(rows))))[1:10], rows[1:10], atol=1e-10)


@pytest.mark.parametrize(
    ("periodic", "message"),
    [
        (0, "positive"),
        ({0: -360}, "positive"),
        (np.nan, "positive"),
        (True, "positive"),
        ({3: 360}, "3 columns"),
        ({"psi": 360}, "does not have"),
        ({0: 360, "a": 180}, "twice"),
    ],
)
def test_bad_periods_are_named(rows, periodic, message):
    with pytest.raises(ValueError, match=message):
        Angles.fit(rows, periodic, ["a", "b", "c"])


def test_columns_that_fill_a_turn_look_like_angles(rows):
    rng = np.random.default_rng(1)
    more = np.c_[rows, rng.uniform(0, 2 * np.pi, 500), rng.uniform(0, 300, 500), rng.uniform(0, 400, 500)]
    assert likely_angles(more) == {0: 360, 3: 2 * np.pi}
