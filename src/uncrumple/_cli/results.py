"""Showing a map: its scores, its picture and its report."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd

from uncrumple._arrays.preprocessing import Preprocessing
from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.sources import take_rows
from uncrumple._cli.known import Known
from uncrumple._cli.notes import note, note_written, notes, say
from uncrumple._cli.steps import uses_companions
from uncrumple._files import replacing
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.stored import loadable_rows
from uncrumple._prepare.angles import Angles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from uncrumple.metrics import Diagnosis

PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
REPORT_FORMATS = (".html", ".htm")
QUICK_SCORE_ROWS = 5_000
_DRAWN_ROWS = 500_000
_MOST_LABELS = 30
_EXACTLY_SCORED_ROWS = 20_000  # by `evaluate`, where a diagnosis scores a sample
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
    options: dict[str, Any] = field(
        default_factory=dict
    )  # the estimator's, where there is no model or they override it

    def option(self, name: str, default: Any = None) -> Any:
        return self.options.get(name, getattr(self.model, name, default))

    def prepared(self, rows: np.ndarray) -> tuple[Any, str]:
        """The rows to judge the map against, and the metric that is still to be applied to them."""
        metric = self.option("metric", "euclidean")
        if self.model is not None:
            points = self.model.prepare(self.usable.points, rows=rows, **self.known.arguments())
            return points, "euclidean" if metric == getattr(self.model, "metric", None) else metric
        from uncrumple.metrics._context import Known as Context

        if self.option("sequential") and len(rows) < len(self.embedding):
            raise ValueError("The file is too large to smooth through time in memory. Give the map's --model.")
        known = self.known.at(rows)
        context = Context(
            None,
            self.option("sequential", False),
            known.sequence,
            known.batch,
            self.option("supervision", 0.0),
            known.y,
        )
        return context.applied(self._preprocessed(rows), metric, None, 0)

    def print_quick_scores(self, *, err: bool) -> None:
        from uncrumple.metrics import evaluate

        rows = sample_rows(len(self.embedding), QUICK_SCORE_ROWS)
        try:
            points, metric = self.prepared(rows)
            scores = evaluate(points, self.embedding[rows], metric=metric, unroll=self.option("unroll", False))
        except ValueError as error:  # The map is written and good for use, so this is no failure.
            note(f"No scores: {error}")
            return
        sampled = len(rows) < len(self.embedding)
        click.echo(f"Scores{f', on a seeded sample of {len(rows):,} rows' if sampled else ''}:", err=err)
        print_scores(scores, err=err)

    def judged_rows(self) -> np.ndarray:
        """All rows, or a sample of a file that is too large to load."""
        rows = loadable_rows(self.usable.points)
        if len(rows) < len(self.embedding):
            note(f"Judging a seeded sample of {len(rows):,} rows.")
        return rows

    def diagnosis(self, rows: np.ndarray, *, exact_scores: bool = False) -> "Diagnosis":
        from uncrumple.metrics import diagnose, evaluate
        from uncrumple.metrics._labels import has_categories

        say("Judging the map ...")
        points, metric = self.prepared(rows)
        distances = {"metric": metric, "unroll": self.option("unroll", False)}
        has_own_columns = points.shape[1] == self.dataset.points.shape[1]
        found = diagnose(
            points,
            self.embedding[rows],
            prepared=True,
            sequential=self.option("sequential", False),
            labels=next(filter(has_categories, self._labels(rows).values()), None),
            feature_names=self.dataset.names if has_own_columns else None,
            flags=True,
            **distances,
            **self.known.at(rows).arguments(),
        )
        if exact_scores and len(rows) <= _EXACTLY_SCORED_ROWS:
            return replace(found, scores=evaluate(points, self.embedding[rows], **distances))
        return found

    def save_plot(self, path: Path, *, with_path: bool = False) -> None:
        from matplotlib.figure import Figure

        from uncrumple import plot

        rows = sample_rows(len(self.embedding), _DRAWN_ROWS)
        if len(rows) < len(self.embedding) or self.embedding.shape[1] > 3:
            note(f"The picture shows {len(rows):,} rows in their first {min(self.embedding.shape[1], 3)} coordinates.")
        figure = Figure(figsize=(7, 6), layout="constrained")
        axes = figure.add_subplot(projection="3d" if self.embedding.shape[1] > 2 else None)
        color = self._label(self.dataset.labels[0], rows) if self.dataset.labels else None
        sequence = self.known.at(rows).sequence if with_path else None
        plot.embedding(self.embedding[rows, :3], color=color, ax=axes, path=with_path, sequence=sequence)
        if self.embedding.shape[1] == 2:
            axes.set_adjustable("box")  # The picture takes the map's shape.
        save_figure(figure, path)

    def save_report(self, path: Path, rows: np.ndarray, *, title: str, diagnosis: "Diagnosis | None" = None) -> None:
        from uncrumple import report

        diagnosis = diagnosis or self.diagnosis(rows)
        say("Drawing the report ...")
        known = self.known.at(rows)
        options = {name: self.option(name) for name in ("metric", "unroll")}
        if self.model is None:
            points = self._preprocessed(rows)
            options |= {name: self.options[name] for name in ("sequential", "supervision") if name in self.options}
            options |= known.arguments("y")
        elif uses_companions(self.model) and len(rows) < len(self.embedding):  # a sample has lost its companions
            points, options["metric"] = self.prepared(rows)
        else:
            points = self.usable.points[rows]
            options |= {"model": self.model, **known.arguments()}
        report.build(
            points,
            self.embedding[rows],
            labels=self._labels(rows),
            names=self.dataset.row_names(self.usable.input_rows(rows)),
            feature_names=self.dataset.names if points.shape[1] == self.dataset.points.shape[1] else None,
            title=title,
            notes=notes(),
            flags=True,
            diagnosis=diagnosis,
            **options,
        ).save(path)
        note_written(path)

    def _preprocessed(self, rows: np.ndarray) -> Any:
        raw = take_rows(self.usable.points, rows)
        angles = Angles.fit(raw, self.option("periodic"))
        steps = Preprocessing.fit(raw, self.option("preprocess", []), unit_length=False)
        if angles is None:
            return steps(raw)
        steps, angles = angles.after(replace(steps, unit_length=self.option("metric") == "cosine"), raw)
        return angles(steps(raw))

    def _labels(self, rows: np.ndarray) -> dict[str, pd.Series]:
        """The columns that flags named, and the other carried ones that could show something."""
        names = list(dict.fromkeys([*self.dataset.labels, *self.dataset.carried]))[:_MOST_LABELS]
        labels = {name: self._label(name, rows) for name in names}
        return {name: values for name, values in labels.items() if name in self.dataset.labels or _groups(values)}

    def _label(self, name: str, rows: np.ndarray) -> pd.Series:
        return self.dataset.typed(name).iloc[self.usable.input_rows(rows)].reset_index(drop=True).rename(name)


def _groups(values: pd.Series) -> bool:
    """Whether colouring by these values could show anything: numbers, or categories that repeat."""
    return values.nunique() > 1 and (values.dtype.kind in "fiu" or values.nunique() <= len(values) / 2)


def print_scores(scores: dict[str, float], *, err: bool = False) -> None:
    for name, meaning in _MEANINGS.items():
        click.echo(f"  {name:<11}{scores[name]:>10.4g}  {meaning}", err=err)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=_DOTS_PER_INCH, format=path.suffix[1:].lower(), bbox_inches="tight")
    note_written(path)
