"""What else is known about the rows, applied as a fit applies it, for a map that comes with no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uncrumple._data.fitting import in_context
from uncrumple._data.records import as_pandas, records_for
from uncrumple._neighbors.metrics import Metrics
from uncrumple.metrics._spaces import as_table, checked_data, checked_seed, in_metric, take


@dataclass(frozen=True, eq=False)
class Known:
    """The arguments of `evaluate` that have these names."""

    periodic: Any
    sequential: bool
    sequence: Any
    batch: Any
    supervision: float
    y: Any

    @property
    def is_any(self) -> bool:
        given = (self.periodic, self.sequence, self.batch)
        return bool(self.sequential or self.supervision) or any(option is not None for option in given)

    @property
    def changes(self) -> str:
        """What was done to the rows before they were compared, to follow "after". Empty if nothing was."""
        steps = {
            "batch effects were removed": self.batch is not None,
            "the rows were smoothed through time": self.sequential,
            "the labels pulled like rows together": self.supervision > 0,
        }
        return " and ".join(step for step, was_taken in steps.items() if was_taken)

    def applied(self, X: Any, metric: Metrics, names: Sequence[str] | None, seed: int) -> tuple[Any, Metrics]:
        """The rows whose distances a map with these options sets out to keep, and the metric still to be applied."""
        if records := records_for(X, {"metric": metric, "periodic": self.periodic}):
            return replace(self, periodic=None).applied(records(as_pandas(X)), metric, None, seed)
        if not self.is_any:
            return X, metric  # which may stay on disk
        X = as_table(X, "X")
        rows = in_metric(checked_data(take(X, np.arange(X.shape[0]))), metric)
        return in_context(rows, names=names, seed=checked_seed(seed), **vars(self)), "euclidean"
