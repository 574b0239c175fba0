"""Keeping the loops of rough data open while the map is refined."""

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._jit import kernel
from uncrumple._training.targets import HOLE_SHARE

_SHAPE_STIFFNESS = 0.05  # beside a pull of about 1 from all of a row's neighbours
_HOLE_STIFFNESS = 0.05


class OpenLoops:
    """Pulls the rows round each loop towards a circle, and pushes other rows out of it."""

    def __init__(self, loops: list[np.ndarray], points: np.ndarray, weight: float) -> None:
        """`loops` list rows of `points` (n, W) in order. Their steps there set their spacing round the circle."""
        self._rows = np.concatenate(loops)
        self._sizes = np.array([len(loop) for loop in loops])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._circles = np.concatenate([_round_a_circle(points[loop]) for loop in loops], axis=1)
        self._weight = weight

    def forces(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Forces (d, n) on the map `z`, and the stiffness (n,) behind them."""
        around = z[:, self._rows]
        centres = self._means(around)
        offsets = around - np.repeat(centres, self._sizes, axis=1)
        radii = np.sqrt(self._means(squares(offsets.T)))
        # Each circle is laid in the plane, and turned the way, that fits its loop best.
        left, _, right = np.linalg.svd(self._means(offsets[:, None] * self._circles).transpose(2, 0, 1), False)
        planes = np.repeat(radii[:, None, None] * (left @ right), self._sizes, axis=0)
        pulls = np.einsum("mdc,cm->dm", planes, self._circles) - offsets

        forces = np.zeros_like(z)
        stiffness = np.zeros(z.shape[1], np.float32)
        _push_out(z, centres.astype(np.float32), (HOLE_SHARE * radii).astype(np.float32), forces, stiffness)
        forces *= _HOLE_STIFFNESS
        stiffness *= _HOLE_STIFFNESS
        np.add.at(forces, (slice(None), self._rows), _SHAPE_STIFFNESS * pulls)
        np.add.at(stiffness, self._rows, _SHAPE_STIFFNESS)
        return np.float32(self._weight) * forces, np.float32(self._weight) * stiffness

    def _means(self, values: np.ndarray) -> np.ndarray:
        """Over each loop's run of the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1) / self._sizes


def _round_a_circle(points: np.ndarray) -> np.ndarray:
    """(2, m) centred places on a circle of RMS radius 1, spaced as the closed path through `points` (m, W) is."""
    travelled = np.sqrt(squares(points - np.roll(points, 1, axis=0))).cumsum()
    angles = 2 * np.pi * travelled / travelled[-1]
    circle = np.array([np.cos(angles), np.sin(angles)])
    circle -= circle.mean(1, keepdims=True)
    return circle / np.sqrt(squares(circle.T).mean())


@kernel
def _push_out(z: np.ndarray, centres: np.ndarray, radii: np.ndarray, forces: np.ndarray, stiffness: np.ndarray) -> None:
    n_axes, n = z.shape
    work = np.empty(n, np.float32)
    for loop in range(len(radii)):
        for i in range(n):
            work[i] = 1e-12
        for axis in range(n_axes):
            centre = centres[axis, loop]
            for i in range(n):
                work[i] += (z[axis, i] - centre) * (z[axis, i] - centre)
        for i in range(n):
            if work[i] < radii[loop] * radii[loop]:
                stiffness[i] += 1
                for axis in range(n_axes):
                    forces[axis, i] += (radii[loop] / np.sqrt(work[i]) - 1) * (z[axis, i] - centres[axis, loop])
