"""The steps of `update`. The old rows' names and carried columns come from the earlier map, as the model has none."""

import copy
import warnings
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.sources import in_memory
from uncrumple._cli import steps
from uncrumple._cli.distances import read_distances
from uncrumple._cli.known import Flags, Known, RoleColumns
from uncrumple._cli.notes import is_quiet, note
from uncrumple._data.matching import columns_of
from uncrumple._data.names import Lookup, listing
from uncrumple._estimators.uncrumple import Uncrumple
from uncrumple._estimators.update import check_updatable
from uncrumple._io.advice import summary
from uncrumple._io.cells.annotated import has_genes
from uncrumple._io.content import format_of
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.maps import check_is_map_of, read_map
from uncrumple._io.missing import Usable
from uncrumple._io.reading import read
from uncrumple._io.several import unknown_column
from uncrumple._limits import check_loadable

COLUMN = "uncrumple_update"
OLD = "old"
_ADDED = "joined a known region", "formed a new region", "repeats an old row"
_ROUNDING = 0.002  # of the map's width: a spreadsheet may have kept only a few digits


@dataclass(frozen=True)
class Whole:
    """A map file's content. Rows that were dropped for their gaps have NaN for a place."""

    places: np.ndarray
    carried: pd.DataFrame
    n_old: int
    states: pd.Categorical | None = None  # whether each row is old, or how it was added. None if none was

    @property
    def added(self) -> pd.DataFrame | None:
        return None if self.states is None else pd.DataFrame({COLUMN: self.states})


@dataclass(frozen=True)
class Earlier:
    """The map file that goes with a model."""

    path: Path | None
    is_placed: np.ndarray  # for each of its rows
    carried: pd.DataFrame

    @classmethod
    def blank(cls, model: Any) -> "Earlier":
        return cls(None, np.ones(len(model.embedding_), bool), pd.DataFrame())

    @classmethod
    def find(cls, model: Any, model_path: Path, named: Path | None, output: Path | None) -> "Earlier":
        """The map that the user `named`, or the one that the model remembers, or the `output` if it is that map."""
        if named:
            return cls.read(named, model)
        remembered = model.provenance_.map_file and model_path.resolve().parent / model.provenance_.map_file
        remedy = "Name the earlier map with --map, or add --no-map to write the old rows without their names."
        problem = f"The model's map was written to {remembered}, which is gone."
        for path in (remembered, output):
            if path and path.is_file():
                try:
                    return cls.read(path, model)
                except ValueError as error:
                    problem = str(error) if path is remembered else problem
        if remembered:
            raise ValueError(f"{problem} {remedy}")
        note("The old rows come first, in their order and without names. If an earlier map has those, add --map.")
        return cls.blank(model)

    @classmethod
    def read(cls, path: Path, model: Any) -> "Earlier":
        file, fitted = read_map(path), model.embedding_
        is_placed = np.isfinite(file.embedding).all(axis=1)
        places = file.embedding[is_placed]
        if len(places) != len(fitted):
            raise ValueError(
                f"The model has {len(fitted):,} rows and {path} has {len(places):,}, so it is not its map."
            )
        check_is_map_of(path, places, fitted, _ROUNDING)
        return cls(path, is_placed, file.carried)

    def files_to_join(self, source: Path, target: Path) -> list[Path]:
        """The files whose genes go into the whole map `target`: this one and the new rows' `source`, or none."""
        if format_of(target) != ".h5ad":
            return []
        paths = [path for path in (self.path, source) if path and has_genes(path)]
        if len(paths) == 1:
            note(f"{target} will hold no genes, as only {paths[0]} is an AnnData with them, and not both inputs.")
            return []
        check_fit_in_memory(paths)
        return paths

    def alone(self, model: Any) -> Whole:
        return Whole(Usable(None, self.is_placed).lined_up(model.embedding_), self.carried, len(self.is_placed))

    def with_rows(self, grown: Any, dataset: Dataset, usable: Usable) -> Whole | None:
        """The earlier rows and then the `dataset`'s, or None if it has them all, under the same names."""
        n_old, n_added = len(self.is_placed), dataset.points.shape[0]
        spellings = Lookup(list(self.carried))
        added = steps.carried_columns(dataset)
        found = {name: self.carried.columns[at] for name in added if (at := spellings.get(name)) is not None}
        added = added.rename(columns={name: own for name, own in found.items() if own not in added})
        # AnnData has the rows' names as an index, which keeps no heading.
        if self.path and format_of(self.path) == ".h5ad" and added.shape[1]:
            ours, theirs = self.carried.columns[0], added.columns[0]
            if ours not in added and theirs not in self.carried and theirs in ("barcode", "name", "index"):
                return replace(self, carried=self.carried.rename(columns={ours: theirs})).with_rows(
                    grown, dataset, usable
                )
        if grown.update_.is_copy.all() and self._has(added):
            return None
        is_placed = np.r_[self.is_placed, np.ones(n_added, bool) if usable.kept is None else usable.kept]
        # As objects, whole numbers stay whole beside the other file's gaps.
        parts = [self.carried.astype(object).reindex(range(n_old)), added.astype(object).reindex(range(n_added))]
        carried = pd.concat(parts, ignore_index=True)
        for name in carried:
            kinds = {frame[name].dtype.kind for frame in (self.carried, added) if name in frame}
            if kinds <= set("fiu") or kinds in ({"b"}, {"M"}):
                carried[name] = carried[name].infer_objects() if "f" in kinds else carried[name].convert_dtypes()
            elif isinstance(dtype := self.carried.dtypes.get(name), pd.CategoricalDtype):  # colours follow their order
                levels = dtype.categories.union(carried[name].dropna().unique(), sort=False)
                if levels.inferred_type == "string":
                    carried[name] = pd.Categorical(carried[name], levels)
        update, codes = grown.update_, np.r_[np.zeros(n_old, int), np.full(n_added, -1)]
        codes[n_old:][is_placed[n_old:]] = np.where(update.is_copy, 3, 1 + update.is_new_region)
        states = pd.Categorical.from_codes(codes, pd.Index([OLD, *_ADDED], dtype=object))
        places = Usable(None, is_placed).lined_up(grown.embedding_)
        return Whole(places, carried.drop(columns=COLUMN, errors="ignore"), n_old, states)

    def _has(self, added: pd.DataFrame) -> bool:
        """Whether the rows' names are known too. Equal measurements under new names are new rows."""
        name = next((name for name in added if name in self.carried and added[name].is_unique), None)
        if name is None:
            return True
        new, old = (frame[name].dropna().astype(str).str.strip() for frame in (added, self.carried))
        return bool(new.isin(old).all())


