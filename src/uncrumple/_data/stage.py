"""What a stage is, and what it may need to know about the rows of one call."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix
from uncrumple._data.groups import group_codes, refuse_single_rows
from uncrumple._data.timeline import Timeline, checked_timeline


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's place in time and its batch, where they are known."""

    timeline: Timeline | None = None
    batches: np.ndarray | None = None  # (n,) positions in `batch_names`
    batch_names: list[str] = field(default_factory=list)
    wanted: np.ndarray | None = None  # the rows to work out, where the others are there only for smoothing them

    @classmethod
    def of(cls, n_rows: int, *, sequential: bool = False, sequence: Any = None, batch: Any = None) -> "Grouping":
        timeline = checked_timeline(n_rows, sequential, sequence)
        return cls(timeline) if batch is None else cls(timeline, *group_codes(batch, n_rows, "batch"))

    def subset(self, rows: np.ndarray | slice) -> "Grouping":
        """The same for the rising `rows` alone."""
        timeline = self.timeline and Timeline.from_codes(self.timeline.sequences[rows])
        return Grouping(timeline, None if self.batches is None else self.batches[rows], self.batch_names)

    def refuse_single_rows(self) -> None:
        if self.batches is not None:
            refuse_single_rows(self.batches, self.batch_names, "batch")


class Stage(ABC):
    """A fitted step from rows to rows, which leaves the rows that it is given as they are."""

    @abstractmethod
    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix: ...

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Dense rows back to the columns and units that came in. Noise and batch effects are not put back."""
        return rows


class RowStage(Stage):
    """One that treats each row alone."""

    @abstractmethod
    def __call__(self, rows: Matrix) -> Matrix: ...

    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix:
        return self(rows)


class BatchStage(Stage):
    """One that removes each batch's effect. A model of release 0.2 has a kind of its own."""

    apart: list[str]  # batches whose effect cannot be told from a real difference, and which stay put

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> Matrix: ...

    @abstractmethod
    def including(self, name: str, rows: Matrix) -> "BatchStage":
        """A copy that also corrects the new batch `rows`, or has it among those left `apart`."""

    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix:
        assert grouping.batches is not None
        codes = grouping.batches if grouping.wanted is None else grouping.batches[grouping.wanted]
        return self(rows, codes, grouping.batch_names)
