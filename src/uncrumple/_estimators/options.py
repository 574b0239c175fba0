"""What each option may be, and the record of them that a fit reads."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from uncrumple._arrays.threads import thread_count
from uncrumple._data.options import DataOptions
from uncrumple._extras import require_torch
from uncrumple._neighbors.metrics import STRAIGHT


@dataclass(frozen=True)
class Allowed:
    """Some values, and the words for them. ``a | b`` allows either."""

    words: str
    admits: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words} or {other.words}", lambda value: self.admits(value) or other.admits(value))


def whole(least: int, most: float = np.inf) -> Allowed:
    words = f"a whole number from {least}" + (f" to {most}" if most < np.inf else "")
    return Allowed(words, lambda value: isinstance(value, Integral) and least <= int(value) <= most)


def number(least: float, most: float = np.inf) -> Allowed:
    words = f"a number from {least}" + (f" to {most}" if most < np.inf else "")
    return Allowed(words, lambda value: isinstance(value, Real) and least <= float(value) <= min(most, 1e308))


def one_of(*names: str) -> Allowed:
    return Allowed(" or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names)


def kind(words: str, *types: type) -> Allowed:
    return Allowed(words, lambda value: isinstance(value, types))


AUTO = one_of("auto")
COUNT = whole(1)
NOT_NEGATIVE = number(0)
NONE = kind("None", type(None))
BOOLEAN = kind("True or False", bool, np.bool_)
LIST = Allowed("a list", lambda value: hasattr(value, "__len__") and not isinstance(value, str))
PERIODS = kind("a period, or a dict from columns to periods", Real, Mapping) | NONE


def check_options(estimator: Any) -> None:
    allowed = estimator._allowed
    for name, value in estimator.get_params(deep=False).items():
        if name in allowed and not allowed[name].admits(value):
            raise ValueError(f"{type(estimator).__name__}'s {name} must be {allowed[name].words}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Options(DataOptions):
    """Uncrumple's options as one fit or update reads them. None stands for "auto"."""

    n_components: int
    refine: bool
    locality: float
    n_neighbors: int | None
    homology_dim: int
    topology_weight: float
    geometry_weight: float
    decoder_weight: float
    max_steps: int | None
    batch_size: int | None
    device: str
    verbose: bool

    _auto = (*DataOptions._auto, "n_neighbors", "max_steps", "batch_size")

    @classmethod
    def of(cls, params: Mapping[str, Any], **more: Any) -> Self:
        device = "cpu" if params["device"] == "auto" else str(params["device"])
        return super().of(params, device=device, n_threads=thread_count(params["n_jobs"]), **more)

    def refuse_conflicts(self, *, has_batches: bool) -> None:
        self._refuse_without_coordinates({"refine=False": not self.refine and self.metric not in STRAIGHT})
        super().refuse_conflicts(has_batches=has_batches)

    def warn_of_unused(self) -> None:
        is_set = {
            "max_steps": self.max_steps,
            "batch_size": self.batch_size,
            "decoder_weight": self.decoder_weight != 1,
            "homology_dim=2": self.homology_dim == 2,
        }
        if self.refine and (names := [name for name in is_set if is_set[name]]):
            warnings.warn(
                f"Only the autoencoder uses {' and '.join(names)}, so the map is the same without. "
                "To train the autoencoder, set refine=False, or give the command --no-refine.",
                stacklevel=5,
            )

    def check_torch(self) -> None:
        """Before any work is done."""
        if not self.refine:
            require_torch("refine=False")
        if self.device != "cpu":
            require_torch(f'device="{self.device}"')
            from uncrumple._arrays.tensors import resolve_device

            resolve_device(self.device)
