"""Reading a map back, ours or anyone's, and pairing its rows with the data's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._arrays.sources import dense_if_loadable, in_memory
from uncrumple._data.annotated import MAP_KEY
from uncrumple._data.names import Lookup
from uncrumple._io.content import format_of
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable
from uncrumple._io.reading import read

_COORDINATE = re.compile(r"uncrumple\d+", re.IGNORECASE)


@dataclass(frozen=True)
class MapFile:
    embedding: np.ndarray
    carried: pd.DataFrame
    left_out: tuple[str, ...]  # Columns that `embed` carried, and so did not embed.


def read_map(path: Path, *, columns: tuple[str, ...] = (), key: str | None = None, label: str | None = None) -> MapFile:
    is_anndata = format_of(path) == ".h5ad"
    request = Request(
        columns=columns,
        preferred=_COORDINATE,
        known_labels=() if label is None else (label,),
        use_rep=(key or MAP_KEY) if is_anndata else None,
        totals="keep",
        key=None if is_anndata else key,
    )
    dataset = read(path, request)
    if label is not None and (at := Lookup(list(dataset.carried)).get(label)) is not None:
        name = dataset.carried.columns[at]
        if dataset.carried[name].dtype.kind == "O":  # As categories, labels such as 1.10 stay as they are spelt.
            dataset.carried[name] = dataset.named(name).astype("category")
    is_ours = request.use_rep == MAP_KEY or (not columns and _COORDINATE.fullmatch(dataset.feature_name(0)))
    return MapFile(
        dense_if_loadable(in_memory(dataset.points)), dataset.carried, tuple(dataset.carried) if is_ours else ()
    )


def paired(dataset: Dataset, usable: Usable, map_file: MapFile) -> tuple[Usable, np.ndarray]:
    """The rows that have both features and a place on the map."""
    n_rows = dataset.points.shape[0]
    if len(map_file.embedding) != n_rows:
        raise ValueError(
            f"The input has {n_rows:,} rows and the map has {len(map_file.embedding):,}. They must pair up."
        )
    check_order(dataset.carried, map_file.carried)
    kept = np.ones(n_rows, bool) if usable.kept is None else usable.kept
    placed = np.isfinite(map_file.embedding).all(axis=1)
    if placed[kept].all():
        return Usable(usable.points, usable.kept), map_file.embedding[kept]
    note = f"Leaving out {(kept & ~placed).sum():,} rows that have no place on the map."
    return replace(usable.only(placed[kept]), note=note), map_file.embedding[kept & placed]


def check_order(data: pd.DataFrame, mapped: pd.DataFrame) -> None:
    for name in data.columns.intersection(mapped.columns):
        here, there = (frame[name].astype(str).to_numpy() for frame in (data, mapped))
        if (here != there).any() and sorted(here) == sorted(there):
            raise ValueError(f"The input and the map have their rows in different orders, to judge by {name!r}.")


def check_is_map_of(path: Path, embedding: np.ndarray, fitted: np.ndarray, tolerance: float) -> None:
    """Refuse a file's `embedding` unless it is the `fitted` one, to a `tolerance` that is a share of its width."""
    if embedding.shape != fitted.shape or abs(embedding - fitted).max() > tolerance * np.ptp(fitted):
        raise ValueError(f"{path} is not this model's map, or its rows were put in another order.")
