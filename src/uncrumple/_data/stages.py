"""The four stages in their order, and what they must know about the rows of one call."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix
from uncrumple._data.angles import Angles
from uncrumple._data.batches import Batches
from uncrumple._data.groups import group_codes, refuse_single_rows
from uncrumple._data.labels import Labels
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.timeline import Timeline, checked_timeline


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's place in time and its batch, where they are known."""

    timeline: Timeline | None = None
    batches: np.ndarray | None = None  # (n,) positions in `batch_names`
    batch_names: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, n_rows: int, *, sequential: bool = False, sequence: Any = None, batch: Any = None) -> "Grouping":
        timeline = checked_timeline(n_rows, sequential, sequence)
        return cls(timeline) if batch is None else cls(timeline, *group_codes(batch, n_rows, "batch"))

    def subset(self, rows: np.ndarray) -> "Grouping":
        """The same for the rising `rows` alone."""
        timeline = self.timeline and Timeline.from_codes(self.timeline.sequences[rows])
        return Grouping(timeline, None if self.batches is None else self.batches[rows], self.batch_names)

    def refuse_single_rows(self) -> None:
        if self.batches is not None:
            refuse_single_rows(self.batches, self.batch_names, "batch")


@dataclass(frozen=True, eq=False)
class Context:
    """Fitted stages, applied in the order of these fields. A field is None where its stage is off."""

    angles: Angles | None = None
    smoothing: Smoothing | None = None
    batches: Batches | None = None
    labels: Labels | None = None

    @property
    def reach(self) -> int:
        """How many steps of time away a row can affect another."""
        return self.smoothing.reach if self.smoothing else 0

    @property
    def n_circles(self) -> int:
        return len(self.angles.columns) if self.angles else 0

    def __call__(self, rows: Matrix, grouping: Grouping, wanted: np.ndarray | slice = slice(None)) -> Matrix:
        """The rows `wanted` after every stage. `rows` must hold all that lie within `reach` of them."""
        if self.angles:
            rows = self.angles(rows)
        if self.smoothing and self.reach and grouping.timeline:
            rows = self.smoothing.at(np.arange(rows.shape[0])[wanted], rows, grouping.timeline)
        if self.batches and grouping.batches is not None:
            rows = self.batches(rows, grouping.batches[wanted], grouping.batch_names)
        return self.labels(rows) if self.labels else rows

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Dense rows back to the columns that came in. They stay smoothed and free of batch effects."""
        for stage in (self.labels, self.batches, self.angles):
            if stage:
                rows = stage.undo(rows)
        return rows
