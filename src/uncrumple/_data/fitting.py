"""Fitting the stages one after another, each to the rows that the earlier ones give."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._data.angles import on_circles
from uncrumple._data.batches import Batches, rows_to_fit
from uncrumple._data.groups import rows_by_group
from uncrumple._data.labels import Labels
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.stages import Grouping
from uncrumple._data.targets import Targets

_NEW_BATCH_ROWS = 10_000
_FOLD_ROWS = 200  # of labelled rows in a row: long beside most autocorrelation, and a small system to solve
_LEAST_FOLDS = 10
_NAMED_BATCHES = 5


def with_fitted_stages(rows: PreparedRows, y: Any, supervision: float, rng: np.random.Generator) -> PreparedRows:
    """`rows` with the stages that their grouping and `supervision` call for, and that the data bears out."""
    rng = deepcopy(rng)  # so that a stage which finds nothing leaves the map exactly as it is without it
    rows.grouping.refuse_single_rows()
    targets = Targets.of(y, len(rows), rng) if supervision else None
    if rows.grouping.timeline:
        smoothing = Smoothing.fit_from(rows.take, rows.grouping.timeline)
        if not smoothing.is_ordered:
            _warn("Rows that follow each other are no more alike than others of their sequence, so none is smoothed.")
        rows = rows.with_stage(smoothing=smoothing)
    if rows.grouping.batches is not None:
        rows = rows.with_stage(batches=_fitted_batches(rows, rows.grouping.batches, rng))
    if targets:
        labels = Labels.fit(rows.take(targets.rows), targets, supervision, _folds(rows.grouping, targets.rows), rng)
        if labels is None:
            _warn("The rows predict y no better than chance, so it does not shape the map.")
        rows = rows.with_stage(labels=labels)
    return rows


def with_new_batches(rows: PreparedRows) -> PreparedRows:
    """`rows`, whose stages are fitted, with each batch that the fit did not see aligned to the reference."""
    batches = rows.context.batches
    codes = rows.grouping.batches
    if batches is None:
        if codes is not None:
            raise ValueError("This model was fitted without batch, so it has no reference to align a batch to.")
        return rows
    if codes is None:
        raise ValueError("This model was fitted with batch, so it needs each row's batch: pass batch=. It may be new.")
    uncorrected = rows.with_stage(batches=None, labels=None)
    known = len(batches.apart)
    for name, own in zip(rows.grouping.batch_names, rows_by_group(codes), strict=True):
        if name in batches.effects:
            continue
        if len(own) == 1:
            raise ValueError(f"The batch {name!r} is new and has only one row. A batch needs several to be aligned.")
        batches = batches.including(name, uncorrected.take(own[sample_rows(len(own), _NEW_BATCH_ROWS)]))
    _warn_of_batches(batches.apart[known:], "the reference")
    return rows.with_stage(batches=batches)


def in_context(
    rows: Matrix,
    *,
    periodic: Any = None,
    names: Sequence[str] | None = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    supervision: float = 0.0,
    y: Any = None,
    seed: int | None = 0,
) -> Matrix:
    """`rows` (n, D), which are in memory, after stages that are fitted to them: for judging a map with no model."""
    if not 0 <= supervision <= 1:
        raise ValueError(f"supervision must be from 0 to 1, not {supervision!r}.")
    grouping = Grouping.of(rows.shape[0], sequential=sequential, sequence=sequence, batch=batch)
    prepared = PreparedRows(on_circles(rows, periodic, names), lambda block: block, grouping=grouping)
    return with_fitted_stages(prepared, y, supervision, np.random.default_rng(seed)).take(np.arange(len(prepared)))


def _fitted_batches(rows: PreparedRows, codes: np.ndarray, rng: np.random.Generator) -> Batches:
    chosen = rows_to_fit(codes, rng)
    batches = Batches.fit(rows.take(chosen), codes[chosen], rows.grouping.batch_names, rng)
    _warn_of_batches(batches.apart, "the others")
    return batches


def _folds(grouping: Grouping, labelled: np.ndarray) -> np.ndarray | None:
    """Stretches of time. A row's neighbours in time are near copies of it, and would give its label away."""
    if not grouping.timeline:
        return None
    ranks = np.argsort(np.argsort(grouping.timeline.positions[labelled]))
    return ranks // int(np.clip(len(labelled) // _LEAST_FOLDS, 1, _FOLD_ROWS))


def _warn_of_batches(names: list[str], others: str) -> None:
    if not names:
        return
    more = f" and {len(names) - _NAMED_BATCHES:,} more" if len(names) > _NAMED_BATCHES else ""
    listed = ", ".join(map(repr, names[:_NAMED_BATCHES])) + more
    subject = f"batch {listed} has" if len(names) == 1 else f"batches {listed} have"
    _warn(
        f"The {subject} little in common with {others}. A batch effect cannot then be told from a real difference, "
        "so those rows are left where they are."
    )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
