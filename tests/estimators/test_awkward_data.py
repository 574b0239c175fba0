"""Awkward data gives a finite, sensible result, or a message that names the cause."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier

from uncrumple import MRTG, ManifoldDenoiser, Uncrumple, datasets
from uncrumple import _limits as limits
from uncrumple._arrays import pca
from uncrumple._denoise import manifold
from uncrumple._estimators import denoiser, mrtg
from uncrumple._neighbors import index

MAKERS = {
    "map": lambda **options: Uncrumple(random_state=0, **options),
    "unrolled": lambda **options: Uncrumple(unroll=True, random_state=0, **options),
    "autoencoder": lambda **options: Uncrumple(refine=False, max_steps=12, random_state=0, **options),
    "mrtg": lambda **options: MRTG(epochs=1, random_state=0, **options),
    "denoiser": lambda **options: ManifoldDenoiser(random_state=0, **options),
}
each_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


AWKWARD = {
    **{f"{n} rows": normal(n, 4) for n in range(1, 11)},
    "wide": normal(15, 300),
    "one column": normal(80, 1),
    "constant columns": np.c_[normal(80, 2), np.full((80, 9), 7.0)],
    "all the same": np.full((40, 3), 0.1),
    "all zero": np.zeros((40, 3)),
    "two values": np.repeat([[0.0, 1], [2, 3]], 50, axis=0),
    "binary": (normal(300, 6) > 0).astype(float),
    "grid": np.indices((12, 12, 2)).reshape(3, -1).T.astype(float),
    "line": np.outer(np.arange(100.0), [1, 2, 3]),
    "equidistant": np.eye(50),
    "tiny": 1e-30 * normal(80, 3),
    "huge": 1e30 * normal(80, 3),
    **{f"{d} columns": normal(100, d) for d in (index.TREE_DIMENSIONS, pca.MAX_AXES, pca.EXACT_COLUMNS)},
    **{f"{d + 1} columns": normal(100, d + 1) for d in (index.TREE_DIMENSIONS, pca.MAX_AXES, pca.EXACT_COLUMNS)},
}


@each_maker
@pytest.mark.parametrize("name", AWKWARD)
def test_finite_results(make, name):
    X, model = AWKWARD[name], make()
    if isinstance(model, Uncrumple) and len(np.unique(X, axis=0)) == 1:
        with pytest.raises(ValueError, match="at least 2 different rows"):
            model.fit(X)
        return
    result = model.fit_transform(X)
    assert len(result) == len(X)
    assert np.isfinite(result).all()
    if isinstance(model, Uncrumple):
        assert 0.2 < pdist(result).mean() / pdist(X).mean() < 2
        for values in (model.denoise(X), model.inverse_transform(result), model.score_samples(X)):
            assert np.isfinite(values).all()


@each_maker
def test_duplicates_get_equal_coordinates(make):
    result = make().fit_transform(np.tile(normal(67, 5), (5, 1))).reshape(5, 67, -1)
    assert (result == result[0]).all()


@pytest.mark.parametrize("unroll", [False, True])
def test_clusters_very_far_apart_stay_apart(unroll):
    labels = np.arange(300) % 3
    Z = Uncrumple(unroll=unroll, random_state=0).fit_transform(normal(300, 5) + 1e7 * np.eye(5)[labels])
    assert KNeighborsClassifier().fit(Z[:150], labels[:150]).score(Z[150:], labels[150:]) == 1


def test_a_scan_far_from_the_origin_is_denoised_as_one_near_it():
    X = datasets.sphere(800).points
    near, far = (ManifoldDenoiser(random_state=0).fit_transform(X + shift) - shift for shift in (0, 5e6))
    np.testing.assert_allclose(far, near, atol=1e-5)


@pytest.mark.parametrize("n", [299, 300, 301])
@pytest.mark.parametrize(
    ("make", "module", "name"),
    [
        (MAKERS["map"], limits, "SAMPLE_ROWS"),
        (MAKERS["mrtg"], mrtg, "TRAINING_ROWS"),
        (MAKERS["denoiser"], pca, "PCA_ROWS"),
        (MAKERS["denoiser"], manifold, "SURVEY_ROWS"),
    ],
)
def test_each_side_of_the_row_thresholds(make, module, name, n, monkeypatch):
    monkeypatch.setattr(module, name, 300)
    X = datasets.circle(n).points
    result = make().fit_transform(X)
    assert result.shape == (n, 2)
    assert np.corrcoef(pdist(result), pdist(X))[0, 1] > (0.3 if module is mrtg else 0.9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_components": 2.0}, "n_components"),
        ({"n_neighbors": 7.5}, "n_neighbors"),
        ({"homology_dim": 1.0}, "homology_dim"),
        ({"batch_size": 1e2}, "batch_size"),
        ({"locality": 2}, "locality"),
        ({"noise": -1}, "noise"),
        ({"topology_weight": np.nan}, "topology_weight"),
        ({"intrinsic_dim": 9}, "intrinsic_dim"),
        ({"preprocess": ["standardise"]}, "preprocess"),
        ({"preprocess": ["standardize", "impute"]}, "in that order"),
        ({"preprocess": ["log_normalize"]}, "negative"),
        ({"device": "abacus"}, "device"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        MAKERS["map"](**options).fit(normal(30, 3))


@each_maker
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.broadcast_to(np.float32(0), (10**9, 3)), "limit is 500,000,000"),
        (sparse.csr_array((3, 10**7)), "limit is 1,000,000"),
        (np.array([[1, np.inf], [2, 3]]), "NaN or infinite"),
        (np.array([[1e300, 0], [2, -1e300]]), "too large"),
    ],
)
def test_bad_input_is_refused(make, X, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(X)


def test_a_streamed_array_past_the_denoisers_budget_is_sampled(monkeypatch):
    import dask.array

    monkeypatch.setattr(denoiser, "STREAMED_CELLS", 1)
    X = dask.array.from_array(datasets.circle(12_000).points, chunks=5000)
    assert ManifoldDenoiser(random_state=0).fit(X).noise_ == pytest.approx(0.05, rel=0.25)


@each_maker
def test_transform_from_several_threads_at_once(make):
    model, X = make().fit(datasets.torus(400).points), datasets.torus(9000, random_state=1).points
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.transform, [X] * 6))
    np.testing.assert_array_equal(results, [model.transform(X)] * 6)
