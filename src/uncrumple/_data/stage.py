"""What a stage of the preparation is."""

from abc import ABC, abstractmethod

import numpy as np

from uncrumple._arrays.rows import Matrix
from uncrumple._data.grouping import Grouping


class Stage(ABC):
    """A fitted step from rows to rows, which leaves the rows that it is given as they are."""

    @abstractmethod
    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix: ...

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Dense rows back to the columns and units that came in. Noise and batch effects are not put back."""
        return rows

    def restore(self, rows: np.ndarray, given: Matrix) -> np.ndarray:
        """The same, for denoised versions of the rows `given`. Counts then get their own depth back."""
        return self.undo(rows)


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
