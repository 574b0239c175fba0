from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from uncrumple import Uncrumple, to_onnx
from uncrumple._estimators import fit as stages
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.links import joined

FIXTURES = Path(__file__).parent


def blobs(kinds, width=8, seed=0):
    return np.random.default_rng(seed).normal(size=(len(kinds), width)) + 10 * np.eye(width)[kinds]


OLD, NEW = np.arange(210) % 3, np.r_[np.arange(30) % 3, [3] * 30]
KINDS = np.r_[OLD, NEW]


def fitted(X, y=None, known=None, **options):
    return Uncrumple(random_state=0, n_jobs=1, **options).fit(X, y, **known or {})


def reloaded(model, folder):
    model.save(folder / "model.safetensors")
    return Uncrumple.load(folder / "model.safetensors")


def neighbors(points, k):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors()[1]


def purity(places, kinds):
    return (kinds[neighbors(places, 5)] == kinds[:, None]).mean()


def recall(X, places):
    return np.mean([np.isin(*pair).mean() for pair in zip(neighbors(X, 15), neighbors(places, 15), strict=True)])


def moved(before, after):
    return np.linalg.norm(after[: len(before)] - before) / np.linalg.norm(before - before.mean(0))


@pytest.mark.parametrize(
    "options",
    [{}, {"n_components": 1}, {"n_components": 5}, {"supervision": 0.5}, {"preprocess": ["standardize"]}]
    + [{"metric": name} for name in ("cosine", "manhattan", "correlation", "braycurtis", "hellinger", "mahalanobis")],
    ids=str,
)
def test_a_loaded_model_gives_a_new_kind_its_own_place(options, tmp_path):
    X = abs(blobs(KINDS))
    model = reloaded(fitted(X[:210], OLD, **options), tmp_path)
    before, prepared = model.embedding_, model.prepare(X[:210])
    model = reloaded(model.update(X[210:], NEW), tmp_path)
    assert moved(before, model.embedding_) < 0.15
    assert purity(model.embedding_, KINDS) > 0.95
    np.testing.assert_array_equal(model.prepare(X[:210]), prepared)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-6)
    assert (model.transfer_labels(abs(blobs(NEW, seed=1)), KINDS)[0] == NEW).mean() > 0.95


@pytest.mark.parametrize("form", ["matrix", "graph"])
def test_given_distances_grow_by_rows_and_columns(form, tmp_path):
    X = blobs(KINDS)
    given = cdist(X, X) if form == "matrix" else kneighbors_graph(X, 12, mode="distance")
    model = fitted(given[:210, :210], metric="precomputed")
    before = model.embedding_
    with pytest.raises(ValueError, match="then to the new ones"):
        model.update(given[210:, :210])
    model = reloaded(model.update(given[210:240, :240]), tmp_path).update(given[240:])
    assert moved(before, model.embedding_) < 0.15
    assert purity(model.embedding_, KINDS) > 0.95
    assert model.update_.is_new_region.all()
    assert model.transform(given[:5]).shape == (5, 2)


def test_records_may_bring_a_new_level():
    frame = pd.DataFrame(blobs(KINDS), columns=list("abcdefgh")).assign(shop=np.array(list("wxyz"))[KINDS])
    model = fitted(frame[:210]).update(frame[210:])
    assert purity(model.embedding_, KINDS) > 0.95
    np.testing.assert_allclose(model.transform(frame), model.embedding_, atol=1e-6)


