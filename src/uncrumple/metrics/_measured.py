"""The data's distances under any other metric, from a matrix, or along a graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from uncrumple._arrays.rows import Matrix, blocks, sample_rows
from uncrumple._neighbors.graph import LANDMARKS, UNJOINED, Graph, principal_coordinates
from uncrumple._neighbors.measured import linked, measured
from uncrumple._neighbors.metrics import STRAIGHT, Metric, Metrics
from uncrumple._neighbors.precomputed import both_ways
from uncrumple._structure.groups import groups_by_distance
from uncrumple.metrics._distances import Distances, Straight, Tile, tile_runs
from uncrumple.metrics._spaces import LazyRows, as_table, checked_map, checked_seed, take

Between = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from two sets of row numbers to their distances

_TABLED_ROWS = 5000  # up to here, distances that are dear are worked out once and kept
_TABLED_STEPS = 4e8  # edges visited for all of a graph's shortest paths: a few seconds
_NEAR = 30  # of each node in a larger graph, to which the edges are followed


@dataclass(frozen=True, eq=False)
class Source:
    """All the rows, as `measured` gives them."""

    metric: Metric | None
    rows: Matrix

    @property
    def is_graph(self) -> bool:
        return self.metric is None and sparse.issparse(self.rows)

    @cached_property
    def space(self) -> Graph:
        """Of a graph, whose rows are its nodes."""
        return linked(None, self.rows, _NEAR, 0)[0]

    @cached_property
    def between(self) -> Between:
        metric, rows, n = self.metric, self.rows, self.rows.shape[0]
        if metric and not (callable(metric.name) and n <= _TABLED_ROWS):
            return lambda first, second: metric.between(rows[first], rows[second])
        if self.is_graph and (n > _TABLED_ROWS or n * rows.nnz > _TABLED_STEPS):
            return self._estimated_paths
        matrix = metric.between(rows, rows) if metric else self._paths() if self.is_graph else rows
        return lambda first, second: matrix[np.ix_(first, second)]

    @cached_property
    def points(self) -> np.ndarray:
        if self.is_graph:
            return self.space.points.astype(np.float64) * self.space.unit
        numbers = np.arange(self.rows.shape[0])
        landmarks = sample_rows(len(numbers), LANDMARKS)
        points = principal_coordinates(
            lambda rows, others: self.between(rows, numbers[others]), landmarks, len(numbers), 1
        )
        return points[0].astype(np.float64)

    def _paths(self) -> np.ndarray:
        edges = both_ways(self.rows, by_length=True)
        nodes = np.arange(edges.shape[0])
        paths = np.vstack([dijkstra(edges, indices=nodes[part]).astype(np.float32) for part in blocks(*edges.shape)])
        is_joined = np.isfinite(paths)
        return np.where(is_joined, paths, np.float32(UNJOINED) * paths.max(initial=0, where=is_joined))

    def _estimated_paths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Along the edges to each node's nearest, and beyond those from the paths to landmarks."""
        space = self.space
        assert space.components is not None
        paths = np.maximum(
            space.far(first, second), np.nextafter(space.affinities.radii[first, None], np.float32(np.inf))
        )
        paths[space.components[first, None] != space.components[second]] = UNJOINED
        near = space.affinities.neighbors[first]
        places = np.minimum(np.searchsorted(second, near), len(second) - 1)
        rows, ranks = np.nonzero(second[places] == near)
        paths[rows, places[rows, ranks]] = space.affinities.distances[first[rows], ranks]
        return paths * space.unit


class Measured(Distances):
    """The distances among some rows of a `Source`."""

    def __init__(self, source: Source, numbers: np.ndarray) -> None:
        self.n_rows = len(numbers)
        self._source = source
        self._numbers = numbers

    @classmethod
    def of(cls, table: Any, metric: Any) -> "Measured":
        source = Source(*measured(table, metric, table.take if isinstance(table, LazyRows) else None))
        return cls(source, np.arange(table.shape[0]))

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        for run in tile_runs(len(rows), self.n_rows):
            squared = np.square(self._source.between(self._numbers[rows], self._numbers[run]), dtype=np.float64)
            own = np.flatnonzero((rows >= run.start) & (rows < run.stop))
            squared[own, rows[own] - run.start] = 0
            yield run, squared

    def among(self, rows: np.ndarray) -> "Measured":
        return Measured(self._source, self._numbers[rows])

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return self._source.points[self._numbers[rows]]

    def groups(self, points: np.ndarray, seed: int, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
        labels, separate = groups_by_distance(self._source.metric, self._source.rows, seed, n_threads)
        present, labels = np.unique(labels[self._numbers], return_inverse=True)
        return labels, separate[present]

    def pieces(self) -> np.ndarray | None:
        pieces = self._source.space.components if self._source.is_graph else None
        return None if pieces is None or not pieces.any() else pieces[self._numbers]

    def body(self) -> np.ndarray:
        if not self._source.is_graph:
            return super().body()
        return np.flatnonzero(np.isin(self._numbers, self._source.space.body))


def distances_of(table: Any, metric: Metrics) -> Distances:
    return Straight(table, str(metric)) if metric in STRAIGHT else Measured.of(table, metric)


def paired(X: Any, Z: Any, metric: Metrics, seed: int) -> tuple[Distances, np.ndarray]:
    """What a caller handed in, as the data's distances and the map's coordinates."""
    checked_seed(seed)
    data = X if isinstance(X, Distances) else distances_of(as_table(X, "X"), metric)
    Z = as_table(Z, "Z")
    if data.n_rows != Z.shape[0]:
        raise ValueError(f"X has {data.n_rows} rows and Z has {Z.shape[0]}. A map needs one row for each row of X.")
    return data, checked_map(take(Z, np.arange(Z.shape[0])))
