"""The forces of refinement that act along edges and towards landmarks. Maps are (d, n) float32."""

import numpy as np

from uncrumple._jit import kernel


@kernel
def attraction(
    z: np.ndarray, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Set ``out[:, first:last]`` to t-SNE's pull along a CSR graph's edges: the sum of weight w (z_j - z_i)."""
    n_axes = len(z)
    longest = 0
    for i in range(first, last):
        longest = max(longest, starts[i + 1] - starts[i])
    offsets = np.empty((n_axes, longest), np.float32)
    work = np.empty(longest, np.float32)
    for i in range(first, last):
        start = np.uint64(starts[i])
        count = np.uint64(starts[i + 1]) - start
        if n_axes == 2:  # the usual map needs no scratch space, and is twice as fast without
            x, y = z[0, i], z[1, i]
            pull_x = pull_y = np.float32(0)
            for e in range(start, start + count):
                dx = z[0, ends[e]] - x
                dy = z[1, ends[e]] - y
                w = weights[e] / (np.float32(1) + dx * dx + dy * dy)
                pull_x += w * dx
                pull_y += w * dy
            out[0, i], out[1, i] = pull_x, pull_y
            continue
        for e in range(count):
            work[e] = 1
        for axis in range(n_axes):
            here = z[axis, i]
            for e in range(count):
                offset = z[axis, ends[start + e]] - here
                offsets[axis, e] = offset
                work[e] += offset * offset
        for e in range(count):
            work[e] = weights[start + e] / work[e]
        for axis in range(n_axes):
            pull = np.float32(0)
            for e in range(count):
                pull += work[e] * offsets[axis, e]
            out[axis, i] = pull


@kernel
def landmark_stress(
    z: np.ndarray, landmarks: np.ndarray, levels: np.ndarray, lengths: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to the mean pull of springs from `landmarks` (L,), of rest lengths ``lengths[levels]`` (L, n)."""
    n_axes, n = z.shape
    work = np.empty(1024, np.float32)
    share = np.float32(1 / len(landmarks))
    out[:] = 0
    for first in range(0, n, len(work)):
        start = np.uint64(first)
        count = np.uint64(min(len(work), n - first))
        for m in range(len(landmarks)):
            for i in range(count):
                work[i] = 1e-12
            for axis in range(n_axes):
                there = z[axis, landmarks[m]]
                for i in range(count):
                    work[i] += (z[axis, start + i] - there) * (z[axis, start + i] - there)
            for i in range(count):
                work[i] = share / np.sqrt(work[i])
            for i in range(count):
                work[i] = work[i] * lengths[levels[m, start + i]] - share
            for axis in range(n_axes):
                there = z[axis, landmarks[m]]
                for i in range(count):
                    out[axis, start + i] += work[i] * (z[axis, start + i] - there)
