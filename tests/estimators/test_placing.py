"""New rows on a refined map, and their labels."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import uncrumple
from uncrumple import MRTG, ManifoldDenoiser, Uncrumple
from uncrumple._neighbors import cells

pytestmark = pytest.mark.slow

DIGITS, LABELS = load_digits(return_X_y=True)
SEEN, UNSEEN = DIGITS[::2], DIGITS[1::2]
BLOBS, GROUPS = make_blobs(1500, 20, centers=3, random_state=0)


@pytest.fixture(scope="module")
def model():
    return Uncrumple(random_state=0).fit(SEEN)


@pytest.fixture(scope="module", params=[True, False], ids=["refined", "encoder alone"])
def blob_model(request):
    return Uncrumple(refine=request.param, max_steps="auto" if request.param else 100, random_state=0).fit(BLOBS[:900])


def test_unseen_rows_land_among_their_kind(model):
    assert KNeighborsClassifier().fit(model.embedding_, LABELS[::2]).score(model.transform(UNSEEN), LABELS[1::2]) > 0.96


def test_a_nudged_row_barely_moves(model):
    spacing = np.median(NearestNeighbors(n_neighbors=1).fit(model.embedding_).kneighbors()[0])
    nudge = np.random.default_rng(0).normal(0, 0.01, SEEN.shape)
    assert np.linalg.norm(model.transform(SEEN + nudge) - model.embedding_, axis=1).max() < 0.05 * spacing
    moves = np.linalg.norm(model.transform(UNSEEN + nudge[: len(UNSEEN)]) - model.transform(UNSEEN), axis=1)
    assert np.quantile(moves, 0.99) < 0.3 * spacing


@pytest.mark.parametrize("refine", [True, False], ids=["refined", "encoder alone"])
def test_new_rows_spread_over_a_group_as_the_fitted_ones_do(refine):
    X = BLOBS[:, :4]  # in twenty columns of noise, a new row's neighbours are all near its group's middle
    blob_model = Uncrumple(refine=refine, max_steps="auto" if refine else 100, random_state=0).fit(X[:900])
    placed = blob_model.transform(X[900:])
    for group in range(3):
        fitted_spread = blob_model.embedding_[GROUPS[:900] == group].std(0)
        new_spread = placed[GROUPS[900:] == group].std(0)
        assert 0.8 < np.linalg.norm(new_spread) / np.linalg.norm(fitted_spread) < 1.3


def test_rows_far_from_all_land_outside_the_map(model):
    far = SEEN.mean(0) + 20 * (SEEN[:50] - SEEN.mean(0))
    outside = np.linalg.norm(model.transform(far), axis=1) > np.linalg.norm(model.embedding_, axis=1).max()
    assert outside.mean() > 0.9


def test_threads_may_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.transform, np.array_split(UNSEEN, 8)))
    np.testing.assert_allclose(np.vstack(parts), model.transform(UNSEEN), atol=1e-7)


def test_the_module_and_the_onnx_file_search_the_same_cells(monkeypatch, tmp_path):
    monkeypatch.setattr(cells, "EXACT_ROWS", 0)
    monkeypatch.setattr(cells, "_PROBES", 2)
    model = Uncrumple(random_state=0).fit(SEEN)
    rows = np.vstack([UNSEEN[:200], SEEN[:20], 3 * SEEN[:20]])
    placed = model.transform(rows)
    np.testing.assert_allclose(model.encoder_(torch.tensor(rows)), placed, atol=1e-6)
    uncrumple.to_onnx(model, tmp_path / "map.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": rows.astype(np.float32)})
    np.testing.assert_allclose(exported, placed, atol=1e-3)
    assert b"modules.py" not in (tmp_path / "map.onnx").read_bytes()


def test_transferred_labels_are_right_and_sure_where_they_are_right(model):
    found, confidence = model.transfer_labels(UNSEEN, LABELS[::2])
    right = found == LABELS[1::2]
    assert right.mean() > 0.97
    assert confidence[right].mean() > 0.9
    assert confidence[~right].mean() < 0.75


def test_confidence_is_low_between_groups_and_for_rows_unlike_any(blob_model):
    centres = np.array([BLOBS[group == GROUPS].mean(0) for group in range(3)])
    names = np.array(["B cell", "T cell", "NK"])
    found, confidence = blob_model.transfer_labels(BLOBS[900:], list(names[GROUPS[:900]]))
    np.testing.assert_array_equal(found, names[GROUPS[900:]])
    assert np.quantile(confidence, 0.05) > 0.8
    odd = np.array([centres[:2].mean(0), centres[0] + 5])
    assert blob_model.transfer_labels(odd, GROUPS[:900])[1].max() < 0.3


def test_missing_labels_do_not_vote(blob_model):
    some = np.where(np.arange(900) % 3 == 0, GROUPS[:900], np.nan)
    assert (blob_model.transfer_labels(BLOBS[900:], some)[0] == GROUPS[900:]).mean() > 0.99
    without_a_group = [None if group == 0 else "known" for group in GROUPS[:900]]
    found, confidence = blob_model.transfer_labels(BLOBS[900:][GROUPS[900:] == 0], without_a_group)
    assert set(found) == {None}
    assert not confidence.any()


def test_labels_follow_source_rows_past_duplicates_and_wild_rows():
    X = np.vstack([1e6 * BLOBS[:1], BLOBS[:50], BLOBS[:300]])
    labels = np.r_[9, GROUPS[:50], GROUPS[:300]]
    model = Uncrumple(random_state=0).fit(X)
    np.testing.assert_array_equal(model.transfer_labels(BLOBS[900:], labels)[0], GROUPS[900:])


def test_labels_of_another_length_or_all_missing_are_refused(model):
    with pytest.raises(ValueError, match="each of the 899 rows"):
        model.transfer_labels(UNSEEN, LABELS)
    with pytest.raises(ValueError, match="missing"):
        model.transfer_labels(UNSEEN, [None] * len(SEEN))


def test_using_a_saved_model_imports_no_torch(model, tmp_path):
    for fitted in (model, MRTG(epochs=1).fit(SEEN[:50]), ManifoldDenoiser().fit(SEEN[:50])):
        fitted.save(tmp_path / type(fitted).__name__)
    program = """
import sys, numpy, uncrumple
X = numpy.eye(64)
for name in ("Uncrumple", "MRTG", "ManifoldDenoiser"):
    model = getattr(uncrumple, name).load(name)
    Z = model.transform(X)
    if name != "ManifoldDenoiser":
        model.denoise(X), model.inverse_transform(Z), model.score(X)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
