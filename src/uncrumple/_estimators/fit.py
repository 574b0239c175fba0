"""The whole method: `fit` lists its stages, and the functions after it hold their details.

docs/how-it-works.md explains each stage.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents, Sample
from uncrumple._arrays.rows import blocks, in_threads, map_rows_here, sample_rows, squares
from uncrumple._arrays.threads import in_background
from uncrumple._data.cluster import row_mapper
from uncrumple._data.data import Data
from uncrumple._data.training_rows import rows_to_lay_out, whole_rows
from uncrumple._denoise.manifold import Manifold
from uncrumple._estimators.alignment import EarlierMap
from uncrumple._estimators.options import Options
from uncrumple._layout import solver
from uncrumple._layout.anchors import Anchors, UpdateAnchors
from uncrumple._layout.placement import NeighborMap
from uncrumple._layout.problem import Problem, auto_neighbors
from uncrumple._layout.terms import Terms
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex, approximate_nearest, assigned
from uncrumple._neighbors.graph import Graph
from uncrumple._neighbors.index import N_NEIGHBORS
from uncrumple._neighbors.kmeans import Prototypes
from uncrumple._neighbors.laid_out import LaidOut
from uncrumple._neighbors.walk import rough_count, walked
from uncrumple._progress import announce
from uncrumple._structure.cells import neighbor_count
from uncrumple._structure.search import search_loops
from uncrumple.nn._trained import NetworkMap

_SCORING_PROTOTYPES = 1024
_INSPECTED_ROWS = 1000  # for discrete columns
_HIDING_NOISE = 0.2  # of the data's radius
_NEGLIGIBLE_RESIDUAL = 1e-4  # of the variance, where the axes stand for the whole rows
_LOOP_GRAPH_ROWS = 1_000_000  # bounds the memory of the search for loops
_LOOP_ROWS = 100_000  # that get a graph of their own, where the layout's will not do


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fit leaves. Rows that have distances but no coordinates have no manifold and no prototypes."""

    map: NeighborMap | NetworkMap
    history: dict[str, np.ndarray]
    summary: str
    manifold: Manifold | None = None
    prototypes: Prototypes | None = None

    @property
    def pca(self) -> PrincipalComponents:
        """The coordinates of the prototypes: the map's, to which an update may have added axes."""
        if isinstance(self.map, NeighborMap) and self.map.coordinates:
            return self.map.coordinates.pca
        assert self.manifold
        return self.manifold.pca


def fit(data: Data, sample: Sample, options: Options, rng: np.random.Generator, earlier: EarlierMap | None) -> Fitted:
    """The map of rows that have coordinates. `sample` holds some of them, in their principal components."""
    # 1. Look for a manifold under the noise. That goes on beside the next stages, which seldom need it.
    with in_background(options.n_threads) as start:
        manifold = start(find_manifold, options, data, sample, rng.spawn(1)[0])
        prototypes = start(find_prototypes, sample, rng.spawn(1)[0])
        if not options.refine:
            from uncrumple._estimators.autoencoder_map import autoencoder_map

            network, history = autoencoder_map(options, sample, manifold.result(), rng)
            summary = f"An autoencoder drew the map, after training on {len(sample.rows):,} rows."
            return Fitted(network, history, summary, manifold.result(), prototypes.result())
        # 2. Link every row to its neighbours, after denoising if noise hides the shape.
        announce("Finding neighbours and loops", shown=options.verbose)
        k = n_neighbors(options, len(data))
        laid, cells = index(options, rows_to_lay_out(data, sample, k, rng, options.n_threads), data)
        # 3. Find the loops, and lay the graph out from coarse to fine with them held open.
        anchors = earlier.anchors(laid.rows) if earlier else None
        graph, layout = link_and_lay_out(options, laid, cells, data, manifold, rng, anchors)
    # 4. Keep the rows and their positions, by which other rows are placed.
    fitted = NeighborMap.of_sample(laid, cells, graph, layout, earlier.exit if earlier else None)
    return Fitted(fitted, layout.history, layout.summary, manifold.result(), prototypes.result())


def fit_distances(data: Data, options: Options, rng: np.random.Generator, earlier: EarlierMap | None) -> Fitted:
    """The same under another metric, or from given distances. What needs coordinates is left out."""
    announce("Finding neighbours and loops", shown=options.verbose)
    distances = data.distances
    graph, index, rows, _ = distances.graph(n_neighbors(options, distances.n_distinct), rng, options.n_threads)
    assert index
    layout = lay_out(options, graph, rng, earlier.anchors(rows) if earlier else None)
    fitted = NeighborMap.of_distances(rows, index, graph, layout, earlier.exit if earlier else None)
    return Fitted(fitted, layout.history, layout.summary)


