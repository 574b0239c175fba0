"""Which borders between communities the data supports. Modularity cuts up even a single cloud.

The rows of two communities are lined up from one to the other, and the links are counted that a cut at each place would
cross. Through one cloud that profile is flat or arched. A border is supported where it dips.
"""

import numpy as np
from scipy import sparse

from uncrumple._data.grouping import rows_by_group
from uncrumple._jit import kernel
from uncrumple._structure.communities import merged

FEWEST_ROWS = 10  # of a group
# A continuum's cut at a border, over that through its lesser side, seldom stays far below these. The constants were set
# on the continua of `python -m benchmarks.groups`.
_ARCHED = 1.2  # in a cloud of many dimensions
_FLAT = 1.38  # less the flatness, since along a curve or a sheet modularity finds the spots that are weak by chance
_CLEAR = 0.6  # so nothing is cut unless one border is below this share of them. Weaker ones count only beside it
_CLEAR_IN_CHAIN = 0.35  # the same, where the communities follow one another as the stretches of a thick curve do
_MANY_LINKS = 30  # in rows' whole weights. Chance moves a larger cut less, and that share is then over halfway to 1
_CHANCE_LINKS = 2.0  # in rows' whole weights: about a cut through a curve, which chance may take away altogether
_ELSEWHERE = 0.1  # of a side's links to third parties count as border. Within a cloud, each of its many borders is thin
_CHAIN, _OFF_CHAIN = 5, 0.03  # communities at least, and the most of their links that go beyond two neighbours each
_SURE_ROWS = 24  # a smaller community's dip must be deeper in proportion
_WHOLE = 0.7  # of the elongation of all that is being cut counts, as short stretches of a thick curve look round
_SHAPE_ROWS = 200  # give the widest axis's share of the variance to a few percent
_TOLERANCE = 1e-6  # of a squared residual, for an order alone
_LEAK = 1e-5  # of a vertex's weight, which keeps the potentials finite where two parts are not linked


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
            allowed = side * min(_FLAT - flat, _ARCHED) * min(len(one) / _SURE_ROWS, 1)
            ratio = (border + _ELSEWHERE * elsewhere + _CHANCE_LINKS * flat**2) / allowed if allowed > 0 else np.inf
            doubts[key] = ratio, ratio < (clear[one[0]] * _MANY_LINKS + side) / (_MANY_LINKS + side)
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


class Profiles:
    """Cuts through pairs of communities, each of which is made of whole `pieces`."""

    def __init__(self, graph: sparse.csr_array, pieces: np.ndarray) -> None:
        self._pieces = pieces
        self._fine, self._coarse = (
            (links.indptr.astype(np.int64), links.indices.astype(np.int32, copy=False), links.data.astype(np.float32))
            for links in (graph, merged(graph, pieces))
        )
        self._places = np.full(len(pieces), -1)  # scratch: each vertex's position within the pair

    def cuts(self, one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
        """The least cut near the border, and the lesser of the usual cuts through each side. `one` is no larger."""
        rows = np.r_[one, other]
        own, firsts, which = np.unique(self._pieces[rows], return_index=True, return_inverse=True)
        # Potentials among the pieces give the order at large, and one step among the rows blends the pieces' edges.
        potentials = _potentials(*self._coarse, own, self._places, np.where(firsts < len(one), -1.0, 1.0))
        order = np.argsort(_blended(*self._fine, rows, self._places, potentials[which]), kind="stable")
        profile = _crossing(*self._fine, rows[order], self._places).cumsum()
        reach = len(one) // 4
        sides = (side[len(side) // 4 : 3 * len(side) // 4 + 1].mean() for side in np.split(profile, [len(one)]))
        return float(profile[len(one) - 1 - reach : len(one) + reach].min()), float(min(sides))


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


@kernel
def _potentials(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, nodes: np.ndarray, places: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Of `nodes`, where a current enters all over one side and leaves all over the other. By conjugate gradients."""
    m = len(nodes)
    degrees, potentials, residual, direction, product = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    for i in range(m):
        places[nodes[i]] = i
    volume, balance, size = 0.0, 0.0, 0.0
    for i in range(m):
        degrees[i] = _LEAK
        for at in range(starts[nodes[i]], starts[nodes[i] + 1]):
            degrees[i] += weights[at] * (places[ends[at]] >= 0)
        volume += degrees[i]
        balance += degrees[i] * sides[i]
    for i in range(m):
        direction[i] = sides[i] - balance / volume
        residual[i] = degrees[i] * direction[i]
        size += residual[i] * direction[i]
    enough = _TOLERANCE * size
    for _ in range(2 * m):
        curvature, last, size = 0.0, size, 0.0
        for i in range(m):
            product[i] = (1 + _LEAK) * degrees[i] * direction[i]
            for at in range(starts[nodes[i]], starts[nodes[i] + 1]):
                if places[ends[at]] >= 0:
                    product[i] -= weights[at] * direction[places[ends[at]]]
            curvature += product[i] * direction[i]
        for i in range(m):
            potentials[i] += last / curvature * direction[i]
            residual[i] -= last / curvature * product[i]
            size += residual[i] ** 2 / degrees[i]
        if size <= enough:
            break
        for i in range(m):
            direction[i] = residual[i] / degrees[i] + size / last * direction[i]
    for i in range(m):
        places[nodes[i]] = -1
    return potentials


@kernel
def _blended(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, rows: np.ndarray, places: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Each of the `values` of `rows`, averaged with its neighbours' among them. It counts for a third of a row."""
    for i in range(len(rows)):
        places[rows[i]] = i
    blended = np.zeros(len(rows))
    for i in range(len(rows)):
        total, weight = values[i] / 3, 1 / 3
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            if places[ends[at]] >= 0:
                total += weights[at] * values[places[ends[at]]]
                weight += weights[at]
        blended[i] = total / weight
    for i in range(len(rows)):
        places[rows[i]] = -1
    return blended


@kernel
def _crossing(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, rows: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """How the cut changes as it passes each of `rows`: its links to later ones, less those to earlier ones."""
    for i in range(len(rows)):
        places[rows[i]] = i
    changes = np.zeros(len(rows))
    for i in range(len(rows)):
        for at in range(starts[rows[i]], starts[rows[i] + 1]):
            place = places[ends[at]]
            changes[i] += weights[at] * ((place > i) - (0 <= place < i))
    for i in range(len(rows)):
        places[rows[i]] = -1
    return changes
