"""Telling a table of records from a matrix of like measurements, and encoding the former as it is read."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._cli.known import Flags
from uncrumple._data.records import Category, Records, option_for_like_numbers
from uncrumple._io.advice import sentinel_advice
from uncrumple._io.bookkeeping import is_never_measured
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable
from uncrumple._io.models import for_arrays
from uncrumple._io.names import counted, listing
from uncrumple._io.numerals import MISSING
from uncrumple._io.reading import read
from uncrumple._io.stored import StoredRows, dense, in_memory

_UNLIKE = 10  # a ratio of spreads, at which the narrower column has a hundredth of the say
_MOST_NUMBERS = 50  # more are genes, pixels or wavelengths, whose spreads differ for a reason
_MOST_LISTED = 60
_JUDGED_ROWS = 20_000
_GAPS = MISSING - {"None"}  # among words, None is an answer


def wanted(flag: bool | None, options: Flags) -> bool | None:
    """Whether the flags ask for records, or None where the table decides."""
    if (option := option_for_like_numbers(options)) and flag:
        raise ValueError(f"{option} is for columns of like numbers, so it cannot go with --records.")
    says_how = "standardize" in (options.get("preprocess") or ()) or options.get("metric") or options.get("unroll")
    has_one_unit = isinstance(options.get("periodic"), int | float) or options.get("noise") not in (None, "auto", 0)
    return False if flag is None and (option or says_how or has_one_unit) else flag


def as_records(dataset: Dataset, flag: bool | None, *, is_listed: bool) -> Dataset | None:
    """`dataset` with the words that are features, or None if it is a matrix of like measurements."""
    words = (dataset.words or []) if is_listed else categories(dataset)
    if flag or (words and is_listed) or _are_records(dataset, len(words)):
        if not words and not dataset.points.shape[1]:
            raise ValueError(f"No column holds numbers, or words that repeat. They are {listing(dataset.carried)}.")
        return replace(dataset, words=words)
    return None


def categories(dataset: Dataset) -> list[str]:
    return [name for name in dataset.words or () if is_category(dataset, name)]


def _are_records(dataset: Dataset, n_words: int) -> bool:
    """The rule of docs/records.md."""
    names = [dataset.feature_name(at) for at in range(dataset.points.shape[1])]
    if dataset.words is None or dataset.is_cytometry or isinstance(dataset.points, StoredRows):
        return False
    if n_words > len(names) or not names:
        return True
    if len(names) > _MOST_NUMBERS or all(name[-1].isdigit() or name.lower() in ("x", "y", "z") for name in names):
        return False
    spreads = np.ma.masked_invalid(dataset.points).std(axis=0).filled(0)
    return bool(spreads.max() > _UNLIKE * spreads[spreads > 0].min(initial=np.inf))


def is_category(dataset: Dataset, name: str) -> bool:
    """Identifiers and free text do not repeat enough for most of their cells to have a level of their own."""
    if is_never_measured(name) or dataset.carried[name].dtype.kind in "mM":
        return False
    cells = _words(dataset.carried[name].iloc[sample_rows(len(dataset.carried), _JUDGED_ROWS)], ())
    category = Category.fit(cells)
    codes = category.codes(cells)
    return bool(cells.nunique() > 1 and np.mean(codes[codes >= 0] < len(category.levels)) > 1 / 2)


def _words(cells: pd.Series, na_values: tuple[str, ...]) -> pd.Series:
    text = cells.astype(str).str.strip().str.normalize("NFC")
    return text.where(cells.notna() & ~text.isin([*_GAPS, *na_values])).astype("category")


def frame_of(dataset: Dataset, na_values: tuple[str, ...]) -> pd.DataFrame:
    """The features: the numbers, then the words."""
    names = [dataset.feature_name(at) for at in range(dataset.points.shape[1])]
    numbers = pd.DataFrame(dense(in_memory(dataset.points)), columns=names)
    return pd.concat([numbers, *(_words(dataset.carried[name], na_values) for name in dataset.words or ())], axis=1)


def read_for_encoding(path: Path, request: Request, records: Records) -> Dataset:
    """A file's rows as a saved model encodes them."""
    is_word = np.array([column.role in ("category", "date") for column in records.columns])
    names = np.array(records.names, object)
    dataset = read(path, replace(request, model_columns=tuple(names), words=tuple(names[is_word])))
    frame = frame_of(dataset, request.na_values)
    if frame.shape[1] != len(names) or len(dataset.words or ()) != is_word.sum():
        raise ValueError(f"The model takes a table of records with the columns {listing(names)}, and {path} is none.")
    return encoded(dataset, frame.iloc[:, np.argsort(np.argsort(is_word, kind="stable"))], records)


