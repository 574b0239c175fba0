"""The degree-1 topology term: the data's loops stay closed, and their holes stay open.

The paper's signature loss holds two edges of each loop, which does not keep it open. This holds the whole path.
"""

from typing import Any

import numpy as np

from uncrumple._arrays.rows import squares, sums_at
from uncrumple._neighbors.affinities import Level

# Beside a pull of about 1 from all of a row's neighbours. More rounds the loops further, and costs neighbourhoods.
_CIRCLE_STIFFNESS = 0.03
_CHAIN_STIFFNESS = 0.2


class OpenLoops:
    """Ties each loop's path together, and pulls it towards a circle."""

    def __init__(self, loops: list[tuple[np.ndarray, float]], points: np.ndarray, weight: float) -> None:
        """Each loop is a path once round it, as positions in `points` (n, W), and how many rows form it."""
        paths = [path for path, _ in loops]
        self.paths = np.concatenate(paths)
        self.following = np.concatenate([np.roll(path, -1) for path in paths])
        self.sizes = np.array([len(path) for path in paths])
        self.circles = np.concatenate([_round_a_circle(points[path]) for path in paths], axis=1)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._stands_for = np.repeat([max(size / len(path), 1) for path, size in loops], self.sizes)
        self._weight = weight
        self._level_nodes: np.ndarray | None = None  # and not the level, whose edges are large

    def __len__(self) -> int:
        return len(self.sizes)

    def forces(self, z: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """Forces (d, m) on the map `z` of a `level`, and the stiffness (m,) behind them."""
        if level.nodes is not self._level_nodes:
            paths = level.nodes[self.paths].astype(np.intp)
            self._level_nodes, self._nodes = level.nodes, np.r_[paths, paths, level.nodes[self.following]]
            self._springs = self.springs(level) / level.masses[self._nodes]
            self._stiffness = np.bincount(self._nodes, self._springs, len(level)).astype(np.float32)
        around, following = np.split(z.take(self._nodes[len(self.paths) :], axis=1), 2, axis=1)
        offsets = around - self._means(around).repeat(self.sizes, axis=1)
        # Each circle is given the plane, the turn and the size that fit its loop best.
        planes = sized_planes(self._means(offsets[:, None] * self.circles)).repeat(self.sizes, axis=2)
        to_circle = ((planes * self.circles).sum(1) - offsets).astype(np.float32)
        links = following - around

        pulls = np.hstack([to_circle, links, -links]) * self._springs
        return sums_at(self._nodes, pulls, z.shape[1]), self._stiffness

    def springs(self, level: Level) -> np.ndarray:
        """The stiffness of each path row's spring to its circle, to the row after it and to the row before it.

        A row pulls as many of its node's rows as it stands for. Only the graph ties a path that skips many rows.
        """
        to_circle = _CIRCLE_STIFFNESS * np.minimum(self._stands_for, level.masses[level.nodes[self.paths]])
        along = _CHAIN_STIFFNESS / self._stands_for
        return (self._weight * np.r_[to_circle, along, along]).astype(np.float32)

    def _means(self, values: np.ndarray) -> np.ndarray:
        """Over each loop's run of the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1) / self.sizes


def sized_planes(fits: Any) -> Any:
    """U Vᵀ times the sum of the singular values, for each matrix M = U S Vᵀ of `fits` (d, 2, loops), in NumPy or torch.

    An SVD is slow, and waits for the device. With A = MᵀM and s = √det A, this is M ((tr A + s) I - A) / s.
    """
    first, second = fits[:, 0], fits[:, 1]
    a, b, c = (first * first).sum(0), (first * second).sum(0), (second * second).sum(0)
    s = (a * c - b * b).clip(1e-14 * (a + c) ** 2) ** 0.5 + 1e-100  # a coarse loop may be a line, or a point
    planes = fits + 0
    planes[:, 0] += (c * first - b * second) / s
    planes[:, 1] += (a * second - b * first) / s
    return planes


def _round_a_circle(path: np.ndarray) -> np.ndarray:
    """(2, m) centred places on a circle of RMS radius 1, spaced as the closed `path` (m, W) is."""
    travelled = np.sqrt(squares(path - np.roll(path, 1, axis=0))).cumsum()
    angles = 2 * np.pi * travelled / travelled[-1]
    circle = np.array([np.cos(angles), np.sin(angles)])
    circle -= circle.mean(1, keepdims=True)
    return circle / np.sqrt(squares(circle.T).mean())
