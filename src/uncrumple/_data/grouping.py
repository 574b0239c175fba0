"""What is known of each row: its batch or class, and which row it follows in time.

Rows are in time order within each sequence, and sequences may be interleaved.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows


def one_per_row(values: Any, n_rows: int, argument: str) -> np.ndarray:
    """`values` as an (n_rows,) array. A list keeps its types, so that NaN among text stays missing."""
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        given = repr(values) if array.ndim == 0 else f"shape {array.shape}"
        raise ValueError(f"{argument} must hold one value for each row, such as a table's column; got {given}.")
    if len(array) != n_rows:
        raise ValueError(f"{argument} has {len(array):,} values for {n_rows:,} rows.")
    return array


def group_codes(values: Any, n_rows: int, argument: str) -> tuple[np.ndarray, list[str]]:
    """Each row's group (n_rows,), numbered in order of first appearance, and the groups' names as text."""
    codes, groups = pd.factorize(one_per_row(values, n_rows, argument))
    missing = np.flatnonzero(codes < 0)
    if len(missing):
        raise ValueError(f"{argument} is missing for {len(missing):,} of the rows, first at row {missing[0]}.")
    merged, names = pd.factorize(np.array([as_text(group) for group in groups], dtype=object))
    return merged[codes], list(names)


def rows_by_group(codes: np.ndarray) -> list[np.ndarray]:
    """The rising row numbers of group 0, of group 1 and so on."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def stratified_rows(codes: np.ndarray, total: int, least: int, rng: np.random.Generator) -> np.ndarray:
    """About `total` rising row numbers, with `least` of each group that has as many, however rare it is."""
    chosen = [
        own[sample_rows(len(own), max(least, total * len(own) // len(codes)), rng)] for own in rows_by_group(codes)
    ]
    return np.sort(np.concatenate(chosen))


def refuse_single_rows(codes: np.ndarray, names: list[str], argument: str) -> None:
    single = np.flatnonzero(np.bincount(codes) == 1)
    if len(single):
        others = f", as do {len(single) - 1:,} more" if len(single) > 1 else ""
        raise ValueError(f"The {argument} {names[single[0]]!r} has only one row{others}. A {argument} needs several.")


def as_text(group: Any) -> str:
    """1, 1.0 and "1" are one name: which of them a file gives depends on its reader."""
    is_whole = isinstance(group, float | np.floating) and float(group).is_integer()
    return str(int(group) if is_whole else group)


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
