"""Floors under the default map's quality, on small data."""

import numpy as np
import pytest
from ripser import ripser
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from uncrumple import Uncrumple, datasets, metrics

pytestmark = pytest.mark.slow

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
    assert metrics.knn_recall(DIGITS, digit_maps[1]) > 0.97 * metrics.knn_recall(DIGITS, local)
    assert order_kept(DIGITS, digit_maps[1]) > 0.95 * order_kept(DIGITS, linear)


def test_locality_trades_distances_for_neighbours(digit_maps):
    assert (np.diff([metrics.knn_recall(DIGITS, Z) for Z in digit_maps]) > 0).all()
    assert trustworthiness(DIGITS, digit_maps[0]) < min(trustworthiness(DIGITS, Z) for Z in digit_maps[1:])
    assert (np.diff([order_kept(DIGITS, Z) for Z in digit_maps]) < 0).all()


@pytest.fixture(scope="module")
def roll_scores():
    X = datasets.swiss_roll().points
    return metrics.evaluate(X, embed(X))


def test_the_rolled_up_roll_beats_the_papers_table(roll_scores):
    assert roll_scores["knn"] > 0.65 and roll_scores["trust"] > 0.898 and roll_scores["spearman"] > 0.76
    assert roll_scores["kl_0.1"] < 0.0219 and roll_scores["rmse"] < 0.255


def test_the_rolled_up_roll_has_as_few_false_neighbours_as_a_network_leaves(roll_scores):
    assert roll_scores["trust"] > 0.97


def test_a_loop_under_noise_is_open_thanks_to_denoising():
    X = datasets.circle(1000, n_features=50, noise=0.25).points
    first, second = two_longest_loops(embed(X))
    assert first > 0.5 and second < 0.06
    assert two_longest_loops(embed(X, noise=0))[0] < first - 0.15


def test_a_blob_gets_no_loop():
    assert two_longest_loops(embed(np.random.default_rng(0).normal(size=(800, 10))))[0] < 0.12


def test_a_noisy_roll_comes_out_flat_with_its_hole_for_new_points_too():
    roll = datasets.swiss_roll(4500, noise=0.03)
    model = Uncrumple(unroll=True, random_state=0).fit(roll.points[:4000])
    assert order_kept(roll.flat, model.embedding_) > 0.98
    assert order_kept(roll.flat[4000:], model.transform(roll.points[4000:])) > 0.97
    assert two_longest_loops(model.embedding_)[0] > 0.6 * two_longest_loops(roll.flat)[0]


def test_separate_rolls_are_each_unrolled_and_stay_apart():
    roll = datasets.swiss_roll(1500, noise=0.01)
    Z = embed(np.vstack([roll.points, roll.points + np.array([3, 0, 0])]), unroll=True)
    assert min(order_kept(roll.flat, half) for half in np.split(Z, 2)) > 0.95
    nearest = NearestNeighbors(n_neighbors=1).fit(Z).kneighbors(return_distance=False)[:, 0]
    assert ((nearest < 1500) == (np.arange(3000) < 1500)).mean() > 0.999


def test_the_solver_keeps_more_neighbours_than_the_autoencoder(digit_maps):
    plain = embed(DIGITS, refine=False, max_steps=300)
    assert metrics.knn_recall(DIGITS, digit_maps[1]) > metrics.knn_recall(DIGITS, plain) + 0.01


def test_a_wide_map_clusters():
    found = HDBSCAN(min_cluster_size=15, copy=True).fit_predict(embed(DIGITS, n_components=10))
    assert adjusted_rand_score(load_digits().target[:700], found) > 0.75


def test_a_small_population_is_one_small_spot():
    X, groups = make_blobs([700, 400, 20], 30, cluster_std=[1, 1, 1.5], center_box=(-2, 2), random_state=0)
    Z = embed(X)
    # Noise has put one of the twenty nearer to another group than to its own.
    is_member = (groups == 2) & (groups[NearestNeighbors(n_neighbors=5).fit(X).kneighbors()[1]] == 2).any(1)
    assert is_member.sum() >= 18
    assert Z[is_member].std(0).max() < 0.5 * Z[groups == 0].std(0).min()
    nearest = NearestNeighbors(n_neighbors=5).fit(Z).kneighbors(return_distance=False)
    assert (groups[nearest[is_member]] == 2).mean() > 0.95


