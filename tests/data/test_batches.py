import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from uncrumple import Uncrumple
from uncrumple._data.batches import Batches, rows_to_fit
from uncrumple._data.data import Data
from uncrumple._data.pairing import isolated_batches

NAMES = ["a", "b", "c"]


def cells(shift, n_columns=20):
    """Three batches of four types. The last batch alone has a fifth."""
    rng = np.random.default_rng(0)
    batch = np.arange(900) % 3
    kind = rng.integers(4 + (batch == 2))
    clean = rng.normal(size=(5, n_columns))[kind] + rng.normal(0, 0.5, (900, n_columns))
    effects = shift * rng.normal(size=(3, 1, n_columns)) + 0.15 * rng.normal(size=(3, 5, n_columns))
    return clean + effects[batch, kind], kind, batch


def fitted(rows, batch):
    return Batches.fit(rows, batch, NAMES[: batch.max() + 1], np.random.default_rng(0))


def neighbors(rows):
    return NearestNeighbors(n_neighbors=10).fit(rows).kneighbors()[1]


@pytest.mark.parametrize("shift", [0.4, 3])
def test_batches_mix_and_a_type_of_one_batch_stays_apart(shift):
    rows, kind, batch = cells(shift)
    corrected = fitted(rows, batch)(rows, batch, NAMES)
    shared = kind < 4
    assert (batch[neighbors(rows)] != batch[:, None])[shared].mean() < 0.2
    assert (batch[neighbors(corrected)] != batch[:, None])[shared].mean() > 0.6  # 2/3 if mixed at random
    assert (kind[neighbors(corrected)] == kind[:, None]).mean() > 0.99
    assert isolated_batches(corrected, batch) == {}


def test_a_new_batch_is_aligned_and_its_new_type_is_not_absorbed():
    rows, kind, batch = cells(1.5)
    new = batch == 2
    stage = fitted(rows[~new], batch[~new]).including("c", rows[new])
    corrected = stage(rows, batch, NAMES)
    vote = KNeighborsClassifier().fit(corrected[~new], kind[~new])
    assert vote.score(corrected[new & (kind < 4)], kind[new & (kind < 4)]) > 0.99
    assert stage.apart == []
    assert (kind[neighbors(corrected)][kind == 4] == 4).all()


def test_batches_that_are_different_types_stay_apart_and_are_named():
    rows, kind, _ = cells(0)
    rows = rows[kind < 3]
    kind = kind[kind < 3]
    with pytest.warns(UserWarning, match="batches '.', '.' have little in common with the others"):
        corrected = Data.of(rows, batch=kind).take_all()
    np.testing.assert_array_equal(corrected, rows)
    assert set(isolated_batches(corrected, kind)) == {"0", "1", "2"}


def round_types(holds, gap, shift, seed=0):
    """Gaussians of spread 1, all `gap` apart. `holds` lists each batch's types."""
    rng = np.random.default_rng(seed)
    kind = np.repeat(np.concatenate(holds), 150)
    batch = np.repeat(np.arange(len(holds)), [150 * len(own) for own in holds])
    shifts = shift * np.eye(20)[-len(holds) :]
    return gap / np.sqrt(2) * np.eye(20)[kind] + shifts[batch] + rng.normal(size=(len(kind), 20)), kind, batch


def gap_between(rows, first, second):
    return np.linalg.norm(rows[first].mean(axis=0) - rows[second].mean(axis=0))


@pytest.mark.parametrize("shift", [0, 1.5, 3.5])
def test_only_the_shift_of_the_shared_type_is_taken_away(shift):
    rows, kind, batch = round_types([[0, 1], [0, 2]], 8, shift)
    corrected = Data.of(rows, batch=batch).take_all()
    assert gap_between(corrected, kind == 1, kind == 2) == pytest.approx(8, abs=0.5)
    assert gap_between(corrected, (kind == 0) & (batch == 0), (kind == 0) & (batch == 1)) < 0.8


def test_a_state_of_two_patients_in_six_survives():
    rows, kind, batch = round_types([[3, 1, 2]] * 2 + [[0, 1, 2]] * 4, 6, 2)
    assert gap_between(Data.of(rows, batch=batch).take_all(), kind == 0, kind == 3) == pytest.approx(6, abs=0.5)


def test_one_lineage_in_two_studies_mixes_and_keeps_its_ages():
    rng = np.random.default_rng(0)
    batch, age = np.arange(800) % 2, rng.uniform(0, 10, 800)
    rows = rng.normal(size=(800, 20)) + np.outer(age, np.eye(20)[0]) + 6 * np.eye(20)[1 + batch]
    corrected = Data.of(rows, batch=batch).take_all()
    assert (batch[neighbors(corrected)] != batch[:, None]).mean() > 0.45
    assert np.corrcoef(corrected[:, 0], age)[0, 1] > np.corrcoef(rows[:, 0], age)[0, 1] - 0.01


def test_sorted_batches_meet_through_a_later_one_that_holds_both_types():
    rows, kind, batch = round_types([[0, 1, 2], [3], [0, 3]], 8, 1.5)
    rows[batch == 1] *= [1] * 10 + [1.5] * 5 + [1] * 5  # wider, so that it is tried first
    stage = fitted(rows, batch)
    assert stage.apart == []
    assert gap_between(stage(rows, batch, NAMES), batch == 1, (batch == 2) & (kind == 3)) < 1


