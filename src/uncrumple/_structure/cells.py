"""The data seen at several scales, each a small graph of cells with the shortest paths between them.

A blurred ring shows only when many rows are pooled into each cell, a small hole needs fine cells, and a curve of a few
dozen rows needs every row. Cells are linked where their rows are neighbours, so a loop must close through
neighbours, however near its two ends come.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._graph.neighbors import NeighborIndex, nearest
from uncrumple._jit import kernel
from uncrumple.topology._loops import farthest_points

# The null in null.py was measured with these values. Measure it again after changing one.
N_NEIGHBORS = 15
ROW_SCALE = 0  # the scale at which each row is a cell. The others are named by their number of cells
SCALES = (ROW_SCALE, 32, 128, 512)
FEWEST_ROWS = 16  # a smaller component holds no loop that chance does not match
POOLED_ROWS = 4000  # of all components together: a bound on time
UNPOOLED_ROWS = 640  # in one component: a bound on time, since persistence takes the square of it
_ROW_NEIGHBORS = 4  # two on either side along a curve
_ROWS_PER_CELL = 3
_LEAST_SAMPLE = 200  # a small component is not thinned below this, to make room for large ones
_WEAKNESS_POWER = 1 / 3  # with less, blurred rings stand out less from the null, and with more, small ones do


@dataclass(frozen=True, eq=False)
class Component:
    """Rows that neighbours connect, and the sample of them that is searched."""

    rows: np.ndarray  # (n,) among all rows
    points: np.ndarray  # (n, W)
    sample: np.ndarray  # (s,) among `rows`
    neighbors: np.ndarray  # (s, k) among `sample`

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


def all_cells(points: np.ndarray, neighbors: np.ndarray, rng: np.random.Generator) -> Iterator[Cells]:
    """Each component of distinct `points` (n, W) at each scale. `neighbors` (n, k) are nearest first."""
    close = neighbors[:, :_ROW_NEIGHBORS]
    for rows, within in _components(close):
        if len(rows) <= UNPOOLED_ROWS:
            yield _unpooled(Component(rows, points[rows], np.arange(len(rows)), within))
    for rows, within in _components(neighbors[:, : neighbor_count(len(points))]):
        sample = sample_rows(len(rows), max(POOLED_ROWS * len(rows) // len(points), _LEAST_SAMPLE), rng)
        filtered = _noise_filtered(points[rows], sample, within[sample])
        found = nearest(filtered[sample], neighbor_count(len(sample)))[1]
        yield from _pooled(Component(rows, filtered, sample, found))


def neighbor_count(n_rows: int) -> int:
    """Fewer in a small table, where the usual number would reach across any hole."""
    return int(np.clip(np.sqrt(n_rows), _ROW_NEIGHBORS, N_NEIGHBORS))


def adjacency(neighbors: np.ndarray) -> sparse.csr_array:
    """(n, n) with a one from each row to each of its neighbours."""
    n, k = neighbors.shape
    starts = np.arange(0, n * k + 1, k, dtype=np.int32)
    return sparse.csr_array((np.ones(n * k), neighbors.astype(np.int32).ravel(), starts), shape=(n, n))


def _components(neighbors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each component that is large enough, and their neighbours as positions among them."""
    labels = connected_components(adjacency(neighbors), directed=False)[1]
    for label in np.flatnonzero(np.bincount(labels) >= FEWEST_ROWS):
        is_inside = labels == label
        yield np.flatnonzero(is_inside), (is_inside.cumsum() - 1)[neighbors[is_inside]]


def _noise_filtered(points: np.ndarray, sample: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Principal coordinates, each shrunk by the share of its variance that even neighbours do not have in common.

    Noise in many dimensions otherwise decides who is whose neighbour.
    """
    centred = points - points[sample].mean(axis=0)
    coordinates = centred @ np.linalg.eigh(centred[sample].T @ centred[sample])[1]
    own = coordinates[sample]
    variances = own.var(axis=0)
    noises = np.mean([((coordinates[column] - own) ** 2).mean(axis=0) / 2 for column in neighbors.T], axis=0)
    return coordinates * np.clip(1 - noises / np.maximum(variances, np.finfo(float).tiny), 0.01, None) ** 2


def _unpooled(component: Component) -> Cells:
    """Lengths are in units of the local step, so that a curve may speed up and slow down."""
    points = component.points
    one_way = adjacency(component.neighbors)
    links = (one_way + one_way.T).tocoo()
    steps = np.sqrt(squares(points[component.neighbors[:, :2]] - points[:, None])).mean(axis=1)
    lengths = np.sqrt(squares(points[links.row] - points[links.col]) / (steps[links.row] * steps[links.col]))
    return Cells(ROW_SCALE, component, component.sample, points, links, _paths(links, lengths))


def _pooled(component: Component) -> Iterator[Cells]:
    one_way = adjacency(component.neighbors)
    pairs = (one_way + one_way.T).tocoo()
    local_means = one_way @ component.points[component.sample] / component.neighbors.shape[1]
    # Cells round evenly spread rows leave smaller chance holes than those of k-means.
    seeds = local_means[farthest_points(local_means, min(SCALES[-1], len(local_means) // _ROWS_PER_CELL))]
    for scale in SCALES[1:]:
        labels = _connected(NeighborIndex(seeds[:scale]).query(local_means, 1)[:, 0], pairs)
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
    starts, ends, lengths = links.row.astype(np.int32), links.col.astype(np.int32), lengths.astype(np.float32)
    while _shorten(paths, starts, ends, lengths):
        starts, ends, lengths = starts[::-1].copy(), ends[::-1].copy(), lengths[::-1].copy()
    return np.minimum(np.minimum(paths, paths.T), paths[np.isfinite(paths)].max())


@kernel
def _shorten(paths: np.ndarray, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> bool:
    """A round of Bellman and Ford's algorithm, to all cells at once. With SIMD it is far quicker than SciPy's."""
    has_changed = False
    for at in range(len(starts)):
        own, onward, first = paths[starts[at]], paths[ends[at]], lengths[at]
        for j in range(len(own)):
            length = first + onward[j]
            has_changed |= length < own[j]
            own[j] = length if length < own[j] else own[j]
    return has_changed


def _connected(labels: np.ndarray, pairs: sparse.coo_array) -> np.ndarray:
    """Split each cell that lies across a gap, as over two layers of a roll, for it would join them."""
    is_within = labels[pairs.row] == labels[pairs.col]
    within = sparse.csr_array((pairs.data[is_within], (pairs.row[is_within], pairs.col[is_within])), shape=pairs.shape)
    pieces = connected_components(within, directed=False)[1]
    sizes = np.bincount(pieces)[pieces]
    largest = np.zeros(labels.max() + 1, np.int64)
    by_size = np.argsort(sizes, kind="stable")
    largest[labels[by_size]] = pieces[by_size]
    return np.unique(np.where(sizes >= _ROWS_PER_CELL, pieces, largest[labels]), return_inverse=True)[1]
