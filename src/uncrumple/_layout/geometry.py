"""The geometry term: near rows keep their distances, up to one scale for the whole map.

The paper's relaxed distortion is zero where an encoder is a scaled isometry. This asks the same of the rows' positions.
"""

import numpy as np
from scipy import linalg

from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._jit import kernel
from uncrumple._layout.frame import upright
from uncrumple._neighbors.affinities import NEAREST, PROBED_ROWS, Affinities
from uncrumple._neighbors.index import ExactIndex

_EDGES = 15  # of each row, spread over its neighbourhood
LAG = 0.05  # the share of the way that the lagging map follows in a step
_SPRING_ROWS = 64
_TINY = 1e-300  # copies of a row have no distance to divide by


def flatness(graph: Affinities, linear: np.ndarray) -> float:
    """How well the map `linear` (n, d) shows the rows close up: 1 if the data is flat, and near 0 if it is rough.

    That is the share of an edge's square that it keeps. A curve that runs away from the eye keeps little of that and is
    still shown rightly, so it is at least the chance that a neighbour's neighbour is kept.
    """
    rows = sample_rows(len(graph), PROBED_ROWS)
    drawn = squares(linear[graph.neighbors[rows]] - linear[rows, None]).sum(1, dtype=np.float64)
    lengths = np.minimum((drawn + _TINY) / (squares(graph.distances[rows]).astype(np.float64) + _TINY), 1).mean()
    nearest = graph.neighbors[rows, :NEAREST]
    found = ExactIndex(linear).nearest(linear[rows], nearest.shape[1] + 1)
    return float(max(lengths, (nearest[:, :, None] == found[:, None]).any(2).mean() ** 2))


def clearest_view(graph: Affinities, axes: np.ndarray) -> np.ndarray:
    """(n, d) from principal `axes` (n, d + 1): the view along the direction in which neighbours lie farthest apart.

    A rolled sheet then shows its turns side by side, where its widest view may lay them on one another. This is He and
    Niyogi's locality preserving projection.
    """
    rows = sample_rows(len(graph), PROBED_ROWS)
    edges = (axes[graph.neighbors[rows]] - axes[rows, None]).reshape(-1, axes.shape[1]).astype(np.float64)
    lengths = np.sqrt(squares(edges))[:, None]
    edges *= np.median(lengths) / np.maximum(lengths, np.median(lengths) + _TINY)  # an outlier's must not set the view
    spread = np.cov(axes[rows].T)
    floor = 1e-9 * spread.trace() * np.eye(len(spread))  # an axis with no spread is the one to look along
    directions = linalg.eigh(edges.T @ edges / len(edges) + 1e3 * floor, spread + floor)[1]
    return upright(axes @ np.linalg.qr(directions[:, :-1])[0], axes[:, :-1])


class Isometry:
    """Pulls some of the graph's edges towards their true lengths.

    Each is pulled in the direction that it has in a copy of the map that lags behind. Plain springs would let a thin
    part that is too short buckle into waves.
    """

    def __init__(self, graph: Affinities) -> None:
        stride = max(1, graph.neighbors.shape[1] // _EDGES)
        ends, lengths = graph.neighbors[:, ::stride], graph.distances[:, ::stride]
        # An outlier's long edges would drag the rows at their ends after it, so they end where they start.
        is_long = lengths > 2 * graph.radii[ends]
        self._ends = np.where(is_long, np.arange(len(graph))[:, None], ends).astype(np.int32, order="C")
        self._lengths = np.where(is_long, 0, lengths).astype(np.float32, order="C")
        self._norm = float(squares(self._lengths).sum(dtype=np.float64)) or 1.0
        self._lagging: np.ndarray | None = None
        self._scale = 0.0

    def forces(self, z: np.ndarray) -> np.ndarray:
        """(d, n) pulls for a stiffness of 1, at the scale that fitted the last step's map best."""
        if self._lagging is None:
            self._lagging = z.copy()
            self.forces(z)
        self._lagging += np.float32(LAG) * (z - self._lagging)
        forces = np.zeros_like(z)
        edges = self._ends.ravel(), self._lengths.ravel()
        self._scale = _edge_springs(z, self._lagging, *edges, self._scale, forces) / self._norm
        return forces / np.float32(2 * self._ends.shape[1])


@kernel
def _edge_springs(
    z: np.ndarray, lagging: np.ndarray, ends: np.ndarray, lengths: np.ndarray, scale: float, forces: np.ndarray
) -> float:
    """Add each edge's pull to both its ends, and return the sum of its true length times that on the map."""
    n = z.shape[1]
    k = len(ends) // n
    wanted = np.empty((len(z), _SPRING_ROWS * k), np.float32)
    work = np.empty(_SPRING_ROWS * k, np.float32)
    product, factor = 0.0, np.float32(scale)
    # Edges are looked up a block at a time, which leaves arithmetic that vectorises.
    for first in range(0, n, _SPRING_ROWS):
        rows = min(_SPRING_ROWS, n - first)
        others, true = ends[first * k : (first + rows) * k], lengths[first * k : (first + rows) * k]
        for e in range(len(others)):
            work[e] = 1e-12
        for axis in range(len(z)):
            for i in range(rows):
                here = lagging[axis, first + i]
                for e in range(np.uint64(i * k), np.uint64(i * k + k)):
                    wanted[axis, e] = lagging[axis, np.uint32(others[e])] - here
            for e in range(len(others)):
                work[e] += wanted[axis, e] * wanted[axis, e]
        for e in range(len(others)):
            work[e] = true[e] / np.sqrt(work[e])
        for axis in range(len(z)):
            for i in range(rows):
                here = z[axis, first + i]
                own = overlap = np.float32(0)
                for e in range(np.uint64(i * k), np.uint64(i * k + k)):
                    offset = z[axis, np.uint32(others[e])] - here
                    pull = offset - factor * work[e] * wanted[axis, e]
                    overlap += work[e] * wanted[axis, e] * offset
                    own += pull
                    forces[axis, np.uint32(others[e])] -= pull
                forces[axis, first + i] += own
                product += float(overlap)
    return product
