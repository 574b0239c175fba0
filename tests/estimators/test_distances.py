"""Maps of other metrics, of distance matrices and of graphs, against scikit-learn's and SciPy's distances."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.utils import estimator_checks

from benchmarks.distances import fingerprints, jaccard_to_all
from uncrumple import Uncrumple
from uncrumple import _limits as limits
from uncrumple._arrays.sources import as_source, take_rows
from uncrumple._data.data import Data
from uncrumple._neighbors import pivots
from uncrumple._neighbors.metrics import METRICS, Metric

NAMES = [name for name in METRICS if name not in ("precomputed", "haversine")]
RNG = np.random.default_rng(0)
KINDS = np.arange(90) % 3
COUNTS = RNG.poisson(RNG.gamma(0.5, 2, (3, 30))[KINDS]).astype(float)
MATRIX = pairwise_distances(COUNTS, metric="braycurtis")
FORMS = {"dense": np.asarray, "sparse": sparse.csr_matrix, "boolean": lambda rows: rows > 0}


def quick(metric, **options):
    return Uncrumple(metric=metric, **{"homology_dim": 0, "random_state": 0, "n_jobs": 1} | options)


def expected(rows, name):
    if name == "hellinger":
        roots = np.sqrt(rows / rows.sum(1, keepdims=True))
        return cdist(roots, roots) / 2**0.5
    name = {"tanimoto": "jaccard", "matching": "hamming"}.get(name, name)
    return pairwise_distances(rows, metric=name)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_every_name_gives_scikit_learns_distances(name, form, monkeypatch):
    counts = np.random.default_rng(1).poisson(1.0, (40, 14))
    truth = expected(1.0 * (counts > 0 if form == "boolean" else counts), name)
    rows = take_rows(as_source(FORMS[form](counts)), slice(None))
    metric = Metric.fit(name, rows)
    rows = metric.stored(rows)
    off_diagonal = ~np.eye(40, dtype=bool)
    for cells in (1 << 22, 300):  # whole, and in parts as for wide rows
        monkeypatch.setattr(limits, "PART_CELLS", cells)
        np.testing.assert_allclose(metric.between(rows, rows)[off_diagonal], truth[off_diagonal], atol=1e-5)


def test_correlation_keeps_its_digits_far_from_the_origin():
    found = Data.of(COUNTS + 1e8, metric="correlation").distances.matrix()
    np.testing.assert_allclose(found, cdist(COUNTS, COUNTS, "correlation"), atol=1e-6)


@pytest.mark.parametrize("metric", ["jaccard", "manhattan", "precomputed"])
def test_neighbours_are_those_of_brute_force(metric):
    truth = MATRIX if metric == "precomputed" else pairwise_distances(COUNTS > 0, metric=metric)
    distances = Data.of(MATRIX if metric == "precomputed" else COUNTS > 0, metric=metric).distances
    space, _, _, nodes = distances.graph(10, np.random.default_rng(0), merge_copies=False)
    found = np.argsort(nodes)[space.affinities.neighbors[nodes]]
    np.testing.assert_allclose(np.take_along_axis(truth, found, 1), np.sort(truth, 1)[:, 1:11], atol=1e-6)
    np.testing.assert_allclose(space.unit * space.affinities.distances[nodes], np.sort(truth, 1)[:, 1:11], atol=1e-5)


def test_approximate_search_finds_most_neighbours_of_fingerprints(monkeypatch):
    monkeypatch.setattr(pivots, "_EXACT_ROWS", 100)
    rows = fingerprints(3000)[0]
    distances = Data.of(rows, metric="jaccard").distances
    space, _, _, nodes = distances.graph(15, np.random.default_rng(0), merge_copies=False)
    radii = np.sort(jaccard_to_all(rows, np.arange(200)), 1)[:, [15]]
    assert np.mean(space.unit * space.affinities.distances[nodes[:200]] <= radii + 1e-5) > 0.9


@pytest.mark.parametrize("metric", ["tanimoto", "correlation", "hellinger", "russellrao", "seuclidean", "l2"])
def test_a_model_repeats_its_map_after_saving_and_in_any_form(metric, tmp_path):
    X = np.vstack([COUNTS[:60], COUNTS[:5], 2 * COUNTS[:5]])  # copies, and rows that some metrics cannot tell apart
    model = quick(metric).fit(X)
    model.save(tmp_path / "model.safetensors")
    unseen = model.transform(COUNTS[60:])
    assert KNeighborsClassifier().fit(model.embedding_[:60], KINDS[:60]).score(unseen, KINDS[60:]) > 0.9
    np.testing.assert_array_equal(model.embedding_[60:65], model.embedding_[:5])
    for again in (Uncrumple.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.transform(X), model.embedding_)
        np.testing.assert_array_equal(again.transform(sparse.csr_array(X)), model.embedding_)
        np.testing.assert_array_equal(again.transform(COUNTS[60:]), unseen)


def test_a_function_draws_what_its_name_draws_and_cannot_be_saved(tmp_path):
    model = quick(lambda a, b: np.abs(a - b).sum()).fit(COUNTS[:30])
    np.testing.assert_array_equal(model.embedding_, quick("manhattan").fit_transform(COUNTS[:30]))
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "model.safetensors")


def test_rows_with_gaps_are_compared_by_what_they_have(tmp_path):
    X = np.where(np.random.default_rng(0).random(COUNTS.shape) < 0.1, np.nan, COUNTS)
    quick("nan_euclidean").fit(X[:60]).save(tmp_path / "model.safetensors")
    model = Uncrumple.load(tmp_path / "model.safetensors")
    assert np.mean(model.transfer_labels(X[60:], KINDS[:60])[0] == KINDS[60:]) > 0.9


@pytest.mark.parametrize("kind", ["rows", "matrix", "graph"])
def test_unseen_rows_are_labelled_and_strangers_noticed(kind, tmp_path):
    new = np.vstack([COUNTS[60:], 50 * np.eye(30)[[COUNTS.sum(0).argmin()]]])
    old = COUNTS[:60]
    if kind != "rows":
        old, new = MATRIX[:60, :60], cdist(new, old, "braycurtis")
    if kind == "graph":
        old, new = (sparse.csr_array(table * (table.argsort(1).argsort(1) < 16)) for table in (old, new))
    quick("braycurtis" if kind == "rows" else "precomputed").fit(old).save(tmp_path / "model.safetensors")
    model = Uncrumple.load(tmp_path / "model.safetensors")
    labels, confidence = model.transfer_labels(new, KINDS[:60])
    np.testing.assert_array_equal(labels[:-1], KINDS[60:])
    assert confidence[-1] < 0.2 < 0.8 < np.median(confidence)
    assert model.score_samples(new).argmin() == 30


def test_places_decode_to_rows_of_their_own_kind():
    model = quick("braycurtis").fit(sparse.csr_array(COUNTS))
    decoded = model.inverse_transform(model.embedding_)
    np.testing.assert_array_equal(KNeighborsClassifier().fit(COUNTS, KINDS).predict(decoded), KINDS)


@pytest.mark.parametrize("n_rows", [2, 3, 5])
def test_tiny_inputs_have_distinct_places(n_rows):
    matrix = MATRIX[:n_rows, :n_rows]
    for X, metric in ((COUNTS[:n_rows], "jaccard"), (matrix, "precomputed"), (sparse.eye(n_rows, k=1), "precomputed")):
        assert pdist(quick(metric, homology_dim=1).fit_transform(X)).min() > 0


def test_rounding_below_zero_is_no_negative_distance():
    matrix = 1 - cosine_similarity(COUNTS.astype(np.float32))
    assert matrix.min() < 0
    model = quick("precomputed").fit(matrix)
    np.testing.assert_allclose(model.transform(matrix), model.embedding_, atol=1e-4)


def test_a_graph_of_a_roll_is_drawn_by_its_paths():
    graph = kneighbors_graph(make_swiss_roll(700, random_state=0)[0], 7, mode="distance")
    paths = shortest_path(graph, directed=False, indices=np.arange(50))
    z = quick("precomputed").fit_transform(graph)
    assert spearmanr(paths.ravel(), cdist(z[:50], z).ravel())[0] > 0.97


def test_pieces_are_drawn_apart_and_small_ones_leave_the_rest_its_room():
    X, kinds = make_blobs([200, 150], 5, center_box=(-50, 50), shuffle=False, random_state=0)
    pairs = sparse.kron(sparse.eye(20), np.ones((2, 2)))
    graph = sparse.block_diag([kneighbors_graph(X, 8), pairs, sparse.csr_array((3, 3))], "csr").astype(bool)
    model = quick("precomputed", homology_dim=1).fit(graph)
    z = model.embedding_
    assert "25 pieces" in model.map_summary_
    assert KNeighborsClassifier(1).fit(z[:350:2], kinds[::2]).score(z[1:350:2], kinds[1::2]) == 1
    assert pdist(z[:350]).max() > 0.6 * pdist(z).max()


def changed(value):
    matrix = MATRIX.copy()
    matrix[0, 1] = matrix[1, 0] = value
    return matrix


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (MATRIX[:50], {}, "square"),
        (np.triu(MATRIX), {}, "not symmetric"),
        (changed(-0.1), {}, "cannot be negative"),
        (changed(np.nan), {}, "missing"),
        (1 - MATRIX, {}, "similarities"),
        (kneighbors_graph(COUNTS, 5).toarray(), {}, "sparse matrix"),
        (sparse.csr_array((5, 5)), {}, "no edges"),
        (np.zeros((5, 5)), {}, "2 different rows"),
        (MATRIX, {"unroll": True}, "unroll works on coordinates"),
        (MATRIX, {"preprocess": "standardize"}, "preprocess works on coordinates"),
        (COUNTS, {"metric": "jaccard", "refine": False}, "works on coordinates"),
        (-COUNTS, {"metric": "hellinger"}, "shares"),
        (np.ones((5, 3)), {"metric": "correlation"}, "each row is zero or constant"),
        (50 * MATRIX[:, :2], {"metric": "haversine"}, "radians"),
        (COUNTS[:9], {"metric": lambda a, b: -1}, "returned a negative"),
        (COUNTS, {"metric": "jacard"}, "metric must be"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        quick(**{"metric": "precomputed"} | options).fit(X)


def test_what_needs_coordinates_is_refused():
    model = quick("precomputed").fit(MATRIX)
    with pytest.raises(ValueError, match="coordinates"):
        model.denoise(MATRIX)
    with pytest.raises(ValueError, match="no columns"):
        model.inverse_transform(model.embedding_)
    with pytest.raises(ValueError, match="no edge"):
        model.transform(sparse.csr_array((1, 90)))


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([quick("precomputed")])
def test_standard_checks(estimator, check):
    check(estimator)


def test_mahalanobis_is_the_same_in_any_units():
    rows = RNG.normal(size=(60, 4)) @ RNG.normal(size=(4, 4))
    scaled = np.column_stack([rows * [1e-9, 1, 1, 1e9], np.full(60, 0.1)])
    np.testing.assert_allclose(
        Metric.fit("mahalanobis", scaled).between(scaled, scaled),
        cdist(rows, rows, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T))),
        atol=1e-6,
    )


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "hellinger"])
def test_empty_rows_are_drawn_together_and_are_no_one_elses_neighbours(metric, form):
    empty = np.outer([0, 0.1, 0.7] if metric == "correlation" else [0, 0, 0], np.ones(30))
    rows = FORMS[form](np.vstack([COUNTS, empty]))
    with pytest.warns(UserWarning, match="nothing to compare in some rows, such as row 90"):
        model = Uncrumple(metric=metric, random_state=0).fit(rows)
        distances = Data.of(rows, metric=metric).distances.matrix()
        np.testing.assert_allclose(model.transform(rows), model.embedding_)
    assert len(np.unique(model.embedding_[90:], axis=0)) == 1
    assert distances[90:, :90].min() >= (2**0.5 if metric == "cosine" else 1) - 1e-9
    assert not distances[90:, 90:].any()
    without = Uncrumple(metric=metric, random_state=0).fit_transform(COUNTS)
    assert spearmanr(pdist(model.embedding_[:90]), pdist(without)).statistic > 0.9


def test_distances_from_single_precision_cosines_may_dip_below_zero():
    rows = (1 + 0.1 * COUNTS).astype(np.float32)
    matrix = 1 - cosine_similarity(rows)
    matrix[0, 0], matrix[1, 1] = -5e-7, 5e-7
    model = Uncrumple(metric="precomputed", random_state=0).fit(matrix)
    assert model.score(matrix) == pytest.approx(model.score(matrix.clip(0) * (1 - np.eye(90))), abs=1e-6)


@pytest.mark.parametrize(
    ("value", "scale", "message"),
    [
        (-1, 1e4, r"row 70 \(counted from 0\), column 4\."),
        (-5e-7, 1e-6, r"row 70 \(counted from 0\), column 4\."),
        (np.nan, 1, r"row 70 \(counted from 0\), column 4\."),
        (9, 1, "row 70 has 9 in column 4"),
    ],
)
def test_a_bad_distance_is_named(value, scale, message):
    matrix = scale * MATRIX
    matrix[70, 4] = value
    with pytest.raises(ValueError, match=message):
        Uncrumple(metric="precomputed").fit(matrix)
