"""What `compare` returns, and its sentences."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from uncrumple._data.grouping import as_text
from uncrumple._data.names import counted
from uncrumple._structure.conditions.design import FEWEST_SAMPLES, Design
from uncrumple._structure.groups import listed_columns

_PRINTED = 8  # regions
_NEARLY_ALL = 10  # the ratio from which a region is as good as new, or gone

Change = Literal["new", "grown", "shrunk", "gone"]


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """A part of the data that is more common in one condition. Printing it gives a sentence.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The numbers of its rows, of both conditions, rising. No row is in two regions.
    name : str
        Made from its first columns, as a group's is.
    more_in : object
        The condition in which it is more common.
    ratio : float
        How many times as common it is there, beside the rows that are in no region. It stays finite.
    q_value : float
        Its p value, adjusted for all that was tested. It is at most the comparison's `fdr`.
    counts, proportions : dict
        Its number of rows in each condition, with the reference first, and their share of that condition's rows.
    columns, effects, values, shares, other_shares, fold_changes, typical_rows : tuple
        What sets it apart from all other rows, as in `Group`.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import compare
    >>> X = np.random.default_rng(0).normal(size=(600, 5))
    >>> X[:50, 3] += 10
    >>> print(compare(X, ["treated"] * 300 + ["control"] * 300).regions[0])
    “column 3 high” is new in treated. It holds 17% of treated (50 rows) and none of control.
    """

    rows: np.ndarray
    name: str
    more_in: Any
    ratio: float
    q_value: float
    counts: dict[Any, int]
    proportions: dict[Any, float]
    columns: tuple[str, ...]
    effects: tuple[float, ...]
    values: tuple[str | None, ...]
    shares: tuple[float, ...]
    other_shares: tuple[float, ...]
    fold_changes: tuple[float, ...]
    typical_rows: tuple[int, ...]

    @property
    def change(self) -> Change:
        """From the reference to the other condition. It is "new" or "gone" from a ratio of 10."""
        if self.more_in == next(iter(self.counts)):
            return "gone" if self.ratio >= _NEARLY_ALL else "shrunk"
        return "new" if self.ratio >= _NEARLY_ALL else "grown"

    def __str__(self) -> str:
        before, after = (
            f"{_percent(self.proportions[own])} of {called(own)} ({counted(count, 'row')})"
            if count
            else f"none of {called(own)}"
            for own, count in self.counts.items()
        )
        nearly, times = "all but " * all(self.counts.values()), f"{self.ratio:.{1 if self.ratio > 1.2 else 2}f} times"
        what = {
            "new": f"{nearly}new in",
            "grown": f"{times} more common in",
            "shrunk": f"{times} less common in",
            "gone": f"{nearly}gone from",
        }[self.change]
        return f"“{self.name}” is {what} {called([*self.counts][1])}. It holds {after} and {before}."

    def __repr__(self) -> str:
        return f"<Region: {len(self.rows):,} rows, {self.ratio:.3g} times as common in {self.more_in}, {self.name}>"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Where two conditions differ. Printing it gives a few sentences.

    Attributes
    ----------
    conditions : tuple
        The reference, and then the other.
    regions : list of Region
        Those that pass the false discovery rate, with the clearest first.
    enrichment : ndarray of shape (n_samples,)
        Round each row, the log2 of how many times as common the other condition is as the reference, beside the rows
        that are in no region. It is drawn towards 0 where chance would explain it, and is itself no test.
    fdr : float
        The share of the regions, and of their rows, that may be expected to be false.
    replicates : "rows", "samples" or "pairs"
        What was taken to be independent.
    n_replicates : tuple of two ints
        How many of those each condition has.
    is_tested : bool
        False if they are too few to tell. There are then no regions, whatever the conditions do.
    notes : tuple of str
        What the result assumes, and what was left out.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import compare
    >>> found = compare(np.random.default_rng(0).normal(size=(600, 5)), ["control", "treated"] * 300)
    >>> found.conditions, found.regions, found.replicates
    (('control', 'treated'), [], 'rows')
    """

    conditions: tuple[Any, Any]
    regions: list[Region]
    enrichment: np.ndarray
    fdr: float
    replicates: Literal["rows", "samples", "pairs"]
    n_replicates: tuple[int, int]
    is_tested: bool
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        """The first sentence."""
        (reference, other), rate = map(called, self.conditions), f"at a false discovery rate of {100 * self.fdr:g}%"
        if not self.is_tested:
            few = "rows" if self.replicates == "rows" else "samples"
            return f"There are too few {few} to tell whether {other} differs from {reference}."
        if not self.regions:
            return f"No region differs between {other} and {reference}, {rate}."
        differ = "1 region differs" if len(self.regions) == 1 else f"{len(self.regions):,} regions differ"
        return f"{differ} between {other} and {reference}, {rate}."

    def to_frame(self) -> pd.DataFrame:
        """The regions as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each region, with its name, size, change, more_in, ratio, q_value, rows in each condition, and
            columns.
        """
        headings = ["name", "size", "change", "more_in", "ratio", "q_value"]
        rows = [
            (
                *(own.name, len(own.rows), own.change, own.more_in, own.ratio, own.q_value),
                *own.counts.values(),
                listed_columns(own),
            )
            for own in self.regions
        ]
        return pd.DataFrame(rows, columns=[*headings, *(f"in_{name}" for name in self.conditions), "columns"])

    def __str__(self) -> str:
        rest = len(self.regions) - _PRINTED
        more = [f"The table of regions has {rest:,} more."] * (rest > 0)
        return "\n".join([self.headline, *map(str, self.regions[:_PRINTED]), *more, *self.notes])

    def __repr__(self) -> str:
        return f"<Comparison: {self}>"


def design_notes(design: Design) -> list[str]:
    first, second = (
        f"{count:,} of {called(name)}" for count, name in zip(design.n_replicates, design.conditions, strict=True)
    )
    if not design.is_testable:
        notes = [
            f"Each condition needs {FEWEST_SAMPLES}, and there are {second} and {first}. Nothing was tested, and the "
            "enrichment shows only how these very rows differ."
        ]
    elif design.replicates == "rows":
        notes = [
            "Each row was taken as an independent draw. If the rows come from donors, days or runs, give those as the "
            "samples, or their chance differences will be reported too."
        ]
    elif design.replicates == "pairs":
        notes = [f"The conditions were compared within each of {design.n_replicates[0]:,} samples."]
    else:
        notes = [f"The samples are the replicates: {second} and {first}."]
    if left_out := np.sum(design.units < 0):
        stratum = "sample" if design.replicates == "pairs" else "batch"
        notes.append(f"The test leaves out {counted(int(left_out), 'row')} whose {stratum} has only one condition.")
    return notes


def region_notes(regions: list[Region], *, has_baseline: bool) -> list[str]:
    if not regions:
        return []
    if has_baseline:
        return ["The ratios are measured against the rows in no region, so one region's growth is no other's loss."]
    unshared = sum(own.proportions[own.more_in] for own in regions if own.change in ("new", "gone"))
    notes = ["Hardly any rows are unchanged, so the ratios are those of plain shares."]
    return notes + ["The conditions hardly overlap. A technical shift between them would look the same."] * (
        unshared > 1
    )


def called(condition: Any) -> str:
    return condition if isinstance(condition, str) else f"condition {as_text(condition)}"


def _percent(share: float) -> str:
    return f"{share:.{max(-1 - int(np.floor(np.log10(share))), 0)}%}"
