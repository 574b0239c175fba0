"""The picture and the report of an update, which show the new rows over the old.

Of the earlier map's columns they show only that of --color: the others may be ones that `embed --exclude` kept out.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.rows import sample_rows
from uncrumple._cli.growing import Whole
from uncrumple._cli.notes import note, note_written, say
from uncrumple._cli.results import save_figure
from uncrumple._data.data import Data
from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable
from uncrumple._io.models import columns_of
from uncrumple._io.names import Lookup
from uncrumple.metrics import diagnose
from uncrumple.metrics._labels import first_with_categories

_DRAWN_ROWS = 500_000
_STATES = {"old": "0.78", "joined a known region": "#0072b2", "formed a new region": "#d55e00"}


@dataclass
class Shown:
    model: Any  # with `update_`, unless nothing was added
    whole: Whole
    dataset: Dataset
    usable: Usable
    color: str | None

    def save_plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        from uncrumple import plot
        from uncrumple.plot._scatter import marker_area

        rows = sample_rows(len(self._states), _DRAWN_ROWS)
        places = self.model.embedding_[rows, :2]
        if len(rows) < len(self._states) or self.model.embedding_.shape[1] > 2:
            note(f"The picture shows {len(rows):,} rows in their first {places.shape[1]} coordinates.")
        places = np.pad(places, [(0, 0), (0, 2 - places.shape[1])])
        figure = Figure(figsize=(7 * (1 + len(self._colors)), 6), layout="constrained")
        axes, *others = figure.subplots(1, 1 + len(self._colors), squeeze=False)[0]
        for state, color in _STATES.items():
            if count := np.sum(self._states == state):
                own = places[self._states[rows] == state]
                style = {"s": marker_area(len(rows)), "linewidths": 0, "rasterized": True}
                axes.scatter(*own.T, color=color, label=f"{count:,} {state}", **style)
        axes.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[], frame_on=False)
        legend = axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
        for handle in legend.legend_handles:
            handle.set_sizes([30])
        for other, values in zip(others, self._colors.values(), strict=True):
            plot.embedding(places, color=values.iloc[rows], ax=other)
        save_figure(figure, path)

    def save_report(self, path: Path, *, title: str) -> None:
        """The old rows' file is not at hand, so the map is judged against the rows as the model holds them."""
        from uncrumple import report

        say("Judging the map ...")
        fitted, names, metric = self.model.map_, None, "euclidean"
        numbers = fitted.rows
        order = np.argsort(numbers)
        if fitted.coordinates is None:
            points, metric = fitted.held_rows()[order], self.model.metric
        else:
            pca, points = fitted.coordinates.pca, fitted.held_rows()[order]
            is_whole = pca.axes.shape[0] == pca.axes.shape[1]
            points = pca.restore(points) if is_whole else pca.scale * points
            names = None if is_whole else [f"component {at + 1}" for at in range(points.shape[1])]
        selection = self.model.preparation_.selection
        own = selection.labels if selection else list(columns_of(self.model))
        names = names or (own if len(own) == points.shape[1] else None)
        rows = numbers[order]
        lines = [str(self.model.update_)] if hasattr(self.model, "update_") else []
        lines.append(f"The map is judged against the {len(rows):,} distinct rows that the model holds, as prepared.")
        labels = {"update": pd.Series(pd.Categorical(self._states, list(_STATES))), **self._colors}
        places = self.model.embedding_[rows]
        data = Data.of(points, feature_names=names, metric=metric, unroll=self.model.unroll)
        # The verdict names places by the user's classes. Old and new rows lie all over the map, and name none.
        classes = first_with_categories(values.iloc[rows] for values in self._colors.values())
        report.build(
            data,
            places,
            labels={name: values.iloc[rows] for name, values in labels.items()},
            names=self._names()[rows],
            diagnosis=diagnose(data, places, labels=classes, flags=True),
            title=title,
            notes=lines,
            metric=metric,
        ).save(path)
        note_written(path)

    @cached_property
    def _file_rows(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.whole.places[:, 0]))

    @cached_property
    def _states(self) -> np.ndarray:
        codes = np.zeros(len(self.model.embedding_), int)
        if update := getattr(self.model, "update_", None):
            codes[update.n_old :] = 1 + update.is_new_region
        return np.array(list(_STATES))[codes]

    @cached_property
    def _colors(self) -> dict[str, pd.Series]:
        if self.color is None or self.dataset.labels[0] in self.dataset.excluded:
            return {}
        carried = self.whole.carried
        if (at := Lookup(list(carried)).get(self.dataset.labels[0])) is None:
            return {}
        name = carried.columns[at]
        return {name: Dataset(points=None, carried=carried).typed(name).iloc[self._file_rows].rename(name)}

    def _names(self) -> np.ndarray:
        """The new rows' own, and for the others their numbers in the whole map."""
        names = np.char.add("row ", (self._file_rows + 1).astype(str)).astype(object)
        if update := getattr(self.model, "update_", None):
            rows = self.usable.input_rows(np.arange(len(update.is_copy)))
            own = self.dataset.row_names(rows)
            if own[0] != f"row {rows[0] + 1}":
                names[update.n_old :] = own
        return names
