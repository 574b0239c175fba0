"""Showing a map: its scores, its picture and its report."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._cli.steps import note
from uncrumple._files import replacing
from uncrumple._io.cells import mostly_numeric, to_numbers
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.stored import loadable_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
REPORT_FORMATS = (".html", ".htm")
QUICK_SCORE_ROWS = 5_000
_DRAWN_ROWS = 500_000
_MOST_LABELS = 30
_MEANINGS = {
    "knn": "share of nearest neighbours kept (1 is best)",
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
    prepare: Callable[[Any], Any] = lambda rows: rows
    metric: str = "euclidean"
    unroll: bool = False

    @classmethod
    def by_model(cls, dataset: Dataset, usable: Usable, embedding: np.ndarray, model: Any) -> "Mapped":
        options = model.get_params()
        return cls(
            dataset, usable, embedding, model.prepare, options.get("metric", "euclidean"), options.get("unroll", False)
        )

    def print_quick_scores(self, *, err: bool) -> None:
        from uncrumple.metrics import evaluate

        rows = sample_rows(len(self.embedding), QUICK_SCORE_ROWS)
        try:
            scores = evaluate(self.points(rows), self.embedding[rows], metric=self.metric, unroll=self.unroll)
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

    def points(self, rows: np.ndarray) -> Any:
        return self.prepare(self.usable.points[rows])

    def save_plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        from uncrumple import plot

        rows = sample_rows(len(self.embedding), _DRAWN_ROWS)
        if len(rows) < len(self.embedding) or self.embedding.shape[1] > 3:
            note(f"The picture shows {len(rows):,} rows in their first {min(self.embedding.shape[1], 3)} coordinates.")
        figure = Figure(figsize=(7, 6), layout="constrained")
        axes = figure.add_subplot(projection="3d" if self.embedding.shape[1] > 2 else None)
        color = self._label(self.dataset.labels[0], rows) if self.dataset.labels else None
        plot.embedding(self.embedding[rows, :3], color=color, ax=axes)
        if self.embedding.shape[1] == 2:
            axes.set_adjustable("box")  # The picture takes the map's shape.
        save_figure(figure, path)

    def save_report(
        self, path: Path, rows: np.ndarray, *, title: str, model: Any = None, diagnosis: Any = None
    ) -> None:
        from uncrumple import report

        row_names = self.dataset.row_names(self.usable.input_rows(rows))
        columns = list(dict.fromkeys([*self.dataset.labels, *self.dataset.carried]))[:_MOST_LABELS]
        labels = {name: self._label(name, rows) for name in columns}
        report.build(
            self.points(rows) if model is None else self.usable.points[rows],  # A model prepares raw rows itself.
            self.embedding[rows],
            labels={name: values for name, values in labels.items() if name in self.dataset.labels or _groups(values)},
            names=row_names,
            model=model,
            metric=self.metric,
            unroll=self.unroll,
            title=title,
            diagnosis=diagnosis,
        ).save(path)
        note(f"Wrote {path}.")

    def _label(self, name: str, rows: np.ndarray) -> pd.Series:
        column = self.dataset.carried[name].iloc[self.usable.input_rows(rows)].reset_index(drop=True)
        if column.dtype.kind == "O" and column.nunique() > _MOST_LABELS and mostly_numeric(column):
            with suppress(ValueError):  # A label with a typo is still a label.
                return pd.Series(to_numbers(column), name=name)
        if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
            return column.astype(str).str.strip().str.normalize("NFC").where(column.notna())
        return column


def _groups(values: pd.Series) -> bool:
    """Whether colouring by these values could show anything: numbers, or categories that repeat."""
    return values.nunique() > 1 and (values.dtype.kind in "fiu" or values.nunique() <= len(values) / 2)


def print_scores(scores: dict[str, float], *, err: bool = False) -> None:
    for name, meaning in _MEANINGS.items():
        click.echo(f"  {name:<11}{scores[name]:>10.4g}  {meaning}", err=err)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150, format=path.suffix[1:].lower(), bbox_inches="tight")
    note(f"Wrote {path}.")