def test_a_new_batch_is_aligned_and_remembered(tmp_path):
    shifts = np.eye(8)[[7, 6, 5]] * [[0], [5], [5]]
    batch = np.r_[np.arange(210) // 105, [2] * 90]
    kinds = np.arange(300) % 3
    X = blobs(kinds) + shifts[batch]
    model = fitted(X[:210], known={"batch": batch[:210]}).update(X[210:], batch=batch[210:])
    assert model.update_.is_new_region.mean() < 0.1
    model = reloaded(model, tmp_path)
    assert "2" in model.batches_
    np.testing.assert_allclose(model.transform(X[-1:], batch=[2]), model.embedding_[-1:], atol=1e-6)


def test_a_new_sequence_joins_the_ring_that_the_old_ones_trace():
    angles = np.arange(900) / 25
    X = np.c_[np.cos(angles), np.sin(angles), np.zeros((900, 3))] + np.random.default_rng(0).normal(0, 0.15, (900, 5))
    trials = np.arange(900) // 150
    model = fitted(X[:600], known={"sequence": trials[:600]}, sequential=True).update(X[600:], sequence=trials[600:])
    radii = np.linalg.norm(model.embedding_ - model.embedding_.mean(0), axis=1)
    assert radii.min() > 0.5 * radii.mean()
    assert model.update_.is_new_region.mean() < 0.1
    np.testing.assert_allclose(model.transform(X[600:], sequence=trials[600:]), model.embedding_[600:], atol=1e-6)


@pytest.mark.parametrize("unroll", [False, True])
def test_a_sheet_that_grows_stays_flat(unroll):
    rng = np.random.default_rng(0)
    flat = rng.random((900, 2)) * [1.8, 1]
    flat = flat[np.argsort(flat[:, 0])]
    X = np.c_[flat, np.zeros((900, 3))] + rng.normal(0, 0.01, (900, 5))
    model = fitted(X[:500], unroll=unroll).update(X[500:])
    assert np.corrcoef(pdist(flat), pdist(model.embedding_))[0, 1] > 0.99
    assert model.update_.is_new_region[80:].all()


@pytest.fixture(scope="module")
def widened():
    """Two new kinds, each in columns where all earlier rows are 0. On the first axes, all their rows are equal."""
    kinds = np.r_[OLD, [3] * 30, [4] * 30]
    X = np.zeros((270, 90))
    X[:210, :70] = blobs(OLD, 70)
    X[210:240, 70:80], X[240:, 80:] = (blobs([0] * 30, 10, seed) for seed in (1, 2))
    model = fitted(sparse.csr_array(X[:210]))
    foreign = model.score_samples(X[210:])
    return model.update(sparse.csr_array(X[210:240])).update(X[240:]), X, kinds, foreign


def test_a_new_kind_may_differ_where_the_first_components_are_blind(widened, tmp_path):
    model, X, kinds, foreign = widened
    model = reloaded(model, tmp_path)
    assert purity(model.embedding_, kinds) > 0.98
    assert len(np.unique(model.embedding_, axis=0)) == len(X)
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-6)
    assert (model.score_samples(X[210:]) > foreign / 2).all()
    assert (model.inverse_transform(model.embedding_[210:]).argmax(1) == X[210:].argmax(1)).all()
    unseen = np.c_[np.zeros((9, 80)), blobs([0] * 9, 10, 3)]
    labels, confidence = model.transfer_labels(unseen, kinds)
    assert (labels == 4).all() and np.median(confidence) > 0.5
    rows = np.vstack([X, unseen])
    np.testing.assert_allclose(model.encoder_(torch.tensor(rows)), model.transform(rows), atol=1e-5)
    places = model.embedding_[::9]
    np.testing.assert_allclose(model.decoder_(torch.tensor(places)), model.inverse_transform(places), atol=1e-5)


