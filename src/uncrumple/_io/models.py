"""Matching data to a fitted model: its columns' names and order, and the part of an AnnData that it was fitted on."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.duplicates import RowLookup
from uncrumple._arrays.sources import StoredRows, as_source, mapped
from uncrumple._io.names import Lookup, listing

_MOST_SIGNAL_FILLED = 0.2

MAP_KEY = "X_uncrumple"
_GENES_WITHOUT_PCA = 50  # scanpy's rule.
_UNCORRELATED = 0.05  # standard errors, which is all that rounding and an iterative solver leave
_CHECKED_COMPONENTS = 5


def columns_of(model: Any) -> tuple[str, ...]:
    """The names of the columns that a fitted model reads, if it has any."""
    names = tuple(getattr(model, "feature_names_in_", ()))
    selection = model.preparation_.selection if names else None
    return tuple(names[at] for at in sorted(selection.features)) if selection else names


def layer_of(model: Any) -> str | None:
    return model.provenance_.layer if hasattr(model, "provenance_") else None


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


def default_representation(keys: Sequence[str], n_genes: int, model_columns: Sequence[str] = ()) -> str:
    """The matrix that a model was fitted on, or for a new model the one that scanpy would choose."""
    if len(model_columns):
        match = re.fullmatch(r"(.+)\[0\]", model_columns[0])
        return match[1] if match else "X"
    return "X_pca" if "X_pca" in keys and n_genes > _GENES_WITHOUT_PCA else "X"


def component_names(key: str, count: int) -> list[str]:
    return [f"{key}[{at}]" for at in range(count)]


def refuse_own_components(points: Any, names: Sequence[str], places: np.ndarray, fitted_places: np.ndarray) -> None:
    """Refuse an X_pca that was fitted to the new cells alone, for its axes are not those of the model's cells.

    Only in the cells of its own fit are components centred and uncorrelated far beyond chance.
    """
    if not (len(names) > 1 and names[0] == "X_pca[0]" and isinstance(points, np.ndarray)):
        return
    leading = np.column_stack([np.ones(len(points)), points[:, :_CHECKED_COMPONENTS]])
    products = leading.T @ leading
    lengths = np.sqrt(products.diagonal())
    bounds = _UNCORRELATED / np.sqrt(len(points)) * np.outer(lengths, lengths)
    if not (abs(np.triu(products, 1)) < bounds).all():
        return
    is_fitted_cell = RowLookup(np.asarray(places, np.float32)).find(np.asarray(fitted_places, np.float32)) >= 0
    if is_fitted_cell.mean() <= 1 / 2:
        raise ValueError(
            "X_pca comes from a PCA of these cells alone, so its axes are not those that the model was fitted on. "
            "Project the cells onto the reference's axes, as sc.tl.ingest does, or fit the model on genes."
        )
