"""The map is a dependable function of each row."""

import random
import subprocess
import sys
from contextlib import contextmanager

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_info, threadpool_limits

from uncrumple import MRTG, ManifoldDenoiser, Uncrumple, datasets
from uncrumple._arrays.tensors import plain_torch, resolve_device
from uncrumple.metrics import distance_spearman

pytestmark = pytest.mark.slow

DIGITS, LABELS = load_digits(return_X_y=True)
SEEN, UNSEEN = DIGITS[:900], DIGITS[900:1200]


def quick(**options):
    return Uncrumple(**{"random_state": 0} | options)


@pytest.fixture(scope="module")
def model():
    return Uncrumple(random_state=0).fit(SEEN)


def test_embedding_is_transform_and_is_in_the_datas_units(model):
    np.testing.assert_array_equal(model.transform(SEEN), model.embedding_)
    assert pdist(model.embedding_).mean() == pytest.approx(pdist(SEEN).mean(), rel=0.2)


@pytest.mark.parametrize("method", ["transform", "denoise", "score_samples"])
def test_each_row_is_treated_on_its_own(model, method):
    apply = getattr(model, method)
    np.testing.assert_allclose(np.concatenate([apply(row[None]) for row in UNSEEN[:10]]), apply(UNSEEN)[:10], atol=1e-8)


def test_the_torch_modules_work_alone(model):
    z = model.encoder_(torch.tensor(UNSEEN, dtype=torch.float32))
    np.testing.assert_allclose(z, model.transform(UNSEEN), atol=1e-7)
    np.testing.assert_allclose(model.decoder_(z), model.inverse_transform(z), atol=1e-9)


def test_unseen_rows_land_among_their_kind(model):
    voter = KNeighborsClassifier().fit(model.embedding_, LABELS[:900])
    assert voter.score(model.transform(UNSEEN), LABELS[900:1200]) > 0.85


def test_the_decoder_beats_pcas(model):
    ours, linear = (
        np.linalg.norm(m.inverse_transform(m.transform(UNSEEN)) - UNSEEN) for m in (model, PCA(2).fit(SEEN))
    )
    assert ours < 0.85 * linear


def test_score_samples_flags_foreign_rows(model):
    scores = model.score_samples(np.vstack([UNSEEN, np.random.default_rng(0).permuted(UNSEEN, axis=0)]))
    assert roc_auc_score(np.arange(600) < 300, scores) > 0.98


def test_the_solvers_history_shows_the_order_that_it_reached(model):
    assert 1 - model.history_["distances"][-1] == pytest.approx(distance_spearman(SEEN, model.embedding_), abs=0.03)


def test_the_autoencoders_history_has_every_term():
    model = quick(refine=False, max_steps=100).fit(SEEN)
    assert set(model.history_) == {"step", "distances", "neighbours", "topology", "geometry", "decoding"}
    assert {values.shape for values in model.history_.values()} == {(100,)}
    assert model.history_["decoding"][-1] < model.history_["decoding"][0]


def test_a_seed_repeats_exactly_on_any_number_of_threads():
    first, second, other = (quick(**o).fit_transform(SEEN) for o in ({"n_jobs": 1}, {"n_jobs": 2}, {"random_state": 1}))
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, other)


def test_units_offsets_and_a_wild_row_change_nothing_that_matters():
    X = datasets.torus(500).points
    plain = pdist(quick().fit_transform(X))
    np.testing.assert_allclose(pdist(quick().fit_transform(1e-3 * X + 5e6)), 1e-3 * plain, atol=1e-4)
    wild = quick().fit_transform(np.vstack([X, 1e6 * X[:1]]))
    np.testing.assert_allclose(pdist(wild[:-1]), plain, atol=1e-3)
    assert 1 < np.linalg.norm(wild[-1]) / np.linalg.norm(wild[:-1], axis=1).max() <= 1.5


def test_more_components_keep_more():
    maps = [quick(n_components=d, refine=False).fit_transform(SEEN[:400]) for d in (1, 3, 10)]
    assert [Z.shape[1] for Z in maps] == [1, 3, 10]
    one, three, ten = (trustworthiness(SEEN[:400], Z) for Z in maps)
    assert 0.7 < one < three < ten


