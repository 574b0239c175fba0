"""The columns by which a file's groups and selections are described, where those are not the mapped ones."""

from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.sources import keep_columns, keep_rows
from uncrumple._cli.notes import say
from uncrumple._cli.records import holds_categories
from uncrumple._data.headings import is_identifier
from uncrumple._io.bookkeeping import is_coordinate
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.names import Lookup


def describing_columns(dataset: Dataset, usable: Usable) -> tuple[Any, list[str]] | None:
    """A table of the usable rows and its names: what a file holds beside its components."""
    rows = usable.input_rows(np.arange(usable.points.shape[0]))
    if dataset.records is not None:
        return None
    if genes := _genes(dataset):
        table, names = genes
        return table if usable.kept is None else keep_rows(table, usable.kept), names
    if dataset.names and all(map(is_coordinate, dataset.names)) and (beside := _measurements(dataset)):
        return pd.DataFrame(beside).iloc[rows], list(beside)
    return None


def _genes(dataset: Dataset) -> tuple[Any, list[str]] | None:
    if dataset.read_genes is None:
        return None
    try:
        table, names = dataset.read_genes()
    except ValueError as error:  # The map did not need them.
        say(f"The genes cannot name the groups: {error}")
        return None
    hidden = set(Lookup(names).present(dataset.excluded))
    shown = [at for at, name in enumerate(names) if name not in hidden]
    return table if len(shown) == len(names) else keep_columns(table, shown), [names[at] for at in shown]


def _measurements(dataset: Dataset) -> dict[str, pd.Series]:
    names = (name for name in dataset.carried if not (name in dataset.excluded or is_coordinate(name)))
    columns = {name: dataset.typed(name) for name in names if not is_identifier(name)}
    return {
        name: cells for name, cells in columns.items() if cells.dtype.kind in "fiu" or holds_categories(dataset, name)
    }
