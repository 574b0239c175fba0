"""Floors under the default map's quality, on small data."""

import numpy as np
import pytest
from ripser import ripser
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import NearestNeighbors

from uncrumple import Uncrumple, datasets, metrics

DIGITS = load_digits().data[:700]


def embed(X, **options):
    return Uncrumple(random_state=0, **options).fit_transform(X)


def order_kept(X, Z):
    return spearmanr(pdist(X[:500]), pdist(Z[:500])).statistic


def two_longest_loops(Z):
    lifetimes = np.diff(ripser(Z[:300])["dgms"][1]).ravel() / pdist(Z[:300]).max()
    return np.sort(np.r_[lifetimes, 0, 0])[::-1][:2]


@pytest.fixture(scope="module")
def digit_maps():
    return [embed(DIGITS, locality=locality) for locality in (0, 0.5, 1)]


def test_one_map_has_tsnes_neighbours_and_pcas_distances(digit_maps):
    local, linear = TSNE(random_state=0).fit_transform(DIGITS), PCA(2).fit_transform(DIGITS)
    assert metrics.knn_recall(DIGITS, digit_maps[1]) > 0.92 * metrics.knn_recall(DIGITS, local)
    assert order_kept(DIGITS, digit_maps[1]) > 0.95 * order_kept(DIGITS, linear)


def test_locality_trades_distances_for_neighbours(digit_maps):
    assert (np.diff([trustworthiness(DIGITS, Z) for Z in digit_maps]) > 0).all()
    assert (np.diff([order_kept(DIGITS, Z) for Z in digit_maps]) < 0).all()


def test_the_rolled_up_roll_beats_the_papers_table():
    X = datasets.swiss_roll().points
    scores = metrics.evaluate(X, embed(X))
    assert scores["knn"] > 0.65 and scores["trust"] > 0.97 and scores["spearman"] > 0.76
    assert scores["kl_0.1"] < 0.0219 and scores["rmse"] < 0.255


def test_a_loop_under_noise_is_open_thanks_to_denoising():
    X = datasets.circle(1000, n_features=50, noise=0.25).points
    first, second = two_longest_loops(embed(X, max_steps=300))
    assert first > 0.5 and second < 0.06
    assert two_longest_loops(embed(X, max_steps=300, noise=0))[0] < first - 0.15


def test_a_blob_gets_no_loop():
    assert two_longest_loops(embed(np.random.default_rng(0).normal(size=(800, 10))))[0] < 0.12


def test_a_noisy_roll_comes_out_flat_with_its_hole_for_new_points_too():
    roll = datasets.swiss_roll(4500, noise=0.03)
    model = Uncrumple(unroll=True, max_steps=600, random_state=0).fit(roll.points[:4000])
    assert order_kept(roll.flat, model.embedding_) > 0.98
    assert order_kept(roll.flat[4000:], model.transform(roll.points[4000:])) > 0.97
    assert two_longest_loops(model.embedding_)[0] > 0.6 * two_longest_loops(roll.flat)[0]


def test_separate_rolls_are_each_unrolled_and_stay_apart():
    roll = datasets.swiss_roll(1500, noise=0.01)
    Z = embed(np.vstack([roll.points, roll.points + np.array([3, 0, 0])]), unroll=True, max_steps=600)
    assert min(order_kept(roll.flat, half) for half in np.split(Z, 2)) > 0.95
    nearest = NearestNeighbors(n_neighbors=1).fit(Z).kneighbors(return_distance=False)[:, 0]
    assert ((nearest < 1500) == (np.arange(3000) < 1500)).mean() > 0.999
