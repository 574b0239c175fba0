"""Holding rows out for `tune`, with their labels, batches and time order, and scoring a map on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, ShuffleSplit, check_cv
from sklearn.utils import _safe_indexing

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import as_source, in_memory
from uncrumple._data.columns import take_table
from uncrumple._data.data import Data
from uncrumple._data.distances import Distances
from uncrumple._data.stage import Grouping
from uncrumple._neighbors.precomputed import check_square
from uncrumple.metrics import map_quality

_HELD_OUT_SHARE = 0.25
_SCORED_ROWS = 5000
_UNROLLED_ROWS = 20_000
_LEAST_ROWS = 3  # that a map can be scored on
_STRETCHES = 4  # a sample of rows in time order is this many unbroken runs


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to tune on, and what else is known about them."""

    X: Any
    y: Any
    grouping: Grouping

    def arguments(self, rows: np.ndarray) -> dict[str, Any]:
        """`batch` and `sequence` for the rising `rows`. A gap in time starts a new sequence."""
        known = {} if self.grouping.batches is None else {"batch": self.grouping.batches[rows]}
        if self.grouping.timeline:
            known["sequence"] = self.grouping.timeline.runs(rows)
        return known

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without those that a split has left alone in their batch or their run of time."""
        for codes in self.arguments(rows).values():
            accompanied = np.bincount(codes)[codes] > 1
            if not accompanied.all():
                return self.usable(rows[accompanied])
        return rows

    def sample(self, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        timeline = self.grouping.subset(rows).timeline
        some = (
            timeline.stretches(_STRETCHES, count // _STRETCHES)[0] if timeline else sample_rows(len(rows), count, seed)
        )
        return self.usable(rows[some])


@dataclass
class Fold:
    data: Rows
    train: np.ndarray
    test: np.ndarray
    target: Distances | None = None  # among the held-out rows, which no searched option changes

    def score(self, model: Any) -> float:
        if getattr(model, "metric", None) == "precomputed":
            return self._score_of_given(model)
        y = None if self.data.y is None else _safe_indexing(self.data.y, self.train)
        model.fit(take_table(self.data.X, self.train), y, **self.data.arguments(self.train))
        if self.target is None:
            self.target = self._target(model)
        embedding = np.asarray(model.transform(take_table(self.data.X, self.test), **self.data.arguments(self.test)))
        return map_quality(self.target, embedding) if np.isfinite(embedding).all() else -1.0

    def _score_of_given(self, model: Any) -> float:
        """Held-out rows are placed by their distances to the others. In a graph, those that have an edge to any."""
        matrix = in_memory(as_source(self.data.X))
        check_square(matrix)
        unseen = matrix[self.test][:, self.train]
        is_placed = np.diff(unseen.indptr) > 0 if sparse.issparse(unseen) else np.ones(len(self.test), bool)
        if self.target is None:
            self.target = Data.of(matrix, metric="precomputed").distances.among(self.test[is_placed])
        return map_quality(self.target, model.fit(matrix[self.train][:, self.train]).transform(unseen[is_placed]))

    def _target(self, model: Any) -> Distances:
        rows = self.test
        if getattr(model, "unroll", False):  # the held-out rows alone may be too sparse to follow the manifold
            rows = np.union1d(self.test, self.data.sample(self.train, _UNROLLED_ROWS, 0))
        seen = Data.of(take_table(self.data.X, rows), model=model, **self.data.arguments(rows))
        return seen.mapped_distances.among(np.searchsorted(rows, self.test))


def make_folds(data: Rows, cv: Any, groups: Any, seed: int) -> Iterator[Fold]:
    everyone = np.arange(data.X.shape[0])
    for parts in _splits(data, cv, groups, seed):
        train, test = (np.unique(everyone[part]) for part in parts)
        if data.grouping.timeline and 2 * len(data.usable(test)) < len(test):
            raise ValueError("With sequential=True, cv must hold out runs of rows, as cv=5 or TimeSeriesSplit does.")
        test = data.sample(test, _SCORED_ROWS, seed)
        if len(test) < _LEAST_ROWS:
            raise ValueError(
                f"A fold holds out {len(test)} rows, and at least {_LEAST_ROWS} are needed to score a map."
            )
        yield Fold(data, data.usable(train), test)


def _splits(data: Rows, cv: Any, groups: Any, seed: int) -> Any:
    timeline = data.grouping.timeline
    if cv is None and groups is None and timeline:
        late = timeline.positions >= (1 - _HELD_OUT_SHARE) * len(timeline.order)
        return [(~late, late)]
    if cv is None:
        cv = (ShuffleSplit if groups is None else GroupShuffleSplit)(1, test_size=_HELD_OUT_SHARE, random_state=seed)
    elif groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    return check_cv(cv).split(np.arange(data.X.shape[0]), groups=groups)
