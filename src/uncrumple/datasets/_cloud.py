"""What every data set returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Noisy points with the truth beside them.

    Attributes
    ----------
    points, clean : ndarray of shape (n_samples, n_features)
        The same rows with and without noise.
    labels : ndarray of shape (n_samples,)
        A number or a category for colouring.
    flat : ndarray of shape (n_samples, 2) or None
        True coordinates on the manifold, where it is a flat sheet.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> cloud = datasets.circle(100, noise=0)
    >>> bool((cloud.points == cloud.clean).all())
    True
    """

    points: np.ndarray
    clean: np.ndarray
    labels: np.ndarray
    flat: np.ndarray | None = None


def in_unit_cube(points: np.ndarray) -> np.ndarray:
    """Scale to [0, 1] with one minimum and maximum for all axes, which keeps the shape."""
    return (points - points.min()) / np.ptp(points)
