"""All that the verdict's sentences are drawn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uncrumple._data.data import Data
from uncrumple._data.distances import Distances
from uncrumple._data.grouping import rows_by_group
from uncrumple.metrics._findings import Diagnosis
from uncrumple.metrics._gaps import Patches
from uncrumple.metrics._neighbourhoods import COMMON, LocalShape, Neighbourhoods, Side
from uncrumple.metrics._picture import FEWEST_POINTS
from uncrumple.metrics._verdict.places import Places
from uncrumple.metrics._verdict.wording import capitalized, counted, is_or_are

_MOST_REGIONS = 100  # pairs of regions are compared, so the largest must do


@dataclass(frozen=True, eq=False)
class Outline:
    """The reference points, among which loops and gaps are found. No figure of the verdict comes from them."""

    asked: Distances  # among all the points
    reference: np.ndarray
    data: Side
    map: Side
    in_data: np.ndarray  # for each point, the position of the nearest reference point, which may be itself
    in_map: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """The distinct rows that were judged are its points. `near` and `outline` number those, and all else the rows."""

    found: Diagnosis
    table: Data
    point_of: np.ndarray  # each row's point, or -1
    point_rows: np.ndarray  # each point's first row
    pieces: np.ndarray | None  # in a graph that has several
    patches: Patches
    places: Places
    near: Neighbourhoods
    outline: Outline
    shape: LocalShape
    batch: Any  # as it was given
    flags: bool

    @cached_property
    def labelled(self) -> list[np.ndarray]:
        return self._regions(self.places.codes)

    @cached_property
    def regions(self) -> list[np.ndarray]:
        """The rows that a reader would compare: the groups, or else the labels, or else ninths of the picture."""
        groups = self._regions(np.where(self.patches.leaf >= 0, self.patches.group, -1))
        choice = groups if len(groups) > 1 else self.labelled
        return choice if len(choice) > 1 else self._regions(self.places.compass_cells())

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Those among the rows, rising."""
        points = np.unique(self.point_of[rows])
        return points[points >= 0]

    def _regions(self, codes: np.ndarray) -> list[np.ndarray]:
        """The rows of each code from 0 up that has enough points, largest first."""
        members = sorted(rows_by_group(codes + 1)[1:], key=len, reverse=True)[:_MOST_REGIONS]
        return [rows for rows in members if len(self.points(rows)) >= FEWEST_POINTS]

    def amount(self, count: int) -> str:
        """So many of the points, as the reader will see them lit."""
        checked = len(self.found.rows)
        share = f" ({count / checked:.0%})" if count >= COMMON * checked else ""
        among = f" of the {checked:,} that were checked" if checked < self.found.n_rows else ""
        return f"{capitalized(counted(count, 'point'))}{among}{share} {is_or_are(count)}"

    def around(self, rows: np.ndarray) -> np.ndarray:
        """Some reference `rows`, and all judged rows that are drawn nearest to one of them."""
        is_near = np.isin(self.outline.reference[self.outline.in_map], self.point_of[rows])
        return self.found.rows[is_near[self.point_of[self.found.rows]]]

    def option(self, name: str, value: object = None) -> str:
        """An option as its reader would type it."""
        if not self.flags:
            return name if value is None else f"{name}={value!r}"
        if name == "preprocess":
            return f"--{value}"
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
