"""Several files as one `Dataset`. Columns are matched by name, and each row carries its file's name."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from uncrumple._arrays.sources import concatenated, keep_columns
from uncrumple._data.names import Lookup, UnknownColumn, listing, made_unique
from uncrumple._io.content import STANDARD_INPUT
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.reading import read
from uncrumple._io.sample_sheet import sample_columns

FILE = "file"


def read_files(paths: Sequence[Path], request: Request, sheet: Path | None = None) -> Dataset:
    """With the columns of a `sheet` that has a row for each file. One file alone gets `FILE` if a label names it."""
    if len(paths) == 1 and sheet is None:
        try:
            return read(paths[0], request)
        except ValueError as error:
            if _unknown(error) != FILE or paths[0] == STANDARD_INPUT:
                raise
    names = _file_names(paths)
    added = pd.DataFrame({FILE: pd.Categorical(names, names)})
    if sheet:
        described = sample_columns(sheet, paths, names)
        added = added.join(described.drop(columns=list(Lookup(list(described)).present([FILE]))))
    beside = Lookup(list(added))
    # Each file's own principal components would have other axes.
    own = replace(request, prefer_genes=request.prefer_genes or len(paths) > 1)
    own = replace(own, labels=tuple(label for label in request.labels if beside.get(label) is None))
    parts, absent = zip(*(_read_with_what_it_has(path, own) for path in paths), strict=True)
    for name, problem in absent[0].items():
        if all(name in others for others in absent) and not beside.present([name]):
            raise ValueError(f"{problem} {sheet} adds {listing(added)}.") if sheet else problem
    whole = _joined(dict(zip(names, parts, strict=True)))
    whole = _with_columns(whole, added.loc[added.index.repeat([part.points.shape[0] for part in parts])], sheet)

    spelt = Lookup(list(whole.carried))
    labels: dict[str, str] = {}
    for part, unknown in zip(parts, absent, strict=True):
        labels |= dict(zip((label for label in own.labels if label not in unknown), part.labels, strict=True))
    excluded = [name for part in parts for name in part.excluded]
    excluded += spelt.present([*excluded, *beside.split(request.exclude)])
    return replace(
        whole,
        labels=[spelt.names[spelt.find(labels.get(label, label))] for label in request.labels],
        excluded=tuple(dict.fromkeys(excluded)),
    )


def _file_names(paths: Sequence[Path]) -> list[str]:
    """With as much of their folders as tells them apart."""
    if STANDARD_INPUT in paths:
        raise ValueError("Standard input has no name, so it cannot go with other files or with --samples.")
    if (is_repeated := pd.Index([path.resolve() for path in paths]).duplicated()).any():
        raise ValueError(f"{paths[is_repeated.argmax()]} is given twice.")
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]  # a link keeps its own name
    if len({path.name for path in whole}) == len(whole):
        return [path.name for path in whole]
    return [path.relative_to(os.path.commonpath(whole)).as_posix() for path in whole]


def _unknown(error: ValueError) -> str | None:
    return error.__cause__.wanted if isinstance(error.__cause__, UnknownColumn) else None


def _read_with_what_it_has(path: Path, request: Request) -> tuple[Dataset, dict[str, ValueError]]:
    """A label or an excluded column need not be in every file. Those that this one lacks come with their errors."""
    absent: dict[str, ValueError] = {}
    while True:
        try:
            return read(path, request), absent
        except ValueError as error:
            name = _unknown(error)
            exclude = request.exclude if name in request.exclude else Lookup([]).split(request.exclude)
            if name is None or name not in (*exclude, *request.labels):
                raise
            absent[name] = error
            exclude, labels = (tuple(own for own in listed if own != name) for listed in (exclude, request.labels))
            request = replace(request, exclude=exclude, labels=labels)


def _joined(parts: dict[str, Dataset]) -> Dataset:
    first = next(iter(parts.values()))
    if len({str(part.axes) for part in parts.values() if part.axes}) > 1:
        raise ValueError(
            "The files' components come from different PCAs, to judge by varm['PCs']. Leave out --use-rep."
        )
    spellings: list[str] = []
    frames, words, notes = {}, [], defaultdict(list)
    for file, part in parts.items():
        own = list(part.carried)
        found = Lookup(own).get_for_model(spellings)
        renamed = {own[at]: name for name, at in zip(spellings, found, strict=True) if at is not None}
        spellings += [name for name in own if name not in renamed]
        frames[file] = part.carried.rename(columns=renamed).reindex(range(part.points.shape[0]))
        words += [renamed.get(name, name) for name in part.words or ()]
        for line in part.notes:
            notes[line].append(file)
    lacking = {name: file for file, frame in reversed(frames.items()) for name in spellings if name not in frame}
    lines = [line if len(files) == len(parts) else f"{listing(files, 3)}: {line}" for line, files in notes.items()]

    def read_genes() -> tuple[Any, list[str]]:
        genes = {file: part.read_genes() for file, part in parts.items() if part.read_genes}
        tables = {file: Dataset(points=table, names=names) for file, (table, names) in genes.items()}
        return _features(tables), next(iter(genes.values()))[1]

    return replace(
        first,
        points=_features(parts),
        carried=pd.DataFrame({name: _column(name, list(frames.values())) for name in spellings}),
        words=None if any(part.words is None for part in parts.values()) else list(dict.fromkeys(words)),
        read_genes=read_genes if all(part.read_genes for part in parts.values()) else None,
        notes=lines
        + [f"{file} has no column {name!r}, so its rows have gaps there." for name, file in lacking.items()],
        sizes={file: part.points.shape[0] for file, part in parts.items()},
        lacking=lacking,
        rewrite=None,
    )


def _features(parts: dict[str, Dataset]) -> Any:
    """In the order of the first file's."""
    (first_file, first), tables = next(iter(parts.items())), []
    for file, part in parts.items():
        if (first.names is None) != (part.names is None):
            named, bare = (file, first_file) if part.names is not None else (first_file, file)
            raise ValueError(f"{named} names its columns and {bare} does not, so they cannot be matched.")
        if first.names is None or part.names is None:
            if (width := part.points.shape[1]) != first.points.shape[1]:
                raise ValueError(
                    f"{file} has {width:,} feature columns, and {first_file} has {first.points.shape[1]:,}."
                )
            tables.append(part.points)
            continue
        found = Lookup(part.names).get_for_model(first.names)
        _refuse_unmatched(
            [name for name, at in zip(first.names, found, strict=True) if at is None], first_file, file, part
        )
        _refuse_unmatched(
            [part.names[at] for at in sorted(set(range(len(part.names))) - set(found))], file, first_file, first
        )
        order = [at for at in found if at is not None]
        tables.append(part.points if order == sorted(order) else keep_columns(part.points, order))
    return concatenated(tables)


