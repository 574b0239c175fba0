"""The one notion of distance between rows. A new kind is a new subclass of `Distances`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.utils.extmath import row_norms

from uncrumple import _limits as limits
from uncrumple._arrays.duplicates import unique_rows
from uncrumple._arrays.pca import MAX_AXES, PrincipalComponents, in_basis, inliers, narrowing_basis
from uncrumple._arrays.rows import Matrix, blocks, dense, median_rows, sample_rows, values_per_row
from uncrumple._arrays.sources import Source, take_rows
from uncrumple._arrays.threads import serial_blas
from uncrumple._denoise.manifold import denoised
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import EXACT_ROWS, CellIndex, nearest_among
from uncrumple._neighbors.geodesics import unrolled
from uncrumple._neighbors.graph import LANDMARKS, UNJOINED, Graph, principal_coordinates
from uncrumple._neighbors.index import NeighborIndex
from uncrumple._neighbors.laid_out import LaidOut
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex, both_ways

Tile = tuple[slice, np.ndarray]  # a run of all the rows, and the squared distances (queries, run) to it

_TABLED_ROWS = 5000  # up to here, distances that are dear are worked out once and kept
_TABLED_STEPS = 4e8  # edges visited for all of a graph's shortest paths: a few seconds
_PAIRED_ROWS = 2000  # give a column's share to about 1%
_NEAR = 30  # of each node in a larger graph, to which the edges are followed


class IndexedGraph(NamedTuple):
    """A neighbour graph whose nodes are the distinct rows, in the order of the index that found their neighbours."""

    graph: Graph
    search: NeighborIndex | None  # None where a model had found them
    rows: np.ndarray  # each node's first row
    nodes: np.ndarray  # each row's node


class Distances(ABC):
    """The distances among `n_rows` rows. Row numbers are always given in rising order."""

    n_rows: int

    @property
    def laid_out(self) -> LaidOut | None:
        """What a model knows, if it was fitted to these rows."""
        return None

    @abstractmethod
    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        """Squared distances from `rows` to every row, as one tile for each of ``tile_runs(len(rows), n_rows)``."""

    @abstractmethod
    def among(self, rows: np.ndarray) -> "Distances":
        """The distances among `rows` alone, in memory."""

    @abstractmethod
    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """A few dense columns whose straight distances come close to these, for what needs a shape, as loops do."""

    @cached_property
    def points(self) -> np.ndarray:
        """The `coordinates` of all rows."""
        return self.coordinates(np.arange(self.n_rows))

    @property
    def n_distinct(self) -> int:
        return len(self._unique[0])

    def matrix(self) -> np.ndarray:
        """All the distances, not squared: for a few rows."""
        return np.sqrt(np.hstack([squared for _, squared in self.to_all(np.arange(self.n_rows))]))

    def graph(self, k: int, rng: np.random.Generator, n_threads: int = 1, *, merge_copies: bool = True) -> IndexedGraph:
        """Of k neighbours, which must be fewer than the nodes."""
        rows, nodes = self._unique if merge_copies else [np.arange(self.n_rows)] * 2
        with serial_blas():
            graph, index, order = self._linked(rows, k, rng, n_threads)
        return IndexedGraph(graph, index, rows[order], np.argsort(order)[nodes])

    def distinct(self) -> tuple["Distances", np.ndarray, np.ndarray]:
        """The distances among the first of each set of equal rows, those rows, and each row's position among them."""
        firsts, copies = self._unique
        return self if len(firsts) == self.n_rows else self._without_copies(firsts), firsts, copies

    def _without_copies(self, rows: np.ndarray) -> "Distances":
        return self.among(rows)

    def whole(self) -> np.ndarray | None:
        """The rows themselves, where they are dense and in memory, and their straight distances are these."""
        return None

    def components(self) -> np.ndarray | None:
        """Each row's connected component, in a graph that has several."""
        return None

    def body(self) -> np.ndarray:
        """The rows whose `coordinates` mean something."""
        return np.arange(self.n_rows)

    def column_shares(self) -> np.ndarray | None:
        """Each prepared column's mean share of a pair's squared distance, where that is a sum over the columns."""
        return None

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        return unique_rows(self.points)

    def _linked(self, rows: np.ndarray, k: int, rng: np.random.Generator, n_threads: int) -> "_Linked":
        # A few rows are searched exactly and at no cost, so that a model has no say in their graph.
        known = self.laid_out if len(rows) > EXACT_ROWS else None
        known = known if known and known.has_graph(len(rows), k) and np.array_equal(np.sort(known.rows), rows) else None
        points = self.points[known.rows if known else rows]
        points -= points.mean(axis=0)
        points /= (unit := float(max(points.max(), -points.min())) or 1.0)  # the search works in float32
        if known and known.neighbors is not None:
            is_ranked = len(known.pca.centre) == known.points.shape[1]  # else by more columns than `points` has
            index, order = None, rows.searchsorted(known.rows)
            found = nearest_among(points, known.neighbors[:, : k if is_ranked else None], k, n_threads)
        else:
            index, order = CellIndex.fit(points, rng, n_threads, k)
            points, found = index.points, index.own_neighbors(k, n_threads)
        return replace(Graph.of_points(points, 0.0, Affinities(found[1], found[0])), unit=unit), index, order


