"""What sets some rows apart from the others: the columns, their effect sizes, and a name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.rows import Matrix, blocks, dense
from uncrumple._arrays.sources import loadable_rows
from uncrumple._data.columns import OwnColumns

_LEAST_EFFECT = 0.5  # Cohen's (1988) "medium"
_TELLING_EFFECT = 2  # at which a column alone puts five rows in six on their own side
_LARGEST_EFFECT = 20  # about what a column gets that does not vary inside the group or outside it
_LACKING = 1 / 4  # what a group lacks says less about it than what it has
_MOST_COLUMNS = 20
_NAMING = 3  # columns at most
_NEARLY_ALL = 0.9  # of a group's rows, for its name to state a value without "mostly"


class Trait(NamedTuple):
    """One column, in some rows against all the others. Shares and fold changes are NaN where they mean nothing."""

    column: str
    effect: float
    value: str | None  # of a column of text
    share: float  # of the rows that have the value or the word, or any of what is counted
    other_share: float
    fold_change: float
    mean: float  # of a measurement


@dataclass(frozen=True)
class Description:
    """Traits, of which the first `n_naming` may go into a name."""

    traits: tuple[Trait, ...]
    n_naming: int
    are_words: bool

    def names(self) -> list[tuple[object, str]]:
        """The names that would serve, best first, each after what it says in whichever order."""
        choices = (self.traits[: min(length, self.n_naming)] for length in ((3, 2) if self.are_words else (2, 3)))
        names: list[tuple[object, str]]
        names = [(frozenset((t.column, t.effect > 0, t.value) for t in named), self._name(named)) for named in choices]
        # Groups in a row along one column differ only in how much of it they have.
        levels = [
            f"{t.column} near {t.mean:,.{max(1 - int(np.log10(abs(t.mean) or 1)), 0)}f}"
            for t in self.traits[:1]
            if np.isfinite(t.mean)
        ]
        return names + [(level, level) for level in levels]

    @property
    def name(self) -> str:
        """Such as "CD79A and MS4A1 high", "contract: monthly, age low" or "refund, charged"."""
        return self.names()[0][1]

    def fields(self) -> dict[str, Any]:
        """The traits as a group or a region holds them."""
        names = "columns", "effects", "values", "shares", "other_shares", "fold_changes"
        return {name: tuple(trait[at] for trait in self.traits) for at, name in enumerate(names)}

    def _name(self, traits: Sequence[Trait]) -> str:
        if self.are_words:
            return ", ".join(trait.column for trait in traits) or "no clear word"
        phrases = [
            f"{column}: {'' if share >= _NEARLY_ALL else 'mostly ' if share > 1 / 2 else 'often '}{value}"
            for column, _, value, share, *_ in traits
            if value is not None
        ]
        for word, sign in (("high", 1), ("low", -1)):
            if alike := [trait.column for trait in traits if trait.value is None and sign * trait.effect > 0]:
                listed = filter(None, [", ".join(alike[:-1]), alike[-1]])
                phrases.append(f"{' and '.join(listed)} {word}")
        return ", ".join(phrases) or "no clear column"


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of a table, made ready for describing: its numbers, and then a mark of 0 or 1 for each of its words."""

    rows: np.ndarray  # (n,) their rising numbers
    numbers: Matrix  # (n, D), with NaN for a missing one
    marks: sparse.csr_array  # (n, V)
    names: list[str]  # (D + V,)
    values: list[str | None]  # (D + V,) of a column of text
    log_base: float | None = None  # where the numbers are log(1 + x) of counts
    are_words: bool = False  # the marks are the words of a text for each row

    @classmethod
    def of(cls, own: OwnColumns, rows: np.ndarray) -> "Columns":
        table, nothing = own.take(rows), sparse.csr_array((len(rows), 0))
        names = [f"column {at}" for at in range(table.shape[1])] if own.names is None else list(own.names)
        if own.texts is not None:
            return cls(rows, nothing, table, names, [None] * len(names), are_words=True)
        if not isinstance(table, pd.DataFrame):
            return cls(rows, _checked(table), nothing, names, [None] * len(names), own.log_base)
        is_number = np.array([kind.kind in "iuf" for kind in table.dtypes], bool)
        numbers = _checked(table.loc[:, is_number].to_numpy(float, na_value=np.nan))
        marks = [nothing]
        owners = [names[at] for at in np.flatnonzero(is_number)]
        values: list[str | None] = [None] * len(owners)
        for at in np.flatnonzero(~is_number):
            codes, levels = pd.factorize(table.iloc[:, at])
            marks.append(_members(codes, len(levels)))
            owners += [names[at]] * len(levels)
            values += map(str, levels)
        return cls(rows, numbers, sparse.hstack(marks, format="csr"), owners, values, own.log_base)

    @classmethod
    def loadable(cls, own: OwnColumns, rows: np.ndarray) -> "Columns":
        """Of the rising `rows`, or of a sample where the table is too large to load."""
        known = loadable_rows(own.table)
        return cls.of(own, known if len(rows) == own.table.shape[0] else np.intersect1d(known, rows))

    def describe(self, rows: np.ndarray) -> Description:
        """Any selection of `rows`, against all the others."""
        return Sums(self, np.isin(self.rows, rows).astype(int), 2).describe([np.array([1])])[0]


