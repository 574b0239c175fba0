"""The neighbour term: each edge of the graph pulls its two ends together.

An edge of weight w and length r on the map has the stiffness w (q + cohesion √q), where q = 1 / (1 + r²). The first
part is t-SNE's, whose pull fades with distance, so that a group once torn stays torn. The second part does not fade.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from uncrumple._jit import kernel


def attraction(
    z: np.ndarray, edges: sparse.csr_array, cohesion: float, forces: np.ndarray, stiffness: np.ndarray
) -> Callable[[int, int], None]:
    """A task that fills in the `forces` (d, n) on the map `z`, and their `stiffness` (n,), from one row to another."""
    shared = edges.indptr, edges.indices, edges.data, np.float32(cohesion), forces, stiffness
    if len(z) != 2:
        return partial(_in_any_axes, z, *shared)
    words = np.column_stack(tuple(z)).view(np.uint64).ravel()  # a row's two coordinates are then looked up as one

    def task(first: int, last: int) -> None:
        found = np.empty_like(words)
        _in_a_plane(z, words, found, found.view(np.float32), *shared, first, last)

    return task


@kernel
def _in_a_plane(
    z: np.ndarray,
    words: np.ndarray,
    found: np.ndarray,
    near: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    cohesion: float,
    forces: np.ndarray,
    stiffness: np.ndarray,
    first: int,
    last: int,
) -> None:
    # Looking up a row's neighbours first leaves arithmetic that vectorises. `near` is `found`, seen as floats.
    for i in range(first, last):
        start = np.uint64(starts[i])
        count = np.uint64(starts[i + 1]) - start
        for e in range(count):
            found[e] = words[np.uint32(ends[start + e])]
        x, y = z[0, i], z[1, i]
        pull_x = pull_y = total = np.float32(0)
        for e in range(count):
            dx = near[e + e] - x
            dy = near[e + e + np.uint64(1)] - y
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
    forces: np.ndarray,
    stiffness: np.ndarray,
    first: int,
    last: int,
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
