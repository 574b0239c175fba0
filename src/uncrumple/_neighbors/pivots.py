"""Nearest neighbours under any metric: rows are filed under the nearest of some pivot rows, and a query searches the
files of its own nearest pivots. Nothing is asked of the metric but distances between blocks of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncrumple._arrays.duplicates import RowLookup
from uncrumple._arrays.rows import Matrix, in_threads, runs, sample_rows, values_per_row
from uncrumple._neighbors.cells import enough_cells
from uncrumple._neighbors.index import N_NEIGHBORS, NeighborIndex, Neighbors, others_of
from uncrumple._neighbors.metrics import Metric
from uncrumple._neighbors.selection import Shortlists, offer, smallest

_EXACT_ROWS = 8000  # up to here, every row is searched
_PROBES = 20
_PAIRS = 1 << 20  # distances in one block
_QUERY_BLOCK = 16_384


@dataclass(frozen=True, eq=False)
class PivotIndex(NeighborIndex):
    """Rows sorted by pivot."""

    metric: Metric
    points: Matrix  # (n, D), as the metric stores them
    pivots: np.ndarray  # (C,) positions in `points`
    starts: np.ndarray  # (C + 1,) pivot c has the rows from starts[c] to starts[c + 1]
    n_probes: int

    @classmethod
    def fit(
        cls, metric: Metric, rows: Matrix, rng: np.random.Generator, n_threads: int, k: int
    ) -> tuple["PivotIndex", np.ndarray]:
        """An index fit to find k neighbours, and the row of `rows` that each of its own was."""
        n = rows.shape[0]
        pivots = sample_rows(n, 1 if n <= _EXACT_ROWS else round(2 * n**0.5), rng)
        chosen = rows[pivots]
        parts = runs(n, _PAIRS // max(len(pivots), values_per_row(rows)))
        cells = np.concatenate(in_threads(lambda part: metric.between(rows[part], chosen).argmin(1), parts, n_threads))
        sizes = np.bincount(cells, minlength=len(pivots))
        pivots, sizes = pivots[sizes > 0], sizes[sizes > 0]
        enough = enough_cells(sizes, max(k, N_NEIGHBORS) + 1)
        order = np.argsort(cells, kind="stable")
        n_probes = min(max(_PROBES, enough), len(sizes))
        return cls(metric, rows[order], np.argsort(order)[pivots], np.r_[0, np.cumsum(sizes)], n_probes), order

    def query(self, queries: Matrix, k: int) -> Neighbors:
        m, width = queries.shape[0], max(values_per_row(queries), values_per_row(self.points))
        pivots = self.points[self.pivots]
        parts = runs(m, _PAIRS // max(len(self.pivots), width))
        probes = np.concatenate([smallest(self._block(queries[part], pivots), self.n_probes) for part in parts])
        askers = np.argsort(probes.ravel(), kind="stable") // self.n_probes
        askers_by_cell = np.split(askers, np.cumsum(np.bincount(probes.ravel(), minlength=len(self.pivots)))[:-1])
        lists = Shortlists.empty(m, k, np.float32)
        size = max(1, min(1024, 4 * _PAIRS // width))
        for start, stop, own in zip(self.starts, self.starts[1:], askers_by_cell, strict=False):
            for first in range(start, stop, size):
                members = self.points[first : min(first + size, stop)]
                for some in (own[part] for part in runs(len(own), size)):
                    distances = np.ascontiguousarray(self._block(queries[some], members))
                    offer(distances, np.zeros(len(some), np.float32), some, first, *lists)
        found, least = lists.best(), lists.scores[:, :k]
        order = np.argsort(least, axis=1, kind="stable")
        return np.take_along_axis(least, order, 1), np.take_along_axis(found, order, 1)

    def own_neighbors(self, k: int, n_threads: int = 1, positions: np.ndarray | None = None) -> Neighbors:
        """Of all its rows, or of those at `positions`."""
        positions = np.arange(self.points.shape[0]) if positions is None else positions
        block_rows = min(_QUERY_BLOCK, -(-len(positions) // 4))
        return others_of(lambda some: self.query(self.points[some], k + 1), positions, block_rows, n_threads)

    def as_queries(self, rows: Matrix) -> Matrix:
        return self.metric.stored(rows)

    def far(self, rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        rows, repeats = np.unique(rows, return_inverse=True)  # a metric that is a function is dear
        if isinstance(others, slice):
            return self._block(self.points[rows], self.points[others])[repeats]
        others, other_repeats = np.unique(others, return_inverse=True)
        return self._block(self.points[rows], self.points[others])[np.ix_(repeats, other_repeats)]

    def copies(self, queries: Matrix) -> np.ndarray:
        """A distance of 0 would not tell."""
        return self._lookup.find(queries)

    @cached_property
    def _lookup(self) -> RowLookup:
        return RowLookup(self.points)

    def _block(self, first: Matrix, second: Matrix) -> np.ndarray:
        return np.ascontiguousarray(self.metric.between(first, second), np.float32)
