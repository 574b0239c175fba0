"""The categories' names on a map. Each stands on its points or beside them, where it hides least.

The page places its names by the same rule, in names.js.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import Bbox, IdentityTransform
from mpl_toolkits.mplot3d import proj3d
from scipy.spatial import KDTree

from uncrumple._arrays.rows import sample_rows
from uncrumple.plot._colours import INK, Colouring
from uncrumple.plot._figure import literal
from uncrumple.plot._legend import wrapped
from uncrumple.plot._scatter import coordinates

_WIDTH, _LINES = 22, 4  # of a name, in characters and in lines
_SAMPLE = 500  # points of each category, by which its name is placed
_MARGIN = 2  # round a name, in printer's points
_MOST_COVERED = 0.5  # of a category's points. A name that would hide more is left to the legend
_COST_OF_A_POINT = 0.005  # that a name stands from its category's middle, in shares of a category that it hides
_COST_OF_DOUBT = 0.4  # where another category's middle is about as near to a name as its own
# On the middle, and then in sixteen directions at each gap from it, in printer's points.
_GAPS = np.r_[0, np.repeat([7, 15, 27, 45], 16)]
_ANGLES = np.tile(np.arange(16), 4) * np.pi / 8
_DIRECTIONS = np.vstack([[0, 0], np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)])])


def annotate_categories(ax: Any, points: np.ndarray, colours: Colouring) -> None:
    colours, placed = colours.within_palette(), coordinates(points, ax)
    counts = np.bincount(colours.values[colours.values >= 0])
    codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    *samples, rest = (
        own[sample_rows(len(own), _SAMPLE)] for own in (placed[colours.values == at] for at in [*codes, -1])
    )
    if samples:
        ax.add_artist(_Names(ax, [(colours.categories or ())[code] for code in codes], samples, rest))


class _Names(Artist):
    """Moves the names just before each drawing, as only then is the size of the map known. The first has first pick."""

    zorder = 2.9  # texts are drawn at 3

    def __init__(self, ax: Any, names: list[str], samples: list[np.ndarray], rest: np.ndarray) -> None:
        super().__init__()
        self.set_in_layout(False)
        self.samples = [*samples, rest]
        # The mean of two patches would be in neither.
        self.middles = np.array([own[KDTree(own).query(own, [1 + len(own) // 3])[0].argmin()] for own in samples])
        # A white outline would turn the letters of a PDF into drawings, so they lie on a white patch.
        patch = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
        style = {"ha": "center", "va": "center", "size": "small", "bbox": patch, "in_layout": False}
        write = ax.text2D if ax.name == "3d" else ax.text
        self.texts = [
            write(0.5, 0.5, literal(wrapped(name, _WIDTH, _LINES)), transform=ax.transAxes, **style) for name in names
        ]

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        point = renderer.points_to_pixels(1)
        room = _Room(ax.bbox, list(map(self._pixels_in_view, self.samples)), self._pixels_in_view(self.middles))
        for text, middle in zip(self.texts, self.middles, strict=True):
            text.set_visible(True)  # or it has no size
            half = text.get_window_extent(renderer).size / 2 + _MARGIN * point
            shown = self._pixels_in_view(middle[None])
            found = room.take(shown[0], half, point) if len(shown) else None
            text.set_visible(found is not None)
            if found is not None:
                place, line = found
                text.set_position(ax.transAxes.inverted().transform(place))
                Line2D(*line.T, color=INK, lw=0.5, transform=IdentityTransform(), figure=ax.figure).draw(renderer)

    def _pixels_in_view(self, points: np.ndarray) -> np.ndarray:
        ax: Any = self.axes
        flat = np.column_stack(proj3d.proj_transform(*points.T, ax.M)[:2]) if ax.name == "3d" else points
        pixels = ax.transData.transform(flat)
        return pixels[((pixels >= ax.bbox.min) & (pixels <= ax.bbox.max)).all(axis=1)]


class _Room:
    """What is left of a `frame` that shows these `samples`, in pixels."""

    def __init__(self, frame: Bbox, samples: list[np.ndarray], middles: np.ndarray) -> None:
        self.frame, self.samples, self.middles = frame, [own for own in samples if len(own)], middles
        self.boxes: list[Bbox] = []
        self.lines: list[Path] = []

    def take(self, middle: np.ndarray, half: np.ndarray, point: float) -> tuple[np.ndarray, np.ndarray] | None:
        """The centre of the best free box that reaches `half` to each side, and the line to it from the `middle`."""
        shifts = half * _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True, initial=0.5)
        places = middle + shifts + _DIRECTIONS * _GAPS[:, None] * point
        places = np.clip(places, self.frame.min + half, self.frame.max - half)
        shares = np.array([(np.abs(own - places[:, None]) < half).all(axis=2).mean(axis=1) for own in self.samples])
        others = self.middles[(self.middles != middle).any(axis=1)]
        around = half + 1.5 * _GAPS[:, None, None] * point
        is_doubtful = (np.abs(others - places[:, None]) < around).all(axis=2).any(axis=1)
        for at in np.argsort(
            _COST_OF_DOUBT * is_doubtful + shares.sum(axis=0) + _COST_OF_A_POINT * _GAPS, kind="stable"
        ):
            box = Bbox([places[at] - half, places[at] + half])
            line = Path(ends := np.array([middle, np.clip(middle, box.min, box.max)]))
            crossings = [(line, other) for other in self.boxes] + [(other, box) for other in self.lines]
            is_free = not box.count_overlaps(self.boxes) and not any(one.intersects_bbox(two) for one, two in crossings)
            if is_free and shares[:, at].max() <= _MOST_COVERED:
                self.boxes.append(box)
                self.lines.append(line)
                return places[at], ends
        return None
