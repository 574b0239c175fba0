"""Pairwise distances, a few rows at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from uncrumple._arrays.rows import Matrix
from uncrumple.metrics._kernels import fill_squared_distances

_BLOCK_CELLS = 1 << 18
_FEWEST_BLOCK_ROWS = 32  # below this a matrix product waits on memory
_FEW_COLUMNS = 4


class SquaredDistances:
    """The squared distances among dense or sparse rows. Rounding may leave some just below zero."""

    def __init__(self, points: Matrix) -> None:
        self.n_rows, n_columns = points.shape
        if not sparse.issparse(points):
            # Products lose digits far from the origin. The median stays among the points when one is wild.
            points = points - np.median(points[:: 1 + self.n_rows // 1000], axis=0)
        self._norms = row_norms(points, squared=True)
        self._points = points
        if sparse.issparse(points):
            self._columns = points.T.tocsr()
        elif n_columns <= _FEW_COLUMNS:
            self._columns = np.ascontiguousarray(points.T)
        else:
            lifted = np.column_stack([points, self._norms, np.ones(self.n_rows)])
            self._points = lifted[:, :-2]
            self._columns = lifted.T

    def blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a few of `rows` at a time, with their distances to all rows. Each block overwrites the last."""
        height = min(len(rows), max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // self.n_rows))
        buffer = np.empty((height, self.n_rows))
        for start in range(0, len(rows), height):
            some = rows[start : start + height]
            squared = buffer[: len(some)]
            self._fill(some, squared)
            squared[np.arange(len(some)), some] = 0
            yield some, squared

    def largest(self, most_rows: int) -> float:
        """The squared diameter. It is exact unless more than `most_rows` outer rows could hold one of its ends."""
        best = 0.0
        for rows, squared in self.blocks(np.argsort(-self._norms)[:most_rows]):
            best = max(best, float(squared.max()))
            if 4 * self._norms[rows[-1]] <= best:  # no two of the rows still to come can be farther apart
                break
        return best

    def _fill(self, rows: np.ndarray, squared: np.ndarray) -> None:
        some = self._points[rows]
        norms = self._norms[rows, None]
        if sparse.issparse(some):
            (-2 * some @ self._columns).toarray(out=squared)
            squared += self._norms
            squared += norms
        elif some.shape[1] <= _FEW_COLUMNS:
            fill_squared_distances(np.ascontiguousarray(some), self._columns, squared)
        else:
            np.matmul(np.column_stack([-2 * some, np.ones(len(rows)), norms]), self._columns, out=squared)
