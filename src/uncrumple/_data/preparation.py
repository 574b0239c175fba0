"""Everything between a user's table and the rows that a map keeps: a list of fitted stages, and how each is fitted."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.pca import MAX_AXES
from uncrumple._arrays.rows import Matrix, sample_rows, squares, stored_values
from uncrumple._data.angles import Angles
from uncrumple._data.batches import Batches, rows_to_fit
from uncrumple._data.counts import FEWEST_COLUMNS, Counts
from uncrumple._data.grouping import Grouping, Timeline, rows_by_group
from uncrumple._data.labels import Labels, Targets
from uncrumple._data.names import listing
from uncrumple._data.options import DataOptions
from uncrumple._data.pairing import SURE_SLACK
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.records import Records
from uncrumple._data.signal import Signal
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.stage import BatchStage, Stage
from uncrumple._data.tables import Selection
from uncrumple._denoise.spectrum import MOST_AXES
from uncrumple._neighbors.metrics import Metric

Take = Callable[[np.ndarray], Matrix]  # from rising row numbers to those rows, as the stages so far give them
Kind = TypeVar("Kind", bound=Stage)

_NEW_BATCH_ROWS = 10_000
_FOLD_ROWS = 200  # of labelled rows in a row: long beside most autocorrelation, and a small system to solve
_LEAST_FOLDS = 10
_RECIPES: tuple[set[str], ...] = set(), {"log_normalize"}, {"log_normalize", "standardize"}  # that are meant for counts
_NAMED_BATCHES = 5
CHECKED_ROWS = 100


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    means: np.ndarray  # (D,) of the raw rows
    importances: np.ndarray  # (D,) shares of the signal
    are_counts: bool

    @classmethod
    def of(cls, raw: Matrix, means: np.ndarray, processed: Matrix, points: np.ndarray) -> "ColumnProfile":
        """The same rows as `raw`, as `processed` in the same columns, and as principal coordinates `points`.

        A column's importance is its squared covariance with the coordinates, in which noise counts for little.
        """
        covariances = processed.T @ (points - points.mean(axis=0))
        strengths = squares(covariances / (np.abs(covariances).max() or 1.0))
        return cls(
            means, strengths / (strengths.sum() or 1.0), _are_whole(raw[:: 1 + raw.shape[0] // (4 * CHECKED_ROWS)])
        )

    def warn_of_scale(self, raw: Matrix, *, expects_logs: bool) -> None:
        if self.are_counts and not _are_whole(raw):
            warnings.warn(
                "The model was fitted on counts and normalises them itself, but these values are not whole numbers. "
                "If they are normalised already, the map will be wrong: give the raw counts, such as a counts layer.",
                stacklevel=4,
            )
        elif expects_logs and stored_values(raw).any() and _are_whole(raw):
            warnings.warn(
                "The model was fitted on logarithms, but these are whole numbers. If they are raw counts, "
                "the map will be wrong: normalise them as the fitted ones were.",
                stacklevel=4,
            )


def _are_whole(raw: Matrix) -> bool:
    """Whether most values are whole. Those below 1 are passed over, since the means of absent genes mostly are."""
    values = stored_values(raw)
    judged = values[values >= 1] if (values >= 1).any() else values[values > 0]
    return bool(2 * (judged == judged.round()).sum() >= len(judged))


@dataclass(frozen=True, eq=False)
class Preparation:
    """A table's `selection`, then each of the `stages` in turn. The `metric` compares the rows that come out."""

    stages: tuple[Stage, ...] = ()
    metric: Metric = field(default_factory=lambda: Metric("euclidean"))  # for "cosine", a stage gives rows length 1
    selection: Selection | None = None
    profile: ColumnProfile | None = None
    n_sequences: int | None = None

    def __call__(self, rows: Matrix, grouping: Grouping) -> Matrix:
        for stage in self.stages:
            rows = stage.apply(rows, grouping)
        return rows

    def undo(self, rows: np.ndarray, raw: Matrix | None = None) -> np.ndarray:
        """`raw` is what the `rows` were made from, if anything."""
        steps = self.stage(Preprocessing)
        given = steps(raw) if steps and raw is not None and (self.counts or self.signal) else None
        for stage in reversed(self.stages):
            rows = stage.undo(rows) if given is None else stage.restore(rows, given)
        return rows

    def stage(self, kind: Callable[..., Kind]) -> Kind | None:
        """The first stage of this class, if there is one."""
        return next((cast(Kind, stage) for stage in self.stages if isinstance(stage, cast(type, kind))), None)

    @property
    def records(self) -> Records | None:
        return self.selection.records if self.selection else None

    @property
    def is_precomputed(self) -> bool:
        return self.metric.name == "precomputed"

    @property
    def is_sequential(self) -> bool:
        return self.stage(Smoothing) is not None

    @property
    def is_dear(self) -> bool:
        """Whether a stage costs much more than reading a row does."""
        return any(isinstance(stage, Signal | Smoothing | BatchStage | Labels) for stage in self.stages)

    @property
    def has_batches(self) -> bool:
        return self.stage(BatchStage) is not None

    @property
    def reach(self) -> int:
        """How many steps of time away a row can affect another."""
        smoothing = self.stage(Smoothing)
        return smoothing.reach if smoothing else 0

    @property
    def n_circles(self) -> int:
        angles = self.stage(Angles)
        return len(angles.columns) if angles else 0

    @property
    def signal(self) -> Signal | None:
        return self.stage(Signal)

    @property
    def counts(self) -> Counts | None:
        return self.signal.counts if self.signal else self.stage(Counts)

    @property
    def n_axes(self) -> int:
        """The most principal components that later steps may keep. A signal has as many as it has."""
        return MOST_AXES if self.signal else MAX_AXES

    @property
    def normalization(self) -> Preprocessing | None:
        """What takes the depth out of raw counts and keeps their columns, if the model does take it out."""
        steps, counts = self.stage(Preprocessing), self.counts
        depth = counts.depth if counts and not counts.log_base else steps and steps.depth
        return Preprocessing(steps.fill, depth) if steps and depth else None

    def in_own_columns(self, raw: Matrix) -> Matrix:
        """`raw` after the steps that scale each column and keep it."""
        for stage in (self.stage(Preprocessing), self.counts):
            raw = stage(raw) if stage else raw
        return raw

    def fitted_attributes(self) -> dict[str, Any]:
        smoothing, batches = self.stage(Smoothing), self.stage(BatchStage)
        means, importances = (self.profile.means, self.profile.importances) if self.profile else (None, None)
        if self.records:
            means, importances = None, self.records.shares
        if self.selection and importances is not None:
            importances = self.selection.by_column(importances, 0.0)
            means = None if means is None else self.selection.by_column(means, np.nan)
        return {
            "time_width_": smoothing and smoothing.width,
            "n_sequences_": self.n_sequences,
            "batches_": batches and np.array(batches.names, dtype=object),
            "batches_apart_": batches and np.array(batches.apart, dtype=object),
            "batches_moved_": batches and np.array(list(batches.moves.values())),
            "batches_summary_": batches and batches.summary(batches.names),
            "column_means_": means,
            "column_importances_": importances,
        }


