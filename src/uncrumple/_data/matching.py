"""Matching data to a fitted model: its columns' names and order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.sources import StoredRows, as_source, mapped
from uncrumple._data.names import Lookup, listing

_MOST_SIGNAL_FILLED = 0.2


def columns_of(model: Any) -> tuple[str, ...]:
    """The names of the columns that a fitted model reads, if it has any."""
    names = tuple(getattr(model, "feature_names_in_", ()))
    selection = model.preparation_.selection if names else None
    return tuple(names[at] for at in sorted(selection.features)) if selection else names


def matched_to_model(points: Any, names: Sequence[str], model: Any, *, holder: str = "It") -> tuple[Any, str | None]:
    """`points` in the model's columns, and a warning if some are absent and take the training rows' means."""
    wanted = columns_of(model)
    if not wanted or list(wanted) == list(names):
        return points, None
    lookup = Lookup(names)
    profile = None if model.preparation_.records else model.preparation_.profile  # that of records is encoded
    found = lookup.get_for_model(wanted)
    absent = np.array([position is None for position in found])
    if profile is None or not absent.any():
        return _rearranged(points, np.array(lookup.find_for_model(wanted, holder=holder)), np.empty(0)), None
    share = profile.importances[absent].sum()
    lacks = (
        f"{holder} lacks {absent.sum():,} of the model's {len(wanted):,} columns: {listing(np.array(wanted)[absent])}. "
        f"They hold {share:.0%} of the signal"
    )
    if share > _MOST_SIGNAL_FILLED:
        raise ValueError(f"{lacks}, and at most {_MOST_SIGNAL_FILLED:.0%} may be filled in. Fit on the shared columns.")
    positions = np.array([-1 if position is None else position for position in found])
    return _rearranged(points, positions, profile.means[absent]), f"{lacks}, and take the training rows' means."


def _rearranged(points: Any, positions: np.ndarray, fill: np.ndarray) -> Any:
    """The columns at `positions`, where each -1 takes the next value of `fill`."""
    points, pick = as_source(points), partial(_picked, positions=positions, fill=fill)
    if not isinstance(points, StoredRows):
        return pick(points)
    return replace(mapped(points, pick), width=len(positions), nbytes=points.nbytes * len(positions) // points.width)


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