@pytest.mark.slow
def test_a_widened_model_exports(widened, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, X, *_ = widened
    to_onnx(model, tmp_path / "map.onnx", dtype=np.float64)
    (places,) = runtime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": X})
    np.testing.assert_allclose(places, model.embedding_, atol=1e-3)


def test_old_rows_with_a_new_column_set_are_no_copies():
    X = np.c_[blobs(OLD, 70), np.zeros(210)]
    flagged = X[::7] + 20 * np.eye(71)[70]
    model = fitted(X).update(flagged)
    assert model.update_.is_new_region.all()
    np.testing.assert_allclose(model.transform(np.vstack([X, flagged])), model.embedding_, atol=1e-6)


@pytest.mark.parametrize("noise", ["auto", 0])
def test_more_wide_noise_mixes_with_the_old_and_adds_no_axes(noise):
    X = blobs(np.arange(600) % 2, 200)
    model = fitted(X[:400], noise=noise)
    n_axes = model.map_.coordinates.pca.axes.shape[1]
    assert model.update(X[400:]).map_.coordinates.pca.axes.shape[1] == n_axes
    assert (neighbors(model.embedding_, 10)[400:] >= 400).mean() < 0.5  # a third by chance


def test_twenty_small_updates_end_as_well_as_one_large_or_a_refit():
    X = load_digits().data[np.random.default_rng(0).permutation(1797)[:500]]
    large, small = fitted(X[:250]).update(X[250:]), fitted(X[:250])
    before = small.embedding_
    for lot in np.array_split(X[250:], 20):
        assert not small.update(lot).update_.needs_refit
    assert moved(before, small.embedding_) < 0.15
    assert recall(X, small.embedding_) > 0.95 * max(recall(X, own.embedding_) for own in (large, fitted(X)))


def test_only_what_is_new_counts_as_a_new_region():
    model = fitted(blobs(OLD))
    assert model.update(blobs([0] * 400, seed=1)).update_.is_new_region.mean() < 0.03
    assert model.update(blobs([1] * 20 + [5] * 8, seed=2)).update_.is_new_region.tolist() == [False] * 20 + [True] * 8
    before = model.embedding_
    assert "1 added row, 1 joined" in str(model.update(blobs([2], seed=3)).update_)
    assert model.update_.moved == pytest.approx(moved(before, model.embedding_)) and model.update_.moved < 0.01
    assert model.update(blobs([6], seed=4)).update_.is_new_region.all()


def test_a_refit_is_advised_where_it_would_keep_distances_better():
    """A map of two digits sets them farther apart than a map of ten would."""
    X, kinds = load_digits(return_X_y=True)
    X = X[np.argsort(kinds[:700] > 1, kind="stable")]
    model = fitted(X[:140]).update(X[140:])
    orders = [np.corrcoef(pdist(X), pdist(own.embedding_))[0, 1] for own in (model, fitted(X))]
    assert model.update_.needs_refit and "refit" in str(model.update_)
    assert orders[0] < 0.92 * orders[1]


def test_copies_and_wild_rows_do_no_damage():
    X = blobs(KINDS)
    added = np.vstack([X[210:], X[[0, 215]], np.full((1, 8), 1e12)])
    model = fitted(X[:210]).update(added)
    places = model.embedding_
    assert purity(places[:270], KINDS) > 0.95 and abs(places).max() < 5 * abs(places[:270]).max()
    np.testing.assert_allclose(places[270:272], places[[0, 215]], atol=1e-6)
    assert np.flatnonzero(model.update_.is_copy).tolist() == [60] and model.update_.is_new_region[-1]
    with pytest.warns(UserWarning, match="all 63 rows already"):
        model.update(added)
    np.testing.assert_allclose(model.embedding_, np.vstack([places, places[210:]]), atol=1e-6)


def test_an_update_that_fails_changes_nothing(monkeypatch):
    X = blobs(KINDS)
    model = fitted(X[:210])
    before = dict(vars(model))
    for bad, cause in [(X[210:, :5], "features"), (np.full((3, 8), np.nan), "NaN|missing")]:
        with pytest.raises(ValueError, match=cause):
            model.update(bad)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "find_prototypes", interrupt)
        model.update(X[210:])
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)
    np.testing.assert_array_equal(model.update(X[210:]).embedding_, fitted(X[:210]).update(X[210:]).embedding_)


@pytest.mark.filterwarnings("ignore:The batch '2' has little in common")
@pytest.mark.parametrize("name", ["surface", "context"])
def test_a_model_of_release_0_2_grows(name, tmp_path):
    model = Uncrumple.load(FIXTURES / f"version_2/{name}.safetensors")
    recorded = load_file(FIXTURES / "version_2/results.safetensors")
    X, before = recorded[f"{name}.X"], model.embedding_
    X = X + np.random.default_rng(0).normal(0, 0.02, X.shape) * X.std(0)
    known = {"batch": recorded[f"{name}.batch"]} if f"{name}.batch" in recorded else {}
    guesses = model.transform(X, **known)
    is_known = np.r_[[True] * len(before), ~model.update(X, **known).update_.is_new_region]
    model = reloaded(model, tmp_path)
    assert is_known[len(before) :].any()
    assert moved(np.vstack([before, guesses])[is_known], model.embedding_[is_known]) < 0.15
    np.testing.assert_allclose(model.transform(X, **known), model.embedding_[len(before) :], atol=1e-5)