def _refuse_unmatched(names: list[str], holder: str, file: str, part: Dataset) -> None:
    if not names:
        return
    problem = f"{file} has no column {names[0]!r}, which is a feature of {holder}."
    if Lookup(list(part.carried)).get(names[0]) is not None:
        problem = (
            f"The column {names[0]!r} is a feature of {holder}, but in {file} it holds text, row numbers or nothing."
        )
    others = f" The same goes for {listing(names[1:])}." if names[1:] else ""
    raise ValueError(f"{problem}{others} --exclude leaves columns out, and --columns lists the features.")


def _column(name: str, frames: list[pd.DataFrame]) -> pd.Series:
    """Cells keep their spelling where the files give them different types: 7 does not become 7.0."""
    cells = [frame[name] if name in frame else pd.Series(None, frame.index, object) for frame in frames]
    if all(isinstance(own.dtype, pd.CategoricalDtype) for own in cells):
        levels = list(dict.fromkeys(level for own in cells for level in own.cat.categories))
        return pd.concat([own.cat.set_categories(levels) for own in cells], ignore_index=True)
    if len({own.dtype for own in cells}) > 1:
        cells = [own.astype(object).map(str).astype(object).where(own.notna()) for own in cells]
    return pd.concat(cells, ignore_index=True)


def _with_columns(whole: Dataset, added: pd.DataFrame, sheet: Path | None) -> Dataset:
    own = Lookup([*(whole.names or ()), *whole.carried])
    if twice := [name for name in added if own.get(name) is not None and (name != FILE or FILE not in whole.carried)]:
        source = f"{sheet} would add" if twice[0] != FILE else "their names would go in"
        raise ValueError(
            f"The files have a column {own.names[own.find(twice[0])]!r} already, which {source}. Rename it."
        )
    renamed = (
        {FILE: made_unique([FILE, *whole.carried])[1 + list(whole.carried).index(FILE)]} if FILE in own.names else {}
    )
    return replace(
        whole,
        carried=pd.concat([whole.carried.rename(columns=renamed), added.reset_index(drop=True)], axis=1),
        words=whole.words and [renamed.get(name, name) for name in whole.words],
        notes=whole.notes + [f"The files' own column {FILE!r} is called {name!r} here." for name in renamed.values()],
    )
