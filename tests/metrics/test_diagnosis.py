"""Cases whose answer is known, at several sizes, noise levels and seeds."""

import dataclasses
import json
import re

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from uncrumple import datasets, diagnose, metrics
from uncrumple.metrics import _diagnosis

pytestmark = pytest.mark.slow

SOUND = "No part of the map has a tear, an overlap, a false gap or a false loop."


@dataclasses.dataclass
class Draws:
    n: int
    noise: float
    n_columns: int
    seed: int

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.along = self.rng.random(self.n)
        self.blob = self.rng.normal(size=(self.n, 2))

    def data(self, shape):
        frame = np.linalg.qr(self.rng.normal(size=(self.n_columns, 2)))[0]
        return shape @ frame.T + self.rng.normal(0, self.noise, (self.n, self.n_columns))

    def arc(self, share):
        return np.column_stack([np.cos(2 * np.pi * share * self.along), np.sin(2 * np.pi * share * self.along)])


@pytest.fixture(params=[(400, 0.0, 2, 0), (600, 0.04, 3, 1), (700, 0.08, 12, 2)], ids=str)
def draws(request):
    return Draws(*request.param)


def statuses(findings):
    return sorted((finding.found_in, finding.status) for finding in findings)


def test_a_circle_cut_open_is_lost_and_the_tear_is_located(draws):
    found = diagnose(draws.data(draws.arc(1)), draws.arc(0.8))
    assert statuses(found.loops) == [("data", "lost")]
    (loop,), from_cut = found.loops, np.minimum(draws.along, 1 - draws.along)
    assert np.median(from_cut[loop.break_rows]) < 0.03
    assert np.median(from_cut[found.on_tear]) < 0.03
    assert np.median(np.ptp(draws.along[found.tears], axis=1)) > 0.9
    assert np.histogram(draws.along[loop.path], 8, (0, 1))[0].all()
    assert "cuts open" in str(found)


def test_an_arc_bent_shut_is_invented(draws):
    found = diagnose(draws.data(draws.arc(0.8)), draws.arc(1))
    assert statuses(found.loops) == [("map", "invented")]
    assert np.median(np.minimum(draws.along, 1 - draws.along)[found.loops[0].break_rows]) < 0.03
    assert "invented" in str(found)


def test_a_whole_circle_is_kept(draws):
    found = diagnose(draws.data(draws.arc(1)), draws.arc(1))
    assert statuses(found.loops) == [("data", "kept"), ("map", "kept")]


def test_a_blob_split_in_two_has_a_false_gap(draws):
    side = draws.blob[:, 0] > 0
    found = diagnose(draws.data(draws.blob), draws.blob + np.outer(side, [2, 0]))
    assert statuses(found.gaps) == [("map", "invented")]
    assert abs(np.corrcoef(found.map_groups, side)[0, 1]) > 0.9
    assert "made by the map" in str(found)


def test_a_gap_between_two_blobs_is_real_or_lost(draws):
    apart = draws.blob + np.outer(draws.along > 0.5, [9, 0])
    X = draws.data(apart)
    assert statuses(diagnose(X, apart).gaps) == [("map", "real")]
    assert statuses(diagnose(X, draws.blob).gaps) == [("data", "lost")]


def test_a_fold_has_false_neighbours_and_the_rest_has_none(draws):
    sheet = draws.rng.uniform([-2, 0], [6, 3], (draws.n, 2))
    found = diagnose(draws.data(sheet), np.abs(sheet))
    from_crease = np.abs(sheet[:, 0])
    assert found.false_neighbors[(from_crease > 1.2) & (from_crease < 1.8)].mean() > 0.35
    assert found.false_neighbors[from_crease > 3].mean() < 0.01
    assert "drawn on top of very different ones" in str(found)
    assert "try unroll=True" in str(found)


def test_a_turned_and_scaled_copy_has_nothing_wrong(draws):
    X = np.vstack([draws.blob[::2] / 3 + 5, draws.arc(1)[1::2]]) + draws.rng.normal(0, draws.noise, (draws.n, 2))
    Z = 1e3 * X @ np.array([[0.6, 0.8], [-0.8, 0.6]]) + 5e6
    found = diagnose(X, Z)
    assert found.verdict[-1] == SOUND
    assert (found.neighbors_kept == 1).all()
    assert not (found.false_neighbors.any() or found.on_tear.any() or found.needs_more_dimensions)
    assert found.stretch == pytest.approx(1)
    assert found.scores == metrics.evaluate(X, Z)


