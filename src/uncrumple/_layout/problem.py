"""The layout problem: what the solver is given, and how much each term weighs.

The weights follow from four reasons, and from `locality`.

1. Small, rough data bears t-SNE's own forces. Large data and surfaces crumble under them, unless they cohere more.
2. The map keeps nearly all of the linear map's distance order. On large data, the last few percent cost whole groups.
3. A guide weighs by the odds that it is right: the true lengths and the linear map by flatness, the springs by order.
4. Large data has more coarse levels, which leave fewer steps to take with all its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uncrumple._layout.anchors import Anchors
from uncrumple._layout.topology import OpenLoops
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.graph import FarDistances
from uncrumple._neighbors.index import N_NEIGHBORS

PICTURE_COMPONENTS = 3  # a wider map is for clustering, not for looking at

_SMALL_AND_LARGE = 8000, 20_000  # rows. Each pair below is for these two sizes
_ORDER = 0.96, 0.92
_STEPS = 90, 32

_NEIGHBORS = 10, 60  # of ten million rows or more, and of 1,500 or fewer

_ROUGH, SHEET = 0.25, 0.45  # flatness: that of data of 8 dimensions, and nearly that of a sheet seen edge on
_RIGID_ODDS = 7.0  # of flatness. A curled sheet is well below this: held to its lengths, its turns would overlap
_MOST_GEOMETRY = 5.0  # makes flat data exact, and more would only shorten the steps
_DETAILED_STEPS = 270  # at locality=1
_LEAST_SPRINGS = 0.02, 10.0  # by default, which keeps groups that share no edges from drifting, and at locality=0


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the solver knows of the data."""

    graph: Affinities
    far: FarDistances
    axes: np.ndarray  # (n, d + 1) principal components or coordinates. The first d are the linear map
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
    rigidity: float  # of the ties to the linear map
    n_steps: float  # with all the rows

    @classmethod
    def chosen(
        cls, n_rows: int, n_components: int, *, flatness: float, locality: float, geometry_weight: float
    ) -> "Weights":
        """`flatness` is how well the linear map keeps near distances."""
        local, distant = above_default(locality), above_default(1 - locality)
        flatness **= 1 + 8 * local  # which opens a closed surface, and leaves flat data as it is
        large, smooth = largeness(n_rows), float(np.interp(flatness, [_ROUGH, SHEET], [0, 1]))
        cohesion = (1 - local) * max(large / 2, smooth)
        rigidity = (odds(flatness) / _RIGID_ODDS) ** 2
        # Twice the pull opens the gaps that density-based clustering needs.
        exaggeration = 2 ** (1 - local) if n_components > PICTURE_COMPONENTS else 1
        return cls(
            cohesion=cohesion,
            repulsion=(1 + 2 * cohesion) / exaggeration,  # makes up for the added pull
            order=between(_ORDER, large + local),
            least_order=_LEAST_SPRINGS[0] ** (1 - distant) * _LEAST_SPRINGS[1] ** distant,
            geometry=geometry_weight * min(rigidity, _MOST_GEOMETRY),
            rigidity=rigidity,
            n_steps=between((between(_STEPS, large), _DETAILED_STEPS), local),
        )


def above_default(locality: float) -> float:
    """From 0 at the default or below, to 1 at the end of the scale."""
    return max(2 * locality - 1, 0)


def largeness(n_rows: int) -> float:
    """From 0 for small data to 1 for large. All that the solver does differently by size follows this."""
    return float(np.interp(np.log(n_rows), np.log(_SMALL_AND_LARGE), [0, 1]))


def between(ends: tuple[float, float], share: float) -> float:
    return ends[0] + share * (ends[1] - ends[0])


def odds(share: float) -> float:
    """The square of what a guide has right over what it has wrong. Like any precision, it weighs the guide."""
    return (share / (1.001 - share)) ** 2


def auto_neighbors(n_rows: int, n_components: int) -> int:
    """UMAP's 15 for clustering, where more would join small clusters. A large map gains little from far neighbours."""
    if n_components > PICTURE_COMPONENTS:
        return N_NEIGHBORS
    return round(float(np.clip(260 * n_rows**-0.2, *_NEIGHBORS)))
