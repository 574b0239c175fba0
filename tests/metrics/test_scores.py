"""The scores against scikit-learn, scipy and their formulas on whole distance matrices."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.preprocessing import normalize

from uncrumple import _limits as limits
from uncrumple import metrics
from uncrumple.metrics import _comparison


def cloud_and_map(n_rows, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * np.linspace(3, 1, n_columns)
    return X, np.tanh(X[:, :2] / 3) + rng.normal(0, 0.1, (n_rows, 2))


def by_the_formulas(X, Z):
    a, b = cdist(X, X), cdist(Z, Z)
    near_a, near_b = a.argsort(1)[:, 1:], b.argsort(1)[:, 1:]
    sizes = range(10, 101, 10)

    def kl(sigma):
        p, q = (np.exp(-((d / d.max()) ** 2) / sigma).sum(1) for d in (a, b))
        return np.sum(p / p.sum() * np.log(p / p.sum() * q.sum() / q))

    shared = [len(set(i[:k]) & set(j[:k])) / k for k in sizes for i, j in zip(near_a, near_b, strict=True)]
    return {
        "kl_0.1": kl(0.1),
        "knn": np.mean(shared),
        "trust": np.mean([manifold.trustworthiness(X, Z, n_neighbors=k) for k in sizes]),
        "kl_100": kl(100),
        "rmse": np.sqrt(np.mean((a - b) ** 2)),
        "spearman": spearmanr(pdist(X), pdist(Z))[0],
        "continuity": np.mean([manifold.trustworthiness(Z, X, n_neighbors=k) for k in sizes]),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_columns"), [(201, 3), (250, 300), (800, 6)])
def test_scores_equal_their_formulas(n_rows, n_columns):
    X, Z = cloud_and_map(n_rows, n_columns, seed=n_rows)
    assert metrics.evaluate(X, Z) == pytest.approx(by_the_formulas(X, Z), rel=2e-5, abs=0)


def test_each_function_gives_its_entry_of_evaluate():
    X, Z = cloud_and_map(300)
    scores = metrics.evaluate(X, Z)
    assert scores == {
        "kl_0.1": metrics.density_kl(X, Z),
        "knn": metrics.knn_recall(X, Z),
        "trust": metrics.trustworthiness(X, Z),
        "kl_100": metrics.density_kl(X, Z, sigma=100),
        "rmse": metrics.distance_rmse(X, Z),
        "spearman": metrics.distance_spearman(X, Z),
        "continuity": metrics.continuity(X, Z),
    }
    assert metrics.map_quality(X, Z) == (scores["knn"] + scores["spearman"]) / 2


@pytest.mark.parametrize("k", [1, 7, 19])
def test_one_size_of_neighbourhood_equals_scikit_learn(k):
    X, Z = cloud_and_map(40)
    assert metrics.trustworthiness(X, Z, n_neighbors=k) == pytest.approx(manifold.trustworthiness(X, Z, n_neighbors=k))


@pytest.mark.slow
def test_samples_estimate_the_exact_scores_and_repeat(monkeypatch):
    X, Z = cloud_and_map(2500)
    exact = metrics.evaluate(X, Z)
    monkeypatch.setattr(_comparison, "EXACT_ROWS", 2499)
    sampled = metrics.evaluate(X, Z)
    assert sampled != exact
    assert sampled == pytest.approx(exact, rel=0.2)
    assert sampled == metrics.evaluate(X, Z) != metrics.evaluate(X, Z, random_state=1)


@pytest.mark.parametrize(("n_rows", "n_faithful"), [(10_000, 1000), (30_000, 1500)])
def test_a_sample_does_not_follow_the_shuffle_that_made_the_data(n_rows, n_faithful):
    X, _ = cloud_and_map(n_rows, 2)
    faithful = np.random.default_rng(0).permutation(len(X))[:n_faithful]
    Z = np.random.default_rng(1).normal(size=X.shape)
    Z[faithful] = X[faithful]
    assert abs(metrics.distance_spearman(X, Z)) < 0.15


@pytest.mark.parametrize("seed", [None, -1, 0.5, np.random.default_rng(0), np.random.RandomState(0)])
@pytest.mark.parametrize("judge", [metrics.evaluate, metrics.distance_spearman, metrics.diagnose])
def test_a_seed_that_cannot_repeat_is_refused(judge, seed):
    with pytest.raises(ValueError, match="random_state must be a whole number"):
        judge(*cloud_and_map(50), random_state=seed)


class OnDisk:
    """Gives runs of rows, as HDF5 does, and notes the longest."""

    def __init__(self, rows):
        self.rows, self.shape, self.chunks, self.longest = rows, rows.shape, (25, rows.shape[1]), 0

    dtype = np.dtype(float)

    def __getitem__(self, run):
        self.longest = max(self.longest, run.stop - run.start)
        return self.rows[run]


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix, pd.DataFrame, OnDisk])
def test_rows_that_are_searched_a_run_at_a_time_score_as_the_whole(monkeypatch, form):
    X, Z = cloud_and_map(300)
    whole = metrics.evaluate(X, Z)
    for name, limit in {"WHOLE_ROWS": 70, "TILE_CELLS": 300 * 41, "HELD_CELLS": 600, "CHUNK_BYTES": 4800}.items():
        monkeypatch.setattr(limits, name, limit)
    monkeypatch.setattr(limits, "memory_size", lambda: 0)
    table = form(X)
    assert metrics.evaluate(table, Z) == pytest.approx(whole, rel=1e-6)
    assert form is not OnDisk or table.longest == 100


def test_sampled_rows_are_compared_with_all_rows():
    X, Z = cloud_and_map(25_000)
    some = np.random.default_rng(5).choice(len(X), 1000, replace=False)
    near = [KDTree(points).query(points[some], 51)[1][:, 1:] for points in (X, Z)]
    kept = np.mean([np.isin(a, b).mean() for a, b in zip(*near, strict=True)])
    assert metrics.knn_recall(X, Z, n_neighbors=50) == pytest.approx(kept, rel=0.12)


def test_sparse_rows_score_as_dense_ones_without_being_filled_in():
    X, Z = cloud_and_map(300)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 200_000))])
    tracemalloc.start()
    scores = metrics.evaluate(wide, Z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores == pytest.approx(metrics.evaluate(X, Z))
    assert peak < 300 * 200_000 * 8 / 10


def test_cosine_judges_directions():
    X, Z = cloud_and_map(100)
    lengths = np.random.default_rng(0).uniform(1, 50, (100, 1))
    assert metrics.evaluate(X * lengths, Z, metric="cosine") == pytest.approx(metrics.evaluate(normalize(X), Z))


def test_a_far_origin_changes_nothing():
    X, Z = cloud_and_map(200)
    assert metrics.evaluate(X + 5e6, Z - 5e6) == pytest.approx(metrics.evaluate(X, Z), rel=1e-5)


def test_a_copy_is_perfect_despite_ties_and_duplicates():
    X = np.random.default_rng(0).integers(0, 5, (300, 2))
    best = {"knn": 1, "trust": 1, "continuity": 1, "spearman": 1, "kl_0.1": 0, "kl_100": 0, "rmse": 0}
    assert metrics.evaluate(X, X[:, ::-1]) == pytest.approx(best)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 10])
def test_tiny_and_constant_inputs_score_finitely(n_rows):
    X, Z = cloud_and_map(n_rows)
    for data, image in ((X, Z), (X, 0 * Z), (0 * X, Z), (0 * X, 0 * Z)):
        assert np.isfinite([*metrics.evaluate(data, image).values(), metrics.map_quality(data, image)]).all()


def test_a_collapsed_map_scores_below_a_poor_one():
    X, Z = cloud_and_map(1000)
    assert metrics.map_quality(X, 0 * Z) < 0.05 < metrics.map_quality(X, Z)


def test_mistakes_are_named():
    X, Z = cloud_and_map(20)
    with pytest.raises(ValueError, match="20 rows and Z has 19"):
        metrics.evaluate(X, Z[1:])
    with pytest.raises(ValueError, match="Z must have one row per point"):
        metrics.evaluate(X, Z[:, 0])
    with pytest.raises(ValueError, match="Z contains NaN"):
        metrics.evaluate(X, Z * np.nan)
    with pytest.raises(ValueError, match="metric must be"):
        metrics.evaluate(X, Z, metric="manhatan")
    with pytest.raises(ValueError, match="zero"):
        metrics.evaluate(0 * X, Z, metric="cosine")
    with pytest.raises(ValueError, match="n_neighbors"):
        metrics.knn_recall(X, Z, n_neighbors=10)
    with pytest.raises(ValueError, match="sigma"):
        metrics.density_kl(X, Z, sigma=0)
