"""A legend of categories beside a map, which leaves the map its room."""

import math
import textwrap
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from uncrumple.plot._figure import OwnFigure, literal

# From the roomiest down: the size of the letters, the most characters in a line, and the most lines in a name.
_STYLES = (("small", 44, 4), ("x-small", 30, 3), ("xx-small", 22, 2), ("xx-small", 14, 1))
_MOST_WIDTH = 1 / 3  # of the axes that a caller gave
_MOST_HEIGHT = 0.85  # of the axes, which leaves room for the title
_LINE, _SPACING = 1.2, 0.5  # in heights of the letters


def add_legend(ax: Any, entries: list[tuple[str, str, str]], title: str | None) -> None:
    """Of names, colours and markers. Our own figure is widened for it. In a caller's, the legend is made smaller."""
    figure, room = ax.get_figure(root=True), ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    handles = [Line2D([], [], color=colour, marker=marker, linestyle="none") for _, colour, marker in entries]
    for size, width, most_lines in _STYLES:
        names = [wrapped(name, width, most_lines) for name, _, _ in entries]
        letter = FontProperties(size=size).get_size_in_points()
        height = sum(_LINE * (name.count("\n") + 1) + _SPACING for name in names) * letter * figure.dpi / 72
        legend = ax.legend(
            handles,
            list(map(literal, names)),
            title=title and literal(wrapped(title, width, most_lines)),
            loc="center left",
            bbox_to_anchor=(1.1 if ax.name == "3d" else 1, 0.5),
            ncols=math.ceil(height / (_MOST_HEIGHT * room.height)) or 1,
            alignment="left",
            fontsize=size,
            title_fontsize=1.15 * letter,
            markerscale=min(letter / 8, 1),
            handlelength=1,
            handletextpad=0.4,
            columnspacing=1,
            frameon=False,
        )
        taken = legend.get_window_extent().width
        if isinstance(figure, OwnFigure):
            figure.set_figwidth(figure.get_figwidth() + taken / figure.dpi)
            break
        if taken <= _MOST_WIDTH * room.width:
            break
    # Equal axes widen their limits to each shape that they pass through, so the last shape has to come first.
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def wrapped(name: str, width: int, most_lines: int) -> str:
    """A name that is too long loses its middle, as long names often differ only at their ends."""
    kept = len(name := " ".join(name.split()))
    while len(lines := textwrap.wrap(name, width)) > most_lines:
        kept = min(kept - 1, width * most_lines - 1)
        name = f"{name[: kept // 2]}…{name[len(name) - (kept + 1) // 2 :]}"
    return "\n".join(lines)
