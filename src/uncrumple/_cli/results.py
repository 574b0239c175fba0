"""Showing a map: its scores, its picture and its report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import take_rows
from uncrumple._cli.describing import describing_columns
from uncrumple._cli.known import Known
from uncrumple._cli.notes import note, note_written, notes, say
from uncrumple._data.angles import Angles
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._files import replacing
from uncrumple._io.advice import summary
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.names import listing
from uncrumple._io.stored import StoredRows, check_loadable, loadable_rows
from uncrumple._structure.description import Columns
from uncrumple._structure.groups import Group, group_labels, named_groups
from uncrumple.metrics._comparison import asked_rows
from uncrumple.metrics._context import Known as Context
from uncrumple.metrics._labels import first_with_categories
from uncrumple.metrics._scores import quick_scores
from uncrumple.metrics._spaces import still_to_apply, take, worked_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from uncrumple.metrics import Diagnosis

PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
REPORT_FORMATS = (".html", ".htm")
_DRAWN_ROWS = 500_000
_MOST_LABELS = 30
_DOTS_PER_INCH = 200  # at 150, a large map's dots are under two pixels wide
_MEANINGS = {
    "knn": "share of the 10 to 100 nearest neighbours kept (1 is best)",
    "trust": "few false neighbours (1 is best)",
    "continuity": "few torn neighbours (1 is best)",
    "spearman": "order of distances kept (1 is best)",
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
    model: Any = None  # one that takes bare arrays
    # The estimator's, where there is no model or they override it.
    options: dict[str, Any] = field(default_factory=dict)
    groups: list[Group] | None = None  # those of --groups

    def option(self, name: str, default: Any = None) -> Any:
        return self.options.get(name, getattr(self.model, name, default))

    def judged_rows(self) -> np.ndarray:
        """The rows to look for structure in: all, or a sample of a file that is too large to load."""
        return loadable_rows(self.usable.points)

    def prepared(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Some of the rows that the map is judged against, and the metric that is still to be applied to them."""
        if len(rows) < len(self.embedding):
            note(f"Using a seeded sample of {len(rows):,} rows.")
        points, metric = self._judged
        return take(points, rows), metric

    def named(self, rows: np.ndarray, labels: np.ndarray, separate: np.ndarray) -> list[Group]:
        """The groups that `labels` gives these rows, described by the file's own columns."""
        table, names = self._describing or (self.usable.points, self.dataset.names)
        known = np.arange(len(rows))
        if isinstance(table, StoredRows):
            known = sample_rows(len(rows), len(loadable_rows(table)))
        table = take(table, rows[known])
        if self._describing is None and "log_normalize" in (self.option("preprocess") or ()):
            table = Preprocessing.fit(table, ["impute", "log_normalize"], unit_length=False)(table)
        groups = named_groups(labels, separate, Columns.of(table, names), known)
        return [replace(group, rows=rows[group.rows]) for group in groups]

    def group_of_each_row(self) -> pd.Categorical:
        names = pd.Index([group.name for group in self.groups or ()], dtype=object)
        return pd.Categorical.from_codes(group_labels(self.groups or (), len(self.embedding)), names)

    def print_quick_scores(self, *, err: bool) -> None:
        try:
            points, metric = self._judged
            scores = quick_scores(points, self.embedding, metric=metric, unroll=self.option("unroll", False))
        except ValueError as error:  # The map is written and good for use, so this is no failure.
            note(f"No scores: {error}")
            return
        self.print_scores(scores, err=err)

    def print_scores(self, scores: dict[str, float], *, err: bool = False) -> None:
        n_rows = len(self.embedding)
        n_asked = len(asked_rows(n_rows, 0, is_quick=True))
        heading = ["Scores"]
        if n_asked < n_rows:
            heading.append(f"from {n_asked:,} seeded rows, each compared with all {n_rows:,}")
        if self.option("unroll"):
            heading.append("by distances along the manifold")
        if self._context.changes:
            heading.append(f"after {self._context.changes}")
        click.echo(f"{', '.join(heading)}:", err=err)
        for name, meaning in _MEANINGS.items():
            click.echo(f"  {name:<11}{scores[name]:>10.4g}  {meaning}", err=err)

    def diagnosis(self) -> "Diagnosis":
        from uncrumple.metrics import diagnose

        say("Judging the map ...")
        points, metric = self._judged
        has_own_columns = points.shape[1] == self.dataset.points.shape[1]
        return diagnose(
            points,
            self.embedding,
            metric=metric,
            unroll=self.option("unroll", False),
            prepared=True,
            sequential=self._context.sequential,
            supervision=self._context.supervision,
            labels=first_with_categories(self._labels.values()),
            feature_names=self.dataset.names if has_own_columns else None,
            groups=self.groups if len(self.judged_rows()) == len(self.embedding) else None,
            flags=True,
            sequence=self.known.sequence,
            batch=pd.factorize(self.known.batch)[0] + 1 if self._hidden_batches else self.known.batch,
        )

    def save_plot(self, path: Path, *, with_path: bool = False) -> None:
        from matplotlib.figure import Figure

        from uncrumple import plot
        from uncrumple.plot._colours import colouring
        from uncrumple.plot._scatter import annotate_categories

        rows = sample_rows(len(self.embedding), _DRAWN_ROWS)
        if len(rows) < len(self.embedding) or self.embedding.shape[1] > 3:
            note(f"The picture shows {len(rows):,} rows in their first {min(self.embedding.shape[1], 3)} coordinates.")
        figure = Figure(figsize=(11, 8) if self.groups else (7, 6), layout="constrained")  # Names need room.
        axes = figure.add_subplot(projection="3d" if self.embedding.shape[1] > 2 else None)
        color = self._label(self._shown.labels[0]).iloc[rows] if self._shown.labels else None
        groups = pd.Series(self.group_of_each_row()[rows], name="group") if len(self.groups or ()) > 1 else None
        sequence = self.known.at(rows).sequence if with_path else None
        places = self.embedding[rows, :3]
        plot.embedding(places, color=groups if color is None else color, ax=axes, path=with_path, sequence=sequence)
        if self.embedding.shape[1] == 2:
            axes.set_adjustable("box")  # The picture takes the map's shape.
        if groups is not None:
            annotate_categories(axes, places, colouring(groups, len(rows)))
        save_figure(figure, path)

    def save_report(self, path: Path, *, title: str, diagnosis: "Diagnosis | None" = None) -> None:
        from uncrumple import report

        diagnosis = diagnosis or self.diagnosis()
        say("Drawing the report ...")
        if self._describing and not diagnosis.group_names:
            groups = self.named(diagnosis.rows, diagnosis.data_groups, diagnosis.separate)
            diagnosis = replace(diagnosis, group_names=tuple(group.name for group in groups))
        options = {name: self.option(name) for name in ("metric", "unroll")}
        if self.model is None:
            points = self._preprocessed
            options |= {name: self.options[name] for name in ("sequential", "supervision") if name in self.options}
            options |= self.known.arguments("y")
        else:
            points = self.usable.points
            options |= {"model": self.model, **self.known.arguments()}
        if self._describing:
            table, columns = self._describing
            options["features"] = self.dataset.records.readable(table) if self.dataset.records else table
            options["feature_names"] = None if isinstance(table, pd.DataFrame) else columns
        elif points.shape[1] == self.dataset.points.shape[1]:
            options["feature_names"] = self.dataset.names
        names = self._row_names()
        report.build(
            points,
            self.embedding,
            labels=self._labels,
            names=names,
            title=title,
            notes=self._shown_notes(),
            flags=True,
            diagnosis=diagnosis,
            **options,
        ).save(path)
        if held := list(dict.fromkeys(filter(None, [names.name, *self._labels]))):
            say(f"Beside the features, the page holds {listing(held, _MOST_LABELS + 1)}. --exclude keeps a column out.")
        if self._describing and not self.dataset.records:
            say(f"To describe groups and selections, it also draws on {listing(self._describing[1])}.")
        note_written(path)

    @cached_property
    def _describing(self) -> tuple[Any, list[str]] | None:
        return describing_columns(self.dataset, self.usable)

    @cached_property
    def _context(self) -> Context:
        """What changed the distances. Angles are wrapped before it, with the preprocessing."""
        known = self.known
        sequential, supervision = self.option("sequential", False), self.option("supervision", 0.0)
        return Context(None, sequential, known.sequence, known.batch, supervision, known.y)

    @cached_property
    def _judged(self) -> tuple[Any, Any]:
        """All the rows to judge the map against, which may stay on disk, and the metric still to be applied."""
        metric = self.option("metric", "euclidean")
        if self.model is None:
            if self._context.is_any and isinstance(self.usable.points, StoredRows):
                check_loadable(self.usable.points.nbytes)
            return self._context.applied(self._preprocessed, metric, None, 0)
        prepare = partial(self.model.prepare, self.usable.points, **self.known.arguments())
        points = worked_out(len(self.embedding), lambda rows: prepare(rows=rows))
        return points, still_to_apply(metric, self.model)

    @cached_property
    def _preprocessed(self) -> Any:
        raw = take_rows(self.usable.points, self.judged_rows())
        angles = Angles.fit(raw, self.option("periodic"))
        steps = Preprocessing.fit(raw, self.option("preprocess", []), unit_length=False)
        if angles is not None:
            steps, angles = angles.after(replace(steps, unit_length=self.option("metric") == "cosine"), raw)

        def processed(rows: np.ndarray) -> Any:
            points = steps(take_rows(self.usable.points, rows))
            return points if angles is None else angles(points)

        return worked_out(len(self.embedding), processed)

    @cached_property
    def _shown(self) -> Dataset:
        """The file without the columns of --exclude. Pictures and pages draw on this alone."""
        dataset = self.dataset
        for name in set(dataset.labels) & set(dataset.excluded):
            say(f"{name!r} is not shown, as --exclude names it. --color alone keeps a column out of the features.")
        return replace(
            dataset,
            carried=dataset.carried.drop(columns=list(dataset.excluded), errors="ignore"),
            labels=[name for name in dataset.labels if name not in dataset.excluded],
            notes=_without(dataset.excluded, dataset.notes),
        )

    def _shown_notes(self) -> list[str]:
        if not self.dataset.excluded:
            return notes()
        about_the_file = summary(self.dataset)
        others = [line for line in notes() if line not in about_the_file]
        return summary(self._shown) + _without(self._hidden_batches, others)

    @property
    def _hidden_batches(self) -> list[str]:
        """The batches' names, if their column is excluded. The verdict then gives them numbers."""
        batch = self.known.batch
        return [] if batch is None or batch.name not in self.dataset.excluded else list(map(str, batch.unique()))

    def _row_names(self) -> pd.Series:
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
            name: self._label(name) for name in list(dict.fromkeys([*shown.labels, *shown.carried]))[:_MOST_LABELS]
        }
        return {name: values for name, values in labels.items() if name in shown.labels or _groups(values)}

    def _label(self, name: str) -> pd.Series:
        rows = self.usable.input_rows(np.arange(len(self.embedding)))
        return self._shown.typed(name).iloc[rows].reset_index(drop=True).rename(name)


def _without(words: Sequence[str], lines: list[str]) -> list[str]:
    return [line for line in lines if not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", line) for word in words)]


def _groups(values: pd.Series) -> bool:
    """Whether colouring by these values could show anything: numbers, or categories that repeat."""
    return values.nunique() > 1 and (values.dtype.kind in "fiu" or values.nunique() <= len(values) / 2)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=_DOTS_PER_INCH, format=path.suffix[1:].lower(), bbox_inches="tight")
    note_written(path)