def laid_out(fitted: Fitted, options: Options, n_rows: int) -> LaidOut | None:
    """What work on the same `n_rows` can take over from a fit with these `options`."""
    found = fitted.map
    if not (isinstance(found, NeighborMap) and found.coordinates and isinstance(found.index, CellIndex)):
        return None
    links = None if _needs_denoising(options, fitted.manifold) else found.coordinates.links
    return LaidOut(n_rows, found.coordinates.pca, found.rows, found.index.points, links.neighbors if links else None)


def find_manifold(options: Options, data: Data, sample: Sample, rng: np.random.Generator) -> Manifold:
    inspected = np.sort(sample.rows[sample_rows(len(sample.rows), _INSPECTED_ROWS)])
    return data.manifold(sample, data.take(inspected) if sample.residual.any() else None, options, rng)


def find_prototypes(sample: Sample, rng: np.random.Generator) -> Prototypes:
    return Prototypes.fit(sample.points, sample.residual, _SCORING_PROTOTYPES, rng)


def index(options: Options, laid: Sample, data: Data) -> tuple[Sample, CellIndex]:
    """A search index of the rows, and the rows in its order, which keeps neighbours near each other in memory."""
    k = max(rough_count(n_neighbors(options, len(laid.rows)), len(laid.rows)), N_NEIGHBORS + 1)
    with engine(options, data) as on:
        # Which few neighbours the search misses must not follow the seed, or a group could change sides with it.
        cells, order = on.fit_index(laid.points, np.random.default_rng(0), k=k)
    return Sample(laid.pca, cells.points, laid.residual[order], laid.rows[order]), cells


def link_and_lay_out(
    options: Options,
    laid: Sample,
    cells: CellIndex,
    data: Data,
    manifold: Future[Manifold],
    rng: np.random.Generator,
    anchors: Anchors | None,
) -> tuple[Graph, solver.Layout]:
    """Work on the rows as they are until the `manifold` says otherwise. When it does so changes no result."""

    def may_stay() -> bool:
        return not _needs_denoising(options, manifold.result() if manifold.done() else None)

    plain = link(options, laid, cells, data) if may_stay() else None
    layout = lay_out(options, plain, deepcopy(rng), anchors) if plain and may_stay() else None
    denoised = link_denoised(options, laid, data, manifold.result(), rng)
    graph = denoised or plain or link(options, laid, cells, data)
    return graph, layout if layout and not denoised else lay_out(options, graph, rng, anchors)


def link(options: Options, laid: Sample, cells: CellIndex, data: Data) -> Graph:
    """The graph of the rows `laid`. Where `data` has more columns than they keep, distances are in all of those."""
    k, n_threads, whole = n_neighbors(options, len(laid.rows)), options.n_threads, None
    if laid.residual.mean() > _NEGLIGIBLE_RESIDUAL:
        whole = whole_rows(data, np.sort(laid.rows), laid.pca.centre, laid.pca.scale, n_threads)
    with engine(options, data) as on:
        distances, neighbors = on.own_neighbors(cells, k if whole is None else rough_count(k, len(laid.rows)))
    if whole is not None:
        distances, neighbors = walked(whole, laid.rows.argsort().argsort(), neighbors, k, n_threads)
    return Graph.of_points(laid.points, laid.residual, Affinities(neighbors, distances))


def link_denoised(
    options: Options, laid: Sample, data: Data, manifold: Manifold, rng: np.random.Generator
) -> Graph | None:
    """The graph of `points_to_draw`, or None if those are the rows as they are."""
    points = points_to_draw(options, laid, manifold)
    if points is laid.points:
        return None
    with engine(options, data) as on:
        distances, neighbors = on.approximate_nearest(points, n_neighbors(options, len(points)), rng)
    return Graph.of_points(points, 0.0, Affinities(neighbors, distances))


def points_to_draw(options: Options, laid: Sample, manifold: Manifold) -> np.ndarray:
    """(n, T) float32, widest axis first: the rows, denoised and unrolled as far as the map gains by it."""
    points = laid.points
    if manifold.projection and _needs_denoising(options, manifold):
        denoised = points.copy()
        width = manifold.pca.axes.shape[1]  # an update may have added axes

        def fill(part: slice) -> None:
            noisy = points[part, :width].astype(np.float64)
            left_out = laid.residual[part].astype(np.float64) + squares(points[part, width:])
            denoised[part, :width] = manifold.project(noisy, left_out)

        in_threads(fill, blocks(*points.shape), options.n_threads)
        # Rows round a straight line fit in the map as they are, and denoised they would be drawn with no width.
        is_line = points.shape[1] > 1 and 2 * denoised[:, 1].var() < points[:, 1].var()
        points = points if is_line else denoised
    if options.unroll:
        from uncrumple._neighbors.geodesics import unrolled

        points = unrolled(points.astype(np.float64), n_threads=options.n_threads).astype(np.float32)
    return points


