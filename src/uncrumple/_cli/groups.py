"""`embed --groups`: each row's group, and a table of the groups."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import uncrumple
from uncrumple._cli.notes import note, note_written, say
from uncrumple._cli.results import Mapped
from uncrumple._cli.steps import default_output
from uncrumple._io import writing
from uncrumple._io.names import counted

if TYPE_CHECKING:
    from uncrumple import Group

COLUMN = "uncrumple_group"  # a plain "group" would replace the many columns of that name
TABLE_FORMATS = (".csv", ".tsv", ".parquet")


def default_table(output: Path, source: Path) -> Path:
    """Beside the map. The user did not name it, so it may replace nothing."""
    named = source if output == writing.STANDARD_OUTPUT else output
    path = Path("groups.csv") if named == writing.STANDARD_OUTPUT else default_output(named, "groups.csv")
    return writing.unused(output.parent / path, flag="--groups-table")


def found_groups(mapped: Mapped, seed: int) -> list["Group"]:
    """By the distances that the map set out to keep, as the verdict finds them."""
    say("Finding groups ...")
    rows, data = mapped.searched()
    own = mapped.own_columns
    table = own.take(rows) if own.normalization or len(rows) < own.table.shape[0] else own.table
    found = uncrumple.find_groups(
        data, describe_by=table, feature_names=own.names, random_state=seed, n_jobs=mapped.model.n_jobs
    )
    groups = [replace(group, rows=rows[group.rows]) for group in found]
    n_separate = sum(group.separate for group in groups)
    note(
        f"Found {counted(len(groups), 'group')}. A real gap parts {n_separate or 'none'} of them from all the others."
        if len(groups) > 1
        else "The data shows no groups: all rows are one."
    )
    return groups


def each_rows_group(mapped: Mapped) -> pd.DataFrame:
    names = mapped.group_of_each_row()
    return pd.DataFrame({COLUMN: names}, index=mapped.usable.input_rows(np.arange(len(names))))


def save_table(path: Path, groups: list["Group"]) -> None:
    table = pd.DataFrame(
        [(group.name, len(group.rows), group.separate, _columns(group)) for group in groups],
        columns=["name", "size", "separate", "columns"],
    )
    writing.write_table(path, [np.empty((len(table), 0))], len(table), [], table)
    note_written(path)


def _columns(group: "Group") -> str:
    """Such as "CD79A (+3.1); contract: monthly (+0.9)"."""
    return "; ".join(
        f"{column}{'' if value is None else f': {value}'} ({effect:+.1f})"
        for column, value, effect in zip(group.columns, group.values, group.effects, strict=True)
    )
