import numpy as np
import pytest
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from uncrumple._data.data import Data
from uncrumple._data.grouping import Timeline, checked_timeline
from uncrumple._data.smoothing import Smoothing


def circling(n_rows, period, noise):
    phase = 2 * np.pi * np.arange(n_rows) / period
    clean = np.c_[np.cos(phase), np.sin(phase)]
    return clean + np.random.default_rng(0).normal(0, noise, clean.shape), clean


def test_it_is_a_gaussian_filter_within_each_of_interleaved_sequences():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 3))
    sequence = rng.choice(["a", "b", "c"], 300)
    timeline = Timeline.of(300, sequence)
    smoothed = Smoothing(2.0)(rows, timeline)
    for name in "abc":
        own = np.c_[rows[sequence == name], np.ones((sequence == name).sum())]
        sums = gaussian_filter1d(own, 2.0, axis=0, mode="constant", radius=6)
        np.testing.assert_allclose(smoothed[sequence == name], sums[:, :-1] / sums[:, -1:])
    np.testing.assert_allclose(Smoothing(2.0)(sparse.csr_array(rows), timeline).toarray(), smoothed)


@pytest.mark.parametrize(("n_rows", "period"), [(1000, 60), (10_000, 400)])
def test_the_width_is_nearly_as_good_as_the_best_with_hindsight(n_rows, period):
    rows, clean = circling(n_rows, period, 0.5)
    timeline = Timeline.of(n_rows)
    best = min((gaussian_filter1d(rows, width, axis=0) - clean).std() for width in (1, 2, 4, 8, 16, 32))
    assert (Smoothing.fit(rows, timeline)(rows, timeline) - clean).std() < 1.4 * best


def test_clean_paths_and_shuffled_rows_are_left_alone():
    clean = Smoothing.fit(circling(300, 12, 0)[0], Timeline.of(300))
    shuffled = Smoothing.fit(np.random.default_rng(0).permutation(circling(300, 60, 0.5)[0]), Timeline.of(300))
    assert (clean.width, clean.is_ordered) == (0, True)
    assert (shuffled.width, shuffled.is_ordered) == (0, False)


@pytest.mark.parametrize(("n_columns", "stored"), [(10, np.asarray), (80, sparse.csr_array)])
def test_only_a_drift_is_smoothed_among_types_in_random_order(n_columns, stored):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    clean = 6 * np.eye(n_columns)[kind] + np.outer(np.linspace(0, 8, 600), np.eye(n_columns)[5])
    rows = clean + rng.normal(size=clean.shape)
    timeline = Timeline.of(600)
    smoothed = Smoothing.fit(stored(rows), timeline)(stored(rows), timeline)
    assert (smoothed - clean)[:, 5].std() < 0.5
    assert np.delete(smoothed - rows, 5, axis=1).std() < 0.05


def test_noise_in_all_directions_is_smoothed_with_the_path():
    rng = np.random.default_rng(0)
    clean = circling(800, 100, 0)[1] @ rng.normal(size=(2, 20))
    rows = clean + rng.normal(size=clean.shape)
    timeline = Timeline.of(800)
    assert (Smoothing.fit(rows, timeline)(rows, timeline) - clean).std() < 0.4


def test_constant_rows_are_left_alone():
    assert Smoothing.fit(np.ones((50, 3)), Timeline.of(50)).width == 0


def test_lags_are_infinite_across_sequences():
    timeline = Timeline.of(5, ["a", "b", "a", "b", "a"])
    assert timeline.lags(np.zeros(5, int), np.arange(5)).tolist() == [0, np.inf, 1, np.inf, 2]


@pytest.mark.parametrize(
    ("sequential", "sequence", "message"),
    [
        (True, [0, 0, 1], "3 values for 4 rows"),
        (True, [0, 0, 0, 7], "'7' has only one row"),
        (True, ["a", "a", np.nan, "a"], "missing .* row 2"),
        (True, "trial", "one value for each row"),
        (False, [0, 0, 1, 1], "sequential=True"),
    ],
)
def test_bad_sequences_are_named(sequential, sequence, message):
    with pytest.raises(ValueError, match=message):
        checked_timeline(4, sequential, sequence)


@pytest.mark.parametrize(("run", "is_turned"), [(1, True), (3, True), (1, False)])
@pytest.mark.parametrize("n_columns", [5, 20])
def test_types_that_drift_along_the_direction_that_parts_them_are_not_blended(n_columns, run, is_turned):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, n_columns))
    rows[:, 0] += 8 * np.repeat(rng.integers(3, size=900), run)[:900] + np.linspace(0, 10, 900)
    rows = rows @ np.linalg.qr(rng.normal(size=(n_columns,) * 2))[0] if is_turned else rows
    with pytest.warns(UserWarning, match="Smoothing would blend them"):
        np.testing.assert_array_equal(Data.of(rows, sequential=True).take_all(), rows)


def test_spike_counts_are_smoothed_though_they_jump():
    counts = np.random.default_rng(0).poisson(0.3 * np.exp(circling(2000, 200, 0)[1] @ np.eye(2)[:, [0, 1] * 4]))
    assert Smoothing.fit(np.sqrt(counts), Timeline.of(2000)).width > 4
