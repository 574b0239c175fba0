"""Charts about a map: its loops, its distances and its training."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from uncrumple.metrics import Diagnosis
from uncrumple.plot._colours import FAULT, GREY, PALETTE
from uncrumple.plot._figure import axes_for, finish, literal

STATUS_COLOURS = {"kept": PALETTE[0], "lost": FAULT, "invented": FAULT, "unconfirmed": PALETTE[1]}
_CURVE_POINTS = 200


def diagram(diagnosis: Diagnosis, of: str = "data", ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw a persistence diagram, with the fate of each significant loop.

    Parameters
    ----------
    diagnosis : uncrumple.metrics.Diagnosis
        As `diagnose` returns it.
    of : {"data", "map"}, default="data"
        Whose loops to draw.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> found = diagnose(ring.points, ring.points[:, :2])
    >>> ax = plot.diagram(found, "map")
    """
    if of not in ("data", "map"):
        raise ValueError(f"of must be 'data' or 'map', not {of!r}.")
    ax = axes_for(ax)
    groups = _diagram_groups(diagnosis, of)
    for name, (bars, colour) in groups.items():
        ax.scatter(*bars.T, color=colour, s=12 if colour == GREY else 40, linewidths=0, label=name, clip_on=False)
    top = 1.08 * max((bars.max() for bars, _ in groups.values()), default=1)
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="birth", ylabel="death", aspect="equal")
    if groups:
        ax.legend(loc="lower right", frameon=False)
    return finish(ax, f"Loops of the {of}" if title is None else title)


def _diagram_groups(diagnosis: Diagnosis, of: str) -> dict[str, tuple[np.ndarray, str]]:
    """Bars (m, 2) and a colour for each status that occurs. The significant ones come last, to be drawn on top."""
    groups = {"not significant": (diagnosis.data_diagram if of == "data" else diagnosis.map_diagram, GREY)}
    for status, colour in STATUS_COLOURS.items():
        bars = [(loop.birth, loop.death) for loop in diagnosis.loops if (loop.found_in, loop.status) == (of, status)]
        groups[status] = np.array(bars), colour
    return {name: group for name, group in groups.items() if len(group[0])}


def distances(diagnosis: Diagnosis, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw the distances of pairs of rows in the map against those in the data: a Shepard diagram.

    Parameters
    ----------
    diagnosis : uncrumple.metrics.Diagnosis
        As `diagnose` returns it.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> found = diagnose(ring.points, ring.points[:, :2])
    >>> ax = plot.distances(found)
    """
    ax = axes_for(ax)
    ax.scatter(*diagnosis.distances.T, color=PALETTE[0], s=5, alpha=0.3, linewidths=0, rasterized=True)
    ax.set(xlabel="distance in the data", ylabel="distance in the map", xlim=0, ylim=0)
    return finish(ax, title)


def history(model: Any, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw each loss term against the step.

    Parameters
    ----------
    model : fitted Uncrumple or MRTG, or its `history_`
        Whose loss terms to draw.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import plot
    >>> ax = plot.history({"step": [0, 1, 2], "distances": [4.0, 2.0, 1.5]})
    """
    ax = axes_for(ax)
    curves, scale, label = _loss_curves(model if isinstance(model, Mapping) else model.history_)
    for (name, curve), colour in zip(curves.items(), cycle(PALETTE)):
        ax.plot(*curve.T, color=colour, label=literal(name))
    ax.set(xlabel="step", ylabel=label)
    if curves:
        ax.set_yscale(scale)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return finish(ax, title)


def _loss_curves(record: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], Literal["log", "linear"], str]:
    """Steps and losses, (m, 2), as means over short runs, with the scale and the label of an axis that shows all.

    Steps at which a term was not taken are left out.
    """
    curves = {}
    for name, losses in record.items():
        points = np.column_stack([record["step"], losses]).astype(np.float64)
        points = points[np.isfinite(points[:, 1]) & (points[:, 1] != 0)]
        if name != "step" and len(points):
            runs = np.array_split(points, min(len(points), _CURVE_POINTS))
            curves[name] = np.array([run.mean(axis=0) for run in runs])
    if all((curve[:, 1] > 0).all() for curve in curves.values()):
        return curves, "log", "loss"
    relative = {name: curve / [1, np.abs(curve[:, 1]).max()] for name, curve in curves.items()}
    return relative, "linear", "loss / its largest size"
