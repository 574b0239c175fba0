"""The page's small charts. They are the figures of `uncrumple.plot`, as images."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncrumple import plot
from uncrumple.metrics import Diagnosis, Loop

_INCHES = (3.8, 3.1)
_SAME_ANGLES = 0.5
_DPI = 170  # about two pixels for each on the page, for sharp screens and for print


class Dot(NamedTuple):
    """A loop's place on its chart, in shares of the image from the upper left."""

    loop: int  # its position in `Diagnosis.loops`
    number: int  # as the reader knows it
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
        note = "A dot for each hole. The higher above the line, the clearer. Click a numbered one to see its loop."
        yield Chart(f"diagram-{space}", f"Loops of the {space}", note, image, tuple(_dots(diagnosis, space, ax)))
    note = "A dot for each pair of rows. A thin straight band is best."
    yield Chart("distances", "Distances", note, _image(plot.distances(diagnosis, _axes())))
    is_network = model is not None and not model.get_params().get("refine")
    if is_network and getattr(model, "history_", None) and (ax := plot.history(model, _axes())).lines:
        yield Chart("history", "Training", "Each term of the loss, by step.", _image(ax))


def _axes() -> Axes:
    return Figure(figsize=_INCHES, dpi=_DPI, layout="constrained").add_subplot()


def _image(ax: Any) -> str:
    file = io.BytesIO()
    ax.figure.savefig(file, format="png", dpi=_DPI, bbox_inches=ax.figure.bbox_inches)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _dots(diagnosis: Diagnosis, space: str, ax: Any) -> Iterator[Dot]:
    to_shares = ax.transData + ax.figure.transFigure.inverted()
    for place, (number, loop) in enumerate(zip(loop_numbers(diagnosis.loops), diagnosis.loops, strict=True)):
        if loop.found_in == space:
            left, height = to_shares.transform((loop.birth, loop.death))
            yield Dot(place, number, f"Loop {number}: {loop.status}", float(left), float(1 - height))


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
