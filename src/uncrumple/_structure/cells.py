"""The data seen at several scales, each a small graph of cells with the shortest paths between them.

A blurred ring shows only when many rows are pooled into each cell, a small hole needs fine cells, and a curve of a few
dozen rows needs every row. Cells are linked where their rows are neighbours, so a loop must close through
neighbours, however near its two ends come.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._data.grouping import rows_by_group
from uncrumple._jit import kernel
from uncrumple._neighbors.index import ExactIndex
from uncrumple.topology._circular import farthest_points

# The null in search.py was measured with these values. Measure it again after changing one.
N_NEIGHBORS = 15
ROW_SCALE = 0  # the scale at which each row is a cell. The others are named by their number of cells
SCALES = (ROW_SCALE, 32, 128, 512)
FEWEST_ROWS = 16  # a smaller component holds no loop that chance does not match
POOLED_ROWS = 4000  # of all components together: a bound on time
UNPOOLED_ROWS = 640  # in one component: a bound on time, since persistence takes the square of it
_ROW_NEIGHBORS = 4  # two on either side along a curve
_ROWS_PER_CELL = 3
_LEAST_SAMPLE = 200  # a small component is not thinned below this, to make room for large ones
_FILTER_ROWS = 2000  # with their neighbours, give the noise to about 1%
_NEGLIGIBLE = 1e-4  # of the filtered variance: axes that hold less together only cost time
_WEAKNESS_POWER = 1 / 3  # with less, blurred rings stand out less from the null, and with more, small ones do


@dataclass(frozen=True, eq=False)
class Component:
    """Rows that neighbours connect, and the sample of them that is searched."""

    rows: np.ndarray  # (n,) among all rows, rising
    sample: np.ndarray  # (s,) the same
    points: np.ndarray  # (s, T) of the sample
    neighbors: np.ndarray  # (s, k) among the sample
    points_of: Callable[[np.ndarray], np.ndarray]  # any rows, in the same coordinates

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of each link from a sampled row to a neighbour."""
        n, k = self.neighbors.shape
        return np.arange(n).repeat(k), self.neighbors.ravel()


@dataclass(frozen=True, eq=False)
class Cells:
    """One component at one scale."""

    scale: int
    component: Component
    labels: np.ndarray  # (s,) the cell of each sampled row
    centres: np.ndarray  # (m, W)
    links: sparse.coo_array  # (m, m) the number of neighbour pairs between two cells
    paths: np.ndarray  # (m, m)

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        """The cell of each of some `rows` of the component, whether it was searched or not."""
        sample = self.component.sample
        places = sample.searchsorted(rows).clip(max=len(sample) - 1)
        labels = self.labels[places]
        if len(others := np.flatnonzero(sample[places] != rows)):
            labels[others] = ExactIndex(self.centres).nearest(self.component.points_of(rows[others]), 1)[:, 0]
        return labels


