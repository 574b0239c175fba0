"""Plain shapes are drawn plainly: groups as round islands, and what is one piece in one piece."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.plain_shapes import SHAPES, equally_far, groups
from benchmarks.shapes import purity, widest_break
from uncrumple import Uncrumple, diagnose

pytestmark = pytest.mark.slow


def drawn(name, seed=1, **options):
    """The benchmark's own seed is 0."""
    shape = SHAPES[name](np.random.default_rng(seed))
    return shape, Uncrumple(random_state=0, **options).fit_transform(shape.points)


def widths(places):
    return np.linalg.svd(places - places.mean(0), compute_uv=False) / np.sqrt(len(places))


@pytest.mark.parametrize("name", ["50 equally far groups", "12 equally far groups"])
def test_equally_far_groups_are_round_islands_and_no_streaks(name):
    shape, Z = drawn(name)
    assert purity(shape, Z) > 0.99
    assert np.median([np.divide(*widths(Z[shape.components == kind])) for kind in np.unique(shape.components)]) < 1.6


def test_equally_far_groups_raise_no_call_for_a_refit():
    points = SHAPES["50 equally far groups"](np.random.default_rng(1)).points
    assert not Uncrumple(random_state=0).fit(points[::2]).update(points[1::2]).update_.needs_refit


def test_noisy_rows_stay_with_their_groups():
    shape, Z = drawn("quiet and noisy rows")
    centres = np.array([np.median(Z[shape.components == kind], axis=0) for kind in range(6)])
    offsets = np.linalg.norm(Z - centres[shape.components], axis=1)
    assert np.quantile(offsets, 0.9) < 0.3 * np.sort(cdist(centres, centres))[:, 1].min()


@pytest.mark.parametrize("name", ["a star of 5 arms", "a star of 12 arms", "a binary tree", "four crossing lines"])
def test_what_is_one_piece_is_drawn_in_one_piece(name):
    assert widest_break(*drawn(name)) < 0.12


def test_it_is_the_topology_term_that_holds_a_star_together():
    assert widest_break(*drawn("a star of 12 arms", topology_weight=0)) > 0.2


@pytest.mark.parametrize("name", ["two moons", "two circles", "a grid of groups", "nested groups"])
def test_separate_components_get_no_bridge(name):
    shape, Z = drawn(name)
    is_first = shape.components == 0
    assert purity(shape, Z) == 1
    assert cdist(Z[is_first], Z[~is_first]).min() > 0.03 * np.sqrt(Z.var(0).sum())


def test_small_groups_beside_a_large_one_are_no_dots():
    shape = groups(np.random.default_rng(1), equally_far(6, 14, 20), [6000] + [20] * 5)
    Z = Uncrumple(random_state=0).fit_transform(shape.points)
    large, *small = (np.linalg.norm(widths(Z[shape.components == kind])) for kind in range(6))
    # With as much room for each row as in the large group, they would be 0.06 of its width.
    assert min(small) > 0.03 * large and purity(shape, Z) == 1


def test_a_long_curve_does_not_buckle():
    shape, Z = drawn("a path of 20,000 rows")
    path = Z[np.argsort(shape.colours)].reshape(400, -1, 2).mean(1)
    fine, coarse = (np.linalg.norm(np.diff(own, axis=0), axis=1).sum() for own in (path, path[::5]))
    assert fine < 1.15 * coarse


def test_the_verdict_names_the_option_that_opens_a_closed_surface():
    for locality, is_named in ((0.5, True), (1, False)):
        shape, Z = drawn("a sphere", locality=locality)
        assert ("locality=1" in str(diagnose(shape.points, Z))) == is_named
    shape, Z = drawn("a cube")
    assert "locality=1" not in str(diagnose(shape.points, Z))
