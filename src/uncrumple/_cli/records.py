"""A file as a table of records: its features as a data frame, its gaps, and what the user is told of them."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import StoredRows, dense_if_loadable, in_memory
from uncrumple._cli.notes import note
from uncrumple._data.names import counted, listing
from uncrumple._data.options import DataOptions
from uncrumple._data.preparation import Preparation
from uncrumple._data.records import Category, Records
from uncrumple._data.tables import Selection, is_category, look_like_records
from uncrumple._data.values import MISSING, role_of
from uncrumple._io.advice import sentinel_advice
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable
from uncrumple._io.several import read_files

_MOST_LISTED = 60
_GAPS = MISSING - {"None"}  # among words, None is an answer


def wanted(options: DataOptions, *, names_metric: bool) -> bool | None:
    """Whether the flags ask for records, or None where the table decides."""
    if options.records and (option := options.against_records):
        raise ValueError(f"{option} is for columns of like numbers, so it cannot go with --records.")
    return False if options.records is None and (options.treats_numbers or names_metric) else options.records


def with_feature_words(dataset: Dataset, flag: bool | None, *, is_listed: bool) -> Dataset | None:
    """`dataset` with the words that are features, or None if it is a matrix of like measurements."""
    words = (dataset.words or []) if is_listed else categories(dataset)
    if flag or (words and is_listed) or _look_like_records(dataset, len(words)):
        if not words and not dataset.points.shape[1]:
            raise ValueError(f"No column holds numbers, or words that repeat. They are {listing(dataset.carried)}.")
        return replace(dataset, words=words)
    return None


def categories(dataset: Dataset) -> list[str]:
    return [name for name in dataset.words or () if holds_categories(dataset, name)]


def holds_categories(dataset: Dataset, name: str) -> bool:
    cells = dataset.carried[name]
    some = _words(cells.iloc[sample_rows(len(cells), limits.AXES_ROWS)], ())
    return cells.dtype.kind != "m" and some.dtype == "category" and is_category(name, some)


def read_for_encoding(path: Path, request: Request, selection: Selection) -> Dataset:
    """A file with the features of a saved model of records, in that model's order."""
    assert selection.records
    order = np.argsort(selection.features)
    is_word = np.array([column.role in ("category", "date", "time") for column in selection.records.columns])[order]
    names = np.array(selection.records.names, object)[order]
    dataset = read_files([path], replace(request, model_columns=tuple(names), words=tuple(names[is_word])))
    frame = frame_of(dataset, request.na_values)
    if frame.shape[1] != len(names) or len(dataset.words or ()) != is_word.sum():
        raise ValueError(f"The model takes a table of records with the columns {listing(names)}, and {path} is none.")
    return as_records(dataset, frame.iloc[:, np.argsort(np.argsort(is_word, kind="stable"))].set_axis(names, axis=1))


def as_records(dataset: Dataset, frame: pd.DataFrame) -> Dataset:
    described = f"{counted(frame.shape[1], 'feature column')}, as records"
    return replace(dataset, records=frame, described=described, notes=[*dataset.notes, *sentinel_advice(dataset)])


def usable(frame: pd.DataFrame, usual_count: int | None = None) -> Usable:
    """The rows that have enough of their cells. `usual_count` is that of a model's rows, and by default their own."""
    gaps, policy = _gaps(frame), _stated_policy()
    found = f"{counted(gaps.sum(), 'missing value')} in {counted(gaps.any(axis=1).sum(), 'row')}"
    if policy == "error" and gaps.any():
        raise ValueError(f"The input has {found}, and --missing error allows none.")
    counts = (~gaps).sum(axis=1)
    kept = counts >= (gaps.shape[1] if policy == "drop" else max((usual_count or int(np.median(counts))) / 2, 1))
    if not kept.any():
        raise ValueError(f"Every row has too little to be placed: the input has {found}. Use --exclude.")
    if gaps.any():
        note(f"There {'is' if gaps.sum() == 1 else 'are'} {found}. A row is compared by what it has.")
    return without_rows(Usable(frame), ~kept)


def without_rows(usable: Usable, has_too_little: np.ndarray) -> Usable:
    if not has_too_little.any():
        return usable
    rows = listing(f"{row + 1:,}" for row in usable.input_rows(np.flatnonzero(has_too_little)))
    note(f"These data rows have too little, and stay in the output with no coordinates: {rows}.")
    return usable.only(~has_too_little)


def note_roles(dataset: Dataset, preparation: Preparation) -> None:
    if dataset.records is not None and preparation.records:
        note(_roles(preparation.records, _gaps(dataset.records[preparation.records.names]).sum(axis=0)))


def _look_like_records(dataset: Dataset, n_words: int) -> bool:
    if dataset.words is None or dataset.is_cytometry or isinstance(dataset.points, StoredRows):
        return False
    names = [dataset.feature_name(at) for at in range(dataset.points.shape[1])]
    return look_like_records(names, dataset.points.T, n_words)


def _gaps(frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack(
        [~np.isfinite(cells) if cells.dtype.kind == "f" else cells.isna() for _, cells in frame.items()]
    )


def _words(cells: pd.Series, na_values: tuple[str, ...]) -> pd.Series:
    """As categories, unless they are dates or times, which have an order."""
    text = cells.astype(str).str.strip().str.normalize("NFC")
    text = text.where(cells.notna() & ~text.isin([*_GAPS, *na_values]))
    return text if role_of(text) in ("date", "time") else text.astype("category")


def frame_of(dataset: Dataset, na_values: tuple[str, ...]) -> pd.DataFrame:
    """The features: the numbers, then the words."""
    names = [dataset.feature_name(at) for at in range(dataset.points.shape[1])]
    numbers = pd.DataFrame(dense_if_loadable(in_memory(dataset.points)), columns=names)
    return pd.concat([numbers, *(_words(dataset.carried[name], na_values) for name in dataset.words or ())], axis=1)


def _stated_policy() -> str | None:
    context = click.get_current_context()
    is_default = context.get_parameter_source("missing") == click.core.ParameterSource.DEFAULT
    return None if is_default else context.params["missing"]


def _roles(records: Records, gaps: np.ndarray) -> str:
    order = np.argsort(-records.shares, kind="stable")[:_MOST_LISTED]
    width = max(len(records.names[at]) for at in order)
    lines = ["The columns' roles, and their shares of the distance:"]
    for at in order:
        column = records.columns[at]
        role = f"category ({counted(len(column.levels), 'level')})" if isinstance(column, Category) else column.role
        missing = f"{gaps[at]:,} missing" if gaps[at] else ""
        lines.append(f"  {records.names[at]:<{width}}  {role:<21}{records.shares[at]:>6.1%}  {missing}".rstrip())
    rest = len(records.names) - len(order)
    return "\n".join(lines + [f"  and {rest:,} more"] * bool(rest))