def test_pure_noise_has_no_loops_or_gaps(draws):
    for X in draws.rng.normal(size=(draws.n, draws.n_columns)), draws.rng.random((draws.n, draws.n_columns)):
        found = diagnose(X, X[:, :2])
        assert found.loops == found.gaps == ()


def test_an_unrolled_roll_is_right_along_the_manifold():
    roll = datasets.swiss_roll(2000, noise=0.015)
    found = diagnose(roll.points, roll.flat, unroll=True)
    assert found.verdict[-1] == SOUND
    assert statuses(found.loops) == [("data", "kept"), ("map", "kept")]
    assert found.scores["spearman"] > 0.98 > 0.6 > found.pca_scores["spearman"]


def test_a_ring_is_found_under_noise_in_many_dimensions():
    ring = datasets.circle(1000, n_features=50, noise=0.2)
    found = diagnose(ring.points, ring.labels[:, None])
    assert statuses(found.loops) == [("data", "lost")]
    assert re.search("a closed curve.*try n_components=2", str(found))


def test_short_evenly_sampled_loops_are_each_found():
    rng, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 30, endpoint=False)
    ovals = [np.column_stack([np.cos(turn), 0.4 * np.sin(turn)]) + np.array([5 * place, 0]) for place in range(6)]
    X = np.vstack(ovals) + rng.normal(0, 0.003, (180, 2))
    Z = X * np.where(np.arange(180)[:, None] < 60, [1, 0], 1)
    fates = {loop.path[0] // 30: loop.status for loop in diagnose(X, Z).loops if loop.found_in == "data"}
    assert fates == {0: "lost", 1: "lost", 2: "kept", 3: "kept", 4: "kept", 5: "kept"}


def test_a_loop_in_scattered_pieces_is_not_kept_for_enclosing_a_space():
    turn = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    X = np.column_stack([np.cos(turn), np.sin(turn)])
    (loop,) = diagnose(X, X / 20 + X[10::20].repeat(20, axis=0)).loops
    assert loop.status == "lost"
    assert {0, 19, 20, 39, 40, 59} <= set(loop.break_rows)


def test_a_torus_seen_from_above_keeps_its_long_loop_and_loses_its_short_one():
    X = datasets.torus(2000).points
    found = diagnose(X, X[:, :2])
    assert [(loop.found_in, loop.status) for loop in found.loops] == [
        ("data", "kept"),
        ("data", "lost"),
        ("map", "kept"),
    ]


def test_a_closed_surface_needs_three_dimensions():
    X = datasets.sphere(1200, n_features=6, noise=0.01).points
    axes = np.linalg.svd(X, full_matrices=False)[2]
    assert "a closed surface, which does not fit in 2 dimensions" in str(diagnose(X, X @ axes[:2].T))
    assert diagnose(X, X @ axes[:3].T).verdict[2:] == (SOUND,)


def test_stretch_is_relative_to_the_median_point():
    X = np.random.default_rng(0).random((600, 2)) + np.outer(np.arange(600) < 150, [5, 0])
    found = diagnose(X, X * np.where(np.arange(600) < 150, 3, 1)[:, None])
    assert found.stretch == pytest.approx(np.where(np.arange(600) < 150, 3, 1))


@pytest.fixture
def sampling(monkeypatch):
    """Of 1500 rows, 1200 are asked about, and 500 of those outline the shape."""
    monkeypatch.setattr(_diagnosis, "REFERENCE_ROWS", 500)
    monkeypatch.setattr(_diagnosis, "ALL_ASKED_ROWS", 1200)
    monkeypatch.setattr(_diagnosis, "ASKED_CELLS", 1200 * 1500)


def test_rows_outside_the_samples_are_judged_and_numbered_rightly(sampling):
    draws = Draws(1500, 0.02, 3, 0)
    X, Z = draws.data(draws.arc(1)), draws.arc(0.8)
    found = diagnose(X, Z)
    from_cut = np.minimum(draws.along, 1 - draws.along)
    assert len(found.rows) == len(found.on_tear) == 1200
    assert from_cut[found.rows[found.on_tear]].max() < 0.03
    assert from_cut[found.tears].max() < 0.05
    assert found.on_tear.sum() == len(found.tears) > 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours_are_those_among_all_rows_in_all_columns(sampling, metric):
    X = np.random.default_rng(0).normal(size=(1500, 150)) * np.r_[6, 6, np.ones(148)]
    found = diagnose(X, X[:, :2], metric=metric)
    true, drawn = (
        NearestNeighbors(n_neighbors=15, metric=name).fit(points).kneighbors(return_distance=False)[found.rows]
        for points, name in ((X, metric), (X[:, :2], "euclidean"))
    )
    assert found.neighbors_kept.tolist() == [np.isin(a, b).mean() for a, b in zip(true, drawn, strict=True)]


def test_more_rows_do_not_turn_one_blob_into_an_overlap(monkeypatch):
    monkeypatch.setattr(_diagnosis, "REFERENCE_ROWS", 300)
    X = np.random.default_rng(0).normal(size=(3000, 5))
    few, many = (np.mean(diagnose(rows, rows[:, :2]).false_neighbors >= 0.25) for rows in (X[:300], X))
    assert many < few + 0.03


def test_outliers_are_found_though_the_sample_misses_them(sampling):
    X = np.pad(np.random.default_rng(0).normal(size=(1500, 2)), ((0, 0), (0, 1)))
    missed = np.setdiff1d(np.arange(1500), diagnose(X, X[:, :2]).rows)[:2]
    X[missed, 2] = 40, -60
    (finding,) = (finding for finding in diagnose(X, X[:, :2]).findings if finding.kind == "outlier")
    assert finding.rows.tolist() == missed.tolist()


@pytest.mark.parametrize("n_columns", [3, 100])
def test_noise_counts_against_an_unrolled_map(n_columns):
    rng = np.random.default_rng(0)
    sheet = rng.random((500, 2))
    X = np.column_stack([sheet, rng.normal(0, 0.05 / n_columns**0.25, (500, n_columns - 2))])
    straight, along = (metrics.knn_recall(X, sheet, n_neighbors=10, unroll=unroll) for unroll in (False, True))
    assert straight - 0.1 < along <= straight < 0.9  # paths through a graph also reorder a few near neighbours


def test_distances_alone_give_the_findings_that_their_rows_give():
    draws = Draws(400, 0.02, 3, 0)
    X, Z = draws.data(draws.arc(1)), draws.arc(0.8)
    by_rows, by_distances = diagnose(X, Z), diagnose(cdist(X, X), Z, metric="precomputed")
    assert by_distances.scores == pytest.approx(by_rows.scores)
    assert by_distances.pca_scores == pytest.approx(by_rows.pca_scores, rel=1e-4)
    assert by_distances.tears.tolist() == by_rows.tears.tolist()
    assert statuses(by_distances.loops) == [("data", "lost")]


def test_sparse_wide_rows_and_cosine_give_the_same_findings():
    draws = Draws(400, 0.02, 3, 0)
    X = sparse.hstack([sparse.csr_array(draws.data(draws.arc(1))), sparse.csr_array((400, 3000))], format="csr")
    found = diagnose(X.multiply(draws.rng.uniform(1, 9, (400, 1))), draws.arc(0.8), metric="cosine")
    assert statuses(found.loops) == [("data", "lost")]


@pytest.mark.parametrize("n_rows", [4, 9, 80])
def test_awkward_input_gives_finite_plain_data(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 5))
    for data, image in ((X, X[:, :2]), (X, 0 * X), (0 * X, X), (X[:, :1], X[:, :3]), (X[np.arange(n_rows) % 2], X)):
        found = diagnose(data, image)
        plain = json.loads(json.dumps(found.to_dict(), allow_nan=False))
        assert plain == found.to_dict()
        assert len(plain["stretch"]) == n_rows


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="at least 4 rows"):
        diagnose(np.eye(3), np.eye(3))
