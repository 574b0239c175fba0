"""How many dimensions a faithful map would need, at the least."""

from typing import NamedTuple

import numpy as np

from uncrumple._neighbors.exact import ExactIndex

_PROBES = 500
_PATCH = 60
_PATCHES_ACROSS = 8  # in small data a patch holds at most one in this many points, to stay local
_FAINT = 0.2  # a direction with less of the widest one's variance is curvature or noise
_THIN = 0.85  # of a patch's variance within its dimension: above what a slowly falling spectrum gives
_ONE_SIDED = 0.4  # a patch at an edge reaches no farther outward than this share of its reach inward
_EDGE_SHARE = 0.005  # two probes of the 500, which chance can give on a closed surface


class LocalShape(NamedTuple):
    dimension: int  # of the usual patch
    is_thin: bool  # little lies outside those dimensions, so their number is more than a lower bound
    is_closed: bool  # it has no edge, as a sphere has none

    @property
    def needed(self) -> int:
        return self.dimension + self.is_closed


def local_shape(points: np.ndarray, *, has_loop: bool) -> LocalShape:
    """The shape of patches of `points`. A curve's two ends are too few to sample, so `has_loop` says if it closes."""
    probes = points[:: 1 + len(points) // _PROBES]
    patches = points[ExactIndex(points).nearest(probes, min(_PATCH, max(len(points) // _PATCHES_ACROSS, 3)))]
    _, sizes, axes = np.linalg.svd(patches - patches.mean(axis=1, keepdims=True), full_matrices=False)
    variances = sizes**2
    dimension = int(np.median((variances > _FAINT * variances[:, :1]).sum(axis=1)))
    is_thin = bool(np.mean(variances[:, :dimension].sum(axis=1) >= _THIN * variances.sum(axis=1)) >= 0.5)
    if dimension <= 1:
        return LocalShape(dimension, is_thin, is_closed=has_loop and dimension == 1)
    flat = np.einsum("pad,pkd->pka", axes[:, :dimension], patches - probes[:, None])
    inward = np.einsum("pka,pa->pk", flat, flat.mean(axis=1))
    on_edge = -inward.min(axis=1) < _ONE_SIDED * inward.max(axis=1)
    return LocalShape(dimension, is_thin, is_closed=bool(on_edge.mean() < _EDGE_SHARE))
