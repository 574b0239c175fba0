"""Standing the map the same way up each time, and keeping a few outliers from setting its frame."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from uncrumple._arrays.rows import squares

_OUTSIDE = 0.01  # of the rows may be outliers,
_FEW = 4  # or this many of a small table's
_MARGIN = 1.2  # times the others' radius, within which nothing is moved
ROOM = 0.3  # of that again, in which all that lies farther out is drawn


def upright(places: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """`places` (n, d), centred, and turned or mirrored to lie over the map `linear` (n, d)."""
    places = places - places.mean(0)
    return places @ orthogonal_procrustes(places, linear)[0]


def turned_over(places: np.ndarray, earlier: np.ndarray, is_old: np.ndarray) -> tuple[np.ndarray, float]:
    """`places` (n, d), centred on the old rows and turned over the centred `earlier` ones, and the factor to fit."""
    places = places - places[is_old].mean(0)
    turn = orthogonal_procrustes(places[is_old], earlier[is_old])[0]
    return places @ turn, float(np.linalg.norm(earlier[is_old]) / (np.linalg.norm(places[is_old]) or 1))


def laid_over(
    places: np.ndarray, earlier: np.ndarray, is_old: np.ndarray, neighbors: np.ndarray
) -> tuple[np.ndarray, float]:
    """`places` (n, d) moved, turned and sized so that the old rows lie over their `earlier` ones, and the factor."""
    centre = earlier[is_old].mean(0)
    earlier = earlier - centre
    places, scale = turned_over(places, earlier, is_old)
    # The frame is no narrower than before, or each update would draw the same outliers in again.
    radius = float(np.sqrt(squares(earlier[is_old]).max()))
    return centre + scale * framed(places, neighbors, radius / scale), scale


def framed(places: np.ndarray, neighbors: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Centred `places` (n, d), with the few far from the rest drawn in. They stay outside, and in their order.

    A row goes with those of its `neighbors` that are within a kernel width or so, so a small group keeps its shape.
    """
    radii = np.sqrt(squares(places))
    n_outside = max(int(_OUTSIDE * len(radii)), min(_FEW, len(radii) // 20))
    radius = max(_MARGIN * float(np.sort(radii)[-1 - n_outside]), least)
    rows = np.flatnonzero(radii > radius)
    weights = 1 / (1 + squares(places[neighbors[rows]] - places[rows, None]))
    shared = (radii[rows] + (weights * radii[neighbors[rows]]).sum(1)) / (1 + weights.sum(1))
    places = places.copy()
    places[rows] *= drawn_in(shared[:, None], radius) / shared[:, None]
    return places


def drawn_in(places: np.ndarray, radius: float) -> np.ndarray:
    """`places` (n, d), with those past `radius` moved smoothly to within ``(1 + ROOM) * radius``."""
    excess = np.maximum(np.sqrt(squares(places)) / radius - 1, 0)
    return places * ((1 + ROOM * excess / (ROOM + excess)) / (1 + excess))[:, None]
