"""The page's small charts. They are the figures of `uncrumple.plot`, as images."""

import base64
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncrumple import plot
from uncrumple.metrics import Diagnosis

_INCHES = (3.8, 3.1)
_DPI = 170  # about two pixels for each on the page, for sharp screens and for print


class Dot(NamedTuple):
    """A loop's place on its chart, in shares of the image from the upper left."""

    loop: int
    text: str
    left: float
    top: float


class Chart(NamedTuple):
    name: str
    title: str
    note: str
    image: str
    dots: tuple[Dot, ...] = ()


def charts(diagnosis: Diagnosis, model: Any) -> Iterator[Chart]:
    for space in ("data", "map"):
        ax = plot.diagram(diagnosis, space, _axes(), title="")
        image = _image(ax)  # drawing settles where the dots are
        note = "A dot for each loop. A clear one dies several times later than it is born: click it to see it."
        yield Chart(f"diagram-{space}", f"Loops of the {space}", note, image, tuple(_dots(diagnosis, space, ax)))
    note = "A dot for each pair of rows. A thin straight band is best."
    yield Chart("distances", "Distances", note, _image(plot.distances(diagnosis, _axes())))
    if model is not None and (ax := plot.history(model, _axes())).lines:
        yield Chart("history", "Training", "Each term of the loss, by step.", _image(ax))


def _axes() -> Axes:
    return Figure(figsize=_INCHES, dpi=_DPI, layout="constrained").add_subplot()


def _image(ax: Any) -> str:
    file = io.BytesIO()
    ax.figure.savefig(file, format="png", dpi=_DPI, bbox_inches=ax.figure.bbox_inches)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _dots(diagnosis: Diagnosis, space: str, ax: Any) -> Iterator[Dot]:
    to_shares = ax.transData + ax.figure.transFigure.inverted()
    for number, loop in enumerate(diagnosis.loops):
        if loop.found_in == space:
            left, height = to_shares.transform((loop.birth, loop.death))
            yield Dot(number, f"Loop {number + 1}, of the {space}: {loop.status}", float(left), float(1 - height))
