"""Approximate nearest neighbours: an inverted file, in which a query searches only the cells nearest to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial import KDTree

from uncrumple import _limits as limits
from uncrumple._arrays.duplicates import RowLookup
from uncrumple._arrays.rows import MapRows, even_blocks, in_threads, map_rows_here, runs
from uncrumple._jit import kernel
from uncrumple._neighbors.index import ExactIndex, NeighborIndex, Neighbors, without_self
from uncrumple._neighbors.kmeans import Assign, cell_centres, nearest_centres
from uncrumple._neighbors.selection import Shortlists, offer

_CELL_ROWS = 128  # large enough for a matrix product to pay
_FEWEST_CELL_ROWS = 8  # every query would need more probes, in case it met only smaller cells
_PROBES = 12  # finds 99% of 28 neighbours among Fashion-MNIST's 70,000
EXACT_ROWS = 6000  # up to here, searching every cell costs next to nothing
_MOST_CELLS = 1 << 16  # their numbers are sorted as 16 bits
_EXACT_CENTRES = 1000  # a fit searches more than these through hubs
_HUB_CENTRES = 32
_MOST_HUBS = 768
_HUB_PROBES = 8
_ASSIGNING_PROBES = 3
_QUERY_BLOCK = 4096
_SCORES = 1 << 17  # in one matrix product, so that they stay in the cache
_NEIGHBOR = np.dtype([("distance", np.float32), ("row", np.int32)])


@dataclass(frozen=True, eq=False)
class CellIndex(NeighborIndex):
    """Points sorted by cell."""

    points: np.ndarray  # (n, W)
    centres: np.ndarray  # (C, W)
    starts: np.ndarray  # (C + 1,) cell c holds the points from starts[c] to starts[c + 1]
    n_probes: int
    n_shared_axes: int | None = None  # which every point has, where `grown` has added axes that older points lack

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        rng: np.random.Generator,
        n_threads: int = 1,
        k: int = 1,
        assign: Assign | None = None,
    ) -> tuple["CellIndex", np.ndarray]:
        """An index fit to find k neighbours, and the row of `points` (n, W) that each of its points was."""
        assign = assign or assigned
        # The caller's seed may have dealt the rows into groups. The sample would be of one, and the rest in huge cells.
        rng = np.random.default_rng(rng.integers(1 << 63))
        centres = cell_centres(points, _cell_count(len(points)), rng, n_threads, assign)
        centres = centres[KDTree(centres, leafsize=1).indices]  # so that near cells are near in memory too
        cells = assign(points, centres, n_threads)
        sizes = np.bincount(cells, minlength=len(centres))
        kept = np.flatnonzero(sizes >= min(_FEWEST_CELL_ROWS, sizes.max()))
        if len(strays := np.flatnonzero(~np.isin(cells, kept))):
            cells[strays] = kept[nearest_centres(points[strays], centres[kept], n_threads)]
        return cls._filed(points, centres, cells, k)

    def grown(
        self, points: np.ndarray, rng: np.random.Generator, n_threads: int, k: int
    ) -> tuple["CellIndex", np.ndarray]:
        """The same for `points` that begin with its own, and may have more axes. The cells stay, and gain others."""
        old, added = np.split(points, [len(self.points)])
        centres = np.pad(self.centres, [(0, 0), (0, points.shape[1] - self.centres.shape[1])])
        cells = np.repeat(np.arange(len(centres)), np.diff(self.starts))
        if (count := min(_cell_count(len(points)) - len(centres), len(added))) > 0:
            more = cell_centres(added, count, rng, n_threads)
            choices = np.column_stack([cells, len(centres) + nearest_centres(old, more, n_threads)])
            centres = np.vstack([centres, more])
            gaps = edge_squares(old, centres.astype(points.dtype), choices)
            cells = np.where(gaps[:, 1] < gaps[:, 0], choices[:, 1], cells)
        index, order = self._filed(points, centres, np.r_[cells, nearest_centres(added, centres, n_threads)], k)
        return replace(index, n_shared_axes=self.n_shared_axes or self.points.shape[1]), order

    @classmethod
    def _filed(
        cls, points: np.ndarray, centres: np.ndarray, cells: np.ndarray, k: int
    ) -> tuple["CellIndex", np.ndarray]:
        sizes = np.bincount(cells, minlength=len(centres))
        centres = centres[sizes > 0]
        sizes = sizes[sizes > 0]
        enough = enough_cells(sizes, k + 1)
        n_probes = len(sizes) if len(points) <= EXACT_ROWS else min(max(_PROBES, enough), len(sizes))
        order = np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")  # by counting
        return cls(points[order], centres, np.r_[0, np.cumsum(sizes)], n_probes), order

    def query(self, queries: np.ndarray, k: int) -> Neighbors:
        queries = np.ascontiguousarray(queries, dtype=np.float64)
        probes = self._centre_index.nearest(queries, self.n_probes)
        return _ranked(queries, self.points, self._found(queries, probes, k))

    def own_neighbors(self, k: int, n_threads: int = 1, map_rows: MapRows = map_rows_here) -> Neighbors:
        """As float32 and int32. The points are searched a shard at a time, so that a worker need not hold them all."""
        n, numbers = len(self.points), np.arange(len(self.points))
        nearest_cells = _centre_finder(self.centres, self.n_probes, _HUB_PROBES)
        probes = map_rows(nearest_cells, numbers, [self.points], np.empty((n, self.n_probes), np.uint16), n_threads)
        shard_cells = limits.SHARD_CELLS if map_rows is map_rows_here else limits.WORKER_SHARD_CELLS
        shards = runs(n, shard_cells // self.points.shape[1])
        distances, neighbors = np.full((n, k), np.inf, np.float32), np.empty((n, k), np.int32)
        for rows in shards:
            starts = np.clip(self.starts, rows.start, rows.stop) - rows.start
            shard = replace(self, points=self.points[rows], starts=starts)
            search, is_held = partial(shard._others_nearest, k, rows.start), np.diff(starts) > 0
            asking = np.concatenate([numbers[part][is_held[probes[part]].any(axis=1)] for part in shards])
            for part in runs(len(asking), shards[0].stop):
                some = asking[part]
                found = np.empty((len(some), k), _NEIGHBOR)
                map_rows(search, some, [self.points, probes, numbers[:, None]], found, n_threads)
                in_threads(partial(_keep_nearest, distances, neighbors, some, found), even_blocks(len(some)), n_threads)
        return distances, neighbors

    def _others_nearest(
        self, k: int, first: int, queries: np.ndarray, probes: np.ndarray, numbers: np.ndarray
    ) -> np.ndarray:
        """(m, k) for queries with these `numbers`, where its own start at `first`. Any that it lacks are infinite."""
        lists = self._searched(queries, probes.astype(np.intp), k + 1)
        is_lacking = np.arange(k + 1) >= lists.counts[:, None]
        distances, found = _ranked(queries, self.points, np.where(is_lacking, -1, lists.best()))
        nearest = np.empty((len(queries), k), _NEIGHBOR)
        found = np.where(found < 0, -1, first + found)
        nearest["distance"], nearest["row"] = without_self(distances, found, numbers[:, 0])
        return nearest

    def copies(self, queries: np.ndarray) -> np.ndarray:
        """A point is compared on the axes that it has, and the widest match wins."""
        copies = np.full(len(queries), -1)
        for width, lookup in self._lookups.items():
            found = lookup.find(queries[:, :width])
            copies = np.where(found >= 0, found, copies)
        return copies

    @cached_property
    def widths(self) -> np.ndarray:
        """(n,) how many axes each point has. It is stored with zeros for those that were added after it."""
        shared = self.n_shared_axes or self.points.shape[1]
        added = self.points[:, shared:] != 0
        return shared + (added * np.arange(1, added.shape[1] + 1)).max(1, initial=0)

    @property
    def is_widened(self) -> bool:
        return (self.n_shared_axes or np.inf) < self.points.shape[1]

    @cached_property
    def _lookups(self) -> dict[int, RowLookup]:
        return {width: RowLookup(self.points[:, :width], self.widths == width) for width in np.unique(self.widths)}

    def _found(self, queries: np.ndarray, probes: np.ndarray, k: int) -> np.ndarray:
        """(m, k) the nearest points in the cells `probes`, with the very nearest first."""
        return self._searched(queries, probes, k).best()

    def _searched(self, queries: np.ndarray, probes: np.ndarray, k: int) -> Shortlists:
        lists = Shortlists.empty(len(queries), k, np.float32)
        # Each query's own cell goes first: it sets a bound that rules out most rows of the others.
        for cells in (probes[:, :1], probes[:, 1:]):
            if cells.size:
                askers = np.argsort(cells.astype(np.uint16).ravel(), kind="stable") // cells.shape[1]
                ends = np.cumsum(np.bincount(cells.ravel(), minlength=len(self.centres)))
                _search(queries, askers, ends, self.centres, self.starts, self._table, *lists)
        return lists

    @cached_property
    def _centre_index(self) -> ExactIndex:
        return ExactIndex(self.centres)

    @cached_property
    def _table(self) -> np.ndarray:
        """(n, W + 1) offsets from the cells' centres, which are short enough for float32, and their squares."""
        table = np.empty((len(self.points), self.points.shape[1] + 1), np.float32)
        _tabulate(np.ascontiguousarray(self.points), self.centres, self.starts, table)
        return table


