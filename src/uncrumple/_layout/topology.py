"""The topology term: the data's loops stay closed, and their holes stay open.

The paper's signature loss holds two edges of each loop, which does not keep it open. This holds the whole path.
"""

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._graph.coarsening import Level

HOLE_SHARE = 0.7  # of a loop's radius in the map, within which other rows would fill it in
# Beside a pull of about 1 from all of a row's neighbours. More rounds the loops further, and costs neighbourhoods.
CIRCLE_STIFFNESS = 0.012
HOLE_STIFFNESS = 0.02
CHAIN_STIFFNESS = 0.06


class OpenLoops:
    """Ties each loop's path together, pulls it towards a circle, and pushes the loop's rows out of the middle."""

    def __init__(self, loops: list[tuple[np.ndarray, np.ndarray]], points: np.ndarray, weight: float) -> None:
        """Each loop is a path once round it, and all its rows. Both are positions in `points` (n, W)."""
        paths = [path for path, _ in loops]
        self._paths = np.concatenate(paths)
        self._following = np.concatenate([np.roll(path, -1) for path in paths])
        self._sizes = np.array([len(path) for path in paths])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._circles = np.concatenate([_round_a_circle(points[path]) for path in paths], axis=1)
        self._members = [rows for _, rows in loops]
        self._merged: tuple[int, np.ndarray, list[int]] | None = None
        self._weight = weight

    def __len__(self) -> int:
        return len(self._sizes)

    def forces(self, z: np.ndarray, level: Level) -> tuple[np.ndarray, np.ndarray]:
        """Forces (d, m) on the map `z` of a `level`, and the stiffness (m,) behind them."""
        paths, following = level.nodes[self._paths], level.nodes[self._following]
        members, counts = self._members_at(level)
        around = z[:, paths]
        centres = self._means(around)
        offsets = around - np.repeat(centres, self._sizes, axis=1)
        radii = np.sqrt(self._means(squares(offsets.T)))
        # Each circle is given the plane, the turn and the size that fit its loop best.
        left, spans, right = np.linalg.svd(self._means(offsets[:, None] * self._circles).transpose(2, 0, 1), False)
        planes = np.repeat(spans.sum(1)[:, None, None] * (left @ right), self._sizes, axis=0)
        to_circle = np.einsum("mdc,cm->dm", planes, self._circles) - offsets
        links = z[:, following] - around

        outwards = z.take(members, axis=1) - np.repeat(centres, counts, axis=1)
        holes = HOLE_SHARE * np.repeat(radii, counts)
        depths = np.maximum(holes / np.sqrt(squares(outwards.T) + 1e-12) - 1, 0)
        inside = np.flatnonzero(depths)

        forces = np.zeros_like(z)
        stiffness = np.zeros(z.shape[1], np.float32)
        for rows, pulls, spring in (
            (paths, to_circle, CIRCLE_STIFFNESS),
            (paths, links, CHAIN_STIFFNESS),
            (following, -links, CHAIN_STIFFNESS),
            (members[inside], depths[inside] * outwards[:, inside], HOLE_STIFFNESS),
        ):
            np.add.at(forces.T, rows, (self._weight * spring * pulls.T).astype(np.float32))
            np.add.at(stiffness, rows, np.float32(self._weight * spring))
        return forces / level.masses, stiffness / level.masses

    def _members_at(self, level: Level) -> tuple[np.ndarray, list[int]]:
        """The nodes that hold each loop's rows, end to end, and how many each loop has."""
        if not self._merged or self._merged[0] != len(level):
            nodes = [np.unique(level.nodes[rows]) for rows in self._members]
            self._merged = len(level), np.concatenate(nodes), [len(own) for own in nodes]
        return self._merged[1:]

    def _means(self, values: np.ndarray) -> np.ndarray:
        """Over each loop's run of the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1) / self._sizes


def _round_a_circle(path: np.ndarray) -> np.ndarray:
    """(2, m) centred places on a circle of RMS radius 1, spaced as the closed `path` (m, W) is."""
    travelled = np.sqrt(squares(path - np.roll(path, 1, axis=0))).cumsum()
    angles = 2 * np.pi * travelled / travelled[-1]
    circle = np.array([np.cos(angles), np.sin(angles)])
    circle -= circle.mean(1, keepdims=True)
    return circle / np.sqrt(squares(circle.T).mean())
