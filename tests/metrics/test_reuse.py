"""The verdict's search stays exact, and a model's work is taken over for its own rows alone."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from uncrumple import Uncrumple, diagnose, find_groups
from uncrumple._data import distances
from uncrumple._data.distances import Straight
from uncrumple._neighbors.cells import CellIndex
from uncrumple.metrics._comparison import Proposals, search


@pytest.mark.parametrize("width", [3, 20, 100])
@pytest.mark.parametrize("kind", ["plain", "ties", "tight"])
def test_the_screened_search_is_exact(width, kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, width))
    if kind == "ties":
        points = np.sign(points)
    if kind == "tight":  # too few rows to bring float64 in, and too tight for float32
        points[1:70] = 5 + 1e-4 * points[1:70]
    squared, rows = cdist(points, points, "sqeuclidean"), np.arange(len(points))
    np.fill_diagonal(squared, np.inf)
    proposals, some = Proposals.of(Straight(points), rows, 12, 2), rows[rows % 3 > 0]
    for own, offered in ((rows, proposals), (some, proposals.among(some))):
        picks, true = np.roll(rows[: len(own)], 1)[:, None], squared[np.ix_(own, own)]
        found = search(Straight(points[own]), rows[: len(own)], 10, picks, offered)
        np.testing.assert_allclose(np.take_along_axis(true, found.neighbours, 1), np.sort(true)[:, :10], atol=1e-11)
        np.testing.assert_allclose(found.squared, np.sort(true)[:, :10], atol=1e-11)
        np.testing.assert_allclose(found.picked, np.take_along_axis(true, picks, 1), atol=1e-11)


@pytest.mark.parametrize("width", [10, 80])
def test_a_model_gives_its_graph_only_for_the_rows_that_it_was_fitted_to(monkeypatch, width):
    points, kinds = make_blobs(600, width, centers=3, random_state=0)
    model, searches, fit = Uncrumple(noise=0, random_state=0).fit(points), [], CellIndex.fit
    monkeypatch.setattr(distances, "EXACT_ROWS", 0)
    monkeypatch.setattr(CellIndex, "fit", lambda *given: searches.append(1) or fit(*given))
    swap, pair = np.arange(600), [0, np.argmax(kinds != kinds[0])]
    swap[pair] = pair[::-1]
    for order, n_searches in ((np.arange(600), 0), (swap, 1), (np.arange(500), 2)):
        groups = find_groups(points[order], model=model)
        assert [len(set(kinds[order][group.rows])) for group in groups] == [1, 1, 1]
        assert len(searches) == n_searches


def test_threads_have_no_say_in_the_verdict():
    points = make_blobs(900, 70, centers=4, random_state=0)[0]
    one, several = (diagnose(points, points[:, :2], n_jobs=n_jobs) for n_jobs in (1, 3))
    assert (one.verdict, one.scores) == (several.verdict, several.scores)
    np.testing.assert_array_equal(one.stretch, several.stretch)
