"""The waist of the method: whatever the user has becomes a neighbour graph, with a way to ask for far distances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra

from uncrumple._arrays.pca import LandmarkScaling
from uncrumple._arrays.rows import Matrix, blocks, in_threads, runs, sample_rows, squares
from uncrumple._neighbors.affinities import PROBED_ROWS, Affinities
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex, both_ways, graph_neighbors

# From the numbers of a few rows (L,), and of others (m,) or a slice of all, to the distances (L, m) between them.
FarDistances = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]

LANDMARKS = 512
_PATH_STEPS = 2e8  # edges visited in all, which bounds a large graph's landmarks
_SMALL_COMPONENT = 0.05  # of the largest
_AXES = 24
UNJOINED = 1.1  # times the longest path: the distance between components that no path joins


@dataclass(frozen=True, eq=False)
class Graph:
    """All that the later stages know of n rows."""

    affinities: Affinities
    far: FarDistances
    points: np.ndarray  # (n, T) float32, centred and widest axis first, whose distances are roughly the true ones
    unit: float = 1.0  # the true length of a distance of 1 here
    components: np.ndarray | None = None  # (n,) each node's connected component, in a given graph; no path joins two

    @property
    def n_connected_components(self) -> int:
        return 1 if self.components is None else int(self.components.max()) + 1

    @property
    def body(self) -> np.ndarray:
        """The rows whose `points` mean something: all but those in a graph's small components."""
        return (
            np.arange(len(self.points))
            if self.components is None
            else np.flatnonzero(~_in_small_component(self.components))
        )

    def widest_axes(self, count: int) -> np.ndarray:
        """(n, count) principal components of all the `points`, whose axes may be a sample's and lean by chance."""
        turn = np.eye(self.points.shape[1], count, dtype=np.float32)
        if self.components is None:  # a graph's small components are strewn in its first two axes
            centre = self.points.mean(0, dtype=np.float64).astype(np.float32)
            parts = (self.points[part] - centre for part in blocks(*self.points.shape))
            axes = np.linalg.eigh(sum((part.T @ part).astype(np.float64) for part in parts))[1][:, ::-1][:, :count]
            turn[:, : axes.shape[1]] = axes * np.where(axes.diagonal() < 0, -1, 1)
        return self.points @ turn

    @classmethod
    def of_points(cls, points: np.ndarray, residual: np.ndarray | float, affinities: Affinities) -> "Graph":
        """`residual` (n,) is the squared length that the columns of `points` leave out of a row."""
        return cls(affinities.allowing_for_noise(points), StraightDistances(points, residual), points)

    @classmethod
    def of_index(cls, index: PivotIndex | PrecomputedIndex, k: int, n_threads: int) -> "Graph":
        return cls.of_distances(*index.own_neighbors(k, n_threads), index.far, n_threads)

    @classmethod
    def of_graph(cls, matrix: Matrix, k: int, *, by_length: bool = False) -> "Graph":
        """Far distances are shortest paths. Pieces that no path joins are set a little farther apart than that."""
        edges = both_ways(matrix, by_length=by_length)
        if not edges.nnz:
            raise ValueError("The graph has no edges.")
        n_connected_components, components = connected_components(edges, directed=False)
        is_small = _in_small_component(components)
        candidates = np.flatnonzero(~is_small)
        landmarks = candidates[sample_rows(len(candidates), int(np.clip(_PATH_STEPS / edges.nnz, 32, LANDMARKS / 2)))]
        paths = np.concatenate(
            [dijkstra(edges, indices=landmarks[part]).astype(np.float32) for part in runs(len(landmarks), 16)]
        )
        is_joined = np.isfinite(paths)
        unit = float(max(paths[is_joined].max(), edges.data.max()))
        paths = np.where(is_joined, paths / np.float32(unit), np.float32(UNJOINED))
        points, residual = principal_coordinates(
            lambda _, others: paths[:, others], landmarks, len(components), 1, ~is_small
        )
        distances, neighbors = graph_neighbors(edges, points, k)
        distances /= np.float32(unit)
        # Small components would all be alike, and take the first axis. They are strewn round the rest instead.
        rim = np.quantile(squares(points[candidates, :2]), 0.99)
        rng = np.random.default_rng(0)
        directions = rng.normal(size=(n_connected_components, 2))[components[is_small], : points.shape[1]]
        points[is_small] = rng.normal(size=(is_small.sum(), points.shape[1])) * 1e-3 * np.sqrt(rim)
        points[is_small, :2] += directions * np.sqrt(rim / squares(directions))[:, None]
        residual[is_small] = 0
        # Paths zigzag, the more so in many dimensions. Points that stretched the edges would pass for a flat sheet.
        some = candidates[sample_rows(len(candidates), PROBED_ROWS)]
        stretches = np.sqrt(squares(points[neighbors[some]] - points[some, None]).sum(1))
        stretch = np.median(stretches / np.maximum(np.sqrt(squares(distances[some])), 1e-15))
        far = StraightDistances(points, residual)
        return cls(Affinities(neighbors, distances), far, points / np.float32(max(stretch, 1)), unit, components)

    @classmethod
    def of_distances(cls, distances: np.ndarray, neighbors: np.ndarray, true: FarDistances, n_threads: int) -> "Graph":
        landmarks = sample_rows(len(neighbors), LANDMARKS)
        unit = float(true(landmarks, landmarks).mean()) or 1.0

        def far(rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
            return (true(rows, others) / unit).astype(np.float32)

        points = principal_coordinates(far, landmarks, len(neighbors), n_threads)[0]
        affinities = Affinities(neighbors, (distances / unit).astype(np.float32))
        return cls(affinities.allowing_for_noise(points), far, points, unit)


def _in_small_component(components: np.ndarray) -> np.ndarray:
    sizes = np.bincount(components)
    return sizes[components] < max(_SMALL_COMPONENT * sizes.max(), 2)


class StraightDistances:
    """Far distances from coordinates, which a device can also work out for itself."""

    def __init__(self, points: np.ndarray, residual: np.ndarray | float) -> None:
        self.points = points
        self.squares = (squares(points) + residual).astype(np.float32)

    def __call__(self, rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        table = -2 * self.points[rows] @ self.points[others].T
        table += self.squares[others]
        table += self.squares[rows, None]
        return np.sqrt(np.maximum(table, 0, out=table), out=table)


def principal_coordinates(
    far: FarDistances, landmarks: np.ndarray, n: int, n_threads: int, counted: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, np.ndarray]:
    """By landmark MDS: float32 coordinates (n, T), and the squared length (n,) they leave out."""
    among = far(landmarks, landmarks).astype(np.float64) ** 2
    among = (among + among.T) / 2
    scaling = LandmarkScaling(among)
    kept = np.flatnonzero(scaling.values > 1e-6 * abs(scaling.values[-1]))[::-1][:_AXES]

    def coordinates(part: slice) -> np.ndarray:
        squared = far(landmarks, part).T.astype(np.float64) ** 2
        points = scaling.coordinates(squared, kept) if len(kept) else np.zeros((len(squared), 1))
        residual = np.maximum(squared.mean(1) - among.mean() / 2 - squares(points), 0)
        return np.column_stack([points, residual]).astype(np.float32)

    table = np.concatenate(in_threads(coordinates, blocks(n, 2 * len(landmarks)), n_threads))
    points = table[:, :-1] - table[counted, :-1].mean(0)
    # The landmarks' axes lean by chance, and all the rows' do not. Each points towards its longer tail.
    points = points @ np.linalg.eigh(points[counted].T @ points[counted])[1][:, ::-1]
    return points * np.where((points[counted] ** 3).sum(0) < 0, np.float32(-1), np.float32(1)), table[:, -1]