def lay_out(options: Options, graph: Graph, rng: np.random.Generator, anchors: Anchors | None) -> solver.Layout:
    def find_loops() -> OpenLoops | None:
        if not (options.homology_dim and options.topology_weight and options.n_components > 1):
            return None
        cycles = _cycles(graph, anchors, rng, n_threads)
        return OpenLoops(cycles, graph.points, options.topology_weight) if cycles else None

    n_threads = options.n_threads
    axes = graph.widest_axes(options.n_components + 1)
    with engine(options) as on:
        layout = solver.lay_out(
            Problem(graph.affinities, graph.far, axes, find_loops, anchors),
            rng,
            locality=options.locality,
            topology_weight=options.topology_weight,
            geometry_weight=options.geometry_weight,
            n_threads=n_threads,
            verbose=options.verbose,
            terms=on.terms(),
        )
    if (count := graph.n_connected_components) > 1:
        pieces = f" No path joins the graph's {count:,} pieces, so the distances between them mean nothing."
        layout = replace(layout, summary=layout.summary + pieces)
    return layout


def n_neighbors(options: Options, n_rows: int) -> int:
    if n_rows < 2:
        raise ValueError("A map needs at least 2 different rows; X has 1 (n_samples=1).")
    wanted = options.n_neighbors or auto_neighbors(n_rows, options.n_components)
    return int(min(wanted, max(1, n_rows // 3)))


def _cycles(
    graph: Graph, anchors: Anchors | None, rng: np.random.Generator, n_threads: int
) -> list[tuple[np.ndarray, float]]:
    """Each loop's path and its size. While an update's old rows are the most, their anchors hold their loops open."""
    is_free = np.ones(len(graph.points), bool)
    if isinstance(anchors, UpdateAnchors) and anchors.is_old.mean() > 1 / 2:
        is_free = anchors.is_new_region
    rows = np.flatnonzero(is_free)
    if len(rows) <= N_NEIGHBORS:
        return []
    points, neighbors = graph.points, graph.affinities.neighbors
    if not len(neighbors) == len(rows) <= _LOOP_GRAPH_ROWS or neighbors.shape[1] < neighbor_count(len(rows)):
        points = points[rows := rows[sample_rows(len(rows), _LOOP_ROWS)]]
        neighbors = approximate_nearest(points, N_NEIGHBORS, rng, n_threads)[1]
    return [(rows[cycle.path], cycle.size) for cycle in search_loops(points, neighbors, n_threads=n_threads).cycles]


def _needs_denoising(options: Options, manifold: Manifold | None) -> bool:
    """Slight noise hides no shape, and rows that denoising had to leave would be drawn as outliers beside the rest."""
    is_loud = manifold is not None and manifold.findings.moved_distance > _HIDING_NOISE
    return bool(is_loud or options.unroll or options.noise)


@dataclass(frozen=True)
class Engine:
    fit_index: Callable[..., tuple[CellIndex, np.ndarray]]
    own_neighbors: Callable[..., tuple[np.ndarray, np.ndarray]]
    approximate_nearest: Callable[..., tuple[np.ndarray, np.ndarray]]
    terms: Callable[[], Terms]


@contextmanager
def engine(options: Options, data: Data | None = None) -> Iterator[Engine]:
    """The kernels for "auto" and "cpu", and torch for any other device. So "cpu:0" runs torch on the CPU.

    The kernels search for neighbours on the cluster that holds the `data`, if one does.
    """
    if options.device == "cpu":
        n_threads, mapper = options.n_threads, map_rows_here if data is None else row_mapper(data)
        yield Engine(
            partial(CellIndex.fit, n_threads=n_threads, assign=partial(assigned, map_rows=mapper)),
            partial(CellIndex.own_neighbors, n_threads=n_threads, map_rows=mapper),
            partial(approximate_nearest, n_threads=n_threads, map_rows=mapper),
            partial(Terms, n_threads),
        )
        return

    options.check_torch()
    from uncrumple._arrays.tensors import on_device
    from uncrumple._layout.torch_backend import TorchTerms
    from uncrumple._neighbors import torch_backend

    with on_device(options.device) as device:
        yield Engine(
            partial(torch_backend.fit_index, device=device),
            partial(torch_backend.own_neighbors, device=device),
            partial(torch_backend.approximate_nearest, device=device),
            partial(TorchTerms, device),
        )
