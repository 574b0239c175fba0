"""What the autoencoder must keep, worked out once, and the batches of it that each step trains on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import distances_within, squares
from uncrumple._jit import kernel
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import approximate_nearest
from uncrumple._neighbors.geodesics import unrolled
from uncrumple._structure.search import Cycle, search_loops
from uncrumple.topology._persistence import spanning_tree

_CLOSE_NEIGHBORS = 15
_POOLING = 0.5  # halfway to the local mean, rough rows agree on their neighbours well enough for a network to learn
_OFFSET_SHARE = 0.85  # of the typical distance to a close neighbour; the rest keeps neighbours from coinciding

_PROBES = 48  # seeds at which the distortion is measured
_PROBE_NEIGHBORS = 16
_LOOPS_PER_BATCH = 24
_LOOP_POINTS = 12
_STORED_JITTER = 2048  # drawing afresh for each batch would cost as much as the rest of it
_PREPARED_AHEAD = 8


@dataclass(frozen=True, eq=False)
class TrainingTargets:
    """The training targets. All arrays have one entry for each row of the sample."""

    noisy: np.ndarray  # (n, W) what the encoder is given
    denoised: np.ndarray  # (n, W)
    points: np.ndarray  # (n, T) whose straight distances the map keeps, widest axis first
    offsets: np.ndarray  # (n,) each end's part of a distance that says nothing, and is left out of the map
    reference: np.ndarray  # (n, R) float32, whose distances a user would judge the map by
    affinities: Affinities
    loops: list[Cycle]
    smoothness: float  # 1 where the points lie on a manifold, 0 for rough data of no one dimension

    @classmethod
    def of(
        cls,
        noisy: np.ndarray,
        denoised: np.ndarray,
        rng: np.random.Generator,
        *,
        smoothness: float,
        unroll: bool,
        n_neighbors: int,
        find_loops: bool,
        n_threads: int,
    ) -> "TrainingTargets":
        smoothness = 1.0 if unroll else smoothness
        points = unrolled(denoised) if unroll else denoised
        spread = points.std(0)
        points = np.ascontiguousarray(points[:, spread >= 1e-9 * spread.max()])
        k = min(n_neighbors, max(1, len(points) // 3))
        # In float32, ties fall the same way whatever the rounding before, so sparse and dense rows get one map.
        distances, neighbors = approximate_nearest(points.astype(np.float32), k, rng, n_threads)
        close = neighbors[:, :_CLOSE_NEIGHBORS]
        spacing = distances[:, min(k // 6, 10)]

        # In many dimensions even neighbours are far apart, and a noisier row is farther from everything.
        # A map that kept either would scatter every group.
        usual = np.maximum(np.median(spacing[close], axis=1), np.median(spacing))
        offsets = _OFFSET_SHARE * np.median(spacing) / 2 + (1 - smoothness) * np.maximum(spacing - usual, 0)
        loops = search_loops(points, neighbors).cycles if find_loops else []
        if pooling := _POOLING * (1 - smoothness):
            local_mean = sum(points[column] for column in close.T) / close.shape[1]
            distances, neighbors = approximate_nearest(points + pooling * (local_mean - points), k, rng, n_threads)
        reference = (points if unroll else noisy + smoothness * (denoised - noisy)).astype(np.float32)
        graph = Affinities(neighbors, distances)
        return cls(noisy, denoised, points, offsets, reference, graph, loops, smoothness)

    def blend(self, rough: float, smooth: float) -> float:
        """A positive setting between its values for rough data and for a manifold."""
        return rough * (smooth / rough) ** self.smoothness

    def radius(self, rng: np.random.Generator) -> float:
        """The RMS radius of the wanted map, which is 1 in training."""
        starts, ends = rng.integers(len(self.points), size=(2, 5000))
        wanted = np.sqrt(squares(self.points[starts] - self.points[ends])) - self.offsets[starts] - self.offsets[ends]
        return float(np.sqrt(np.mean(np.maximum(wanted, 0) ** 2) / 2)) or 1.0

    def linear_map(self, n_components: int) -> np.ndarray:
        """(n, n_components) the leading axes of `points`, at the size that training works in."""
        leading = self.points[:, :n_components]
        layout = np.zeros((len(leading), n_components))
        layout[:, : leading.shape[1]] = leading - leading.mean(0)
        return layout / (np.sqrt(squares(layout).mean()) or 1)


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
