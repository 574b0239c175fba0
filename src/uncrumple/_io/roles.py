"""Which columns are features and which are carried along."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._io.cells import mostly_numeric, to_numbers
from uncrumple._io.dataset import Dataset, Request, positional_name
from uncrumple._io.names import Lookup, listing, made_unique
from uncrumple._io.stored import dense, in_memory, keep_columns

_DATE_NAME = re.compile(r"(.*[ _.])?(date|datetime|timestamp)", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[ _.])?id)|.*[a-z]I[dD]")
_INDEX_NAME = re.compile(r"index|idx|row|row[ _.]?(number|names?)|Unnamed: \d+", re.IGNORECASE)
_CLOCK_NAME = re.compile(r"time([ _.(].*)?", re.IGNORECASE)
_AXES = ("x", "y", "z")


@dataclass
class Table:
    """Columns of mixed types, as a reader found them."""

    frame: pd.DataFrame
    names: list[str] | None
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    write: Callable[[Path, dict[int, np.ndarray]], None] | None = None  # Takes new columns by position.


@dataclass
class Roles:
    """Positions in the table, by column name."""

    features: dict[str, int]
    carried: dict[str, int]
    labels: list[str]


def from_table(table: Table, request: Request, *, scan: bool = False) -> Dataset:
    if request.transpose:
        return from_matrix(from_table(table, Request(decimal=request.decimal)), request)
    roles = assign_roles(table, request, scan=scan)
    features = table.frame.iloc[:, list(roles.features.values())].set_axis(list(roles.features), axis=1)
    columns = [
        to_numbers(column, decimal=table.decimal, grouped=bool(request.decimal)) for _, column in features.items()
    ]
    carried = table.frame.iloc[:, list(roles.carried.values())].set_axis(list(roles.carried), axis=1)
    dataset = Dataset(
        points=np.column_stack(columns),
        names=list(roles.features) if table.names else None,
        positions=list(roles.features.values()),
        carried=carried.reset_index(drop=True),
        labels=roles.labels,
        notes=table.notes,
        has_normals=scan and _has_normals(carried),
    )
    if write := table.write:
        dataset.rewrite = lambda path, points: write(path, dict(zip(roles.features.values(), points.T, strict=True)))
    return dataset


def assign_roles(table: Table, request: Request, *, scan: bool = False) -> Roles:
    if table.frame.empty:
        raise ValueError("It holds no rows.")
    check_size(*table.frame.shape)
    columns = [column for _, column in table.frame.items()]
    headings = table.names or [""] * len(columns)
    # An unnamed, empty column is a trailing separator.
    present = [at for at, column in enumerate(columns) if headings[at] or column.notna().any()]
    names = made_unique(headings[at] or ("index" if table.names and at == 0 else positional_name(at)) for at in present)
    lookup = Lookup(names)
    labels = [lookup.find(label) for label in request.labels]

    features = _chosen(lookup, request, labels, named=bool(table.names))
    if features is None:
        # A scan may be coloured by height and still keep its z.
        left_out = set(lookup.find_all(request.exclude)) if scan else _left_out(lookup, request, labels)
        numeric = [at for at in range(len(names)) if at not in left_out and mostly_numeric(columns[present[at]])]
        if scan:
            features = _axes(lookup, numeric)
        else:
            features = [at for at in numeric if not _is_bookkeeping(names[at], columns[present[at]])] or numeric
    if not features:
        raise ValueError(f"None of its columns holds numbers to embed. They are {listing(names)}.")
    chosen = set(features)
    return Roles(
        features={names[at]: present[at] for at in features},
        carried={name: present[at] for at, name in enumerate(names) if at not in chosen or at in labels},
        labels=[names[at] for at in labels],
    )


def from_matrix(whole: Dataset, request: Request, annotations: pd.DataFrame | None = None) -> Dataset:
    """Apply a request to a matrix of numbers. Of the matrix's columns that it leaves out, only labels are carried.

    `annotations` describe the rows after any transposing.
    """
    whole = _turned(whole) if request.transpose else whole
    width = whole.points.shape[1]
    if not all(whole.points.shape):
        raise ValueError(f"It holds no data: the shape is {whole.points.shape}.")
    check_size(*whole.points.shape)
    carried = (whole.carried if annotations is None else annotations).copy(deep=False)
    own, beside = Lookup([whole.feature_name(at) for at in range(width)]), Lookup(list(carried))
    label_names, labels = [], []
    for label in request.labels:
        if (at := beside.get(label)) is not None:
            label_names.append(beside.names[at])
            continue
        labels.append(own.find(label, others=beside.names))
        label_names.append(own.names[labels[-1]])
        carried[label_names[-1]] = dense(in_memory(keep_columns(whole.points, labels[-1:])))[:, 0]

    request = replace(request, exclude=tuple(name for name in request.exclude if beside.get(name) is None))
    features = _chosen(own, request, labels, named=bool(whole.names))
    if features is None:
        features = sorted(set(range(width)) - _left_out(own, request, labels))
    if not features:
        raise ValueError("No column is left to embed.")
    chosen = replace(whole, carried=carried, labels=label_names)
    if features == list(range(width)):
        return chosen
    chosen.points, chosen.positions = keep_columns(whole.points, features), features
    chosen.names = [own.names[at] for at in features] if whole.names else None
    if rewrite := whole.rewrite:

        def rewrite_chosen(path: Path, points: np.ndarray) -> None:
            matrix = dense(in_memory(whole.points))
            matrix = matrix.astype(np.result_type(matrix, points))
            matrix[:, features] = points
            rewrite(path, matrix)

        chosen.rewrite = rewrite_chosen
    return chosen


def _chosen(lookup: Lookup, request: Request, labels: list[int], *, named: bool) -> list[int] | None:
    """The features, where the user or a saved model lists them."""
    if request.model_columns and named:
        return lookup.find_for_model(request.model_columns)
    if request.columns:
        left_out = {*labels, *lookup.find_all(request.exclude)}
        return [at for at in lookup.find_all(request.columns) if at not in left_out]
    return None


def _left_out(lookup: Lookup, request: Request, labels: list[int]) -> set[int]:
    known = (at for at in map(lookup.get, request.known_labels) if at is not None)
    return {*labels, *lookup.find_all(request.exclude), *known}


def _is_bookkeeping(name: str, column: pd.Series) -> bool:
    """Row numbers, identifiers, dates and clocks that happen to be written as numbers."""
    if _DATE_NAME.fullmatch(name) or (_INDEX_NAME.fullmatch(name) and column.is_unique):
        return True
    if column.dtype.kind == "O":
        return bool(_IDENTIFIER_NAME.fullmatch(name)) or _are_codes(column)
    values = to_numbers(column).astype(np.float64)
    if _CLOCK_NAME.fullmatch(name) and (np.diff(values) > 0).all():
        return True
    if _IDENTIFIER_NAME.fullmatch(name):
        return bool((values == np.round(values))[~np.isnan(values)].all())
    return len(values) >= 5 and values[0].is_integer() and bool((np.diff(values) == 1).all())


def _are_codes(column: pd.Series) -> bool:
    cells = column.dropna().astype(str).str.strip()
    return bool(cells.str.isdigit().all() and cells.str.match(r"0\d").any())


def _axes(lookup: Lookup, numeric: list[int]) -> list[int]:
    named = [at for at in map(lookup.get, _AXES) if at is not None and at in numeric]
    if len(named) < 3 and (len(numeric) < 3 or None not in map(lookup.get, _AXES)):
        raise ValueError("A scan needs numbers for x, y and z. --columns chooses other features.")
    return named if len(named) == 3 else numeric[:3]


def _has_normals(fields: pd.DataFrame) -> bool:
    """Whether fields are named as normals, or three in a row make unit vectors."""
    if {"nx", "normal_x"} & {str(name).lower() for name in fields}:
        return True
    squares = fields.iloc[:100].select_dtypes("number").to_numpy(np.float64) ** 2
    return any(np.allclose(squares[:, at : at + 3].sum(axis=1), 1, atol=0.01) for at in range(squares.shape[1] - 2))


def _turned(dataset: Dataset) -> Dataset:
    """Rows become columns, named by the first column of text; the header becomes the row names."""
    text = [column for _, column in dataset.carried.items() if not mostly_numeric(column)]
    turned = Dataset(
        points=in_memory(dataset.points).T,
        names=made_unique(text[0]) if text else None,
        carried=pd.DataFrame({"name": dataset.names} if dataset.names else {}),
        notes=dataset.notes,
    )
    if dataset.carried.shape[1] > bool(text):
        dropped = [name for name in dataset.carried if not text or name != text[0].name]
        turned.notes.append(f"Left out before transposing: {listing(dropped)}.")
    if rewrite := dataset.rewrite:
        turned.rewrite = lambda path, points: rewrite(path, points.T)
    return turned