class Sums:
    """Sums of the columns over each of some cells of rows, from which any union of cells is described."""

    def __init__(self, columns: Columns, cells: np.ndarray, count: int) -> None:
        """`cells` has a number below `count` for each of the columns' rows."""
        members = _members(cells, count)
        marked = members.T @ columns.marks
        of_marks = [sparse.csr_array(marked.shape), *[marked] * 4]
        self._origin = np.zeros(len(columns.names))  # squares far from it would lose the variance
        if not (sparse.issparse(columns.numbers) or columns.log_base):
            self._origin[: columns.numbers.shape[1]] = np.nan_to_num(np.fmin.reduce(columns.numbers, axis=0))
        of_numbers = _sums(columns.numbers, members, self._origin[: columns.numbers.shape[1]], columns.log_base)
        self._columns, self._sizes = columns, np.bincount(cells, minlength=count)
        self._sums = sparse.hstack([part for pair in zip(of_numbers, of_marks, strict=True) for part in pair], "csr")
        self._total = self._moments([np.arange(count)])[0]
        self._is_mark = np.arange(len(columns.names)) >= columns.numbers.shape[1]
        self._is_amount = np.where(self._is_mark, columns.are_words, columns.log_base is not None)

    def describe(self, siblings: Sequence[np.ndarray]) -> list[Description]:
        """Each of these unions of cells against all other rows, with the columns first that tell it from the rest."""
        moments = self._moments(siblings)
        return [self._described(moments, at) for at in range(len(moments))]

    def _moments(self, unions: Sequence[np.ndarray]) -> np.ndarray:
        """(unions, 5, columns) the number of known values, their sum and their squares, those not 0, and amounts."""
        starts = np.cumsum([0, *map(len, unions)])
        cells = sparse.csr_array((np.ones(starts[-1]), np.concatenate(unions), starts), (len(unions), len(self._sizes)))
        moments = dense(cells @ self._sums).reshape(len(unions), 5, -1)
        moments[:, 0] = (cells @ self._sizes)[:, None] - moments[:, 0]
        return moments

    def _described(self, moments: np.ndarray, at: int) -> Description:
        inside, outside = moments[at], self._total - moments[at]
        effects, scores, is_clear = self._contrast(inside, outside)
        ranked = np.flatnonzero(is_clear)[np.argsort(-scores[is_clear], kind="stable")].tolist()
        # The first column says what the group is. Each later one parts it from the siblings that it could still be.
        naming: list[int] = self._distinct(ranked, 1)
        rivals = np.delete(np.arange(len(moments)), at)
        while len(naming) < _NAMING:
            pairs = np.moveaxis(moments[:, :, naming], 1, 0)
            apart = (np.sign(effects[naming]) * _effects(pairs[:, [at]], pairs[:, rivals])).max(axis=1, initial=0)
            telling = []
            if (apart < _TELLING_EFFECT).any():
                own_effects, own_scores, is_own = self._contrast(
                    inside, moments[rivals[apart < _TELLING_EFFECT]].sum(0)
                )
                is_own &= own_effects * effects > 0
                telling = np.flatnonzero(is_own)[np.argsort(-(own_scores * scores)[is_own], kind="stable")].tolist()
            if len(longer := self._distinct([*naming, *telling, *ranked], len(naming) + 1)) == len(naming):
                break
            naming = longer
        chosen = self._distinct([*naming, *ranked], _MOST_COLUMNS)
        is_amount, is_had = self._is_amount[chosen], (self._is_amount | self._is_mark)[chosen]
        inside, outside = inside[:, chosen], outside[:, chosen]
        figures = (
            *(np.where(is_had, side[3] / side[0], np.nan) for side in (inside, outside)),
            np.where(is_amount, _fold_changes(inside, outside), np.nan),
            np.where(is_had, np.nan, self._origin[chosen] + inside[1] / inside[0]),
        )
        names, values = ([own[column] for column in chosen] for own in (self._columns.names, self._columns.values))
        traits = tuple(map(Trait, names, effects[chosen].tolist(), values, *(own.tolist() for own in figures)))
        return Description(traits, len(naming), self._columns.are_words)

    def _contrast(self, inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's effect, how much it says about the rows inside, and whether it is clear."""
        effects = _effects(inside, outside)
        scores = np.where(effects > 0, effects, -_LACKING * effects * ~self._is_mark)
        if self._is_amount.any():  # a word or a gene that the others have nearly as much of says little
            folds = _fold_changes(inside, outside)
            scores *= np.where(self._is_amount, 1 - np.minimum(folds, 1 / folds), 1)
        # Among so many columns, some would reach this by chance.
        chance = np.sqrt(2 * np.log(len(effects) or 1) * (1 / np.maximum([inside[0], outside[0]], 1)).sum(axis=0))
        return effects, scores, (scores > 0) & (np.abs(effects) >= np.maximum(chance, _LEAST_EFFECT))

    def _distinct(self, columns: Sequence[int], count: int) -> list[int]:
        """The first few, with one value of a column of text."""
        firsts: dict[str | int, int] = {}
        for column in columns:
            firsts.setdefault(self._columns.names[column] if self._is_mark[column] else column, column)
            if len(firsts) == count:
                break
        return list(firsts.values())


def unique_names(descriptions: Sequence[Description]) -> list[str]:
    """A name for each that says something else than all before it or, failing that, has a number."""
    taken: set[object] = set()
    named: list[str] = []
    for description in descriptions:
        choices = description.names()
        gist, name = next((choice for choice in choices if taken.isdisjoint(choice)), choices[0])
        if not taken.isdisjoint((gist, name)):
            name = next(f"{name} ({at})" for at in range(2, len(named) + 2) if f"{name} ({at})" not in taken)
        taken |= {gist, name}
        named.append(name)
    return named


def _members(labels: np.ndarray, count: int) -> sparse.csr_array:
    """(n, count) with a one for each row's label, unless that is -1."""
    rows = np.flatnonzero(labels >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, labels[rows])), shape=(len(labels), count))


