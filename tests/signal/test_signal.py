"""When wide rows become their signal, and how every other part then sees them."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from tests.signal.tables import agreement, cells, groups, logarithms, uneven, widened
from uncrumple import ManifoldDenoiser, Uncrumple, _limits, datasets, find_groups, report, tl, to_onnx

X, LABELS, CLEAN = groups()
COUNTS, TYPES, _ = cells()
KINDS = pytest.mark.parametrize(
    ("rows", "labels"), [(X, LABELS), (COUNTS, TYPES), (logarithms(COUNTS), TYPES)], ids=["uneven", "counts", "logs"]
)


def fitted(rows, **options):
    return Uncrumple(random_state=0, **options).fit(rows)


def test_uneven_noise_is_removed_and_measured():
    model = fitted(X)
    assert (model.noise_model_, model.n_signal_) == ("uneven", 3)
    wrong, wrong_in_noise = (1 - agreement(own.embedding_, LABELS) for own in (model, fitted(X, noise=0)))
    assert wrong < min(0.05, wrong_in_noise / 3)
    assert np.linalg.norm(model.denoise(X) - CLEAN) < 0.15 * np.linalg.norm(X - CLEAN)
    assert np.corrcoef(model.row_noise(X), (X - CLEAN).std(1))[0, 1] > 0.95
    assert model.noise_share_ > 0.8
    assert sum(group.separate for group in find_groups(X)) == 4
    with pytest.raises(ValueError, match="its own noise"):
        find_groups(X, model=model, noise=0)


def left_alone():
    rng = np.random.default_rng(0)
    yield np.kron(load_digits().images[:600], np.ones((2, 2))).reshape(600, -1) * rng.uniform(1, 1.01, (600, 256))
    yield rng.normal(size=(500, 200))
    yield datasets.spheres(random_state=0).points
    yield np.r_[X, 5 * rng.normal(size=(200, 200))]
    yield PCA(100, random_state=0).fit_transform(X)
    yield np.clip(3 + X, 1, 5).round()
    logs = logarithms(COUNTS).toarray()
    yield (logs - logs.mean(0)) / (logs.std(0) + 1e-9)
    yield datasets.circle(600, n_features=100, noise=0.03).points


@pytest.mark.parametrize(
    "rows", list(left_alone()), ids=["images", "noise", "spheres", "halo", "components", "ratings", "z-scores", "curve"]
)
def test_rows_that_would_not_gain_are_left_to_the_manifold(rows):
    assert ManifoldDenoiser(random_state=0).fit(rows).n_signal_ is None


def test_a_faint_signal_is_found_where_neighbours_alone_would_not_show_it():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3000)
    rows = uneven(widened(3.0 * labels[:, None], 1000, rng), rng)
    assert agreement(fitted(rows).embedding_, labels) > 0.7


def test_no_clump_is_invented():
    rng = np.random.default_rng(0)
    rows = uneven(widened(rng.normal(0, 3, (1500, 5)), 300, rng), rng)
    assert fitted(rows).n_signal_ == 5
    assert not any(group.separate for group in find_groups(rows)[1:])


def test_two_round_groups_stay_round():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500)
    rows = rng.uniform(-3, 3, (2, 300))[labels] + rng.normal(size=(1500, 300))
    spreads = np.linalg.eigvalsh(np.cov(fitted(rows).embedding_[labels == 0].T)) ** 0.5
    assert spreads[1] < 2 * spreads[0]
    assert len(find_groups(rows)) == 2


def test_outliers_and_discrete_columns_stay_as_they_are():
    rng = np.random.default_rng(0)
    rows = np.c_[X, rng.integers(1, 4, len(X))]
    rows[:3, :-1] += rng.normal(0, 20, (3, 200))
    model = fitted(rows)
    clean, radii = model.denoise(rows), np.linalg.norm(model.embedding_, axis=1)
    assert model.n_signal_
    np.testing.assert_array_equal(clean[:3], rows[:3])
    np.testing.assert_array_equal(clean[:, -1], rows[:, -1])
    assert set(np.argsort(model.score_samples(rows))[:3]) == {0, 1, 2}
    assert radii[:3].min() > np.quantile(radii, 0.9)


def test_a_rare_kind_that_the_sample_misses_is_kept(monkeypatch):
    monkeypatch.setattr(_limits, "SAMPLE_ROWS", 300)
    rng = np.random.default_rng(0)
    labels = np.r_[rng.integers(3, size=4000), [3] * 8]
    rows = widened(np.diag([10, 10, 10, 20])[labels], 200, rng) + rng.normal(size=(len(labels), 200))
    points = fitted(rows).prepare(rows)
    assert np.linalg.norm(points[labels == 3, None] - points[labels < 3], axis=2).min() > 15


@KINDS
def test_new_rows_mix_with_the_old(rows, labels):
    is_new = np.arange(len(labels)) >= len(labels) // 2
    model = fitted(rows[~is_new])
    assert agreement(np.r_[model.embedding_, model.transform(rows[is_new])], is_new) < 0.56
    assert agreement(model.update(rows[is_new]).embedding_, is_new) < 0.56
    assert model.update_.is_new_region.mean() < 0.02


@KINDS
def test_a_kind_that_the_fit_never_saw_is_told_and_then_gets_a_place(rows, labels, tmp_path):
    is_new = (np.arange(len(labels)) % 2 == 0) | (labels == 3)
    model, is_foreign = fitted(rows[~is_new]), labels[is_new] == 3
    confidence = model.transfer_labels(rows[is_new], labels[~is_new])[1]
    assert np.median(confidence[is_foreign]) < 0.1 < 0.9 < np.median(confidence[~is_foreign])
    assert roc_auc_score(is_foreign, -model.score_samples(rows[is_new])) > 0.95
    model.update(rows[is_new]).save(tmp_path / "model.safetensors")
    order = np.r_[np.flatnonzero(~is_new), np.flatnonzero(is_new)]
    assert agreement(model.embedding_, labels[order]) > 0.93
    opened = Uncrumple.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(opened.transform(rows[order]), model.embedding_, atol=1e-5)
    np.testing.assert_array_equal(opened.denoise(rows), model.denoise(rows))
    assert opened.denoising_summary_ == model.denoising_summary_


@KINDS
def test_a_row_s_place_depends_on_that_row_alone(rows, labels):
    model = fitted(rows[:500])
    places = model.transform(rows)
    np.testing.assert_allclose(places[:500], model.embedding_, atol=1e-6)
    np.testing.assert_allclose(
        np.vstack([model.transform(rows[[at]]) for at in range(495, 505)]), places[495:505], atol=1e-6
    )
    np.testing.assert_allclose(model.transform(rows.astype(np.float32)), places, atol=0.01)


@pytest.mark.slow
@KINDS
def test_onnx_gives_the_same_places(rows, labels, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    rows = rows.toarray() if sparse.issparse(rows) else rows * np.r_[30, np.ones(len(rows) - 1)][:, None]
    model = fitted(rows[:600][labels[:600] < 3]).update(rows[:600][labels[:600] == 3])
    to_onnx(model, tmp_path / "map.onnx", dtype=np.float64)
    (places,) = runtime.InferenceSession(tmp_path / "map.onnx").run(None, {"X": rows})
    np.testing.assert_allclose(places, model.transform(rows), atol=1e-3)


def test_storage_does_not_change_the_map():
    array = pytest.importorskip("dask.array")
    expected, lazy = fitted(COUNTS), array.from_array(COUNTS.toarray(), chunks=(250, -1))
    for rows in (COUNTS.toarray(), lazy):
        np.testing.assert_allclose(fitted(rows).prepare(rows), expected.prepare(COUNTS), atol=1e-3)
    np.testing.assert_allclose(expected.denoise(lazy).compute(), expected.denoise(COUNTS), atol=1e-8)


def test_sparse_rows_are_never_made_dense():
    counts = sparse.csr_array(sparse.hstack([cells(4000)[0], sparse.csr_array((4000, 40_000))]))
    fitted(COUNTS)
    tracemalloc.start()
    model = fitted(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_signal_ == 3
    assert peak < 8 * np.prod(counts.shape) / 5


def test_more_than_64_directions_are_all_kept():
    rng = np.random.default_rng(0)
    labels = rng.integers(80, size=2400)
    model = fitted(uneven(rng.normal(0, 0.8, (80, 500))[labels], rng))
    assert model.n_signal_ > 70
    assert model.map_.coordinates.pca.axes.shape[1] > 70


def test_scanpy_gets_the_signal_and_the_noise():
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(sparse.csr_matrix(COUNTS, dtype=np.float32))
    tl.uncrumple(adata, groups=True)
    assert agreement(adata.obsm["X_uncrumple_signal"], TYPES) > 0.99
    assert np.corrcoef(adata.obs["uncrumple_noise"], COUNTS.sum(axis=1) ** -0.5)[0, 1] > 0.9
    assert adata.uns["uncrumple"]["n_signal"] == 3
    assert len(adata.uns["uncrumple"]["groups"]) == 4


def test_the_report_colours_by_noise():
    model = fitted(X)
    assert "How much noise each row had" in report.build(X, model.embedding_, model=model).html
