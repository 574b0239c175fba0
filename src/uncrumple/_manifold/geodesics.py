"""Coordinates whose straight distances are the distances along the manifold (landmark Isomap, made robust)."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from uncrumple._arrays.rows import distinct_rows
from uncrumple._manifold.neighbours import NeighbourIndex, nearest
from uncrumple.topology._loops import farthest_points

_GRAPH_NEIGHBOURS = 12
_LANDMARKS = 96
_MAX_AXES = 12
_STRAY_SPACING = 1.5  # times that of the points nearby


def unrolled(points: np.ndarray, seed: int = 0) -> np.ndarray:
    """Unroll denoised `points` (n, D) to (n, m), widest axis first, in the same units."""
    distinct = points[distinct_rows(points)]
    if len(distinct) < 4:
        return points - points.mean(0)
    core = distinct[~_strays(distinct)]
    graph = _connected(core, _neighbour_graph(core))
    landmarks = farthest_points(core, _LANDMARKS)
    coordinates = _landmark_scaling(dijkstra(graph, directed=False, indices=landmarks), landmarks)
    # Strays hang on the graph and never bridge it: one between two layers would ruin every path.
    return coordinates[NeighbourIndex(core).query(points, 1)[:, 0]]


def _strays(points: np.ndarray) -> np.ndarray:
    """Points much sparser than their own neighbours. A global cut-off would take the sparse end of a sheet too."""
    distances, found = nearest(points, min(2 * _GRAPH_NEIGHBOURS, len(points) - 1))
    spacing = distances[:, :_GRAPH_NEIGHBOURS].mean(1)
    return spacing > _STRAY_SPACING * np.median(spacing[found], axis=1)


def _neighbour_graph(points: np.ndarray) -> sparse.csr_array:
    n = len(points)
    distances, found = nearest(points, min(_GRAPH_NEIGHBOURS, n - 1))
    return sparse.csr_array((distances.ravel(), (np.repeat(np.arange(n), found.shape[1]), found.ravel())), shape=(n, n))


def _connected(points: np.ndarray, graph: sparse.csr_array) -> sparse.csr_array:
    """Join each component to its nearest other by their shortest straight edge, until one is left."""
    while (parts := connected_components(graph, directed=False))[0] > 1:
        labels, bridges = parts[1], []
        for label in np.argsort(np.bincount(labels))[:-1]:
            inside, outside = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
            partners = outside[NeighbourIndex(points[outside]).query(points[inside], 1)[:, 0]]
            gaps = np.linalg.norm(points[inside] - points[partners], axis=1)
            bridges.append((gaps.min(), inside[gaps.argmin()], partners[gaps.argmin()]))
        lengths, starts, ends = zip(*bridges, strict=True)
        graph = graph + sparse.csr_array((lengths, (starts, ends)), shape=graph.shape)
    return graph


def _landmark_scaling(distances: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """de Silva and Tenenbaum's landmark MDS, from (L, n) distances."""
    squares = distances**2
    among = squares[:, landmarks]
    values, vectors = np.linalg.eigh(-0.5 * (among - among.mean(0) - among.mean(1)[:, None] + among.mean()))
    # Paths on a graph zigzag. Axes no stronger than the largest negative eigenvalue hold only that error.
    kept = np.flatnonzero(values > max(-values[0], 1e-9 * values[-1]))
    kept = np.union1d(kept, np.flatnonzero(values > 1e-9 * values[-1])[-2:])[::-1][:_MAX_AXES]
    coordinates = -0.5 * (squares.T - among.mean(1)) @ (vectors[:, kept] / np.sqrt(values[kept]))
    coordinates -= coordinates.mean(0)
    return coordinates @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]
