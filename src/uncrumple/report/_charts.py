"""The page's small charts. They are the figures of `uncrumple.plot`, as images."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial.distance import cdist

from uncrumple import plot
from uncrumple.metrics import Diagnosis, Loop
from uncrumple.plot._charts import STATUS_COLOURS
from uncrumple.plot._colours import Colouring
from uncrumple.plot._figure import OwnFigure

_INCHES = (3.8, 3.1)
_BUTTON = 0.35  # inches that a loop's button takes, where the chart is narrowest
_SAME_ANGLES = 0.5
_STILL_DPI = 100
_DPI = 170  # about two pixels for each on the page, for sharp screens and for print


class Dot(NamedTuple):
    """A loop's button on its chart, in shares of the image from the upper left."""

    loop: int  # its position in `Diagnosis.loops`
    number: int  # as the reader knows it
    text: str
    colour: str
    left: float
    top: float


class Chart(NamedTuple):
    name: str
    title: str
    note: str
    image: str
    dots: tuple[Dot, ...] = ()
    has_news: bool = True


def charts(diagnosis: Diagnosis, model: Any) -> Iterator[Chart]:
    for space in ("data", "map"):
        ax = plot.diagram(diagnosis, space, _axes(), title="")
        dots = tuple(_dots(diagnosis, space, ax))
        note = "A dot for each hole. The higher above the line, the clearer." + " Click a number." * bool(dots)
        yield Chart(f"diagram-{space}", f"Loops of the {space}", note, _image(ax), dots, bool(dots))
    note = "A dot for each pair of rows. A thin straight band is best."
    yield Chart("distances", "Distances", note, _image(plot.distances(diagnosis, _axes())))
    is_network = model is not None and not model.get_params().get("refine")
    if is_network and getattr(model, "history_", None) and (ax := plot.history(model, _axes())).lines:
        yield Chart("history", "Training", "Each term of the loss, by step.", _image(ax))


def still(points: np.ndarray, colours: Colouring | None) -> str:
    """The map itself, for where the page's script may not run."""
    figure = OwnFigure(figsize=(7, 5.5), dpi=_STILL_DPI)
    return _image(plot.embedding(points, colours, figure.add_subplot(projection="3d" if points.shape[1] > 2 else None)))


def _axes() -> Axes:
    return Figure(figsize=_INCHES, dpi=_DPI, layout="constrained").add_subplot()


def _image(ax: Any) -> str:
    file = io.BytesIO()
    ax.figure.savefig(file, format="png", dpi="figure", bbox_inches=ax.figure.bbox_inches)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _dots(diagnosis: Diagnosis, space: str, ax: Any) -> Iterator[Dot]:
    """Each button takes the free place nearest to its loop's dot, and a line on `ax` joins the two."""
    loops = [(place, loop) for place, loop in enumerate(diagnosis.loops) if loop.found_in == space]
    if not loops:
        return
    figure, numbers = ax.figure, loop_numbers(diagnosis.loops)
    figure.draw_without_rendering()  # settles where the dots are
    figure.set_layout_engine("none")
    dots = (ax.transData + figure.dpi_scale_trans.inverted()).transform([(one.birth, one.death) for _, one in loops])
    corner = ax.bbox.min / figure.dpi + _BUTTON / 2  # the axes' numbers stay in sight
    grid = np.meshgrid(*map(np.arange, corner, np.subtract(_INCHES, _BUTTON / 2), [_BUTTON / 4] * 2))
    places = np.column_stack([axis.ravel() for axis in grid])
    room = cdist(places, dots).min(axis=1) + _BUTTON / 3  # a button covers no dot
    for (place, loop), dot in zip(loops, dots, strict=True):
        is_free = room >= min(_BUTTON, room.max())
        chosen = places[is_free][cdist([dot], places[is_free]).argmin()]
        room = np.minimum(room, cdist([chosen], places)[0])
        colour, (left, height) = STATUS_COLOURS[loop.status], chosen / _INCHES
        figure.add_artist(Line2D(*np.transpose([dot, chosen]), color=colour, lw=0.7, transform=figure.dpi_scale_trans))
        yield Dot(place, numbers[place], f"Loop {numbers[place]}: {loop.status}", colour, left, 1 - height)


def loop_numbers(loops: Sequence[Loop]) -> list[int]:
    """From 1 up. A loop that both spaces have is listed twice, and gets one number."""
    numbers: list[int] = []
    for place, loop in enumerate(loops):
        twins = [
            (_agreement(loop, other), number)
            for other, number in zip(loops[:place], numbers, strict=True)
            if other.status == loop.status == "kept" and other.found_in != loop.found_in and numbers.count(number) == 1
        ]
        agreement, number = max(twins, default=(0, 0))
        numbers.append(number if agreement > _SAME_ANGLES else max(numbers, default=0) + 1)
    return numbers


def _agreement(one: Loop, other: Loop) -> float:
    """1 where two loops give the rows the same angles, up to a turn and a mirror, and near 0 for unrelated ones."""
    first, second = (np.nan_to_num(np.exp(1j * np.asarray(loop.angles))) for loop in (one, other))
    fewer = max(min(np.count_nonzero(first), np.count_nonzero(second)), 1)
    return float(max(abs(first @ second), abs(first @ second.conj())) / fewer)