def _sums(
    table: Matrix, members: sparse.csr_array, origin: np.ndarray, log_base: float | None
) -> list[sparse.csr_array]:
    """Five of (cells, D): of missing values, the others and their squares and, for counts, of presence and amount."""

    def powers(values: np.ndarray) -> list[np.ndarray]:
        is_missing = np.isnan(values)
        values = np.where(is_missing, 0, values)
        of_counts = [values > 0, np.expm1(values * np.log(log_base))] if log_base else []
        return [is_missing, values, values**2, *of_counts]

    shape = members.shape[1], table.shape[1]
    if sparse.issparse(table):
        table = sparse.csr_array(table, dtype=float)
        parts = (sparse.csr_array((part, table.indices, table.indptr), table.shape) for part in powers(table.data))
        sums = [members.T.tocsr() @ part for part in parts]
    else:
        sums = list(np.zeros((5 if log_base else 3, *shape)))
        for run in blocks(*table.shape):
            for total, part in zip(sums, powers(table[run] - origin), strict=True):
                total += members[run].T @ part
    return [*map(sparse.csr_array, sums), *[sparse.csr_array(shape)] * (5 - len(sums))]


def _effects(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The difference of the means inside and outside, over the root of their mean variance: Cohen's d."""
    counts, sums, squares = np.stack(np.broadcast_arrays(inside[:3], outside[:3]), axis=1)
    means = sums / np.maximum(counts, 1)
    variance = np.maximum(squares / np.maximum(counts, 1) - means**2, 0).mean(axis=0)
    difference = means[0] - means[1]
    is_known = counts.all(axis=0) & (np.abs(difference) > 1e-9 * np.abs(means[1]))
    spread = np.sqrt(variance + (difference / _LARGEST_EFFECT) ** 2)
    return np.divide(difference, spread, np.zeros_like(difference), where=is_known)


def _fold_changes(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The ratio of the mean amounts. Each side is given one count more, so that it stays finite."""
    own, other = ((side[4] + 1) / np.maximum(side[0], 1) for side in (inside, outside))
    return np.asarray(own / other)


def _checked(numbers: Matrix) -> Matrix:
    if np.isinf(numbers.data if sparse.issparse(numbers) else numbers).any():
        raise ValueError("The columns that describe the groups hold an infinite value.")
    return numbers
