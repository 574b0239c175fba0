"""Adding rows to a fitted map: the same graph and the same solver, with the old rows tied to their places."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, dense, distinct_rows, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import stacked, take_rows
from uncrumple._arrays.threads import thread_count
from uncrumple._estimators import stages
from uncrumple._estimators.distance_map import DistanceMap
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._estimators.method import Fitted
from uncrumple._graph.affinities import Affinities
from uncrumple._graph.given import check_distances, nearest_given
from uncrumple._graph.neighbors import NeighborIndex
from uncrumple._graph.space import Space
from uncrumple._layout.problem import Pins
from uncrumple._layout.solver import Layout
from uncrumple._prepare.prepared import PreparedRows
from uncrumple._prepare.training_rows import SAMPLE_ROWS, coordinates_of, map_some

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple

_AXIS_ROWS = 4000
_NEW_AXES = 8  # in one update, at the most
_CLOSE_NEIGHBORS = 15
_FEW_OLD = 0.5  # of the old rows' share of the data: with fewer among its neighbours, a row is in a new region
_REFIT_ORDER = 0.85  # of the linear map's; a fit holds 0.9 or more
_REFIT_SHARE = 1 / 3  # of all rows, in new regions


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
        Whether so much has changed that a new fit would draw a clearly better map.
    """

    n_old: int
    is_new_region: np.ndarray
    is_copy: np.ndarray
    moved: float
    needs_refit: bool

    def __str__(self) -> str:
        n_added, n_new, n_copies = len(self.is_copy), int(self.is_new_region.sum()), int(self.is_copy.sum())
        if n_copies == n_added:
            return f"All {n_added:,} rows were on the map already, so nothing moved."
        return (
            f"Of {n_added:,} added rows, {n_added - n_new - n_copies:,} joined known regions "
            f"and {n_new:,} formed new ones."
            + f" The other {n_copies:,} were on the map already." * bool(n_copies)
            + f" The old rows moved by {self.moved:.1%} of the map's radius."
            + " So much has changed that a new fit of all the rows would draw a better map." * self.needs_refit
        )


def updated(
    options: "Uncrumple", old: Fitted, embedding: np.ndarray, rows: PreparedRows, rng: np.random.Generator
) -> tuple[Fitted, np.ndarray, Update]:
    """The stages, the whole map and the changes, once `rows` are added to the map `embedding`."""
    n_old, n_added = len(embedding), len(rows)
    n_threads = thread_count(options.n_jobs)
    preparation = replace(old.preparation, context=rows.context)  # a new batch keeps the alignment that it got
    known = rows if options.metric != "precomputed" else _to_fitted_rows(rows, n_old)
    table = map_some(
        known, np.arange(n_added), old.map.places_and_copies, embedding.shape[1] + 1, np.float64, n_threads
    )
    guesses, is_copy = np.vstack([embedding, table[:, :-1]]), table[:, -1] > 0
    is_new_region = np.zeros(n_added, bool)
    if is_copy.all():
        return replace(old, preparation=preparation), guesses, Update(n_old, is_new_region, is_copy, 0.0, False)

    grow = _grown_by_distance if isinstance(old.map, DistanceMap) else _grown
    fitted, graph, layout = grow(options, old, rows, np.flatnonzero(~is_copy), guesses, rng)
    numbers, places = fitted.map.laid_out()

    # Rows that are not laid out, such as copies, follow the nearest that is.
    whole = np.empty_like(guesses)
    whole[numbers] = places
    others = np.delete(np.arange(len(whole)), numbers)
    nearest = NeighborIndex(guesses[numbers]).query(guesses[others], 1)[:, 0]
    whole[others] = places[nearest] + (guesses[others] - guesses[numbers[nearest]])

    is_old = numbers < n_old
    close = graph.neighbors[:, :_CLOSE_NEIGHBORS]
    old_share = is_old[close].mean(1)[close].mean(1)  # among the neighbours' neighbours, which is less left to chance
    is_new_region[numbers[~is_old] - n_old] = old_share[~is_old] < _FEW_OLD * is_old.mean()
    moved = float(np.linalg.norm(whole[:n_old] - embedding) / np.linalg.norm(embedding - embedding.mean(0)))
    needs_refit = layout.order_share < _REFIT_ORDER or is_new_region.sum() > _REFIT_SHARE * len(numbers)
    update = Update(n_old, is_new_region, is_copy, moved, bool(needs_refit))
    return replace(fitted, preparation=preparation), whole, update


