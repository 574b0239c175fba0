"""Points in one to three dimensions, on equal axes, with a legend or a colour bar."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from uncrumple.plot._axes import literal
from uncrumple.plot._colours import CATEGORY_COLOURS, GREY, PALETTE, Colouring

_MARKERS = "o^s"
_VECTOR_POINTS = 5000  # more are drawn as an image within a PDF or SVG, which keeps the file small
_LEGEND_ROWS = 20


def coordinates(points: np.ndarray, ax: Any) -> np.ndarray:
    """As many columns as `ax` has axes. A 1-D map is spread upward at random, so that its points can be seen."""
    width = 3 if ax.name == "3d" else 2
    if points.shape[1] == 1 and width == 2:
        return np.column_stack([points, np.random.default_rng(0).random(len(points))])
    return np.pad(points[:, :width], ((0, 0), (0, max(0, width - points.shape[1]))))


def scatter(ax: Any, points: np.ndarray, colours: Colouring | None, *, key: bool = True) -> None:
    """Draw in random order, so that no group hides another for coming last. `key` adds the legend or the bar."""
    colours = colours and colours.within_palette()
    order = np.random.default_rng(0).permutation(len(points))
    placed = coordinates(points, ax)[order]
    style = {"s": marker_area(len(points)), "linewidths": 0, "rasterized": len(points) > _VECTOR_POINTS}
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
                bar.set_ticks(colours.limits, labels=colours.ends)
            bar.outline.set_visible(False)
    else:
        codes = colours.values[order]
        for turn in np.unique(codes // len(PALETTE)):
            chosen = codes // len(PALETTE) == turn
            paint = GREY if turn < 0 else np.array(CATEGORY_COLOURS)[codes[chosen]]
            ax.scatter(*placed[chosen].T, c=paint, marker=_MARKERS[max(turn, 0)], **style)
        if key:
            _legend(ax, colours)
    _frame(ax, points.shape[1])


def marker_area(n_points: int) -> float:
    """In square points, chosen by eye. Large maps get the same ink in all, so dense parts keep their texture."""
    n_points = max(n_points, 1)
    return float(np.clip(min(400 / np.sqrt(n_points), 50_000 / n_points), 0.3, 30))


def _legend(ax: Any, colours: Colouring) -> None:
    entries = [
        (name, CATEGORY_COLOURS[code], _MARKERS[code // len(PALETTE)])
        for code, name in enumerate(colours.categories or ())
    ] + [(colours.rest, GREY, "o")] * bool((colours.values < 0).any())
    ax.legend(
        [Line2D([], [], color=colour, marker=marker, linestyle="none") for _, colour, marker in entries],
        [literal(name) for name, _, _ in entries],
        title=colours.name and literal(colours.name),
        loc="center left",
        bbox_to_anchor=(1.1 if ax.name == "3d" else 1, 0.5),
        ncols=-(-len(entries) // _LEGEND_ROWS),
        alignment="left",
        fontsize="small",
        handletextpad=0.2,
        frameon=False,
    )


def _frame(ax: Any, n_columns: int) -> None:
    if ax.name == "3d":
        for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
            axis.set_major_locator(MaxNLocator(3))
            axis.set_pane_color((1, 1, 1, 0))
        ax.tick_params(labelsize="small", pad=0)
        ax.set_aspect("equal", adjustable="datalim")
    elif n_columns == 1:
        ax.set(yticks=[], ylim=(-1, 2))
        ax.spines["left"].set_visible(False)
    else:
        ax.set_aspect("equal", adjustable="datalim")
