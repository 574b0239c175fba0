"""What sets some rows apart from the others: the columns, their effect sizes, and a name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.rows import Matrix, blocks, dense

_LEAST_EFFECT = 0.5  # Cohen's (1988) "medium"
_LARGEST_EFFECT = 20  # about what a column gets that does not vary inside the group or outside it
_MOST_COLUMNS = 20
_NEARLY_ALL = 0.9  # of a group's rows, for its name to state a value without "mostly"


@dataclass(frozen=True)
class Description:
    """Columns, clearest first, with their effect sizes and, for a column of text, the value that stands out."""

    columns: tuple[str, ...]
    effects: tuple[float, ...]
    values: tuple[str | None, ...]
    shares: tuple[float, ...]  # of the rows that have the value. Meaningless for a column of numbers

    def then(self, other: "Description") -> "Description":
        """The clearest column, and after it those of `other`, if that has any new one."""
        new = [entry for entry in other._entries() if entry[0] not in self.columns[:1]]
        return Description(*zip(*self._entries()[:1], *new, strict=True)) if new else self

    def gist(self) -> frozenset[tuple[str, bool, str | None]]:
        """What the name says, in whichever order."""
        return frozenset((column, effect > 0, value) for column, effect, value, _ in self._entries()[:2])

    def name(self) -> str:
        """From the first two columns, such as "CD79A and MS4A1 high" or "contract: monthly, age low"."""
        chosen = self._entries()[:2]
        phrases = [
            f"{column}: {'' if share >= _NEARLY_ALL else 'mostly ' if share > 1 / 2 else 'often '}{value}"
            for column, _, value, share in chosen
            if value is not None
        ]
        for word, sign in (("high", 1), ("low", -1)):
            if alike := [column for column, effect, value, _ in chosen if value is None and sign * effect > 0]:
                listed = filter(None, [", ".join(alike[:-1]), alike[-1]])
                phrases.append(f"{' and '.join(listed)} {word}")
        return ", ".join(phrases) or "no clear column"

    def _entries(self) -> list[tuple[str, float, str | None, float]]:
        return list(zip(self.columns, self.effects, self.values, self.shares, strict=True))


@dataclass(frozen=True, eq=False)
class Columns:
    """A table made ready for describing: its numbers, and then a column of 0 and 1 for each value of its texts."""

    numbers: Matrix  # (n, D), with NaN for a missing one
    marks: sparse.csr_array  # (n, V)
    names: list[str]  # (D + V,)
    values: list[str | None]  # (D + V,)

    @classmethod
    def of(cls, table: Any, feature_names: Sequence[str] | None) -> "Columns":
        """`table` is an array, a sparse matrix or a data frame."""
        n_rows, width = table.shape
        names = [f"column {at}" for at in range(width)] if feature_names is None else list(feature_names)
        if not isinstance(table, pd.DataFrame):
            return cls(_checked(table), sparse.csr_array((n_rows, 0)), names, [None] * width)
        is_number = np.array([kind.kind in "iuf" for kind in table.dtypes], bool)
        numbers = _checked(table.loc[:, is_number].to_numpy(float, na_value=np.nan))
        marks = [sparse.csr_array((n_rows, 0))]
        owners = [names[at] for at in np.flatnonzero(is_number)]
        values: list[str | None] = [None] * len(owners)
        for at in np.flatnonzero(~is_number):
            codes, levels = pd.factorize(table.iloc[:, at])
            marks.append(_members(codes, len(levels)))
            owners += [names[at]] * len(levels)
            values += map(str, levels)
        return cls(numbers, sparse.hstack(marks, format="csr"), owners, values)

    def describe(self, rows: np.ndarray) -> Description:
        """Any selection of `rows`, against all the others."""
        labels = np.full(self.marks.shape[0], -1)
        labels[rows] = 0
        return self.describe_groups(labels, 1)[0][0]

    def describe_groups(self, labels: np.ndarray, count: int) -> tuple[list[Description], list[str]]:
        """Each of the labels from 0 to `count` - 1 against all other rows, even those labelled -1, and a name for each.

        Groups that would share a name take their second column from what tells them apart, or else get a number.
        """
        members = _members(labels % (count + 1), count + 1)
        moments = np.concatenate([_moments(self.numbers, members), _moments(self.marks, members)], axis=2)
        total = moments.sum(axis=1)
        found = [self._clearest(moments[:, at], total) for at in range(count)]
        gists = [description.gist() for description in found]
        names = [description.name() for description in found]
        for at, description in enumerate(found):
            twins = [other for other in range(count) if gists[other] == gists[at]]
            if len(twins) > 1:
                telling = self._clearest(moments[:, at], moments[:, twins].sum(axis=1))
                names[at] = description.then(telling).name()
        return found, _numbered(names)

    def _clearest(self, inside: np.ndarray, total: np.ndarray) -> Description:
        effects = _effects(inside, total)
        is_number = np.arange(len(effects)) < self.numbers.shape[1]
        sizes = np.where(is_number, np.abs(effects), effects)  # a text is named by a value that the rows do have
        best: dict[str | int, int] = {}
        for at in np.argsort(-sizes, kind="stable").tolist():
            if sizes[at] < _LEAST_EFFECT or len(best) == _MOST_COLUMNS:
                break
            best.setdefault(at if is_number[at] else self.names[at], at)
        chosen = list(best.values())
        names, values = tuple(self.names[at] for at in chosen), tuple(self.values[at] for at in chosen)
        shares = inside[1, chosen] / inside[0, chosen]
        return Description(names, tuple(effects[chosen].tolist()), values, tuple(shares.tolist()))


def _numbered(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({names[: at + 1].count(name)})" for at, name in enumerate(names)]


def _members(labels: np.ndarray, count: int) -> sparse.csr_array:
    """(n, count) with a one for each row's label, unless that is -1."""
    rows = np.flatnonzero(labels >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, labels[rows])), shape=(len(labels), count))


