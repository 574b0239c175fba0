"""The `Dataset`s of several files, one below another, with their columns matched by name."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from uncrumple._arrays.sources import concatenated, keep_columns
from uncrumple._data.names import Lookup, listing
from uncrumple._io.dataset import Dataset


def joined(parts: dict[str, Dataset]) -> Dataset:
    """By the files' names. Every file must have every feature, but may lack a carried column."""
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
    lines += [f"{file} has no column {name!r}, so its rows are blank there." for name, file in lacking.items()]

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
        notes=lines,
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
        absent = [name for name, at in zip(first.names, found, strict=True) if at is None]
        extra = [part.names[at] for at in sorted(set(range(len(part.names))) - set(found))]
        _refuse_unmatched(absent, first_file, file, part)
        _refuse_unmatched(extra, file, first_file, first)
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
