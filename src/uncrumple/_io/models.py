"""Matching data to a fitted model: its columns' names and order, and the layer that it was fitted on."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.sources import is_dask, is_out_of_core
from uncrumple._io.names import Lookup, listing
from uncrumple._io.stored import StoredRows, mapped

_MOST_SIGNAL_FILLED = 0.2


def columns_of(model: Any) -> tuple[str, ...]:
    return tuple(getattr(model, "feature_names_in_", ()))


def name_columns(model: Any, names: Sequence[str] | None) -> None:
    """Record the names as a fit on a DataFrame would have, so that new data can be matched to them."""
    if names is not None:
        model.feature_names_in_ = np.array(names, dtype=object)


def remember_layer(model: Any, layer: str | None) -> None:
    model.layer_ = layer


def layer_of(model: Any) -> str | None:
    return getattr(model, "layer_", None)


def in_model_order(points: Any, names: Sequence[str], model: Any, *, holder: str = "It") -> Any:
    """`points` in the model's columns, with a warning if some are absent and take the training rows' means."""
    points, note = matched_to_model(points, names, model, holder=holder)
    if note:
        warnings.warn(note, stacklevel=3)
    return points


def matched_to_model(points: Any, names: Sequence[str], model: Any, *, holder: str = "It") -> tuple[Any, str | None]:
    """Like `in_model_order`, but returns the warning."""
    wanted = columns_of(model)
    if not wanted or list(wanted) == list(names):
        return points, None
    lookup = Lookup(names)
    means = getattr(model, "column_means_", None)
    importances = getattr(model, "column_importances_", None)
    found = lookup.get_for_model(wanted)
    absent = np.array([position is None for position in found])
    if means is None or importances is None or not absent.any():
        return _rearranged(points, np.array(lookup.find_for_model(wanted, holder=holder)), np.empty(0)), None
    share = importances[absent].sum()
    lacks = (
        f"{holder} lacks {absent.sum():,} of the model's {len(wanted):,} columns: {listing(np.array(wanted)[absent])}. "
        f"They hold {share:.0%} of the signal"
    )
    if share > _MOST_SIGNAL_FILLED:
        raise ValueError(f"{lacks}, and at most {_MOST_SIGNAL_FILLED:.0%} may be filled in. Fit on the shared columns.")
    positions = np.array([-1 if position is None else position for position in found])
    return _rearranged(points, positions, means[absent]), f"{lacks}, and take the training rows' means."


def _rearranged(points: Any, positions: np.ndarray, fill: np.ndarray) -> Any:
    """The columns at `positions`, where each -1 takes the next value of `fill`."""
    pick = partial(_picked, positions=positions, fill=fill)
    dtype = np.result_type(points.dtype, np.float32)
    if is_dask(points):
        return points.rechunk({1: -1}).map_blocks(
            pick, chunks=(points.chunks[0], (len(positions),)), dtype=dtype, meta=points._meta
        )
    if is_out_of_core(points) and not isinstance(points, StoredRows):
        # A backed matrix cannot be indexed by unsorted columns, so they are picked from each chunk.
        nbytes = points.shape[0] * points.shape[1] * points.dtype.itemsize
        points = StoredRows.regular(partial(_sliced, points), points.shape, dtype, nbytes)
    if not isinstance(points, StoredRows):
        return pick(points)
    return replace(mapped(points, pick), width=len(positions), nbytes=points.nbytes * len(positions) // points.width)


def _sliced(points: Any, start: int, stop: int) -> Any:
    return points[start:stop]


def _picked(rows: Any, positions: np.ndarray, fill: np.ndarray) -> Any:
    is_found = positions >= 0
    found = rows[:, positions[is_found]].astype(np.result_type(rows.dtype, np.float32), copy=False)
    if not len(fill):
        return found
    filled = np.tile(fill.astype(found.dtype), (rows.shape[0], 1))
    both = (
        sparse.hstack([found, sparse.csr_matrix(filled)], "csr")
        if sparse.issparse(found)
        else np.hstack([found, filled])
    )
    return both[:, np.argsort(np.argsort(~is_found, kind="stable"))]


def for_arrays(model: Any) -> Any:
    """A shallow copy that takes arrays already in the model's column order without a warning, and returns arrays."""
    bare = copy.copy(model)
    vars(bare).pop("feature_names_in_", None)
    vars(bare).pop("_sklearn_output_config", None)
    return bare.set_output(transform="default")
