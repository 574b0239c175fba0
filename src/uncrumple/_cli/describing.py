"""What a file holds, beside features that tell a person nothing, to describe its groups by."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import keep_columns, keep_rows
from uncrumple._cli.notes import say
from uncrumple._cli.records import holds_categories
from uncrumple._data.columns import SENTENCE_WORDS
from uncrumple._data.headings import is_identifier
from uncrumple._data.names import Lookup
from uncrumple._io.bookkeeping import is_coordinate
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable

_JUDGED_ROWS = 200


class Describing(NamedTuple):
    """`describe_by` and `feature_names`, for the usable rows."""

    table: Any
    names: list[str] | None

    @property
    def sources(self) -> list[str]:
        """The file's columns that it draws on."""
        return self.names or [self.table.name]


def describing_columns(dataset: Dataset, usable: Usable, wanted: str | None) -> Describing | None:
    """The texts of the column that is `wanted`. With none: genes, other measurements or texts, where they say more."""
    rows = usable.input_rows(np.arange(usable.points.shape[0]))
    if wanted is None and dataset.records is None:
        if genes := _genes(dataset):
            table, names = genes
            return Describing(table if usable.kept is None else keep_rows(table, usable.kept), names)
        wanted = _free_text(dataset) if _are_only_numbered(dataset.names) else None
        if (
            not wanted
            and dataset.names
            and all(map(is_coordinate, dataset.names))
            and (beside := _measurements(dataset))
        ):
            return Describing(pd.DataFrame(beside).iloc[rows], list(beside))
    return None if wanted is None else Describing(dataset.named(wanted).iloc[rows].astype(object), None)


def text_column(dataset: Dataset, flag: str | None) -> str | None:
    """The column of --describe-by, as the file spells it."""
    if flag is None:
        return None
    names = list(dataset.carried)
    if flag in (dataset.names or ()) or not names:
        raise ValueError(f"--describe-by takes a column of texts, and the input has none named {flag!r}.")
    name = names[Lookup(names).find(flag)]
    if name in dataset.excluded:
        raise ValueError(f"--exclude names {name!r}, so its words cannot name the groups.")
    if (cells := dataset.typed(name)).dtype.kind != "O" or cells.isna().all():
        raise ValueError(f"--describe-by takes a column of texts, and {name!r} holds none.")
    return name


def _are_only_numbered(names: list[str] | None) -> bool:
    """As an embedding's columns are: dim0, dim1 and so on."""
    return names is None or len({name.rstrip("]").rstrip("0123456789") for name in names}) == 1 < len(names)


def _free_text(dataset: Dataset) -> str | None:
    """The column with the most words, if it holds sentences."""
    some = dataset.carried.iloc[sample_rows(len(dataset.carried), _JUDGED_ROWS)]
    lengths = {
        str(name): float(cells.astype(str).str.split().str.len().median())
        for name, cells in some.items()
        if cells.dtype.kind == "O"
        and _may_describe(dataset, str(name))
        and cells.astype(str).nunique() > len(cells) / 2
    }
    return max((name for name in lengths if lengths[name] >= SENTENCE_WORDS), key=lengths.__getitem__, default=None)


def _may_describe(dataset: Dataset, name: str) -> bool:
    """A column that a flag names, such as that of --color, is what the groups are to be checked against."""
    return not (name in dataset.excluded or name in dataset.labels or is_coordinate(name) or is_identifier(name))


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
    columns = {name: dataset.typed(name) for name in dataset.carried if _may_describe(dataset, name)}
    return {
        name: cells for name, cells in columns.items() if cells.dtype.kind in "fiu" or holds_categories(dataset, name)
    }
