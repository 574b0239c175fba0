"""What the user should know about a file before its map is made."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.sources import StoredRows
from uncrumple._data.columns import without_depth
from uncrumple._data.names import counted, listing
from uncrumple._io.dataset import Dataset

_DOMINANT_SHARE = 0.8
# What instruments and surveys write for "no value", with either sign.
_SENTINELS = np.array([99, 99.9, 99.99, 999, 999.25, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768], "f4")
_HUGE = 1e30


def summary(dataset: Dataset) -> list[str]:
    n_rows, width = dataset.points.shape
    names = f": {listing(dataset.names)}" if dataset.names else ", without names"
    verb = "Streaming" if isinstance(dataset.points, StoredRows) else "Read"
    rows = counted(n_rows, "row") + f" from {len(dataset.sizes):,} files" * (len(dataset.sizes) > 1)
    lines = [f"{verb} {rows} and {dataset.described or counted(width, 'feature column') + names}."]
    features = {*map(dataset.feature_name, range(width)), *(dataset.words or ())}
    if carried := [name for name in dataset.carried if name not in features]:
        lines.append(f"Carried along, not embedded: {listing(carried, 20)}.")
    return lines + dataset.notes + ([] if dataset.described else sentinel_advice(dataset))


def scaling_advice(dataset: Dataset, preprocess: Collection[str]) -> str | None:
    """A suggestion of --arcsinh, or of --standardize where one column decides."""
    if dataset.is_cytometry and "arcsinh" not in preprocess:
        return "The brightest cells would dominate the map. Unless the file is transformed already, add --arcsinh."
    if {"log_normalize", "arcsinh", "standardize"} & set(preprocess):
        return None
    return None if without_depth(dataset.points) else units_advice(dataset)


def units_advice(dataset: Dataset) -> str | None:
    rows = _sample(dataset.points)
    if len(rows) < 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        variances = rows.var(axis=0)
        shares = variances / variances.sum()
    # Positions in space share a unit, however long one axis is.
    if len(shares) > 1 and shares.max() > _DOMINANT_SHARE and dataset.names != ["x", "y", "z"]:
        return (
            f"The column {dataset.feature_name(int(shares.argmax()))!r} makes up {shares.max():.0%} of the squared "
            "distances. If the columns have different units, add --standardize."
        )
    return None


def sentinel_advice(dataset: Dataset) -> list[str]:
    """A note on values such as -999 that lie far from the rest of their column."""
    rows = _sample(dataset.points)
    if len(rows) < 2:
        return []
    for extremes in (rows.min(axis=0), rows.max(axis=0)):
        for at in np.flatnonzero(
            np.isin(np.abs(extremes).clip(max=_HUGE).astype(np.float32), _SENTINELS) | (np.abs(extremes) >= _HUGE)
        ):
            rest = rows[rows[:, at] != extremes[at], at]
            if len(rest) > 1 and np.abs(rest - extremes[at]).min() > 2 * np.ptp(rest):
                return [
                    f"The column {dataset.feature_name(int(at))!r} holds {extremes[at]:.7g}, far from the rest. "
                    f"If that stands for a missing value, add --na-values {extremes[at]:.7g}."
                ]
    return []


def _sample(points: Any) -> np.ndarray:
    """Complete rows, spread over the input or over its first chunk."""
    rows = points.chunk(0) if isinstance(points, StoredRows) else points
    rows = rows[:: rows.shape[0] * rows.shape[1] // limits.PART_CELLS + 1]
    rows = np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
    return rows[np.isfinite(rows).all(axis=1)]
