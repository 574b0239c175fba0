"""Everything between raw rows and the rows that a map keeps: preprocessing, the count scale and the context."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import take_rows
from uncrumple._data.angles import Angles
from uncrumple._data.columns import CHECKED_ROWS, PROFILED_ROWS, ColumnProfile
from uncrumple._data.counts import CountScale
from uncrumple._data.fitting import with_fitted_stages, with_new_batches
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.stages import Context, Grouping
from uncrumple._data.training_rows import first_rows, thinned_rows, with_unusual_rows


@dataclass(frozen=True, eq=False)
class Preparation:
    """Fitted stages, applied in the order of the first three fields."""

    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    counts: CountScale | None = None
    context: Context = field(default_factory=Context)
    n_sequences: int | None = None
    columns: ColumnProfile | None = None

    def rescaled(self, raw: Matrix) -> Matrix:
        """`raw` after the stages that keep its columns and treat each row alone."""
        rows = self.preprocessing(raw)
        return self.counts(rows) if self.counts else rows

    def of(self, source: Any, batch: Any = None, sequence: Any = None) -> PreparedRows:
        """The prepared rows of a `source` that comes after the fit."""
        n_rows = source.shape[0]
        if self.context.reach and n_rows == 1:
            raise ValueError("This model smooths in time, so it needs a sequence of rows, and X has only one.")
        if self.columns and self.preprocessing.depth is not None:
            self.columns.warn_if_normalized(take_rows(source[:CHECKED_ROWS], np.arange(min(n_rows, CHECKED_ROWS))))
        grouping = Grouping.of(n_rows, sequential=self.context.smoothing is not None, sequence=sequence, batch=batch)
        return with_new_batches(PreparedRows(source, self.rescaled, self.context, grouping))

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Dense prepared rows back to the input's columns and units."""
        rows = self.context.undo(rows)
        return self.preprocessing.undo(self.counts.rates(rows) if self.counts else rows)

    def fitted_attributes(self) -> dict[str, Any]:
        batches = self.context.batches
        return {
            "time_width_": self.context.smoothing and self.context.smoothing.width,
            "n_sequences_": self.n_sequences,
            "batches_": batches and np.array(list(batches.effects), dtype=object),
            "batches_apart_": batches and np.array(batches.apart, dtype=object),
            "column_means_": self.columns and self.columns.means,
            "column_importances_": self.columns and self.columns.importances,
        }


@dataclass(frozen=True)
class PreparationRecipe:
    """Uncrumple's options for the stages before denoising."""

    steps: Sequence[str]
    unit_length: bool
    are_counts: bool
    periodic: Any
    names: Sequence[str] | None
    supervision: float
    n_threads: int

    def fit(
        self, source: Any, y: Any, grouping: Grouping, rng: np.random.Generator
    ) -> tuple[Preparation, PreparedRows, Sample]:
        """The fitted stages, the rows of `source` after them, and the sample of those to find the manifold in."""
        chosen = first_rows(source.shape[0], rng)
        raw = take_rows(source, chosen)
        stages = self._row_stages(raw, rng)
        rows = with_fitted_stages(
            PreparedRows(source, stages.rescaled, stages.context, grouping), y, self.supervision, rng
        )
        if rows.stride > 1:
            chosen = thinned_rows(rows, rng)
            raw = take_rows(source, chosen)
        sample = with_unusual_rows(rows, chosen, rows.take(chosen, raw), rng, self.n_threads)
        if len(sample.points) < 2:
            raise ValueError(f"A map needs at least 2 different rows; X has 1 (n_samples={source.shape[0]}).")

        _, in_raw, in_sample = np.intersect1d(chosen, sample.rows, return_indices=True)
        some = sample_rows(len(in_raw), PROFILED_ROWS)
        raw = raw[in_raw[some]]
        columns = ColumnProfile.of(raw, self._means(raw), stages.rescaled(raw), sample.points[in_sample[some]])
        n_sequences = len(grouping.timeline.bounds) - 1 if grouping.timeline else None
        return replace(stages, context=rows.context, n_sequences=n_sequences, columns=columns), rows, sample

    def _row_stages(self, raw: Matrix, rng: np.random.Generator) -> Preparation:
        """The stages that need nothing but a sample of raw rows."""
        preprocessing, angles = self._with_angles(Preprocessing.fit(raw, self.steps, unit_length=self.unit_length), raw)
        if not self.are_counts:
            return Preparation(preprocessing, context=Context(angles))
        if angles or self.unit_length or set(self.steps) - {"impute"}:
            raise ValueError(
                'noise_model="counts" needs the counts as they are. It cannot be combined with periodic, '
                'metric="cosine", or a preprocess step other than "impute".'
            )
        return Preparation(preprocessing, CountScale.fit(preprocessing(raw), rng))

    def _with_angles(self, preprocessing: Preprocessing, raw: Matrix) -> tuple[Preprocessing, Angles | None]:
        angles = Angles.fit(raw, self.periodic, self.names)
        return angles.after(preprocessing, raw) if angles else (preprocessing, None)

    def _means(self, raw: Matrix) -> np.ndarray:
        means = self._with_angles(Preprocessing.fit(raw, ["impute"], unit_length=False), raw)[0].fill
        assert means is not None
        return means
