"""Each stage of the method, from the estimator's options to the call that does the work."""

from concurrent.futures import Future
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.rows import Matrix, blocks, in_threads, runs, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import is_out_of_core, stacked, take_rows
from uncrumple._arrays.threads import thread_count
from uncrumple._data.preparation import Preparation, PreparationRecipe
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.preprocessing import Preprocessing, checked_steps
from uncrumple._data.stages import Grouping
from uncrumple._data.training_rows import first_rows, rows_to_lay_out
from uncrumple._denoise.denoising import Manifold
from uncrumple._estimators.engines import engine
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._estimators.options import unless_auto
from uncrumple._layout import solver
from uncrumple._layout.placement import N_NEIGHBORS
from uncrumple._layout.problem import Pins, Problem, auto_neighbors
from uncrumple._layout.topology import OpenLoops
from uncrumple._limits import memory_size
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex, approximate_nearest
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex, check_square
from uncrumple._neighbors.prototypes import Prototypes
from uncrumple._neighbors.space import Space
from uncrumple._neighbors.whole_rows import CANDIDATES, reranked
from uncrumple._progress import announce
from uncrumple._structure.search import search_loops

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple

_SCORING_PROTOTYPES = 1024
_INSPECTED_ROWS = 1000  # for discrete columns
_HIDING_NOISE = 0.2  # of the data's radius
_LOOP_ROWS = 100_000  # bounds the memory of the search
_READ_CELLS = 1 << 22


def prepare(
    options: "Uncrumple", source: Any, y: Any, grouping: Grouping, rng: np.random.Generator
) -> tuple[Preparation, PreparedRows, Sample]:
    announce("Finding the manifold", shown=options.verbose)
    recipe = PreparationRecipe(
        steps=_steps(options),
        unit_length=options.metric == "cosine",
        are_counts=options.noise_model == "counts",
        periodic=None if options._records else options.periodic,
        names=getattr(options, "feature_names_in_", None),
        supervision=options.supervision,
        n_threads=thread_count(options.n_jobs),
    )
    return recipe.fit(source, y, grouping, rng)


def preprocess(
    options: "Uncrumple", source: Any, grouping: Grouping, rng: np.random.Generator
) -> tuple[Preparation, PreparedRows]:
    """The part of `prepare` that needs no coordinates. Options that do need them are refused."""
    steps = _steps(options)
    asked = {
        "refine=False": not options.refine,
        "unroll": options.unroll,
        "periodic": options.periodic is not None,
        "sequential": options.sequential,
        "supervision": options.supervision,
        "batch": grouping.batches is not None,
        "noise": unless_auto(options.noise),
        "noise_model": options.noise_model != "auto",
        "preprocess": steps and options.metric == "precomputed",
    }
    if name := next((name for name, is_asked in asked.items() if is_asked), None):
        raise ValueError(
            f'{name} works on coordinates, so it needs metric="euclidean" or "cosine", not {options.metric!r}.'
        )
    preparation = Preparation(Preprocessing(keeps_gaps=options.metric == "nan_euclidean"))
    if steps:
        raw = take_rows(source, first_rows(source.shape[0], rng))
        preparation = Preparation(Preprocessing.fit(raw, steps, unit_length=False))
    return preparation, PreparedRows(source, preparation.rescaled)


def prototypes(sample: Sample, rng: np.random.Generator) -> Prototypes:
    return Prototypes.fit(sample.points, sample.residual, _SCORING_PROTOTYPES, rng)


def find_manifold(options: "Uncrumple", rows: PreparedRows, sample: Sample, rng: np.random.Generator) -> Manifold:
    inspected = np.sort(sample.rows[sample_rows(len(sample.rows), _INSPECTED_ROWS)])
    return Manifold.fit(
        sample,
        rng,
        rows=rows.take(inspected) if sample.residual.any() else None,
        noise=unless_auto(options.noise),
        dim=unless_auto(options.intrinsic_dim),
        noise_model=options.noise_model,
        n_circles=rows.context.n_circles,
        n_threads=thread_count(options.n_jobs),
    )


def train_autoencoder(
    options: "Uncrumple", sample: Sample, manifold: Manifold, rng: np.random.Generator
) -> tuple[FittedMap, dict[str, np.ndarray], str]:
    from uncrumple._estimators.autoencoder_map import autoencoder_map

    summary = f"An autoencoder drew the map, after training on {len(sample.rows):,} rows."
    return *autoencoder_map(options, sample, manifold, rng, thread_count(options.n_jobs)), summary


def every_row(options: "Uncrumple", rows: PreparedRows, sample: Sample, rng: np.random.Generator) -> Sample:
    announce("Finding neighbours and loops", shown=options.verbose)
    return rows_to_lay_out(rows, sample, rng, thread_count(options.n_jobs))


