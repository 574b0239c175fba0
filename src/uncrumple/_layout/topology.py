"""The topology term: the data's loops stay closed, and their holes stay open.

The paper's signature loss holds two edges of each loop, which does not keep it open. This holds the whole path.
"""

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._graph.coarsening import Level

# Beside a pull of about 1 from all of a row's neighbours. More rounds the loops further, and costs neighbourhoods.
_CIRCLE_STIFFNESS = 0.03
_CHAIN_STIFFNESS = 0.2


class OpenLoops:
    """Ties each loop's path together, and pulls it towards a circle."""

    def __init__(self, loops: list[tuple[np.ndarray, np.ndarray]], points: np.ndarray, weight: float) -> None:
        """Each loop is a path once round it, and all its rows. Both are positions in `points` (n, W)."""
        paths = [path for path, _ in loops]
        self.paths = np.concatenate(paths)
        self.following = np.concatenate([np.roll(path, -1) for path in paths])
        self.sizes = np.array([len(path) for path in paths])
        self.circles = np.concatenate([_round_a_circle(points[path]) for path in paths], axis=1)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._stands_for = np.repeat([max(len(rows) / len(path), 1) for path, rows in loops], self.sizes)
        self._weight = weight

    def __len__(self) -> int:
        return len(self.sizes)

    def forces(self, z: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """Forces (d, m) on the map `z` of a `level`, and the stiffness (m,) behind them."""
        paths, following = level.nodes[self.paths], level.nodes[self.following]
        around = z[:, paths]
        offsets = around - np.repeat(self._means(around), self.sizes, axis=1)
        # Each circle is given the plane, the turn and the size that fit its loop best.
        left, spans, right = np.linalg.svd(self._means(offsets[:, None] * self.circles).transpose(2, 0, 1), False)
        planes = np.repeat(spans.sum(1)[:, None, None] * (left @ right), self.sizes, axis=0)
        to_circle = np.einsum("mdc,cm->dm", planes, self.circles) - offsets
        links = z[:, following] - around

        nodes, springs = np.r_[paths, paths, following], self.springs(level)
        pulls = np.hstack([to_circle, links, -links]) * springs
        *forces, stiffness = (np.bincount(nodes, row, len(level)) / level.masses for row in (*pulls, springs))
        return np.array(forces, np.float32), stiffness.astype(np.float32)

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


def _round_a_circle(path: np.ndarray) -> np.ndarray:
    """(2, m) centred places on a circle of RMS radius 1, spaced as the closed `path` (m, W) is."""
    travelled = np.sqrt(squares(path - np.roll(path, 1, axis=0))).cumsum()
    angles = 2 * np.pi * travelled / travelled[-1]
    circle = np.array([np.cos(angles), np.sin(angles)])
    circle -= circle.mean(1, keepdims=True)
    return circle / np.sqrt(squares(circle.T).mean())
