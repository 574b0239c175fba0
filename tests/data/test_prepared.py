"""All stages together give the same rows however the source is stored and cut."""

import dask.array as da
import h5py
import numpy as np
import pytest
from scipy import sparse

from uncrumple._arrays import sources
from uncrumple._data import prepared
from uncrumple._data.fitting import in_context, with_fitted_stages, with_new_batches
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.stages import Context, Grouping

N_ROWS = 600


def same(rows):
    return rows


@pytest.fixture(scope="module", params=["end to end", "interleaved"])
def fitted(request):
    """The stages, fitted to four noisy laps in two batches, and their result with all rows in one piece."""
    rng = np.random.default_rng(0)
    steps = np.arange(N_ROWS)
    step, sequence = (steps % 150, steps // 150) if request.param == "end to end" else (steps // 4, steps % 4)
    phase = step / 10 + sequence
    raw = np.c_[np.cos(phase), np.sin(phase), 0.5 * (sequence % 2)] + rng.normal(0, 0.3, (N_ROWS, 3))
    grouping = Grouping.of(N_ROWS, sequential=True, sequence=sequence, batch=sequence % 2)
    rows = with_fitted_stages(PreparedRows(raw, same, grouping=grouping), np.cos(phase), 0.5, rng)
    assert rows.context.reach > 3
    return rows, rows.context(raw, grouping)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["memory", "sparse", "hdf5", "dask"])
def test_chunk_borders_leave_no_trace(fitted, kind, tmp_path, monkeypatch):
    rows, whole = fitted
    monkeypatch.setattr(sources, "_READ_CELLS", 3 * 70)
    monkeypatch.setattr(prepared, "_HELD_CELLS", 2000)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        source = {
            "memory": rows.source,
            "sparse": sparse.csr_array(rows.source),
            "hdf5": file.create_dataset("X", data=rows.source, chunks=(7, 3)),
            "dask": da.from_array(rows.source, chunks=((200, 2, 0, 1, 397), 3)),
        }[kind]
        stored = PreparedRows(source, same, rows.context, rows.grouping)
        mapped = stored.map(same, whole.shape[1:], np.float64, 2)
        assert isinstance(mapped, da.Array) == (kind == "dask")
        np.testing.assert_allclose(mapped, whole, atol=1e-9)
        np.testing.assert_allclose(stored.take(np.arange(0, N_ROWS, 7)), whole[::7], atol=1e-9)


def test_nothing_crosses_from_one_sequence_to_another(fitted):
    rows, whole = fitted
    changed = rows.grouping.timeline.sequences == 1
    after = rows.context(rows.source + changed[:, None], rows.grouping)
    np.testing.assert_allclose(after[~changed], whole[~changed], atol=1e-12)
    assert not np.allclose(after[changed], whole[changed])


def test_rows_to_learn_from_are_a_width_apart_in_time():
    grouping = Grouping.of(6000, sequential=True, sequence=np.arange(6000) % 2)
    rows = PreparedRows(np.zeros((6000, 1)), same, Context(smoothing=Smoothing(6.5)), grouping)
    chosen = rows.sample(5000, np.random.default_rng(0))
    assert [set(np.diff(chosen[chosen % 2 == sequence])) for sequence in (0, 1)] == [{12}, {12}]


def test_a_new_batch_that_is_unlike_the_reference_is_named(fitted):
    rows, _ = fitted
    strange = np.random.default_rng(0).normal(30, 0.1, (50, 3))
    with pytest.warns(UserWarning, match="'late' has little in common with the reference"):
        with_new_batches(PreparedRows(strange, same, rows.context, Grouping.of(50, batch=["late"] * 50)))


def test_smooth_labels_do_not_leak_through_neighbours_in_time():
    rng = np.random.default_rng(0)

    slow = np.repeat(rng.normal(size=(40, 8)), 8, axis=0) + rng.normal(0, 0.1, (320, 8))
    y = np.repeat(rng.permutation(40) % 2, 8)
    assert abs(np.corrcoef(in_context(slow, supervision=0.5, y=y)[:, -1], y)[0, 1]) > 0.9
    with pytest.warns(UserWarning, match="no better than chance"):
        assert in_context(slow, sequential=True, supervision=0.5, y=y).shape == slow.shape
