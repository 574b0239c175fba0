"""Columns that a command works out and writes beside the map: groups, moves, transferred labels and loops' angles."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import uncrumple
from uncrumple._arrays.threads import thread_count
from uncrumple._cli.notes import note, note_written, say
from uncrumple._cli.results import Mapped
from uncrumple._cli.steps import as_input, default_output
from uncrumple._data.matching import columns_of
from uncrumple._data.names import Lookup, counted
from uncrumple._io import writing
from uncrumple._io.content import format_of
from uncrumple._io.dataset import Dataset
from uncrumple._io.maps import check_is_map_of, read_map
from uncrumple._io.missing import Usable
from uncrumple._structure.groups import Group, all_levels, groups_of, listed_columns, neighbor_graph, searchable_rows

COLUMN = "uncrumple_group"  # a plain "group" would replace the many columns of that name
TABLE_FORMATS = (".csv", ".tsv", ".parquet")

# A table with any other column has been worked on.
_HEADERS = {
    "groups": "name,size,separate,columns,parent,parts,typical",
    "regions": 'name,size,change,more_in,ratio,q_value(,in_[^,]*|,"in_.*"){2},columns,typical',
}
_ROUNDING = 0.01  # of the map's width: a spreadsheet may have kept only a few digits
_UNSURE = 0.5  # a confidence below which the other labels together are likelier


def default_table(output: Path, source: Path, kind: str) -> Path:
    """Beside the map. The user did not name it, so it replaces only the table that went with the map it replaces."""
    named = source if output == writing.STANDARD_OUTPUT else output
    path = Path(f"{kind}.csv") if named == writing.STANDARD_OUTPUT else default_output(named, f"{kind}.csv")
    path = output.parent / path
    if output.is_file() and path.is_file():
        with path.open(errors="replace") as file:
            if re.fullmatch(_HEADERS[kind], file.readline().strip()):
                return path
    return writing.unused(path, flag=f"--{kind}-table")


def found_groups(mapped: Mapped, level: int, seed: int) -> list[Group]:
    """By the distances that the map set out to keep, as the verdict finds them."""
    say("Finding groups ...")
    rows = searchable_rows(mapped.data)
    if len(rows) < len(mapped.data):
        note(f"The memory holds the graph of {len(rows):,} rows, so only a seeded sample of them gets a group.")
    n_threads = thread_count(mapped.model.n_jobs)
    graph = neighbor_graph(mapped.data, rows, seed, n_threads)
    levels = all_levels(groups_of(graph, rows, mapped.own_columns, seed, n_threads))
    level = min(max(level, min(levels)), max(levels))
    groups = levels[level]
    n_separate = sum(group.separate for group in groups)
    note(
        f"Found {counted(len(groups), 'group')}. A real gap parts {n_separate or 'none'} of them from all the others."
        if len(groups) > 1
        else "The data shows no groups: all rows are one."
    )
    for other in (at for at in (level - 1, level + 1) if at in levels):
        say(f"--group-level {other} would give {counted(len(levels[other]), 'group')}.")
    return groups


def each_rows_group(mapped: Mapped) -> pd.DataFrame:
    return by_input_row({COLUMN: mapped.group_of_each_row()}, mapped.usable)


def each_rows_move(mapped: Mapped) -> pd.DataFrame:
    return by_input_row({"uncrumple_moved": mapped.model.alignment_.distances}, mapped.usable)


def by_input_row(columns: dict[str, Any], usable: Usable) -> pd.DataFrame:
    """`columns`, which have a value for each usable row, under those rows' numbers in the input."""
    frame = pd.DataFrame(columns)
    return frame.set_axis(usable.input_rows(np.arange(len(frame))))


def save_table(path: Path, mapped: Mapped) -> None:
    table = pd.DataFrame(
        {
            "name": group.name,
            "size": len(group.rows),
            "separate": group.separate,
            "columns": listed_columns(group),
            "parent": group.parent.name if group.parent else "",
            "parts": len(group.parts),
        }
        for group in mapped.groups or ()
    )
    write_frame(path, table.assign(typical=typical_examples(mapped, mapped.groups or ())))


def typical_examples(mapped: Mapped, groups: Sequence[Any]) -> list[str]:
    """For each group or region, the texts or the names of its typical rows."""
    texts = mapped.own_columns.texts
    examples = mapped.row_names().to_numpy() if texts is None else texts
    return [" | ".join(" ".join(examples[row].split()) for row in group.typical_rows) for group in groups]


def write_frame(path: Path, table: pd.DataFrame) -> None:
    writing.write_table(path, [np.empty((len(table), 0))], len(table), [], table)
    note_written(path)


def check_room(output: Path, flag: str) -> None:
    if format_of(output) == ".npy":
        raise ValueError(f"{flag} adds columns, and an .npy file holds only the map. Write a .csv, .parquet or .h5ad.")


def training_labels(path: Path, column: str, model: Any) -> pd.Series:
    """A column of the map that `embed` wrote, or of its input, for the rows that the model was fitted to."""
    if not hasattr(model, "transfer_labels"):
        raise ValueError("A model of the method mrtg cannot transfer labels.")
    file = read_map(path, label=column)
    name = list(file.carried)[Lookup(list(file.carried)).find(column)]
    fitted = model.embedding_
    is_fitted = np.isfinite(file.embedding).all(axis=1) | (len(file.embedding) == len(fitted))
    if is_fitted.sum() != len(fitted):
        raise ValueError(
            f"The model was fitted to {len(fitted):,} rows, and {path} has {is_fitted.sum():,}. "
            "Give the map that `embed` wrote with the model."
        )
    places = file.embedding[is_fitted]
    if file.left_out:
        check_is_map_of(path, places, fitted, _ROUNDING)
    typed = Dataset(points=file.embedding, carried=file.carried).typed(name)
    is_whole = typed.dtype.kind == "f" and (typed.dropna() % 1 == 0).all()  # and floats only for their gaps
    return (typed.astype("Int64") if is_whole else typed).astype(object).where(typed.notna())[is_fitted].rename(name)


def transferred_labels(model: Any, usable: Usable, labels: pd.Series, arguments: dict[str, Any]) -> pd.DataFrame:
    say("Transferring labels ...")
    found, confidence = model.transfer_labels(
        as_input(usable.points, columns_of(model)), labels.to_numpy(), **arguments
    )
    note(f"The confidence is below {_UNSURE} for {np.sum(confidence < _UNSURE):,} of {counted(len(found), 'row')}.")
    columns = {f"{labels.name}_predicted": pd.Series(found, dtype=object), f"{labels.name}_confidence": confidence}
    return by_input_row(columns, usable)


def loop_angles(mapped: Mapped, seed: int) -> pd.DataFrame:
    say("Finding loops ...")
    rows, data = mapped.searched()
    loops = uncrumple.find_loops(data, random_state=seed)
    angles = {f"angle{at}": loop.angles for at, loop in enumerate(loops)}
    note(
        f"Found {counted(len(loops), 'loop')}. Each row's place round {'it' if len(loops) == 1 else 'them'} "
        f"is in {', '.join(angles)}, in radians."
        if loops
        else "The data has no clear loop, so there are no angles to write."
    )
    return pd.DataFrame(angles, index=mapped.usable.input_rows(rows))
