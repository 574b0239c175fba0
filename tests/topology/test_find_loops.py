"""Shapes whose loops and angles are known, and data that has none."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import dijkstra

from benchmarks.loops import (
    agreement,
    cell_cycle,
    circles,
    doughnut,
    gaussian_sheet,
    rated,
    small_groups,
    sphere,
    tree,
    uniform_sheet,
)
from benchmarks.ordinary import ordinary_table
from uncrumple import find_loops
from uncrumple._structure import cells, search
from uncrumple._structure import loops as finder
from uncrumple._structure.search import FALSE_ALARM_RATE
from uncrumple.topology import persistence
from uncrumple.topology._circular import cocycle, winding


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def ring(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.slow
def test_the_false_alarm_rate_is_the_stated_one(rng):
    draws = [make(n, rng) for make in (uniform_sheet, gaussian_sheet) for n in (40, 100, 200) for _ in range(50)]
    expected = FALSE_ALARM_RATE * len(draws)
    assert sum(bool(find_loops(points)) for points in draws) <= expected + 2 * np.sqrt(expected)


@pytest.mark.parametrize("make", [sphere, tree])
def test_a_sphere_and_a_tree_have_no_loop(make, rng):
    assert find_loops(make(600, rng)) == []


@pytest.mark.parametrize("make", [partial(rated, 600), partial(small_groups, 6, 480)])
def test_holes_between_groups_and_between_ratings_are_no_loops(make, rng, monkeypatch):
    tables = [make(rng) for _ in range(4)]
    assert not any(find_loops(table) for table in tables)
    monkeypatch.setattr(search.Cycle, "is_unbroken", lambda cycle: True)
    assert any(find_loops(table) for table in tables)  # so it was the gaps that ruled them out


def test_ordinary_tables_have_no_loop():
    tables = [ordinary_table(seed, max_rows=1000, max_columns=60) for seed in range(30)]
    assert [table.description for table in tables if find_loops(table.points)] == []


def test_a_ring_of_rounded_values_is_a_loop(rng):
    points, (truth,) = circles(600, 1, 2, 0.1, rng)
    assert agreement(find_loops(np.round(6 * points)), truth) > 0.95


def test_a_spiral_is_not_closed_between_its_turns(rng):
    along = rng.uniform(2, 6, 1500) * np.pi
    assert find_loops(np.column_stack([along[:, None] * ring(along), rng.uniform(0, 20, 1500)])) == []


def test_a_ring_is_found_through_noise_in_many_dimensions(rng):
    points, (truth,) = circles(800, 1, 50, 0.25, rng)
    (loop,) = find_loops(points)
    assert agreement([loop], truth) > 0.93
    assert abs(winding(truth[loop.path])) == 1
    assert len(loop.rows) > 600


@pytest.mark.slow
def test_a_cell_cycle_is_found_in_sparse_counts(rng):
    points, (phase,) = cell_cycle(1200, rng)
    (loop,) = find_loops(sparse.csr_array(points))
    assert agreement([loop], phase) > 0.9


@pytest.mark.slow
def test_the_angles_of_a_torus_are_its_two_own(rng):
    for points, truths in (circles(1200, 2, 20, 0.1, rng), doughnut(2000, rng)):
        loops = find_loops(points)
        assert len(loops) == 2
        assert min(agreement(loops, truth) for truth in truths) > 0.95


def test_a_figure_eight_has_a_loop_on_each_side(rng):
    along = rng.uniform(0, 2 * np.pi, 600)
    points = np.column_stack([np.sin(along), np.sin(2 * along) / 2]) + rng.normal(0, 0.02, (600, 2))
    assert sorted(np.sign(points[loop.path, 0].mean()) for loop in find_loops(points)) == [-1, 1]


def test_separate_rings_of_unlike_sizes_each_have_their_own_angles(rng):
    truths = [rng.uniform(0, 2 * np.pi, 500), rng.uniform(0, 2 * np.pi, 250), np.arange(30) * 2 * np.pi / 30]
    parts = [size * ring(truth) + 30 * at for at, (size, truth) in enumerate(zip((10, 0.1, 1), truths, strict=True))]
    owner = np.repeat(range(3), [500, 250, 30])
    loops = sorted(find_loops(np.vstack(parts)), key=lambda loop: loop.rows[0])
    assert len(loops) == 3
    for at, loop in enumerate(loops):
        assert np.array_equal(np.isfinite(loop.angles), owner == at)
        assert agreement([loop], np.where(owner == at, np.concatenate(truths), np.nan)) > 0.95


def test_equal_rows_and_rows_past_the_bound_get_angles(rng, monkeypatch):
    points, (truth,) = circles(600, 1, 3, 0.05, rng)
    (loop,) = find_loops(np.vstack([points, points]))
    assert loop.angles[600:] == pytest.approx(loop.angles[:600])
    monkeypatch.setattr(finder, "SEARCHED_ROWS", 300)
    assert agreement(find_loops(points), truth) > 0.97


def test_periodic_and_cosine_decide_what_is_near(rng):
    frame = pd.DataFrame({"hour": rng.uniform(0, 24, 300), "level": rng.normal(0, 0.3, 300)})
    assert find_loops(frame) == []
    assert agreement(find_loops(frame, periodic={"hour": 24}), frame.hour.to_numpy() * np.pi / 12) > 0.97
    blob = rng.normal(size=(300, 2))
    assert agreement(find_loops(blob, metric="cosine"), np.arctan2(*blob.T)) > 0.97


def test_in_time_order_a_loop_must_be_gone_round_again(rng):
    once = np.linspace(0, 2.1 * np.pi, 300)
    lap = ring(once) + rng.normal(0, 0.01, (300, 2))
    assert len(find_loops(lap)) == 1
    assert find_loops(lap, sequential=True) == []
    laps = np.vstack([lap, ring(once) + rng.normal(0, 0.01, (300, 2))])
    (loop,) = find_loops(laps, sequential=True, sequence=np.repeat([0, 1], 300))
    assert agreement([loop], np.tile(once, 2)) > 0.97


@pytest.mark.slow
def test_smoothed_noise_has_no_loop_in_time_order(rng):
    walks = [gaussian_filter1d(rng.normal(size=(1000, width)), 20, axis=0) for width in (3, 4, 6)]
    assert any(find_loops(walk) for walk in walks)
    assert not any(find_loops(walk, sequential=True) for walk in walks)


def test_a_cocycle_adds_up_to_nothing_round_every_triangle(rng):
    points = doughnut(150, rng)[0]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    bars = persistence(distances)[1]
    for at in np.argsort(bars.intervals[:, 0] / bars.intervals[:, 1])[:4]:
        crossings = cocycle(distances, bars.birth_edges[at], bars.intervals[at, 1])
        assert crossings[tuple(bars.birth_edges[at])] == 1
        assert np.nanmax(np.abs(crossings[:, :, None] + crossings - crossings[:, None])) == 0


@pytest.mark.parametrize("points", [np.zeros((50, 3)), np.eye(3), np.arange(90.0)[:, None], np.eye(40)], ids=len)
def test_awkward_tables_have_no_loop(points):
    assert find_loops(points) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "manhatan"}, "metric must be"),
        ({"sequence": [0, 0, 0]}, "sequential"),
        ({"periodic": -1}, "positive"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        find_loops(np.eye(3), **options)


@pytest.mark.parametrize("density", [0.005, 0.05])
def test_paths_between_cells_are_dijkstras_and_unjoined_cells_are_farthest(rng, density):
    one_way = np.triu(rng.random((90, 90)) * (rng.random((90, 90)) < 2 * density), 1)
    links = sparse.coo_array(one_way + one_way.T)
    expected = dijkstra(one_way, directed=False)
    expected[np.isinf(expected)] = expected[np.isfinite(expected)].max()
    np.testing.assert_allclose(cells._paths(links, links.data), expected, rtol=1e-5)