def test_cosine_ignores_lengths_and_lives_on_the_sphere():
    model = quick(metric="cosine").fit(SEEN[:300])
    np.testing.assert_allclose(model.transform(UNSEEN * np.arange(1, 301)[:, None]), model.transform(UNSEEN), atol=1e-9)
    np.testing.assert_allclose(model.prepare(UNSEEN), normalize(UNSEEN))
    for rows in (model.denoise(UNSEEN), model.inverse_transform(model.embedding_)):
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1)
    with pytest.raises(ValueError, match="each row is zero"):
        model.transform(np.zeros((1, 64)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_preprocessing_follows_its_formulas(container):
    raw = SEEN[:200].copy()
    raw[3, 20], raw[4, 21] = np.nan, np.inf
    model = quick(preprocess=["impute", "log_normalize", "standardize"]).fit(container(raw))
    known = np.where(np.isfinite(raw), raw, np.nan)
    counts = np.where(np.isnan(known), np.nanmean(known, axis=0), known)
    logs = np.log1p(counts / counts.sum(1, keepdims=True) * np.median(counts.sum(1)))
    np.testing.assert_allclose(model.prepare(raw), logs / np.where(logs.std(0), logs.std(0), 1))


def test_standardized_rows_come_back_in_their_own_units():
    units = np.array([1e-3, 1, 1e4])
    X = datasets.sphere(600, noise=0.02).points * units
    model = quick(preprocess=["standardize"]).fit(X)
    assert np.abs(np.linalg.norm(model.denoise(X) / units, axis=1) - 1).mean() < 0.01


def test_degree_two_trains():
    maps = [
        quick(homology_dim=degree, refine=False, max_steps=8).fit_transform(datasets.sphere(200).points)
        for degree in (1, 2)
    ]
    assert np.isfinite(maps).all()
    assert not np.allclose(*maps)


@pytest.mark.parametrize(
    "estimator", [quick(random_state=None), quick(refine=False, max_steps=8), MRTG(epochs=1), ManifoldDenoiser()]
)
def test_fitting_changes_no_global_state_and_no_input(estimator):
    def state():
        generators = random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002
        return generators, torch.get_num_threads(), torch.is_grad_enabled(), threadpool_info(), np.geterr()

    X = datasets.torus(300).points
    untouched, threads = X.copy(), torch.get_num_threads()
    with threadpool_limits(2), torch.no_grad():
        torch.set_num_threads(2)
        before = state()
        estimator.fit(X).transform(X)
        after = state()
        torch.set_num_threads(threads)
    assert after == before
    np.testing.assert_array_equal(X, untouched)


def test_importing_the_package_loads_nothing_heavy():
    probe = "import sys, uncrumple; sys.exit(len({'torch', 'numba', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_fitted_on_a_gpu_is_as_good_and_lives_on_the_cpu():
    on_cpu, on_gpu = (quick(device=device).fit(SEEN) for device in ("cpu", "cuda"))
    assert {parameter.device.type for parameter in on_gpu.encoder_.parameters()} == {"cpu"}
    assert trustworthiness(SEEN, on_gpu.embedding_) > trustworthiness(SEEN, on_cpu.embedding_) - 0.02


@pytest.mark.parametrize("estimator", [quick(), MRTG(epochs=1, random_state=0), ManifoldDenoiser()])
def test_a_refit_that_is_interrupted_leaves_the_earlier_model_whole(estimator, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    X = datasets.torus(200).points
    before = estimator.fit(X).transform(X)
    with monkeypatch.context() as patch:
        patch.setattr("uncrumple.nn._loop.Adam.step", interrupt)
        patch.setattr("uncrumple._denoise.manifold.Manifold.fitted_attributes", interrupt)
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(100 * SEEN[:100])
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(np.full((20, 5), np.nan))
    np.testing.assert_array_equal(estimator.transform(X), before)


def test_a_refit_replaces_the_torch_modules():
    model = quick().fit(SEEN[:100])
    first = model.encoder_
    np.testing.assert_allclose(model.fit(UNSEEN).encoder_(torch.tensor(UNSEEN)), model.embedding_, atol=1e-6)
    assert model.encoder_ is not first


@contextmanager
def rough_products():
    """As scvi-tools advises. The setting must be off in the torch path, and as it was afterwards."""
    torch.set_float32_matmul_precision("medium")
    try:
        with plain_torch():
            assert torch.get_float32_matmul_precision() == "highest"
            assert not torch.backends.cuda.matmul.allow_tf32
        yield
        assert torch.get_float32_matmul_precision() == "medium"
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


AMBIENT = {
    "TF32 and bfloat16": rough_products,
    "autocast": lambda: torch.autocast("cpu"),
    "inference mode": torch.inference_mode,
    "default device": lambda: torch.device("meta"),
}


@pytest.mark.parametrize("ambient", AMBIENT.values(), ids=AMBIENT)
@pytest.mark.parametrize("estimator", [quick(), quick(refine=False, max_steps=8), MRTG(epochs=1, random_state=0)])
def test_torchs_ambient_settings_change_nothing(estimator, ambient):
    X = datasets.torus(100).points
    plain = estimator.fit_transform(X)
    with ambient():
        np.testing.assert_array_equal(estimator.fit(X).transform(X), plain)
        module = estimator.encoder_
    np.testing.assert_allclose(module(torch.tensor(X)), plain, atol=1e-7)


def test_data_frames_of_every_kind_give_the_arrays_map():
    table = pd.DataFrame(datasets.torus(100).points, columns=["chunks", "dtype", "to_memory"])
    plain = quick().fit_transform(table.to_numpy())
    for frame in (table, dask.dataframe.from_pandas(table, npartitions=3)):
        model = quick().fit(frame)
        np.testing.assert_allclose(np.asarray(model.transform(frame)), plain, atol=1e-6)
        assert list(model.feature_names_in_) == list(table.columns)


def test_masked_values_are_missing():
    with pytest.raises(ValueError, match="NaN"):
        quick().fit(np.ma.masked_equal(SEEN[:50], 16))


def test_auto_is_the_cpu_even_beside_a_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert resolve_device("auto").type == "cpu"


@pytest.mark.parametrize("option", [{"max_steps": 5}, {"batch_size": 8}, {"decoder_weight": 0}, {"homology_dim": 2}])
def test_an_option_of_the_autoencoder_alone_is_not_ignored_in_silence(option):
    with pytest.warns(UserWarning, match=f"uses {next(iter(option))}.*refine=False") as caught:
        Z = quick(**option).fit(SEEN[:60]).embedding_
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(Z, quick().fit_transform(SEEN[:60]))
