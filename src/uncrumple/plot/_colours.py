"""Turning a column of labels into categories or numbers, and the colours for them. The report uses these too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb

from uncrumple._structure.conditions.result import Comparison, called
from uncrumple._structure.groups import group_labels
from uncrumple.metrics import Diagnosis
from uncrumple.metrics._labels import has_categories, label_column

# Okabe and Ito's palette and part of Paul Tol's muted one, both made for colour-blind readers, and a brown.
_OKABE_ITO = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
PALETTE = (*_OKABE_ITO, "#332288", "#999933", "#882255", "#DDCC77", "#AA4499", "#663300")
GREY = "#BBBBBB"
INK = "#111111"  # for lines on a map, so no category has it
FAULT = "#D55E00"
# Past the palette it returns lighter, then darker, each time with another shape of marker.
CATEGORY_COLOURS = tuple(
    to_hex(kept * np.array(to_rgb(colour)) + added)
    for kept, added in ((1, 0), (0.55, 0.45), (0.6, 0))
    for colour in PALETTE
)
# matplotlib's own cyclic scales pass through white, which would hide part of a loop.
CYCLIC = LinearSegmentedColormap.from_list("cyclic", ["#332288", "#AA4499", "#E69F00", "#009E73", "#56B4E9", "#332288"])
_DIVERGING = LinearSegmentedColormap.from_list("diverging", ["#053061", "#3A8AC4", "#D3D3D3", "#E0683F", "#7F0018"])
_DOUBLINGS = 1, 3  # the least and the most that the scale of an enrichment spans, so that chance stays pale
_ALARM = LinearSegmentedColormap.from_list("alarm", ["#C9CED4", "#E69F00", "#B2182B", "#40001A"])


@dataclass(frozen=True)
class Colouring:
    """Numbers (NaN where missing), or, with `categories`, each point's place among them (-1 for the `rest`)."""

    values: np.ndarray
    name: str | None = None
    categories: tuple[str, ...] | None = None
    rest: str = "missing"
    scale: Colormap = field(default_factory=lambda: colormaps["viridis"])
    limits: tuple[float, float] | None = None
    ends: tuple[str, str] | None = None  # words for the limits
    meaning: str = ""

    def largest_categories(self) -> np.ndarray:
        """The rising places of the categories that get a colour of their own."""
        counts = np.bincount(self.values[self.values >= 0], minlength=len(self.categories or ()))
        return np.sort(np.argsort(-counts, kind="stable")[: len(CATEGORY_COLOURS)])

    def within_palette(self) -> "Colouring":
        """The same, with the smallest categories among the rest if there are more categories than colours."""
        if self.categories is None or len(self.categories) <= len(CATEGORY_COLOURS):
            return self
        largest = self.largest_categories()
        places = np.full(len(self.categories) + 1, -1)  # the last is for the rest
        places[largest] = np.arange(len(largest))
        categories = tuple(self.categories[place] for place in largest)
        return Colouring(places[self.values], self.name, categories, f"{len(self.categories) - len(largest):,} others")


def colouring(labels: Any, n_rows: int) -> Colouring:
    """Text, booleans and a few distinct whole numbers are categories. Other numbers lie on a scale."""
    column = label_column(labels, n_rows)
    name = None if column.name is None else str(column.name)
    if not has_categories(column):
        return Colouring(column.to_numpy(), name)
    return Colouring(column.cat.codes.to_numpy(dtype=np.int64), name, tuple(map(str, column.cat.categories)))


def comparison_colourings(comparison: Comparison) -> tuple[Colouring, Colouring]:
    """By the enrichment, and by the regions."""
    regions, (reference, other) = comparison.regions, map(called, comparison.conditions)
    reach = float(np.clip(np.ceil(np.log2(max((region.ratio for region in regions), default=1))), *_DOUBLINGS))
    enrichment = Colouring(
        comparison.enrichment.astype(np.float32),
        "enrichment",
        scale=_DIVERGING,
        limits=(-reach, reach),
        ends=(f"{2**reach:g} times more in {reference}", f"{2**reach:g} times more in {other}"),
        meaning=f"How much more common {other} is than {reference} round a point, in doublings. Grey is no change.",
    )
    names = tuple(region.name for region in regions)
    codes = group_labels(regions, len(comparison.enrichment))
    return enrichment, Colouring(codes, "regions that differ", names, "in no region", meaning=comparison.headline)


def diagnostics(diagnosis: Diagnosis) -> dict[str, Colouring]:
    """The per-point findings of a diagnosis, by attribute name, each on a fixed scale so that maps can be compared."""
    nearest = f"The share of a point's {diagnosis.n_neighbors} nearest neighbours in the map that are"
    return {
        "neighbors_kept": Colouring(
            diagnosis.neighbors_kept,
            "neighbours kept",
            limits=(0, 1),
            ends=("none", "all (best)"),
            meaning=f"{nearest} its neighbours in the data. The mean is {diagnosis.neighbors_kept.mean():.0%}.",
        ),
        "false_neighbors": Colouring(
            diagnosis.false_neighbors,
            "false neighbours",
            scale=_ALARM,
            limits=(0, 1),
            ends=("none (best)", "all"),
            meaning=f"{nearest} far from it in the data.",
        ),
        "stretch": Colouring(
            np.log2(np.maximum(diagnosis.stretch, 2**-10)),  # a neighbourhood drawn as one dot has no logarithm
            "stretch",
            scale=colormaps["coolwarm"],
            limits=(-2, 2),
            ends=("4 times too small", "4 times too large"),
            meaning="How large a point's neighbourhood is drawn, in doublings from the usual. Grey, at 0, is best.",
        ),
        "on_tear": Colouring(
            diagnosis.on_tear - 1,
            "tears",
            ("on a tear",),
            "whole",
            meaning="A point on a tear is drawn far from a quarter or more of its true neighbours. Whole is best.",
        ),
    }
