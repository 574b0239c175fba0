"""Errors that name their row and column, though they arise in a block or a sample whose place is not known there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from uncrumple import _limits as limits
from uncrumple._arrays.rows import Matrix, runs, stored_values, with_values
from uncrumple._arrays.sources import Source, take_rows

Test = Callable[[Matrix], Any]  # from some rows to a mask of them, or of their cells


class BadValues(ValueError):
    """It carries the test that failed, so that whoever holds all the rows can look for the first."""

    def __init__(self, message: str, is_bad: Test) -> None:
        super().__init__(message, is_bad)
        self.place = ""

    def __str__(self) -> str:
        return f"{self.args[0]}{self.place}"

    def locate(self, source: Source, names: Sequence[str] | None, *, in_file: bool = False) -> None:
        for part in runs(source.shape[0], limits.PART_CELLS // min(source.shape[1], 4096)):
            rows, *columns = self.args[1](take_rows(source, part)).nonzero()
            if len(rows):
                row = part.start + int(rows[0])
                place = f"data row {row + 1:,}" if in_file else f"row {row:,} (counted from 0)"
                place += "".join(f", column {repr(names[at[0]]) if names else at[0]}" for at in columns)
                self.place = f" The first is in {place}."
                return


def bad_values(message: str, is_bad: Callable[[np.ndarray], np.ndarray]) -> BadValues:
    """For a test of single values, which 0 passes."""
    return BadValues(message, partial(_cells, is_bad))


@contextmanager
def locating(source: Source, names: Sequence[str] | None) -> Iterator[None]:
    try:
        yield
    except BadValues as error:
        error.locate(source, names)
        raise


def _cells(is_bad: Callable[[np.ndarray], np.ndarray], rows: Matrix) -> Matrix:
    return with_values(rows, is_bad(stored_values(rows)))
