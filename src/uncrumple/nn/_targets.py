"""What the autoencoder must keep, worked out once before training: distances, neighbours and long loops."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import approximate_nearest
from uncrumple._neighbors.geodesics import unrolled
from uncrumple._structure.search import Cycle, search_loops

_CLOSE_NEIGHBORS = 15
_POOLING = 0.5  # halfway to the local mean, rough rows agree on their neighbours well enough for a network to learn
_OFFSET_SHARE = 0.85  # of the typical distance to a close neighbour; the rest keeps neighbours from coinciding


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
