"""Reading `y`: classes or numbers, with some missing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._data.groups import one_per_row, stratified_rows

MAX_CLASSES = 1000  # each becomes a column
_MAX_WHOLE_FLOAT_CLASSES = 200  # pandas makes floats of classes with gaps; with more values, they are measurements
_FITTED_ROWS = 10_000
_LEAST_ROWS_PER_CLASS = 20


@dataclass(frozen=True, eq=False)
class Targets:
    """The labelled rows to learn from."""

    rows: np.ndarray  # (m,) rising
    values: np.ndarray  # (m, C) one column of 0 and 1 for each class, or standardised numbers
    are_classes: bool

    @classmethod
    def of(cls, y: Any, n_rows: int, rng: np.random.Generator) -> "Targets":
        if y is None:
            raise ValueError("supervision requires y to be passed, but the target y is None. Call fit(X, y).")
        numbers = _as_numbers(y, n_rows)
        if numbers is not None:
            return cls._of_numbers(numbers, rng)
        codes, classes = _learnable_classes(one_per_row(y, n_rows, "y"))
        rows = np.flatnonzero(codes >= 0)
        rows = rows[stratified_rows(codes[rows], _FITTED_ROWS, _LEAST_ROWS_PER_CLASS, rng)]
        return cls(rows, np.eye(len(classes))[codes[rows]], are_classes=True)

    @classmethod
    def _of_numbers(cls, numbers: np.ndarray, rng: np.random.Generator) -> "Targets":
        if np.isinf(numbers).any():
            raise ValueError("y holds infinite values. Mark a missing value with NaN.")
        known = np.ma.masked_invalid(numbers)
        varying = known.ptp(axis=0).filled(0) > 0
        if not varying.any():
            raise ValueError("y has only one value, or none, so it cannot shape the map.")
        known = known[:, varying]
        rows = np.flatnonzero(known.count(axis=1))
        rows = rows[stratified_rows(np.zeros(len(rows), int), _FITTED_ROWS, 0, rng)]
        return cls(rows, ((known[rows] - known.mean(axis=0)) / known.std(axis=0)).filled(0), are_classes=False)


def _as_numbers(y: Any, n_rows: int) -> np.ndarray | None:
    """`y` as (n_rows, C) floats, or None if it holds classes."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return None
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        columns = [one_per_row(column, n_rows, "y") for column in np.asarray(y).T]
        if any(pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer") for column in columns):
            raise ValueError("A y of several columns must hold numbers. Give classes as one column.")
        return np.column_stack([_floats(column) for column in columns])
    values = one_per_row(y, n_rows, "y")
    if pd.api.types.infer_dtype(values) not in ("floating", "mixed-integer-float"):
        return None
    numbers = _floats(values)
    known = numbers[~np.isnan(numbers)]
    are_whole = np.isfinite(known).all() and (known == known.round()).all()
    are_few = len(np.unique(known)) <= min(_MAX_WHOLE_FLOAT_CLASSES, len(known) / 2)
    return None if np.ndim(y) == 1 and are_whole and are_few else numbers[:, None]


def _floats(values: np.ndarray) -> np.ndarray:
    return np.where(pd.isna(values), np.nan, values).astype(np.float64)


def class_codes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, or -1 where it has none, and the classes."""
    return pd.factorize(pd.Series(values, dtype=object).mask(lambda column: column.isin([-1, "-1"])))


def _learnable_classes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, classes = class_codes(values)
    if len(classes) < 2:
        found = f"only one class, {classes[0]}" if len(classes) else "no label that is not missing"
        raise ValueError(f"y has {found}. supervision needs at least two classes.")
    if len(classes) > MAX_CLASSES or np.bincount(codes[codes >= 0]).max() == 1:
        raise ValueError(
            f"y has {len(classes):,} classes in {(codes >= 0).sum():,} labelled rows. supervision needs at most "
            f"{MAX_CLASSES:,} classes, with several rows each. If y is a measurement, give it as floats."
        )
    return codes, classes
