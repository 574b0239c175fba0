"""Distances along the manifold, against the roll's true flat coordinates."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from uncrumple import datasets
from uncrumple._neighbors.geodesics import unrolled

ROLL = datasets.swiss_roll(3000, noise=0)


def error(points):
    ours, truth = pdist(unrolled(points)[:400]), pdist(ROLL.flat[:400])
    return np.linalg.norm(ours - truth) / np.linalg.norm(truth)


@pytest.mark.slow
def test_lengths_are_in_the_datas_units():
    assert error(ROLL.points) < 0.02


@pytest.mark.slow
def test_a_chain_of_points_between_two_layers_is_no_shortcut():
    inner, outer = (np.hypot(ROLL.labels - t, 10 * (ROLL.points[:, 1] - 0.6)).argmin() for t in (6, 6 + 2 * np.pi))
    chain = np.linspace(ROLL.points[inner], ROLL.points[outer], 24)[1:-1]
    assert error(np.vstack([ROLL.points, chain + np.random.default_rng(0).normal(0, 0.01, chain.shape)])) < 0.05


@pytest.mark.slow
def test_background_outliers_are_no_shortcuts():
    outliers = np.random.default_rng(0).uniform(ROLL.points.min(0), ROLL.points.max(0), (60, 3))
    assert error(np.vstack([ROLL.points, outliers])) < 0.05
