"""Approximate neighbours against exact ones, and the graph against its formula."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from uncrumple import _limits as limits
from uncrumple._neighbors import cells
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex, approximate_nearest


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(2, 1), (40, 3), (900, 20)])
def test_few_rows_are_searched_exactly(shape):
    points = rng().normal(size=shape)
    k = min(12, len(points) - 1)
    distances, found = approximate_nearest(points, k, rng())
    wanted_distances, wanted = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_allclose(distances, wanted_distances, rtol=1e-5)


@pytest.mark.parametrize(("n_features", "floor"), [(3, 0.999), (10, 0.99), (40, 0.98)])
def test_most_neighbours_of_many_rows_are_found(n_features, floor):
    points = make_blobs(9000, n_features, centers=8, random_state=0)[0]
    found = approximate_nearest(points, 15, rng(), n_threads=2)[1][:300]
    wanted = NearestNeighbors(algorithm="brute").fit(points).kneighbors(points[:300], 16)[1][:, 1:]
    assert np.mean([np.isin(a, b) for a, b in zip(found, wanted, strict=True)]) > floor


def test_a_query_finds_the_same_alone_as_among_others(monkeypatch):
    monkeypatch.setattr(cells, "EXACT_ROWS", 0)
    monkeypatch.setattr(cells, "_PROBES", 2)
    index = CellIndex.fit(rng().normal(size=(2000, 12)), rng())[0]
    queries = np.random.default_rng(1).normal(size=(30, 12))
    alone = np.vstack([index.query(query[None], 10)[1] for query in queries])
    np.testing.assert_array_equal(alone, index.query(queries, 10)[1])


def test_enough_cells_are_searched_for_a_large_k(monkeypatch):
    monkeypatch.setattr(cells, "EXACT_ROWS", 0)
    monkeypatch.setattr(cells, "_PROBES", 1)
    found = approximate_nearest(rng().normal(size=(1000, 4)), 300, rng())[1]
    assert all(len(set(row)) == 300 and i not in row for i, row in enumerate(found))


def test_equal_rows_are_never_their_own_neighbours():
    points = np.repeat(rng().normal(size=(20, 3)), 30, axis=0)
    distances, found = approximate_nearest(points, 5, rng())
    assert not distances.any()
    assert (found != np.arange(600)[:, None]).all()


def test_affinities_follow_their_formula():
    distances, neighbors = approximate_nearest(rng().standard_t(2, size=(50, 3)), 6, rng())
    by_rank = 1 / np.arange(3, 9) / (1 / np.arange(3, 9)).sum()
    fading = np.clip((1.15 * distances[neighbors, -1] / distances) ** 4, 0.03, 1)
    assert fading.min() < 0.1 < np.median(fading)
    one_way = np.zeros((50, 50))
    np.put_along_axis(one_way, neighbors, by_rank * fading, axis=1)
    np.testing.assert_allclose(Affinities(neighbors, distances).matrix.toarray(), (one_way + one_way.T) / 2, rtol=1e-5)


def test_a_search_through_hubs_finds_most_neighbours_and_all_of_a_rare_groups(monkeypatch):
    monkeypatch.setattr(cells, "_CELL_ROWS", 24)
    monkeypatch.setattr(cells, "_EXACT_CENTRES", 100)
    points = make_blobs([6000] * 3 + [20], 6, random_state=0, shuffle=False)[0]
    points[-20:] += 30
    found = approximate_nearest(points, 10, rng(), n_threads=2)[1]
    wanted = NearestNeighbors().fit(points).kneighbors(points[-500:], 11)[1][:, 1:]
    hits = np.array([np.isin(a, b) for a, b in zip(found[-500:], wanted, strict=True)])
    assert hits.mean() > 0.93
    assert hits[-20:].all()
    np.testing.assert_array_equal(found, approximate_nearest(points, 10, rng(), n_threads=1)[1])


def test_cells_stay_small_where_the_same_seed_dealt_the_rows_into_groups():
    points = np.empty((20_000, 10))
    points[rng().permutation(20_000)] = make_blobs(20_000, 10, centers=10, random_state=0, shuffle=False)[0]
    assert np.diff(CellIndex.fit(points, rng())[0].starts).max() < 600


@pytest.mark.parametrize("shard_rows", [11, 700])
def test_a_search_by_shards_finds_what_one_search_does(monkeypatch, shard_rows):
    monkeypatch.setattr(cells, "EXACT_ROWS", 0)
    monkeypatch.setattr(cells, "_PROBES", 3)
    index = CellIndex.fit(rng().normal(size=(60 + 3 * shard_rows, 6)), rng(), k=12)[0]
    whole = index.own_neighbors(12)
    monkeypatch.setattr(limits, "SHARD_CELLS", 6 * shard_rows)
    np.testing.assert_equal(index.own_neighbors(12, 2), whole)
