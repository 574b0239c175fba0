import numpy as np
import pytest
from scipy.spatial.distance import cdist

from uncrumple._neighbors.index import ExactIndex


@pytest.mark.parametrize("apart", [0, 1e4])
@pytest.mark.parametrize("width", [2, 8, 9, 40])
def test_nearest_is_brute_force(width, apart):
    points = np.random.default_rng(width).normal(size=(300, width)) + apart * (np.arange(300) % 2)[:, None]
    points[1] = points[3]
    truth = cdist(points, points) + np.diag(np.full(300, np.inf))
    distances, found = ExactIndex(points).own_neighbors(20, n_threads=2)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :20], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(truth, found, 1), distances)
