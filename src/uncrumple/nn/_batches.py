"""Uncrumple's batches: rows with a neighbour each, and what the costlier terms need on the steps that use them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import distances_within, squares
from uncrumple._jit import kernel
from uncrumple.nn._targets import TrainingTargets
from uncrumple.topology._spanning_tree import spanning_tree

_PROBES = 48  # seeds at which the distortion is measured
_PROBE_NEIGHBORS = 16
_LOOPS_PER_BATCH = 24
_LOOP_POINTS = 12
_STORED_JITTER = 2048  # drawing afresh for each batch would cost as much as the rest of it
_PREPARED_AHEAD = 8


class Turn(IntEnum):
    """The costly jobs take turns, one per step."""

    TOPOLOGY = 0
    GEOMETRY = 1
    DECODING = 2
    BALANCE = 3


@dataclass
class Batch:
    progress: float  # from 0 to 1
    turn: Turn
    rows: np.ndarray  # (2 B,) seeds, then a neighbour of each
    inputs: np.ndarray  # those rows as the encoder sees them, then the loop points or the tangent steps
    distances: np.ndarray  # (B, B) wanted between the seeds
    edges: np.ndarray  # (m, 2) neighbours within the batch
    weights: np.ndarray  # (m,)
    tree: np.ndarray | None = None  # (B - 1, 2) the seeds' spanning tree
    loops: np.ndarray | None = None  # (L, P, P) wanted distances round each loop, at any size
    step_lengths: np.ndarray | None = None  # (p,) of the tangent steps from the first p seeds


def draw_batches(
    targets: TrainingTargets, *, n_steps: int, size: int, n_tangents: int, jitter: float, rng: np.random.Generator
) -> Iterator[Batch]:
    n, width = targets.noisy.shape
    size = min(size, n)
    radius = targets.radius(rng)
    neighbors = targets.affinities.neighbors
    graph = targets.affinities.matrix
    rank_odds = np.cumsum(targets.affinities.rank_weights)[:-1]
    position = np.full(n, -1, np.int32)
    stored_jitter = rng.normal(0, jitter / np.sqrt(width), (_STORED_JITTER + 2 * size, width)).astype(np.float32)

    def noisy(rows: np.ndarray) -> np.ndarray:
        return targets.noisy[rows].astype(np.float32)

    def wanted(rows: np.ndarray) -> np.ndarray:
        return (targets.points[rows] / radius).astype(np.float32)

    for step in range(n_steps):
        seeds = rng.choice(n, size, replace=False)
        rows = np.concatenate([seeds, neighbors[seeds, np.searchsorted(rank_odds, rng.random(size))]])
        inputs = noisy(rows) + stored_jitter[rng.integers(_STORED_JITTER) :][: 2 * size]
        distances = distances_within(wanted(seeds))
        offsets = (targets.offsets[seeds] / radius).astype(np.float32)
        edges, affinities = _edges_among(rows, graph.indptr, graph.indices, graph.data, position)
        # An edge enters a batch by being drawn or by chance. Dividing by the odds of either keeps the loss unbiased.
        weights = affinities / (2 * size / n + affinities)
        shortened = np.maximum(distances - offsets - offsets[:, None], 0)
        batch = Batch(step / n_steps, Turn(step % len(Turn)), rows, inputs, shortened, edges, weights / weights.sum())
        if batch.turn == Turn.TOPOLOGY:
            batch.tree = spanning_tree(distances)
            if targets.loops:
                around = _points_round([loop.path for loop in targets.loops], rng)
                batch.loops = _loop_shapes(wanted(around), targets.smoothness)
                batch.inputs = np.concatenate([inputs, noisy(around.ravel())])
        elif batch.turn == Turn.GEOMETRY:
            patches = targets.denoised[neighbors[seeds[:_PROBES], :_PROBE_NEIGHBORS]].astype(np.float32)
            batch.step_lengths, steps = _tangent_steps(patches, n_tangents)
            batch.inputs = np.concatenate([inputs, (inputs[: len(steps), None] + steps).reshape(-1, width)])
        yield batch


def prepared_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The same batches, drawn on a second thread while the first trains."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(batches, _PREPARED_AHEAD))
        while ready := coming.result():
            coming = pool.submit(list, islice(batches, _PREPARED_AHEAD))
            yield from ready


def _points_round(loops: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """(L, P) rows, evenly spaced round each of some loops from a random start."""
    chosen = [loops[index] for index in rng.permutation(len(loops))[:_LOOPS_PER_BATCH]]
    turns = (np.arange(_LOOP_POINTS) + rng.random()) / _LOOP_POINTS
    return np.stack([loop[(turns * len(loop)).astype(int)] for loop in chosen])


def _loop_shapes(around: np.ndarray, smoothness: float) -> np.ndarray:
    """A loop on a manifold keeps its shape. One that winds through many dimensions has no flat shape but a circle."""
    chords = np.sqrt(squares(around[:, :, None] - around[:, None]))
    travelled = np.sqrt(squares(around - np.roll(around, 1, axis=1))).cumsum(1)
    half_angles = np.float32(np.pi) * travelled / (travelled[:, -1:] + np.float32(1e-20))
    circle = chords.max((1, 2), keepdims=True) * np.abs(np.sin(half_angles[:, :, None] - half_angles[:, None]))
    return circle + np.float32(smoothness) * (chords - circle)


def _tangent_steps(patches: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lengths (p,) and vectors (p, count, W) of a step along each of a patch's widest axes."""
    patches = patches - patches.mean(1, keepdims=True)
    tangents = leading_axes(patches, count).astype(np.float32)
    lengths = np.sqrt(squares(patches @ tangents.swapaxes(1, 2)).mean(1)) + np.float32(1e-3)
    return lengths, lengths[:, None, None] * tangents


@kernel
def _edges_among(
    rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, affinities: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The graph's edges with both ends in `rows`, as positions in it. `position` is scratch space, all -1."""
    room = 1
    for i in range(len(rows)):
        position[rows[i]] = i
        room += starts[rows[i] + 1] - starts[rows[i]]
    edges = np.empty((room, 2), np.int64)
    weights = np.empty(room, np.float32)
    count = 0
    for i in range(len(rows)):
        if position[rows[i]] == i:
            for e in range(starts[rows[i]], starts[rows[i] + 1]):
                edges[count, 0] = i
                edges[count, 1] = position[ends[e]]
                weights[count] = affinities[e]
                count += position[ends[e]] > i
    for i in range(len(rows)):
        position[rows[i]] = -1
    return edges[:count], weights[:count]
