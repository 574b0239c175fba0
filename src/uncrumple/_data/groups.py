"""A name for each row, such as its batch, its sequence or its class, as whole numbers."""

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
    merged, names = pd.factorize(np.array([_as_text(group) for group in groups], dtype=object))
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


def _as_text(group: Any) -> str:
    """1, 1.0 and "1" are one name: which of them a file gives depends on its reader."""
    is_whole = isinstance(group, float | np.floating) and float(group).is_integer()
    return str(int(group) if is_whole else group)
