"""Which columns of a table are features and which are carried along."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._data.headings import is_cytometry
from uncrumple._data.names import Lookup, listing, made_unique
from uncrumple._io import bookkeeping
from uncrumple._io.dataset import Dataset, Request, positional_name
from uncrumple._io.matrix import from_matrix, left_out, listed_features
from uncrumple._io.missing import Usable
from uncrumple._io.numerals import is_boolean, mostly_numeric, to_numbers, unit_of
from uncrumple._io.totals import summary_rows
from uncrumple._limits import check_size

_AXES = ("x", "y", "z")
_QUANTITY = re.compile(r"[-+]?[\d.,]+ ?([^\d\s.,:]\S{0,7})")
_ROWS_JUDGED = 100
_FEWEST_STEPS = 5  # Fewer may all rise by chance.
_WIDEST_EDGES = 8  # Columns of numbers. With more, a table of distances is a matrix.


@dataclass
class Table:
    """Columns of mixed types, as a reader found them."""

    frame: pd.DataFrame
    names: list[str] | None
    decimal: str | None = None  # The mark that the table as a whole proves.
    notes: list[str] = field(default_factory=list)
    write: Callable[[Path, dict[int, np.ndarray]], None] | None = None  # Takes new columns by position.
    as_written: Callable[[list[int]], dict[int, pd.Series]] = lambda positions: {}  # The text of parsed columns.
    unmeasured: frozenset[int] = frozenset()  # Columns that the file itself declares to be no measurements.
    aliases: dict[str, str] = field(default_factory=dict)  # From a column's other name to its name.
    is_complete: bool = False  # Its columns are samples or markers, so that a numbered family is not all of them.


def from_table(table: Table, request: Request, *, scan: bool = False) -> Dataset:
    if request.transpose:
        return _from_turned_table(table, request)
    if table.frame.empty:
        raise ValueError("It holds no rows.")
    check_size(*table.frame.shape)
    headings = table.names or [""] * table.frame.shape[1]
    # An unnamed, empty column is a trailing separator.
    present = [at for at, heading in enumerate(headings) if heading or table.frame.iloc[:, at].notna().any()]
    row_names = set(takewhile(lambda at: not headings[at], present)) if any(headings) else set()
    names = made_unique(headings[at] or ("index" if at in row_names else positional_name(at)) for at in present)
    lookup = Lookup(names, table.aliases)
    labels = [lookup.find(label) for label in request.labels]
    features, notes = (
        listed_features(lookup, request, labels, named=bool(table.names or request.words)),
        list(table.notes),
    )
    may_be_records = request.words is not None and not (scan or table.is_complete)
    words = []
    if features is None:
        # A scan may be coloured by height and still keep its z.
        unwanted = set(lookup.find_all(request.exclude)) if scan else left_out(lookup, request, labels)
        is_numeric = _are_numeric(table.frame, request)
        free = [at for at in range(len(names)) if at not in unwanted and (scan or present[at] not in row_names)]
        numeric = [at for at in free if is_numeric[present[at]]]
        if scan:
            features = _axes(lookup, numeric)
        elif request.distances:
            features = _distance_columns(table.frame.iloc[:, present], names, free, numeric)
        else:
            measured = _measured(table, is_numeric, {present[at] for at in unwanted}, row_names, notes)
            if not measured and not (may_be_records and len(numeric) < len(free)):
                measured = {
                    position for at, position in enumerate(present) if is_numeric[position] and at not in unwanted
                }
            features = [at for at, position in enumerate(present) if position in measured]
            words = [at for at in free if not is_numeric[present[at]] and present[at] not in measured]
    elif may_be_records:
        words = _listed_words(table.frame, {at: present[at] for at in features}, request)
        features = [at for at in features if at not in set(words)] if words else features
    if not (features or (words and may_be_records) or request.distances):
        raise ValueError(f"None of its columns holds numbers to embed. They are {listing(names)}.")
    positions = [present[at] for at in features]
    points = _points(table, {names[at]: present[at] for at in features}, request, notes)
    beside = sorted(set(range(len(names))).difference(features).union(labels))
    carried = _carried(table, {names[at]: present[at] for at in beside})
    if features and not scan and (totals := summary_rows(points, _row_labels(carried), request.totals)):
        # Without them, the columns may look different: row numbers rise by one, for instance.
        kept = ~np.isin(np.arange(len(points)), totals)
        skipped = listing(f"{row + 1:,}" for row in totals)
        notes = [*table.notes, f"Skipped as totals or other statistics: data row {skipped}. --totals keep reads them."]
        dataset = from_table(replace(table, frame=table.frame[kept], notes=notes), replace(request, totals="keep"))
        if rewrite := dataset.rewrite:
            dataset.rewrite = lambda path, points: rewrite(path, Usable(points, kept).lined_up(points))
        return dataset
    dataset = Dataset(
        points=points,
        names=[names[at] for at in features] if table.names else None,
        positions=positions,
        carried=carried,
        labels=[names[at] for at in labels],
        words=[names[at] for at in words] if may_be_records else None,
        excluded=lookup.matching(request.exclude),
        has_normals=scan and _has_normals(table.frame.iloc[:_ROWS_JUDGED, [present[at] for at in beside]], carried),
        is_cytometry=is_cytometry(headings),
    )
    dataset.notes = notes + _with_units(carried.drop(columns=[*dataset.labels, *dataset.excluded]))
    if write := table.write:
        dataset.rewrite = lambda path, points: write(path, dict(zip(positions, points.T, strict=True)))
    return dataset


def _measured(
    table: Table, is_numeric: np.ndarray, unwanted: set[int], row_names: set[int], notes: list[str]
) -> set[int]:
    """The positions of the features, where nobody lists them."""
    frame, names = table.frame, table.names or [""] * len(is_numeric)
    numeric = {at: names[at] for at in np.flatnonzero(is_numeric).tolist() if at not in unwanted}
    unmeasured = bookkeeping.bookkeeping_columns(frame, numeric) | row_names | table.unmeasured
    measured = [at for at in numeric if at not in unmeasured]
    if is_cytometry(names):
        return set(measured) - bookkeeping.instrument_channels(names) or set(measured)
    measured += set(bookkeeping.dummies(frame, len(measured))) - unwanted - unmeasured
    is_complete = table.is_complete or len(measured) == len(frame)  # Distances name each row in a column.
    family = measured if is_complete else bookkeeping.family_columns(frame, names, measured)
    if others := sorted(set(measured) - set(family)):
        notes.append(
            f"The numbered columns are the features. To embed {listing(names[at] for at in others)} too, "
            "list them all with --columns, where * stands for any text."
        )
    return set(family)


def _distance_columns(frame: pd.DataFrame, names: list[str], free: list[int], numeric: list[int]) -> list[int]:
    """Names may be numbers too. So a list of edges carries its first two columns, and all of whole numbers."""
    fractions = [at for at in free[2:] if at in numeric[:_WIDEST_EDGES] and frame.dtypes.iloc[at].kind != "i"]
    if len(free) <= 3 or (len(fractions) < 2 and len(numeric) < min(len(frame), _WIDEST_EDGES)):
        return fractions
    is_named = bookkeeping.names_things(names[0]) or len(numeric) == len(frame) + 1
    return [at for at in numeric if at or not is_named]


def _listed_words(frame: pd.DataFrame, features: dict[int, int], request: Request) -> list[int]:
    if request.model_columns:
        return [at for at, name in zip(features, request.model_columns, strict=True) if name in (request.words or ())]
    is_word = ~_are_numeric(frame, request)
    return [at for at, place in features.items() if is_word[place] and not is_boolean(frame.iloc[:, place])]


def _are_numeric(frame: pd.DataFrame, request: Request) -> np.ndarray:
    kinds = np.array([dtype.kind for dtype in frame.dtypes])
    is_numeric = np.isin(kinds, list("fiu"))
    is_numeric[is_numeric] = frame.iloc[:, is_numeric].notna().any()
    for at in np.flatnonzero(kinds == "O").tolist():
        is_numeric[at] = mostly_numeric(_with_gaps(frame.iloc[:, at], request))
    return is_numeric


def _with_gaps(column: pd.Series, request: Request) -> pd.Series:
    return column.mask(column.astype(str).str.strip().isin(request.na_values)) if request.na_values else column


def _points(table: Table, features: dict[str, int], request: Request, notes: list[str]) -> np.ndarray:
    frame, signed = table.frame.iloc[:, list(features.values())].copy(deep=False), []
    dtypes = frame.dtypes.tolist()
    for at, name in enumerate(features):
        if not (isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "fiub"):
            column = _with_gaps(frame.iloc[:, at], request).rename(name)
            frame.isetitem(at, to_numbers(column, stated=request.decimal, usual=table.decimal))
            signed += [f"{name} ({unit})"] if (unit := unit_of(column.tolist())) else []
    notes += [f"Read as the numbers shown, without their signs: {listing(signed)}."] if signed else []
    return np.array(frame.to_numpy(np.float32 if all(dtype == np.float32 for dtype in dtypes) else float), order="C")


def _carried(table: Table, positions: dict[str, int]) -> pd.DataFrame:
    """The columns as they were written: as numbers only where those spell the same text again."""
    texts = table.as_written(list(positions.values()))
    columns = {name: table.frame.iloc[:, at] for name, at in positions.items()}
    columns |= {name: _numbers_or_text(columns[name], texts[at]) for name, at in positions.items() if at in texts}
    return pd.DataFrame(columns, table.frame.index).reset_index(drop=True)


def _numbers_or_text(numbers: pd.Series, text: pd.Series) -> pd.Series:
    text = text.loc[numbers.index]
    if numbers.dtype.kind not in "fiu" or numbers.isna().any():
        return text
    if numbers.dtype.kind == "f" and text.iloc[0].lstrip("-").isdigit() and numbers.abs().max() < 2**53:
        numbers = numbers.astype(np.int64)
    return numbers if text.tolist() == list(map(str, numbers.tolist())) else text


def _with_units(carried: pd.DataFrame) -> list[str]:
    """A note on measurements that are text only because a unit was typed beside each."""
    for name, column in carried.items():
        cells = column.iloc[:_ROWS_JUDGED].dropna().astype(str).tolist() if column.dtype.kind == "O" else []
        units = {match[1] if (match := _QUANTITY.fullmatch(cell.strip())) else None for cell in cells}
        if len(units) == 1 and None not in units and len(set(cells)) > 2:
            return [f"The column {name!r} holds text such as {cells[0]!r}. To embed it, move the unit to its name."]
    return []


def _row_labels(carried: pd.DataFrame) -> list[str]:
    """Each row's first cell of text."""
    texts = [column.astype(object) for _, column in carried.items() if column.dtype.kind == "O"][:2]
    if texts and texts[0].hasnans:
        texts[0] = texts[0].where(texts[0].notna(), texts[-1].where(texts[-1].notna(), ""))
    return list(map(str, texts[0].tolist())) if texts else []


