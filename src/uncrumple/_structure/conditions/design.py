"""The design of a comparison: the two conditions, their replicates, and the strata within which they are compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._data.grouping import as_text, group_codes, one_per_row
from uncrumple._data.names import listing

FEWEST_SAMPLES = 3  # of each condition. With two, one odd sample would be half of the evidence
_CONFOUNDED = 0.1  # of the information on the conditions: batches that leave less have taken their place


@dataclass(frozen=True, eq=False)
class Design:
    """Rows are counted in S units: a sample's rows of one condition or, with no samples, a batch's."""

    conditions: tuple[Any, Any]  # the reference first
    sides: np.ndarray  # (n,) each row's condition, as 0 or 1
    units: np.ndarray  # (n,) each row's unit, or -1 where its stratum has only one condition
    unit_sides: np.ndarray  # (S,)
    unit_strata: np.ndarray  # (S,) the pair, or else the batch
    replicates: Literal["rows", "samples", "pairs"]

    @classmethod
    def of(cls, n_rows: int, condition: Any, sample: Any = None, batch: Any = None, reference: Any = None) -> "Design":
        sides, conditions = _two_conditions(condition, n_rows, reference)
        batches = np.zeros(n_rows, int) if batch is None else group_codes(batch, n_rows, "batch")[0]
        _refuse_confounded(_crossed(batches, sides), conditions)
        replicates: Literal["rows", "samples", "pairs"] = "rows"
        samples = strata = batches
        if sample is not None:
            samples = group_codes(sample, n_rows, "sample")[0]
            if _crossed(samples, sides).all(axis=1).mean() >= 1 / 2:
                replicates, strata = "pairs", samples
            else:
                replicates, strata = "samples", _crossed(samples, batches).argmax(axis=1)[samples]
        is_counted = _crossed(strata, sides).min(axis=1)[strata] > 0
        units = np.full(n_rows, -1)
        keys = (2 * samples + sides)[is_counted]
        _, firsts, units[is_counted] = np.unique(keys, return_index=True, return_inverse=True)
        unit_strata = np.unique(strata[is_counted][firsts], return_inverse=True)[1]
        return cls(conditions, sides, units, sides[is_counted][firsts], unit_strata, replicates)

    @property
    def n_replicates(self) -> tuple[int, int]:
        """In each condition."""
        sides = self.sides[self.units >= 0] if self.replicates == "rows" else self.unit_sides
        return int(np.sum(sides == 0)), int(np.sum(sides == 1))

    @property
    def is_testable(self) -> bool:
        return min(self.n_replicates) >= FEWEST_SAMPLES

    @cached_property
    def strata(self) -> sparse.csr_array:
        """(S, strata) with a one for each unit's."""
        count = len(self.unit_strata)
        return sparse.csr_array((np.ones(count), self.unit_strata, np.arange(count + 1)))

    def by_stratum(self, counts: np.ndarray) -> list[np.ndarray]:
        """For each condition, the sums of `counts` (..., S) over its units in each stratum."""
        return [(counts * (self.unit_sides == side)) @ self.strata for side in (0, 1)]


def _two_conditions(condition: Any, n_rows: int, reference: Any) -> tuple[np.ndarray, tuple[Any, Any]]:
    values = one_per_row(condition, n_rows, "condition")
    codes, names = group_codes(values, n_rows, "condition")
    listed = [*map(as_text, getattr(getattr(condition, "dtype", None), "categories", ()))]
    if len(names) > 2:
        raise ValueError(
            f"Two conditions can be compared, and there are {len(names):,}: {listing(map(repr, names))}. "
            "Keep the rows of two, or merge some."
        )
    if len(names) < 2:
        empty = [name for name in listed if name not in names]
        lacking = f"{listing(map(repr, empty))} has no rows" if len(empty) == 1 else "there is no other"
        raise ValueError(f"Two conditions are needed, but every row is of {names[0]!r}, and {lacking}.")
    own = pd.Series(values[[0, int(codes.argmax())]]).tolist()
    if reference is not None and as_text(reference) not in names:
        raise ValueError(f"The reference must be one of the conditions, {names[0]!r} or {names[1]!r}: {reference!r}.")
    are_numbers = all(isinstance(value, int | float) for value in own)
    ranks: list[Any] = (
        [*map(listed.index, names)] if listed else own if are_numbers else [name.casefold() for name in names]
    )
    first = int(ranks[1] < ranks[0]) if reference is None else names.index(as_text(reference))
    return codes ^ first, (own[first], own[1 - first])


def _refuse_confounded(counts: np.ndarray, conditions: tuple[Any, Any]) -> None:
    within = (counts.prod(axis=1, dtype=float) / counts.sum(axis=1)).sum()
    if within < _CONFOUNDED * counts.sum(axis=0).prod(dtype=float) / counts.sum():
        raise ValueError(
            f"The condition cannot be told from the batch: {'hardly any' if within else 'no'} batch holds rows of both "
            f"{conditions[0]!r} and {conditions[1]!r}. To remove the batches' effect would also remove the conditions' "
            "differences, or invent some. Correct for batches that mix the conditions, or for none, and give donors or "
            "runs as the samples."
        )


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The number of rows with each pair of codes."""
    width = second.max() + 1
    return np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width)