def fit_columns(raw: Matrix, options: DataOptions, angles: Angles | None, *, has_batches: bool) -> tuple[Stage, ...]:
    """The stages that need nothing but a sample of `raw` rows."""
    counts = None
    filling = Preprocessing.fit(raw, {"impute"} & set(options.preprocess), unit_length=False)
    if options.noise_model == "counts":
        counts = Counts.fit(filling(raw), has_depth=not options.sequential)
    elif options.seeks_signal and options.metric == "euclidean" and set(options.preprocess) - {"impute"} in _RECIPES:
        # Logarithms would leave a trace of each row's depth, so counts take their place.
        counts = Counts.recognized(filling(raw), may_be_logs="log_normalize" not in options.preprocess)
    is_cosine, cofactor = options.metric == "cosine", options.cofactor and float(options.cofactor)
    steps = filling if counts else Preprocessing.fit(raw, options.preprocess, unit_length=is_cosine, cofactor=cofactor)
    if angles:
        return angles.after(steps, raw)
    signal = None
    if options.seeks_signal and (raw.shape[1] >= FEWEST_COLUMNS if counts else raw.shape[1] > MAX_AXES):
        some = raw if raw.shape[0] <= limits.SAMPLE_ROWS else raw[sample_rows(raw.shape[0], limits.SAMPLE_ROWS)]
        signal = Signal.fit(steps(some), counts, options.n_threads, has_batches=has_batches)
    return (steps, stage) if (stage := signal or counts) else (steps,)


