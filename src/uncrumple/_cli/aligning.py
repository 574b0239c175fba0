"""--align-to: pairing the rows of an earlier map with the input's, by name."""

from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._cli.notes import say
from uncrumple._data.names import Lookup, counted, listing
from uncrumple._io.dataset import Dataset, names_rows
from uncrumple._io.maps import MapFile, check_order
from uncrumple._io.missing import Usable


def earlier_places(path: Path, file: MapFile, dataset: Dataset, usable: Usable, n_components: int) -> np.ndarray:
    """(n, d) for the usable rows, with NaN for those that the map `file` lacks."""
    if (width := file.embedding.shape[1]) != n_components:
        raise ValueError(
            f"{path} has {counted(width, 'column')} of numbers, and the new map is to have {n_components}. "
            "Name the coordinates with --map-columns, or change --n-components."
        )
    found = _paired(path, file, dataset)
    rows = np.flatnonzero(found >= 0)
    if (found[rows] == rows).all():  # by position, or by numbers that may only count the rows
        check_order(dataset.carried[: rows[-1] + 1], file.carried[: rows[-1] + 1])
    places = np.where(found[:, None] >= 0, file.embedding[found], np.nan)
    return places if usable.kept is None else places[usable.kept]


def _paired(path: Path, file: MapFile, dataset: Dataset) -> np.ndarray:
    """Each input row's position in the map `file`, or -1."""
    own, theirs = _names(dataset), _names(Dataset(points=None, carried=file.carried))
    n_rows, n_mapped = dataset.points.shape[0], len(file.embedding)
    if not (own and theirs):
        unnamed, columns = ("The input", dataset.carried) if theirs else (path, file.carried)
        if repeating := [name for name in own | theirs if Lookup(list(columns)).get(name) is not None]:
            raise ValueError(f"{unnamed} has a name in {repeating[0]!r} twice, so its rows cannot be paired by it.")
        if n_rows != n_mapped:
            raise ValueError(
                f"The input has {n_rows:,} rows and {path} has {n_mapped:,}. "
                "To pair them, both need a column of names that all differ."
            )
        say(f"{unnamed} has no column of names that all differ, so rows are matched by position.")
        return np.arange(n_rows)
    if not (match := _best_match(own, theirs)):
        ours, its = (f"{name!r} ({listing(names[name][:3])})" for names in (own, theirs) for name in list(names)[:1])
        raise ValueError(
            f"The input names its rows by {ours}, and {path} by {its}, and no name is in both. "
            "Names that are numbers must have the same heading in both files."
        )
    name, found = match
    say(f"Matched {np.sum(found >= 0):,} of the {counted(n_rows, 'row')} with those of {path}, by {name!r}.")
    return found


def _names(dataset: Dataset) -> dict[str, pd.Index]:
    """The columns that could name the rows."""
    names = [name for name, column in dataset.carried.items() if names_rows(column)]
    columns = {name: pd.Index(dataset.named(name).astype(str)) for name in names}
    return {name: column for name, column in columns.items() if column.is_unique}


def _best_match(own: dict[str, pd.Index], theirs: dict[str, pd.Index]) -> tuple[str, np.ndarray] | None:
    """The column of `own` that shares the most names with one of `theirs`, and each name's position there, or -1.

    Words go before numbers, and numbers that pair the rows as they stand go last: each file may count its rows afresh.
    """
    headings, matches = Lookup(list(theirs)), {}
    for name, names in own.items():
        are_words = not names.str.fullmatch(r"\d+").all()
        for at, other in enumerate(theirs.values()):
            found = other.get_indexer(names)
            rows = np.flatnonzero(found >= 0)
            if len(rows) and (are_words or at == headings.get(name)):
                matches[are_words, are_words or (found[rows] != rows).any(), len(rows)] = name, found
    return matches[max(matches)] if matches else None
