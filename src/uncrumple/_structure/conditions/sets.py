"""All the sets that are tested, in one matrix, with each one's share of the error rate."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse

from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.conditions.neighborhoods import Neighborhoods
from uncrumple._structure.conditions.shifts import Shift

_TAILS = 2, 4, 8  # the half, quarter and eighth of a group at each end of its shift
_OUTLIERS = 1, 4, 16, 64  # all of them, the strangest quarter, and so on
_FEWEST_NODES = 8  # the odd smaller cell would get a whole size's share of the rate
_FEWEST_GROUPS = 4  # from which to learn how much samples usually differ in a group


@dataclass(frozen=True, eq=False)
class Sets:
    """R sets of m nodes."""

    members: sparse.csr_array  # (R, m)
    costs: np.ndarray  # (R,) the inverse of each one's share of the error rate
    peers: np.ndarray  # (R,) labels of the sets in which samples are taken to vary alike
    is_family: np.ndarray  # (R,) whether it spans several groups, which say more if they can be found alone
    shifts: np.ndarray  # (R,) the number of the shift that it is a tail of, or -1
    shift_p_values: np.ndarray  # (R,)
    n_axes: np.ndarray  # (R,) among which that shift was sought, or 0

    @classmethod
    def of(cls, near: Neighborhoods, shifts: list[Shift]) -> "Sets":
        """The tree, the cells and the shifts each get a third of the error rate. Each size of cell gets as much."""
        count = len(near.groups)
        outliers = (near.outliers[: len(near.outliers) // part] for part in _OUTLIERS)
        others = near.relatives + [own for own in outliers if len(own) >= _FEWEST_NODES]
        groups, relatives = members_of(near.groups), _listed(others, count)
        cells = sparse.vstack([_listed([], count), *(members_of(own) for cover in near.covers for own in cover)], "csr")
        distinct = np.unique(cells @ np.random.default_rng(0).random(count), return_index=True)[1]
        cells = cells[distinct[np.diff(cells.indptr)[distinct] >= _FEWEST_NODES]]
        ends = [own for shift in shifts for own in (shift.nodes, shift.nodes[::-1])]
        tails = _listed([own[: len(own) // part] for own in ends for part in _TAILS], count)
        members = sparse.vstack([groups, relatives, cells, tails], "csr")
        kinds = np.repeat(range(4), [own.shape[0] for own in (groups, relatives, cells, tails)])
        octaves = np.log2(np.diff(members.indptr)).astype(int)

        costs = 3 * (np.bincount(kinds, minlength=4) * [1 + bool(others), 2, 0, 1 / (2 * len(_TAILS))])[kinds]
        per_octave = np.bincount(octaves[kinds == 2])
        costs[kinds == 2] = 3 * np.count_nonzero(per_octave) * per_octave[octaves[kinds == 2]]
        peers = np.where((kinds == 0) & (groups.shape[0] >= _FEWEST_GROUPS), -1, octaves // 2)
        is_family = np.zeros(len(kinds), bool)
        is_family[kinds == 1] = [np.ptp(near.groups[own]) > 0 for own in others]
        owners = np.full(len(kinds), -1)
        owners[kinds == 3] = np.arange(len(shifts)).repeat(2 * len(_TAILS))
        p_values, n_axes = np.array([*((own.p_value, own.n_axes) for own in shifts), (0, 0)])[owners].T
        return cls(members, costs, np.unique(peers, return_inverse=True)[1], is_family, owners, p_values, n_axes)

    def __getitem__(self, which: np.ndarray) -> "Sets":
        return Sets(*(getattr(self, field.name)[which] for field in fields(self)))


def members_of(labels: np.ndarray) -> sparse.csr_array:
    """(sets, m) with a one for each node's label, unless that is -1."""
    return _listed(rows_by_group(labels + 1)[1:], len(labels))


def _listed(sets: list[np.ndarray], count: int) -> sparse.csr_array:
    nodes = np.concatenate([np.empty(0, np.int32), *sets], dtype=np.int32)
    return sparse.csr_array(
        (np.ones(len(nodes), np.float32), nodes, np.cumsum([0, *map(len, sets)])), (len(sets), count)
    )
