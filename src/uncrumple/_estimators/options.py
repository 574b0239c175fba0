"""What each option may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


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


def check_options(estimator: Any, allowed: Mapping[str, Allowed]) -> None:
    for name, value in estimator.get_params(deep=False).items():
        if name in allowed and not allowed[name].admits(value):
            raise ValueError(f"{type(estimator).__name__}'s {name} must be {allowed[name].words}, not {value!r}.")


def unless_auto(option: Any) -> Any:
    return None if isinstance(option, str) else option
