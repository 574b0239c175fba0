import numpy as np
import pytest
from scipy import sparse

from uncrumple._arrays.sources import dense_if_loadable
from uncrumple._io.advice import scaling_advice
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import usable_rows

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(30, 3))
VALUES[[11, 11, 25], [1, 2, 0]] = np.nan, np.nan, np.inf
COMPLETE = np.isfinite(VALUES).all(axis=1)


@pytest.fixture(params=["dense", "sparse", "streamed"])
def dataset(request, load, tmp_path, streaming):
    np.save(tmp_path / "a.npy", VALUES)
    points = {"dense": VALUES.copy(), "sparse": sparse.csr_matrix(VALUES), "streamed": load("a.npy").points}
    return Dataset(points=points[request.param], names=["a", "b", "c"])


def test_the_error_counts_them_and_names_the_first(dataset):
    with pytest.raises(
        ValueError, match="3 missing or infinite values in 2 rows; the first is in data row 12, column 'b'"
    ):
        usable_rows(dataset, "error")


def test_dropped_rows_keep_their_place(dataset):
    usable = usable_rows(dataset, "drop")
    lined_up = usable.lined_up(dense_if_loadable(usable.points[:]))
    np.testing.assert_array_equal(lined_up, np.where(COMPLETE[:, None], VALUES, np.nan))


def test_columns_without_names_keep_their_positions_in_the_file(load):
    with pytest.raises(ValueError, match="row 2, column 'column2'"):
        usable_rows(load("t.csv", "a,1.5,2\nb,2.5,NA\nc,0.5,7\nd,4.5,1\n"), "error")


def test_dropping_every_row_names_the_culprit():
    with pytest.raises(ValueError, match="most of them in b"):
        usable_rows(Dataset(points=np.array([[1, np.nan], [2, np.nan]]), names=["a", "b"]), "drop")


def test_advice():
    blob = RNG.normal(size=(200, 30))
    counts = Dataset(points=sparse.csr_matrix(RNG.poisson(RNG.uniform(0.2, 2, (200, 1)), (200, 30))))
    assert scaling_advice(counts, ()) is None
    assert "'column29'" in scaling_advice(Dataset(points=blob * ([1] * 29 + [100])), ())
    assert scaling_advice(Dataset(points=blob), ()) is None
    assert scaling_advice(Dataset(points=(blob > 0.5) * RNG.integers(0, 256, blob.shape)), ()) is None
