"""Generated shapes, and what every data set returns."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import make_swiss_roll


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


def swiss_roll(n_samples: int = 2000, *, noise: float = 0.02, random_state: int | None = 0) -> PointCloud:
    """The paper's Swiss roll with a hole, in the unit cube.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    noise : float, default=0.02
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, 3). Labels are the angle round the roll, and `flat` is the unrolled sheet.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.swiss_roll(100).points.shape
    (100, 3)
    """
    rolled, angle = make_swiss_roll(n_samples, hole=True, random_state=np.random.RandomState(random_state))
    clean = in_unit_cube(rolled)
    arc_length = (angle * np.sqrt(1 + angle**2) + np.arcsinh(angle)) / 2
    flat = np.column_stack([arc_length, rolled[:, 1]]) / np.ptp(rolled)
    return PointCloud(clean + np.random.default_rng(random_state).normal(0, noise, clean.shape), clean, angle, flat)


def spheres(
    n_samples: int = 1800, *, n_features: int = 101, noise: float = 0.0, random_state: int | None = 0
) -> PointCloud:
    """The paper's eight spheres of radius 5 inside one of radius 25, which has 10 times as many points as each.

    Parameters
    ----------
    n_samples : int, default=1800
        The number of points.
    n_features : int, default=101
        The number of columns. The spheres have one dimension fewer.
    noise : float, default=0.0
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels number the spheres, the outer one last.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.spheres(180).points.shape
    (180, 101)
    """
    rng = np.random.default_rng(random_state)
    labels = np.minimum(np.arange(n_samples) * 18 // n_samples, 8)
    centres = np.vstack([rng.normal(0, 10 / np.sqrt(n_features - 1), (8, n_features)), np.zeros(n_features)])
    radii = np.where(labels == 8, 25, 5)[:, None]
    return _placed(centres[labels] + radii * _directions(rng, n_samples, n_features), labels, n_features, noise, rng)


def circle(
    n_samples: int = 2000, *, n_features: int = 2, noise: float = 0.05, random_state: int | None = 0
) -> PointCloud:
    """A unit circle, which has one loop.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    n_features : int, default=2
        The number of columns. Beyond 2, the shape is turned at random into the larger space.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels are the angle.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.circle(100, n_features=10).points.shape
    (100, 10)
    """
    rng = np.random.default_rng(random_state)
    angle = rng.uniform(0, 2 * np.pi, n_samples)
    return _placed(np.column_stack([np.cos(angle), np.sin(angle)]), angle, n_features, noise, rng)


def sphere(
    n_samples: int = 2000, *, n_features: int = 3, noise: float = 0.05, random_state: int | None = 0
) -> PointCloud:
    """A unit sphere, which has one void.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    n_features : int, default=3
        The number of columns. Beyond 3, the shape is turned at random into the larger space.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels are the height.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.sphere(100, n_features=10).points.shape
    (100, 10)
    """
    rng = np.random.default_rng(random_state)
    shape = _directions(rng, n_samples, 3)
    return _placed(shape, shape[:, 2].copy(), n_features, noise, rng)


def torus(
    n_samples: int = 2000, *, n_features: int = 3, noise: float = 0.05, random_state: int | None = 0
) -> PointCloud:
    """A torus of radii 1 and 0.4, which has two loops and one void.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    n_features : int, default=3
        The number of columns. Beyond 3, the shape is turned at random into the larger space.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels are the angle round the larger circle.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.torus(100, n_features=10).points.shape
    (100, 10)
    """
    rng = np.random.default_rng(random_state)
    along, around = rng.uniform(0, 2 * np.pi, (2, n_samples))
    reach = 1 + 0.4 * np.cos(around)
    shape = np.column_stack([reach * np.cos(along), reach * np.sin(along), 0.4 * np.sin(around)])
    return _placed(shape, along, n_features, noise, rng)


def trefoil(
    n_samples: int = 2000, *, n_features: int = 3, noise: float = 0.05, random_state: int | None = 0
) -> PointCloud:
    """A trefoil knot, which has one loop.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    n_features : int, default=3
        The number of columns. Beyond 3, the shape is turned at random into the larger space.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels run once along the knot.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.trefoil(100, n_features=10).points.shape
    (100, 10)
    """
    rng = np.random.default_rng(random_state)
    t = rng.uniform(0, 2 * np.pi, n_samples)
    shape = np.column_stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)])
    return _placed(shape, t, n_features, noise, rng)


def tree(
    n_samples: int = 2000, *, n_features: int = 20, noise: float = 0.05, random_state: int | None = 0
) -> PointCloud:
    """A binary tree of seven unit branches, which has no loop.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of points.
    n_features : int, default=20
        The number of columns. Each branch has a random direction in them.
    noise : float, default=0.05
        The standard deviation of the Gaussian noise on each column.
    random_state : int or None, default=0
        The seed. None gives other points on each call.

    Returns
    -------
    PointCloud
        Points of shape (n_samples, n_features). Labels number the branches.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.tree(100).points.shape
    (100, 20)
    """
    rng = np.random.default_rng(random_state)
    headings = _directions(rng, 7, n_features)
    starts = np.zeros((7, n_features))
    for child in range(1, 7):
        parent = (child - 1) // 2
        starts[child] = starts[parent] + headings[parent]
    branch = rng.integers(7, size=n_samples)
    return _placed(starts[branch] + rng.random((n_samples, 1)) * headings[branch], branch, n_features, noise, rng)


def _directions(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    draws = rng.normal(size=(count, dim))
    return draws / np.linalg.norm(draws, axis=1, keepdims=True)


def _placed(
    shape: np.ndarray, labels: np.ndarray, n_features: int, noise: float, rng: np.random.Generator
) -> PointCloud:
    if n_features < shape.shape[1]:
        raise ValueError(f"This shape needs n_features of at least {shape.shape[1]}, not {n_features}.")
    if n_features > shape.shape[1]:
        shape = shape @ np.linalg.qr(rng.normal(size=(n_features, shape.shape[1])))[0].T
    return PointCloud(shape + rng.normal(0, noise, shape.shape), shape, labels)