def fit_smoothing(take: Take, timeline: Timeline) -> Smoothing:
    smoothing = Smoothing.fit_from(take, timeline)
    if not smoothing.is_ordered:
        _warn("Rows that follow each other are no more alike than others of their sequence, so none is smoothed.")
    if smoothing.would_blend:
        _warn("Rows that follow each other differ by more than noise. Smoothing would blend them, so none is smoothed.")
    return smoothing


def fit_batches(
    take: Take, codes: np.ndarray, names: list[str], earlier: Preparation, rng: np.random.Generator
) -> Batches:
    chosen = rows_to_fit(codes, rng)
    rows = take(chosen)
    batches = Batches.fit(rows, codes[chosen], names, rng, earlier.n_axes, _slack(rows, earlier))
    _warn_of_batches(batches, names, "the others")
    return batches


def _slack(rows: Matrix, earlier: Preparation) -> float:
    """A batch multiplies counts, so the shifts of two types differ by the share that their profiles differ by."""
    if not (earlier.counts and earlier.signal):
        return SURE_SLACK * bool(earlier.counts)
    spectrum = earlier.signal.spectrum
    variance = rows[:, : spectrum.n_signal].var(axis=0).sum()
    return float(np.sqrt(2 * variance / (variance + squares(spectrum.centre * spectrum.weights))))


def fit_labels(
    take: Take, targets: Targets, supervision: float, grouping: Grouping, rng: np.random.Generator, n_threads: int
) -> Labels | None:
    labels = Labels.fit(take(targets.rows), targets, supervision, _folds(grouping, targets.rows), rng, n_threads)
    if labels is None:
        _warn("The rows predict y no better than chance, so it does not shape the map.")
    return labels


def with_new_batches(batches: BatchStage, take: Take, grouping: Grouping) -> BatchStage:
    """`batches`, with each batch that the fit did not see aligned to the reference."""
    if grouping.batches is None:
        raise ValueError("This model was fitted with batch, so it needs each row's batch: pass batch=. It may be new.")
    known = set(batches.names)
    for name, own in zip(grouping.batch_names, rows_by_group(grouping.batches), strict=True):
        if name in known:
            continue
        if len(own) == 1:
            raise ValueError(f"The batch {name!r} is new and has only one row. A batch needs several to be aligned.")
        batches = batches.including(name, take(own[sample_rows(len(own), _NEW_BATCH_ROWS)]))
    _warn_of_batches(batches, set(batches.names) - known, "the reference")
    return batches


def _folds(grouping: Grouping, labelled: np.ndarray) -> np.ndarray | None:
    """Stretches of time. A row's neighbours in time are near copies of it, and would give its label away."""
    if not grouping.timeline:
        return None
    ranks = np.argsort(np.argsort(grouping.timeline.positions[labelled]))
    return ranks // int(np.clip(len(labelled) // _LEAST_FOLDS, 1, _FOLD_ROWS))


def _warn_of_batches(batches: BatchStage, names: Collection[str], others: str) -> None:
    def subject(chosen: list[str]) -> str:
        listed = listing(map(repr, chosen), _NAMED_BATCHES)
        return f"The batch {listed} has" if len(chosen) == 1 else f"The batches {listed} have"

    if apart := [name for name in batches.apart if name in names]:
        _warn(
            f"{subject(apart)} little in common with {others}. "
            "A batch effect cannot then be told from a real difference, so those rows are left where they are."
        )
    if doubtful := [name for name in batches.doubtful if name in names]:
        _warn(
            f"{subject(doubtful)} been moved by up to {max(map(batches.moves.__getitem__, doubtful)):.2f} radii of the "
            f"data, to line up just one group or continuum with one of {others}. If those are different kinds of row, "
            "they have been merged wrongly. Compare with a map that ignores the batches."
        )


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
