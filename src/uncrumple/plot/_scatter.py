"""Points in one to three dimensions, on equal axes, with a legend or a colour bar."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from uncrumple.metrics._picture import frame
from uncrumple.plot._colours import CATEGORY_COLOURS, GREY, INK, PALETTE, Colouring
from uncrumple.plot._figure import literal
from uncrumple.plot._legend import add_legend

_MARKERS = "o^s"
_VECTOR_POINTS = 5000  # more are drawn as an image within a PDF or SVG, which keeps the file small
_NAME_WIDTH = 22  # characters in a line
_EDGE = 0.06  # of the frame's longer side: how far outside it the outliers are drawn


def coordinates(points: np.ndarray, ax: Any) -> np.ndarray:
    """Where each point is drawn, with as many columns as `ax` has axes."""
    return _placed(points, ax)[0]


def _placed(points: np.ndarray, ax: Any) -> tuple[np.ndarray, np.ndarray]:
    """The same, and how far each point lies beyond its place. The points of a 1-D map are spread upward at random."""
    width = 3 if ax.name == "3d" else 2
    true = np.pad(points[:, :width], ((0, 0), (0, max(0, width - points.shape[1]))))
    low, high = frame(true)
    middle = (low + high) / 2
    room = (high - low) / 2 + _EDGE * (high - low).max()
    shares = np.abs((true - middle) / np.where(room, room, 1)).max(axis=1, keepdims=True)
    placed = np.where(shares > 1, middle + (true - middle) / np.maximum(shares, 1), true)
    beyond = true - placed
    if points.shape[1] == 1 and width == 2:
        placed[:, 1] = np.random.default_rng(0).random(len(points))
    return placed, beyond


def scatter(
    ax: Any, points: np.ndarray, colours: Colouring | None, *, key: bool = True, rows: np.ndarray | None = None
) -> None:
    """Draw all points or `rows`, in random order so that no group hides another. `key` adds the legend or the bar."""
    colours = colours and colours.within_palette()
    placed, beyond = (values if rows is None else values[rows] for values in _placed(points, ax))
    order = np.random.default_rng(0).permutation(len(placed))
    placed, beyond = placed[order], beyond[order]
    style = {"s": _marker_area(len(placed)), "linewidths": 0, "rasterized": len(placed) > _VECTOR_POINTS}
    if ax.name == "3d":
        style["depthshade"] = False
    if colours is None:
        ax.scatter(*placed.T, color=PALETTE[0], **style)
    elif colours.categories is None:
        values = colours.values[order]
        low, high = colours.limits or (None, None)
        known = np.isfinite(values)
        if not known.all():
            ax.scatter(*placed[~known].T, color=GREY, **style)
        drawn = ax.scatter(*placed[known].T, c=values[known], cmap=colours.scale, vmin=low, vmax=high, **style)
        if key:
            bar = ax.figure.colorbar(drawn, ax=ax, shrink=0.6, pad=0.1 if ax.name == "3d" else 0.03)
            bar.set_label(literal(colours.name or ""))
            if colours.limits and colours.ends:
                bar.set_ticks(colours.limits, labels=[literal(textwrap.fill(end, _NAME_WIDTH)) for end in colours.ends])
                bar.ax.yaxis.set_label_position("left")  # long words would push it far off
            bar.outline.set_visible(False)
    else:
        codes = colours.values[order]
        for turn in np.unique(codes // len(PALETTE)):
            chosen = codes // len(PALETTE) == turn
            paint = GREY if turn < 0 else np.array(CATEGORY_COLOURS)[codes[chosen]]
            ax.scatter(*placed[chosen].T, c=paint, marker=_MARKERS[max(turn, 0)], **style)
        if key:
            _legend(ax, colours)
    _mark_outliers(ax, placed[beyond.any(axis=1)])
    _frame(ax, points.shape[1])


def _mark_outliers(ax: Any, placed: np.ndarray) -> None:
    if len(placed):
        ax.scatter(*placed.T, s=70, marker="D", facecolors="none", edgecolors=INK, linewidths=0.7)
        text = "1 point lies" if len(placed) == 1 else f"{len(placed):,} points lie"
        ax.annotate(f"◇ {text} farther out", (1, 1), xycoords="axes fraction", ha="right", va="bottom", size="small")


def _marker_area(n_points: int) -> float:
    """In square points, chosen by eye. Large maps get the same ink in all, so dense parts keep their texture."""
    n_points = max(n_points, 1)
    return float(np.clip(min(400 / np.sqrt(n_points), 50_000 / n_points), 0.3, 30))


def _legend(ax: Any, colours: Colouring) -> None:
    entries = [
        (name, CATEGORY_COLOURS[code], _MARKERS[code // len(PALETTE)])
        for code, name in enumerate(colours.categories or ())
        if code in colours.values
    ] + [(colours.rest, GREY, "o")] * bool((colours.values < 0).any())
    add_legend(ax, entries, colours.name)


def _frame(ax: Any, n_columns: int) -> None:
    if ax.name == "3d":
        for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
            axis.set_major_locator(MaxNLocator(3))
            axis.set_pane_color((1, 1, 1, 0))
        ax.tick_params(labelsize="small", pad=0)
        ax.set_aspect("equal", adjustable="datalim")
    elif n_columns == 1:
        ax.set(yticks=[], ylim=(-1, 2), ylabel="heights are random")
        ax.spines["left"].set_visible(False)
    else:
        ax.set_aspect("equal", adjustable="datalim")
