"""What a map gets wrong: per point, per loop and per gap."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.pca import principal_axes
from uncrumple._arrays.rows import sample_rows, side_by_side
from uncrumple._arrays.sources import StoredRows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.data import Data
from uncrumple._data.distances import Distances, IndexedGraph, Straight, tile_runs
from uncrumple._data.grouping import Grouping
from uncrumple._denoise.manifold import denoised
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.groups import Group, group_labels, groups_of, neighbor_graph, searchable_rows
from uncrumple._structure.loops import loops_with_angles
from uncrumple._structure.votes import outvoted
from uncrumple.metrics._comparison import Proposals, nearest_of, sampled_pairs
from uncrumple.metrics._findings import Diagnosis, Loop
from uncrumple.metrics._gaps import Patches
from uncrumple.metrics._labels import has_categories, label_column
from uncrumple.metrics._loops import Judged, judge_loops
from uncrumple.metrics._neighbourhoods import (
    AFFECTED,
    COMMON,
    LocalShape,
    Neighbourhoods,
    Side,
    local_shape,
    neighbour_count,
    neighbourhoods,
    typical,
)
from uncrumple.metrics._picture import patches
from uncrumple.metrics._scores import all_scores, checked_map, checked_seed
from uncrumple.metrics._verdict import findings
from uncrumple.metrics._verdict.evidence import Evidence, Outline
from uncrumple.metrics._verdict.overall import headline
from uncrumple.metrics._verdict.places import Places
from uncrumple.metrics._verdict.wording import NO_ROWS

REFERENCE_ROWS = 4000
ALL_ASKED_ROWS = 30_000  # a few seconds' work
ASKED_CELLS = 300_000_000  # of larger data, the asked rows times all rows
_PROBE_ROWS = 500
_FEWEST_ROWS = 4
_LISTED_PAIRS = 5000
_FEW_KEPT = 0.5  # of the neighbours


def diagnose(
    X: Any,
    Z: Any,
    *,
    model: Any = None,
    metric: Metrics | None = None,
    records: bool | str = "auto",
    unroll: bool | None = None,
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    supervision: float = 0.0,
    y: Any = None,
    prepared: bool = False,
    labels: Any = None,
    describe_by: Any = None,
    feature_names: Sequence[str] | None = None,
    groups: Sequence[Group] | None = None,
    flags: bool = False,
    random_state: int = 0,
    n_jobs: int | None = -1,
) -> Diagnosis:
    """Find where a map, from any method, can be trusted and where it cannot.

    A row is judged by its 15 nearest among all rows, in all columns and with no denoising, unless a `model` mapped
    their signal. Equal rows count once. Every row is judged up to 30,000, and above that a seeded sample of at least
    4000. Loops are found among 4000 of them, and groups among all rows, as `uncrumple.find_groups` finds them. Above
    700 rows the scores are those of 100 to 300 rows, each compared with all; `uncrumple.metrics.evaluate` is exact up
    to 20,000.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    model : fitted Uncrumple or MRTG, default=None
        The rows are then seen as that model sees them. It brings its options, and needs only `sequence` and `batch`.
    metric : str or callable, default=None
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
        By default the model's, or else "euclidean".
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=None
        Judge by distances along the manifold instead of straight ones. By default as the model does, or else not.
    periodic : float or dict, default=None
        A period for every column, or for the columns that the dict names. Those wrap round.
    sequential : bool, default=False
        The rows are in time order, and are smoothed as `Uncrumple` smooths them.
    sequence : array of shape (n_samples,), default=None
        With `sequential`, each row's trial or trajectory.
    batch : array of shape (n_samples,), default=None
        Each row's sample, donor or instrument, whose effect is removed.
    supervision : float, default=0.0
        From 0 to 1: how much `y` shapes the distances.
    y : array of shape (n_samples,) or (n_samples, n_targets), default=None
        Classes or numbers, as in `Uncrumple.fit`. Ignored without `supervision`.
    prepared : bool, default=False
        `X` comes from a model's `prepare`, so nothing is smoothed or corrected again. The verdict still says
        what `batch`, `sequential` and `supervision` did, and `sequence` informs the loops.
    labels : array of shape (n_samples,), default=None
        Categories, such as cell types or the numbers of classes. The verdict says which the groups hold, and points out
        the rows whose label disagrees with their neighbours'.
    describe_by : array, sparse matrix or data frame of shape (n_samples, n_columns), or n_samples texts, default=None
        What names the groups in place of the columns of `X`, as in `uncrumple.find_groups`.
    feature_names : sequence of str, default=None
        Names for the columns of `describe_by`, or else of `X`. By default those of a data frame, or else positions.
    groups : list of uncrumple.Group, default=None
        The result of `find_groups` on the same rows, at any level, for the verdict and the report to speak of. By
        default its most useful level.
    flags : bool, default=False
        Word the verdict's advice as flags of the command.
    random_state : int, default=0
        Seed of the samples and of the groups.
    n_jobs : int, default=-1
        Threads, with -1 for every core. The result does not depend on it.

    Returns
    -------
    uncrumple.metrics.Diagnosis
        Printing it gives the verdict.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import datasets, diagnose
    >>> ring = datasets.circle(400, noise=0.02)
    >>> cut_open = np.column_stack([np.cos(0.8 * ring.labels), np.sin(0.8 * ring.labels)])
    >>> [loop.status for loop in diagnose(ring.points, cut_open).loops]
    ['lost']
    """
    options: dict[str, Any] = {
        "metric": metric,
        "unroll": unroll,
        "feature_names": feature_names if describe_by is None else None,
        "random_state": checked_seed(random_state),
        "n_threads": thread_count(n_jobs),
    }
    if prepared and model is not None:
        raise ValueError("A model prepares the rows itself. Give it the raw rows, and leave out prepared.")
    if prepared:
        table = Data.of(X, records=False, noise=0, **options)
        grouping = Grouping.of(
            len(table), sequential=sequential, sequence=sequence if sequential else None, batch=batch
        )
        table = replace(table, grouping=grouping, is_supervised=supervision > 0)
    else:
        options |= {"records": records, "periodic": periodic, "sequential": sequential, "supervision": supervision}
        table = Data.of(X, model=model, sequence=sequence, batch=batch, y=y, **options)
    n_rows, image = len(table), checked_map(Z, len(table))
    if n_rows < _FEWEST_ROWS:
        raise ValueError(f"A diagnosis needs at least {_FEWEST_ROWS} rows, not {n_rows}.")
    column = None if labels is None else label_column(labels, n_rows, n_rows // 2)
    column = column if column is not None and has_categories(column) else None
    if groups is not None and group_labels(groups, n_rows).min() < 0:
        raise ValueError(f"groups must come from find_groups on the same {n_rows:,} rows, so that each row is in one.")
    whole, n_threads = table.mapped_distances, thread_count(n_jobs)
    own, searched = table.as_fitted.own_columns(describe_by, feature_names, "describe_by"), searchable_rows(table)
    has_votes = column is not None and not table.is_supervised  # else a row's own label has chosen its neighbours
    # Copies would be each other's neighbours, and leave no room for any that say something.
    data, firsts, copies = whole, np.arange(n_rows), np.arange(n_rows)
    if len(searched) == n_rows and whole.n_distinct >= _FEWEST_ROWS:
        data, firsts, copies = whole.distinct()

    def grouped() -> tuple[IndexedGraph | None, tuple[Group, ...]]:
        """The groups are those of `find_groups`, and so are the neighbours that vote on a label."""
        is_needed = groups is None or has_votes
        graph = neighbor_graph(table.as_fitted, searched, random_state, n_threads) if is_needed else None
        return graph, tuple(groups_of(graph, searched, own, random_state, n_threads) if groups is None else groups)

    with serial_blas():
        baseline = _principal_map(table.distances, image.shape[1])
        pairs = [sampled_pairs(space, random_state) for space in (whole, Straight(image), Straight(baseline))]
        spreads = typical(pairs[0]), typical(pairs[1])
        chosen = _Chosen.of(data, spreads[0], random_state, n_threads)
        asked, numbers = chosen.rows, firsts[chosen.rows[chosen.reference]]
        given, timeline = chosen.asked.points[chosen.reference], table.grouping.subset(numbers).timeline
        is_clean = table.distances.laid_out is not None and not table.unroll and table.model.manifold_.found_no_noise

        def shaped() -> tuple[np.ndarray, LocalShape]:
            return (clean := given if is_clean else denoised(given, random_state)), local_shape(clean)

        tasks: list[Callable[[], Any]] = [
            grouped,
            partial(_compared, data, chosen, image[firsts], baseline[firsts], spreads, n_threads),
            partial(all_scores, whole, [image, baseline], random_state, is_quick=True, pairs=pairs),
            shaped,
            partial(loops_with_angles, given, timeline, random_state),
            partial(loops_with_angles, image[numbers], timeline, random_state),
            partial(patches, image[firsts]),
        ]
        # Tasks that read a file side by side would push each other's chunks out of its cache.
        results = side_by_side(tasks, 1 if isinstance(table.source, StoredRows) else n_threads)
    (graph, groups), (near, few, *stand_ins), (scores, pca_scores), (clean, shape), in_data, in_map, patch = results
    sides = Side(clean, given, few.in_data, few.torn), Side(image[numbers], image[numbers], few.in_map, few.false)
    outline = Outline(chosen.asked, chosen.reference, *sides, *stand_ins)
    loops, shape = judge_loops(*sides, in_data[0], in_map[0]), shape.given(has_loop=bool(in_data[0]))

    near = replace(near, in_data=firsts[near.in_data], in_map=firsts[near.in_map])
    if (pieces := whole.components()) is not None:
        near = near.within(pieces, firsts[asked])
    point_of = np.full(len(firsts), -1)
    point_of[asked] = np.arange(len(asked))
    rows = np.flatnonzero(point_of[copies] >= 0)
    points = point_of[copies[rows]]
    held = Patches(groups, patch[copies], numbers, outline.data, outline.map)
    places = Places(image, column, held, own)
    suspects, suggested = NO_ROWS, NO_ROWS
    if graph and has_votes:
        suspects, suggested = outvoted(graph, np.where(held.leaf >= 0, places.codes, -1)[searched])
    on_tear = (near.torn.mean(axis=1) >= AFFECTED)[points]
    false, torn = near.false.mean(axis=1)[points], points[on_tear]
    is_strained = max(np.mean(false >= AFFECTED), on_tear.mean()) >= COMMON or near.kept.mean() < _FEW_KEPT
    found = Diagnosis(
        verdict=(),
        scores=scores,
        pca_scores=pca_scores,
        rows=rows,
        neighbors_kept=near.kept[points],
        false_neighbors=false,
        stretch=near.stretch[points],
        on_tear=on_tear,
        tears=np.column_stack([rows[on_tear], near.in_data[torn, near.torn[torn].argmax(axis=1)]]),
        loops=tuple(_described(loop, outline, numbers, points) for loop in loops),
        gaps=tuple(replace(gap, names=places.names(*held.sides(gap))) for gap in held.gaps),
        map_groups=held.patch,
        data_groups=held.group,
        separate=np.array([group.separate for group in groups]),
        data_diagram=in_data[1],
        map_diagram=in_map[1],
        distances=np.column_stack(pairs[:2])[sample_rows(len(pairs[0]), _LISTED_PAIRS, random_state)],
        local_dimension=shape.dimension,
        needs_more_dimensions=bool(shape.needed > image.shape[1] and is_strained),
        n_neighbors=near.in_data.shape[1],
        pca_neighbors_kept=near.baseline_kept,
        n_rows=n_rows,
        group_names=tuple(group.name for group in groups),
        groups=groups,
        suspect_rows=searched[suspects],
        suggested_labels=() if column is None else tuple(map(str, column.cat.categories[suggested])),
    )
    evidence = Evidence(
        found, table, point_of[copies], firsts[asked], pieces, held, places, near, outline, shape, batch, flags
    )
    entries = findings(evidence)
    verdict = tuple(finding.text for finding in entries)
    return replace(found, headline=headline(evidence, entries), verdict=verdict, findings=entries)


class _Chosen(NamedTuple):
    """The `rows` that are asked about, and the positions among them of the `reference` rows, which make the outline."""

    rows: np.ndarray
    asked: Distances
    reference: np.ndarray

    @classmethod
    def of(cls, data: Distances, spread: float, seed: int, n_threads: int) -> "_Chosen":
        asked = data.among(rows := _asked_rows(data, spread, seed, n_threads))
        body = asked.body()
        body = body if len(body) >= _FEWEST_ROWS else np.arange(len(rows))
        return cls(rows, asked, body[sample_rows(len(body), REFERENCE_ROWS, seed)])


def _compared(
    data: Distances,
    chosen: _Chosen,
    image: np.ndarray,
    baseline: np.ndarray,
    spreads: tuple[float, float],
    n_threads: int,
) -> tuple[Neighbourhoods, Neighbourhoods, np.ndarray, np.ndarray]:
    """The asked rows' neighbours among all, those within the outline, and each row's nearest in it, in either space."""
    rows, asked, reference = chosen
    numbers, space = rows[reference], asked.among(reference)
    everyone, k = np.arange(len(numbers)), neighbour_count(data.n_rows)
    if data.n_rows <= 2 * len(numbers):  # a longer list for each row then holds its neighbours in the outline too
        proposals = Proposals.of(data, rows, round(k * (data.n_rows / len(numbers)) ** 2), n_threads)
        within = proposals and proposals.among(numbers)
    else:
        proposals, within = Proposals.of(data, rows, k, n_threads), Proposals.of(space, everyone, k, n_threads)
    near = few = neighbourhoods(space, image[numbers], baseline[numbers], everyone, spreads, within)
    narrow = asked if asked.whole() is None else Straight(asked.points)  # a stand-in need only be near
    in_data, in_map = (nearest_of(own, reference)[0] for own in (narrow, Straight(image[rows])))
    if len(numbers) < data.n_rows:
        near = neighbourhoods(data, image, baseline, rows, spreads, proposals, few.far_squared[in_data])
    return near, few, in_data, in_map


def _principal_map(data: Distances, n_components: int) -> np.ndarray:
    """PCA's map of all rows, to compare with."""
    axes = principal_axes(data.coordinates(sample_rows(data.n_rows, limits.AXES_ROWS)), n_components)
    return np.vstack(
        [axes.project(data.coordinates(np.arange(run.start, run.stop))) for run in tile_runs(1, data.n_rows)]
    )


def _asked_rows(data: Distances, spread: float, seed: int, n_threads: int) -> np.ndarray:
    """All rows, or a sample together with the outliers that it would miss. Those are too few to sway a finding."""
    if data.n_rows <= ALL_ASKED_ROWS:
        return np.arange(data.n_rows)
    rows = sample_rows(data.n_rows, max(ASKED_CELLS // data.n_rows, REFERENCE_ROWS), seed)
    squared = nearest_of(data, rows[sample_rows(len(rows), _PROBE_ROWS, seed)], n_threads)[1]
    farthest = np.argsort(-squared)[: int(COMMON / 2 * len(rows))]
    return np.union1d(rows, farthest[squared[farthest] > spread**2])


def _described(judged: Judged, outline: Outline, numbers: np.ndarray, points: np.ndarray) -> Loop:
    space, status, loop, break_rows = judged
    bar = loop.cycle.bar
    angles = loop.angles[(outline.in_data if space == "data" else outline.in_map)[points]]
    return Loop(
        space, status, bar.birth, bar.death, numbers[loop.path], numbers[loop.rows], numbers[break_rows], angles
    )
