"""Each row's neighbours in the data and in the map, which of them the other space lacks, and their dimension."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import blocks, squares
from uncrumple._data.distances import Distances
from uncrumple._neighbors.index import ExactIndex
from uncrumple.metrics._comparison import ROUNDING, Proposals, map_neighbours, search

AFFECTED = 0.25  # the share of a point's neighbours that must be torn away, or false, for the point to count
COMMON = 0.01  # the share of the points from which a fault is the map's, and no longer a few points'
_NEIGHBOURS = 15  # what UMAP and scanpy take
_NEIGHBOURS_PER_ROOT = 0.8  # of the number of rows, so that in small data a neighbourhood stays local
# A pair is far when it is beyond all of these. They leave a faithful map of a noisy sheet with no faults.
_FAR_IN_RADII = 4.0  # of the neighbourhood
_FAR_IN_LENGTHS = 2.0  # its own, in the other space
_FAR_IN_SCATTERS = 4.0  # of a neighbour's usual distance in the map: across a t-SNE map of one Gaussian blob
_FAR_IN_SPREADS = 0.15

_PROBES = 500
_PATCH = 60
_PATCHES_ACROSS = 8  # in small data a patch holds at most one in this many points, to stay local
_FAINT = 0.2  # a direction with less of the widest one's variance is curvature or noise
_THIN = 0.85  # of a patch's variance within its dimension: above what a slowly falling spectrum gives
_ONE_SIDED = 0.4  # a patch at an edge reaches no farther outward than this share of its reach inward
_EDGE_SHARE = 0.005  # two probes of the 500, which chance can give on a closed surface


@dataclass(frozen=True)
class Side:
    """The outline of the data or of the map: the reference rows, with their neighbours among themselves."""

    points: np.ndarray  # denoised, in the data
    as_given: np.ndarray
    neighbours: np.ndarray  # (m, k), nearest first
    broken: np.ndarray  # (m, k): the pair is far apart in the other space

    def edges(self, *, unbroken: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of every link from a row to a neighbour."""
        starts, slots = np.nonzero(~self.broken if unbroken else np.ones_like(self.broken))
        return starts, self.neighbours[starts, slots]


@dataclass(frozen=True)
class Neighbourhoods:
    """For each of m asked rows, its k nearest among all rows in either space, nearest first."""

    in_data: np.ndarray  # (m, k) row numbers
    in_map: np.ndarray
    torn: np.ndarray  # (m, k): this one of `in_data` is drawn far away
    false: np.ndarray  # (m, k): this one of `in_map` is far away in the data
    kept: np.ndarray  # (m,) the share of `in_map` that is as near in the data as `in_data`
    baseline_kept: float
    stretch: np.ndarray  # (m,) by the nearer neighbours, so that those across a tear do not count as size
    data_isolation: np.ndarray  # (m,) the mean distance to its neighbours, in spreads
    map_isolation: np.ndarray
    far_squared: np.ndarray  # (m,) the squared distance in the data from which another row is very different

    def within(self, pieces: np.ndarray, rows: np.ndarray) -> "Neighbourhoods":
        """For a graph, whose small pieces have neighbours in others only for want of their own."""
        is_joined = pieces[self.in_data] == pieces[rows, None]
        return replace(self, torn=self.torn & is_joined, data_isolation=self.data_isolation * is_joined.all(axis=1))


def neighbour_count(n_rows: int) -> int:
    return int(np.clip(_NEIGHBOURS_PER_ROOT * np.sqrt(n_rows), 1, _NEIGHBOURS))


def neighbourhoods(
    data: Distances,
    image: np.ndarray,
    baseline: np.ndarray,
    rows: np.ndarray,
    spreads: tuple[float, float],
    proposals: Proposals | None,
    far_squared: np.ndarray | float = 0.0,
) -> Neighbourhoods:
    """Compare the neighbours of `rows`. Lengths are in the two `spreads`, so that a map's units do not matter.

    More rows bring a row's neighbours nearer, but make no two rows more different. So `far_squared` may say what is
    far among fewer of them.
    """
    k = neighbour_count(data.n_rows)
    in_map = map_neighbours(image, rows, k)
    in_data, squared, picked = search(data, rows, k, np.hstack([in_map, map_neighbours(baseline, rows, k)]), proposals)
    kept = picked <= squared[:, -1:] * (1 + ROUNDING)
    own_in_map, across_map = (distances_to(image[rows], image, chosen) / spreads[1] for chosen in (in_map, in_data))
    # In many dimensions noise adds much the same to every squared distance, so that none is many times another.
    # As in UMAP, lengths therefore count from the nearest neighbour's.
    own_in_data, across_data = (
        np.sqrt(np.maximum(values - squared[:, :1], 0)) / spreads[0] for values in (squared, picked[:, :k])
    )

    def far(across: np.ndarray, around: np.ndarray, own: np.ndarray) -> np.ndarray:
        radius = around.mean(axis=1, keepdims=True)
        return across > np.maximum(np.maximum(_FAR_IN_RADII * radius, _FAR_IN_LENGTHS * own), _FAR_IN_SPREADS)

    # Data of many dimensions has its neighbours scattered everywhere. A tear stands out from the scatter round it.
    reach = np.median(across_map, axis=1)
    scatter = np.median(reach[ExactIndex(image[rows]).nearest(image[rows], k)], axis=1, keepdims=True)
    lengths = np.sqrt(squared)
    return Neighbourhoods(
        in_data=in_data,
        in_map=in_map,
        torn=far(across_map, own_in_map, own_in_data) & (across_map > _FAR_IN_SCATTERS * scatter),
        false=far(across_data, own_in_data, own_in_map) & ~kept[:, :k] & (far_squared < picked[:, :k].T).T,
        kept=kept[:, :k].mean(axis=1),
        baseline_kept=float(kept[:, k:].mean()),
        stretch=_relative(np.quantile(across_map, 1 / 4, axis=1), np.quantile(lengths, 1 / 4, axis=1)),
        data_isolation=lengths.mean(axis=1) / spreads[0],
        map_isolation=own_in_map.mean(axis=1),
        far_squared=squared[:, 0] + (_FAR_IN_RADII * spreads[0] * own_in_data.mean(axis=1)) ** 2,
    )


