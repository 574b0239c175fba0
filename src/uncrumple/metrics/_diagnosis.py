"""What a map gets wrong: per point, per loop and per gap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._denoise.denoising import denoised
from uncrumple._prepare.groups import one_per_row
from uncrumple._prepare.narrowing import narrowed
from uncrumple._prepare.timeline import Timeline
from uncrumple.metrics._context import Known
from uncrumple.metrics._dimension import local_shape
from uncrumple.metrics._findings import Diagnosis, Gap, Loop
from uncrumple.metrics._gaps import find_borders, find_groups
from uncrumple.metrics._labels import label_column
from uncrumple.metrics._loops import Judged, judge_loops
from uncrumple.metrics._neighbourhoods import AFFECTED, COMMON, Neighbourhoods, Side, neighbourhoods
from uncrumple.metrics._scores import all_scores
from uncrumple.metrics._spaces import (
    MOST_ROWS,
    as_table,
    column_names,
    column_variances,
    in_metric,
    paired,
    principal_axes,
    target_space,
)
from uncrumple.metrics._verdict import findings
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.places import Places

REFERENCE_ROWS = 4000
_EXACT_ROWS = 2000  # exact scores cost rows squared, and above this they would take longer than a fit
_FEWEST_ROWS = 4
_LISTED_PAIRS = 5000
_FEW_KEPT = 0.5  # of the neighbours


def diagnose(
    X: Any,
    Z: Any,
    *,
    metric: str = "euclidean",
    unroll: bool = False,
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    supervision: float = 0.0,
    y: Any = None,
    prepared: bool = False,
    labels: Any = None,
    feature_names: Sequence[str] | None = None,
    flags: bool = False,
    random_state: int = 0,
) -> Diagnosis:
    """Find where a map, from any method, can be trusted and where it cannot.

    Every row (up to 200,000) is judged by its 15 nearest among 4000 seeded reference rows, or among all rows where
    there are no more. Loops and groups are found among the reference rows. Above 2000 rows the scores are those of
    500 seeded rows, each compared with all; `uncrumple.metrics.evaluate` is exact up to 20,000.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", distances in `X` are those between its rows scaled to length 1.
    unroll : bool, default=False
        Judge by distances along the denoised manifold instead of straight ones.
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
        `X` comes from a model's `prepare`, so nothing is smoothed or corrected again. `sequential` and `sequence`
        still inform the loops, and `batch` the verdict.
    labels : array of shape (n_samples,), default=None
        Categories, such as cell types, by which the verdict names places. Without them it says where in the picture.
    feature_names : sequence of str of length n_features, default=None
        By default those of a data frame, or else the columns' positions.
    flags : bool, default=False
        Word the verdict's advice as flags of the command.
    random_state : int, default=0
        Seed of the samples.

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
    X = as_table(X, "X")
    n_rows, n_columns = X.shape
    names = column_names(X, feature_names)
    if not prepared:
        known = Known(periodic, sequential, sequence, batch, supervision, y)
        X, metric = known.applied(X, metric, names, random_state)
    raw, image, rows = paired(X, Z, MOST_ROWS, random_state)
    if len(rows) < _FEWEST_ROWS:
        raise ValueError(f"A diagnosis needs at least {_FEWEST_ROWS} rows, not {len(rows)}.")
    column = None if labels is None else label_column(labels, n_rows).iloc[rows]
    names = names if X.shape[1] == n_columns else None
    raw = in_metric(raw, metric)
    data = target_space(raw, "euclidean", unroll, random_state)
    narrow = narrowed(raw)
    baseline = principal_axes(narrow, image.shape[1]).project(narrow)
    (scores, pca_scores), pairs = all_scores(data, [image, baseline], random_state, is_quick=len(rows) > _EXACT_ROWS)

    data = narrowed(data) if unroll else narrow
    reference = sample_rows(len(rows), REFERENCE_ROWS, random_state)
    clean = data[reference] if unroll else denoised(data[reference], random_state)
    near = neighbourhoods(data, image, baseline, reference, clean)
    timeline = Timeline.from_codes(Timeline.of(n_rows, sequence).sequences[rows[reference]]) if sequential else None
    loops, data_diagram, map_diagram = judge_loops(near.data, near.map, timeline, random_state)
    data_groups = find_groups(near.data)
    map_groups = find_groups(near.map)
    on_tear = near.torn >= AFFECTED
    numbers = rows[reference]
    shape = local_shape(clean, has_loop=any(loop.found_in == "data" for loop in loops))
    is_strained = max(np.mean(near.false >= AFFECTED), on_tear.mean()) >= COMMON or near.kept.mean() < _FEW_KEPT
    found = Diagnosis(
        verdict=(),
        scores=scores,
        pca_scores=pca_scores,
        rows=rows,
        neighbors_kept=near.kept,
        false_neighbors=near.false,
        stretch=near.stretch,
        on_tear=on_tear,
        tears=numbers[_tears(near.data, on_tear[reference])],
        loops=tuple(_described(loop, near, numbers) for loop in loops),
        gaps=_gaps(data_groups, map_groups, near.data, near.map),
        map_groups=map_groups[near.in_map],
        data_groups=data_groups[near.in_data],
        data_diagram=data_diagram,
        map_diagram=map_diagram,
        distances=pairs[sample_rows(len(pairs), _LISTED_PAIRS, random_state), :2],
        local_dimension=shape.dimension,
        needs_more_dimensions=bool(shape.needed > image.shape[1] and is_strained),
        n_neighbors=near.data.neighbours.shape[1],
        pca_neighbors_kept=near.baseline_kept,
    )
    evidence = Evidence(
        found=found,
        data=data,
        image=image,
        reference=reference,
        near=near,
        shape=shape,
        places=Places(image, column),
        variances=column_variances(raw),
        feature_names=names,
        batch=None if batch is None else one_per_row(batch, n_rows, "batch")[rows],
        unroll=unroll,
        flags=flags,
    )
    entries = findings(evidence)
    return replace(found, verdict=tuple(finding.text for finding in entries), findings=entries)


def _tears(data: Side, on_tear: np.ndarray) -> np.ndarray:
    """One torn pair for each reference row on a tear."""
    rows = np.flatnonzero(on_tear)
    return np.column_stack([rows, data.neighbours[rows, data.broken[rows].argmax(axis=1)]])


def _described(judged: Judged, near: Neighbourhoods, numbers: np.ndarray) -> Loop:
    space, status, loop, break_rows = judged
    bar = loop.cycle.bar
    angles = loop.angles[near.in_data if space == "data" else near.in_map]
    return Loop(
        space, status, bar.birth, bar.death, numbers[loop.path], numbers[loop.rows], numbers[break_rows], angles
    )


def _gaps(data_groups: np.ndarray, map_groups: np.ndarray, data: Side, image: Side) -> tuple[Gap, ...]:
    def are_drawn_apart(groups: tuple[int, int]) -> bool:
        """A few strays can touch where the bodies of two groups are far apart."""
        first, second = (np.bincount(map_groups[data_groups == group] + 1).argmax() for group in groups)
        return bool(first != second)

    shown = find_borders(map_groups, image, data)
    hidden = [gap for gap in find_borders(data_groups, data, image) if not are_drawn_apart(gap.groups)]
    return (
        *(Gap("map", "real" if gap.is_gap_in_other else "invented", gap.groups, gap.contact) for gap in shown),
        *(Gap("data", "lost", gap.groups, gap.contact) for gap in hidden if not gap.is_gap_in_other),
    )
