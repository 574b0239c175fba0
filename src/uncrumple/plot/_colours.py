"""Turning a column of labels into categories or numbers, and the colours for them. The report uses these too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb

# Okabe and Ito's palette and part of Paul Tol's muted one, both made for colour-blind readers.
_OKABE_ITO = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
PALETTE = (*_OKABE_ITO, "#332288", "#999933", "#882255", "#AA4499", "#DDCC77", "#222222")
GREY = "#BBBBBB"
FAULT = "#D55E00"
# Past the palette it returns lighter, then darker, each time with another shape of marker.
CATEGORY_COLOURS = tuple(
    to_hex(kept * np.array(to_rgb(colour)) + added)
    for kept, added in ((1, 0), (0.55, 0.45), (0.6, 0))
    for colour in PALETTE
)
_FEW_WHOLE_NUMBERS = 24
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


def colouring(labels: Any, n_rows: int) -> Colouring:
    """Text, booleans and a few distinct whole numbers are categories. Other numbers lie on a scale."""
    if np.shape(labels) != (n_rows,):
        raise ValueError(f"Colours need one value for each of the {n_rows} rows, but have shape {np.shape(labels)}.")
    is_pandas = isinstance(labels, pd.Series | pd.Index | pd.Categorical | list | tuple)
    column = pd.Series(labels if is_pandas else np.asarray(labels)).infer_objects()
    name = None if column.name is None else str(column.name)
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        known = np.isfinite(numbers)
        distinct = np.unique(numbers[known])
        if len(distinct) > _FEW_WHOLE_NUMBERS or (distinct % 1).any() or (np.abs(distinct) > 2**62).any():
            return Colouring(np.where(known, numbers, np.nan), name)
        column = column.where(known).astype("Int64")
    found = pd.Categorical(column).remove_unused_categories()
    counts = np.bincount(found.codes[found.codes >= 0], minlength=len(found.categories))
    shown = found.set_categories(found.categories[np.sort(np.argsort(-counts, kind="stable")[: len(CATEGORY_COLOURS)])])
    left_out = len(counts) - len(shown.categories)
    rest = f"{left_out:,} others" if left_out else "missing"
    return Colouring(shown.codes.astype(np.int64), name, tuple(map(str, shown.categories)), rest)


def diagnostics(diagnosis: Any) -> dict[str, Colouring]:
    """The per-point findings of a diagnosis, by attribute name, each on a fixed scale so that maps can be compared."""
    stretch = np.log2(np.clip(diagnosis.stretch, 2**-10, None))
    return {
        "neighbors_kept": Colouring(diagnosis.neighbors_kept, "neighbours kept", limits=(0, 1)),
        "false_neighbors": Colouring(diagnosis.false_neighbors, "false neighbours", scale=_ALARM, limits=(0, 1)),
        "stretch": Colouring(stretch, "stretch (log₂)", scale=colormaps["coolwarm"], limits=(-2, 2)),
        "on_tear": Colouring(diagnosis.on_tear - 1, "tears", ("on a tear",), "whole"),
    }
