"""Reading several files as one `Dataset`, in which each row carries its file's name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uncrumple._data.names import Lookup, UnknownColumn, listing, made_unique
from uncrumple._io.content import STANDARD_INPUT
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.joining import joined
from uncrumple._io.reading import read
from uncrumple._io.sample_sheet import sample_columns

FILE = "file"


def read_files(paths: Sequence[Path], request: Request, sheet: Path | None = None) -> Dataset:
    """With the columns of a `sheet` that has a row for each file. One file alone gets `FILE` if a label names it."""
    if len(paths) == 1 and sheet is None:
        try:
            return read(paths[0], request)
        except ValueError as error:
            if unknown_column(error) != FILE or paths[0] == STANDARD_INPUT:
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
    whole = joined(dict(zip(names, parts, strict=True)))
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


def unknown_column(error: ValueError) -> str | None:
    return error.__cause__.wanted if isinstance(error.__cause__, UnknownColumn) else None


def _read_with_what_it_has(path: Path, request: Request) -> tuple[Dataset, dict[str, ValueError]]:
    """A label or an excluded column need not be in every file. Those that this one lacks come with their errors."""
    absent: dict[str, ValueError] = {}
    while True:
        try:
            return read(path, request), absent
        except ValueError as error:
            name = unknown_column(error)
            exclude = request.exclude if name in request.exclude else Lookup([]).split(request.exclude)
            if name is None or name not in (*exclude, *request.labels):
                raise
            absent[name] = error
            exclude, labels = (tuple(own for own in listed if own != name) for listed in (exclude, request.labels))
            request = replace(request, exclude=exclude, labels=labels)


def _with_columns(whole: Dataset, added: pd.DataFrame, sheet: Path | None) -> Dataset:
    """A carried column of the files' own gives way to `FILE`. Any other clash of names is refused."""
    clashes = Lookup(list(whole.carried)).present([FILE])
    renamed = {name: made_unique([*whole.carried, name])[-1] for name in clashes}
    carried = whole.carried.rename(columns=renamed)
    if twice := Lookup([*(whole.names or ()), *carried]).present(added):
        source = "their names would go in" if Lookup([FILE]).present(twice[:1]) else f"{sheet} would add"
        raise ValueError(f"The files have a column {twice[0]!r} already, which {source}. Rename it.")
    return replace(
        whole,
        carried=pd.concat([carried, added.reset_index(drop=True)], axis=1),
        words=whole.words and [renamed.get(name, name) for name in whole.words],
        notes=whole.notes + [f"The files' own column {old!r} is called {new!r} here." for old, new in renamed.items()],
    )
