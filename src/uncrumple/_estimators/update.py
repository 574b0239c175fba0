"""Adding rows to a fitted map: the same graph and the same solver, with the old rows anchored where they are."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from uncrumple import _limits as limits
from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import Affine, PrincipalComponents, Sample, inliers
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares, stacked
from uncrumple._arrays.sources import take_rows
from uncrumple._arrays.threads import in_background
from uncrumple._data.data import Data
from uncrumple._data.training_rows import coordinates_of, rows_that_fit
from uncrumple._estimators import fit
from uncrumple._estimators.fit import Fitted
from uncrumple._estimators.options import Options
from uncrumple._layout.anchors import UpdateAnchors, starting_places
from uncrumple._layout.placement import Coordinates, NeighborMap
from uncrumple._layout.solver import Layout
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.graph import Graph
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex, NeighborIndex
from uncrumple._neighbors.kmeans import Prototypes
from uncrumple._neighbors.links import Links, joined, measured, searched
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex, check_distances, nearest_given
from uncrumple.nn._trained import NetworkMap

_CLOSE = 20  # neighbours; more would reach out of a small region
_HOPS = 4  # a row's own neighbours are too few to judge by
_FAINT = 0.25  # a row's own edges weigh 0.5 in all, and less if they reach past their ends' neighbourhoods

_LARGE = limits.SAMPLE_ROWS  # old rows, from which an update saves work that is no longer cheap
_FEW = 100  # rows in new regions, which then find their places with no coarse level
_REFIT_ORDER = 0.06  # of rank correlation that a refit would gain. Less could be the error of measuring it
_REFIT_MOVE = 0.25  # radii. The old map is then no longer there to keep

_MOST_AXES = 8  # in one update
_UNUSUAL = 0.95  # the quantile of the old rows' residuals past which a new row is looked at


@dataclass(frozen=True, eq=False)
class Update:
    """What an update changed.

    Attributes
    ----------
    n_old : int
        The rows that the map had before.
    is_new_region : ndarray of bool
        For each added row, whether it lies where the map had next to no rows.
    is_copy : ndarray of bool
        For each added row, whether the map had that very row already.
    moved : float
        The root mean square of the old rows' moves, in radii of the old map.
    needs_refit : bool
        Whether so much has changed that a new fit would draw a clearly better map, or the old map is lost anyway.
    """

    n_old: int
    is_new_region: np.ndarray
    is_copy: np.ndarray
    moved: float
    needs_refit: bool

    def __str__(self) -> str:
        n_added, n_new, n_copies = len(self.is_copy), int(self.is_new_region.sum()), int(self.is_copy.sum())
        if n_copies == n_added:
            return f"The map had {'this row' if n_added == 1 else f'all {n_added:,} rows'} already, so nothing moved."
        return (
            f"Of {n_added:,} added row{'s' * (n_added > 1)}, {n_added - n_new - n_copies:,} joined known regions "
            f"and {n_new:,} formed new ones."
            + f" The map had the other {n_copies:,} already." * bool(n_copies)
            + f" The old rows moved by {self.moved:.1%} of the map's radius."
            + " So much has changed that a refit to all the rows would draw a better map." * self.needs_refit
        )


def new_regions(graph: Affinities, is_old: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """(n,) the new rows that have less than half as many old rows round them as the nearest old rows have.

    The bar is local, since many more rows of a known kind make old rows rare there too, but rare for old and new alike.
    `guesses` (n, d) are the places on the old map.
    """
    edges = Affinities(graph.neighbors[:, :_CLOSE], graph.distances[:, :_CLOSE]).weights()
    totals = np.maximum(edges.sum(axis=1), _FAINT)
    share = is_old.astype(np.float32)
    for _ in range(_HOPS):
        share = edges @ share / totals
    nearest = ExactIndex(guesses[is_old]).nearest(guesses[~is_old], min(5, is_old.sum()))
    is_new_region = ~is_old
    is_new_region[~is_old] = share[~is_old] < share[is_old][nearest].mean(1) / 2
    return is_new_region


def check_updatable(fitted: NeighborMap | NetworkMap) -> None:
    if isinstance(fitted, NetworkMap):
        raise ValueError(
            "This model holds none of its rows, as it was fitted with refine=False or by release 0.1, "
            "so no rows can be added to them. Fit it again with refine=True."
        )


def with_new_axes(old: Fitted, rows: Data, n_threads: int) -> tuple[Fitted, Data]:
    """Both, with further columns of the signal if `rows` bring a kind that it lacks. Later stages fix its width."""
    signal = rows.preparation.signal
    if not signal or signal is not rows.preparation.stages[-1]:
        return old, rows
    rows = rows.with_stage(signal, signal.widened(rows.sample_before(signal), n_threads))
    assert isinstance(old.map, NeighborMap) and old.map.coordinates and old.manifold
    coordinates = replace(old.map.coordinates, pca=old.pca.padded(rows.width))
    manifold = replace(old.manifold, pca=old.manifold.pca.padded(rows.width))
    return replace(old, map=replace(old.map, coordinates=coordinates), manifold=manifold), rows


def updated(
    old: Fitted, embedding: np.ndarray, rows: Data, options: Options, rng: np.random.Generator
) -> tuple[Fitted, np.ndarray, Update]:
    """The stages, the whole map and the changes, once `rows` are added to the map `embedding`."""
    assert isinstance(old.map, NeighborMap)
    (n_old, n_components), n_added, n_threads = embedding.shape, len(rows), options.n_threads

    # 1. Place the rows on the old map, which is where they start.
    known = _to_fitted_rows(rows, n_old) if isinstance(old.map.index, PrecomputedIndex) else rows
    place = old.map.encode_and_mark_copies
    table = known.map_some(np.arange(n_added), place, n_components + 1, np.float64, n_threads)
    growth = _Growth(options, old, old.map, rows, np.vstack([embedding, table[:, :-1]]), rng)
    is_copy = table[:, -1] > 0

    # 2. Link them to the old rows, and lay all of them out.
    grown = growth.by_coordinates(is_copy) if old.map.coordinates else growth.by_distance(is_copy)
    # What the fit missed of the distance order, as it does among equally far groups, a refit would miss too.
    order_lost = grown.map.order_missed - old.map.order_missed if grown else 0.0
    new, whole = replace(grown.map, order_missed=old.map.order_missed) if grown else old.map, growth.guesses.copy()
    is_laid = np.zeros(len(whole), bool)
    is_laid[new.rows] = True
    is_copy = ~is_laid[n_old:] & (is_copy | _lie_on(whole[n_old:], embedding[~is_laid[:n_old]], np.ptp(embedding)))

    # 3. Copies and outliers are not laid out. Old ones follow the nearest row that is, and new ones are placed.
    is_new_region = np.zeros(len(whole), bool)
    if grown:
        whole[new.rows] = laid_out = new.laid_out()
        is_new_region[new.rows] = grown.anchors.is_new_region
        if len(others := np.flatnonzero(~is_laid[:n_old])):
            leaders = new.rows[new.rows < n_old]
            nearest = leaders[ExactIndex(growth.guesses[leaders]).nearest(growth.guesses[others], 1)[:, 0]]
            whole[others] += whole[nearest] - growth.guesses[nearest]
        if len(others := np.flatnonzero(~is_laid[n_old:])):
            whole[n_old + others] = placed = rows.map_some(others, new.encode, n_components, np.float64, n_threads)
            is_new_region[n_old + others] = is_new_region[new.rows[ExactIndex(laid_out).nearest(placed, 1)[:, 0]]]
        old = Fitted(new, grown.layout.history, grown.layout.summary, old.manifold, grown.prototypes)
    is_new_region[growth.outliers] = True

    moved = float(np.linalg.norm(whole[:n_old] - embedding) / np.linalg.norm(embedding - embedding.mean(0)))
    needs_refit = order_lost > _REFIT_ORDER or moved > _REFIT_MOVE
    return old, whole, Update(n_old, is_new_region[n_old:] & ~is_copy, is_copy, moved, needs_refit)


class _Grown(NamedTuple):
    map: NeighborMap
    anchors: UpdateAnchors
    layout: Layout
    prototypes: Prototypes | None = None


@dataclass(eq=False)
class _Growth:
    """Each `by_` method gives the map with those of the rows that it lacks, or None if it has them all."""

    options: Options
    fitted: Fitted
    old: NeighborMap
    rows: Data  # to add
    guesses: np.ndarray  # the positions on the old map of its rows, and then of `rows`
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.n_old = len(self.guesses) - len(self.rows)
        self.n_threads = self.options.n_threads
        self.outliers = np.empty(0, int)  # the numbers of rows too far out to be laid out

    def by_coordinates(self, is_copy: np.ndarray) -> _Grown | None:
        index, own = self.old.index, self.old.coordinates
        assert isinstance(index, CellIndex) and own
        both = self._coordinates(index, own, is_copy)
        if len(both.rows) == len(self.old.rows):
            return None
        k = fit.n_neighbors(self.options, len(both.rows))
        cells, order = index.grown(both.points, self.rng, self.n_threads, max(k, N_NEIGHBORS) + 1)
        laid = Sample(both.pca, cells.points, both.residual[order], both.rows[order])
        graph = self._linked(laid, cells, order, own.links, k)
        # The exit of a model of release 0.2 is its network's, and says nothing of the layout's units.
        exit, scale = (own.exit, own.links.scale) if own.links else (Affine.of(0, laid.pca.scale), None)
        anchors, layout = self._laid_out(graph, laid.rows, exit, scale)
        grown = NeighborMap.of_sample(laid, cells, graph, layout, exit)
        return _Grown(grown, anchors, layout, self._prototypes(laid, anchors))

    def by_distance(self, is_copy: np.ndarray) -> _Grown | None:
        if not len(fresh := np.flatnonzero(~is_copy)):
            return None
        numbers, index, known = np.r_[self.old.rows, self.n_old + fresh], self.old.index, self.old.affinities
        assert known is not None
        if isinstance(index, PivotIndex):
            added = self.rows.for_metric()[fresh]
            both = stacked([index.points, sparse.csr_array(added) if sparse.issparse(index.points) else dense(added)])
            graph, index, numbers = self._linked_by_metric(known, index.metric, both, numbers)
        else:
            k = fit.n_neighbors(self.options, len(numbers))
            edges = _joined_edges(known, take_rows(self.rows.source, fresh)[:, numbers], k)
            graph, index = Graph.of_graph(edges, k, by_length=True), PrecomputedIndex(numbers)
        anchors, layout = self._laid_out(graph, numbers, Affine.of(0, graph.unit), None)
        return _Grown(NeighborMap.of_distances(numbers, index, graph, layout), anchors, layout)

    def _coordinates(self, index: CellIndex, own: Coordinates, is_copy: np.ndarray) -> Sample:
        """The old rows in the order of their index, and then the distinct new ones that are no outliers."""
        pca, links = own.pca, own.links
        wanted = rows_that_fit(self.rows, fit.n_neighbors(self.options, len(self.guesses)), self.rng)
        added = Sample(pca, *coordinates_of(self.rows, wanted, pca, self.n_threads), wanted)
        # A model of release 0.2 does not say how much the axes leave out of its rows.
        residual = links.residual if links else np.full(len(self.old.rows), np.median(added.residual))
        old = Sample(pca, index.points, residual, self.old.rows)
        # A row that matches an old one on the axes is another row after all if more of it lies outside them.
        is_fresh = ~is_copy[wanted]
        if links:
            is_fresh |= added.residual > 2 * residual[index.copies(added.points)] + 1e-4
        lengths = np.sqrt(np.r_[squares(old.points) + residual, squares(added.points) + added.residual])
        is_outlier = ~inliers(lengths[:, None])[len(residual) :]
        self.outliers = self.n_old + wanted[is_outlier]
        added = added.take(np.flatnonzero(is_fresh & ~is_outlier))
        wider = widened(old, index.n_shared_axes or pca.axes.shape[1], added, self.rows)
        if wider is not pca:
            added = Sample(wider, *coordinates_of(self.rows, added.rows, wider, self.n_threads), added.rows)
        points = np.vstack([np.pad(old.points, [(0, 0), (0, wider.axes.shape[1] - pca.axes.shape[1])]), added.points])
        both = Sample(wider, points, np.r_[residual, added.residual], np.r_[old.rows, self.n_old + added.rows])
        is_kept = np.arange(len(points)) < len(residual)
        is_kept[distinct_rows(points)] = True
        return both if is_kept.all() else both.take(np.flatnonzero(is_kept))

    def _linked(self, laid: Sample, cells: CellIndex, order: np.ndarray, links: Links | None, k: int) -> Graph:
        """The graph of the rows `laid`. `order` gives their positions in the old index, which the new rows follow."""
        manifold = self.fitted.manifold
        assert manifold
        points = fit.points_to_draw(self.options, laid, manifold)
        filed, residual = np.arange(len(points)), laid.residual.astype(np.float32)
        if points is not laid.points:
            cells, filed = CellIndex.fit(points, self.rng, self.n_threads, k + 1)
            residual = np.zeros_like(residual)
        is_old = laid.rows < self.n_old
        if links is None or links.neighbors.shape[1] < k or is_old.mean() < 1 / 2:
            affinities = searched(cells, filed, residual, np.arange(len(points)), k, self.n_threads)
        else:
            with in_background(self.n_threads) as start:
                added = start(searched, cells, filed, residual, np.flatnonzero(~is_old), k, self.n_threads)
                earlier = np.argsort(order).astype(np.int32).take(links.neighbors[order[is_old], :k])
                known = measured(points, residual, np.flatnonzero(is_old), earlier)
            affinities = joined(known, added.result(), is_old, k)
        return Graph.of_points(points, residual, affinities)

    def _linked_by_metric(
        self, known: Affinities, metric: Metric, stored: Matrix, numbers: np.ndarray
    ) -> tuple[Graph, NeighborIndex, np.ndarray]:
        """The graph of `stored` rows that begin with the `known` ones, its index, and each node's number."""
        kept = distinct_rows(stored)
        k = fit.n_neighbors(self.options, len(kept))
        index, order = PivotIndex.fit(metric, stored[kept], self.rng, self.n_threads, k)
        if known.neighbors.shape[1] < k or len(kept) > 2 * len(known):
            return Graph.of_index(index, k, self.n_threads), index, numbers[kept[order]]
        is_old = order < len(known)
        distances, found = index.own_neighbors(k, self.n_threads, np.flatnonzero(~is_old))
        earlier = Affinities(np.argsort(order)[known.neighbors[order[is_old]]], known.distances[order[is_old]])
        both = joined(earlier, Affinities(found, distances), is_old, k)
        return (
            Graph.of_distances(both.distances, both.neighbors, index.far, self.n_threads),
            index,
            numbers[kept[order]],
        )

    def _laid_out(
        self, graph: Graph, numbers: np.ndarray, exit: Affine, scale: float | None
    ) -> tuple[UpdateAnchors, Layout]:
        """`exit` leads from the layout's units to the map's, and `scale` is the old layout's, if it is known."""
        guesses, is_old = exit.inverse()(self.guesses[numbers]), numbers < self.n_old
        with in_background(self.n_threads) as start:
            start(lambda: graph.affinities.matrix)  # which the solver will need
            anchors = UpdateAnchors(guesses, is_old, new_regions(graph.affinities, is_old, guesses))
        is_settled = is_old.sum() > max(_LARGE, len(is_old) / 2) and anchors.is_new_region.sum() < _FEW
        anchors = replace(anchors, places=starting_places(anchors, graph), scale=scale if is_settled else None)
        return anchors, fit.lay_out(self.options, graph, self.rng, anchors)

    def _prototypes(self, laid: Sample, anchors: UpdateAnchors) -> Prototypes:
        """A large map keeps its own and gains the new regions', which a new sample might miss."""
        old = self.fitted.prototypes
        assert old
        if anchors.is_old.sum() < _LARGE or anchors.is_old.mean() < 1 / 2:
            return fit.find_prototypes(laid.take(sample_rows(len(laid.rows), limits.SAMPLE_ROWS, self.rng)), self.rng)
        centres = np.pad(old.centres, [(0, 0), (0, laid.points.shape[1] - old.centres.shape[1])])
        rows = np.flatnonzero(anchors.is_new_region)
        if len(rows) < N_NEIGHBORS:
            return Prototypes(centres, old.radii)
        added = fit.find_prototypes(
            laid.take(rows[sample_rows(len(rows), limits.SAMPLE_ROWS // 16, self.rng)]), self.rng
        )
        is_tight = added.radii < 2 * old.radii.max()  # the mean of scattered outliers stands for none of them
        return Prototypes(np.vstack([centres, added.centres[is_tight]]), np.r_[old.radii, added.radii[is_tight]])


def _lie_on(places: np.ndarray, others: np.ndarray, width: float) -> np.ndarray:
    """(m,) which of `places` are one of `others`, to the precision of float32."""
    if not len(others):
        return np.zeros(len(places), bool)
    nearest = others[ExactIndex(others.astype(np.float64)).nearest(places, 1)[:, 0]]
    return np.abs(places - nearest).max(1) <= 1e-6 * width


def _to_fitted_rows(rows: Data, n_old: int) -> Data:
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


def widened(old: Sample, n_first_axes: int, added: Sample, rows: Data) -> PrincipalComponents:
    """The axes of `old`, and those along which the `added` ones of `rows` spread more than old rows can have done.

    Old rows spread less along any direction that the first fit left out than along the last that it kept.
    """
    pca = old.pca
    # Looking only at these lets a rare kind stand out.
    unusual = added.rows[added.residual > max(np.quantile(old.residual, _UNUSUAL), 1e-8)]
    if len(unusual) < 2:
        return pca
    some = rows.take(unusual[sample_rows(len(unusual), max(limits.PART_CELLS // len(pca.centre), 100))])
    left = (dense(some) - pca.restore(pca.project(some))) / pca.scale
    _, values, directions = randomized_svd(left, min(_MOST_AXES, *left.shape), random_state=0)
    # Noise with that spread in every direction would reach this far by chance (Marchenko and Pastur).
    chance = old.points[:, n_first_axes - 1].std() * len(left) ** 0.5 + np.sqrt(squares(left).mean())
    is_real = values > chance
    return replace(pca, axes=np.column_stack([pca.axes, directions[is_real].T])) if is_real.any() else pca
