"""What a diagnosis needs before it calls a map's loop invented."""

import numpy as np
import pytest

from uncrumple import diagnose

pytestmark = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ring(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def in_map(found):
    return [loop.status for loop in found.loops if loop.found_in == "map"]


def test_a_hole_punched_in_a_disc_is_invented(rng):
    angles = rng.uniform(0, 2 * np.pi, 700)
    radii = np.sqrt(rng.random((700, 1)))
    assert in_map(diagnose(radii * ring(angles), (1 + radii) * ring(angles))) == ["invented"]


def test_a_ring_too_blurred_to_find_is_not_called_invented(rng):
    angles = rng.uniform(0, 2 * np.pi, 700)
    blurred = np.pad(ring(angles), [(0, 0), (0, 8)]) + rng.normal(0, 0.8, (700, 10))
    found = diagnose(blurred, ring(angles) + rng.normal(0, 0.05, (700, 2)))
    assert [loop.found_in for loop in found.loops] == ["map"]
    assert in_map(found) != ["invented"]


def test_laps_that_fall_silent_now_and_then_are_unconfirmed(rng):
    angles = rng.uniform(0, 2 * np.pi, 800)
    fields = np.exp(8 * (np.cos(angles[:, None] - np.arange(5) * 2 * np.pi / 5) - 1)) * rng.random((800, 1)) ** 2
    found = diagnose(fields + rng.normal(0, 0.02, fields.shape), ring(angles) + rng.normal(0, 0.05, (800, 2)))
    assert in_map(found) == ["unconfirmed"]


def test_each_loop_gives_the_rows_their_angles(rng):
    angles = rng.uniform(0, 2 * np.pi, 400)
    points = ring(angles) + rng.normal(0, 0.05, (400, 2))
    loops = diagnose(points, points).loops
    assert len(loops) == 2
    for loop in loops:
        assert max(abs(np.exp(1j * (loop.angles - way * angles)).mean()) for way in (1, -1)) > 0.97


def test_a_hole_between_groups_is_not_called_real(rng):
    """The map smears five groups into a ring, and their centres do surround a space in the data."""
    angles = rng.uniform(0, 2 * np.pi, 600)
    groups = 10 * np.eye(8)[(angles * 5 / (2 * np.pi)).astype(int)] + rng.normal(size=(600, 8))
    statuses = in_map(diagnose(groups, ring(angles) + rng.normal(0, 0.05, (600, 2))))
    assert statuses in (["invented"], ["unconfirmed"])


def test_the_holes_between_ratings_are_not_called_real(rng):
    points = np.column_stack([rng.normal(0, 1.5, 1000), rng.integers(1, 6, 1000)])
    assert diagnose(points, points).loops == ()
