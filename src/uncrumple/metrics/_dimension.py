"""How many dimensions a faithful map would need, at the least."""

import numpy as np

from uncrumple._graph.neighbors import NeighborIndex

_PROBES = 500
_PATCH = 60
_FAINT = 0.2  # a direction with less of the widest one's variance is curvature or noise
_ONE_SIDED = 0.4  # a patch at an edge reaches no farther outward than this share of its reach inward
_EDGE_SHARE = 0.005


def local_shape(points: np.ndarray) -> tuple[int, bool]:
    """The usual dimension of a patch of `points`, and whether the shape has no edge, as a sphere has none."""
    probes = points[:: 1 + len(points) // _PROBES]
    patches = points[NeighborIndex(points).query(probes, min(_PATCH, max(len(points) // 8, 3)))]
    centres = patches.mean(axis=1)
    _, sizes, axes = np.linalg.svd(patches - centres[:, None], full_matrices=False)
    dimension = int(np.median((sizes**2 > _FAINT * sizes[:, :1] ** 2).sum(axis=1)))
    if dimension == 0:
        return 0, False
    flat = np.einsum("pad,pkd->pka", axes[:, :dimension], patches - probes[:, None])
    inward = np.einsum("pka,pa->pk", flat, flat.mean(axis=1))
    on_edge = -inward.min(axis=1) < _ONE_SIDED * inward.max(axis=1)
    return dimension, bool(on_edge.mean() < _EDGE_SHARE)