def _grown(
    options: "Uncrumple",
    old: Fitted,
    rows: PreparedRows,
    fresh: np.ndarray,
    guesses: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Fitted, Affinities, Layout]:
    assert isinstance(old.map, FittedMap) and old.map.placement and old.manifold
    placement = old.map.placement
    n_old = len(guesses) - len(rows)
    pca = _widened(old.map.pca(old.manifold.pca.scale), old.manifold.pca, placement.index.points, rows, fresh, rng)
    points, remainder = coordinates_of(rows, fresh, pca, thread_count(options.n_jobs))
    before = placement.index.points
    before = np.pad(before, [(0, 0), (0, points.shape[1] - before.shape[1])])
    # What the axes leave out of the old rows is not kept, and is taken to be as much as in the new.
    remainder = np.r_[np.full(len(before), np.median(remainder), np.float32), remainder]
    both = Sample(pca, np.vstack([before, points]), remainder, np.r_[placement.rows, n_old + fresh])
    kept = distinct_rows(both.points)
    laid, cells = stages.index(options, both.take(kept[inliers(both.points)[kept] | (kept < len(before))]), rng)
    space = stages.link(options, laid, cells, old.manifold, None, rng)
    layout = stages.lay_out(options, space, rng, Pins(guesses[laid.rows] / pca.scale, laid.rows < n_old))
    grown = FittedMap.of_places(laid, cells, layout.places, layout.width, placement.n_shared_axes)
    prototypes = stages.prototypes(laid.take(sample_rows(len(laid.rows), SAMPLE_ROWS, rng)), rng)
    return (
        replace(old, prototypes=prototypes, map=grown, history=layout.history, summary=layout.summary),
        space.graph,
        layout,
    )


def _widened(
    pca: PrincipalComponents,
    first: PrincipalComponents,
    points: np.ndarray,
    rows: PreparedRows,
    fresh: np.ndarray,
    rng: np.random.Generator,
) -> PrincipalComponents:
    """`pca`, with the directions in which the `fresh` rows differ more than the old `points` can have done.

    The old rows spread less along any direction that the `first` fit left out than along the last that it kept.
    """
    if pca.axes.shape[0] == pca.axes.shape[1]:
        return pca
    some = rows.take(fresh[sample_rows(len(fresh), min(_AXIS_ROWS, 1 + 2**24 // len(pca.centre)), rng)])
    left = (dense(some) - pca.restore(pca.project(some))) / pca.scale
    from sklearn.utils.extmath import randomized_svd

    _, values, directions = randomized_svd(left, min(_NEW_AXES, *left.shape), random_state=0)
    # Noise of that spread in every direction would reach this far by chance (Marchenko and Pastur).
    noise = max(float(points[:, first.axes.shape[1] - 1].std()), 1e-6)
    chance = noise * len(left) ** 0.5 + np.sqrt(squares(left).mean())
    return replace(pca, axes=np.column_stack([pca.axes, directions[values > 2 * chance].T]))


def _grown_by_distance(
    options: "Uncrumple",
    old: Fitted,
    rows: PreparedRows,
    fresh: np.ndarray,
    guesses: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Fitted, Affinities, Layout]:
    assert isinstance(old.map, DistanceMap)
    n_old = len(guesses) - len(rows)
    numbers = np.r_[old.map.rows, n_old + fresh]
    index = old.map.index
    if index:
        added = stages.stored_rows(index.metric, rows)[fresh]
        added = sparse.csr_array(added) if sparse.issparse(index.rows) else dense(added)
        space, index, numbers = stages.link_stored(options, index.metric, stacked([index.rows, added]), numbers, rng)
    else:
        k = stages.n_neighbors(options, len(numbers))
        space = Space.of_graph(_joined(old.map.graph, take_rows(rows.source, fresh)[:, numbers], k), k, by_length=True)
    layout = stages.lay_out(options, space, rng, Pins(guesses[numbers] / space.unit, numbers < n_old))
    grown = DistanceMap.of_places(space, index, numbers, layout.places, layout.width)
    return replace(old, map=grown, history=layout.history, summary=layout.summary), space.graph, layout


def _to_fitted_rows(rows: PreparedRows, n_old: int) -> PreparedRows:
    """The new rows' distances to the old. A row with no edge to any is given a long one, for a place to start from."""
    known: Any = take_rows(rows.source, np.arange(len(rows)))[:, :n_old]
    if sparse.issparse(known):
        alone = np.flatnonzero(np.diff(known.indptr) == 0)
        known = known + sparse.csr_array((np.full(len(alone), known.max() or 1.0), (alone, 0 * alone)), known.shape)
    return replace(rows, source=known)


def _joined(graph: Affinities, distances: Matrix, k: int) -> sparse.coo_array:
    """The old `graph`, and edges from each new row to its nearest in `distances` (new, old and new)."""
    check_distances(distances)
    lengths, ends = nearest_given(distances, min(k + 1, distances.shape[1]))
    starts = np.r_[
        np.arange(len(graph)).repeat(graph.neighbors.shape[1]),
        (len(graph) + np.arange(len(ends))).repeat(ends.shape[1]),
    ]
    lengths, ends = np.r_[graph.distances.ravel(), lengths.ravel()], np.r_[graph.neighbors.ravel(), ends.ravel()]
    is_edge = np.isfinite(lengths)
    return sparse.coo_array((lengths[is_edge], (starts[is_edge], ends[is_edge])), (distances.shape[1],) * 2)
