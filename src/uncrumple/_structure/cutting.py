"""One level of the tree: modularity proposes the parts of some groups, and those stay that the data supports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._data.grouping import rows_by_group
from uncrumple._structure.borders import FEWEST_ROWS, supported
from uncrumple._structure.communities import communities, restricted, settled

_FEW_ROWS = 2000  # a smaller group has too few of the first pieces to be cut along them alone


@dataclass(frozen=True, eq=False)
class Cutter:
    """What is known of all n rows."""

    weights: sparse.csr_array  # (n, n) of their links
    points: np.ndarray  # (n, T) rough coordinates
    flatness: np.ndarray  # (n,)
    pieces: np.ndarray  # (n,) communities of a few dozen rows

    def parts(
        self, wholes: Sequence[np.ndarray], resolutions: np.ndarray, rng: np.random.Generator
    ) -> list[list[np.ndarray]]:
        """For the rising rows of each whole, those of its parts or none. Its resolution is for that whole alone."""
        rows, owners, among = subgraph(self.weights, wholes)
        inner, sizes = restricted(among, owners), np.bincount(owners)
        resolution = (resolutions * len(rows) / sizes)[owners]
        start = np.where(sizes[owners] < _FEW_ROWS, -1 - rows, self.pieces[rows] * len(wholes) + owners)
        pieces = settled(inner, np.unique(start, return_inverse=True)[1], rng, resolution)
        labels = communities(inner, rng, resolution, pieces)
        labels = supported(inner, labels, pieces, owners, self.points[rows], self.flatness[rows])
        labels = settled(inner, labels, rng, 0)  # modularity has drawn the borders towards the larger sides
        found: list[list[np.ndarray]] = [[] for _ in wholes]
        for own in sorted(rows_by_group(labels), key=len, reverse=True):
            parts = found[owners[own[0]]]
            if len(own) >= FEWEST_ROWS or not parts:
                parts.append(rows[own])
            else:  # strays, with no link within their whole
                parts[0] = np.union1d(parts[0], rows[own])
        return [parts if len(parts) > 1 else [] for parts in found]


def subgraph(weights: sparse.csr_array, sets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The rising rows of the `sets`, the position of each one's set, and the links among them."""
    rows = np.concatenate(sets)
    order = np.argsort(rows)
    rows, owners = rows[order], np.arange(len(sets)).repeat([*map(len, sets)])[order]
    return rows, owners, weights if len(rows) == weights.shape[0] else weights[rows][:, rows]
