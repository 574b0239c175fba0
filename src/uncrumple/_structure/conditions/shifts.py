"""Whether a group has moved as a whole, and which way. In many dimensions no cell would follow so gentle a slope."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betainc

from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.conditions.neighborhoods import Neighborhoods

_NODES_PER_AXIS = 10
_HANDS = 32  # into which rows are dealt, where there are no samples
_QUIET = 1e-6  # of the widest axis's variance


class Shift(NamedTuple):
    nodes: np.ndarray  # in order along it
    p_value: float
    n_axes: int


def shifts(
    near: Neighborhoods, nodes: np.ndarray, units: np.ndarray, design: Design, rng: np.random.Generator
) -> list[Shift]:
    """Of each large group, and one that all groups share. `nodes` and `units` are those of the counted rows."""
    sides, strata = design.unit_sides, design.unit_strata
    if design.replicates == "rows":
        hands = np.ceil(_HANDS * np.bincount(units, minlength=len(sides)) / len(units)).astype(int)
        units = (hands.cumsum() - hands)[units] + (rng.random(len(near.groups))[nodes] * hands[units]).astype(int)
        sides, strata = sides.repeat(hands), strata.repeat(hands)
    tally = sparse.csr_array((np.ones(len(nodes)), (nodes, units)), (len(near.groups), len(sides)))
    members = rows_by_group(near.groups)
    offsets = near.points - np.array([near.points[own].mean(axis=0) for own in members])[near.groups]
    wholes = members + [np.arange(len(offsets))] * (len(members) > 1)
    found = (_shift(own, offsets[own], tally[own], sides, strata) for own in wholes if len(own) >= 4 * _NODES_PER_AXIS)
    return [shift for shift in found if shift]


def _shift(
    nodes: np.ndarray, offsets: np.ndarray, tally: sparse.csr_array, sides: np.ndarray, strata: np.ndarray
) -> Shift | None:
    """A t test along the axis in which the units' means differ most, whatever their condition (Läuter 1996)."""
    variances, axes = np.linalg.eigh((offsets.T @ offsets).astype(float))
    kept = np.flatnonzero(variances > _QUIET * variances[-1])[-(len(nodes) // _NODES_PER_AXIS) :]
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    sizes = tally.sum(axis=0)
    live = np.flatnonzero(sizes)
    strata = np.unique(strata[live], return_inverse=True)[1]
    if (freedom := len(live) - strata.max(initial=0) - 2) < 1 or not len(kept):
        return None
    table = np.column_stack([sides, (tally.T @ offsets) @ whitening])[live]
    table[:, 1:] /= sizes[live, None]
    weights = 1 / (1 / sizes[live] + 1 / np.median(sizes[live]))  # a large sample is still only one
    centres = np.array([np.average(table[own], 0, weights[own]) for own in rows_by_group(strata)])
    table = (table - centres[strata]) * np.sqrt(weights)[:, None]
    if (length := np.linalg.norm(table[:, 0])) < _QUIET:
        return None
    scores, _, directions = np.linalg.svd(table[:, 1:], full_matrices=False)
    unexplained = max(1 - (scores[:, 0] @ table[:, 0] / length) ** 2, 0)
    order = np.argsort(offsets @ (whitening @ directions[0]).astype(offsets.dtype), kind="stable")
    return Shift(nodes[order], float(betainc(freedom / 2, 1 / 2, unexplained)), len(kept))
