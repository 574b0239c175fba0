"""Saved and exported models do what the fitted one did."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import uncrumple
from uncrumple import MRTG, ManifoldDenoiser, Uncrumple, datasets
from uncrumple._estimators import model_file

FIXTURES = Path(__file__).parent / "version_1"
TABLE = pd.DataFrame(datasets.circle(300, n_features=9).points + 3, columns=list("abcdefghi"))
MODELS = {
    "plain": Uncrumple(random_state=0),
    "processed": Uncrumple(metric="cosine", preprocess=["impute", "log_normalize", "arcsinh", "standardize"]),
    "autoencoder": Uncrumple(refine=False, max_steps=12, random_state=0),
    "mrtg": MRTG(epochs=1, hidden_layers=[6, 5, 4, 4, 3, 3], random_state=np.random.RandomState(0)),
    "denoiser": ManifoldDenoiser(intrinsic_dim=np.int64(1)),
}


@pytest.fixture(scope="module")
def fitted():
    return {name: model.fit(TABLE) for name, model in MODELS.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_whole(fitted, name, tmp_path):
    model = fitted[name]
    model.save(tmp_path / "model.safetensors")
    loaded = type(model).load(tmp_path / "model.safetensors")
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.get_params() | {"random_state": 0} == model.get_params() | {"random_state": 0}
    for attribute in ("embedding_", "history_", "noise_", "intrinsic_dim_", "radii_", "feature_names_in_"):
        np.testing.assert_equal(getattr(loaded, attribute, None), getattr(model, attribute, None))
    for method in ("transform", "denoise", "score_samples"):
        if hasattr(model, method):
            np.testing.assert_array_equal(getattr(loaded, method)(TABLE + 0.01), getattr(model, method)(TABLE + 0.01))
    if hasattr(model, "decoder_"):
        np.testing.assert_array_equal(*(m.inverse_transform(model.embedding_) for m in (loaded, model)))


@pytest.mark.parametrize("kind", ["Uncrumple", "MRTG", "ManifoldDenoiser"])
def test_version_1_files_still_give_their_results(kind):
    model, recorded = (
        getattr(uncrumple, kind).load(FIXTURES / f"{kind}.safetensors"),
        load_file(FIXTURES / "results.safetensors"),
    )
    methods = [name.split(".")[1] for name in recorded if name.startswith(f"{kind}.")]
    assert "transform" in methods
    for method in methods:
        given = recorded["X"][:, :2] if method == "inverse_transform" else recorded["X"]
        np.testing.assert_allclose(getattr(model, method)(given), recorded[f"{kind}.{method}"], atol=1e-7)


def as_records(X):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": [f"kind {code:.0f}" for code in X[:, 2]]})
    if X.shape[1] == 3:  # as version 3 has
        return table
    return table.assign(day=pd.to_datetime(X[:, 3], unit="D"), hour=[f"{h:.0f}:30" for h in X[:, 4]], wind=X[:, 5])


@pytest.mark.filterwarnings("ignore:The batch '2' has little in common")
@pytest.mark.parametrize(
    ("version", "name", "kind"),
    [
        *((2, name, Uncrumple) for name in ("surface", "context")),
        *((2, name, ManifoldDenoiser) for name in ("counts", "angles")),
        (2, "paper", MRTG),
        *((3, name, Uncrumple) for name in ("surface", "updated", "batches", "jaccard", "precomputed", "records")),
        (3, "denoiser", ManifoldDenoiser),
        *((4, name, Uncrumple) for name in ("counts", "updated", "batches", "aligned", "angles", "records")),
        *((4, name, Uncrumple) for name in ("jaccard", "precomputed", "network", "components")),
        (4, "denoiser", ManifoldDenoiser),
        (4, "paper", MRTG),
    ],
)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_later_versions_files_still_give_their_results(version, name, kind, is_saved_again, tmp_path):
    folder = FIXTURES.with_name(f"version_{version}")
    model = kind.load(folder / f"{name}.safetensors")
    if is_saved_again:
        model.save(tmp_path / "again.safetensors")
        model = kind.load(tmp_path / "again.safetensors")
    recorded = {
        key.split(".")[1]: values
        for key, values in load_file(folder / "results.safetensors").items()
        if key.startswith(f"{name}.")
    }
    X = recorded.pop("X")
    if name == "records":
        X = as_records(X)
    known = {"batch": recorded.pop("batch")} if "batch" in recorded else {}
    assert "transform" in recorded
    for method, expected in recorded.items():
        result = (
            model.inverse_transform(X[:, :2]) if method == "inverse_transform" else getattr(model, method)(X, **known)
        )
        np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


def test_the_newest_files_hold_every_class_that_a_fit_can_save():
    held = b"".join(map(Path.read_bytes, FIXTURES.with_name(f"version_{model_file.FORMAT_VERSION}").iterdir()))
    fitted = [name for name in model_file._CLASSES if not name.startswith("Version")]
    assert [name for name in fitted if rf"\"{name}\"".encode() not in held] == []


def test_files_that_cannot_be_opened_say_why(fitted, tmp_path):
    path = tmp_path / "model.safetensors"
    fitted["mrtg"].save(path)
    with pytest.raises(ValueError, match=r"MRTG\.load"):
        Uncrumple.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        MRTG.load(path)
    for header, cause in [(None, "not an Uncrumple model"), ({"format_version": 99}, "newer"), ({}, "damaged")]:
        save_file({"w": np.zeros(1)}, path, metadata=None if header is None else {"uncrumple": json.dumps(header)})
        with pytest.raises(ValueError, match=cause):
            MRTG.load(path)
    with pytest.raises(FileNotFoundError):
        MRTG.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_earlier_file(fitted, tmp_path, monkeypatch):
    def fill_the_disk(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    (path := tmp_path / "model.safetensors").write_bytes(b"earlier")
    monkeypatch.setattr(model_file, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fitted["plain"].save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"), [("processed", np.float32), ("autoencoder", np.float32), ("mrtg", np.float64)]
)
def test_onnx_equals_transform(fitted, name, dtype, tmp_path):
    model, rows = fitted[name], TABLE[:37].astype(dtype)
    if name == "processed":
        rows.iloc[0, :2] = np.nan, np.inf
    uncrumple.to_onnx(model, tmp_path / "map.onnx", dtype=dtype)
    assert [file.name for file in tmp_path.iterdir()] == ["map.onnx"]
    (placed,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": rows.to_numpy()})
    np.testing.assert_allclose(placed, model.transform(rows), atol=1e-5 * np.abs(model.embedding_).max())


def test_a_changed_array_fails_the_checksum(fitted, tmp_path):
    fitted["plain"].save(path := tmp_path / "model.safetensors")
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        Uncrumple.load(path)


@pytest.mark.parametrize(
    ("old", "new"), [(rb'locality\\": 0.5', rb'locality\\": 0.7'), (rb'\\"a\\", \\"b\\"', rb'\\"b\\", \\"a\\"')]
)
def test_a_changed_header_fails_the_checksum(fitted, tmp_path, old, new):
    fitted["plain"].save(path := tmp_path / "model.safetensors")
    path.write_bytes(re.sub(old, new, path.read_bytes()))
    with pytest.raises(ValueError, match="checksum"):
        Uncrumple.load(path)


@pytest.mark.slow
def test_onnx_places_an_empty_row_as_transform_does(tmp_path):
    rows = TABLE.to_numpy() * (np.arange(len(TABLE)) > 0)[:, None]
    with pytest.warns(UserWarning, match="nothing to compare"):
        model = Uncrumple(metric="cosine", random_state=0).fit(rows)
    uncrumple.to_onnx(model, tmp_path / "map.onnx", dtype=np.float64)
    (placed,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": rows[:5]})
    np.testing.assert_allclose(placed, model.embedding_[:5], atol=1e-4)
