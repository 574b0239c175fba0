"""Naming some rows: by their group, their label or their columns, and by where they are in the picture."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from uncrumple._arrays.rows import sample_rows
from uncrumple._data.columns import OwnColumns
from uncrumple._structure.description import Columns
from uncrumple._structure.groups import Group, lineage
from uncrumple.metrics._gaps import Patches, usual
from uncrumple.metrics._picture import frame
from uncrumple.metrics._verdict.wording import listed

_COMPASS = (
    ("lower left", "bottom", "lower right"),
    ("left", "centre", "right"),
    ("upper left", "top", "upper right"),
)
_THIN = 0.25  # along an axis this much shorter than the other, everything is in the middle
_SPOT_RADIUS = 0.12  # of the picture's longer side: about a third of one compass cell either way
_SPOT_PROBES = 500
_DESCRIBED_ROWS = 5000
_MOST = 0.75  # the share that lets a label or a group stand for some points, or some points for it
_NEARLY_ALL = 0.9  # of a group's rows, for it to get their label without "mostly"
ENRICHED = 1.25  # a label that is as common everywhere, such as a donor's, tells no place


class Places:
    """The picture of a map, (n, n_components), with its rows' groups, their labels if any, and their `own` columns."""

    def __init__(self, image: np.ndarray, labels: pd.Series | None, patches: Patches, own: OwnColumns) -> None:
        self.image, self._patches, self._own = image, patches, own
        self._flat = np.pad(image[:, :2], ((0, 0), (0, max(0, 2 - image.shape[1]))))
        self._frame = frame(self._flat)
        self.codes = np.full(len(image), -1) if labels is None else labels.cat.codes.to_numpy(dtype=np.int64)
        self._noun = getattr(labels, "name", None)
        self.labels = [] if labels is None else [self.quoted(str(label)) for label in labels.cat.categories]
        self._label_counts = self._count_labels(self.codes)

    def quoted(self, label: str) -> str:
        """A bare number or answer means little, so it gets its column's name: “digit 5”."""
        is_bare = label.lstrip("-").isdigit() or label.lower() in ("true", "false", "yes", "no")
        noun = self._noun if isinstance(self._noun, str) and len(self._noun) > 1 else "label"
        return f"“{noun} {label}”" if is_bare else f"“{label}”"

    def compass_cells(self) -> np.ndarray:
        """(n,) each row's ninth of the picture."""
        return np.asarray(_thirds(self._flat, *self._frame) @ [1, 3])

    def where(self, rows: np.ndarray, within: Group | None = None) -> str:
        bounds = frame(self._flat[within.rows]) if within else self._frame
        across, up = _thirds(np.median(self._flat[rows], axis=0), *bounds)
        return f"at the {_COMPASS[up][across]}"

    def title(self, group: Group) -> str:
        """Its name, with the label that most of it has."""
        codes, share = self._telling_labels(group.rows, 1, 1 / 2)
        hint = f" ({'' if share >= _NEARLY_ALL else 'mostly '}{self.labels[codes[0]]})" if codes else ""
        return f"“{group.name}”{hint}"

    def group(self, rows: np.ndarray) -> Group | None:
        """The group that holds the most of the rows. If one above it is about the same as they are, then that one."""
        groups = self._patches.groups
        if len(groups) < 2 or (home := usual(self._patches.group[rows])) < 0:
            return None
        same = [above for above in lineage(groups[home]) if self.are_same(rows, above)]
        return min(same, key=lambda group: abs(len(group.rows) - len(rows)), default=groups[home])

    def spot(self, rows: np.ndarray) -> str:
        """Such as "at the top of the group “GNLY high”". With no groups, the rows' columns say more than "the top"."""
        if not (group := self.group(rows)):
            described = self._columns.describe(rows)
            return self.where(rows) + (f" ({described.name})" if described.traits else "")
        if np.isin(rows, group.rows).mean() < _MOST:
            return f"in and round the group “{group.name}”"
        return f"{'in' if self.are_same(rows, group) else f'{self.where(rows, group)} of'} the group “{group.name}”"

    @staticmethod
    def are_same(rows: np.ndarray, group: Group) -> bool:
        return bool(np.isin(rows, group.rows).sum() >= _MOST * max(len(rows), len(group.rows)))

    def name(self, rows: np.ndarray) -> str:
        """Such as "the group “GNLY high” (“NK”)", or "the “NK” points at the top of the group “GNLY high”"."""
        group = self.group(rows)
        if group and self.are_same(rows, group):
            return f"the group {self.title(group)}"
        codes = self._telling_labels(rows, 1, _MOST)[0] or self._telling_labels(rows, 2, _MOST)[0]
        points = f"the {listed([self.labels[code] for code in codes])} points" if codes else "the points"
        if codes and not group:
            is_whole = (self._count_labels(self.codes[rows])[codes] >= _MOST * self._label_counts[codes]).all()
            return points if is_whole else f"{points} {self.where(rows)}"
        return f"{points} {self.spot(rows)}"

    def names(self, first: np.ndarray, second: np.ndarray) -> tuple[str, str]:
        """Names for two sets of rows, told apart by their sizes where nothing else does."""
        one, other = self.name(first), self.name(second)
        sizes = ("larger", "smaller") if len(first) >= len(second) else ("smaller", "larger")
        return (f"a {sizes[0]} part of {one}", f"a {sizes[1]} part") if one == other else (one, other)

    def densest(self, rows: np.ndarray) -> np.ndarray:
        """Which of `rows` lie in the one spot of the picture that holds the most of them."""
        some = self._flat[rows[sample_rows(len(rows), _SPOT_PROBES)]]
        radius = _SPOT_RADIUS * np.ptp(self._frame, axis=0).max()
        centre = some[KDTree(some).query_ball_point(some, radius, return_length=True).argmax()]
        return np.asarray(np.linalg.norm(self._flat[rows] - centre, axis=1) <= radius)

    @cached_property
    def _columns(self) -> Columns:
        return Columns.of(self._own, sample_rows(len(self.image), _DESCRIBED_ROWS))

    def _telling_labels(self, rows: np.ndarray, count: int, least: float) -> tuple[list[int], float]:
        """So many labels and their share of the rows, if that is at `least` this and more than elsewhere."""
        counts = self._count_labels(self.codes[rows])
        chosen = np.argsort(-counts, kind="stable")[:count]
        share, everywhere = counts[chosen].sum() / len(rows), self._label_counts[chosen].sum() / len(self.codes)
        is_telling = share >= ENRICHED * everywhere or (share == 1 > everywhere and count == 1)
        return chosen.tolist() if share >= least and is_telling else [], float(share)

    def _count_labels(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes[codes >= 0], minlength=len(self.labels))


def _thirds(flat: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sides = np.where(high - low > _THIN * (high - low).max(), high - low, np.inf)
    return np.digitize((flat - (low + high) / 2) / sides, [-1 / 6, 1 / 6])
