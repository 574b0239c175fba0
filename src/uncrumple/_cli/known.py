"""What else a file says about its rows: the columns of labels, batches, sequences and conditions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._io.dataset import Dataset
from uncrumple._io.missing import Usable

Flags = dict[str, Any]


@dataclass(frozen=True)
class Known:
    """Columns over the usable rows, or None."""

    y: pd.Series | pd.DataFrame | None = None
    batch: pd.Series | None = None
    sequence: pd.Series | None = None
    groups: pd.Series | None = None
    compare: pd.Series | None = None
    sample: pd.Series | None = None

    def arguments(self, *names: str) -> dict[str, Any]:
        """Those of `batch`, `sequence` and `names` that are known, as keyword arguments."""
        return {name: getattr(self, name) for name in ("batch", "sequence", *names) if getattr(self, name) is not None}

    def at(self, rows: np.ndarray) -> "Known":
        return Known(*(None if column is None else column.iloc[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class RoleColumns:
    """The columns that flags name, which are never features."""

    color: str | None = None
    y: tuple[str, ...] = ()
    batch: str | None = None
    sequence: str | None = None
    groups: str | None = None
    compare: str | None = None
    sample: str | None = None

    @classmethod
    def taken_from(cls, flags: Flags) -> "RoleColumns":
        columns = cls(**{name: flags.pop(name) for name in vars(cls()) if name in flags})
        if columns.sequence is not None and "sequential" in flags:
            if flags["sequential"] is False:
                raise ValueError("--sequence names stretches of time, so it cannot go with --no-sequential.")
            flags["sequential"] = True
        return columns

    @property
    def names(self) -> list[str]:
        """The first is the one to colour by."""
        named = self.color, *self.y, self.batch, self.sequence, self.groups, self.compare, self.sample
        return [name for name in named if name is not None]

    def check_supervision(self, supervision: float | None) -> None:
        if supervision and not self.y:
            raise ValueError("--supervision needs the labels to learn from. Add --labels COLUMN.")
        if self.y and supervision is None:
            raise ValueError("--labels shapes the map only with --supervision, such as 0.5. To colour it, use --color.")

    def check_savable(self, dataset: Dataset) -> None:
        """A model must hold the names of its batches and labels, so those cannot be kept out of it."""
        spelt = dict(zip(self.names, dataset.labels, strict=True))
        for flag, name in [("--batch", self.batch), *(("--labels", name) for name in self.y)]:
            if name is not None and spelt[name] in dataset.excluded:
                raise ValueError(
                    f"--exclude names {spelt[name]!r}, but a model that is fitted with {flag} holds that column's "
                    f"values. Replace them with codes, or save no model. {flag} alone keeps it out of the features."
                )

    def read(self, dataset: Dataset, usable: Usable) -> Known:
        """From a file that was read with `names` as its labels."""
        spelt = dict(zip(self.names, dataset.labels, strict=True))

        def column(name: str | None, read: Callable[[str], pd.Series] = dataset.named) -> Any:
            if name is None:
                return None
            values = read(spelt[name]).rename(spelt[name])
            return (values if usable.kept is None else values[usable.kept]).reset_index(drop=True)

        y = [column(name, dataset.typed) for name in self.y] or [None]
        others = self.batch, self.sequence, self.groups, self.compare, self.sample
        return Known(pd.concat(y, axis=1) if len(y) > 1 else y[0], *map(column, others))
