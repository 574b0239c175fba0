"""Labels that disagree with those of the neighbours, as wrong ones do."""

import numpy as np

from uncrumple._data.distances import IndexedGraph

_VOTERS, _OUTVOTING, _SUPPORT = 10, 7, 1  # a row on the border between two labels is seldom outvoted so clearly
# Of a label's rows must win their vote. One that fewer win, such as an outcome, is often a surprise.
_PREDICTABLE = 2 / 3


def outvoted(linked: IndexedGraph, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose neighbours agree on another label, and its code. Neither a row nor its copies have a vote."""
    votes = np.sort(codes[linked.rows][linked.graph.affinities.neighbors[:, :_VOTERS]], axis=1)[linked.nodes]
    winners, support = votes[:, _VOTERS // 2], (votes == codes[:, None]).sum(axis=1)
    is_predictable = np.bincount(codes + 1, (2 * support >= _VOTERS) - _PREDICTABLE) > 0
    is_predictable[0] = False  # no label
    is_clear = ((votes == winners[:, None]).sum(axis=1) >= _OUTVOTING) & (support <= _SUPPORT)
    rows = np.flatnonzero(is_clear & is_predictable[codes + 1] & is_predictable[winners + 1])
    return rows, winners[rows]
