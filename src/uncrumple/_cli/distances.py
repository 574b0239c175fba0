"""Files for --metric precomputed: a square matrix of distances, or a list of a graph's edges."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.sources import in_memory
from uncrumple._cli.notes import note
from uncrumple._data.headings import is_identifier, plain_words
from uncrumple._data.names import Lookup, counted, listing
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import Usable
from uncrumple._io.numerals import mostly_numeric, to_numbers
from uncrumple._io.reading import read
from uncrumple._neighbors.precomputed import rounding

_STRENGTH = re.compile(r"weight|simil|score|strength|count|affinity|corr", re.IGNORECASE)
_END = re.compile(
    r"(from|to|source|target|src|dst|origin|destination|parent|child|head|tail|start|end)( (id|node|name))?|"
    r"(node|vertex) ?[12ab]"
)
_SHARED = 0.25  # of their names, for two columns to be the ends. Identifiers and kinds share fewer with either end
_MOST_KINDS = 10


def read_distances(path: Path, request: Request) -> Dataset:
    """The distances among the rows or, for a fitted model, from each new row to the fitted ones."""
    dataset = read(path, replace(request, distances=True, totals="keep", model_columns=(), fitted_model=None))
    try:
        if dataset.points.shape[1] > 1 or dataset.positions is None:
            return _to_fitted(dataset, request) if request.fitted_model else _square(dataset, path)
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


def _square(dataset: Dataset, path: Path) -> Dataset:
    n_rows, width = dataset.points.shape
    if n_rows != width:
        raise ValueError(
            f"--metric precomputed needs a square matrix of distances, and this has {counted(n_rows, 'row')} and "
            f"{counted(width, 'column')} of numbers. If it lists edges, name their lengths with --columns."
        )
    points, names = in_memory(dataset.points), dataset.names
    for half in () if sparse.issparse(points) else (points, points.T):
        if not np.nan_to_num(half[0]).any() and not np.nan_to_num(np.triu(half)).any():  # it was left empty
            points = np.tril(half, -1) + np.tril(half, -1).T
    if not dataset.carried.shape[1] and (listed := Path(f"{path}.id")).is_file():  # PLINK's
        ids = pd.read_csv(listed, sep=r"\s+", header=None, dtype=str, comment="#", na_filter=False)
        if len(ids) != n_rows:
            raise ValueError(f"It has {n_rows:,} rows, and {listed.name} names {len(ids):,}.")
        dataset = replace(dataset, carried=pd.DataFrame({"name": ids.iloc[:, -1]}))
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


def _ends(columns: pd.DataFrame) -> list[str]:
    """The two `columns` that name an edge's ends: by their headings, or else by the names that they share."""
    if columns.shape[1] < 2:
        raise ValueError("--metric precomputed needs a square matrix, or two columns of names that list the edges.")
    headed = [name for name in columns if _END.fullmatch(plain_words(name))]
    if columns.shape[1] == 2 or len(headed) == 2:
        return headed if len(headed) == 2 else list(columns)
    names = {name: set(column.unique().astype(str)) for name, column in columns.items()}
    pairs = [[a, b] for a, b in combinations(names, 2) if len(names[a] & names[b]) > _SHARED * len(names[a] | names[b])]
    first, second, *others = columns
    # Edges between two kinds of point share no name. Then the first two must be neither an identifier nor a kind.
    is_plain = not pairs and len(others) == 1 and mostly_numeric(columns[others[0]])
    is_plain &= min(len(names[first]), len(names[second])) > _MOST_KINDS
    if not columns[first].is_unique and ([first, second] in pairs or is_plain):
        return [first, second]
    if len(pairs) != 1:
        raise ValueError(
            f"Any two of {listing(columns)} may name the ends of its edges. "
            "Name the lengths with --columns, and leave out the others with --exclude."
        )
    return pairs[0]


def _lengths(dataset: Dataset, others: pd.DataFrame, request: Request) -> pd.Series | None:
    """The one that the reader found, or else the only column of numbers among the `others` that is no identifier."""
    numeric = [name for name, column in others.items() if mostly_numeric(column) and not is_identifier(name)]
    if dataset.points.shape[1]:
        lengths = pd.Series(in_memory(dataset.points)[:, 0], name=dataset.feature_name(0))
    elif len(numeric) > 1:
        raise ValueError(f"Any of {listing(numeric)} may hold the lengths. Name one with --columns, or --exclude them.")
    elif numeric:
        lengths = pd.Series(to_numbers(others[numeric[0]], stated=request.decimal), name=numeric[0])
    else:
        return None
    if _STRENGTH.search(name := lengths.name) and not request.columns and lengths.nunique() > 1:
        raise ValueError(
            f"The column {name!r} may grow as two points get closer, which a length does not. "
            f"Add --exclude {name!r} to give all edges one length, or --columns {name!r} if it does hold lengths."
        )
    return lengths


def _names(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip().str.normalize("NFC").where(column.notna(), "")


def _graph(dataset: Dataset, request: Request) -> Dataset:
    if dataset.labels:
        raise ValueError(f"Its rows are edges, so the column {dataset.labels[0]!r} says nothing about a point.")
    columns = dataset.carried.drop(columns=[*dataset.excluded, "index"], errors="ignore")
    ends = _ends(columns)
    given = _lengths(dataset, columns.drop(columns=ends), request)
    pairs = np.column_stack([_names(columns[name]) for name in ends])
    lengths = np.ones(len(pairs)) if given is None else given.to_numpy()
    is_length = np.isfinite(lengths) & (lengths >= -rounding(np.fmax.reduce(lengths)))
    if (is_bad := (pairs == "").any(axis=1) | ~is_length).any():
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
    measured = "of one length" if given is None else f"with the lengths in {given.name!r}"
    notes = [*dataset.notes, f"The edges join the names in the columns {listing(ends)}."]
    return Dataset(
        points=sparse.csr_array((edges["length"].to_numpy(float), places), (len(nodes), len(targets))),
        names=list(targets),
        carried=pd.DataFrame({"name": nodes}),
        notes=notes,
        described=f"{counted(len(pairs), 'edge')} {measured}",
    )
