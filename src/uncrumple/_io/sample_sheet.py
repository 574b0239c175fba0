"""The table of --samples: a row for each file, with what is known of it."""

from collections.abc import Sequence
from pathlib import Path, PurePath, PureWindowsPath

import pandas as pd

from uncrumple._data.names import listing
from uncrumple._io.content import is_packed
from uncrumple._io.dataset import Request
from uncrumple._io.reading import read


def sample_columns(sheet: Path, paths: Sequence[Path], names: Sequence[str]) -> pd.DataFrame:
    """A row for each of the files at `paths`. The sheet may name them with or without their folders and suffixes."""
    # Like a list of edges, it needs no column of numbers.
    table = read(sheet, Request(exclude=("*",), distances=True, totals="keep"))
    columns = {name: table.named(name) for name in table.carried}
    matches = {name: [_rows_naming(path, cells) for path in paths] for name, cells in columns.items()}
    key = max(matches, key=lambda name: (sum(map(bool, matches[name])), sum(len(rows) == 1 for rows in matches[name])))
    if absent := [name for name, rows in zip(names, matches[key], strict=True) if not rows]:
        raise ValueError(f"{sheet} has no row for {listing(absent)}. One of its columns must hold the files' names.")
    if repeated := [name for name, rows in zip(names, matches[key], strict=True) if len(rows) > 1]:
        raise ValueError(f"{sheet} has several rows for {listing(repeated)} in its column {key!r}.")
    return pd.DataFrame(columns).iloc[[rows[0] for rows in matches[key]]].reset_index(drop=True)


def _rows_naming(path: Path, cells: pd.Series) -> list[int]:
    """Those that spell the most of its path. A folder's name stands for a file in it, such as Cell Ranger's."""
    whole = PurePath(str(path.absolute()).casefold())
    stem = (whole.with_suffix("") if is_packed(whole) else whole).with_suffix("")
    spelt = [PureWindowsPath(str(cell).casefold()).parts for cell in cells]  # which takes either kind of slash
    for own in (whole, stem, *whole.parents[:2]):
        shared = [_shared_ending(parts, own.parts) for parts in spelt]
        if most := max(shared):
            return [at for at, count in enumerate(shared) if count == most]
    return []


def _shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(one[-count:] == other[-count:] for count in range(1, len(one) + 1))