_Held = tuple[slice, Matrix, np.ndarray]
_Linked = tuple[Graph, NeighborIndex | None, np.ndarray]  # and where each node was among the rows that were given


def tile_runs(n_asked: int, n_rows: int) -> list[slice]:
    """How all the rows are cut into tiles. It is the same in every space, so that tiles can be compared."""
    width = min(max(limits.TILE_CELLS // n_asked, 1), limits.WHOLE_ROWS)
    return [slice(start, min(start + width, n_rows)) for start in range(0, n_rows, width)]


class Straight(Distances):
    """Euclidean distances in all columns. Rows that are not in memory are read a long run at a time."""

    def __init__(
        self,
        rows: Source,
        take: Callable[[np.ndarray], Matrix] | None = None,
        n_axes: int = MAX_AXES,
        laid_out: LaidOut | None = None,
    ) -> None:
        """`take` gives the rows to compare, where they are not `rows` as they stand. `n_axes` bounds `coordinates`."""
        self.n_rows, self._n_axes, self._offered = rows.shape[0], n_axes, laid_out
        self._rows = take or partial(_rising_rows, rows)
        first = self._rows(median_rows(min(self.n_rows, 1 + limits.TILE_CELLS // max(rows.shape[1], 1)), rows.shape[1]))
        self.n_columns = first.shape[1]
        # Products lose digits far from the origin. The median stays among the points when one is an outlier.
        self._origin = None if sparse.issparse(first) else np.median(first, axis=0)
        is_held = take is None and isinstance(rows, np.ndarray)
        self._read_rows = self.n_rows if is_held else limits.HELD_CELLS // max(values_per_row(first), 1)
        self._held: _Held | None = None

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        parts = tile_runs(len(rows), self.n_rows)
        if self.n_rows <= self._read_rows:
            _, points, norms = self._holding(slice(0, self.n_rows), self._held)
            asked, asked_norms = points[rows], norms[rows]
        else:
            asked, asked_norms = self._centred(rows)
        asked = -2 * asked
        # Within the product, the lengths cost two more columns. Added afterwards, they cost two passes over each tile.
        is_lifted = self._origin is not None and len(rows) > self.n_columns
        if is_lifted:
            asked = np.column_stack([asked, np.ones(len(rows)), asked_norms])
        latest = self._held  # another thread may be reading elsewhere
        for run in parts:
            held, points, norms = latest = self._holding(run, latest)
            within = slice(run.start - held.start, run.stop - held.start)
            if is_lifted:
                squared = asked @ np.column_stack([points[within], norms[within], np.ones(run.stop - run.start)]).T
            else:
                squared = dense(asked @ points[within].T)
                squared += norms[within]
                squared += asked_norms[:, None]
            yield run, _zero_to_self(np.maximum(squared, 0, out=squared), rows, run)

    def among(self, rows: np.ndarray) -> "Straight":
        return self if len(rows) == self.n_rows else Straight(self._rows(rows), n_axes=self._n_axes)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return self.points[rows] if self.n_rows <= self._read_rows and self._basis else self._projected(rows)

    @cached_property
    def points(self) -> np.ndarray:
        return self._projected(np.arange(self.n_rows))

    def _projected(self, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, -(-len(rows) // max(self._read_rows, 1)) or 1)
        return np.vstack([in_basis(self._rows(part), self._basis) for part in parts])

    @cached_property
    def laid_out(self) -> LaidOut | None:
        offered, shape = self._offered, (self.n_rows, self.n_columns)
        return offered if offered and offered.is_of(self._rows, shape, self._read_rows) else None

    def whole(self) -> np.ndarray | None:
        is_held = self._origin is not None and self.n_rows <= self._read_rows
        return self._rows(np.arange(self.n_rows)) if is_held else None

    def column_shares(self) -> np.ndarray | None:
        some = self._rows(sample_rows(self.n_rows, _PAIRED_ROWS))
        steps = some - some[np.random.default_rng(0).permutation(some.shape[0])]
        totals = row_norms(steps, squared=True)
        return (steps * steps).T @ np.divide(1, totals, 0 * totals, where=totals > 0) / max(np.count_nonzero(totals), 1)

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        """By the rows themselves where they can be held, since a product may round equal rows differently."""
        return unique_rows(self._rows(np.arange(self.n_rows)) if self.n_rows <= self._read_rows else self.points)

    def _without_copies(self, rows: np.ndarray) -> "Straight":
        shape = np.broadcast_to(0.0, (len(rows), self.n_columns))  # the rows may be too many to load
        return Straight(shape, lambda some: self._rows(rows[some]), self._n_axes)

    @cached_property
    def _basis(self) -> PrincipalComponents | None:
        if self.n_columns <= self._n_axes:
            return None
        if self.laid_out:
            return self.laid_out.pca
        some = self._rows(sample_rows(self.n_rows, limits.AXES_ROWS))
        return narrowing_basis(some[inliers(some)])

    def _centred(self, rows: np.ndarray) -> tuple[Matrix, np.ndarray]:
        points = self._rows(rows) if self._origin is None else self._rows(rows) - self._origin
        return points, row_norms(points, squared=True)

    def _holding(self, run: slice, held: "_Held | None") -> "_Held":
        """Centred rows that include `run`, and their squared lengths. Those `held` will do if they include it."""
        if held is None or run.start < held[0].start or run.stop > held[0].stop:
            read = slice(run.start, min(max(run.stop, run.start + self._read_rows), self.n_rows))
            held = self._held = read, *self._centred(np.arange(read.start, read.stop))
        return held


class Unrolled(Distances):
    """Distances along the manifold, with all that lies off it still counted."""

    def __init__(self, along: Straight, narrow: Straight, whole: Straight) -> None:
        self.n_rows = whole.n_rows
        self._parts = along, narrow, whole

    @classmethod
    def of(cls, whole: Distances, seed: int, n_threads: int = 1) -> "Unrolled":
        """Each row's position on the flattened manifold, beside its offset from it."""
        assert isinstance(whole, Straight)
        clean = denoised(whole.points, seed)
        return cls(
            Straight(np.hstack([unrolled(clean, seed, n_threads), whole.points - clean])), Straight(whole.points), whole
        )

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        along, narrow, whole = self._parts
        if narrow.n_columns == whole.n_columns:
            yield from along.to_all(rows)
            return
        # The manifold is found in the leading components. The others add to each distance as they are.
        for (run, squared), (_, inside), (_, total) in zip(*(part.to_all(rows) for part in self._parts), strict=True):
            yield run, squared + np.maximum(total - inside, 0)

    def among(self, rows: np.ndarray) -> "Unrolled":
        return Unrolled(*(part.among(rows) for part in self._parts))

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return self._parts[0].coordinates(rows)


class Pairwise(Distances):
    """Distances between rows that have no coordinates of their own."""

    @abstractmethod
    def between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray: ...

    def to_all(self, rows: np.ndarray) -> Iterator[Tile]:
        for run in tile_runs(len(rows), self.n_rows):
            yield run, _zero_to_self(np.square(self.between(rows, np.r_[run]), dtype=np.float64), rows, run)

    def among(self, rows: np.ndarray) -> Distances:
        return _Subset(self, rows)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return self.points[rows]

    @cached_property
    def points(self) -> np.ndarray:
        numbers, landmarks = np.arange(self.n_rows), sample_rows(self.n_rows, LANDMARKS)
        found = principal_coordinates(
            lambda rows, others: self.between(rows, numbers[others]), landmarks, self.n_rows, 1
        )
        return found[0].astype(np.float64)


class ByMetric(Pairwise):
    """Under any other metric, of rows in the form that it stores."""

    def __init__(self, metric: Metric, rows: Matrix) -> None:
        self.n_rows, self._metric, self._rows = rows.shape[0], metric, rows

    def between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        if callable(self._metric.name) and self.n_rows <= _TABLED_ROWS:
            return self._table[np.ix_(some, others)]
        return self._metric.between(self._rows[some], self._rows[others])

    @cached_property
    def _table(self) -> np.ndarray:
        return self._metric.between(self._rows, self._rows)

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        return unique_rows(self._rows)

    def _linked(self, rows: np.ndarray, k: int, rng: np.random.Generator, n_threads: int) -> _Linked:
        index, order = PivotIndex.fit(self._metric, self._rows[rows], rng, n_threads, k)
        return Graph.of_index(index, k, n_threads), index, order


class Precomputed(Pairwise):
    """From a square matrix."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.n_rows, self._matrix = len(matrix), matrix

    def between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._matrix[np.ix_(some, others)]

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        return unique_rows(self._matrix)

    def _linked(self, rows: np.ndarray, k: int, rng: np.random.Generator, n_threads: int) -> _Linked:
        index = PrecomputedIndex(rows, self._matrix)
        return Graph.of_index(index, k, n_threads), index, np.arange(len(rows))


class Paths(Pairwise):
    """The shortest paths along a sparse graph's edges."""

    def __init__(self, edges: Matrix) -> None:
        self.n_rows, self._edges = edges.shape[0], edges

    def between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.n_rows > _TABLED_ROWS or self.n_rows * self._edges.nnz > _TABLED_STEPS:
            return self._estimated_paths(some, others)
        return self._paths[np.ix_(some, others)]

    @cached_property
    def points(self) -> np.ndarray:
        return self._near.points.astype(np.float64) * self._near.unit

    def components(self) -> np.ndarray | None:
        return self._near.components if self._near.n_connected_components > 1 else None

    def body(self) -> np.ndarray:
        return self._near.body

    @cached_property
    def _near(self) -> Graph:
        return Graph.of_graph(self._edges, min(_NEAR, self.n_rows - 1))

    @cached_property
    def _unique(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.n_rows), np.arange(self.n_rows)

    def _linked(self, rows: np.ndarray, k: int, rng: np.random.Generator, n_threads: int) -> _Linked:
        return Graph.of_graph(self._edges, k), PrecomputedIndex(rows), rows

    @cached_property
    def _paths(self) -> np.ndarray:
        edges = both_ways(self._edges, by_length=True)
        nodes = np.arange(edges.shape[0])
        paths = np.vstack([dijkstra(edges, indices=nodes[part]).astype(np.float32) for part in blocks(*edges.shape)])
        is_joined = np.isfinite(paths)
        return np.where(is_joined, paths, np.float32(UNJOINED) * paths.max(initial=0, where=is_joined))

    def _estimated_paths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Along the edges to each node's nearest, and beyond those from the paths to landmarks."""
        graph = self._near
        assert graph.components is not None
        paths = np.maximum(
            graph.far(first, second), np.nextafter(graph.affinities.radii[first, None], np.float32(np.inf))
        )
        paths[graph.components[first, None] != graph.components[second]] = UNJOINED
        near = graph.affinities.neighbors[first]
        places = np.minimum(np.searchsorted(second, near), len(second) - 1)
        rows, ranks = np.nonzero(second[places] == near)
        paths[rows, places[rows, ranks]] = graph.affinities.distances[first[rows], ranks]
        return paths * graph.unit


class _Subset(Pairwise):
    """Some rows, whose coordinates and graph are still those of the `whole`."""

    def __init__(self, whole: Pairwise, rows: np.ndarray) -> None:
        self.n_rows, self._whole, self._rows = len(rows), whole, rows

    def between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self._whole.between(self._rows[some], self._rows[others])

    @cached_property
    def points(self) -> np.ndarray:
        return self._whole.points[self._rows]

    @property
    def n_distinct(self) -> int:
        return self._whole.n_distinct

    def graph(self, k: int, rng: np.random.Generator, n_threads: int = 1, *, merge_copies: bool = True) -> IndexedGraph:
        whole = self._whole.graph(k, rng, n_threads, merge_copies=merge_copies)
        return whole._replace(nodes=whole.nodes[self._rows])

    def components(self) -> np.ndarray | None:
        components = self._whole.components()
        return None if components is None else components[self._rows]

    def body(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self._rows, self._whole.body()))


def _rising_rows(source: Source, rows: np.ndarray) -> Matrix:
    """Without a copy, if they are all."""
    return take_rows(source, slice(None) if len(rows) == source.shape[0] else rows)


def _zero_to_self(squared: np.ndarray, rows: np.ndarray, run: slice) -> np.ndarray:
    own = np.flatnonzero((rows >= run.start) & (rows < run.stop))
    squared[own, rows[own] - run.start] = 0
    return squared
