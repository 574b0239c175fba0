"""Which groups of one batch go with which of another, and so roughly how far the batch is shifted."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import in_basis, narrowing_basis
from uncrumple._arrays.rows import Matrix, sample_rows, squares
from uncrumple._data.grouping import group_codes, rows_by_group
from uncrumple._neighbors.kmeans import cell_centres

_COMPARED_ROWS = 400  # of each side; gives a share to within 0.025
_LITTLE_IN_COMMON = 0.25  # of rows that lie among the other side's
_MOST = 0.6  # four standard errors over a half
_NEIGHBORS = 10
_PARTS = 8  # of each side; the difference between any two is offered as the shift
_SHORTER = 0.8  # than its rival, for a match to be clear (Lowe 2004)
ROUNDS = 10  # nearest rows lie on facing sides at first, so each round finds only part of a shift
SURE_SLACK = 0.25  # of a shift, by which a type may miss. With more, unlike types would meet under any long shift
_PART_ROWS = 30
_APART = 5.0  # standard deviations between two parts. Those of one even box are 3.5 apart
_SLIGHT = 0.25  # of a group's radius. A shorter move cannot have merged two


class _Side:
    """A sample of `points`, which can be compared cheaply with one of the `others` under any shift."""

    def __init__(self, points: np.ndarray, others: np.ndarray, slack: float = 0.0) -> None:
        self._slack = slack
        sides = (side[sample_rows(len(side), _COMPARED_ROWS)] for side in (points, others))
        self.rows, self._others = (side[distinct_rows(side)] for side in sides)
        self._gaps = gaps(self.rows, self._others)
        rank = min(-(-_NEIGHBORS * len(self.rows) // len(self._others)), _NEIGHBORS, (len(self.rows) + 2) // 4)
        self._reach = np.partition(gaps(self.rows, self.rows), rank, axis=1)[:, rank].clip(0)

    def among(self, shift: np.ndarray) -> np.ndarray:
        """Mask of the rows that, less `shift`, are about as near to the others as to their own."""
        return squares(self._differences(shift) - shift) <= self._reach + self._slack**2 * squares(shift)

    def settled(self, shift: np.ndarray) -> np.ndarray:
        """Where the best matched rows lead from `shift`. Unlike the means, they are not misled by unshared types."""
        for _ in range(ROUNDS):
            differences = self._differences(shift)
            excess = squares(differences - shift) - self._reach
            shift = differences[excess <= max(0, np.quantile(excess, _LITTLE_IN_COMMON))].mean(axis=0)
        return shift

    @cached_property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres of a few compact parts, and each row's part."""
        centres = cell_centres(self.rows, min(_PARTS, 1 + len(self.rows) // 4), np.random.default_rng(0))
        used, owners = np.unique(gaps(self.rows, centres).argmin(axis=1), return_inverse=True)
        return centres[used], owners

    def _differences(self, shift: np.ndarray) -> np.ndarray:
        return self.rows - self._others[(self._gaps + 2 * self._others @ shift).argmin(axis=1)]


def common_shift(points: np.ndarray, reference: np.ndarray, slack: float = 0.0) -> np.ndarray | None:
    """(W,) a rough shift of `points` from `reference`: zeros if they meet as they are, None if none is believable."""
    sure = min(slack, SURE_SLACK)
    ours, theirs = _Side(points, reference, sure), _Side(reference, points, sure)
    none = np.zeros(points.shape[1])
    if max(ours.among(none).mean(), theirs.among(none).mean()) >= _LITTLE_IN_COMMON:
        return none
    if _is_believable(shortest := ours.settled(none), ours, theirs):
        return shortest
    offers = np.vstack([ours.rows.mean(axis=0) - theirs.rows.mean(axis=0), *(ours.parts[0][:, None] - theirs.parts[0])])
    best = ours.settled(max(offers, key=lambda offer: ours.among(offer).mean()))
    if _is_believable(best, ours, theirs):
        return best
    return shortest if slack > sure and _pairs_types(shortest, points, reference, slack) else None


def isolated_batches(rows: Matrix, batch: Any) -> dict[str, float]:
    """The batches of corrected `rows` that have little in common with the rest, each with its share among them."""
    codes, names = group_codes(batch, rows.shape[0], "batch")
    if len(names) == 1:
        return {}
    members = [own[sample_rows(len(own), _COMPARED_ROWS)] for own in rows_by_group(codes)]
    rows = rows[np.concatenate(members)]
    points = in_basis(rows, narrowing_basis(rows))
    owners = np.repeat(np.arange(len(names)), [len(own) for own in members])
    points, none = points - points.mean(axis=0), np.zeros(points.shape[1])
    shares = [_Side(points[owners == at], points[owners != at]).among(none).mean() for at in range(len(names))]
    return {name: float(share) for name, share in zip(names, shares, strict=True) if share < _LITTLE_IN_COMMON}


def gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return squares(points)[:, None] + squares(others) - 2 * points @ others.T


def cloud_like(rows: np.ndarray) -> np.ndarray:
    """As many Gaussian draws with the mean and covariance of `rows`."""
    centre = rows.mean(axis=0)
    return centre + np.random.default_rng(0).normal(size=(len(rows),) * 2) @ (rows - centre) / np.sqrt(len(rows))


def _is_believable(shift: np.ndarray, ours: _Side, theirs: _Side) -> bool:
    """A lone cluster can be shifted onto any other, so that the rows then meet is no evidence by itself."""
    met, their_met = ours.among(shift), theirs.among(-shift)
    if max(met.mean(), their_met.mean()) < _LITTLE_IN_COMMON or min(met.sum(), their_met.sum()) < 2:
        return False
    length = np.linalg.norm(shift)
    # It is clearly the shortest way to pair some types, and pairs those well,
    unmet, their_unmet = (
        np.bincount(side.parts[1], mask) < _LITTLE_IN_COMMON * np.bincount(side.parts[1])
        for side, mask in ((ours, met), (theirs, their_met))
    )
    rivals = gaps(ours.parts[0], theirs.parts[0])[unmet[:, None] | their_unmet]
    paired = met[~unmet[ours.parts[1]]]
    if len(rivals) and length**2 <= _SHORTER**2 * rivals.min() and paired.sum() > _MOST * len(paired):
        return True
    # or, running across the rows and not along them as a step to the next type does, it lines up a longer shape,
    rows, their_rows = ours.rows[met], theirs.rows[their_met]
    axis = np.linalg.svd(their_rows - their_rows.mean(axis=0), full_matrices=False)[2][0]
    extent = 4 * min((rows @ axis).std(), (their_rows @ axis).std())  # holds 95% of a Gaussian
    least = min(met.mean(), their_met.mean())
    is_longer = length <= extent * min(1, least / _MOST)
    # or it lines up most rows, and better than it would a shapeless cloud.
    real, shapeless = (gaps(theirs.rows, side - shift).min(axis=1) for side in (rows, cloud_like(rows)))
    return bool(2 * (shift @ axis) ** 2 < length**2 and (is_longer or min(least, np.mean(real < shapeless)) >= _MOST))


def _pairs_types(shift: np.ndarray, points: np.ndarray, reference: np.ndarray, slack: float) -> bool:
    """Whether, with all the `slack`, most rows of both sides meet, in types that lie farther apart than they move."""
    ours, theirs = _Side(points, reference, slack), _Side(reference, points, slack)
    met, their_met = ours.among(shift), theirs.among(-shift)
    if min(met.mean(), their_met.mean()) < _MOST:
        return False
    rows = theirs.rows[their_met] - theirs.rows[their_met].mean(axis=0)
    return bool(squares(shift) < _SHORTER**2 * squares(rows).mean()) and not is_one_group(rows)


def rests_on_one_pairing(points: np.ndarray, corrected: np.ndarray, reference: np.ndarray) -> bool:
    """Whether `points` were moved, and then meet the `reference` in just one group. Any two groups can be made to."""
    sides, none = (_Side(corrected, reference), _Side(reference, corrected)), np.zeros(points.shape[1])
    met = np.vstack([side.rows[side.among(none)] for side in sides])
    if len(met) < 2:
        return True
    met -= met.mean(axis=0)
    if squares(corrected - points).mean() <= _SLIGHT**2 * squares(met).mean():
        return False
    return is_one_group(met)


def is_one_group(points: np.ndarray) -> bool:
    """Whether no gap parts the centred `points`. A few stray ones are no group."""
    points = points @ np.linalg.svd(points, full_matrices=False)[2][:_PARTS].T  # in many columns, all parts seem apart
    centres = cell_centres(points, min(_PARTS, 1 + len(points) // _PART_ROWS), np.random.default_rng(0))
    fewest = max(_NEIGHBORS / 2, len(points) / _PARTS**2)
    parts = [points[own] for own in rows_by_group(gaps(points, centres).argmin(axis=1)) if len(own) >= fewest]
    touch = np.array([[_touch(first, second) for first in parts] for second in parts])
    return len(parts) < 2 or connected_components(touch)[0] == 1


def _touch(first: np.ndarray, second: np.ndarray) -> bool:
    between = first.mean(axis=0) - second.mean(axis=0)
    return bool(squares(between) <= _APART * np.sqrt(((first @ between).var() + (second @ between).var()) / 2))
