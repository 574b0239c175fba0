"""`fit(X, align_to=Z)`: the new map lies over the earlier one, as far as its own data allows."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from uncrumple import Uncrumple, metrics, to_onnx

pytestmark = pytest.mark.slow

DIGITS, LABELS = (own[:700] for own in load_digits(return_X_y=True))
OTHER_VIEW = DIGITS @ np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0][:, :32]


def fitted(X, align_to=None, **options):
    return Uncrumple(random_state=0, **options).fit(X, align_to=align_to)


def moves(before, after):
    return np.linalg.norm(after - before, axis=1) / np.sqrt(np.nanvar(before, axis=0).sum())


@pytest.fixture(scope="module")
def earlier():
    """Mirrored, and in units of its own."""
    return 500 - 0.01 * fitted(DIGITS).embedding_[:, ::-1]


@pytest.fixture
def model(earlier):
    return fitted(OTHER_VIEW, earlier)


def test_another_view_lies_over_the_first_and_keeps_its_own_neighbours(earlier, model):
    np.testing.assert_allclose(model.alignment_.distances, moves(earlier, model.embedding_))
    assert model.alignment_.moved < 0.25
    assert f"700 rows of the earlier map moved by {model.alignment_.moved:.0%}" in str(model.alignment_)
    free = fitted(OTHER_VIEW)
    assert free.alignment_ is None
    assert metrics.knn_recall(OTHER_VIEW, model.embedding_) > 0.98 * metrics.knn_recall(OTHER_VIEW, free.embedding_)


def test_the_rows_that_changed_are_those_that_move(earlier):
    X, changed = DIGITS.copy(), np.flatnonzero(LABELS == 0)[:15]
    X[changed] = DIGITS[LABELS == 7][:15] + np.random.default_rng(0).normal(size=(15, 64))
    assert set(np.argsort(-fitted(X, earlier).alignment_.distances)[:15]) == set(changed)


def test_the_earlier_maps_groups_are_not_stamped_on_noise():
    rng = np.random.default_rng(0)
    X, kinds = rng.normal(size=(900, 20)), np.arange(900) % 3
    groups = 10 * np.eye(3, 2)[kinds] + rng.normal(size=(900, 2))
    assert silhouette_score(fitted(X, groups).embedding_, kinds) < 0.05


def test_rows_that_the_earlier_map_lacks_find_their_own_places(earlier):
    is_new = (LABELS == 4) | (np.arange(700) % 5 == 0)
    given = np.where(is_new[:, None], np.nan, earlier)
    kept = given.copy()
    model = fitted(OTHER_VIEW, given)
    np.testing.assert_array_equal(given, kept)
    assert (np.isnan(model.alignment_.distances) == is_new).all() and model.alignment_.moved < 0.3
    nearest = cdist(model.embedding_[is_new], model.embedding_).argsort(1)[:, 1]
    assert np.mean(LABELS[nearest] == LABELS[is_new]) > 0.9


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "precomputed"])
def test_any_distance_will_do_and_later_rows_get_the_same_units(earlier, metric):
    X = cdist(DIGITS, DIGITS[:600]) if metric == "precomputed" else DIGITS
    model = fitted(X[:600], earlier[:600], metric=metric)
    assert model.alignment_.moved < 0.3
    assert np.median(moves(earlier[600:], model.transform(X[600:]))) < 0.3


@pytest.mark.parametrize("n_components", [1, 3, 8])
def test_any_width_will_do(n_components):
    earlier = -fitted(DIGITS, n_components=n_components).embedding_
    assert fitted(DIGITS, earlier, n_components=n_components).alignment_.moved < 0.15


def test_the_model_keeps_the_units_when_saved_inverted_and_updated(earlier, tmp_path):
    fitted(DIGITS[:600], earlier[:600]).save(tmp_path / "model.safetensors")
    model = Uncrumple.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(model.alignment_.distances, moves(earlier[:600], model.embedding_))
    np.testing.assert_allclose(model.transform(DIGITS[:600]), model.embedding_)
    assert np.var(model.inverse_transform(model.embedding_) - DIGITS[:600]) < 0.3 * DIGITS.var(0).mean()
    model.update(DIGITS[600:])
    assert np.median(moves(earlier, model.embedding_)) < 0.25 and model.alignment_ is None


def test_copies_and_a_handful_of_rows_are_aligned():
    X = np.random.default_rng(0).normal(size=(4, 3)).repeat(2, axis=0)
    earlier = -fitted(X).embedding_
    assert fitted(X, earlier).alignment_.moved < 0.2


def test_a_pipeline_passes_it_on(earlier):
    pipeline = make_pipeline(StandardScaler(with_std=False), Uncrumple(random_state=0))
    assert np.median(moves(earlier, pipeline.fit_transform(DIGITS, uncrumple__align_to=earlier))) < 0.2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda Z: Z[:-1], "699 rows and X has 700"),
        (lambda Z: Z[:, :1], "1 column, and n_components is 2"),
        (lambda Z: Z[:, 0], "must be a map"),
        (lambda Z: "X_umap", "must be a map"),
        (lambda Z: Z * np.inf, "infinity"),
        (lambda Z: Z * np.nan, "at least 3 different rows"),
        (lambda Z: Z * 0, "at least 3 different rows"),
        (lambda Z: pd.DataFrame(Z, index=np.arange(700)[::-1]), "different indexes"),
    ],
)
def test_what_is_no_map_of_these_rows_is_refused(earlier, change, message):
    with pytest.raises(ValueError, match=message):
        fitted(pd.DataFrame(DIGITS, index=np.arange(700)), change(earlier))


def test_a_network_cannot_be_aligned(earlier):
    with pytest.raises(ValueError, match="needs refine=True"):
        fitted(DIGITS, earlier, refine=False)


def test_onnx_gives_the_same_units(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    to_onnx(model, tmp_path / "map.onnx", dtype=np.float64)
    (placed,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": OTHER_VIEW[:50] + 0.5})
    assert np.abs(placed - model.transform(OTHER_VIEW[:50] + 0.5)).max() < 1e-3 * model.embedding_.std(0).min()