def _moments(table: Matrix, members: sparse.csr_array) -> np.ndarray:
    """(3, groups, D) the number of known values, their sum and the sum of their squares."""
    moments = np.zeros((3, members.shape[1], table.shape[1]))
    if sparse.issparse(table):
        known = sparse.csr_array(table, dtype=float, copy=True)
        missing = sparse.csr_array((np.isnan(known.data), known.indices, known.indptr), shape=known.shape)
        known.data[missing.data] = 0
        moments[:] = [dense(members.T @ part) for part in (missing, known, known.multiply(known))]
        moments[0] = members.sum(axis=0)[:, None] - moments[0]
        return moments
    origin = np.nan_to_num(np.fmin.reduce(table, axis=0).astype(float))  # squares far from it would lose the variance
    for part in blocks(*table.shape):
        offsets = table[part] - origin
        is_known = ~np.isnan(offsets)
        offsets[~is_known] = 0
        moments += [members[part].T @ power for power in (is_known, offsets, offsets**2)]
    return moments


def _effects(inside: np.ndarray, total: np.ndarray) -> np.ndarray:
    """(D,) the difference of the means inside and outside, over the root of their mean variance: Cohen's d."""
    counts, sums, squares = np.stack([inside, total - inside], axis=1)
    means = sums / np.maximum(counts, 1)
    variance = np.maximum(squares / np.maximum(counts, 1) - means**2, 0).mean(axis=0)
    difference = means[0] - means[1]
    is_known = counts.all(axis=0) & ~np.isclose(means[0], means[1], rtol=1e-9, atol=0)
    spread = np.sqrt(variance + (difference / _LARGEST_EFFECT) ** 2)
    return np.divide(difference, spread, np.zeros_like(difference), where=is_known)


def _checked(numbers: Matrix) -> Matrix:
    if np.isinf(numbers.data if sparse.issparse(numbers) else numbers).any():
        raise ValueError("The columns that describe the groups hold an infinite value.")
    return numbers
