import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from uncrumple._data.labels import Labels, Targets, _Spectrum


def fitted(rows, y, folds=None):
    rng = np.random.default_rng(0)
    targets = Targets.of(y, len(rows), rng)
    return Labels.fit(rows[targets.rows], targets, 0.5, folds, rng)


@pytest.fixture(scope="module")
def hidden():
    """Two classes that differ in one narrow column among many wide ones."""
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=800)
    return np.c_[kind + rng.normal(0, 0.2, 800), rng.normal(0, 1.5, (800, 12))], kind


@pytest.mark.parametrize("fold_size", [1, 8])
def test_held_out_predictions_equal_refits(fold_size):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(32, 3))
    values = np.sin(points[:, :2]) + rng.normal(0, 0.2, (32, 2))
    folds = np.arange(32) // fold_size
    spectrum = _Spectrum(points, values, points, 0.5)
    oracle = KernelRidge(alpha=spectrum.penalty, kernel="rbf", gamma=0.5)
    expected = values - cross_val_predict(oracle, points, values, groups=folds, cv=LeaveOneGroupOut())
    found = (
        spectrum.row_residuals(np.array([spectrum.penalty]))[:, 0] if fold_size == 1 else spectrum.fold_residuals(folds)
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_few_labels_separate_unseen_rows_as_well_as_fitted_ones(hidden):
    rows, kind = hidden
    stage = fitted(rows[:500], np.where(np.arange(500) < 150, kind[:500], -1))
    plain, taught = (KNeighborsClassifier().fit(x[:500], kind[:500]) for x in (rows, stage(rows)))
    unseen = taught.score(stage(rows[500:]), kind[500:])
    assert unseen > plain.score(rows[500:], kind[500:]) + 0.15
    assert taught.score(None, kind[:500]) < unseen + 0.04


def test_shuffled_labels_teach_nothing_even_through_copies_of_rows(hidden):
    rows = np.tile(hidden[0][:300], (2, 1))
    y = np.tile(np.random.default_rng(1).integers(3, size=300), 2)
    assert fitted(rows, y) is None


def test_a_small_class_that_stands_out_is_learnt(hidden):
    is_rare = np.arange(300) < 6
    rows = hidden[0][:300] + 8 * is_rare[:, None]
    assert np.corrcoef(fitted(rows, is_rare)(rows)[:, -2], is_rare)[0, 1] > 0.9


def test_numbers_are_predicted_and_a_fitted_row_is_recognised_in_float32(hidden):
    rows = hidden[0][:300]
    y = 100 * rows[:, 0]
    stage = fitted(rows, np.where(np.arange(300) % 3, y, np.nan))
    assert np.corrcoef(stage(rows)[:, -1], y)[0, 1] > 0.95
    np.testing.assert_allclose(stage(rows.astype(np.float32).astype(float)), stage(rows), atol=1e-4)


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, -1, 0, 1],
        [0.0, 1.0, np.nan, 0.0, 1.0],
        ["a", "b", None, "a", "b"],
        ["a", "b", np.nan, "a", "b"],
        pd.Series([0, 1, None, 0, 1], dtype="Int64"),
        pd.Series(["a", "b", None, "a", "b"], dtype="string"),
        pd.Categorical([0.5, 1.5, None, 0.5, 1.5]),
    ],
)
def test_every_way_to_leave_a_class_out(y):
    targets = Targets.of(y, 5, np.random.default_rng(0))
    assert targets.are_classes
    assert targets.rows.tolist() == [0, 1, 3, 4]
    assert targets.values.argmax(axis=1).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        ([0, 1, 0], "3 values for 4 rows"),
        (["a", "a", None, "a"], "only one class, a"),
        ([-1] * 4, "no label"),
        ([1, 2, 3, 4], "as floats"),
        ([0.5] * 4, "only one value"),
        ([0.5, 1, 2, np.inf], "infinite"),
        ([["a", "b"]] * 4, "must hold numbers"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        Targets.of(y, 4, np.random.default_rng(0))
