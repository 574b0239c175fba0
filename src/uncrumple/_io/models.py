"""Column names on models that are fitted on bare arrays."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np


def columns_of(model: Any) -> tuple[str, ...]:
    return tuple(getattr(model, "feature_names_in_", ()))


def name_columns(model: Any, names: Sequence[str] | None) -> None:
    """Record the names as a fit on a DataFrame would have, so that new data can be matched to them."""
    if names is not None:
        model.feature_names_in_ = np.array(names, dtype=object)


def for_arrays(model: Any) -> Any:
    """A shallow copy that takes arrays already in the model's column order without a warning, and returns arrays."""
    bare = copy.copy(model)
    vars(bare).pop("feature_names_in_", None)
    vars(bare).pop("_sklearn_output_config", None)
    return bare.set_output(transform="default")