def _from_turned_table(table: Table, request: Request) -> Dataset:
    """Columns of the file that describe its rows, or that the user leaves out, do not become points."""
    headings = Lookup(made_unique(table.names or []))
    excluded = headings.split(request.exclude)
    listed = headings.split(request.columns)
    lists_points = bool(listed) and None not in map(headings.get, listed)
    before = Request(
        columns=tuple(listed) if lists_points else (),
        exclude=tuple(name for name in excluded if headings.get(name) is not None),
        decimal=request.decimal,
        na_values=request.na_values,
        totals=request.totals,
    )
    table = replace(table, unmeasured=table.unmeasured | _annotations(table, request), is_complete=True)
    whole = from_table(table, before)
    others = [] if lists_points else summary_rows(whole.points.T, whole.names or [], request.totals, "Column")
    if others := others + [0] * (not lists_points and _begins_with_axis(whole)):
        positions = whole.positions or []
        whole = from_table(replace(table, unmeasured=table.unmeasured | {positions[at] for at in others}), before)
    remaining = tuple(name for name in excluded if name not in before.exclude)
    return from_matrix(whole, replace(request, exclude=remaining, columns=() if lists_points else request.columns))


def _begins_with_axis(curves: Dataset) -> bool:
    """Whether the first feature is a wavelength, a dose or the like: it only rises or falls, unlike the samples."""
    steps = np.diff(curves.points, axis=0)
    is_monotone = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    # If the rows have names, they may be sorted by the first sample.
    if len(steps) < _FEWEST_STEPS or not is_monotone[0] or any(_row_labels(curves.carried)):
        return False
    is_even = np.ptp(steps[:, 0]) < np.abs(steps[:, 0]).max() / 2
    is_singular = is_monotone.sum() == 1 or bookkeeping.names_things(curves.feature_name(0))
    return bool(is_even or (is_singular and set(curves.carried) <= {"index"}))


