"""Adding rows to a fitted map: the same graph and the same solver, with the old rows tied to their places."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import inliers
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import stacked, take_rows
from uncrumple._arrays.threads import in_background, thread_count
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.training_rows import ROW_BYTES, SAMPLE_ROWS, coordinates_of, map_some
from uncrumple._estimators import stages
from uncrumple._estimators.changes import Update, new_regions
from uncrumple._estimators.distance_map import DistanceMap
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._estimators.method import Fitted
from uncrumple._estimators.options import check_options
from uncrumple._estimators.widening import widened
from uncrumple._layout.placement import N_NEIGHBORS
from uncrumple._layout.problem import Pins
from uncrumple._layout.solver import Layout
from uncrumple._layout.start import starting_places
from uncrumple._limits import memory_size
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.exact import ExactIndex
from uncrumple._neighbors.links import Links, joined, measured, searched
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import check_distances, nearest_given
from uncrumple._neighbors.prototypes import Prototypes
from uncrumple._neighbors.space import Space

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple

_LARGE = SAMPLE_ROWS  # old rows, from which an update saves work that is no longer cheap
_FEW = 100  # rows in new regions, which then find their places with no coarse level
_REFIT_ORDER = 0.9  # of the distance order that a refit would hold


def check_updatable(model: "Uncrumple") -> None:
    check_options(model, model._allowed)
    if isinstance(model._map, FittedMap) and not model._map.placement:
        raise ValueError(
            "This model holds none of its rows, as it was fitted with refine=False or by release 0.1, "
            "so no rows can be added to them. Fit it again with refine=True."
        )
    if model.n_components != model.embedding_.shape[1]:
        raise ValueError(f"The map has {model.embedding_.shape[1]} columns, and an update cannot change n_components.")


def updated(
    options: "Uncrumple", old: Fitted, embedding: np.ndarray, rows: PreparedRows, rng: np.random.Generator
) -> tuple[Fitted, np.ndarray, Update]:
    """The stages, the whole map and the changes, once `rows` are added to the map `embedding`."""
    n_old, n_added = len(embedding), len(rows)
    n_components, n_threads = embedding.shape[1], thread_count(options.n_jobs)
    old = replace(old, preparation=replace(old.preparation, context=rows.context))  # a new batch keeps its alignment

    # 1. Place the rows on the old map, which is where they start.
    known = rows if options.metric != "precomputed" else _to_fitted_rows(rows, n_old)
    table = map_some(known, np.arange(n_added), old.map.places_and_copies, n_components + 1, np.float64, n_threads)
    growth = _Growth(options, old, rows, np.vstack([embedding, table[:, :-1]]), rng)
    is_copy = table[:, -1] > 0

    # 2. Link them to the old rows, and lay all of them out.
    if isinstance(old.map, DistanceMap):
        wanted = np.arange(n_added)
        grown = None if is_copy.all() else growth.by_distance(np.flatnonzero(~is_copy))
    else:
        wanted = rows.sample(memory_size() // (2 * ROW_BYTES), rng)
        grown = growth.by_coordinates(wanted, is_copy)
    fitted, whole = grown.fitted if grown else old, growth.guesses.copy()
    numbers, places = fitted.map.laid_out()
    is_laid = np.zeros(len(whole), bool)
    is_laid[numbers] = True
    is_copy = ~is_laid[n_old:] & (is_copy | _lie_on(whole[n_old:], embedding[~is_laid[:n_old]], np.ptp(embedding)))

    # 3. Copies and wild rows are not laid out. Old ones follow the nearest row that is, and new ones are placed.
    is_new_region = np.zeros(len(whole), bool)
    if grown:
        whole[numbers] = places
        is_new_region[numbers] = grown.pins.is_new_region
        if len(others := np.flatnonzero(~is_laid[:n_old])):
            leaders = numbers[numbers < n_old]
            nearest = leaders[ExactIndex(growth.guesses[leaders]).nearest(growth.guesses[others], 1)[:, 0]]
            whole[others] += whole[nearest] - growth.guesses[nearest]
        others = np.flatnonzero(~is_laid[n_old:])
        whole[n_old + others] = map_some(rows, others, fitted.map.encode, n_components, np.float64, n_threads)
        if len(others):
            is_new_region[n_old + others] = is_new_region[
                numbers[ExactIndex(places).nearest(whole[n_old + others], 1)[:, 0]]
            ]
    is_new_region[growth.wild] = True

    moved = float(np.linalg.norm(whole[:n_old] - embedding) / np.linalg.norm(embedding - embedding.mean(0)))
    needs_refit = bool(grown and grown.layout.order_share < _REFIT_ORDER)
    return fitted, whole, Update(n_old, is_new_region[n_old:] & ~is_copy, is_copy, moved, needs_refit)


@dataclass(frozen=True, eq=False)
class _Grown:
    fitted: Fitted
    pins: Pins
    layout: Layout


@dataclass(eq=False)
class _Growth:
    options: "Uncrumple"
    old: Fitted
    rows: PreparedRows  # to add
    guesses: np.ndarray  # the places on the old map of its rows, and then of `rows`
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.n_old = len(self.guesses) - len(self.rows)
        self.n_threads = thread_count(self.options.n_jobs)
        self.wild = np.empty(0, int)  # the numbers of rows too far out to be laid out

    def by_coordinates(self, wanted: np.ndarray, is_copy: np.ndarray) -> _Grown | None:
        """The map with those of the rows `wanted` that it lacks, or None if it has them all."""
        old = self.old
        assert isinstance(old.map, FittedMap) and old.map.placement and old.manifold
        placement = old.map.placement
        both = self._coordinates(wanted, is_copy)
        if len(both.rows) == len(placement.rows):
            return None
        k = stages.n_neighbors(self.options, len(both.rows))
        cells, order = placement.index.grown(both.points, self.rng, self.n_threads, max(k, N_NEIGHBORS) + 1)
        laid = Sample(both.pca, cells.points, both.residual[order], both.rows[order])
        space = self._linked(laid, cells, order, k)
        pins, layout = self._laid_out(space, laid.rows, laid.pca.scale, old.links.scale if old.links else None)
        grown = FittedMap.of_places(laid, cells, layout.places, layout.width, placement.n_shared_axes)
        prototypes = self._prototypes(laid, pins)
        links = Links(space.graph.neighbors, laid.residual, layout.scale)
        fitted = Fitted(old.preparation, old.manifold, prototypes, grown, layout.history, layout.summary, links)
        return _Grown(fitted, pins, layout)

    def by_distance(self, fresh: np.ndarray) -> _Grown:
        """The map with the rows `fresh`."""
        old, rows = self.old.map, self.rows
        assert isinstance(old, DistanceMap)
        numbers, index = np.r_[old.rows, self.n_old + fresh], old.index
        if index:
            added = stages.stored_rows(index.metric, rows)[fresh]
            both = stacked([index.rows, sparse.csr_array(added) if sparse.issparse(index.rows) else dense(added)])
            space, index, numbers = self._linked_by_metric(old, index.metric, both, numbers)
        else:
            k = stages.n_neighbors(self.options, len(numbers))
            edges = _joined_edges(old.graph, take_rows(rows.source, fresh)[:, numbers], k)
            space = Space.of_graph(edges, k, by_length=True)
        pins, layout = self._laid_out(space, numbers, space.unit, None)
        grown = DistanceMap.of_places(space, index, numbers, layout.places, layout.width)
        return _Grown(replace(self.old, map=grown, history=layout.history, summary=layout.summary), pins, layout)

    def _coordinates(self, wanted: np.ndarray, is_copy: np.ndarray) -> Sample:
        """The old rows in the order of their index, and then the distinct new ones that are not wild."""
        assert isinstance(self.old.map, FittedMap) and self.old.map.placement
        placement, pca, links = self.old.map.placement, self.old.pca, self.old.links
        added = Sample(pca, *coordinates_of(self.rows, wanted, pca, self.n_threads), wanted)
        # A model of release 0.2 does not say how much the axes leave out of its rows.
        left_out = links.residual if links else np.full(len(placement.rows), np.median(added.residual))
        old = Sample(pca, placement.index.points, left_out, placement.rows)
        # A row that matches an old one on the axes is another row after all if more of it lies outside them.
        is_fresh = ~is_copy[wanted]
        if links:
            is_fresh |= added.residual > 2 * left_out[placement.copies(added.points)] + 1e-4
        lengths = np.sqrt(np.r_[squares(old.points) + left_out, squares(added.points) + added.residual])
        is_wild = ~inliers(lengths[:, None])[len(left_out) :]
        self.wild = self.n_old + wanted[is_wild]
        added = added.take(np.flatnonzero(is_fresh & ~is_wild))

        wider = widened(old, placement.n_shared_axes, added, self.rows)
        if wider is not pca:
            added = Sample(wider, *coordinates_of(self.rows, added.rows, wider, self.n_threads), added.rows)
        points = np.vstack([np.pad(old.points, [(0, 0), (0, wider.axes.shape[1] - pca.axes.shape[1])]), added.points])
        both = Sample(wider, points, np.r_[left_out, added.residual], np.r_[old.rows, self.n_old + added.rows])
        is_kept = np.arange(len(points)) < len(left_out)
        is_kept[distinct_rows(points)] = True
        return both if is_kept.all() else both.take(np.flatnonzero(is_kept))

    def _linked(self, laid: Sample, cells: CellIndex, order: np.ndarray, k: int) -> Space:
        """The graph of the rows `laid`. `order` gives their positions in the old index, which the new rows follow."""
        links, manifold = self.old.links, self.old.manifold
        assert manifold
        points = stages.points_to_draw(self.options, laid, manifold)
        filed, residual = np.arange(len(points)), laid.residual.astype(np.float32)
        if points is not laid.points:
            cells, filed = CellIndex.fit(points, self.rng, self.n_threads, k + 1)
            residual = np.zeros_like(residual)
        is_old = laid.rows < self.n_old
        if links is None or links.neighbors.shape[1] < k or is_old.mean() < 1 / 2:
            graph = searched(cells, filed, residual, np.arange(len(points)), k, self.n_threads)
        else:
            with in_background(self.n_threads) as start:
                added = start(searched, cells, filed, residual, np.flatnonzero(~is_old), k, self.n_threads)
                earlier = np.argsort(order).astype(np.int32).take(links.neighbors[order[is_old], :k])
                known = measured(points, residual, np.flatnonzero(is_old), earlier)
            graph = joined(known, added.result(), is_old, k)
        return Space.of_points(points, residual, graph)

    def _linked_by_metric(
        self, old: DistanceMap, metric: Metric, stored: Matrix, numbers: np.ndarray
    ) -> tuple[Space, PivotIndex, np.ndarray]:
        """The same as `stages.link_stored`, for `stored` rows that begin with the `old` ones."""
        kept = distinct_rows(stored)
        k = stages.n_neighbors(self.options, len(kept))
        if old.graph.neighbors.shape[1] < k or len(kept) > 2 * len(old.rows):
            return stages.link_stored(self.options, metric, stored, numbers, self.rng)
        index, order = PivotIndex.fit(metric, stored[kept], self.rng, self.n_threads, max(k, N_NEIGHBORS))
        is_old = order < len(old.rows)
        distances, found = index.own_neighbors(k, self.n_threads, np.flatnonzero(~is_old))
        earlier = Affinities(np.argsort(order)[old.graph.neighbors[order[is_old]]], old.graph.distances[order[is_old]])
        graph = joined(earlier, Affinities(found, distances), is_old, k)
        space = Space._of_distances(graph.distances, graph.neighbors, index.far, self.n_threads)
        return space, index, numbers[kept[order]]

    def _laid_out(self, space: Space, numbers: np.ndarray, unit: float, scale: float | None) -> tuple[Pins, Layout]:
        """`unit` is the map's length of 1 in `space`, and `scale` that of the old layout, if it is known."""
        guesses, is_old = self.guesses[numbers] / unit, numbers < self.n_old
        with in_background(self.n_threads) as start:
            start(lambda: space.graph.matrix)  # which the solver will need
            pins = Pins(guesses, is_old, new_regions(space.graph, is_old, guesses))
        is_settled = is_old.sum() > max(_LARGE, len(is_old) / 2) and pins.is_new_region.sum() < _FEW
        pins = replace(pins, places=starting_places(pins, space), scale=scale if is_settled else None)
        return pins, stages.lay_out(self.options, space, self.rng, pins)

    def _prototypes(self, laid: Sample, pins: Pins) -> Prototypes:
        """A large map keeps its own and gains the new regions', which a new sample might miss."""
        old = self.old.prototypes
        assert old
        if pins.is_old.sum() < _LARGE or pins.is_old.mean() < 1 / 2:
            return stages.prototypes(laid.take(sample_rows(len(laid.rows), SAMPLE_ROWS, self.rng)), self.rng)
        centres = np.pad(old.centres, [(0, 0), (0, laid.points.shape[1] - old.centres.shape[1])])
        rows = np.flatnonzero(pins.is_new_region)
        if len(rows) < N_NEIGHBORS:
            return Prototypes(centres, old.radii)
        added = stages.prototypes(laid.take(rows[sample_rows(len(rows), SAMPLE_ROWS // 16, self.rng)]), self.rng)
        is_tight = added.radii < 2 * old.radii.max()  # the mean of scattered outliers stands for none of them
        return Prototypes(np.vstack([centres, added.centres[is_tight]]), np.r_[old.radii, added.radii[is_tight]])


def _lie_on(places: np.ndarray, others: np.ndarray, width: float) -> np.ndarray:
    """(m,) which of `places` are one of `others`, to the precision of float32."""
    if not len(others):
        return np.zeros(len(places), bool)
    nearest = others[ExactIndex(others.astype(np.float64)).nearest(places, 1)[:, 0]]
    return np.abs(places - nearest).max(1) <= 1e-6 * width


def _to_fitted_rows(rows: PreparedRows, n_old: int) -> PreparedRows:
    """The new rows' distances to the old. A row with no edge to any is given a long one, for a place to start from."""
    known: Any = take_rows(rows.source, np.arange(len(rows)))[:, :n_old]
    if sparse.issparse(known):
        alone = np.flatnonzero(np.diff(known.indptr) == 0)
        known = known + sparse.csr_array((np.full(len(alone), known.max() or 1.0), (alone, 0 * alone)), known.shape)
    return replace(rows, source=known)


def _joined_edges(graph: Affinities, distances: Matrix, k: int) -> sparse.coo_array:
    """The old `graph`, and edges from each new row to its nearest in `distances` (new, old and new)."""
    check_distances(distances)
    if sparse.issparse(distances):
        added = sparse.coo_array(distances)
        starts, ends, lengths = added.row, added.col, added.data
    else:
        lengths, ends = nearest_given(distances, min(k + 1, distances.shape[1]))
        starts = np.arange(len(ends)).repeat(ends.shape[1])
    starts = np.r_[np.arange(len(graph)).repeat(graph.neighbors.shape[1]), len(graph) + starts]
    lengths, ends = np.r_[graph.distances.ravel(), lengths.ravel()], np.r_[graph.neighbors.ravel(), ends.ravel()]
    return sparse.coo_array((lengths, (starts, ends)), (distances.shape[1],) * 2)
