"""Standing the map the same way up each time, and keeping a few outliers from setting its frame."""

import numpy as np

from uncrumple._arrays.rows import squares

_BODY = 0.99  # of the rows
_MARGIN = 1.2  # times their radius, within which nothing is moved
ROOM = 0.5  # of that again, in which all that lies farther out is drawn


def upright(places: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """`places` (n, d), centred, and turned or mirrored to lie over the map `linear` (n, d)."""
    places = places - places.mean(0)
    left, _, right = np.linalg.svd(places.T @ linear)
    return places @ left @ right


def framed(places: np.ndarray) -> np.ndarray:
    """Centred `places` (n, d), with the few far from the rest drawn in. They stay outside, and in their order."""
    return drawn_in(places, _MARGIN * float(np.quantile(np.sqrt(squares(places)), _BODY, method="higher")))


def drawn_in(places: np.ndarray, radius: float) -> np.ndarray:
    """`places` (n, d), with those past `radius` moved smoothly to within ``(1 + ROOM) * radius``."""
    excess = np.maximum(np.sqrt(squares(places)) / radius - 1, 0)
    return places * ((1 + ROOM * excess / (ROOM + excess)) / (1 + excess))[:, None]
