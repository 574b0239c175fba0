"""The neighbour term: each edge of the graph pulls its two ends together.

An edge of weight w and length r on the map has the stiffness w (q + cohesion √q), where q = 1 / (1 + r²). The first
part is t-SNE's, whose pull fades with distance, so that a group once torn stays torn. The second part does not fade.
"""

import numpy as np
from scipy import sparse

from uncrumple._jit import kernel


def attraction(
    z: np.ndarray, edges: sparse.csr_array, cohesion: float, rows: slice, forces: np.ndarray, stiffness: np.ndarray
) -> None:
    """Fill in the `forces` (d, n) on some `rows` of the map `z` (d, n), and the `stiffness` (n,) behind them."""
    pull = _in_a_plane if len(z) == 2 else _in_any_axes
    pull(z, edges.indptr, edges.indices, edges.data, np.float32(cohesion), rows.start, rows.stop, forces, stiffness)


@kernel
def _in_a_plane(
    z: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    cohesion: float,
    first: int,
    last: int,
    forces: np.ndarray,
    stiffness: np.ndarray,
) -> None:
    # Looking up a row's neighbours first leaves arithmetic that vectorises.
    offsets = np.empty((2, z.shape[1]), np.float32)
    for i in range(first, last):
        start = np.uint64(starts[i])
        count = np.uint64(starts[i + 1]) - start
        for e in range(count):
            j = np.uint32(ends[start + e])
            offsets[0, e] = z[0, j]
            offsets[1, e] = z[1, j]
        x, y = z[0, i], z[1, i]
        pull_x = pull_y = total = np.float32(0)
        for e in range(count):
            dx = offsets[0, e] - x
            dy = offsets[1, e] - y
            q = np.float32(1) / (np.float32(1) + dx * dx + dy * dy)
            w = weights[start + e] * (q + cohesion * np.sqrt(q))
            pull_x += w * dx
            pull_y += w * dy
            total += w
        forces[0, i], forces[1, i], stiffness[i] = pull_x, pull_y, total


@kernel
def _in_any_axes(
    z: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    cohesion: float,
    first: int,
    last: int,
    forces: np.ndarray,
    stiffness: np.ndarray,
) -> None:
    offsets = np.empty(z.shape, np.float32)
    work = np.empty(z.shape[1], np.float32)
    for i in range(first, last):
        start = np.uint64(starts[i])
        count = np.uint64(starts[i + 1]) - start
        for e in range(count):
            work[e] = 1
        for axis in range(len(z)):
            here = z[axis, i]
            for e in range(count):
                offsets[axis, e] = z[axis, np.uint32(ends[start + e])] - here
                work[e] += offsets[axis, e] * offsets[axis, e]
        total = np.float32(0)
        for e in range(count):
            q = np.float32(1) / work[e]
            work[e] = weights[start + e] * (q + cohesion * np.sqrt(q))
            total += work[e]
        stiffness[i] = total
        for axis in range(len(z)):
            pull = np.float32(0)
            for e in range(count):
                pull += work[e] * offsets[axis, e]
            forces[axis, i] = pull
