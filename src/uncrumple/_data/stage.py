"""What a stage of the preparation is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from uncrumple._arrays.rows import Matrix
from uncrumple._data.grouping import Grouping
from uncrumple._data.names import listing

_NAMED_BATCHES = 20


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

    @property
    def moves(self) -> dict[str, float]:
        """How far each batch is moved, in radii of the corrected rows. NaN where that is not known."""
        return dict.fromkeys(self.names, np.nan)

    @property
    def doubtful(self) -> list[str]:
        """The batches whose shift rests on one pairing of groups."""
        return []

    def summary(self, names: Sequence[str]) -> str:
        """How far these batches are moved, the farthest first."""
        moves = sorted(((move, name) for name, move in self.moves.items() if name in names), reverse=True)
        listed = listing((f"{name!r} by {move:.2f}" for move, name in moves), _NAMED_BATCHES)
        return f"Batches were moved, in radii of the data: {listed}." if np.isfinite(moves[0][0]) else ""

    @abstractmethod
    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> Matrix: ...

    @abstractmethod
    def including(self, name: str, rows: Matrix) -> "BatchStage":
        """A copy that also corrects the new batch `rows`, or has it among those left `apart`."""

    def apply(self, rows: Matrix, grouping: Grouping) -> Matrix:
        assert grouping.batches is not None
        codes = grouping.batches if grouping.wanted is None else grouping.batches[grouping.wanted]
        return self(rows, codes, grouping.batch_names)
