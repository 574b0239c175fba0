"""Showing a map: its scores, its picture and its report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import loadable_rows
from uncrumple._cli.describing import Describing, describing_columns
from uncrumple._cli.known import Known
from uncrumple._cli.notes import note, note_written, notes, say
from uncrumple._cli.steps import as_input
from uncrumple._data.columns import MOST_LABELS, OwnColumns, is_worth_showing
from uncrumple._data.data import Data
from uncrumple._data.matching import columns_of
from uncrumple._data.names import listing
from uncrumple._estimators.alignment import Alignment
from uncrumple._files import replacing
from uncrumple._io.advice import summary
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.several import FILE
from uncrumple._structure.conditions.result import Comparison
from uncrumple._structure.groups import Group, group_names
from uncrumple.metrics._comparison import asked_rows
from uncrumple.metrics._labels import first_with_categories
from uncrumple.metrics._scores import quick_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from uncrumple.metrics import Diagnosis

PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
REPORT_FORMATS = (".html", ".htm")
_DRAWN_ROWS = 500_000
_DOTS_PER_INCH = 200  # at 150, a large map's dots are under two pixels wide
_MEANINGS = {
    "knn": "share of the 10 to 100 nearest neighbours kept (1 is best)",
    "trust": "few false neighbours (1 is best)",
    "continuity": "few torn neighbours (1 is best)",
    "spearman": "order of distances kept (1 is best)",
}
_FOR_EXPERTS = {
    "rmse": "error of distances (0 is best)",
    "kl_0.1": "change of local density (0 is best)",
    "kl_100": "change of global density (0 is best)",
}


@dataclass
class Mapped:
    """A file's usable rows, their map, and the distances that the map set out to keep."""

    dataset: Dataset
    usable: Usable
    embedding: np.ndarray
    known: Known = field(default_factory=Known)
    model: Any = None
    # The estimator's, where there is no model or they override it.
    options: dict[str, Any] = field(default_factory=dict)
    groups: list[Group] | None = None  # those of --groups
    alignment: Alignment | None = None  # to the map of --align-to
    text_column: str | None = None  # that of --describe-by
    comparison: Comparison | None = None  # that of --compare
    colours_by_label: bool = True  # and not by the comparison
    n_jobs: int | None = -1

    @cached_property
    def data(self) -> Data:
        """The rows that the map is judged against, which may stay on disk."""
        names = self.dataset.names if self.model is None else columns_of(self.model)
        X, known = as_input(self.usable.points, names), self.known.arguments("y")
        data = Data.of(X, model=self.model, **known, **self.options)
        return data if self.dataset.records is not None else replace(data, names=self.dataset.names)

    @cached_property
    def own_columns(self) -> OwnColumns:
        """Those that describe groups and selections."""
        table, names = self.describing or (None, None)
        return self.data.own_columns(table, names, "the input")

    def searched(self) -> tuple[np.ndarray, Data]:
        """The rows to look for structure in, with their data: all, or a sample of a file that is too large to load."""
        rows = loadable_rows(self.usable.points)
        if len(rows) == len(self.data):
            return rows, self.data
        note(f"Using a seeded sample of {len(rows):,} rows.")
        return rows, self.data.subset(rows)

    def group_of_each_row(self) -> pd.Categorical:
        return group_names(self.groups or (), len(self.embedding))

    def print_quick_scores(self, *, err: bool) -> None:
        try:
            scores = quick_scores(self.data, self.embedding)
        except ValueError as error:  # The map is written and good for use, so this is no failure.
            note(f"No scores: {error}")
            return
        self.print_scores({name: scores[name] for name in _MEANINGS}, err=err)

    def print_scores(self, scores: dict[str, float], *, err: bool = False) -> None:
        n_rows = len(self.embedding)
        n_asked = len(asked_rows(n_rows, 0, is_quick=True))
        heading = ["Scores"]
        if n_asked < n_rows:
            heading.append(f"from {n_asked:,} seeded rows, each compared with all {n_rows:,}")
        if self.data.preparation.signal:
            heading.append("by the signal")
        if self.data.unroll:
            heading.append("by distances along the manifold")
        if self.data.changes:
            heading.append(f"after {self.data.changes}")
        click.echo(f"{', '.join(heading)}:", err=err)
        for name, meaning in (_MEANINGS | _FOR_EXPERTS).items():
            if name in scores:
                click.echo(f"  {name:<11}{scores[name]:>10.4g}  {meaning}", err=err)

    def diagnosis(self) -> "Diagnosis":
        from uncrumple.metrics import diagnose

        say("Judging the map ...")
        return diagnose(
            self.data,
            self.embedding,
            labels=first_with_categories(self._labels.values()),
            groups=self.groups if sum(len(group.rows) for group in self.groups or ()) == len(self.data) else None,
            describe_by=self.describing and self.describing.table,
            feature_names=self.describing and self.describing.names,
            flags=True,
            n_jobs=self.n_jobs if self.model is None else self.model.n_jobs,
            batch=pd.factorize(self.known.batch)[0] + 1 if self._hidden_batches else self.known.batch,
        )

    def save_plot(self, path: Path, *, with_path: bool = False) -> None:
        from uncrumple import plot
        from uncrumple.plot._colours import colouring, comparison_colourings
        from uncrumple.plot._figure import OwnFigure
        from uncrumple.plot._names import annotate_categories

        rows = self._drawn_rows()
        is_named = self.groups or not self.colours_by_label  # Names need room.
        figure = OwnFigure(figsize=(9, 8) if is_named else (7, 6))
        axes = figure.add_subplot(projection="3d" if self.embedding.shape[1] > 2 else None)
        color = self._label(self._shown.labels[0]).iloc[rows] if self._shown.labels else None
        groups = pd.Series(self.group_of_each_row()[rows], name="group") if len(self.groups or ()) > 1 else None
        sequence = self.known.at(rows).sequence if with_path else None
        places = self.embedding[rows, :3]
        color, names = groups if color is None else color, None if groups is None else colouring(groups, len(rows))
        if self.comparison and not self.colours_by_label:
            color, names = (replace(own, values=own.values[rows]) for own in comparison_colourings(self.comparison))
        plot.embedding(places, color=color, ax=axes, path=with_path, sequence=sequence)
        if self.embedding.shape[1] == 2:
            axes.set_adjustable("box")  # The picture takes the map's shape.
        if names:
            annotate_categories(axes, places, names)
        save_figure(figure, path)

    def _drawn_rows(self) -> np.ndarray:
        rows = sample_rows(len(self.embedding), _DRAWN_ROWS)
        if len(rows) < len(self.embedding) or self.embedding.shape[1] > 3:
            note(f"The picture shows {len(rows):,} rows in their first {min(self.embedding.shape[1], 3)} coordinates.")
        return rows

    def save_report(self, path: Path, *, title: str, diagnosis: "Diagnosis | None" = None) -> None:
        from uncrumple import report

        diagnosis = diagnosis or self.diagnosis()
        say("Drawing the report ...")
        features, feature_names = self.describing or (None, None)
        names = self.row_names()
        report.build(
            self.data,
            self.embedding,
            labels=self._colourings(),
            names=names,
            title=next(iter(_without(self._hidden_files, [title])), None),
            notes=self._shown_notes(),
            flags=True,
            diagnosis=diagnosis,
            comparison=self.comparison,
            model=self.model,
            metric=self.options.get("metric"),
            features=features,
            feature_names=feature_names,
        ).save(path)
        if held := list(dict.fromkeys(filter(None, [names.name, *self._labels]))):
            say(f"Beside the features, the page holds {listing(held, MOST_LABELS + 1)}. --exclude keeps a column out.")
        if self._beside_features:
            say(f"To describe groups and selections, it also draws on {listing(self._beside_features.sources)}.")
        note_written(path)

    def _colourings(self) -> dict[str, Any]:
        moves = self.alignment
        return self._labels | ({"move from the earlier map": pd.Series(moves.distances)} if moves else {})

    @property
    def describing(self) -> Describing | None:
        return self._beside_features

    @cached_property
    def _beside_features(self) -> Describing | None:
        return describing_columns(self.dataset, self.usable, self.text_column)

    @cached_property
    def _shown(self) -> Dataset:
        """The file without the columns of --exclude. Pictures and pages draw on this alone."""
        dataset = self.dataset
        for name in set(dataset.labels) & set(dataset.excluded):
            say(
                f"{name!r} is not shown, as --exclude names it, here or for the model. "
                "--color alone keeps a column out of the features."
            )
        return replace(
            dataset,
            carried=dataset.carried.drop(columns=list(dataset.excluded), errors="ignore"),
            labels=[name for name in dataset.labels if name not in dataset.excluded],
            notes=_without([*dataset.excluded, *self._hidden_files], dataset.notes),
        )

    def _shown_notes(self) -> list[str]:
        if not self.dataset.excluded:
            return notes()
        about_the_file = summary(self.dataset)
        others = [line for line in notes() if line not in about_the_file]
        return summary(self._shown) + _without(self._hidden_batches + self._hidden_files, others)

    @property
    def _hidden_files(self) -> list[str]:
        """The files' names, if their column is excluded. They may be those of patients."""
        return list(self.dataset.sizes) if FILE in self.dataset.excluded else []

    @property
    def _hidden_batches(self) -> list[str]:
        """The batches' names, if their column is excluded. The verdict then gives them numbers."""
        batch = self.known.batch
        return [] if batch is None or batch.name not in self.dataset.excluded else list(map(str, batch.unique()))

    def row_names(self) -> pd.Series:
        """Named after the column that they come from, if any."""
        rows = self.usable.input_rows(np.arange(len(self.embedding)))
        names = self._shown.row_names(rows)
        carried = self._shown.carried
        sources = (name for name in carried if np.array_equal(carried[name].iloc[rows].astype(str), names))
        return pd.Series(names, name=next(sources, None))

    @cached_property
    def _labels(self) -> dict[str, pd.Series]:
        """The columns that flags named, and the other carried ones that could show something."""
        shown = self._shown
        labels = {
            name: self._label(name) for name in list(dict.fromkeys([*shown.labels, *shown.carried]))[:MOST_LABELS]
        }
        return {name: values for name, values in labels.items() if name in shown.labels or is_worth_showing(values)}

    def _label(self, name: str) -> pd.Series:
        rows = self.usable.input_rows(np.arange(len(self.embedding)))
        return self._shown.typed(name).iloc[rows].reset_index(drop=True).rename(name)


def _without(words: Sequence[str], lines: list[str]) -> list[str]:
    return [line for line in lines if not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", line) for word in words)]


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=_DOTS_PER_INCH, format=path.suffix[1:].lower(), bbox_inches="tight")
    note_written(path)
