"""Angles, time order, batches and labels through `Uncrumple`."""

import dask.array as da
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from uncrumple import Uncrumple, to_onnx
from uncrumple import _limits as limits
from uncrumple._data.grouping import Grouping
from uncrumple._data.preparation import Preparation
from uncrumple.nn import _onnx

pytestmark = pytest.mark.slow


def quick(**options):
    return Uncrumple(random_state=0, **options)


def wrap(degrees):
    return (degrees + 180) % 360 - 180


STEP = np.arange(480)
RUN = STEP // 120
PHASE = 9.0 * STEP + 100 * RUN
CLEAN = np.c_[wrap(PHASE), 50 * np.cos(np.radians(2 * PHASE)), np.zeros(480)]
NOISY = CLEAN + np.random.default_rng(0).normal(0, 15, CLEAN.shape) + np.outer(RUN % 2, [0, 0, 40])
TABLE = pd.DataFrame({"angle": wrap(NOISY[:, 0]), "height": NOISY[:, 1], "drift": NOISY[:, 2]})
KNOWN = {"sequence": RUN, "batch": np.where(RUN % 2, "odd", "even")}
SIDE = np.where(STEP % 2, CLEAN[:, 0] > 0, -1)


@pytest.fixture(scope="module")
def everything():
    return quick(periodic={"angle": 360}, sequential=True, supervision=0.3).fit(TABLE, SIDE, **KNOWN)


def test_all_four_combine_and_survive_a_file(everything, tmp_path):
    everything.save(tmp_path / "m.safetensors")
    loaded = Uncrumple.load(tmp_path / "m.safetensors")
    assert loaded.get_params() == everything.get_params()
    assert (list(loaded.batches_), loaded.n_sequences_) == (["even", "odd"], 4)
    assert loaded.time_width_ == everything.time_width_ > 1
    np.testing.assert_allclose(loaded.transform(TABLE, **KNOWN), everything.embedding_, atol=1e-6)
    for method in ("denoise", "prepare", "score", "score_samples"):
        np.testing.assert_allclose(getattr(loaded, method)(TABLE, **KNOWN), getattr(everything, method)(TABLE, **KNOWN))


def test_denoising_uses_the_order_and_gives_angles_without_the_batch_effect(everything):
    denoised = everything.denoise(TABLE, **KNOWN)
    assert np.abs(denoised[:, 0]).max() <= 180
    assert wrap(denoised[:, 0] - CLEAN[:, 0]).std() < 0.6 * 15  # noise along the manifold, which only the order shows
    assert abs(denoised[RUN % 2 == 0, 2].mean() - denoised[RUN % 2 == 1, 2].mean()) < 3
    decoded = everything.inverse_transform(everything.embedding_)
    assert decoded.shape == TABLE.shape
    assert np.abs(decoded[:, 0]).max() <= 180


def test_a_meaningless_y_and_random_batches_change_nothing():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100, 5))
    with pytest.warns(UserWarning, match="no better than chance"):
        told = quick(supervision=0.5).fit(rows, rng.normal(size=100), batch=np.arange(100) % 2)
    np.testing.assert_array_equal(told.embedding_, quick().fit_transform(rows))
    assert list(told.batches_apart_) == []


def test_some_rows_are_prepared_as_they_are_among_all(everything):
    np.testing.assert_allclose(
        everything.prepare(TABLE, rows=STEP[::50], **KNOWN), everything.prepare(TABLE, **KNOWN)[::50], atol=1e-9
    )


def test_a_streamed_and_sampled_fit_equals_that_in_memory(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 200)
    chunked = da.from_array(TABLE.to_numpy(), chunks=(77, 3))
    model = quick(periodic={0: 360}, sequential=True)
    expected = model.fit_transform(TABLE.to_numpy(), **KNOWN)
    np.testing.assert_allclose(model.fit_transform(chunked, **KNOWN), expected, atol=1e-6)
    lazy = model.transform(chunked, **KNOWN)
    assert lazy.chunks[0] == chunked.chunks[0]
    np.testing.assert_allclose(lazy.compute(), expected, atol=1e-6)


def test_a_pipeline_routes_batch_and_sequence(everything):
    pipeline = make_pipeline(FunctionTransformer(), sklearn.clone(everything))
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(pipeline.fit_transform(TABLE, SIDE, **KNOWN), everything.embedding_)
        np.testing.assert_allclose(pipeline.transform(TABLE, **KNOWN), everything.embedding_, atol=1e-6)
        assert pipeline.score(TABLE, **KNOWN) == everything.score(TABLE, **KNOWN)


def test_counts_are_denoised_to_rates(tmp_path):
    rates = 4 * np.exp(np.cos(np.radians(PHASE)[:, None] - np.arange(20)))
    counts = np.random.default_rng(0).poisson(rates)
    quick(noise_model="counts", sequential=True).fit(counts, sequence=RUN).save(tmp_path / "m.safetensors")
    loaded = Uncrumple.load(tmp_path / "m.safetensors")
    stages = Preparation(loaded.preparation_.stages[:2])  # those before the smoothing
    np.testing.assert_allclose(
        _onnx.prepared(torch.tensor(counts * 1.0), stages), stages(counts * 1.0, Grouping()), atol=1e-9
    )
    denoised = loaded.denoise(counts, sequence=RUN)
    assert denoised.min() >= 0
    assert (denoised - rates).std() < 0.5 * (counts - rates).std()


def test_onnx_does_angles_and_labels_and_names_what_it_cannot(everything, tmp_path):
    rows = TABLE.to_numpy()
    model = quick(periodic={0: 360}, supervision=0.5, preprocess=["standardize"], refine=False).fit(rows, SIDE)
    to_onnx(model, tmp_path / "m.onnx", dtype=np.float64)
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": rows})[0]
    np.testing.assert_allclose(exported, model.embedding_, atol=1e-4)
    with pytest.raises(ValueError, match="sequential=True"):
        to_onnx(everything, tmp_path / "m.onnx")
    with pytest.raises(ValueError, match="fitted with batch"):
        to_onnx(quick().fit(rows, batch=KNOWN["batch"]), tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"batch": RUN[1:]}, "batch has 479 values for 480 rows"),
        ({}, {"batch": STEP > 0}, "batch 'False' has only one row"),
        ({}, {"sequence": RUN}, "needs sequential=True"),
        ({"supervision": 0.5}, {"y": 0 * RUN}, "only one class"),
        ({"periodic": -1}, {}, "positive"),
        ({"periodic": 360, "metric": "cosine"}, {}, "cannot be combined"),
        ({"periodic": 360, "noise_model": "counts"}, {}, "cannot be combined"),
    ],
)
def test_mistakes_in_a_fit(options, given, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(TABLE, **given)


def test_mistakes_after_a_fit(everything):
    with pytest.raises(ValueError, match="needs each row's batch"):
        everything.transform(TABLE, sequence=RUN)
    with pytest.raises(ValueError, match="'new' is new and has only one row"):
        everything.transform(TABLE, batch=["new"] + ["odd"] * 479)
    with pytest.raises(ValueError, match="X has only one"):
        everything.transform(TABLE[:1], batch=["odd"])
    with pytest.raises(ValueError, match="rising row numbers"):
        everything.prepare(TABLE, rows=[3, 1], **KNOWN)
