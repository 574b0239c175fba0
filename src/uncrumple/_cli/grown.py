"""Showing a map that `update` has grown: the usual report and picture, with the new rows told from the old."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple import plot
from uncrumple._cli.describing import Describing
from uncrumple._cli.growing import COLUMN, OLD, Earlier, Whole, check_fit_in_memory
from uncrumple._cli.results import Mapped, save_figure
from uncrumple._data.data import Data
from uncrumple._data.matching import columns_of
from uncrumple._data.names import Lookup
from uncrumple._io.cells.annotated import has_genes, joined_matrices
from uncrumple._io.dataset import Dataset, names_rows
from uncrumple._io.missing import Usable
from uncrumple.plot._colours import Colouring
from uncrumple.plot._figure import OwnFigure
from uncrumple.report._held import Held


@dataclass(kw_only=True)
class Grown(Mapped):
    """The old rows' file is not at hand, so all the rows are taken as the model holds them."""

    whole: Whole
    added: Dataset

    @classmethod
    def of(cls, model: Any, whole: Whole, earlier: Earlier, source: Path, added: Dataset, color: str | None) -> "Grown":
        """`added` is what was read from `source`."""
        carried, provenance = Lookup(list(whole.carried)), model.provenance_
        labels = [carried.names[at] for name in added.labels[: bool(color)] if (at := carried.get(name)) is not None]
        excluded = [*added.excluded, *carried.present([*added.excluded, *provenance.excluded])]
        if not provenance.knows_excluded:
            excluded += [name for name in earlier.carried if name not in labels]
        dataset = Dataset(
            points=None,
            names=list(columns_of(model)) or None,
            carried=whole.carried,
            labels=labels,
            excluded=tuple(excluded),
            records=added.records,
        )
        files = [earlier.path] + [source] * (whole.states is not None)
        if all(path and has_genes(path) for path in files):
            dataset.read_genes = lambda: _genes(files, provenance.layer)
        usable = Usable(model.embedding_, np.isfinite(whole.places).all(axis=1))
        return cls(dataset, usable, model.embedding_, model=model, whole=whole, added=added)

    @cached_property
    def data(self) -> Data:
        return self._held.data

    @property
    def describing(self) -> Describing:
        return self._beside_features or Describing(self._held.table, self._held.names)

    def row_names(self) -> pd.Series:
        """The old rows and the new may have theirs in different columns, and may share some."""
        rows = self.usable.input_rows(np.arange(len(self.embedding)))
        n_old, names, source = self.whole.n_old, pd.Series(np.nan, rows, dtype=object), None
        added = self.added.carried.drop(columns=list(self.added.excluded), errors="ignore")
        for part in (self._shown.carried, added.set_axis(n_old + np.arange(len(added)))):
            unnamed = part.reindex(rows[names.isna()]).astype(object)
            if (name := next((name for name in unnamed if _mostly_names(unnamed[name].dropna())), None)) is not None:
                names, source = names.where(names.notna(), unnamed[name]), source or name
        numbers = np.char.add("row ", (rows + 1).astype(str))
        return pd.Series(np.where(names.isna(), numbers, names.astype(str)), name=source)

    def save_plot(self, path: Path, *, with_path: bool = False) -> None:
        rows, is_solid = self._drawn_rows(), self.embedding.shape[1] > 2
        panels = [self._by_state(rows), *(self._label(name).iloc[rows] for name in self._shown.labels[:1])]
        figure = OwnFigure(figsize=(6 * len(panels), 6))
        grid = figure.subplots(1, len(panels), squeeze=False, subplot_kw={"projection": "3d" if is_solid else None})
        for axes, color in zip(grid[0], panels, strict=True):
            plot.embedding(self.embedding[rows, :3], color=color, ax=axes)
        save_figure(figure, path)

    def _by_state(self, rows: np.ndarray) -> Colouring:
        """The old rows are grey."""
        if self.whole.states is None:
            return Colouring(np.full(len(rows), -1), "update", (), OLD)
        states = self.whole.states[self.usable.kept]
        return Colouring(states.codes[rows].astype(np.int64) - 1, "update", tuple(states.categories[1:]), OLD)

    def _colourings(self) -> dict[str, Any]:
        return {COLUMN: self._by_state(np.arange(len(self.embedding)))} | self._labels

    def _shown_notes(self) -> list[str]:
        summary = [] if self.whole.states is None else [str(self.model.update_)]
        return [*summary, self._held.judged, *[self._held.described] * (not self._beside_features)]

    @cached_property
    def _held(self) -> Held:
        return Held.of(self.model)


def _mostly_names(cells: pd.Series) -> bool:
    """Earlier updates may have brought some names twice, as two runs of single cells do their barcodes."""
    distinct = cells.drop_duplicates()
    return len(distinct) > len(cells) / 2 and names_rows(distinct)


def _genes(paths: list[Any], layer: str | None) -> tuple[Any, list[str]]:
    check_fit_in_memory(paths)
    joined = joined_matrices(paths)
    return joined["layers"].get(layer, joined["X"]), list(joined["var"].index)
