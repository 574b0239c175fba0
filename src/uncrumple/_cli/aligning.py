"""--align-to: pairing the rows of an earlier map with the input's, by name, and writing how far they moved."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._cli.notes import say
from uncrumple._data.names import Lookup, counted, listing
from uncrumple._io.dataset import Dataset, names_rows
from uncrumple._io.maps import MapFile, check_order
from uncrumple._io.missing import Usable

COLUMN = "uncrumple_moved"


def earlier_places(path: Path, file: MapFile, dataset: Dataset, usable: Usable) -> np.ndarray:
    """(n, d) for the usable rows, with NaN for those that the map `file` lacks."""
    own, theirs = _names(dataset), _names(Dataset(points=None, carried=file.carried))
    n_rows, n_mapped = dataset.points.shape[0], len(file.embedding)
    if own and theirs:
        name, found = _best_match(own, theirs)
        if (found < 0).all():
            ours, its = (
                f"{name!r} ({listing(names[name][:3])})" for names in (own, theirs) for name in list(names)[:1]
            )
            raise ValueError(
                f"The input names its rows by {ours}, and {path} by {its}, and no name is in both. "
                "Names that are numbers must have the same heading in both files."
            )
        say(f"Matched {np.sum(found >= 0):,} of the {counted(n_rows, 'row')} with those of {path}, by {name!r}.")
    elif n_rows == n_mapped:
        check_order(dataset.carried, file.carried)
        found = np.arange(n_rows)
        unnamed = "The input" if theirs else path
        say(f"{unnamed} has no column of names that all differ, so rows are matched by position.")
    else:
        raise ValueError(
            f"The input has {n_rows:,} rows and {path} has {n_mapped:,}. "
            "To pair them, both need a column of names that all differ."
        )
    places = np.where(found[:, None] >= 0, file.embedding[found], np.nan)
    return places if usable.kept is None else places[usable.kept]


def each_rows_move(model: Any, usable: Usable) -> pd.DataFrame:
    distances = model.alignment_.distances
    return pd.DataFrame({COLUMN: distances}, index=usable.input_rows(np.arange(len(distances))))


def _names(dataset: Dataset) -> dict[str, pd.Index]:
    """The columns that could name the rows. Those that only count them come last, as a subset may be counted afresh."""
    columns = {
        name: pd.Index(dataset.named(name).astype(str)) for name in dataset.carried if names_rows(dataset.carried[name])
    }
    columns = {name: names for name, names in columns.items() if names.is_unique}
    return dict(sorted(columns.items(), key=lambda item: _are_numbers(item[1])))


def _best_match(own: dict[str, pd.Index], theirs: dict[str, pd.Index]) -> tuple[str, np.ndarray]:
    """The first column of `own` that shares names with one of `theirs`, and each name's position there, or -1."""
    headings = Lookup(list(theirs))
    for name, names in own.items():
        others = [
            other for at, other in enumerate(theirs.values()) if at == headings.get(name) or not _are_numbers(names)
        ]
        found = max((other.get_indexer(names) for other in others), key=lambda found: np.sum(found >= 0), default=None)
        if found is not None and (found >= 0).any():
            return name, found
    return name, np.full(len(names), -1)


def _are_numbers(names: pd.Index) -> bool:
    return bool(names.str.fullmatch(r"\d+").all())