def typical(distances: np.ndarray) -> float:
    """The spread of a space, from the distances of sampled pairs: their root mean square, less the wild ones' pull."""
    tamed = np.minimum(distances, 3 * np.quantile(distances, 0.9))
    return float(np.sqrt(np.mean(tamed**2)) or distances.max() or 1)


def spread(points: np.ndarray) -> float:
    """A typical distance between two rows, which a few wild ones do not move."""
    radii = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return float(np.sqrt(2 * np.mean(np.minimum(radii, 3 * np.quantile(radii, 0.95)) ** 2)) or radii.max() or 1)


def graph(
    starts: np.ndarray, ends: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> sparse.csr_array:
    """The number, or the total weight, of the links from each start to each end."""
    places = starts.astype(np.int32), ends.astype(np.int32)  # csgraph takes nothing wider before SciPy 1.17.1
    return sparse.csr_array((np.ones(len(starts)) if weights is None else weights, places), shape=shape)


def distances_to(points: np.ndarray, targets: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The distance from each of `points` to each of its `chosen` rows of `targets`."""
    distances = np.empty(chosen.shape)
    for part in blocks(len(points), chosen.shape[1] * points.shape[1]):
        distances[part] = np.sqrt(squares(targets[chosen[part]] - points[part, None]))
    return distances


def _relative(in_map: np.ndarray, in_data: np.ndarray) -> np.ndarray:
    """Ratios over their median. A row whose neighbours all equal it has no length to stretch, and gets 1."""
    ratios = np.ones(len(in_map))
    known = in_data > 0
    if known.any():
        ratios[known] = in_map[known] / in_data[known]
        ratios[known] /= np.median(ratios[known]) or 1
    return ratios


class LocalShape(NamedTuple):
    dimension: int  # of the usual patch
    is_thin: bool  # little lies outside those dimensions, so their number is more than a lower bound
    is_closed: bool  # it has no edge, as a sphere has none

    @property
    def needed(self) -> int:
        return self.dimension + self.is_closed

    def given(self, *, has_loop: bool) -> "LocalShape":
        """A curve's two ends are too few to sample, so a loop says that it closes."""
        return self._replace(is_closed=has_loop) if self.dimension == 1 else self


def local_shape(points: np.ndarray) -> LocalShape:
    """The shape of patches of `points`."""
    probes = points[:: 1 + len(points) // _PROBES]
    patches = points[ExactIndex(points).nearest(probes, min(_PATCH, max(len(points) // _PATCHES_ACROSS, 3)))]
    centred = patches - patches.mean(axis=1, keepdims=True)
    is_tall = centred.shape[1] > centred.shape[2]
    turned = centred.swapaxes(1, 2)
    variances = np.linalg.eigvalsh(turned @ centred if is_tall else centred @ turned)[:, ::-1].clip(0)
    dimension = int(np.median((variances > _FAINT * variances[:, :1]).sum(axis=1)))
    is_thin = bool(np.mean(variances[:, :dimension].sum(axis=1) >= _THIN * variances.sum(axis=1)) >= 0.5)
    if dimension <= 1:
        return LocalShape(dimension, is_thin, is_closed=False)
    flat = np.einsum("pad,pkd->pka", leading_axes(centred, dimension), patches - probes[:, None])
    inward = np.einsum("pka,pa->pk", flat, flat.mean(axis=1))
    on_edge = -inward.min(axis=1) < _ONE_SIDED * inward.max(axis=1)
    return LocalShape(dimension, is_thin, is_closed=bool(on_edge.mean() < _EDGE_SHARE))