def test_noise_that_is_left_does_not_blur_surfaces():
    centres = np.random.default_rng(0).normal(0, 0.5, (8, 50))
    X = np.vstack([datasets.torus(1000, n_features=50, random_state=i).points + centres[i] for i in range(8)])
    assert metrics.knn_recall(X, embed(X, noise=0)) > 0.58


def test_a_closed_surface_stays_whole_unless_locality_is_1():
    X = datasets.sphere(1500, noise=0.005).points
    near = NearestNeighbors(n_neighbors=5).fit(X).kneighbors(return_distance=False)

    def longest_edge(Z):
        return np.linalg.norm(Z[near] - Z[:, None], axis=2).max()

    whole, torn = (embed(X, locality=locality) for locality in (0.5, 1))
    assert longest_edge(whole) < 2 * longest_edge(X) < longest_edge(torn)
    assert metrics.knn_recall(X, torn) > metrics.knn_recall(X, whole) + 0.1


def test_a_far_outlier_is_drawn_outside_the_rest_but_no_farther_than_it_is():
    X = np.vstack([DIGITS[:400], DIGITS.mean(0) + 5 * (DIGITS[400] - DIGITS.mean(0))])
    in_map, in_data = (np.linalg.norm(rows - rows.mean(0), axis=1) for rows in (embed(X), X))
    assert in_map[-1] > 1.2 * in_map[:-1].max()
    assert in_map[-1] / np.median(in_map) < in_data[-1] / np.median(in_data)


def test_groups_inside_a_shell_are_drawn_inside_it():
    spheres = datasets.spheres(900)
    radii = np.linalg.norm(embed(spheres.points), axis=1)
    is_shell = spheres.labels == spheres.labels.max()
    assert np.median(radii[is_shell]) > 1.3 * np.median(radii[~is_shell])
    assert radii[~is_shell].max() < np.quantile(radii[is_shell], 0.8)


def oval_and_bystanders(arc):
    """120 rows along `arc` of an oval, then 40 that are just above its middle."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, arc, 120, endpoint=False)
    X = rng.normal(0, 0.01, (160, 10))
    X[:120, :2] += np.c_[1.6 * np.cos(angles), np.sin(angles)]
    X[120:] = rng.normal(0, 0.1, (40, 10)) + 0.9 * np.eye(10)[2]
    return X


@pytest.mark.parametrize("arc", [2 * np.pi, 1.2 * np.pi], ids=["loop", "no loop"])
def test_training_rounds_a_rough_loop_and_pushes_other_rows_out_of_it(arc):
    def roundness_and_clearance(degree):
        rough = {"noise": 0, "intrinsic_dim": 8}
        Z = embed(
            oval_and_bystanders(arc), homology_dim=degree, topology_weight=4, refine=False, max_steps=300, **rough
        )
        Z = Z - Z[:120].mean(0)
        widths = np.linalg.svd(Z[:120], compute_uv=False)
        radii = np.linalg.norm(Z, axis=1)
        return np.array([widths[1] / widths[0], radii[120:].mean() / radii[:120].mean()])

    gains = roundness_and_clearance(1) - roundness_and_clearance(0)
    if arc == 2 * np.pi:
        assert (gains > [0.08, 0.2]).all()
    else:
        assert not gains.any()


def test_the_solver_keeps_a_rough_oval_open_and_does_not_make_it_a_circle():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1200)
    X = rng.normal(size=(1200, 12)) * np.geomspace(0.3, 0.1, 12)
    X[:, :2] += np.c_[2.5 * np.cos(angles), 1.2 * np.sin(angles)]
    Z = embed(X, noise=0)
    long, short = np.linalg.svd(Z - Z.mean(0), compute_uv=False)
    assert 0.4 < short / long < 0.7
    assert two_longest_loops(Z)[0] > two_longest_loops(X[:, :2])[0]
