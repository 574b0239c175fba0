"""Finding the few points that bridge two layers of a sheet. One bridge is enough to bend every long path."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import blocks, squares
from uncrumple._neighbors.exact import ExactIndex
from uncrumple.topology._loops import farthest_points

_LANDMARKS = 32
_TRIES = 12  # a bound on time; a sheet with more bridges than this is mostly noise
_CUT_POINTS = 6  # a bridge is a few points wide
_PATCH_POINTS = 36  # enough to reach both layers from a bridge
# The rest were set on Swiss rolls with noise of 0.02 to 0.04, where the true bridges are known.
_THICK = 0.06  # share of a patch's variance off its plane
_BUSY_SHARE = 0.02  # of all paths
_FLAT_ENOUGH = 0.06  # the MDS residual that a hole in the sheet leaves
_WORTH_CUTTING = 0.6  # the share of the residual that may remain


def bridging_points(points: np.ndarray, graph: sparse.csr_array, dim: int) -> np.ndarray:
    """Mask (n,) of points whose removal makes a connected `graph` much flatter in `dim` dimensions.

    A bridge carries many shortest paths and, unlike a narrow strip of the sheet, is not flat. The busiest such
    spots are cut in turn, and the best stage is kept.
    """
    index = ExactIndex(points)
    landmarks = farthest_points(points, _LANDMARKS)
    cut = np.zeros(len(points), bool)
    spared = np.isin(np.arange(len(points)), landmarks)
    thickness = np.concatenate(
        [
            _thickness(points[index.nearest(points[part], _PATCH_POINTS)], dim)
            for part in blocks(len(points), _PATCH_POINTS * points.shape[1])
        ]
    )
    thick = thickness > max(_THICK, 3 * np.median(thickness))
    distances, traffic = _routes(graph, cut, landmarks)
    best = cut
    least = _WORTH_CUTTING * _mds_residual(distances, dim)
    for _ in range(_TRIES):
        suspicion = traffic * (thick & ~spared)
        if least < _WORTH_CUTTING * _FLAT_ENOUGH or suspicion.max() < _BUSY_SHARE * len(landmarks) ** 2:
            break
        spot = np.zeros(len(points), bool)
        spot[index.nearest(points[[suspicion.argmax()]], _CUT_POINTS)] = True
        trial = cut | (spot & ~spared)
        distances, rerouted = _routes(graph, trial, landmarks)
        if not np.isfinite(distances).all():  # the only way between two parts is no shortcut
            spared |= spot
            continue
        cut = trial
        traffic = rerouted
        if (residual := _mds_residual(distances, dim)) < least:
            best = cut
            least = _WORTH_CUTTING * residual
    return best


def _thickness(patches: np.ndarray, dim: int) -> np.ndarray:
    """The share of each patch's (p, k, W) variance that lies off its plane."""
    patches = patches - patches.mean(1, keepdims=True)
    return 1 - squares(patches @ leading_axes(patches, dim).swapaxes(1, 2)).sum(1) / squares(patches).sum(1)


def _routes(graph: sparse.csr_array, cut: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances (L, L) among the landmarks without the `cut` points, and how many of those paths cross each point."""
    kept = sparse.diags_array((~cut).astype(float))
    distances, before = dijkstra(kept @ graph @ kept, directed=False, indices=landmarks, return_predecessors=True)
    traffic = np.zeros(len(cut))
    sources = np.repeat(np.arange(len(landmarks)), len(landmarks))
    at = np.tile(landmarks, len(landmarks))
    while len(at):
        np.add.at(traffic, at, 1)
        at = before[sources, at]
        sources, at = sources[at >= 0], at[at >= 0]
    return distances[:, landmarks], traffic


def _mds_residual(distances: np.ndarray, dim: int) -> float:
    """What a flat layout leaves unexplained, as a share of the whole."""
    squared = distances**2
    values = np.linalg.eigvalsh(squared.mean(0) + squared.mean(1)[:, None] - squared - squared.mean())
    return float(np.linalg.norm(values[:-dim]) / np.linalg.norm(values))
