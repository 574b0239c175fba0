"""All stages together give the same rows however the source is stored and cut."""

from dataclasses import replace

import dask.array as da
import h5py
import numpy as np
import pytest
from scipy import sparse

from uncrumple import Uncrumple
from uncrumple import _limits as limits
from uncrumple._arrays.sources import as_source
from uncrumple._data.data import Data
from uncrumple._data.grouping import Grouping
from uncrumple._data.preparation import Preparation
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.training_rows import rows_that_fit

N_ROWS = 600


def same(rows):
    return rows


def in_one_piece(data, raw):
    return data.preparation(raw, replace(data.grouping, wanted=np.arange(len(raw))))


@pytest.fixture(scope="module", params=["end to end", "interleaved"])
def fitted(request):
    """The stages, fitted to four noisy laps in two batches, and their result with all rows in one piece."""
    rng = np.random.default_rng(0)
    steps = np.arange(N_ROWS)
    step, sequence = (steps % 150, steps // 150) if request.param == "end to end" else (steps // 4, steps % 4)
    phase = step / 10 + sequence
    raw = np.c_[np.cos(phase), np.sin(phase), 0.5 * (sequence % 2)] + rng.normal(0, 0.3, (N_ROWS, 3))
    rows = Data.of(raw, sequential=True, sequence=sequence, batch=sequence % 2, supervision=0.5, y=np.cos(phase))
    assert rows.preparation.reach > 3
    return rows, in_one_piece(rows, raw)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["memory", "sparse", "hdf5", "dask"])
def test_chunk_borders_leave_no_trace(fitted, kind, tmp_path, monkeypatch):
    rows, whole = fitted
    monkeypatch.setattr(limits, "CHUNK_BYTES", 8 * 3 * 70)
    monkeypatch.setattr(limits, "HELD_CELLS", 2000)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        source = {
            "memory": rows.source,
            "sparse": sparse.csr_array(rows.source),
            "hdf5": file.create_dataset("X", data=rows.source, chunks=(7, 3)),
            "dask": da.from_array(rows.source, chunks=((200, 2, 0, 1, 397), 3)),
        }[kind]
        stored = replace(rows, source=as_source(source))
        mapped = stored.map_blocks(same, whole.shape[1:], np.float64, 2)
        assert isinstance(mapped, da.Array) == (kind == "dask")
        np.testing.assert_allclose(mapped, whole, atol=1e-9)
        np.testing.assert_allclose(stored.take(np.arange(0, N_ROWS, 7)), whole[::7], atol=1e-9)


def test_nothing_crosses_from_one_sequence_to_another(fitted):
    rows, whole = fitted
    changed = rows.grouping.timeline.sequences == 1
    after = in_one_piece(rows, rows.source + changed[:, None])
    np.testing.assert_allclose(after[~changed], whole[~changed], atol=1e-12)
    assert not np.allclose(after[changed], whole[changed])


def test_rows_to_learn_from_are_a_width_apart_in_time():
    grouping = Grouping.of(6000, sequential=True, sequence=np.arange(6000) % 2)
    rows = Data(np.zeros((6000, 1)), Preparation((Smoothing(6.5),)), grouping)
    chosen = rows_that_fit(rows, 15, np.random.default_rng(0))
    assert [set(np.diff(chosen[chosen % 2 == sequence])) for sequence in (0, 1)] == [{12}, {12}]


def test_a_new_batch_that_is_unlike_the_reference_is_named(fitted):
    rows, _ = fitted
    model = Uncrumple(random_state=0).fit(rows.source, batch=rows.grouping.batches)
    strange = np.random.default_rng(0).normal(30, 0.1, (50, 3))
    with pytest.warns(UserWarning, match="'late' has little in common with the reference"):
        model.transform(strange, batch=["late"] * 50)


def test_smooth_labels_do_not_leak_through_neighbours_in_time():
    rng = np.random.default_rng(0)

    slow = np.repeat(rng.normal(size=(40, 8)), 8, axis=0) + rng.normal(0, 0.1, (320, 8))
    y = np.repeat(rng.permutation(40) % 2, 8)
    assert abs(np.corrcoef(Data.of(slow, supervision=0.5, y=y).take_all()[:, -1], y)[0, 1]) > 0.9
    with pytest.warns(UserWarning, match="no better than chance"):
        assert Data.of(slow, sequential=True, supervision=0.5, y=y).take_all().shape == slow.shape
