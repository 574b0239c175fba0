"""What all figures share."""

from typing import Any

from matplotlib.axes import Axes


def axes_for(ax: Axes | None, *, solid: bool = False) -> Any:
    """`ax`, or the axes of a new figure. pyplot is imported only then, since that chooses a backend."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6.4, 5.2), layout="constrained").add_subplot(projection="3d" if solid else None)


def literal(text: object) -> str:
    """Users' text, safe from being read as a formula."""
    return str(text).replace("$", r"\$")


def finish(ax: Any, title: str | None) -> Any:
    if title is not None:
        ax.set_title(literal(title))
    ax.spines[["top", "right"]].set_visible(False)
    return ax
