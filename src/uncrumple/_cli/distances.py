"""Files for --metric precomputed: a square matrix of distances, or a list of a graph's edges."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.sources import in_memory
from uncrumple._cli.notes import note
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable
from uncrumple._io.names import Lookup, counted, listing
from uncrumple._io.reading import read

_STRENGTH = re.compile(r"weight|simil|score|strength|count|affinity|corr", re.IGNORECASE)


def read_distances(path: Path, request: Request) -> Dataset:
    """The distances among the rows or, for a fitted model, from each new row to the fitted ones."""
    dataset = read(path, replace(request, distances=True, totals="keep", model_columns=(), fitted_model=None))
    try:
        if dataset.points.shape[1] > 1 or dataset.positions is None:
            return _to_fitted(dataset, request) if request.fitted_model else _square(dataset)
        return _graph(dataset, request)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def linked_rows(dataset: Dataset) -> Usable:
    """The rows that can be placed: a new point of a graph needs an edge to a fitted one."""
    points = dataset.points
    if not sparse.issparse(points) or (kept := np.diff(points.indptr) > 0).all():
        return Usable(points)
    if not kept.any():
        raise ValueError("No edge joins a new point to one that the model was fitted to.")
    note(f"With no edge to a fitted point, {counted((~kept).sum(), 'row')} will have no coordinates.")
    return Usable(points[kept], kept)


def _square(dataset: Dataset) -> Dataset:
    n_rows, width = dataset.points.shape
    if n_rows != width:
        raise ValueError(
            f"--metric precomputed needs a square matrix of distances, and this has {counted(n_rows, 'row')} and "
            f"{counted(width, 'column')} of numbers. If it lists edges, name their lengths with --columns."
        )
    points, names = in_memory(dataset.points), dataset.names
    rows = _names(dataset.carried.iloc[:, 0]).tolist() if dataset.carried.shape[1] else []
    if names and sorted(names) == sorted(rows):
        points, names = points[:, pd.Index(names).get_indexer(rows)], rows
    names = names or (rows if len(set(rows)) == n_rows else None)
    return replace(dataset, points=points, names=names, positions=None, described="the distances between them")


def _to_fitted(dataset: Dataset, request: Request) -> Dataset:
    points = in_memory(dataset.points)
    if dataset.names and request.model_columns:
        points = points[:, Lookup(dataset.names).find_for_model(request.model_columns)]
    names = dataset.names and (list(request.model_columns) or dataset.names)
    return replace(dataset, points=points, names=names, positions=None, described="their distances to the fitted rows")


def _ends(dataset: Dataset) -> pd.DataFrame:
    ends = dataset.carried.drop(columns=list(dataset.excluded), errors="ignore")
    return ends.drop(columns="index", errors="ignore").iloc[:, :2]


def _names(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip().str.normalize("NFC").where(column.notna(), "")


def _graph(dataset: Dataset, request: Request) -> Dataset:
    ends = _ends(dataset)
    if ends.shape[1] < 2:
        raise ValueError("--metric precomputed needs a square matrix, or two columns of names that list the edges.")
    if dataset.labels:
        raise ValueError(f"Its rows are edges, so the column {dataset.labels[0]!r} says nothing about a point.")
    if dataset.names and _STRENGTH.search(name := dataset.names[0]) and not request.columns:
        raise ValueError(
            f"The column {name!r} may grow as two points get closer, which a length does not. "
            f"Add --exclude {name!r} to give all edges one length, or --columns {name!r} if it does hold lengths."
        )
    pairs = np.column_stack([_names(column) for _, column in ends.items()])
    lengths = in_memory(dataset.points)[:, 0] if dataset.points.shape[1] else np.ones(len(pairs))
    if (is_bad := (pairs == "").any(axis=1) | ~(np.isfinite(lengths) & (lengths >= 0))).any():
        raise ValueError(f"Data row {is_bad.argmax() + 1:,} lacks a name, or has a length that is missing or negative.")

    nodes = pd.Index(pd.unique(pairs.ravel()))
    targets = pd.Index(request.model_columns) if request.fitted_model else nodes
    if not len(targets):
        raise ValueError("The model has no names for its rows, so edges cannot be matched to them.")
    both_ways = pd.DataFrame(np.vstack([pairs, pairs[:, ::-1]]), columns=["start", "end"])
    edges = both_ways.assign(length=np.tile(lengths, 2)).query("start != end")
    edges = edges[edges["end"].isin(targets)].groupby(["start", "end"], sort=False, as_index=False).min()
    if request.fitted_model:
        nodes = nodes.difference(targets, sort=False)
        edges = edges[edges["start"].isin(nodes)]
        if not len(nodes):
            raise ValueError("All its names are on the map already, so there is no new point to place.")
    places = nodes.get_indexer(edges["start"]), targets.get_indexer(edges["end"])
    notes = [*dataset.notes, f"The edges join the names in the columns {listing(ends)}."]
    return Dataset(
        points=sparse.csr_array((edges["length"].to_numpy(float), places), (len(nodes), len(targets))),
        names=list(targets),
        carried=pd.DataFrame({"name": nodes}),
        notes=notes,
        described=f"{counted(len(pairs), 'edge')} {'with lengths' if dataset.points.shape[1] else 'of one length'}",
    )
