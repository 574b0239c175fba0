"""Which borders between communities the data supports. Modularity cuts up even a single cloud.

Through one cloud, the profile of the cuts from one community to the next is flat or arched. A supported border dips.
"""

import numpy as np
from scipy import sparse

from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.communities import merged
from uncrumple._structure.profiles import Profiles

FEWEST_ROWS = 10  # of a group
# A continuum's cut at a border, over that through its lesser side, seldom stays far below these. The constants were set
# on the continua of `python -m benchmarks.groups`.
_ARCHED = 1.2  # in a cloud of many dimensions
_FLAT = 1.38  # less the flatness, since along a curve or a sheet modularity finds the spots that are weak by chance
_CLEAR = 0.57  # so nothing is cut unless one border is below this share of them. Weaker ones count only beside it
_CLEAR_IN_CHAIN = 0.35  # the same, where the communities follow one another as the stretches of a thick curve do
_CLEAR_IF_LARGE, _MANY_LINKS = 0.72, 30  # the same, for a cut far above so many rows' weights: chance moves it less
_CHANCE_LINKS = 2.0  # in rows' whole weights: about a cut through a curve, which chance may take away altogether
_ELSEWHERE = 0.1  # of a side's links to third parties count as border. Within a cloud, each of its many borders is thin
_CHAIN, _OFF_CHAIN = 5, 0.03  # communities at least, and the most of their links that go beyond two neighbours each
# A cut through n rows of one cloud grows as n ** (1 - flatness), and is seldom below this times that. A side with a
# thinner one is made of many small groups, and must not excuse a border for being no thinner.
_LEAST_CUT = 0.15
_SURE_ROWS = 24  # a smaller community's dip must be deeper in proportion
_WHOLE = 0.7  # of the elongation of all that is being cut counts, as short stretches of a thick curve look round
_SHAPE_ROWS = 200  # give the widest axis's share of the variance to a few percent


def supported(
    graph: sparse.csr_array,
    labels: np.ndarray,
    pieces: np.ndarray,
    wholes: np.ndarray,
    points: np.ndarray,
    flatness: np.ndarray,
) -> np.ndarray:
    """(n,) `labels`, after each community has joined its closest partner unless a supported border lies between them.

    The rows of `graph` sum to about 1. `pieces` (n,) are communities of a few dozen rows, and no link leaves one of the
    `wholes` (n,). `points` (n, T) are rough coordinates, and `flatness` (n,) is one over the dimension round each row.
    """
    profiles = Profiles(graph, np.unique(pieces * (labels.max() + 1) + labels, return_inverse=True)[1])
    links, members = merged(graph, labels), rows_by_group(labels)
    # Shapes are taken before any joining, which would make a bent curve look round.
    of_pairs = np.zeros(len(members))
    for own, other in _partners(links).items():
        of_pairs[own] = _elongation(points, np.r_[members[own], members[other]])
    of_wholes = [_WHOLE * _elongation(points, rows) for rows in rows_by_group(wholes)]
    shapes = np.array([flatness, of_pairs[labels], np.take(of_wholes, wholes)])
    clear = np.where(_are_chains(links, wholes[[rows[0] for rows in members]]), _CLEAR_IN_CHAIN, _CLEAR)[wholes]
    first_ratios: dict[tuple[int, ...], float] = {}
    doubts: dict[tuple[int, ...], tuple[float, bool]] = {}

    def doubt(small: int, large: int) -> tuple[float, bool]:
        """A ratio, above 1 where the border is not supported, and whether it is clear."""
        one, other = members[small], members[large]
        if len(one) < FEWEST_ROWS:
            return np.inf, False
        key = one[0], len(one), other[0], len(other)  # communities only grow
        if key not in doubts:
            flat = min(shapes[:, np.r_[one, other]].mean(axis=1).max(), 1)
            own = slice(links.indptr[small], links.indptr[small + 1])
            elsewhere = links.data[own][(links.indices[own] != small) & (links.indices[own] != large)].sum()
            border, side = profiles.cuts(one, other)
            side = max(side, _LEAST_CUT * len(one) ** (1 - flat))
            allowed = side * min(_FLAT - flat, _ARCHED) * min(len(one) / _SURE_ROWS, 1)
            ratio = (border + _ELSEWHERE * elsewhere + _CHANCE_LINKS * flat**2) / allowed if allowed > 0 else np.inf
            # Its first test keeps half the say. Else one chance merger makes a mixture that swallows all round it.
            tempered = np.sqrt(ratio * min(ratio, first_ratios.setdefault(key[:2], ratio)))
            is_clear = ratio * (_MANY_LINKS + side) < clear[one[0]] * _MANY_LINKS + _CLEAR_IF_LARGE * side
            doubts[key] = tempered, is_clear
        return doubts[key]

    while True:
        sizes = [(len(rows), at) for at, rows in enumerate(members)]
        pairs = {tuple(sorted(pair, key=sizes.__getitem__)) for pair in _partners(links).items()}
        judged = sorted((*doubt(small, large), small, large) for small, large in pairs)
        step, has_grown = np.arange(len(members)), np.zeros(len(members), bool)
        for ratio, _, small, large in reversed(judged):
            # A community moves once, and whole, so that it is no bridge between two others.
            if ratio > 1 and step[small] == small and step[large] == large and not has_grown[small]:
                step[small], has_grown[large] = large, True
        if not has_grown.any():
            is_cut = np.isin(wholes, [wholes[members[small][0]] for _, is_clear, small, _ in judged if is_clear])
            return np.unique(np.where(is_cut, labels, -1 - wholes), return_inverse=True)[1]
        step = np.unique(step, return_inverse=True)[1]
        labels, links = step[labels], merged(links, step)
        members = rows_by_group(labels)


def _outer_links(links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, rising, the ends and the weights of the links between communities, each one's heaviest first."""
    outer = links.tocoo()
    order = np.lexsort((-outer.data, outer.row))
    order = order[outer.row[order] != outer.col[order]]
    return outer.row[order], outer.col[order], outer.data[order]


def _partners(links: sparse.csr_array) -> dict[int, int]:
    """For each community that has links to others, the one that it has most to."""
    rows, ends, _ = _outer_links(links)
    linked, firsts = np.unique(rows, return_index=True)
    return dict(zip(linked.tolist(), ends[firsts].tolist(), strict=True))


def _are_chains(links: sparse.csr_array, wholes: np.ndarray) -> np.ndarray:
    """For each whole, whether its communities touch only two others each. `wholes` has one entry for each community."""
    rows, _, weights = _outer_links(links)
    is_beyond = np.arange(len(rows)) - rows.searchsorted(rows) >= 2
    counts = np.bincount(wholes)
    return (counts >= _CHAIN) & (np.bincount(wholes[rows], weights * (is_beyond - _OFF_CHAIN), len(counts)) < 0)


def _elongation(points: np.ndarray, rows: np.ndarray) -> float:
    """The widest axis's share of the variance. Noise hides a curve from neighbours' distances, but not from this."""
    some = points[rows[:: 1 + len(rows) // _SHAPE_ROWS]].astype(float)
    some -= some.mean(axis=0)
    variances = np.linalg.eigvalsh(some.T @ some if len(some) > some.shape[1] else some @ some.T)
    return float(variances[-1] / (variances.sum() or 1))