def all_cells(
    points: np.ndarray, neighbors: np.ndarray, rng: np.random.Generator, n_threads: int = 1
) -> Iterator[Cells]:
    """Each component of distinct `points` (n, W) at each scale. `neighbors` (n, k) are nearest first."""
    close = neighbors[:, :_ROW_NEIGHBORS]
    pieces = connected_components(adjacency(close), directed=False)[1]
    for rows in _large_sets(pieces):
        if len(rows) <= UNPOOLED_ROWS:
            own = points[rows].astype(np.float64)
            yield _unpooled(Component(rows, rows, own, rows.searchsorted(close[rows]), points.__getitem__))
    neighbors = neighbors[:, : neighbor_count(len(points))]
    for rows in _large_sets(_joined(pieces, neighbors)):
        sample = rows[sample_rows(len(rows), max(POOLED_ROWS * len(rows) // len(points), _LEAST_SAMPLE), rng)]
        points_of = _noise_filter(points, sample, neighbors[sample])
        filtered = points_of(sample)
        found = ExactIndex(filtered).own_neighbors(neighbor_count(len(sample)), n_threads)[1]
        yield from _pooled(Component(rows, sample, filtered, found, points_of))


def neighbor_count(n_rows: int) -> int:
    """Fewer in a small table, where the usual number would reach across any hole."""
    return int(np.clip(np.sqrt(n_rows), _ROW_NEIGHBORS, N_NEIGHBORS))


def adjacency(neighbors: np.ndarray) -> sparse.csr_array:
    """(n, n) with a one from each row to each of its neighbours."""
    n, k = neighbors.shape
    starts = np.arange(0, n * k + 1, k, dtype=np.int32)
    return sparse.csr_array((np.ones(n * k), neighbors.astype(np.int32).ravel(), starts), shape=(n, n))


def _joined(pieces: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """(n,) each row's component, given its connected piece. Few links leave a piece, so this is quick."""
    ends = pieces.take(neighbors)
    rows, ranks = np.nonzero(ends != pieces[:, None])
    links = sparse.csr_array((np.ones(len(rows)), (pieces[rows], ends[rows, ranks])), shape=(pieces.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][pieces]


def _large_sets(labels: np.ndarray) -> Iterator[np.ndarray]:
    """The rising rows of each label that has enough."""
    return (rows for rows in rows_by_group(labels) if len(rows) >= FEWEST_ROWS)


def _noise_filter(points: np.ndarray, sample: np.ndarray, neighbors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives rows' principal coordinates, each shrunk by the share of its variance that even neighbours do not share.

    Noise in many dimensions otherwise decides who is whose neighbour.
    """
    own = points[sample]
    centre = own.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh((own - centre).T @ (own - centre) / len(own))
    some = slice(None, None, 1 + len(own) // _FILTER_ROWS)
    steps = (points[neighbors[some]] - own[some, None]).reshape(-1, len(centre))
    noises = np.einsum("wa,wa->a", steps.T @ steps @ axes, axes) / (2 * len(steps))
    gains = np.clip(1 - noises / np.maximum(variances, 1e-100), 0.01, 1) ** 2
    order = np.argsort(variances * gains**2)
    left_out = (variances * gains**2)[order].cumsum()
    matrix = (axes * gains)[:, order[left_out >= _NEGLIGIBLE * left_out[-1]]]
    return lambda rows: (points[rows] - centre) @ matrix


def _unpooled(component: Component) -> Cells:
    """Lengths are in units of the local step, so that a curve may speed up and slow down."""
    points = component.points
    one_way = adjacency(component.neighbors)
    links = (one_way + one_way.T).tocoo()
    steps = np.sqrt(squares(points[component.neighbors[:, :2]] - points[:, None])).mean(axis=1)
    lengths = np.sqrt(squares(points[links.row] - points[links.col]) / (steps[links.row] * steps[links.col]))
    return Cells(ROW_SCALE, component, np.arange(len(points)), points, links, _paths(links, lengths))


def _pooled(component: Component) -> Iterator[Cells]:
    one_way = adjacency(component.neighbors)
    pairs = (one_way + one_way.T).tocoo()
    local_means = one_way @ component.points / component.neighbors.shape[1]
    # Cells round evenly spread rows leave smaller chance holes than those of k-means.
    count = min(SCALES[-1], len(local_means) // _ROWS_PER_CELL)
    seeds = local_means[farthest_points((local_means / abs(local_means).max()).astype(np.float32), count)]
    for scale in SCALES[1:]:
        labels = _connected(ExactIndex(seeds[:scale]).nearest(local_means, 1)[:, 0], pairs)
        centres = adjacency(labels[:, None])[:, : labels.max() + 1].T @ local_means / np.bincount(labels)[:, None]
        is_between = labels[pairs.row] != labels[pairs.col]
        ends = labels[pairs.row[is_between]], labels[pairs.col[is_between]]
        links = sparse.csr_array((pairs.data[is_between], ends), shape=(len(centres),) * 2).tocoo()
        if links.nnz:
            yield Cells(scale, component, labels, centres, links, _paths(links, _link_lengths(links, centres)))
        if scale >= len(seeds):
            break


def _link_lengths(links: sparse.coo_array, centres: np.ndarray) -> np.ndarray:
    """A link's length plus the usual one there, so that a chance huddle of cells is no tight ring.

    It is longer where few neighbours hold it: a few stray rows neither fill a hole nor bridge a gap.
    """
    counts = links.data
    lengths = np.sqrt(squares(centres[links.row] - centres[links.col]))
    usual = np.bincount(links.row, counts * lengths) / np.maximum(np.bincount(links.row, counts), 1)
    weakness = np.average(counts, weights=counts) / counts
    return (lengths + np.sqrt(usual[links.row] * usual[links.col])) * (1 + weakness) ** _WEAKNESS_POWER


def _paths(links: sparse.coo_array, lengths: np.ndarray) -> np.ndarray:
    """Shortest paths. Cells that no path joins are set as far apart as any."""
    paths = np.full(links.shape, np.inf, np.float32)
    np.fill_diagonal(paths, 0)
    changed_at, tried_at = np.zeros(len(paths), np.int64), np.full(links.nnz, -1)
    _shorten(
        paths, links.row.astype(np.int32), links.col.astype(np.int32), lengths.astype(np.float32), changed_at, tried_at
    )
    return np.minimum(np.minimum(paths, paths.T), paths[np.isfinite(paths)].max())


@kernel
def _shorten(
    paths: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    changed_at: np.ndarray,
    tried_at: np.ndarray,
) -> None:
    """Bellman and Ford's algorithm, to all cells at once. With SIMD it is far quicker than SciPy's.

    Rounds go forth and back. They pass over a link that has a shorter way round, or whose far end has no news.
    """
    clock, round_start, is_back = 0, -1, False
    while clock > round_start:
        round_start = clock
        for turn in range(len(starts)):
            at = len(starts) - 1 - turn if is_back else turn
            own, onward, first = paths[starts[at]], paths[ends[at]], lengths[at]
            if tried_at[at] >= changed_at[ends[at]] or first > own[ends[at]]:
                continue
            tried_at[at] = clock
            has_changed = False
            for j in range(len(own)):
                length = first + onward[j]
                has_changed |= length < own[j]
                own[j] = length if length < own[j] else own[j]
            if has_changed:
                clock += 1
                changed_at[starts[at]] = clock
        is_back = not is_back


def _connected(labels: np.ndarray, pairs: sparse.coo_array) -> np.ndarray:
    """Split each cell that lies across a gap, as over two layers of a roll, for it would join them.

    `pairs` are in order of their rows.
    """
    is_within = labels[pairs.row] == labels[pairs.col]
    starts = pairs.row[is_within].searchsorted(np.arange(len(labels) + 1, dtype=np.int32)).astype(np.int32)
    within = sparse.csr_array((pairs.data[is_within], pairs.col[is_within], starts), shape=pairs.shape)
    pieces = connected_components(within, connection="strong")[1]  # the same for symmetric links, and quicker
    sizes = np.bincount(pieces)[pieces]
    largest = np.zeros(labels.max() + 1, np.int64)
    by_size = np.argsort(sizes, kind="stable")
    largest[labels[by_size]] = pieces[by_size]
    return np.unique(np.where(sizes >= _ROWS_PER_CELL, pieces, largest[labels]), return_inverse=True)[1]
