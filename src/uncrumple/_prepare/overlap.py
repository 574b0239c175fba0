"""How much two samples of rows have in common, and the one shift that brings them together."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._prepare.groups import group_codes, rows_by_group
from uncrumple._prepare.narrowing import narrowed

COMPARED_ROWS = 400  # of each side; gives a share to within 0.025
# Of rows that lie among the other side's. Batches that share their main types reach 0.6 or more once corrected.
LITTLE_IN_COMMON = 0.25
_NEIGHBORS = 15
_MAX_ROUNDS = 30  # mutual neighbours lie on facing sides at first, so one round falls short
_SETTLED = 0.005  # of the reference's RMS radius
# A lone cluster can be shifted onto any other. So a shift as long as the gaps between types is believed only if it
# covers most of the reference, and brings the rows nearer to it than a shapeless cloud would be.
_SHORT_SHIFT = 0.9  # of the reference's RMS radius; batches in real cells gave up to 0.83, other types over 1.1
_MOST = 0.6
_NEARER = 0.9  # as a ratio of squared distances, whose standard error is about 0.02


def share_among(points: np.ndarray, others: np.ndarray) -> float:
    """The share of `points` that have one of `others` among their own nearest neighbours."""
    rank = _rank(len(points))
    reach = np.partition(cdist(points, points), rank, axis=1)[:, rank]
    return float(np.mean(cdist(points, others).min(axis=1) <= reach))


def common_shift(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(W,) how far `points` are displaced from `reference` as a whole, or zeros if no shift is believable.

    The shift is the mean difference between mutual nearest neighbours (Haghverdi et al. 2018). Unlike the
    difference of the means, it is not misled by types that one side lacks.
    """
    radius = np.sqrt(reference.var(axis=0).sum())
    # From one start, clusters can lock onto the wrong partners.
    starts = np.zeros(points.shape[1]), points.mean(axis=0) - reference.mean(axis=0)
    shift = min((_settled(points, reference, start, radius) for start in starts), key=lambda found: found[1])[0]
    is_short = np.linalg.norm(shift) <= _SHORT_SHIFT * radius
    return shift if is_short or _has_same_shape(points - shift, reference) else np.zeros_like(shift)


def isolated_batches(rows: Matrix, batch: Any) -> dict[str, float]:
    """The batches of corrected `rows` that have little in common with the rest, each with its `share_among` them."""
    codes, names = group_codes(batch, rows.shape[0], "batch")
    if len(names) == 1:
        return {}
    members = [own[sample_rows(len(own), COMPARED_ROWS)] for own in rows_by_group(codes)]
    points = narrowed(rows[np.concatenate(members)])
    owners = np.repeat(np.arange(len(names)), [len(own) for own in members])
    shares = {}
    for code, name in enumerate(names):
        others = np.flatnonzero(owners != code)
        shares[name] = share_among(points[owners == code], points[others[sample_rows(len(others), COMPARED_ROWS)]])
    return {name: share for name, share in shares.items() if share < LITTLE_IN_COMMON}


def _settled(points: np.ndarray, reference: np.ndarray, shift: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The shift that mutual neighbours lead to from `shift`, and the mean distance from each side to the other."""
    rank = _rank(min(len(points), len(reference)))
    for _ in range(_MAX_ROUNDS):
        gaps = cdist(points - shift, reference)
        near_to_point = gaps <= np.partition(gaps, rank, axis=1)[:, rank, None]
        near_to_reference = gaps <= np.partition(gaps, rank, axis=0)[rank]
        ours, theirs = np.nonzero(near_to_point & near_to_reference)
        step = (points[ours] - reference[theirs]).mean(axis=0) - shift
        shift = shift + step
        if np.linalg.norm(step) <= _SETTLED * radius:
            break
    return shift, gaps.min(axis=0).mean() + gaps.min(axis=1).mean()


def _has_same_shape(points: np.ndarray, reference: np.ndarray) -> bool:
    centre = reference.mean(axis=0)
    mixtures = np.random.default_rng(0).normal(size=(COMPARED_ROWS, len(reference))) / np.sqrt(len(reference))
    gaussian = centre + mixtures @ (reference - centre)
    ours, shapeless = (cdist(reference, rows[: len(points)], "sqeuclidean").min(axis=1) for rows in (points, gaussian))
    return share_among(reference, points) >= _MOST and np.median(ours / np.maximum(shapeless, 1e-300)) <= _NEARER


def _rank(n_rows: int) -> int:
    return min(_NEIGHBORS, (n_rows + 2) // 4)
