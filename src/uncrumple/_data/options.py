"""The options that say what the rows are and how they are compared, and which of them go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from uncrumple._data.preprocessing import checked_steps
from uncrumple._neighbors.metrics import BY_SHAPE, METRICS, STRAIGHT, Metrics


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """None stands for "auto"."""

    metric: Metrics = "euclidean"
    preprocess: Sequence[str] = ()
    cofactor: float | None = None
    records: bool | None = None
    periodic: Any = None
    sequential: bool = False
    supervision: float = 0.0
    unroll: bool = False
    noise: float | None = None
    noise_model: str = "auto"
    intrinsic_dim: int | None = None
    n_threads: int = 1
    keeps_units: bool = False  # the method has a scaling of its own, or answers in the rows' units

    _auto: ClassVar[tuple[str, ...]] = ("cofactor", "records", "noise", "intrinsic_dim")

    @classmethod
    def of(cls, params: Mapping[str, Any], **more: Any) -> Self:
        """From an estimator's ``get_params()``, or from a function's arguments."""
        given = {field.name: params[field.name] for field in fields(cls) if params.get(field.name) is not None}
        given |= {name: None for name in cls._auto if isinstance(given.get(name), str) and given[name] == "auto"}
        given["preprocess"] = checked_steps(params.get("preprocess"))
        return cls(**given | more)

    def __post_init__(self) -> None:
        if not callable(self.metric) and self.metric not in METRICS:
            raise ValueError(f"metric must be a function or one of {', '.join(METRICS)}, not {self.metric!r}.")
        if not isinstance(self.records, bool | np.bool_ | None):
            raise ValueError(f"records must be 'auto', True or False, not {self.records!r}.")
        if not (self.noise is None or (isinstance(self.noise, Real) and self.noise >= 0)):
            raise ValueError(f"noise must be 'auto' or a number from 0, not {self.noise!r}.")
        if self.cofactor is not None and "arcsinh" not in self.preprocess:
            raise ValueError('cofactor belongs to the step "arcsinh", so preprocess must have that.')
        if not 0 <= self.supervision <= 1:
            raise ValueError(f"supervision must be from 0 to 1, not {self.supervision!r}.")

    @property
    def against_records(self) -> str | None:
        """The first option that would mean nothing for encoded records."""
        if self.metric not in ("euclidean", "manhattan"):
            return f"The metric {self.metric!r}"
        if self.noise_model == "counts":
            return "The noise model 'counts'"
        return next((f"The step {step!r}" for step in ("log_normalize", "arcsinh") if step in self.preprocess), None)

    @property
    def treats_numbers(self) -> bool:
        """Whether the options say how to treat the numbers, or that all have one unit."""
        says_how = self.against_records or "standardize" in self.preprocess or self.metric != "euclidean"
        return bool(says_how or self.unroll or self.keeps_units or self.noise or isinstance(self.periodic, Real))

    @property
    def needs_counts(self) -> bool:
        """Whether an AnnData's genes are wanted, though it may have principal components."""
        return "log_normalize" in self.preprocess or self.noise_model == "counts"

    @property
    def may_leave_rows_empty(self) -> bool:
        """Whether the metric compares the rows' shapes, of which a row of zeros has none unless it is centred."""
        return self.metric in BY_SHAPE and not (self.metric == "cosine" and "standardize" in self.preprocess)

    @property
    def seeks_signal(self) -> bool:
        """Whether the noise is left to us. In a recording, smoothing through time removes it."""
        is_plain = self.metric in STRAIGHT and self.periodic is None and not self.sequential
        return is_plain and self.noise is None and self.noise_model in ("auto", "counts")

    def refuse_conflicts(self, *, has_batches: bool) -> None:
        if self.metric not in STRAIGHT:
            self._refuse_without_coordinates(
                {
                    "unroll": self.unroll,
                    "periodic": self.periodic is not None,
                    "sequential": self.sequential,
                    "supervision": self.supervision,
                    "batch": has_batches,
                    "noise": self.noise,
                    "noise_model": self.noise_model != "auto",
                    "preprocess": self.preprocess and self.metric == "precomputed",
                }
            )
        if self.noise_model == "counts" and self.periodic:
            raise ValueError('periodic cannot be combined with noise_model="counts": angles are not counts.')
        if self.noise_model == "counts" and (self.metric == "cosine" or set(self.preprocess) - {"impute"}):
            raise ValueError(
                'noise_model="counts" needs the counts as they are. It cannot be combined with '
                'metric="cosine", or with a preprocess step other than "impute".'
            )

    def _refuse_without_coordinates(self, asked: Mapping[str, Any]) -> None:
        if name := next((name for name, is_asked in asked.items() if is_asked), None):
            raise ValueError(
                f'{name} works on coordinates, so it needs metric="euclidean" or "cosine", not {self.metric!r}.'
            )