def _annotations(table: Table, request: Request) -> set[int]:
    """Columns with such a name, and all that come before a column of text and before most numbers."""
    is_numeric = _are_numeric(table.frame, request)
    is_text = ~is_numeric & table.frame.notna().to_numpy().any(axis=0)
    leads = is_text & (np.cumsum(is_numeric) < is_numeric.sum() / 2)
    named = {at for at, name in enumerate(table.names or []) if bookkeeping.is_annotation(name)}
    return named | set(range(np.flatnonzero(leads).max(initial=0)))


def _axes(lookup: Lookup, numeric: list[int]) -> list[int]:
    named = [at for at in map(lookup.get, _AXES) if at is not None and at in numeric]
    if len(named) < 3 and (len(numeric) < 3 or None not in map(lookup.get, _AXES)):
        raise ValueError("A scan needs numbers for x, y and z. --columns chooses other features.")
    return named if len(named) == 3 else numeric[:3]


def _has_normals(fields: pd.DataFrame, names: Iterable[str]) -> bool:
    """Whether fields are named as normals, or three in a row make unit vectors."""
    if {"nx", "normal_x"} & {name.lower() for name in names}:
        return True
    squares = fields.select_dtypes("number").to_numpy(np.float64) ** 2
    return any(np.allclose(squares[:, at : at + 3].sum(axis=1), 1, atol=0.01) for at in range(squares.shape[1] - 2))
