"""The rows of two communities, lined up from one to the other, and the links that a cut at each place would cross."""

import numpy as np
from scipy import sparse

from uncrumple._jit import kernel
from uncrumple._structure.communities import merged

_TOLERANCE = 1e-6  # of a squared residual, for an order alone
_LEAK = 1e-5  # of a vertex's weight, which keeps the potentials finite where two parts are not linked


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
