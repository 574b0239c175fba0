"""The layout problem: what the solver is given, and how much each term weighs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uncrumple._layout.anchors import Anchors
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.graph import FarDistances

PICTURE_COMPONENTS = 3  # a wider map is for clustering, not for looking at

# Small data bears t-SNE's own forces. Large data and surfaces break into crumbs under them, unless they cohere more.
_COHESION = 0.04, 0.5
_SMALL_AND_LARGE = 8000, 20_000  # rows
_ORDER = 0.975, 0.93  # of the linear map's, at those sizes: on large data, the last few percent cost whole groups
_SURFACE_ORDER = 1.05  # a surface can hold more than its linear map, and at no cost in neighbours
_CLUSTER_EXAGGERATION = 2.0  # opens the gaps that density-based clustering needs
_LEAST_SPRINGS = 0.02, 10.0  # by default, which keeps groups that share no edges from drifting, and at locality=0
_LOCAL_SLACK = 0.06  # of the order, given away at locality=1
_TETHER = 0.15
_ISOMETRY = 5.0
_HALF_RIGID = 6.0  # a sheet that is seen edge on is far less rigid. Held to its lengths, its turns would overlap
_LOOSE_ISOMETRY = 0.25  # is enough to keep the layers of a closed surface from crumbling into one another


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the solver knows of the data."""

    graph: Affinities
    far: FarDistances
    axes: (
        np.ndarray
    )  # (n, d + 1) principal components, or principal coordinates of the distances; d make the linear map
    find_loops: Callable[[], OpenLoops | None]  # runs beside the coarsening, which leaves a core free
    anchors: Anchors | None = None


@dataclass(frozen=True)
class Weights:
    """Of the terms, beside a weight of 1 for the neighbours."""

    cohesion: float  # the part of the neighbours' pull that does not fade with distance
    repulsion: float
    order: float  # the share of the linear map's distance order to hold, which steers that term's weight
    least_order: float  # the least that the weight may become
    geometry: float
    tether: float  # to the linear map. Where several layouts are about as good, it picks the same one each time

    @classmethod
    def chosen(
        cls, n_rows: int, n_components: int, *, flatness: float, order: float, locality: float, geometry_weight: float
    ) -> "Weights":
        """`flatness` and `order` are how well the linear map keeps near distances and the order of far ones."""
        local = max(2 * locality - 1, 0)
        distant = max(1 - 2 * locality, 0)
        size = float(np.interp(np.log(n_rows), np.log(_SMALL_AND_LARGE), [0, 1]))
        # The better the linear map already is, the less there is to gain by leaving it. At a flatness of 1 it is exact.
        odds = (flatness / (1.001 - flatness)) ** 2
        rigidity = odds * (1 - local * (1 - flatness**8))
        cohesion = (1 - local) * float(np.interp(max(size, rigidity), [0, 1], _COHESION))
        exaggeration = _CLUSTER_EXAGGERATION ** (1 - local) if n_components > PICTURE_COMPONENTS else 1
        # Where the linear map keeps little order, all of it comes cheaply.
        share = np.interp(size, [0, 1], [np.interp(order, [0.5, 0.9], [1.02, _ORDER[0]]), _ORDER[1]])
        share += (_SURFACE_ORDER - share) * (1 - 1 / (1 + (rigidity / 3) ** 2))
        isometry = max(_ISOMETRY * (rigidity / (rigidity + _HALF_RIGID)) ** 2, min(rigidity / 2, _LOOSE_ISOMETRY))
        return cls(
            cohesion=cohesion,
            repulsion=(1 + 1.7 * cohesion) / exaggeration,  # makes up for the added pull
            order=float(share - local * _LOCAL_SLACK),
            least_order=_LEAST_SPRINGS[0] ** (1 - distant) * _LEAST_SPRINGS[1] ** distant,
            geometry=geometry_weight * isometry,
            tether=_TETHER * (1 + rigidity / 2),
        )


def auto_neighbors(n_rows: int, n_components: int) -> int:
    """UMAP's 15 for clustering, where more would join small clusters. A large map gains little from far neighbours."""
    return 15 if n_components > PICTURE_COMPONENTS else round(float(np.clip(260 * n_rows**-0.2, 15, 60)))
