"""All that the verdict's sentences are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from uncrumple._data.distances import Distances
from uncrumple._data.signal import Signal
from uncrumple._neighbors.index import ExactIndex
from uncrumple.metrics._findings import Diagnosis
from uncrumple.metrics._neighbourhoods import COMMON, LocalShape, Neighbourhoods, Side, graph
from uncrumple.metrics._verdict.wording import ENRICHED, Places, capitalized, counted, is_or_are, regions


@dataclass(frozen=True, eq=False)
class Outline:
    """The reference points, among which loops and gaps are found. No figure of the verdict comes from them."""

    reference: np.ndarray
    data: Side
    map: Side
    in_data: np.ndarray  # for each point, the position of the nearest reference point, which may be itself
    in_map: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """Points are numbered by their position in `found.rows`, and so are the rows of findings made from this."""

    found: Diagnosis
    data: Distances  # among the points
    pieces: np.ndarray | None  # of all rows, in a graph that has several
    whole_image: np.ndarray  # of all rows, as are the labels
    labels: pd.Series | None
    near: Neighbourhoods
    outline: Outline
    shape: LocalShape
    variances: np.ndarray | None  # of the data's own columns
    feature_names: Sequence[str] | None
    batch: np.ndarray | None
    changes: str
    signal: Signal | None
    has_depth: bool  # the rows are raw counts, taken as they are
    chose_records: bool
    unroll: bool
    flags: bool

    @property
    def reference(self) -> np.ndarray:
        return self.outline.reference

    @cached_property
    def image(self) -> np.ndarray:
        return self.whole_image[self.found.rows]

    @cached_property
    def places(self) -> Places:
        return Places(self.image, None if self.labels is None else self.labels.iloc[self.found.rows])

    @cached_property
    def regions(self) -> list[np.ndarray]:
        """The parts that a reader would compare: the labels, or else the groups, or else ninths of the picture."""
        choices = self.places.labelled(), regions(self.found.data_groups), regions(self.found.map_groups)
        return next((parts for parts in choices if len(parts) > 1), None) or self.places.compass_cells()

    def has_a_place(self, rows: np.ndarray) -> bool:
        """Whether the points of one label are drawn together, and not among all the others as a donor's are."""
        codes = np.asarray(self.labels.cat.codes) if self.labels is not None else np.zeros(len(self.whole_image))
        own = codes[self.found.rows[rows[0]]]
        usual = np.mean(codes == own)
        return bool(np.mean(codes[self.near.in_map[rows]] == own) >= min(ENRICHED * usual, (1 + usual) / 2))

    def are_separate(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """For each set of points, whether `find_groups`' test shows a gap between it and all the other sets."""
        groups, separate = self.found.data_groups, self.found.separate
        homes = np.array([np.bincount(groups[rows]).argmax() for rows in parts])
        is_parted = (homes[:, None] != homes) & (separate[homes, None] | separate[homes])
        # A large island may be listed as several groups, none of them separate. No chain of links leaves it either.
        starts, ends = self.outline.data.edges()
        islands = connected_components(graph(starts, ends, (len(self.reference),) * 2), directed=False)[1]
        lands = np.array([np.bincount(islands[self.outline.in_data[rows]]).argmax() for rows in parts])
        is_parted |= (homes[:, None] != homes) & (lands[:, None] != lands)
        return np.asarray((is_parted | np.eye(len(parts), dtype=bool)).all(axis=1))

    def amount(self, count: int) -> str:
        """So many of the points, as the reader will see them lit."""
        checked = len(self.found.rows)
        share = f" ({count / checked:.0%})" if count >= COMMON * checked else ""
        among = f" of the {checked:,} that were checked" if checked < self.found.n_rows else ""
        return f"{capitalized(counted(count, 'point'))}{among}{share} {is_or_are(count)}"

    def positions(self, row_numbers: np.ndarray) -> np.ndarray:
        """The points that these rows are. For a row that was not asked about, the point that is drawn nearest."""
        points = np.searchsorted(self.found.rows, row_numbers)
        others = ~np.isin(row_numbers, self.found.rows)
        if others.any():
            points[others] = ExactIndex(self.image).nearest(self.whole_image[row_numbers[others]], 1)[:, 0]
        return points

    def around(self, points: np.ndarray) -> np.ndarray:
        """Some reference `points`, and all points that are drawn nearest to one of them."""
        return np.flatnonzero(np.isin(self.reference[self.outline.in_map], points))

    def option(self, name: str, value: object = None) -> str:
        """An option as its reader would type it."""
        if not self.flags:
            return name if value is None else f"{name}={value!r}"
        if name == "preprocess":
            return f"--{value}"
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