def edge_squares(starts: np.ndarray, points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(m, k) squared distances from `starts` (m, W) to the `points` at the positions `ends` (m, k)."""
    points = np.ascontiguousarray(points)
    return np.concatenate(
        [
            _squared_gaps(starts[part].astype(np.float64, order="C"), points, ends[part].astype(np.int64, order="C"))
            for part in runs(len(starts), _QUERY_BLOCK)
        ]
    )


def nearest_among(points: np.ndarray, candidates: np.ndarray, k: int, n_threads: int) -> Neighbors:
    """Each of the `points`' k nearest of its own `candidates` (n, c), as float32 and int32."""
    distances, neighbors = np.empty((len(points), k), np.float32), np.empty((len(points), k), np.int32)

    def rank(part: slice) -> None:
        ranked = _ranked(points[part].astype(np.float64), points, candidates[part].astype(np.int64))
        distances[part], neighbors[part] = (own[:, :k] for own in ranked)

    in_threads(rank, even_blocks(len(points)), n_threads)
    return distances, neighbors


def _ranked(queries: np.ndarray, points: np.ndarray, found: np.ndarray) -> Neighbors:
    gaps = _squared_gaps(queries, points, found)
    gaps[found < 0] = np.inf
    order = np.argsort(gaps, axis=1) + found.shape[1] * np.arange(len(found))[:, None]
    return np.sqrt(gaps.take(order)), found.take(order)


def _keep_nearest(
    distances: np.ndarray, neighbors: np.ndarray, rows: np.ndarray, found: np.ndarray, part: slice
) -> None:
    """Merge a `part` of what was `found` for these `rows` into the neighbours that they have so far."""
    rows, lengths, ends = rows[part], found["distance"][part].copy(), found["row"][part].copy()
    if len(again := np.flatnonzero(distances[rows, 0] < np.inf)):
        both = np.hstack([distances[rows[again]], lengths[again]]), np.hstack([neighbors[rows[again]], ends[again]])
        order = np.argsort(both[0], axis=1, kind="stable")[:, : ends.shape[1]]
        lengths[again], ends[again] = (np.take_along_axis(own, order, 1) for own in both)
    distances[rows], neighbors[rows] = lengths, ends


def _cell_count(n_rows: int) -> int:
    return max(1, min(n_rows // _CELL_ROWS, _MOST_CELLS))


def _centre_finder(centres: np.ndarray, k: int, n_hubs: int) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the k `centres` nearest to each query. Many are cut into cells themselves, and `n_hubs` are searched."""
    if len(centres) <= _EXACT_CENTRES:
        return partial(ExactIndex(centres).nearest, k=k)
    hubs = cell_centres(centres, min(len(centres) // _HUB_CENTRES, _MOST_HUBS), np.random.default_rng(0))
    index, order = CellIndex._filed(centres, hubs, nearest_centres(centres, hubs), k)
    hub_index, n_hubs = index._centre_index, max(n_hubs, enough_cells(np.diff(index.starts), k))
    return lambda queries: order[index._found(queries, hub_index.nearest(queries, n_hubs), k)]


def assigned(points: np.ndarray, centres: np.ndarray, n_threads: int, map_rows: MapRows = map_rows_here) -> np.ndarray:
    """(n,) each point's cell, which among very many is nearly always the nearest."""
    find, cells = _centre_finder(centres, 1, _ASSIGNING_PROBES), np.empty((len(points), 1), np.intp)
    return map_rows(find, np.arange(len(points)), [points], cells, n_threads)[:, 0]


def enough_cells(sizes: np.ndarray, k: int) -> int:
    """How many cells hold k points, even if they are the smallest."""
    return int(np.searchsorted(np.cumsum(np.sort(sizes)), k)) + 1


def approximate_nearest(
    points: np.ndarray, k: int, rng: np.random.Generator, n_threads: int = 1, map_rows: MapRows = map_rows_here
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices, both (n, k) and nearest first, of each row's neighbours among the other rows."""
    index, order = CellIndex.fit(points, rng, n_threads, k, partial(assigned, map_rows=map_rows))
    distances, neighbors = index.own_neighbors(k, n_threads, map_rows)
    positions = np.argsort(order)
    return distances[positions], order.astype(np.int32)[neighbors[positions]]


@kernel
def _tabulate(points: np.ndarray, centres: np.ndarray, starts: np.ndarray, table: np.ndarray) -> None:
    for cell in range(len(centres)):
        for i in range(starts[cell], starts[cell + 1]):
            total = 0.0
            for axis in range(points.shape[1]):
                offset = points[i, axis] - centres[cell, axis]
                table[i, axis] = -2 * offset
                total += offset * offset
            table[i, points.shape[1]] = total


@kernel
def _search(
    queries: np.ndarray,
    askers: np.ndarray,
    ends: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    k: int,
) -> None:
    """Offer each cell's points to the shortlists of its `askers`, which are sorted by cell and end at `ends`."""
    width = queries.shape[1]
    for cell in range(len(centres)):
        if starts[cell] == starts[cell + 1] or ends[cell] == (ends[cell - 1] if cell else 0):
            continue
        members = table[starts[cell] : starts[cell + 1]]
        size = max(8, _SCORES // len(members))
        for first in range(ends[cell - 1] if cell else 0, ends[cell], size):
            some = askers[first : min(first + size, ends[cell])]
            lifted = np.empty((len(some), width + 1), np.float32)
            lengths = np.empty(len(some), np.float32)
            for i in range(len(some)):
                total = 0.0
                for axis in range(width):
                    offset = queries[some[i], axis] - centres[cell, axis]
                    lifted[i, axis] = offset
                    total += offset * offset
                lifted[i, width] = 1
                lengths[i] = total
            offer(np.dot(lifted, members.T), lengths, some, starts[cell], scores, found, counts, bounds, k)


@kernel
def _squared_gaps(queries: np.ndarray, points: np.ndarray, found: np.ndarray) -> np.ndarray:
    gaps = np.empty(found.shape)
    for i in range(len(found)):
        for j in range(found.shape[1]):
            total = 0.0
            for axis in range(queries.shape[1]):
                offset = queries[i, axis] - points[found[i, j], axis]
                total += offset * offset
            gaps[i, j] = total
    return gaps
