"""All that the verdict's sentences are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncrumple.metrics._dimension import LocalShape
from uncrumple.metrics._findings import Diagnosis
from uncrumple.metrics._neighbourhoods import Neighbourhoods
from uncrumple.metrics._verdict.places import Places, regions


@dataclass(frozen=True, eq=False)
class Evidence:
    """Points are numbered by their position in `found.rows`, and so are the rows of findings made from this."""

    found: Diagnosis
    data: np.ndarray
    image: np.ndarray
    reference: np.ndarray
    near: Neighbourhoods
    shape: LocalShape
    places: Places
    variances: np.ndarray  # of the data's own columns
    feature_names: Sequence[str] | None
    batch: np.ndarray | None
    unroll: bool
    flags: bool

    @cached_property
    def regions(self) -> list[np.ndarray]:
        """The parts that a reader would compare: the labels, or else the groups, or else ninths of the picture."""
        choices = self.places.labelled(), regions(self.found.data_groups), regions(self.found.map_groups)
        return next((parts for parts in choices if len(parts) > 1), None) or self.places.compass_cells()

    def positions(self, row_numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.found.rows, row_numbers)

    def around(self, points: np.ndarray) -> np.ndarray:
        """Some reference `points`, and all points that are drawn nearest to one of them."""
        return np.flatnonzero(np.isin(self.reference[self.near.in_map], points))

    def option(self, name: str, value: object = None) -> str:
        """An option as its reader would type it."""
        if not self.flags:
            return name if value is None else f"{name}={value!r}"
        if name == "preprocess":
            return f"--{value}"
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
