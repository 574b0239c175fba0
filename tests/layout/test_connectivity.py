"""The degree-0 term: its forest against SciPy's, and its forces against their formula."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from uncrumple._layout import connectivity
from uncrumple._layout.connectivity import Forest, HeldEdges
from uncrumple._layout.terms import Terms
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.index import ExactIndex


def graph_of(points, k=20):
    distances, neighbors = ExactIndex(points).own_neighbors(k)
    return Affinities(neighbors.astype(np.int32), distances.astype(np.float32))


def components(n, starts, ends):
    return connected_components(sparse.coo_array((np.ones(len(starts)), (starts, ends)), (n, n)), directed=False)[1]


def backbone(n, starts, ends, twig):
    """Of edges in their order, where no dip parts two trees."""
    is_kept, work = np.zeros(len(starts), bool), np.zeros((4, n), np.intp)
    connectivity._backbone(starts, ends, np.ones(n, np.float32), twig, np.arange(n), np.ones(n), work, is_kept)
    return np.flatnonzero(is_kept)


@pytest.mark.parametrize("seed", range(5))
def test_the_backbone_is_the_spanning_tree_less_its_twigs(seed):
    n, twig = 200, 6
    starts, ends = np.random.default_rng(seed).permutation(np.transpose(np.triu_indices(n, 1)))[:1500].T.copy()
    tree = minimum_spanning_tree(sparse.coo_array((np.arange(1500) + 1.0, (starts, ends)), (n, n)).toarray())
    edges = np.sort(tree.data).astype(int) - 1
    np.testing.assert_array_equal(backbone(n, starts, ends, 0), edges)

    def smaller_side(edge):
        others = edges[edges != edge]
        return np.bincount(components(n, starts[others], ends[others])).min()

    assert backbone(n, starts, ends, twig).tolist() == [edge for edge in edges if smaller_side(edge) >= twig]


def test_unshared_neighbours_are_counted_as_sets_would():
    neighbors, ranks = graph_of(np.random.default_rng(0).normal(size=(100, 3))).neighbors, np.array([0, 3])
    counts = np.zeros((2, 100), np.uint16)
    connectivity._count_unshared(neighbors, ranks, np.full(100, -1, np.int32), counts)
    wanted = [[len(set(neighbors[own[rank]]) - {row, *own}) for row, own in enumerate(neighbors)] for rank in ranks]
    np.testing.assert_array_equal(counts, wanted)


def test_the_forest_spans_each_of_two_curves_and_never_joins_them():
    rng = np.random.default_rng(0)
    points = np.c_[np.tile(np.linspace(0, 10, 300), 2), np.repeat([0, 0.6], 300)] + rng.normal(0, 0.02, (600, 2))
    graph = graph_of(points)
    forest = Forest.of(graph, 3.0)
    ends = graph.neighbors[forest.rows, forest.ranks]
    found = components(600, forest.rows, ends)
    assert forest.wholeness == pytest.approx(0.5, abs=0.02)
    assert ((forest.rows < 300) == (ends < 300)).all()
    for tree in np.argsort(np.bincount(found))[-2:]:
        assert np.ptp(points[found == tree, 0]) > 9


def test_an_edge_is_slack_between_its_bounds_and_a_spring_beyond_them():
    z = np.zeros((2, 6), np.float32)
    z[0, 3:] = 0.2, 1.5, 7
    edges = HeldEdges(np.arange(3), np.arange(3, 6), np.full(3, 0.01, np.float32), np.full(3, 2, np.float32))
    # In a map of radius 60, a strut is 0.6 long and a gap of 3 is a break.
    forces = edges.pull(z, np.float32(60), 1.0, Terms())
    np.testing.assert_allclose(forces[0], 2 * np.array([-0.4, 0, 4, 0.4, 0, -4]), atol=1e-5)
    assert not forces[1].any()
