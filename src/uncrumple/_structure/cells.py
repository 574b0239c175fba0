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
from uncrumple._graph.neighbors import NeighborIndex
from uncrumple._jit import kernel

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
_WEAKNESS_POWER = 0.25  # 0 and 0.5 set blurred rings and tori less well apart from the null
_STRAY_SHARE = 0.1  # of the usual number of neighbour pairs: a link with fewer is the work of stray rows
_MOST_AXES = 24
_LLOYD_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Component:
    """Rows that neighbours connect, and the sample of them that is searched."""

    rows: np.ndarray  # (n,) among all rows
    points: np.ndarray  # (n, W)
    sample: np.ndarray  # (s,) among `rows`
    neighbors: np.ndarray  # (s, k) among `sample`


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
        found = nearest_others(filtered[sample], neighbor_count(len(sample)))
        yield from _pooled(Component(rows, filtered, sample, found), rng)


def neighbor_count(n_rows: int) -> int:
    """Fewer in a small table, where the usual number would reach across any hole."""
    return int(np.clip(np.sqrt(n_rows), _ROW_NEIGHBORS, N_NEIGHBORS))


def nearest_others(points: np.ndarray, k: int) -> np.ndarray:
    """(n, k) each row's nearest other rows, nearest first."""
    found = NeighborIndex(points).query(points, k + 1)
    gaps = np.column_stack([squares(points[column] - points) for column in found.T])
    gaps[found == np.arange(len(points))[:, None]] = np.inf
    return np.take_along_axis(found, gaps.argsort(axis=1)[:, :k], axis=1)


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
    noises = np.mean([((coordinates[column] - own) ** 2).mean(axis=0) / 2 for column in neighbors.T[::3]], axis=0)
    gains = np.clip(1 - noises / np.maximum(variances, np.finfo(float).tiny), 0.01, None) ** 2
    kept = np.argsort(-variances * gains**2)[:_MOST_AXES]
    return np.ascontiguousarray(coordinates[:, kept] * gains[kept])


def _unpooled(component: Component) -> Cells:
    """Lengths are in units of the local step, so that a curve may speed up and slow down."""
    points = component.points
    one_way = adjacency(component.neighbors)
    links = (one_way + one_way.T).tocoo()
    steps = np.sqrt(squares(points[component.neighbors[:, :2]] - points[:, None])).mean(axis=1)
    lengths = np.sqrt(squares(points[links.row] - points[links.col]) / (steps[links.row] * steps[links.col]))
    return Cells(ROW_SCALE, component, component.sample, points, links, _paths(links, lengths))


def _pooled(component: Component, rng: np.random.Generator) -> Iterator[Cells]:
    one_way = adjacency(component.neighbors)
    pairs = (one_way + one_way.T).tocoo()
    local_means = one_way @ component.points[component.sample] / component.neighbors.shape[1]
    most = len(local_means) // _ROWS_PER_CELL
    starts = _spread_starts(local_means, rng.random(min(SCALES[-1], most)))
    for scale in SCALES[1:]:
        labels = _connected(_k_means(local_means, local_means[starts[:scale]]), pairs)
        centres = _means(local_means, labels)
        is_between = labels[pairs.row] != labels[pairs.col]
        ends = labels[pairs.row[is_between]], labels[pairs.col[is_between]]
        links = sparse.csr_array((pairs.data[is_between], ends), shape=(len(centres),) * 2).tocoo()
        if links.nnz:
            yield Cells(scale, component, labels, centres, links, _paths(links, _link_lengths(links, centres)))
        if 1.5 * scale >= most:  # the next scale would be much the same
            break


def _link_lengths(links: sparse.coo_array, centres: np.ndarray) -> np.ndarray:
    """A link's length plus the usual one there, so that a chance huddle of cells is no tight ring.

    It is longer where few neighbours hold it: a few stray rows neither fill a hole nor bridge a gap.
    """
    counts = links.data
    lengths = np.sqrt(squares(centres[links.row] - centres[links.col]))
    usual = np.bincount(links.row, counts * lengths) / np.maximum(np.bincount(links.row, counts), 1)
    weakness = np.average(counts, weights=counts) / counts
    penalty = (1 + weakness) ** _WEAKNESS_POWER * np.maximum(weakness * _STRAY_SHARE, 1)
    return (lengths + np.sqrt(usual[links.row] * usual[links.col])) * penalty


def _paths(links: sparse.coo_array, lengths: np.ndarray) -> np.ndarray:
    """Shortest paths. Cells that no path joins are set as far apart as any."""
    paths = np.full(links.shape, np.inf, np.float32)
    paths[links.row, links.col] = lengths
    np.fill_diagonal(paths, 0)
    _shorten(paths)
    return np.minimum(np.minimum(paths, paths.T), paths[np.isfinite(paths)].max())


@kernel
def _shorten(paths: np.ndarray) -> None:
    """Floyd and Warshall's algorithm, in place. Among so few cells, SIMD makes it faster than SciPy's Dijkstra."""
    for via in range(len(paths)):
        onward = paths[via].copy()
        for i in range(len(paths)):
            first = paths[i, via]
            if first < np.inf:
                for j in range(len(paths)):
                    length = first + onward[j]
                    paths[i, j] = length if length < paths[i, j] else paths[i, j]


@kernel
def _spread_starts(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """k-means++ seeding, whose first few starts also seed the coarser scales."""
    starts = np.zeros(len(draws), np.int64)
    gaps = np.full(len(points), np.inf)
    for at in range(1, len(draws)):
        latest = points[starts[at - 1]]
        total = 0.0
        for i in range(len(points)):
            gap = 0.0
            for j in range(len(latest)):
                gap += (points[i, j] - latest[j]) ** 2
            gaps[i] = min(gaps[i], gap)
            total += gaps[i]
        left = draws[at] * total - gaps[0]
        while left > 0 and starts[at] < len(points) - 1:
            starts[at] += 1
            left -= gaps[starts[at]]
    return starts


def _k_means(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each point's cell, from 0 up. These few rounds cost less than scikit-learn's checks and thread pools."""
    for _ in range(_LLOYD_ROUNDS):
        labels = np.unique(NeighborIndex(centres).query(points, 1)[:, 0], return_inverse=True)[1]
        centres = _means(points, labels)
    return labels


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = sparse.csr_array((np.ones(len(points)), (labels, np.arange(len(points)))))
    return members @ points / np.bincount(labels)[:, None]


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
