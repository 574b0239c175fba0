"""The whole method, as a list of stages. docs/how-it-works.md explains each."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uncrumple._arrays.preprocessing import checked_steps
from uncrumple._arrays.rows import blocks, in_threads
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.threads import thread_count
from uncrumple._denoise.denoising import Manifold
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._estimators.options import unless_auto
from uncrumple._graph.affinities import Affinities
from uncrumple._graph.cells import CellIndex, approximate_nearest
from uncrumple._graph.far import straight_distances
from uncrumple._graph.prototypes import Prototypes
from uncrumple._layout.placement import N_NEIGHBORS
from uncrumple._layout.problem import Problem, auto_neighbors
from uncrumple._layout.solver import lay_out
from uncrumple._layout.topology import OpenLoops
from uncrumple._prepare.preparation import Preparation, PreparationRecipe
from uncrumple._prepare.prepared import PreparedRows
from uncrumple._prepare.stages import Grouping
from uncrumple._prepare.training_rows import rows_to_lay_out
from uncrumple._progress import announce
from uncrumple._structure.search import search_loops

if TYPE_CHECKING:
    from uncrumple._estimators.uncrumple import Uncrumple

_SCORING_PROTOTYPES = 1024


@dataclass(frozen=True, eq=False)
class Stages:
    """What a fit leaves."""

    preparation: Preparation
    manifold: Manifold
    prototypes: Prototypes
    map: FittedMap
    history: dict[str, np.ndarray]
    summary: str


def fit_stages(
    options: "Uncrumple", source: Any, y: Any, grouping: Grouping, rng: np.random.Generator
) -> tuple[Stages, PreparedRows]:
    """The stages that `options` ask for, fitted to `source`, and its rows as they are once prepared."""
    n_threads = thread_count(options.n_jobs)

    # 1. Prepare: scaling, angles, time, batches and labels, and then principal coordinates.
    announce("Finding the manifold", shown=options.verbose)
    preparation, rows, sample = _preparation_recipe(options).fit(source, y, grouping, rng)

    # 2. Denoise, where there is evidence of a manifold.
    manifold = _manifold(options, sample, preparation.context.n_circles, rng)
    prototypes = Prototypes.fit(sample.points, sample.remainder, _SCORING_PROTOTYPES, rng)
    if not options.refine:
        from uncrumple._estimators.autoencoder_map import autoencoder_map

        fitted, history = autoencoder_map(options, sample, manifold, rng, n_threads)
        summary = f"An autoencoder drew the map, after training on {len(sample.rows):,} rows."
        return Stages(preparation, manifold, prototypes, fitted, history, summary), rows

    # 3. Link every row to its neighbours.
    announce("Finding neighbours and loops", shown=options.verbose)
    laid, index = _indexed(options, rows_to_lay_out(rows, sample, rng, n_threads), rng)
    points = _points_to_draw(options, laid, manifold)
    graph = _graph(options, points, index, rng)

    # 4. Find the loops that must stay open.
    loops = _loops(options, points, graph)

    # 5. Lay the graph out, from coarse to fine.
    far = straight_distances(points, laid.remainder if points is laid.points else 0.0)
    problem = Problem(graph, far, _leading(points, options.n_components + 1), loops)
    layout = lay_out(
        problem,
        rng,
        locality=options.locality,
        geometry_weight=options.geometry_weight,
        n_threads=n_threads,
        verbose=options.verbose,
    )

    # 6. Keep the rows and their places, by which other rows are placed.
    fitted = FittedMap.of_places(laid, index, layout.places, layout.width)
    return Stages(preparation, manifold, prototypes, fitted, layout.history, layout.summary), rows


def _preparation_recipe(options: "Uncrumple") -> PreparationRecipe:
    return PreparationRecipe(
        steps=[] if options._records else checked_steps(options.preprocess),  # records are filled and scaled already
        unit_length=options.metric == "cosine",
        are_counts=options.noise_model == "counts",
        periodic=None if options._records else options.periodic,
        names=getattr(options, "feature_names_in_", None),
        supervision=options.supervision,
        n_threads=thread_count(options.n_jobs),
    )


def _manifold(options: "Uncrumple", sample: Sample, n_circles: int, rng: np.random.Generator) -> Manifold:
    return Manifold.fit(
        sample,
        rng,
        noise=unless_auto(options.noise),
        dim=unless_auto(options.intrinsic_dim),
        noise_model=options.noise_model,
        n_circles=n_circles,
        n_threads=thread_count(options.n_jobs),
    )


def _n_neighbors(options: "Uncrumple", n_rows: int) -> int:
    wanted = unless_auto(options.n_neighbors) or auto_neighbors(n_rows, options.n_components)
    return int(min(wanted, max(1, n_rows // 3)))


def _indexed(options: "Uncrumple", laid: Sample, rng: np.random.Generator) -> tuple[Sample, CellIndex]:
    """A search index of the rows, and the rows in its order, which keeps neighbours near each other in memory."""
    k = max(_n_neighbors(options, len(laid.rows)), N_NEIGHBORS + 1)
    index, order = CellIndex.fit(laid.points, rng, thread_count(options.n_jobs), k)
    return Sample(laid.pca, index.points, laid.remainder[order], laid.rows[order]), index


def _points_to_draw(options: "Uncrumple", laid: Sample, manifold: Manifold) -> np.ndarray:
    """(n, T) float32 and centred, widest axis first: the rows, denoised and unrolled as far as the map gains by it."""
    points = laid.points
    if manifold.projection:
        denoised = np.empty_like(points)

        def fill(part: slice) -> None:
            denoised[part] = manifold.project(points[part].astype(np.float64), laid.remainder[part].astype(np.float64))

        in_threads(fill, blocks(*points.shape), thread_count(options.n_jobs))
        # Rows round a straight line fit in the map as they are, and denoised they would be drawn with no width.
        is_line = points.shape[1] > 1 and 2 * denoised[:, 1].var() < points[:, 1].var()
        points = points if is_line else denoised
    if options.unroll:
        from uncrumple._graph.geodesics import unrolled

        points = unrolled(points.astype(np.float64)).astype(np.float32)
    return points


def _graph(options: "Uncrumple", points: np.ndarray, index: CellIndex, rng: np.random.Generator) -> Affinities:
    k, n_threads = _n_neighbors(options, len(points)), thread_count(options.n_jobs)
    is_indexed = points is index.points
    distances, neighbors = (
        index.own_neighbors(k, n_threads) if is_indexed else approximate_nearest(points, k, rng, n_threads)
    )
    return Affinities(neighbors, distances)


def _loops(options: "Uncrumple", points: np.ndarray, graph: Affinities) -> OpenLoops | None:
    if not (options.homology_dim and options.topology_weight and options.n_components > 1):
        return None
    cycles = [(cycle.path, cycle.rows) for cycle in search_loops(points, graph.neighbors).cycles]
    return OpenLoops(cycles, points, options.topology_weight) if cycles else None


def _leading(points: np.ndarray, count: int) -> np.ndarray:
    return np.pad(points[:, :count], [(0, 0), (0, max(count - points.shape[1], 0))])
