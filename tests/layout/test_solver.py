"""Whole maps of plain data whose truth is known: nothing is erased, nothing is invented, and the picture is steady."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from benchmarks.ordinary import ordinary_table
from uncrumple import Uncrumple, datasets, metrics

pytestmark = pytest.mark.slow

DIGITS, LABELS = load_digits(return_X_y=True)


def embed(X, seed=0, **options):
    return Uncrumple(random_state=seed, **options).fit_transform(X)


def moved(before, after):
    return np.linalg.norm(after / after.std() - before / before.std()) / np.linalg.norm(before / before.std())


@pytest.fixture(scope="module")
def digit_map():
    return embed(DIGITS)


def test_another_seed_or_a_few_rows_less_give_the_same_picture(digit_map):
    assert moved(digit_map, embed(DIGITS, seed=1)) < 0.15
    kept = np.arange(len(DIGITS)) % 100 > 0
    assert moved(digit_map[kept], embed(DIGITS[kept])) < 0.25


def test_the_rows_order_does_not_matter(digit_map):
    order = np.random.default_rng(0).permutation(len(DIGITS))
    assert moved(digit_map[order], embed(DIGITS[order])) < 0.25


def test_the_digits_are_each_drawn_nearly_whole(digit_map):
    near = kneighbors_graph(digit_map, 15)
    pieces = [connected_components(near[digit == LABELS][:, digit == LABELS], directed=False)[1] for digit in range(10)]
    assert sum(np.bincount(own).max() for own in pieces) > 0.88 * len(LABELS)


def test_flat_data_is_drawn_as_it_is():
    X = np.random.default_rng(0).normal(size=(1000, 2)) * [10, 1]
    assert metrics.knn_recall(X, embed(X)) > 0.98


def test_one_straight_factor_is_drawn_straight_and_with_its_width():
    rng = np.random.default_rng(0)
    X = 0.8 * rng.normal(size=(1000, 1)) + 0.6 * rng.normal(size=(1000, 12))
    Z = embed(X)
    path = np.array([Z[rows].mean(0) for rows in np.array_split(np.argsort(X.sum(1)), 12)])
    along, across = np.linalg.svd(path - path.mean(0), compute_uv=False)
    assert across < 0.1 * along
    assert metrics.knn_recall(X, Z) > metrics.knn_recall(X, PCA(2).fit_transform(X))


def test_ten_rows_apart_from_three_large_groups_stay_apart():
    rng = np.random.default_rng(0)
    groups = np.r_[rng.integers(3, size=1500), [3] * 10]
    X = rng.normal(size=(1510, 20)) + (np.eye(20)[[0, 1, 2, 5]] * [[10], [10], [0], [8]])[groups]
    nearest = NearestNeighbors(n_neighbors=5).fit(embed(X)).kneighbors(return_distance=False)
    assert (groups[nearest[groups == 3]] == 3).mean() >= 0.8


@pytest.mark.parametrize("n_rows", [90, 1000])
def test_a_few_outliers_lie_outside_the_rest_and_leave_it_most_of_the_frame(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10))
    X[:4] *= [[8], [12], [15], [1000]]
    Z = embed(X)
    radii = np.linalg.norm(Z - np.median(Z, axis=0), axis=1)
    assert radii[:4].min() > np.quantile(radii[4:], 0.99)
    assert np.ptp(Z[4:], axis=0).max() > 0.5 * np.ptp(Z, axis=0).max()


@pytest.mark.parametrize("seed", range(12))
def test_an_ordinary_table_is_drawn_no_worse_than_by_pca(seed):
    X = ordinary_table(seed, max_rows=800, max_columns=100).points
    assert metrics.knn_recall(X, embed(X)) > 0.95 * metrics.knn_recall(X, PCA(2).fit_transform(X))


def test_the_geometry_term_keeps_a_surfaces_near_distances_in_proportion():
    X = datasets.torus(2000, noise=0.005).points
    true, near = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()

    def distortion(Z):
        return np.log(np.linalg.norm(Z[near] - Z[:, None], axis=2).mean(1) / true.mean(1)).std()

    assert distortion(embed(X)) < 0.5 * distortion(embed(X, geometry_weight=0))


def test_a_default_fit_imports_no_torch():
    program = """
import sys, uncrumple
X = uncrumple.datasets.swiss_roll(300).points
for options in ({}, {"unroll": True}):
    model = uncrumple.Uncrumple(**options).fit(X)
    model.inverse_transform(model.transform(X + 0.01))
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
