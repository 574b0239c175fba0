"""The rows that are taken to be unchanged, against which every set is measured.

Against all rows, one kind's growth would show as the loss of every other.
"""

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import blocks, dense, sample_rows
from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.conditions.abundance import TINY, Abundance, Tables, abundance, prior
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.conditions.neighborhoods import Neighborhoods
from uncrumple._structure.conditions.sets import Sets, members_of

_TYPICAL_CELLS = 32
_PRIOR_SETS = 500


class Baseline:
    def __init__(self, tally: sparse.csr_array, is_unchanged: np.ndarray, design: Design) -> None:
        """`tally` (m, S) counts each node's rows in each unit."""
        self.tally, self.design = tally, design
        self._unchanged = sparse.csr_array(tally.multiply(is_unchanged[:, None]))
        self._totals = self._unchanged.sum(axis=0)

    def test(self, members: sparse.csr_array, priors: np.ndarray) -> Abundance:
        parts = blocks(members.shape[0], 8 * len(self._totals)) or [slice(0)]
        found = (abundance(*self._counts(members[part]), self.design, priors[part]) for part in parts)
        return Abundance(*map(np.concatenate, zip(*found, strict=True)))

    def log_ratios(self, members: sparse.csr_array) -> np.ndarray:
        """(R,) against all the unchanged rows, a set's own among them."""
        counts = dense(members @ self.tally)
        return Tables(counts, np.broadcast_to(self._totals, counts.shape), self.design).log_ratios()

    def priors(self, sets: Sets) -> np.ndarray:
        """(R, 2) how samples vary among each set's peers."""
        some = (own[sample_rows(len(own), _PRIOR_SETS)] for own in rows_by_group(sets.peers))
        return np.array([prior(*self._counts(sets.members[own]), self.design) for own in some])[sets.peers]

    def log_odds(self) -> np.ndarray:
        """(S,) that an unchanged row of each unit's stratum is of the second condition."""
        first, second = self.design.by_stratum(self._totals)
        return np.asarray(np.log((second + 1 / 2) / (first + 1 / 2))[self.design.unit_strata])

    def _counts(self, members: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        others = np.maximum(self._totals - dense(members @ self._unchanged), 0)
        return dense(members @ self.tally), others


def typical_nodes(near: Neighborhoods, sides: np.ndarray) -> np.ndarray:
    """(m,) the nodes of the cells whose ratios are the middle third.

    A cell counts by what the conditions share of it, and a large group by less than its size. Seven kinds that fall in
    step are then taken as unchanged beside one that has grown, however large that is.
    """
    cells = next((cells for cells in near.covers[0] if cells.max() >= _TYPICAL_CELLS), near.groups)
    shares = (members_of(cells) @ sides + TINY) / sides.sum(axis=0)
    groups = np.empty(len(shares), np.intp)
    groups[cells] = near.groups
    weights = shares.min(axis=1) / np.sqrt(np.bincount(groups, shares.min(axis=1)))[groups]
    order = np.argsort(shares[:, 1] / shares[:, 0], kind="stable")
    offsets = np.abs((weights[order].cumsum() - weights[order] / 2) / weights.sum() - 1 / 2)
    return np.isin(cells, order[offsets <= max(1 / 6, offsets.min())])
