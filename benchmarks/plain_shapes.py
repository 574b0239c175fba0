"""Seeded plain shapes, whose right picture anyone can tell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_circles, make_moons, make_s_curve

Rng = np.random.Generator


class Shape(NamedTuple):
    points: np.ndarray  # (n, D)
    colours: np.ndarray  # (n,) integers for kinds, or floats along the shape
    components: np.ndarray  # (n,) the connected component that each row is in


def groups(rng: Rng, centres: np.ndarray, sizes: Sequence[int], spreads: Sequence[float] | float = 1.0) -> Shape:
    kinds = np.repeat(np.arange(len(centres)), sizes)
    noise = rng.normal(size=(len(kinds), centres.shape[1])) * np.broadcast_to(spreads, len(centres))[kinds, None]
    return Shape(centres[kinds] + noise, kinds, kinds)


def equally_far(count: int, distance: float, n_columns: int) -> np.ndarray:
    return np.eye(n_columns)[:count] * distance / np.sqrt(2)


def noisy(rng: Rng, points: np.ndarray, noise: float, n_columns: int) -> np.ndarray:
    """`points`, turned at random into `n_columns`."""
    frame = np.linalg.qr(rng.normal(size=(n_columns, points.shape[1])))[0]
    return points @ frame.T + rng.normal(0, noise, (len(points), n_columns))


def whole(points: np.ndarray, colours: np.ndarray) -> Shape:
    return Shape(points, colours, np.zeros(len(points), int))


def segments(rng: Rng, starts: np.ndarray, ends: np.ndarray, size: int, noise: float, n_columns: int) -> Shape:
    kinds = np.repeat(np.arange(len(starts)), size)
    points = starts[kinds] + rng.random((len(kinds), 1)) * (ends - starts)[kinds]
    return whole(noisy(rng, points, noise, n_columns), kinds)


def tree(rng: Rng, parents: Sequence[int], lengths: np.ndarray | float, size: int, noise: float) -> Shape:
    """Branch i leaves the tip of branch ``parents[i]``, or the root for -1, along an axis of its own."""
    tips = np.zeros((len(parents) + 1, len(parents)))
    for branch, (parent, step) in enumerate(zip(parents, np.eye(len(parents)) * lengths, strict=True)):
        tips[branch] = tips[parent] + step
    return segments(rng, tips[list(parents)], tips[:-1], size, noise, len(parents) + 10)


def nested_groups(rng: Rng) -> Shape:
    centres = 30 * np.eye(30)[np.arange(16) // 4] + 7 * np.eye(30)[4:20]
    return groups(rng, centres, [100] * 16)


def unevenly_noisy_groups(rng: Rng) -> Shape:
    kinds = np.repeat(range(6), 250)
    noise = rng.normal(size=(1500, 40)) * rng.lognormal(0, 0.5, (1500, 1))
    return Shape(equally_far(6, 18, 40)[kinds] + noise, kinds, kinds)


def groups_and_outliers(rng: Rng) -> Shape:
    points, kinds, _ = groups(rng, equally_far(3, 12, 12), [500] * 3)
    outliers = points.mean(0) + rng.normal(0, 6, (30, 12))
    return Shape(np.vstack([points, outliers]), np.r_[kinds, [3] * 30], np.r_[kinds, 3 + np.arange(30)])


def bridged_groups(rng: Rng) -> Shape:
    points, kinds, _ = groups(rng, np.outer([0, 16], np.eye(10)[0]), [700, 700])
    bridge = np.outer(rng.uniform(0, 16, 200), np.eye(10)[0]) + rng.normal(0, 0.4, (200, 10))
    return whole(np.vstack([points, bridge]), np.r_[kinds, [2] * 200])


def rods(rng: Rng) -> Shape:
    centres, axes = 9 * np.eye(12)[:6], 6 * np.eye(12)[6:]
    points, kinds, _ = segments(rng, centres - axes, centres + axes, 250, 0.3, 20)
    return Shape(points, kinds, kinds)


def helix(rng: Rng) -> Shape:
    t = rng.uniform(0, 8 * np.pi, 1500)
    return whole(noisy(rng, np.c_[np.cos(t), np.sin(t), t / 6], 0.03, 3), t)


def spiral(rng: Rng) -> Shape:
    t = np.sqrt(rng.uniform(1, 300, 1500))
    return whole(noisy(rng, np.c_[t * np.cos(t), t * np.sin(t)], 0.2, 10), t)


def wandering_path(rng: Rng, n_rows: int = 2000) -> Shape:
    t = rng.random(n_rows)
    waves = np.sin(np.pi * np.outer(t, np.arange(1, 13)) + rng.uniform(0, 2 * np.pi, 12))
    return whole(noisy(rng, waves, 0.05, 20), t)


def lattice(rng: Rng) -> Shape:
    points = np.indices((40, 40)).reshape(2, -1).T.astype(float)
    return whole(noisy(rng, points, 0.05, 10), points.sum(1))


def grid_of_groups(rng: Rng) -> Shape:
    centres = np.pad(12.0 * np.indices((5, 5)).reshape(2, -1).T, [(0, 0), (0, 8)])
    return groups(rng, centres, [60] * 25)


def cube(rng: Rng) -> Shape:
    points = rng.random((2000, 3))
    return whole(points, points.sum(1))


def s_curve(rng: Rng) -> Shape:
    return whole(*make_s_curve(2000, noise=0.03, random_state=int(rng.integers(1000))))


def two_of(make: Callable[..., tuple[np.ndarray, np.ndarray]], rng: Rng, **options: float) -> Shape:
    points, kinds = make(1200, random_state=int(rng.integers(1000)), **options)
    return Shape(points, kinds, kinds)


def linked_rings(rng: Rng) -> Shape:
    t, kinds = rng.uniform(0, 2 * np.pi, 1200), np.repeat([0, 1], 600)
    points = np.c_[kinds + np.cos(t), (1 - kinds) * np.sin(t), kinds * np.sin(t)]
    return Shape(noisy(rng, points, 0.04, 3), kinds, kinds)


def ring_with_spokes(rng: Rng) -> Shape:
    t, at = rng.uniform(0, 2 * np.pi, 800), np.linspace(0, 2 * np.pi, 5, endpoint=False)
    ring = np.pad(5 * np.c_[np.cos(t), np.sin(t)], [(0, 0), (0, 5)])
    kinds = np.repeat(range(5), 150)
    spokes = np.c_[5 * np.c_[np.cos(at), np.sin(at)][kinds], 6 * rng.random((750, 1)) * np.eye(5)[kinds]]
    return whole(noisy(rng, np.vstack([ring, spokes]), 0.15, 15), np.r_[[5] * 800, kinds])


def sphere(rng: Rng) -> Shape:
    points = rng.normal(size=(2000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return whole(noisy(rng, points, 0.01, 3), points[:, 0])


def gaussian(rng: Rng) -> Shape:
    points = rng.normal(size=(2000, 10))
    return whole(points, points[:, 0])


SHAPES: dict[str, Callable[[Rng], Shape]] = {
    "50 equally far groups": lambda rng: groups(rng, equally_far(50, 14, 60), [30] * 50),
    "12 equally far groups": lambda rng: groups(rng, equally_far(12, 12, 20), [200] * 12),
    "nested groups": nested_groups,
    "unequal sizes": lambda rng: groups(rng, equally_far(6, 12, 15), [1500, 600, 200, 80, 30, 15]),
    "five of 20 beside 10,000": lambda rng: groups(rng, equally_far(6, 14, 20), [10_000] + [20] * 5),
    "unequal spreads": lambda rng: groups(rng, equally_far(4, 20, 15), [400] * 4, [0.3, 0.6, 1.2, 2.4]),
    "quiet and noisy rows": unevenly_noisy_groups,
    "groups and outliers": groups_and_outliers,
    "a grid of groups": grid_of_groups,
    "two groups and a bridge": bridged_groups,
    "six rods": rods,
    "a star of 5 arms": lambda rng: tree(rng, [-1] * 5, 10, 300, 0.3),
    "a star of 12 arms": lambda rng: tree(rng, [-1] * 12, 10, 120, 0.15),
    "a binary tree": lambda rng: tree(rng, [branch // 2 - 1 for branch in range(14)], 8, 150, 0.2),
    "an uneven tree": lambda rng: tree(
        rng, [int(rng.integers(-1, branch)) for branch in range(12)], rng.uniform(4, 12, 12), 200, 0.25
    ),
    "a tree of 30,000 rows": lambda rng: tree(rng, [branch // 3 - 1 for branch in range(12)], 8, 2500, 0.3),
    "four crossing lines": lambda rng: segments(rng, -8 * np.eye(4), 8 * np.eye(4), 400, 0.15, 10),
    "a ring with spokes": ring_with_spokes,
    "a helix": helix,
    "a spiral": spiral,
    "a wandering path": wandering_path,
    "a path of 20,000 rows": lambda rng: wandering_path(rng, 20_000),
    "a lattice": lattice,
    "an S": s_curve,
    "two moons": lambda rng: two_of(make_moons, rng, noise=0.05),
    "two circles": lambda rng: two_of(make_circles, rng, noise=0.03, factor=0.5),
    "linked rings": linked_rings,
    "a sphere": sphere,
    "a cube": cube,
    "a Gaussian": gaussian,
}
