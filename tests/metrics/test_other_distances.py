"""Scores, verdicts, loops and groups under other metrics, from a matrix and from a graph."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import kneighbors_graph

from uncrumple import Uncrumple, datasets, diagnose, find_groups, find_loops, metrics, report, tune
from uncrumple._data import distances as kinds

X, KINDS = make_blobs([70, 50, 30], 6, shuffle=False, random_state=0)
Z = X[:, :2]
MATRIX = cdist(X, X, "cityblock")
GIVEN = {
    "name": (X, "manhattan"),
    "matrix": (MATRIX, "precomputed"),
    "graph": (kneighbors_graph(X, 10, mode="distance", metric="manhattan"), "precomputed"),
}


def recall(distances, z, k):
    """A row that ties with the k-th nearest counts."""
    shown = np.take_along_axis(distances, cdist(z, z).argsort(1)[:, 1 : k + 1], 1)
    return np.mean(shown <= np.sort(distances, 1)[:, [k]])


@pytest.mark.parametrize(
    ("data", "metric"),
    [GIVEN["name"], GIVEN["matrix"], (sparse.csr_array(X), "l1"), (X, lambda a, b: abs(a - b).sum())],
)
def test_scores_are_those_of_the_distances_asked_for(data, metric):
    scores = metrics.evaluate(data, Z, metric=metric)
    assert scores["spearman"] == pytest.approx(spearmanr(squareform(MATRIX), pdist(Z))[0])
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((MATRIX - cdist(Z, Z)) ** 2)))
    expected = trustworthiness(MATRIX, Z, n_neighbors=10, metric="precomputed")
    assert metrics.trustworthiness(data, Z, n_neighbors=10, metric=metric) == pytest.approx(expected)


def test_ties_count_whatever_the_order_of_the_rows():
    bits = np.median(X, axis=0) < X
    expected = pytest.approx(recall(cdist(bits, bits, "jaccard"), Z, 10))
    assert metrics.knn_recall(bits, Z, n_neighbors=10, metric="jaccard") == expected
    assert metrics.knn_recall(bits[::-1], Z[::-1], n_neighbors=10, metric="jaccard") == expected


def test_a_graph_is_judged_by_its_shortest_paths(monkeypatch):
    points = np.random.default_rng(0).normal(size=(400, 3))
    graph, z = kneighbors_graph(points, 10, mode="distance"), points[:, :2]
    paths = shortest_path(graph, directed=False)
    expected = recall(paths, z, 15), spearmanr(squareform(paths, checks=False), pdist(z))[0]
    for tabled_rows, tolerance in ((5000, 1e-4), (0, 0.03)):  # a large graph's paths are estimated
        monkeypatch.setattr(kinds, "_TABLED_ROWS", tabled_rows)
        kept = metrics.knn_recall(graph, z, n_neighbors=15, metric="precomputed")
        assert (kept, metrics.distance_spearman(graph, z, metric="precomputed")) == pytest.approx(
            expected, abs=tolerance
        )


@pytest.mark.parametrize("kind", GIVEN)
def test_groups_and_loops_are_found(kind):
    data, metric = GIVEN[kind]
    groups = find_groups(data, metric=metric)
    assert [group.rows.tolist() for group in groups] == [np.flatnonzero(at == KINDS).tolist() for at in range(3)]
    assert all(group.separate for group in groups)
    assert find_loops(data, metric=metric) == []
    ring = datasets.circle(200, n_features=5, noise=0.03)
    forms = {"matrix": cdist(ring.points, ring.points, "cityblock"), "graph": kneighbors_graph(ring.points, 15)}
    (loop,) = find_loops(forms.get(kind, ring.points), metric=metric)
    assert max(abs(np.exp(1j * (loop.angles - way * ring.labels)).mean()) for way in (1, -1)) > 0.95


def test_a_graphs_small_pieces_are_named_and_make_no_loop():
    cloud = kneighbors_graph(np.random.default_rng(0).normal(size=(300, 3)), 8)
    graph = sparse.block_diag([cloud, sparse.kron(sparse.eye(60), np.ones((2, 2)))], "csr")
    found = diagnose(graph, Uncrumple(metric="precomputed", random_state=0).fit_transform(graph), metric="precomputed")
    (pieces,) = (finding for finding in found.findings if finding.kind == "pieces")
    assert "61 pieces" in pieces.text
    assert "mean nothing" in pieces.text
    assert pieces.rows.tolist() == list(range(300, 420))
    assert not found.on_tear[300:].any()
    assert all(loop.path.max() < 300 and loop.status != "kept" for loop in found.loops)  # the cloud may have a hole
    assert find_loops(graph, metric="precomputed") == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", GIVEN)
def test_a_model_is_judged_by_its_own_metric(kind):
    data, metric = GIVEN[kind]
    model = Uncrumple(metric=metric, homology_dim=0, random_state=0).fit(data)
    assert model.score(data) == pytest.approx(metrics.map_quality(data, model.embedding_, metric=metric))
    page = report.build(data, model.embedding_, model=model)
    assert page.diagnosis.scores == pytest.approx(metrics.evaluate(data, model.embedding_, metric=metric))
    assert "straight distances." not in page.html
    assert "locality" in tune(model, data, n_trials=0)


def test_held_out_rows_of_a_matrix_are_scored():
    order = np.random.default_rng(0).permutation(len(X))
    model = Uncrumple(metric="precomputed", homology_dim=0, random_state=0)
    assert cross_val_score(model, MATRIX[order][:, order], cv=2, error_score="raise").min() > 0.8


@pytest.mark.parametrize("option", [{"batch": KINDS}, {"unroll": True}, {"periodic": 360}])
def test_what_needs_coordinates_is_refused(option):
    with pytest.raises(ValueError, match="coordinates"):
        metrics.evaluate(X, Z, metric="manhattan", **option)
