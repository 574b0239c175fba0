"""Pairwise distances, a few rows at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms

from uncrumple.metrics._spaces import Points

_BLOCK_CELLS = 1 << 19
_FEWEST_BLOCK_ROWS = 16
_FEW_COLUMNS = 4


def blocks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Split `rows` so that each part's distances to `width` points stay small."""
    height = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // width)
    return (rows[start : start + height] for start in range(0, len(rows), height))


class SquaredDistances:
    """Call it with row positions for their squared distances to every row."""

    def __init__(self, points: Points) -> None:
        if not sparse.issparse(points):
            # Products lose digits far from the origin. The median stays among the points when one is wild.
            points = points - np.median(points[:: 1 + len(points) // 1000], axis=0)
        self.points = points
        self.n_rows: int = points.shape[0]
        self._norms = row_norms(points, squared=True)
        self._columns = points.T.tocsr() if sparse.issparse(points) else points.T

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        some = self.points[rows]
        if sparse.issparse(some):
            squared = (-2 * some @ self._columns).toarray()
        elif some.shape[1] <= _FEW_COLUMNS:
            return cdist(some, self.points, "sqeuclidean")
        else:
            squared = -2 * some @ self._columns
        squared += self._norms
        squared += self._norms[rows, None]
        squared[np.arange(len(rows)), rows] = 0
        return np.maximum(squared, 0, out=squared)

    def largest(self, most_rows: int) -> float:
        """The squared diameter. It is exact unless more than `most_rows` outer rows could hold one of its ends."""
        radii = np.sqrt(self._norms)
        best = 0.0
        for rows in blocks(np.argsort(-radii)[:most_rows], self.n_rows):
            if (2 * radii[rows[0]]) ** 2 <= best:  # both ends would have to be among the rows still to come
                break
            best = max(best, float(self(rows).max()))
        return best