def index(options: "Uncrumple", laid: Sample) -> tuple[Sample, CellIndex]:
    """A search index of the rows, and the rows in its order, which keeps neighbours near each other in memory."""
    k = max(CANDIDATES * n_neighbors(options, len(laid.rows)), N_NEIGHBORS + 1)
    with engine(options) as on:
        # Which few neighbours the search misses must not follow the seed, or a group could change sides with it.
        cells, order = on.fit_index(laid.points, np.random.default_rng(0), k=k)
    return Sample(laid.pca, cells.points, laid.residual[order], laid.rows[order]), cells


def link_and_lay_out(
    options: "Uncrumple",
    laid: Sample,
    cells: CellIndex,
    rows: PreparedRows,
    manifold: Future[Manifold],
    rng: np.random.Generator,
) -> tuple[Space, solver.Layout]:
    """Work on the rows as they are until the `manifold` says otherwise. When it does so changes no result."""

    def may_stay() -> bool:
        return not _needs_denoising(options, manifold.result() if manifold.done() else None)

    plain = link(options, laid, cells, rows) if may_stay() else None
    layout = lay_out(options, plain, deepcopy(rng)) if plain and may_stay() else None
    denoised = link_denoised(options, laid, manifold.result(), rng)
    space = denoised or plain or link(options, laid, cells, rows)
    return space, layout if layout and not denoised else lay_out(options, space, rng)


def link(options: "Uncrumple", laid: Sample, cells: CellIndex, rows: PreparedRows) -> Space:
    """The graph of the rows `laid`. Where `rows` has more columns than they keep, it ranks their neighbours."""
    points, k, n_threads = laid.points, n_neighbors(options, len(laid.rows)), thread_count(options.n_jobs)
    whole = _whole_rows(rows, laid) if laid.residual.mean() > 1e-4 else None
    with engine(options) as on:
        distances, neighbors = on.own_neighbors(cells, k if whole is None else min(CANDIDATES * k, len(points) - 1))
    if whole is not None:
        distances, neighbors = reranked(whole, neighbors, k, n_threads)
    return Space.of_points(points, laid.residual, Affinities(neighbors, distances))


def link_denoised(options: "Uncrumple", laid: Sample, manifold: Manifold, rng: np.random.Generator) -> Space | None:
    """The graph of `points_to_draw`, or None if those are the rows as they are."""
    points = points_to_draw(options, laid, manifold)
    if points is laid.points:
        return None
    with engine(options) as on:
        distances, neighbors = on.approximate_nearest(points, n_neighbors(options, len(points)), rng)
    return Space.of_points(points, 0.0, Affinities(neighbors, distances))


