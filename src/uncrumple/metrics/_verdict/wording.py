"""Small pieces of English, and naming some points by their label and by where they are in the picture."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from uncrumple._arrays.rows import sample_rows
from uncrumple.metrics._labels import has_categories
from uncrumple.metrics._picture import FEWEST_POINTS, frame

NO_ROWS = np.empty(0, np.int64)
MOST_NAMED = 3  # places in one sentence, or sentences of one kind

MOST_REGIONS = 100  # pairs of regions are compared, so the largest must do
_COMPASS = (
    ("lower left", "bottom", "lower right"),
    ("left", "centre", "right"),
    ("upper left", "top", "upper right"),
)
_THIN = 0.25  # along an axis this much shorter than the other, everything is in the middle
_SPOT_RADIUS = 0.12  # of the picture's longer side: about a third of one compass cell either way
_SPOT_PROBES = 500
_MOST = 0.75  # the share that lets a label stand for some points, or some points for their label
ENRICHED = 1.25  # a label that is as common everywhere, such as a donor's, tells no place


def capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"


def is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def listed(parts: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def some_listed(parts: list[str]) -> str:
    """The first few different ones."""
    distinct = list(dict.fromkeys(parts))
    return listed(distinct[:MOST_NAMED] + ["others"] * (len(distinct) > MOST_NAMED))


def times(ratio: float) -> str:
    """A ratio above 1, to the precision that a reader can use."""
    if ratio > 100:
        return "over 100 times"
    number = f"{ratio:.1f}".removesuffix(".0") if ratio < 3 else f"{ratio:.0f}"
    return "twice" if number == "2" else f"{number} times"


class Places:
    """The picture of a map, (n, n_components), and the labels of its points if there are any."""

    def __init__(self, image: np.ndarray, labels: pd.Series | None) -> None:
        flat = np.pad(image[:, :2], ((0, 0), (0, max(0, 2 - image.shape[1]))))
        low, high = frame(flat)
        longer = (high - low).max() or 1.0
        self._flat = (flat - (low + high) / 2) / longer
        self._sides = np.where(high - low > _THIN * longer, (high - low) / longer, np.inf)
        self.codes = np.full(len(image), -1)
        self._label_names: list[str] = []
        if labels is not None and has_categories(labels):
            self.codes = labels.cat.codes.to_numpy(dtype=np.int64)
            self._label_names = [_label_name(labels.name, label) for label in labels.cat.categories]
        self._label_counts = self._count_labels(self.codes)

    def labelled(self) -> list[np.ndarray]:
        """The points of each label that has enough."""
        return regions(self.codes)

    def compass_cells(self) -> list[np.ndarray]:
        """The points of each ninth of the picture that has enough."""
        across, up = self._thirds(self._flat).T
        return regions(3 * up + across)

    def where(self, rows: np.ndarray) -> str:
        across, up = self._thirds(np.median(self._flat[rows], axis=0))
        return f"at the {_COMPASS[up][across]}"

    def label(self, rows: np.ndarray) -> str:
        """The name of some points that share a label."""
        return f"the {self._label_names[self.codes[rows[0]]]} points"

    def name(self, rows: np.ndarray) -> str:
        """A plural noun phrase, such as "the “NK” points at the top"."""
        counts = self._count_labels(self.codes[rows])
        for chosen in (np.argsort(-counts, kind="stable")[:size] for size in (1, 2)):
            share = counts[chosen].sum() / len(rows)
            usual_share = self._label_counts[chosen].sum() / len(self.codes)
            is_whole = len(chosen) > 0 and (counts[chosen] >= _MOST * self._label_counts[chosen]).all()
            is_telling = share >= ENRICHED * usual_share or (share == 1 and len(chosen) == 1)
            if share >= _MOST and is_telling:
                points = f"the {listed([self._label_names[code] for code in chosen])} points"
                return points if is_whole else f"{points} {self.where(rows)}"
        return f"the points {self.where(rows)}"

    def names(self, first: np.ndarray, second: np.ndarray) -> tuple[str, str]:
        """Names for two sets of points, told apart by their sizes where nothing else does."""
        one, other = self.name(first), self.name(second)
        if one != other:
            return one, other
        return one.replace("the", f"{len(first):,} of the", 1), f"{len(second):,} others there"

    def densest(self, rows: np.ndarray) -> np.ndarray:
        """Which of `rows` lie in the one spot of the picture that holds the most of them."""
        some = self._flat[rows[sample_rows(len(rows), _SPOT_PROBES)]]
        centre = some[KDTree(some).query_ball_point(some, _SPOT_RADIUS, return_length=True).argmax()]
        return np.linalg.norm(self._flat[rows] - centre, axis=1) <= _SPOT_RADIUS

    def _thirds(self, flat: np.ndarray) -> np.ndarray:
        return np.digitize(flat / self._sides, [-1 / 6, 1 / 6])

    def _count_labels(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes[codes >= 0], minlength=len(self._label_names))


def regions(codes: np.ndarray) -> list[np.ndarray]:
    """The points of each code from 0 up that has enough, largest first."""
    counts = np.bincount(codes[codes >= 0])
    largest = np.argsort(-counts, kind="stable")[:MOST_REGIONS]
    return [np.flatnonzero(codes == code) for code in largest if counts[code] >= FEWEST_POINTS]


def _label_name(column: object, label: object) -> str:
    """A bare number means little, so it gets its column's name: “digit 5”."""
    is_bare = str(label).isdigit() or isinstance(label, bool | np.bool_)
    noun = column if isinstance(column, str) and len(column) > 1 else "label"
    return f"“{noun} {label}”" if is_bare else f"“{label}”"
