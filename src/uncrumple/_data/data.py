"""The one door for the data. Fits, updates, scores, groups, loops and reports all read their rows through `Data`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from uncrumple import _limits as limits
from uncrumple._arrays.bad_values import locating
from uncrumple._arrays.pca import Sample
from uncrumple._arrays.rows import Matrix, blocks, in_threads, runs, sample_rows, stacked, values_per_row
from uncrumple._arrays.sources import NamedRows, Source, StoredRows, as_source, as_task, computed, in_memory, take_rows
from uncrumple._arrays.threads import serial_blas
from uncrumple._data.angles import Angles
from uncrumple._data.annotated import unpacked
from uncrumple._data.columns import OwnColumns, check_columns, column_names
from uncrumple._data.counts import FEWEST_COLUMNS
from uncrumple._data.distances import ByMetric, Distances, Paths, Precomputed, Straight, Unrolled
from uncrumple._data.grouping import Grouping
from uncrumple._data.labels import Targets
from uncrumple._data.options import DataOptions
from uncrumple._data.preparation import (
    CHECKED_ROWS,
    Preparation,
    fit_batches,
    fit_columns,
    fit_labels,
    fit_smoothing,
    with_new_batches,
)
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.signal import Signal
from uncrumple._data.stage import BatchStage, Stage
from uncrumple._data.tables import Selection, as_numbers, is_frame, is_numeric_table
from uncrumple._denoise.manifold import Manifold
from uncrumple._neighbors.metrics import STRAIGHT, Metric, Metrics, empty_rows
from uncrumple._neighbors.precomputed import check_distances, check_square, given_names

_SURPRISING_ROWS = 32, 800  # the fewest and the most in which rare kinds are sought
_HELD_SHARE = 1 / 16  # of the memory

Function = Callable[[Matrix], np.ndarray]
Advance = Callable[[int], object] | None  # is told how many more rows are done


class Seen(NamedTuple):
    """The raw rows that the first stages were fitted to."""

    rows: np.ndarray  # their rising numbers
    values: Matrix | None  # None where no stage had to read them
    angles: Angles | None  # in the raw units


@dataclass(frozen=True, eq=False)
class Data:
    """The prepared rows, worked out as they are read. No result depends on how the source is stored or cut."""

    source: Source  # numbers, before the stages
    preparation: Preparation = field(default_factory=Preparation)
    grouping: Grouping = field(default_factory=Grouping)
    names: list[str] | None = None  # of the user's columns
    table: Any = None  # the user's own, where that is a pandas frame or went through a `Selection`
    unroll: bool = False
    is_supervised: bool = False
    chose_records: bool = False  # unasked, for a table of numbers alone
    seed: int = 0  # for finding the manifold to unroll
    refit: Callable[[], "Data"] | None = None  # with the noise left to us, where it was left in
    held: np.ndarray | None = None  # all the prepared rows, once `holding` has worked them out
    model: Any = None  # that sees the rows, and may have been fitted to them
    n_threads: int = 1

    @classmethod
    def of(
        cls,
        X: Any,
        *,
        model: Any = None,
        y: Any = None,
        batch: Any = None,
        sequence: Any = None,
        feature_names: Sequence[str] | None = None,
        random_state: int = 0,
        **options: Any,
    ) -> "Data":
        """X as a fitted `model` sees it or, with none, as a fit with these `options` would. A `Data` stays as it is.

        No noise is removed unless a model or the option `noise` says so, as a map may be of any method.
        """
        if isinstance(X, Data):
            return X
        if model is None:
            known = {"y": y, "batch": batch, "sequence": sequence, "feature_names": feature_names}

            def fit(**noise: Any) -> Data:
                return cls.fit(X, DataOptions.of(noise | options), np.random.default_rng(random_state), **known)[0]

            data = fit(noise=0)
            if "noise" not in options and DataOptions.of(options).seeks_signal and data.shape[1] >= FEWEST_COLUMNS:
                data = replace(data, refit=fit)
        else:
            data = cls._seen_by(model, X, batch, sequence, feature_names)._with_options(model.get_params(), options)
        return replace(data, seed=random_state, model=model, n_threads=options.get("n_threads", 1))

    @classmethod
    def fit(
        cls,
        X: Any,
        options: DataOptions,
        rng: np.random.Generator,
        *,
        y: Any = None,
        batch: Any = None,
        sequence: Any = None,
        feature_names: Sequence[str] | None = None,
        sample_size: Callable[[Source], int] = lambda _: limits.SAMPLE_ROWS,
    ) -> tuple["Data", Seen | None]:
        """X after the stages that `options` ask for and the rows bear out, each fitted to what the earlier give."""
        # 1. A table's features become numbers. Records take over the scaling, the gaps and the angles.
        X = unpacked(X, options)
        metric = Metric("precomputed" if options.metric == "precomputed" else "euclidean")
        data = cls._read(X, Preparation(metric=metric, selection=Selection.fit(X, options)), feature_names)
        if data.preparation.records:
            data = replace(data, chose_records=options.records is None and is_numeric_table(X))
            options = replace(options, preprocess=(), periodic=None, noise=options.noise or 0)
        elif data.preparation.selection:
            options = replace(options, periodic=data.preparation.selection.periods(options.periodic))
        grouping = Grouping.of(len(data), sequential=options.sequential, sequence=sequence, batch=batch)
        options.refuse_conflicts(has_batches=grouping.batches is not None)
        grouping.refuse_single_rows()
        data = replace(data, grouping=grouping, unroll=options.unroll, is_supervised=options.supervision > 0)
        if data.is_precomputed:
            return data, None
        data._warn_of_empty_rows(options)
        with serial_blas(), data._locating():
            # 2. Columns are filled and scaled, angles are put on circles, and wide, noisy rows become their signal.
            seen = None
            if options.metric in STRAIGHT or options.preprocess:
                seen = Seen(sample_rows(len(data), sample_size(data.source), rng), None, None)
            has_steps = options.preprocess or options.periodic is not None or options.noise_model == "counts"
            if seen and (has_steps or options.seeks_signal):
                raw = take_rows(data.source, seen.rows)
                seen = Seen(seen.rows, raw, Angles.fit(raw, options.periodic, data.names))
                stages = fit_columns(raw, options, seen.angles, has_batches=grouping.batches is not None)
                data = data.then(*stages)._with_rare_kinds(options.n_threads)
            else:
                data = data.then(
                    Preprocessing(unit_length=options.metric == "cosine", keeps_gaps=options.metric == "nan_euclidean")
                )
            if options.metric not in STRAIGHT:
                return data._compared_by(options.metric, rng), seen
            # 3. Time, batches and labels have their say. One that finds nothing must leave the map exactly as it is.
            rng = deepcopy(rng)
            targets = Targets.of(y, len(data), rng) if options.supervision else None
            if timeline := grouping.timeline:
                data = data.then(fit_smoothing(data.take, timeline))._with(n_sequences=len(timeline.bounds) - 1)
            if grouping.batches is not None:
                data = data.then(fit_batches(data.take, grouping.batches, grouping.batch_names, data.preparation, rng))
            if targets:
                labels = fit_labels(data.take, targets, options.supervision, grouping, rng, options.n_threads)
                data = data.then(labels) if labels else data
        return data, seen

    def __len__(self) -> int:
        return int(self.source.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """Before the stages."""
        return len(self), self.source.shape[1]

    @cached_property
    def width(self) -> int:
        """After the stages."""
        return int(self.take(np.arange(1)).shape[1])

    @property
    def source_names(self) -> list[str] | None:
        return self.preparation.selection.labels if self.preparation.selection else self.names

    @property
    def dtype(self) -> type:
        """Of results: float32 if the user's numbers are."""
        given = self.table if self.preparation.records else self.source
        dtypes = set(given.dtypes) if isinstance(given, pd.DataFrame) else {given.dtype}
        return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.source, StoredRows) and self.source.is_lazy

    @property
    def has_coordinates(self) -> bool:
        return self.preparation.metric.name == "euclidean"

    @property
    def is_precomputed(self) -> bool:
        return self.preparation.is_precomputed

    @property
    def changes(self) -> str:
        """What was done to the rows before they were compared, to follow "after". Empty if nothing was."""
        steps = {
            "batch effects were removed": self.grouping.batches is not None,
            "the rows were smoothed through time": self.grouping.timeline is not None,
            "the labels pulled like rows together": self.is_supervised,
        }
        return " and ".join(step for step, was_taken in steps.items() if was_taken)

    @property
    def batch_moves(self) -> str | None:
        """How far the batches of these rows were moved, in a sentence."""
        batches = self.preparation.stage(BatchStage)
        return batches.summary(self.grouping.batch_names) if batches else None

    @cached_property
    def distances(self) -> Distances:
        """Between the prepared rows."""
        if self.is_precomputed:
            with self._locating():
                check_square(matrix := in_memory(self.source))
            return Paths(matrix) if sparse.issparse(matrix) else Precomputed(matrix)
        if not self.has_coordinates:
            return ByMetric(self.preparation.metric, self.for_metric())
        n_axes, laid_out = self.preparation.n_axes, getattr(self.model, "_laid_out", None)
        is_small = len(self) * (self.width if self.preparation.signal else self.shape[1]) <= limits.HELD_CELLS
        if is_small or (isinstance(self.source, np.ndarray) and self._has_room):
            return Straight(self.holding(self.n_threads).take_all(), None, n_axes, laid_out)
        return Straight(self.source, self.holding(self.n_threads).take, n_axes, laid_out)

    @cached_property
    def mapped_distances(self) -> Distances:
        """Those that a map sets out to keep: the same or, with `unroll`, those along the manifold."""
        return Unrolled.of(self.distances, self.seed, self.n_threads) if self.unroll else self.distances

    @cached_property
    def as_fitted(self) -> "Data":
        """The rows as a default fit would see them: these, or their signal."""
        other = self.refit() if self.refit else self
        if other is self or not (other.preparation.signal or other.preparation.counts):
            return self
        return replace(other, names=self.names, seed=self.seed)

    def manifold(self, sample: Sample, rows: Matrix | None, options: DataOptions, rng: np.random.Generator) -> Manifold:
        """What lies under the noise of this `sample`, which was made from `rows`. A signal has none left to remove."""
        is_signal, dim = self.preparation.signal is not None, options.intrinsic_dim
        return Manifold.fit(
            sample,
            rng,
            rows=rows,
            noise=0 if is_signal else options.noise,
            dim=min(dim, self.width) if dim and is_signal else dim,
            noise_model="auto" if options.noise_model == "counts" else options.noise_model,
            n_circles=self.preparation.n_circles,
            n_threads=options.n_threads,
        )

    def own_columns(self, table: Any = None, names: Sequence[str] | None = None, argument: str = "") -> OwnColumns:
        """Those of the `table` that a caller gave as this `argument`, or else the features as the user has them."""
        if table is not None:
            return OwnColumns.of(table, names, len(self), argument)
        selection, normalization = self.preparation.selection, self.preparation.normalization
        if self.is_precomputed:
            return OwnColumns(self.source, given_names(self.source, self.names or names))
        if self.table is None or normalization:
            return OwnColumns(self.source, self.source_names, normalization)
        if not (selection and selection.is_mixed):
            return OwnColumns(self.table, self.names)
        features = selection.features
        return OwnColumns(self.table.iloc[:, features], self.names and [self.names[at] for at in features])

    def row_noise(self, n_threads: int = 1) -> Any:
        """(n,) the standard deviation of the noise that was removed from each row, or None with no signal."""
        signal = self.preparation.signal
        return signal and self.before(signal).map_blocks(signal.noise, (), self.dtype, n_threads)

    def holding(self, n_threads: int) -> "Data":
        """The same, for many passes. Rows that are dear to prepare are prepared once, if there is room for them."""
        if self.held is not None or not (self.preparation.is_dear and self._has_room):
            return self
        with serial_blas():
            return replace(self, held=self.map_blocks(np.asarray, (self.width,), np.float64, n_threads))

    def then(self, *stages: Stage) -> "Data":
        return self._with(stages=(*self.preparation.stages, *stages))

    def before(self, stage: Stage) -> "Data":
        """The rows as that one of the stages is given them."""
        return self._with(stages=self.preparation.stages[: self.preparation.stages.index(stage)])

    def with_stage(self, old: Stage, new: Stage) -> "Data":
        return self._with(stages=tuple(new if stage is old else stage for stage in self.preparation.stages))

    def sample_before(self, signal: Signal) -> Matrix:
        """As many rows as that stage is fitted to, as it is given them."""
        return self.before(signal).take(sample_rows(len(self), limits.SAMPLE_ROWS))

    def subset(self, rows: np.ndarray) -> "Data":
        """The rising `rows`, prepared as they are among all, and in memory."""
        preparation, grouping = Preparation(metric=self.preparation.metric), self.grouping.subset(rows)
        changed: dict[str, Any] = {"names": None, "table": None, "refit": None, "held": None, "model": None}
        return replace(self, source=self.take(rows), preparation=preparation, grouping=grouping, **changed)

    def take(self, rows: np.ndarray, raw: Matrix | None = None) -> Matrix:
        """The prepared rows at the rising numbers `rows`, in memory. Passing them `raw` may save reading them again."""
        if self.held is not None:
            return self.held[rows]
        reach = self.preparation.reach
        with self._locating():
            if not reach and (raw is not None or not self.preparation.signal):
                raw = take_rows(self.source, rows) if raw is None else raw
                return self.preparation(raw, self.grouping.subset(rows))
            parts = runs(len(rows), limits.HELD_CELLS // ((2 * reach + 1) * self.shape[1]))
            return stacked([self._prepared(rows[part]) for part in parts])

    def take_all(self) -> Matrix:
        """They may share the source's memory."""
        is_plain = not (self.preparation.is_dear or isinstance(self.source, StoredRows))
        return self.take(np.arange(len(self)), take_rows(self.source, slice(None)) if is_plain else None)

    def for_metric(self) -> Matrix:
        """All the prepared rows, in the compact form that the metric compares."""
        parts = runs(len(self), limits.PART_CELLS // min(self.shape[1], 4096))
        with self._locating():
            return stacked([self.preparation.metric.stored(self._prepared(part)) for part in parts])

    def map_blocks(
        self,
        function: Function,
        shape: tuple[int, ...],
        dtype: Any,
        n_threads: int,
        advance: Advance = None,
        *,
        undo: bool = False,
    ) -> Any:
        """`function` of each block of prepared rows, where a row's result has `shape`. Lazy if the source is.

        With `undo`, the results are other versions of those rows, and are taken back to the source's columns.
        """
        if self.held is not None and not undo:
            return Data(self.held).map_blocks(function, shape, dtype, n_threads, advance)
        work = partial(_map_in_memory, function, shape, dtype, undo, self.preparation)
        if not isinstance(self.source, StoredRows):
            with self._locating():
                return work(self.grouping, self.source, None, n_threads, advance)
        if self.is_lazy:
            import dask.array

            shared, tasks, parts = as_task(work), self.source.tasks, []
            for run in self.source.runs.values():
                needed, grouping, wanted = self._surroundings(run)
                done = shared(as_task(grouping), self.source.take_lazily(needed, tasks), wanted)
                parts.append(dask.array.from_delayed(done, (run.stop - run.start, *shape), dtype))
            return dask.array.concatenate(parts)
        result = np.empty((len(self), *shape), dtype)
        for run in self.source.runs.values():
            needed, grouping, wanted = self._surroundings(run)
            with self._locating():
                result[run] = work(grouping, self.source[needed], wanted, n_threads, advance)
        return result

    def map_some(self, rows: np.ndarray, function: Function, width: int, dtype: Any, n_threads: int) -> np.ndarray:
        """The same for the rising `rows` alone, as (m, width) in memory."""
        if 2 * len(rows) > len(self):
            whole = computed(self.map_blocks(function, (width,), dtype, n_threads))
            return whole if len(rows) == len(self) else whole[rows]
        result = np.empty((len(rows), width), dtype)
        for part in runs(len(rows), limits.HELD_CELLS // max(self.shape[1], 64)):
            with self._locating():
                result[part] = Data(self.take(rows[part])).map_blocks(function, (width,), dtype, n_threads)
        return result

    def _locating(self) -> AbstractContextManager[None]:
        return locating(self.source, self.source_names)

    def _warn_of_empty_rows(self, options: DataOptions) -> None:
        is_stored = isinstance(self.source, StoredRows)
        if not options.may_leave_rows_empty or self.is_lazy:
            return
        first = self.source[: 1 + limits.HELD_CELLS // (self.shape[1] if is_stored else values_per_row(self.source))]
        if len(empty := np.flatnonzero(empty_rows(first, options.metric))) == len(self):
            raise ValueError(f"The metric {options.metric!r} has nothing to compare: each row is zero or constant.")
        if len(empty):
            warnings.warn(
                f"The metric {options.metric!r} finds nothing to compare in some rows, such as row {empty[0]:,} "
                "(counted from 0). They are drawn together, at a place that means nothing.",
                stacklevel=2,
            )

    def _prepared(self, rows: np.ndarray | slice) -> Matrix:
        if not self.preparation.reach:
            return self.preparation(take_rows(self.source, rows), self.grouping.subset(rows))
        needed, grouping, wanted = self._surroundings(rows)
        return self.preparation(take_rows(self.source, needed), replace(grouping, wanted=wanted))

    def _surroundings(self, rows: np.ndarray | slice) -> tuple[np.ndarray, Grouping, np.ndarray | None]:
        """The raw rows that `rows` depend on, their grouping, and where among them `rows` are, if there are others."""
        numbers: np.ndarray = np.r_[rows]
        timeline, reach = self.grouping.timeline, self.preparation.reach
        if not (timeline and reach):
            return numbers, self.grouping.subset(numbers), None
        needed = timeline.within(numbers, reach)
        return needed, self.grouping.subset(needed), np.searchsorted(needed, numbers)

    @classmethod
    def _read(cls, X: Any, preparation: Preparation, names: Sequence[str] | None, model: Any = None) -> "Data":
        """The door itself. With a `model`, X must have its columns."""
        selection = preparation.selection
        if selection and isinstance(X, NamedRows) and not selection.records:  # a reader has picked the features
            return cls(as_source(X), preparation)
        if selection and (selection.is_mixed or is_frame(X)):
            table = selection.completed(X)
        else:
            table = as_source(as_numbers(X), are_distances=preparation.is_precomputed)
        if model is not None:
            if preparation.is_precomputed and not isinstance(table, StoredRows):
                with locating(table, None):  # before the columns, as scikit-learn's checks expect
                    check_distances(table)
            check_columns(model, table if selection and is_frame(table) and table.shape != np.shape(X) else X, table)
        names = column_names(table if is_frame(X) and selection else X, names, table.shape[1])
        if selection:
            return cls(selection.encode(table), preparation, names=names, table=table)
        return cls(table, preparation, names=names, table=X if isinstance(X, pd.DataFrame) else None)

    @classmethod
    def read_by(cls, model: Any, X: Any, names: Sequence[str] | None = None) -> "Data":
        """X in a fitted model's columns, with nothing known of its batches or its order in time."""
        check_is_fitted(model)
        if not hasattr(model, "preparation_"):
            raise ValueError(f"model must be one of Uncrumple's estimators, not a {type(model).__name__}.")
        options = DataOptions.of(model.get_params())
        data = cls._read(unpacked(X, options, model), model.preparation_, names, model)
        data._warn_of_empty_rows(options)
        return data

    @classmethod
    def _seen_by(cls, model: Any, X: Any, batch: Any, sequence: Any, names: Sequence[str] | None) -> "Data":
        data = cls.read_by(model, X, names)
        preparation = data.preparation
        if preparation.reach and len(data) == 1:
            raise ValueError("This model smooths in time, so it needs a sequence of rows, and X has only one.")
        if preparation.profile and (preparation.normalization or preparation.counts):
            first = take_rows(data.source, np.arange(min(len(data), CHECKED_ROWS)))
            preparation.profile.warn_of_scale(
                first, expects_logs=bool(preparation.counts and preparation.counts.log_base)
            )
        data = replace(
            data, grouping=Grouping.of(len(data), sequential=preparation.is_sequential, sequence=sequence, batch=batch)
        )
        if (batches := preparation.stage(BatchStage)) is None:
            if batch is not None:
                raise ValueError("This model was fitted without batch, so it has no reference to align a batch to.")
            return data
        with serial_blas():
            return data.with_stage(batches, with_new_batches(batches, data.before(batches).take, data.grouping))

    def _with_rare_kinds(self, n_threads: int) -> "Data":
        """A kind too rare to turn an axis, or to be sampled, is among the rows that the signal explains least."""
        if (signal := self.preparation.signal) is None:
            return self
        given, is_held = self.before(signal), self._has_room
        function, shape = partial(signal.surprise, with_points=is_held), (1 + is_held * self.width,)
        found = computed(given.map_blocks(function, shape, np.float64, n_threads))
        rows = np.sort(np.argsort(-found[:, 0].astype(np.float32))[: np.clip(len(self) // 50, *_SURPRISING_ROWS)])
        if (wider := signal.widened(given.take(rows), n_threads)) is not signal:
            return self.with_stage(signal, wider)
        return replace(self, held=found[:, 1:]) if is_held else self

    @property
    def _has_room(self) -> bool:
        """For all the prepared rows. Lazy ones are left to the workers."""
        if self.is_lazy or sparse.issparse(first := self.take(np.arange(1))):
            return False
        return bool(first.nbytes * len(self) <= limits.memory_size() * _HELD_SHARE)

    def _with_options(self, own: Mapping[str, Any], options: Mapping[str, Any]) -> "Data":
        """A caller may change a model's `own` metric and `unroll`, and may only repeat its other options."""
        own = {**own, "records": self.preparation.records is not None}
        given = {name: value for name, value in options.items() if value not in (None, "auto")}
        for name, value in given.items():
            if (
                name not in ("metric", "unroll", "n_threads")
                and value != own.get(name)
                and (value or name in ("records", "noise"))
            ):
                raise ValueError(f"The model brings its own {name}. Leave that option out.")
        data = replace(
            self, unroll=given.get("unroll", own.get("unroll", False)), is_supervised=bool(own.get("supervision"))
        )
        metric = given.get("metric", own.get("metric", "euclidean"))
        if "metric" in given or "unroll" in given:
            DataOptions(metric=metric, unroll=data.unroll).refuse_conflicts(has_batches=False)
        if metric == own.get("metric", "euclidean"):
            return data
        if self.is_precomputed or metric == "precomputed":
            raise ValueError("The model says whether X holds distances. Leave metric out.")
        if metric == "cosine":
            data, metric = data.then(Preprocessing(unit_length=True)), "euclidean"
        return data._compared_by(metric, np.random.default_rng(0))

    def _compared_by(self, name: Metrics, rng: np.random.Generator) -> "Data":
        some = sample_rows(len(self), 1 + limits.PART_CELLS // self.shape[1], rng)
        return self._with(metric=Metric.fit(name, self.take(some)))

    def _with(self, **changed: Any) -> "Data":
        return replace(self, preparation=replace(self.preparation, **changed), held=None)


def _map_in_memory(
    function: Function,
    shape: tuple[int, ...],
    dtype: Any,
    undo: bool,
    preparation: Preparation,
    grouping: Grouping,
    raw: Matrix,
    wanted: np.ndarray | None,
    n_threads: int = 1,
    advance: Advance = None,
) -> np.ndarray:
    """`Data.map_blocks` for the rows `wanted` of `raw`, or for all."""
    data = Data(raw, preparation, grouping)
    result = np.empty((len(data if wanted is None else wanted), *shape), dtype)

    def fill(part: slice) -> None:
        rows = part if wanted is None else wanted[part]
        found = function(data._prepared(rows))
        result[part] = preparation.undo(found, take_rows(raw, rows)) if undo else found
        if advance:
            advance(part.stop - part.start)

    span = 2 * preparation.reach + 1
    held = min(raw.shape[1], span * raw.nnz // len(data)) if sparse.issparse(raw) else raw.shape[1]
    in_threads(fill, blocks(len(result), max(held, span, int(np.prod(shape)))), n_threads)
    return result
