"""The costly parts of building the graph, in plain torch. Each takes and gives host arrays, as the numba code does."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from uncrumple._arrays.tensors import get, parts, put, segment_sums
from uncrumple._neighbors import affinities
from uncrumple._neighbors.affinities import FAINTEST, Affinities
from uncrumple._neighbors.cells import CellIndex

# Cells differ in size, and so do the crowds that search them. Both are cut up evenly, for one batched product.
_SLAB_ROWS = 64
_TILE_QUERIES = 32


def fit_index(
    points: np.ndarray, rng: np.random.Generator, k: int, device: torch.device
) -> tuple[CellIndex, np.ndarray]:
    def assign(rows: np.ndarray, centres: np.ndarray, _: int) -> np.ndarray:
        return get(_nearest_cells(put(rows, device), put(centres, device), 1)[:, 0])

    return CellIndex.fit(points, rng, k=k, assign=assign)


def own_neighbors(index: CellIndex, k: int, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """What ``index.own_neighbors`` gives: the same cells are searched."""
    points, centres = put(index.points, device), put(index.centres, device)
    slabs = _Slabs(points, centres, put(index.starts, device))
    probes = _nearest_cells(points, centres, index.n_probes)
    widths = get(slabs.counts[probes].sum(1))
    distances, neighbors = np.empty((len(points), k), np.float32), np.empty((len(points), k), np.int32)
    for part in _uneven_parts(np.maximum(_SLAB_ROWS * widths, (k + 1) * points.shape[1])):
        found = slabs.search(points[part], probes[part], int(widths[part].max()), k + 1)
        gaps = (points[found] - points[part, None]).square_().sum(2)
        gaps.masked_fill_(found == torch.arange(part.start, part.stop, device=device)[:, None], torch.inf)
        gaps, order = gaps.sort(dim=1, stable=True)
        distances[part], neighbors[part] = get(gaps[:, :k].sqrt()), get(found.gather(1, order[:, :k]).int())
    return distances, neighbors


def approximate_nearest(
    points: np.ndarray, k: int, rng: np.random.Generator, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    index, order = fit_index(points, rng, k, device)
    distances, neighbors = own_neighbors(index, k, device)
    positions = np.argsort(order)
    return distances[positions], order.astype(np.int32)[neighbors[positions]]


def levels_of(graph: Affinities, fewest: int, device: torch.device) -> list[affinities.Level]:
    """The device weighs the edges and sums them. The host chooses which nodes merge, as that goes node by node."""
    return affinities.levels_of(graph, fewest, _matrix(graph, device), partial(_merged, device=device))


class _Slabs:
    """Each cell's points in runs of one length, as offsets from its centre, which are short enough for float32."""

    def __init__(self, points: Tensor, centres: Tensor, starts: Tensor) -> None:
        self.counts = (starts.diff() + _SLAB_ROWS - 1) // _SLAB_ROWS
        self._firsts = self.counts.cumsum(0) - self.counts
        cells, members, is_padding = _cut(starts[:-1], starts.diff(), _SLAB_ROWS)
        self._members = members
        self._centres = centres.to(points.dtype)[cells, None]
        self._offsets = points[members].sub_(self._centres).float()
        self._squares = torch.linalg.vector_norm(self._offsets, dim=2).square_().masked_fill_(is_padding, torch.inf)

    def search(self, queries: Tensor, probes: Tensor, width: int, k: int) -> Tensor:
        """(m, k) the nearest points in each query's cells `probes`, which have at most `width` slabs in all."""
        m, device = len(queries), queries.device
        # A visit is one query's to one slab, and has a slot in that query's row of scores.
        counts = self.counts[probes]
        probe, within = _numbered(counts.ravel())
        slabs = self._firsts[probes.ravel()[probe]] + within
        askers, slots = _numbered(counts.sum(1))
        slots += width * askers
        visited = torch.zeros(m * width, dtype=torch.int64, device=device)
        visited[slots] = slabs

        crowds = torch.bincount(slabs)
        tiled, visits, is_padding = _cut(crowds.cumsum(0) - crowds, crowds, _TILE_QUERIES)
        visits = slabs.argsort(stable=True)[visits]
        askers, slots = askers[visits], slots[visits].masked_fill_(is_padding, m * width)  # a spare slot
        scores = torch.full((m * width + 1, _SLAB_ROWS), torch.inf, dtype=torch.float32, device=device)
        for part in parts(len(tiled), _SLAB_ROWS * max(_TILE_QUERIES, queries.shape[1])):
            slab = tiled[part]
            offsets = (queries[askers[part]] - self._centres[slab]).float()
            lengths = offsets.square().sum(2, keepdim=True) + self._squares[slab, None]
            scores[slots[part]] = lengths.baddbmm_(offsets, self._offsets[slab].mT, alpha=-2)
        best = scores[:-1].view(m, -1).topk(k, largest=False, sorted=False).indices.sort().values
        return self._members[visited.view(m, width).gather(1, best // _SLAB_ROWS), best % _SLAB_ROWS]


def _nearest_cells(points: Tensor, centres: Tensor, count: int) -> Tensor:
    """(n, count) in rising order. float64 tells apart the cells of a tight group that is far from the origin."""
    halves = centres.square().sum(1) / 2
    cells = []
    for part in parts(len(points), 2 * max(centres.shape)):
        scores = torch.addmm(halves, points[part].double(), centres.T, alpha=-1)
        best = scores.argmin(1, keepdim=True) if count == 1 else scores.topk(count, largest=False).indices
        cells.append(best.sort().values)
    return torch.cat(cells)


def _numbered(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For groups of these sizes laid end to end: each item's group, and its place within that."""
    groups = torch.repeat_interleave(counts)
    return groups, torch.arange(len(groups), device=counts.device) - (counts.cumsum(0) - counts)[groups]


def _cut(starts: Tensor, sizes: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Ranges cut into runs of one `length`: each run's range (r,), its items (r, length), and which only pad it."""
    owners, within = _numbered((sizes + length - 1) // length)
    items = length * within[:, None] + torch.arange(length, device=sizes.device)
    is_padding = items >= sizes[owners, None]
    return owners, starts[owners, None] + items.masked_fill_(is_padding, 0), is_padding


def _uneven_parts(cells: np.ndarray) -> Iterator[slice]:
    """Runs of rows that fit in a block when all are padded to the run's largest number of `cells`."""
    start = 0
    while start < len(cells):
        ahead = cells[start:][parts(len(cells) - start, cells[start])[0]]
        stop = start + parts(len(ahead), ahead.max())[0].stop
        yield slice(start, stop)
        start = stop


def _matrix(graph: Affinities, device: torch.device) -> sparse.csr_array:
    """``graph.matrix``."""
    ends, distances = put(graph.neighbors, device).int(), put(graph.distances, device)
    reach = distances.amax(1)[ends] * put(graph.reaches, device)[:, None]
    weights = torch.where(reach < distances, reach / distances, 1).pow_(4).clamp_(min=FAINTEST).float()
    weights = (weights * put(graph.rank_weights / 2, device).float()).ravel()
    starts = torch.arange(len(graph), dtype=torch.int32, device=device).repeat_interleave(ends.shape[1])
    return _summed(torch.cat([starts, ends.ravel()]), torch.cat([ends.ravel(), starts]), weights.repeat(2), len(graph))


def _merged(edges: sparse.csr_array, parents: np.ndarray, count: int, device: torch.device) -> sparse.csr_array:
    nodes = put(parents, device)
    starts = nodes.repeat_interleave(put(edges.indptr, device).diff(), output_size=edges.nnz)
    return _summed(starts, nodes[put(edges.indices, device)], put(edges.data, device), count)


def _summed(starts: Tensor, ends: Tensor, weights: Tensor, n: int) -> sparse.csr_array:
    """(n, n) with the `weights` of equal edges added up."""
    blocks = []
    for rows in parts(n, 2 * len(weights) / n):
        chosen = torch.nonzero((starts >= rows.start) & (starts < rows.stop))[:, 0]
        keys, order = ((starts[chosen].long() - rows.start) * n + ends[chosen]).sort(stable=True)
        keys, counts = keys.unique_consecutive(return_counts=True)
        sums = segment_sums(weights[chosen[order], None], torch.cat([counts.new_zeros(1), counts.cumsum(0)]))
        firsts = torch.searchsorted(keys, n * torch.arange(rows.stop - rows.start + 1, device=keys.device))
        arrays = get(sums[:, 0]), get((keys % n).int()), get(firsts.int())
        blocks.append(sparse.csr_array(arrays, (rows.stop - rows.start, n)))
    return sparse.csr_array(sparse.vstack(blocks, "csr")) if len(blocks) > 1 else blocks[0]