@pytest.mark.parametrize("shift", [0, 2])
def test_a_new_batch_of_one_type_gets_that_type(shift):
    rows, kind, batch = round_types([[0, 1, 2], [0, 1, 2], [0]], 5, shift)
    new = batch == 2
    corrected = fitted(rows[~new], batch[~new]).including("c", rows[new])(rows, batch, NAMES)
    assert KNeighborsClassifier(10).fit(corrected[~new], kind[~new]).score(corrected[new], kind[new]) > 0.95


@pytest.mark.parametrize("types", [[3], [3, 4]])
def test_a_new_batch_of_unknown_types_is_not_moved(types):
    rows, _, batch = round_types([[0, 1, 2], [0, 1, 2], types], 8, 1.5)
    new = batch == 2
    stage = fitted(rows[~new], batch[~new]).including("c", rows[new])
    assert stage.apart == ["c"]
    np.testing.assert_allclose(stage(rows, batch, NAMES)[new], rows[new], atol=1e-12)


def test_batches_that_are_left_apart_from_the_rest_still_meet_each_other():
    rows, _, batch = round_types([[0, 1], [2], [2]], 8, 1.5)
    stage = fitted(rows, batch)
    assert stage.apart in (["b"], ["c"])
    assert gap_between(stage(rows, batch, NAMES), batch == 1, batch == 2) < 0.8


def test_alternate_groups_in_a_row_are_not_taken_for_a_shift():
    kind = np.arange(600) % 6
    rows = np.random.default_rng(0).normal(size=(600, 4)) + np.outer(8 * kind, [1, 0, 0, 0])
    with pytest.warns(UserWarning, match="little in common"):
        np.testing.assert_array_equal(Data.of(rows, batch=kind % 2).take_all(), rows)


def test_a_model_holds_none_of_its_rows():
    rows, _, batch = round_types([[0, 1]], 8, 0)
    stage = fitted(rows, batch)
    assert NearestNeighbors(n_neighbors=1).fit(rows).kneighbors(stage.reference + stage.origin)[0].min() > 0.5


def test_wide_rows_keep_their_columns_if_no_fitted_batch_has_an_effect():
    rows, kind, batch = cells(0.3, n_columns=100)
    old, new = rows[batch == 0], rows[(batch == 1) & (kind < 4)]
    stage = fitted(old, np.arange(300) % 2)
    np.testing.assert_array_equal(stage(old, np.arange(300) % 2, NAMES), old)
    corrected = stage.including("c", new)(new, np.full(len(new), 2), NAMES)
    assert np.linalg.norm(corrected.mean(0) - old.mean(0)) < 0.9 * np.linalg.norm(new.mean(0) - old.mean(0))


@pytest.mark.filterwarnings("ignore:The batch")
@pytest.mark.parametrize("values", [1, 2, 3])
@pytest.mark.parametrize("n_rows", [4, 200])
def test_few_rows_and_few_values_give_finite_rows(values, n_rows):
    rows = np.random.default_rng(0).integers(values, size=(n_rows, 2)).astype(float)
    batch = np.arange(n_rows) % 2
    np.testing.assert_array_equal(Data.of(rows, batch=batch).take_all(), rows)
    assert np.isfinite(Data.of(rows + 5 * batch[:, None], batch=batch).take_all()).all()


def test_wide_sparse_rows_are_corrected_in_their_components():
    rows, kind, batch = cells(0.5, n_columns=100)
    stage = fitted(sparse.csr_array(rows), batch)
    restored = stage.undo(stage(sparse.csr_array(rows), batch, NAMES))

    def gap(values):
        return np.linalg.norm(values[(kind == 0) & (batch == 0)].mean(0) - values[(kind == 0) & (batch == 1)].mean(0))

    assert restored.shape == rows.shape
    assert gap(restored) < 0.1 * gap(rows)


def test_a_small_batch_beside_a_huge_one_is_fitted_whole():
    codes = np.repeat([0, 1], [200_000, 50])
    assert np.bincount(codes[rows_to_fit(codes, np.random.default_rng(0))])[1] == 50


@pytest.mark.parametrize(("holds", "is_doubtful"), [([[0], [0]], True), ([[0, 1, 2], [0, 1, 2]], False)])
def test_a_shift_that_rests_on_one_pairing_is_announced(holds, is_doubtful):
    rows, _, batch = round_types(holds, 10, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Uncrumple(random_state=0).fit(rows, batch=batch)
    assert any("just one group" in str(warning.message) for warning in caught) == is_doubtful
    corrected = model.prepare(rows, batch=batch)
    moves = [np.sqrt(((corrected - rows)[batch == at] ** 2).sum(1).mean() / corrected.var(0).sum()) for at in (0, 1)]
    np.testing.assert_allclose(model.batches_moved_, moves, atol=0.03)
    assert f"by {model.batches_moved_.max():.2f}" in model.batches_summary_


def test_a_new_batch_of_one_group_is_announced_and_a_known_one_is_not_again():
    rows, _, batch = round_types([[0, 1, 2], [0, 1, 2], [0]], 8, 2.5)
    model = Uncrumple(random_state=0).fit(rows[batch < 2], batch=batch[batch < 2])
    with pytest.warns(UserWarning, match="The batch '2' has been moved .* just one group"):
        model.update(rows[batch == 2], batch=batch[batch == 2])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.transform(rows, batch=batch)
