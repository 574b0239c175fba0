"""Figures fit for a paper: room for the legend, and text that stays text."""

from functools import partial
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure


class OwnFigure(Figure):
    """One that we made, and whose size is therefore ours to change."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, layout="constrained", **options)


def axes_for(ax: Axes | None, *, solid: bool = False) -> Any:
    """`ax`, or the axes of a new figure. pyplot is imported only then, since that chooses a backend."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6.4, 5.2), FigureClass=OwnFigure).add_subplot(projection="3d" if solid else None)


def literal(text: object) -> str:
    """Users' text, safe from being read as a formula."""
    return str(text).replace("$", r"\$")


def finish(ax: Any, title: str | None) -> Any:
    if title is not None:
        ax.set_title(literal(title))
    ax.spines[["top", "right"]].set_visible(False)
    _keep_text_editable(ax.get_figure(root=True))
    return ax


def _keep_text_editable(figure: Any) -> None:
    """Editors take matplotlib's usual fonts for drawings. Its setting is global, so it is held only during a save."""
    if "savefig" not in vars(figure):
        figure.savefig = partial(_save, figure)


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages writes its fonts later, under the caller's setting, and they must be those that the text was set in.
    # It is known by its method, as its module is slow to import.
    with rc_context({} if hasattr(fname, "savefig") else {"pdf.fonttype": 42}):
        type(figure).savefig(figure, fname, **options)
