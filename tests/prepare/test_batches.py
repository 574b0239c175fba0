import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from uncrumple._prepare.batches import Batches, rows_to_fit
from uncrumple._prepare.overlap import isolated_batches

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
    stage, familiar = Batches.from_state(fitted(rows[~new], batch[~new]).state()).including("c", rows[new])
    corrected = stage(rows, batch, NAMES)
    vote = KNeighborsClassifier().fit(corrected[~new], kind[~new])
    assert vote.score(corrected[new & (kind < 4)], kind[new & (kind < 4)]) > 0.99
    assert familiar == pytest.approx((kind[new] < 4).mean(), abs=0.03)
    assert (kind[neighbors(corrected)][kind == 4] == 4).all()


def test_batches_that_are_different_types_stay_apart_and_are_named():
    rows, kind, _ = cells(0)
    rows = rows[kind < 3]
    kind = kind[kind < 3]
    corrected = fitted(rows, kind)(rows, kind, NAMES)
    assert (kind[neighbors(corrected)] == kind[:, None]).all()
    assert set(isolated_batches(corrected, kind)) == {"0", "1", "2"}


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
