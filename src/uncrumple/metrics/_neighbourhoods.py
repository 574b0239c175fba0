"""Each row's neighbours in the data and in the map, and which of them the other space sets far apart."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._graph.neighbors import NeighborIndex
from uncrumple.metrics._kernels import fill_distances_to

AFFECTED = 0.25  # the share of a point's neighbours that must be torn away, or false, for the point to count
COMMON = 0.01  # the share of the points from which a fault is the map's, and no longer a few points'
_NEIGHBOURS = 15  # what UMAP and scanpy take
_NEIGHBOURS_PER_ROOT = 0.8  # of the number of rows, so that in small data a neighbourhood stays local
_ROUNDING = 1e-6  # rows at one distance are all neighbours
_ONE_DEVIATION = 0.7  # about this share of normal errors lie within one
_MEAN_OVER_LONGEST = 0.75  # as in a 3-D ball. Averaging crowds most neighbours together, so the longest is the guide
# A pair is far when it is beyond all of these. They leave a faithful map of a noisy sheet with no faults.
_FAR_IN_RADII = 4.0  # of the neighbourhood
_FAR_IN_LENGTHS = 2.0  # its own, in the other space
_FAR_IN_SCATTERS = 4.0  # of a neighbour's usual distance in the map: across a t-SNE map of one Gaussian blob
_FAR_IN_NOISE = 4.0  # standard deviations
_FAR_IN_SPREADS = (0.15, 0.5)  # the least and the most that noise can excuse


@dataclass(frozen=True)
class Side:
    """The reference rows in one of the two spaces, the data or the map, with their neighbours there."""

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
    """Per row, against the reference rows."""

    kept: np.ndarray
    baseline_kept: float
    false: np.ndarray
    torn: np.ndarray
    stretch: np.ndarray
    data_isolation: np.ndarray  # the mean distance to its neighbours, in spreads
    map_isolation: np.ndarray
    in_data: np.ndarray  # the nearest reference row, which may be the row itself
    in_map: np.ndarray
    data: Side
    map: Side


def neighbourhoods(
    data: np.ndarray, image: np.ndarray, baseline: np.ndarray, reference: np.ndarray, clean: np.ndarray
) -> Neighbourhoods:
    """Compare every row's neighbours among the `reference` rows, whose denoised positions are `clean`."""
    k = int(np.clip(_NEIGHBOURS_PER_ROOT * np.sqrt(len(reference)), 1, _NEIGHBOURS))
    in_data, data_lengths = _nearest(data, reference, k)
    in_map, map_lengths = _nearest(image, reference, k)
    # The mean of a row's denoised neighbours stands in for the row: it costs little and holds less noise still.
    smooth = graph(np.arange(len(data)).repeat(k), in_data.ravel(), (len(data), len(reference))) @ clean / k
    smooth_spread = spread(smooth[reference])
    map_spread = spread(image[reference])
    noise = np.quantile(np.linalg.norm(data[reference] - clean, axis=1), _ONE_DEVIATION)
    noise /= np.sqrt(max(data.shape[1] - 1, 1))
    least = np.clip(_FAR_IN_NOISE * noise / smooth_spread, *_FAR_IN_SPREADS)

    def far(across: np.ndarray, radius: np.ndarray, chosen: np.ndarray, own: np.ndarray) -> np.ndarray:
        """All lengths are in spreads of their own space, so that a map's units do not matter."""
        local = np.maximum(radius[:, None], radius[reference][chosen])
        return across > np.maximum(np.maximum(_FAR_IN_RADII * local, _FAR_IN_LENGTHS * own), least)

    def are_kept(chosen: np.ndarray) -> np.ndarray:
        return distances_to(data, data[reference], chosen) <= data_lengths.max(axis=1, keepdims=True) * (1 + _ROUNDING)

    def closest(chosen: np.ndarray) -> np.ndarray:
        found = chosen[:, 0].copy()
        found[reference] = np.arange(len(reference))
        return found

    across_map = distances_to(image, image[reference], in_data) / map_spread
    across_data = distances_to(smooth, smooth[reference], in_map) / smooth_spread
    own_in_data = distances_to(smooth, smooth[reference], in_data) / smooth_spread
    own_in_map = map_lengths / map_spread
    kept = are_kept(in_map)
    torn = far(across_map, own_in_map.mean(axis=1), in_data, own_in_data)
    # Data of many dimensions has its neighbours scattered everywhere. A tear stands out from the scatter round it.
    scatter = np.median(np.median(across_map[reference], axis=1)[in_data], axis=1, keepdims=True)
    torn &= across_map > _FAR_IN_SCATTERS * scatter
    false = far(across_data, _MEAN_OVER_LONGEST * own_in_data.max(axis=1), in_map, own_in_map) & ~kept
    return Neighbourhoods(
        kept=kept.mean(axis=1),
        baseline_kept=float(are_kept(_nearest(baseline, reference, k)[0]).mean()),
        false=false.mean(axis=1),
        torn=torn.mean(axis=1),
        stretch=_relative(across_map.mean(axis=1), data_lengths.mean(axis=1)),
        data_isolation=data_lengths.mean(axis=1) / spread(data[reference]),
        map_isolation=own_in_map.mean(axis=1),
        in_data=closest(in_data),
        in_map=closest(in_map),
        data=Side(clean, data[reference], in_data[reference], torn[reference]),
        map=Side(image[reference], image[reference], in_map[reference], false[reference]),
    )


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
    distances = np.empty(chosen.shape)
    fill_distances_to(*map(np.ascontiguousarray, (points, targets, chosen)), distances)
    return distances


def _nearest(points: np.ndarray, reference: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k nearest reference rows other than itself, nearest first, and their distances."""
    found = NeighborIndex(points[reference]).query(points, k + 1)
    lengths = distances_to(points, points[reference], found)
    order = np.where(reference[found] == np.arange(len(points))[:, None], np.inf, lengths).argsort(axis=1)[:, :k]
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(lengths, order, axis=1)


def _relative(in_map: np.ndarray, in_data: np.ndarray) -> np.ndarray:
    """Ratios over their median. A row whose neighbours all equal it has no length to stretch, and gets 1."""
    ratios = np.ones(len(in_map))
    known = in_data > 0
    if known.any():
        ratios[known] = in_map[known] / in_data[known]
        ratios[known] /= np.median(ratios[known]) or 1
    return ratios