def link_by_distance(
    options: "Uncrumple", rows: PreparedRows, rng: np.random.Generator
) -> tuple[Space, PivotIndex | None, np.ndarray]:
    """The graph, the index that finds a new row's neighbours, and the source row of each of the graph's nodes."""
    announce("Finding neighbours and loops", shown=options.verbose)
    if options.metric != "precomputed":
        metric = Metric.fit(options.metric, rows.take(sample_rows(len(rows), 1 + _READ_CELLS // rows.shape[1], rng)))
        return link_stored(options, metric, stored_rows(metric, rows), np.arange(len(rows)), rng)
    matrix = take_rows(rows.source, np.arange(len(rows))) if is_out_of_core(rows.source) else rows.source
    check_square(matrix)
    kept = np.arange(len(rows)) if sparse.issparse(matrix) else distinct_rows(matrix)
    k = n_neighbors(options, len(kept))
    if sparse.issparse(matrix):
        return Space.of_graph(matrix, k), None, kept
    return Space.of_index(PrecomputedIndex(kept, matrix), k, thread_count(options.n_jobs)), None, kept


def stored_rows(metric: Metric, rows: PreparedRows) -> Matrix:
    parts = runs(len(rows), _READ_CELLS // min(rows.shape[1], 4096))
    return stacked([metric.stored(rows.take(np.arange(part.start, part.stop))) for part in parts])


def link_stored(
    options: "Uncrumple", metric: Metric, stored: Matrix, numbers: np.ndarray, rng: np.random.Generator
) -> tuple[Space, PivotIndex, np.ndarray]:
    """The same as `link_by_distance`, for `stored` rows that have these `numbers` in the source."""
    kept = distinct_rows(stored)
    k, n_threads = n_neighbors(options, len(kept)), thread_count(options.n_jobs)
    pivots, order = PivotIndex.fit(metric, stored[kept], rng, n_threads, max(k, N_NEIGHBORS))
    return Space.of_index(pivots, k, n_threads), pivots, numbers[kept[order]]


def lay_out(options: "Uncrumple", space: Space, rng: np.random.Generator, pins: Pins | None = None) -> solver.Layout:
    def find_loops() -> OpenLoops | None:
        if not (options.homology_dim and options.topology_weight and options.n_components > 1):
            return None
        cycles = _cycles(space, pins, rng, n_threads)
        return OpenLoops(cycles, space.points, options.topology_weight) if cycles else None

    n_threads = thread_count(options.n_jobs)
    axes = space.widest_axes(options.n_components + 1)
    with engine(options) as on:
        layout = solver.lay_out(
            Problem(space.graph, space.far, axes, find_loops, pins),
            rng,
            locality=options.locality,
            geometry_weight=options.geometry_weight,
            n_threads=n_threads,
            verbose=options.verbose,
            terms=on.terms(),
        )
    if space.n_pieces > 1:
        pieces = f" No path joins the graph's {space.n_pieces:,} pieces, so the distances between them mean nothing."
        layout = replace(layout, summary=layout.summary + pieces)
    return layout


def n_neighbors(options: "Uncrumple", n_rows: int) -> int:
    if n_rows < 2:
        raise ValueError("A map needs at least 2 different rows; X has 1 (n_samples=1).")
    wanted = unless_auto(options.n_neighbors) or auto_neighbors(n_rows, options.n_components)
    return int(min(wanted, max(1, n_rows // 3)))


def _cycles(
    space: Space, pins: Pins | None, rng: np.random.Generator, n_threads: int
) -> list[tuple[np.ndarray, float]]:
    """Each loop's path and its size. While an update's old rows are the most, their pins hold their loops open."""
    is_free = pins.is_new_region if pins and pins.is_old.mean() > 1 / 2 else np.ones(len(space.points), bool)
    rows = np.flatnonzero(is_free)[sample_rows(int(is_free.sum()), _LOOP_ROWS)]
    if len(rows) <= N_NEIGHBORS:
        return []
    points, neighbors = space.points, space.graph.neighbors
    if len(rows) < len(neighbors):
        points = points[rows]
        neighbors = approximate_nearest(points, N_NEIGHBORS, rng, n_threads)[1]
    return [(rows[cycle.path], cycle.size) for cycle in search_loops(points, neighbors, n_threads=n_threads).cycles]


def _steps(options: "Uncrumple") -> list[str]:
    return [] if options._records else checked_steps(options.preprocess)  # records are filled and scaled already


def _needs_denoising(options: "Uncrumple", manifold: Manifold | None) -> bool:
    """Slight noise hides no shape, and rows that denoising had to leave would be drawn as outliers beside the rest."""
    is_loud = manifold is not None and manifold.findings.moved_distance > _HIDING_NOISE
    return bool(is_loud or options.unroll or unless_auto(options.noise))


def points_to_draw(options: "Uncrumple", laid: Sample, manifold: Manifold) -> np.ndarray:
    """(n, T) float32, widest axis first: the rows, denoised and unrolled as far as the map gains by it."""
    points = laid.points
    if manifold.projection and _needs_denoising(options, manifold):
        denoised = points.copy()
        width = manifold.pca.axes.shape[1]  # an update may have added axes

        def fill(part: slice) -> None:
            noisy = points[part, :width].astype(np.float64)
            left_out = laid.residual[part].astype(np.float64) + squares(points[part, width:])
            denoised[part, :width] = manifold.project(noisy, left_out)

        in_threads(fill, blocks(*points.shape), thread_count(options.n_jobs))
        # Rows round a straight line fit in the map as they are, and denoised they would be drawn with no width.
        is_line = points.shape[1] > 1 and 2 * denoised[:, 1].var() < points[:, 1].var()
        points = points if is_line else denoised
    if options.unroll:
        from uncrumple._neighbors.geodesics import unrolled

        points = unrolled(points.astype(np.float64)).astype(np.float32)
    return points


def _whole_rows(rows: PreparedRows, laid: Sample) -> Matrix | None:
    """The rows `laid` in all their columns, in the components' units, or None if they would crowd the memory."""
    numbers = np.sort(laid.rows)
    first = rows.take(numbers[:64])
    per_row = 4 * first.nnz / first.shape[0] if sparse.issparse(first) else first.shape[1]
    if 4 * per_row * len(numbers) > memory_size() / 4:
        return None
    parts = runs(len(numbers), int(_READ_CELLS / max(per_row, 1)))
    if sparse.issparse(first):
        return (stacked([rows.take(numbers[part]) for part in parts]) / laid.pca.scale)[
            np.searchsorted(numbers, laid.rows)
        ]
    whole = np.empty((len(numbers), first.shape[1]), np.float32)
    positions = np.argsort(laid.rows)
    for part in parts:
        whole[positions[part]] = (rows.take(numbers[part]) - laid.pca.centre) / laid.pca.scale
    return whole
