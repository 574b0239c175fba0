"""Which row follows which. Rows are in time order within each sequence, and sequences may be interleaved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._data.groups import group_codes, refuse_single_rows


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows laid out one sequence after another. A row's position is its place in that layout."""

    sequences: np.ndarray  # (n,) each row's sequence, from 0
    order: np.ndarray  # (n,) the row at each position
    positions: np.ndarray  # (n,) each row's position
    bounds: np.ndarray  # (n_sequences + 1,) sequence s holds the positions from bounds[s] up to bounds[s + 1]

    @classmethod
    def of(cls, n_rows: int, sequence: Any = None) -> "Timeline":
        """The timeline of `n_rows` rows, where the user's `sequence` names each row's; None is one sequence."""
        if sequence is None:
            return cls.from_codes(np.zeros(n_rows, np.int8))
        codes, names = group_codes(sequence, n_rows, "sequence")
        refuse_single_rows(codes, names, "sequence")
        return cls.from_codes(codes)

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> "Timeline":
        order = np.argsort(codes, kind="stable")
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        return cls(codes, order, positions, np.concatenate([[0], np.cumsum(np.bincount(codes))]))

    def lags(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Steps of time between the rows `first` and `second`, which broadcast; infinite across sequences."""
        steps = np.abs(self.positions[first] - self.positions[second])
        return np.where(self.sequences[first] == self.sequences[second], steps, np.inf)

    def pairs(self, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Every row that has one `lag` steps later in its sequence, and that later row."""
        earlier = self.order[:-lag]
        later = self.order[lag:]
        together = self.sequences[earlier] == self.sequences[later]
        return earlier[together], later[together]

    def around(self, rows: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows from `reach` steps before each of `rows` to `reach` after, and which of those steps exist.

        Both are (len(rows), 2 * reach + 1). A step past the end of a sequence holds the row at that end.
        """
        sequences = self.sequences[rows, None]
        wanted = self.positions[rows, None] + np.arange(-reach, reach + 1)
        held = np.clip(wanted, self.bounds[sequences], self.bounds[sequences + 1] - 1)
        return self.order[held], held == wanted

    def within(self, rows: np.ndarray, reach: int) -> np.ndarray:
        """The rising numbers of all rows that are at most `reach` steps from any of `rows`."""
        positions = np.sort(self.positions[rows])
        sequences = self.sequences[self.order[positions]]
        stops = np.minimum(positions + reach + 1, self.bounds[sequences + 1])
        starts = np.maximum(positions - reach, self.bounds[sequences])
        starts[1:] = np.maximum(starts[1:], stops[:-1])  # leave out what the row before has covered
        lengths = stops - starts
        covered = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
        return np.sort(self.order[covered])

    def stretches(self, count: int, length: int) -> tuple[np.ndarray, "Timeline"]:
        """Rising rows that make `count` evenly spread stretches of `length` steps, and those rows' own timeline."""
        n_rows = len(self.order)
        if n_rows <= count * length:
            return np.arange(n_rows), self
        starts = np.linspace(0, n_rows - length, count).astype(int)
        rows = self.order[(starts[:, None] + np.arange(length)).ravel()]
        rows = np.sort(rows)
        return rows, Timeline.from_codes(self.runs(rows))

    def runs(self, rows: np.ndarray) -> np.ndarray:
        """For each of `rows`, the number of the unbroken run of steps among them that it belongs to."""
        by_time = np.argsort(self.positions[rows])
        breaks = self.lags(rows[by_time], np.roll(rows[by_time], 1)) != 1
        breaks[:1] = False
        return np.cumsum(breaks)[np.argsort(by_time)]


def checked_timeline(n_rows: int, sequential: bool, sequence: Any) -> Timeline | None:
    """The timeline that the option `sequential` and the argument `sequence` ask for, if any."""
    if sequential:
        return Timeline.of(n_rows, sequence)
    if sequence is not None:
        raise ValueError("sequence names stretches of time, so it needs sequential=True.")
    return None