def test_a_model_without_rows_says_why_it_cannot_grow():
    model = Uncrumple.load(FIXTURES / "version_1/Uncrumple.safetensors")
    with pytest.raises(ValueError, match=r"release 0\.1"):
        model.update(np.ones((5, model.n_features_in_)))


def test_joined_graphs_have_each_rows_nearest_among_those_it_had_and_those_that_found_it():
    rng = np.random.default_rng(0)
    gaps = cdist(*[rng.normal(size=(200, 4))] * 2) + np.diag([np.inf] * 200)
    is_old = rng.random(200) < 0.6

    def nearest(table):
        return Affinities(table.argsort(1)[:, :7], np.sort(table, 1)[:, :7].astype(np.float32))

    added = nearest(gaps[~is_old])
    is_known = is_old | ~is_old[:, None]
    is_known[added.neighbors, np.flatnonzero(~is_old)[:, None]] = True
    graph = joined(nearest(np.where(is_old, gaps, np.inf)[is_old]), added, is_old, 7)
    np.testing.assert_array_equal(graph.neighbors, nearest(np.where(is_known, gaps, np.inf)).neighbors)


def test_a_grown_index_files_each_row_under_its_nearest_centre():
    rng = np.random.default_rng(0)
    index = CellIndex.fit(rng.normal(size=(900, 3)).astype(np.float32), rng)[0]
    points = np.vstack([np.pad(index.points, [(0, 0), (0, 1)]), rng.normal(1, size=(600, 4))]).astype(np.float32)
    grown, order = index.grown(points, rng, 1, 15)
    assert len(grown.centres) > len(index.centres)
    np.testing.assert_array_equal(grown.points, points[order])
    cells = np.repeat(np.arange(len(grown.centres)), np.diff(grown.starts))
    np.testing.assert_array_equal(cells, cdist(grown.points, grown.centres).argmin(1))


def test_a_large_map_grows_without_coarse_levels_and_keeps_its_prototypes(monkeypatch):
    monkeypatch.setattr("uncrumple._estimators.update._LARGE", 100)
    X = blobs(KINDS)
    model = fitted(X[:210])
    before, likeness = model.embedding_, model.score_samples(X)
    model.update(X[210:])
    assert moved(before, model.embedding_) < 0.15 and purity(model.embedding_, KINDS) > 0.95
    np.testing.assert_allclose(model.score_samples(X[:240]), likeness[:240])
    assert model.score_samples(X[240:]).min() > likeness[240:].max()


@pytest.mark.parametrize(("n_old", "n_new", "width"), [(300, 300, 384), (150, 600, 100), (300, 300, 10)])
def test_a_second_topic_leaves_the_first_where_it_is_and_as_large(n_old, n_new, width):
    rng = np.random.default_rng(0)
    old, new = (12 * np.eye(width)[at] + rng.normal(size=(count, width)) for at, count in enumerate((n_old, n_new)))
    model = fitted(old).update(new)
    assert model.update_.moved < 0.1
    assert model.update_.is_new_region.all() and not model.update_.needs_refit
    assert model.embedding_[:n_old].std(0).mean() > 0.1 * model.embedding_.std(0).max()


def test_updates_from_several_threads_all_count():
    model = fitted(blobs(OLD))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(model.update, [blobs(NEW, seed=seed) for seed in (1, 2, 3)]))
    assert len(model.embedding_) == len(OLD) + 3 * len(NEW)


def test_labels_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="does not learn from y"):
        fitted(blobs(OLD), OLD, supervision=0.5).update(blobs(NEW, seed=1), NEW)