def encoded(dataset: Dataset, frame: pd.DataFrame, records: Records) -> Dataset:
    """`dataset` with the encoded rows of `frame` as its points. A row that is to have no place is all NaN."""
    gaps = records.gaps(frame)
    policy = _stated_policy()
    found = f"{counted(gaps.sum(), 'gap')} in {counted(gaps.any(axis=1).sum(), 'row')}"
    if policy == "error" and gaps.any():
        raise ValueError(f"The input has {found}, and --missing error allows none.")
    fewest = gaps.shape[1] if policy == "drop" else max(records.usual_count / 2, 1)
    is_left_out = (~gaps).sum(axis=1) < fewest
    if is_left_out.all():
        raise ValueError(f"Every row has too little to be placed: the input has {found}. Use --exclude.")
    points = records(frame)
    points[is_left_out] = np.nan

    notes = [*dataset.notes, *sentinel_advice(dataset), _table(records, gaps.sum(axis=0))]
    if gaps.any():
        notes.append(f"There {'is' if gaps.sum() == 1 else 'are'} {found}. A row is compared by what it has.")
    if is_left_out.any():
        rows = listing(f"{row + 1:,}" for row in np.flatnonzero(is_left_out))
        notes.append(f"These data rows have too little, and stay in the output with no coordinates: {rows}.")
    described = f"{counted(frame.shape[1], 'feature column')}, as records"
    dataset = replace(dataset, points=points, names=records.labels, positions=None, notes=notes, described=described)
    return replace(dataset, records=records, cells=frame)


def usable(dataset: Dataset) -> Usable:
    kept = ~np.isnan(dataset.points[:, 0])
    return Usable(dataset.points) if kept.all() else Usable(dataset.points[kept], kept)


def for_encoded_rows(model: Any) -> Any:
    """A shallow copy that takes the rows of a `Dataset`, which are in the model's order and encoded already."""
    bare = for_arrays(model)
    bare.n_features_in_ = model._width
    if model._records and model._records.periods:
        bare.periodic = None
    bare._records = None
    return bare


def with_encoding(model: Any, records: Records) -> Any:
    """A model that was fitted to encoded rows, as a fit to their frame would have left it."""
    model = copy.copy(model)
    model._records = records
    model.n_features_in_ = len(records.names)
    model.feature_names_in_ = np.array(records.names, dtype=object)
    return model.set_params(periodic=records.periods or None)


def _stated_policy() -> str | None:
    context = click.get_current_context()
    is_default = context.get_parameter_source("missing") == click.core.ParameterSource.DEFAULT
    return None if is_default else context.params["missing"]


def _table(records: Records, gaps: np.ndarray) -> str:
    order = np.argsort(-records.shares, kind="stable")[:_MOST_LISTED]
    width = max(len(records.names[at]) for at in order)
    lines = ["The columns' roles, and their shares of the distance:"]
    for at in order:
        column = records.columns[at]
        role = f"category ({counted(len(column.levels), 'level')})" if isinstance(column, Category) else column.role
        missing = counted(gaps[at], "gap") if gaps[at] else ""
        lines.append(f"  {records.names[at]:<{width}}  {role:<21}{records.shares[at]:>6.1%}  {missing}".rstrip())
    rest = len(records.names) - len(order)
    return "\n".join(lines + [f"  and {rest:,} more"] * bool(rest))