def check_fit_in_memory(paths: list[Path]) -> None:
    check_loadable(sum(file.stat().st_size for path in paths for file in (path, *path.rglob("*"))))


def load_model(path: Path) -> Uncrumple:
    model = steps.load_model(path)
    if not isinstance(model, Uncrumple):
        raise ValueError(f"{path} holds a model of the method mrtg, whose map is a network and cannot grow.")
    check_updatable(model.map_)
    return model


def read_rows(path: Path, flags: Flags, model: Any, columns: RoleColumns, earlier: Earlier) -> tuple[Dataset, Usable]:
    """--exclude may also name a column that only the `earlier` map has."""
    old = Lookup(list(earlier.carried))
    listed = old.split(flags["exclude"])
    hidden, asked = old.present(listed), flags["exclude"]
    while True:
        try:
            dataset, usable = _read_rows(path, flags | {"exclude": asked}, model, columns)
            return replace(dataset, excluded=(*dataset.excluded, *hidden)), usable
        except ValueError as error:
            if (name := unknown_column(error)) is None or name not in listed or not old.present([name]):
                raise
            listed.remove(name)
            asked = tuple(listed)


def _read_rows(path: Path, flags: Flags, model: Any, columns: RoleColumns) -> tuple[Dataset, Usable]:
    if model.metric != "precomputed":
        return steps.read_for_model(path, flags, model, columns)
    asked = {field.name: flags[field.name] for field in fields(Request) if field.name in flags}
    request, old = Request(labels=tuple(columns.names), **asked), columns_of(model)
    table = read(path, replace(request, distances=True, totals="keep"))
    is_matrix = table.points.shape[1] > 1 or table.positions is None
    dataset = _added_distances(table, old) if is_matrix else _added_edges(read_distances(path, request), old)
    note(*summary(dataset))
    return steps.with_exclusions(dataset, model), Usable(dataset.points)


def updated(model: Any, dataset: Dataset, usable: Usable, known: Known, n_jobs: int | None) -> Any:
    """A copy of `model` with the rows added, and with its own options."""
    grown = copy.copy(model).set_params(verbose=not is_quiet(), n_jobs=model.n_jobs if n_jobs is None else n_jobs)
    names = columns_of(model) and (dataset.names if model.metric == "precomputed" else columns_of(model))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The map had")  # the command looks at the names too before it says so
        grown.update(steps.as_input(usable.points, names), **known.arguments())
    return grown.set_params(verbose=model.verbose, n_jobs=model.n_jobs)


def _added_distances(table: Dataset, old: tuple[str, ...]) -> Dataset:
    """A table of each new row's distances, with its columns put in order: the old rows, then the new."""
    points, names = in_memory(table.points), table.names
    if names and old:
        first = Lookup(names).find_for_model(old)
        rest = np.setdiff1d(np.arange(len(names)), first).tolist()
        rows = table.carried.iloc[:, 0].astype(str).str.strip().tolist() if table.carried.shape[1] else []
        if sorted(rows) == sorted(names[at] for at in rest):
            rest = pd.Index(names).get_indexer(rows).tolist()
        points, names = points[:, [*first, *rest]], [*old, *(names[at] for at in rest)]
    return replace(table, points=points, names=names, positions=None, described="their distances to all the rows")


def _added_edges(graph: Dataset, old: tuple[str, ...]) -> Dataset:
    """The same for the square `graph` of a list of edges."""
    if not old:
        raise ValueError("The model has no names for its rows, so edges cannot be matched to them.")
    nodes = pd.Index(graph.names)
    is_new = ~nodes.isin(old)
    if not is_new.any():
        raise ValueError(f"All the names, such as {listing(nodes[:3])}, are on the map already. None was added.")
    names = pd.Index(old).append(nodes[is_new])
    edges = sparse.coo_array(graph.points[is_new])
    points = sparse.csr_array(
        (edges.data, (edges.row, names.get_indexer(nodes)[edges.col])), (is_new.sum(), len(names))
    )
    return replace(graph, points=points, names=list(names), carried=graph.carried[is_new].reset_index(drop=True))
