"""The data that the page's script draws, as JSON. Long arrays travel as base64 of float32."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from uncrumple.metrics import Diagnosis
from uncrumple.plot._charts import diagram_groups, loss_curves
from uncrumple.plot._colours import CATEGORY_COLOURS, GREY, PALETTE, Colouring, colouring
from uncrumple.plot._marks import marks

_SYMBOLS = ("circle", "triangle-up", "square")


def packed(values: np.ndarray) -> dict[str, str]:
    return {"float32": base64.b64encode(np.asarray(values, dtype="<f4").tobytes()).decode()}


def the_map(image: np.ndarray, numbers: np.ndarray, diagnosis: Diagnosis) -> dict[str, Any]:
    flat = image[:, :2] - np.median(image[numbers, :2], axis=0)  # float32 keeps no digits far from the origin
    flat /= np.abs(flat).max() or 1
    if flat.shape[1] == 1:  # a strip, so that the points can be seen
        flat = np.column_stack([flat, np.random.default_rng(0).random(len(flat)) * np.ptp(flat) / 6])
    return {
        "map": [packed(column) for column in flat[numbers].T],
        "rows": numbers.tolist(),
        "marks": [
            mark._asdict() | {"line": [packed(column) for column in mark.line.T]} for mark in marks(diagnosis, flat)
        ],
    }


def solid(**stages: np.ndarray) -> dict[str, Any]:
    """Clouds of up to three columns, with one set of ranges, so that a change of stage does not move the view."""
    both = np.stack([np.pad(points, ((0, 0), (0, 3 - points.shape[1]))) for points in stages.values()])
    low, high = both.min(axis=(0, 1)), both.max(axis=(0, 1))
    size = (high - low).max() or 1
    both = (both - (low + high) / 2) / size
    clouds = {name: [packed(column) for column in points.T] for name, points in zip(stages, both, strict=True)}
    return clouds | {"extent": np.maximum((high - low) / size, 0.05).tolist()}


def colours(found: Colouring, chosen: np.ndarray, name: str) -> dict[str, Any]:
    values = found.values[chosen]
    if found.categories is not None:
        styles = ((colour, _SYMBOLS[code // len(PALETTE)]) for code, colour in enumerate(CATEGORY_COLOURS))
        entries = [(found.rest, GREY, _SYMBOLS[0])]
        entries += [(category, *style) for category, style in zip(found.categories, styles, strict=False)]
        return {"name": name, "values": packed(values + 1), "categories": entries}
    known = values[np.isfinite(values)]
    low, high = found.limits or ((known.min(), known.max()) if len(known) else (0, 1))
    span = float(high - low) or 1.0
    scale = [to_hex(colour) for colour in found.scale(np.linspace(0, 1, 11))]
    return {"name": name, "values": packed((values - low) / span), "low": float(low), "span": span, "scale": scale}


def groups(diagnosis: Diagnosis, chosen: np.ndarray) -> Iterator[dict[str, Any]]:
    for space, labels in (("map", diagnosis.map_groups), ("data", diagnosis.data_groups)):
        if labels.max() > 0:
            numbered = pd.Categorical.from_codes(labels, [f"group {label}" for label in range(labels.max() + 1)])
            yield colours(replace(colouring(numbered, len(labels)), rest="others"), chosen, f"groups in the {space}")


def charts(diagnosis: Diagnosis, model: Any) -> dict[str, Any]:
    def series(name: str, points: np.ndarray, colour: str) -> dict[str, Any]:
        return {"name": name, "x": packed(points[:, 0]), "y": packed(points[:, 1]), "colour": colour}

    curves, scale, label = loss_curves({} if model is None else model.history_)
    return {
        "diagrams": {
            space: [series(name, *group) for name, group in diagram_groups(diagnosis, space).items()]
            for space in ("data", "map")
        },
        "distances": series("pairs", diagnosis.distances, PALETTE[0]),
        "loss": {
            "curves": [series(*curve, colour) for curve, colour in zip(curves.items(), cycle(PALETTE))],
            "scale": scale,
            "label": label,
        },
        "grey": GREY,
    }
