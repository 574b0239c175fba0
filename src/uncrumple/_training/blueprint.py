"""What a map must keep, worked out once before training: distances, neighbours and long loops."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import distances_within, squares
from uncrumple._graph.neighbors import nearest
from uncrumple._manifold.geodesics import unrolled
from uncrumple.topology import persistence
from uncrumple.topology._loops import cycle_through, farthest_points

_CLOSE_NEIGHBOURS = 15
_FLOOR_SHARE = 0.85
_SMOOTH_LANDMARKS, _ROUGH_LANDMARKS = 600, 1500  # loops in rough data stand out only when sampled finely
_MAX_LOOPS, _SHORTEST_LOOP = 32, 8
_LOOP_RATIO = 1.7  # of death to birth; shorter bars are sampling noise


@dataclass(frozen=True, eq=False)
class Blueprint:
    noisy: np.ndarray  # (n, W) what the encoder is given
    denoised: np.ndarray  # (n, W)
    targets: np.ndarray  # (n, T) points whose straight distances the map keeps, widest axis first
    floors: np.ndarray  # (n,) each end's part of a distance that says nothing, and is left out of the map
    neighbours: np.ndarray  # (n, k) nearest first
    loops: list[np.ndarray]  # the rows round each long loop
    is_smooth: bool  # whether the targets lie on a manifold, or are rough data of no one dimension

    @classmethod
    def draw(
        cls,
        noisy: np.ndarray,
        denoised: np.ndarray,
        *,
        is_smooth: bool,
        unroll: bool,
        n_neighbors: int,
        find_loops: bool,
        n_threads: int,
    ) -> "Blueprint":
        targets, is_smooth = unrolled(denoised) if unroll else denoised, is_smooth or unroll
        spread = targets.std(0)
        targets = np.ascontiguousarray(targets[:, spread >= 1e-9 * spread.max()])
        k = min(n_neighbors, max(1, len(targets) // 3))
        distances, neighbours = nearest(targets, k, n_threads)
        close, spacing = neighbours[:, :_CLOSE_NEIGHBOURS], distances[:, min(k // 6, 10)]

        # In many dimensions even neighbours are far apart, and a noisier row is farther from everything.
        # A map that kept either would scatter every group.
        usual = np.maximum(np.median(spacing[close], axis=1), np.median(spacing))
        floors = _FLOOR_SHARE * np.median(spacing) / 2 + np.maximum(spacing - usual, 0) * (not is_smooth)
        landmarks = _SMOOTH_LANDMARKS if is_smooth else _ROUGH_LANDMARKS
        loops = _long_loops(targets, spacing, landmarks) if find_loops else []
        if not is_smooth:  # halfway to the local mean, rows agree better on who their neighbours are
            neighbours = nearest(targets + sum(targets[column] for column in close.T) / close.shape[1], k, n_threads)[1]
        return cls(noisy, denoised, targets, floors, neighbours, loops, is_smooth)

    @property
    def judged(self) -> np.ndarray:
        """The points whose distances a user would score the map by."""
        return self.targets if self.is_smooth else self.noisy

    @property
    def affinities(self) -> np.ndarray:
        """(k,) weight of a neighbour by its rank. They sum to 1."""
        weights = 1 / (4 + np.arange(self.neighbours.shape[1]))
        return weights / weights.sum()

    def graph(self) -> sparse.csr_array:
        """(n, n) upper triangle of the symmetric affinities, which sum to 1."""
        n, k = self.neighbours.shape
        entries = np.tile(self.affinities / n, n), self.neighbours.ravel(), k * np.arange(n + 1)
        one_way = sparse.csr_array(entries, shape=(n, n))
        return sparse.triu(one_way + one_way.T, format="csr")

    def divergence_offset(self) -> float:
        """The constant that turns the neighbourhood loss into a Kullback-Leibler divergence, zero at best."""
        shares = self.graph().data
        return float(shares @ np.log(shares * len(self.neighbours) ** 2 / 2))

    def unit(self, rng: np.random.Generator) -> float:
        """The RMS radius of the wanted map, which is 1 in training."""
        starts, ends = rng.integers(len(self.targets), size=(2, 5000))
        wanted = np.sqrt(squares(self.targets[starts] - self.targets[ends])) - self.floors[starts] - self.floors[ends]
        return float(np.sqrt(np.mean(np.maximum(wanted, 0) ** 2) / 2)) or 1.0

    def start(self, n_components: int) -> np.ndarray:
        """(n, n_components) the linear map of the targets, at the size that training works in."""
        layout = np.zeros((len(self.targets), n_components))
        layout[:, : self.targets.shape[1]] = (self.targets - self.targets.mean(0))[:, :n_components]
        return layout / (np.sqrt(squares(layout).mean()) or 1)


def _long_loops(points: np.ndarray, spacing: np.ndarray, n_landmarks: int) -> list[np.ndarray]:
    core = np.flatnonzero(spacing <= 3 * np.quantile(spacing, 0.9))  # farthest-point sampling favours strays
    core = core[:: 1 + len(core) // 5000]
    landmarks = core[farthest_points(points[core], n_landmarks)]
    distances = distances_within(points[landmarks]).astype(np.float32)
    distances = np.maximum(distances, distances.T)
    bars = persistence(distances, max_dim=1)[1]
    ratios = bars.intervals[:, 1] / np.maximum(bars.intervals[:, 0], 1e-12)
    longest = np.argsort(-ratios)[: min(_MAX_LOOPS, int((ratios > _LOOP_RATIO).sum()))]
    cycles = [landmarks[cycle_through(distances, edge)] for edge in bars.birth_edges[longest]]
    return [cycle for cycle in cycles if len(cycle) >= _SHORTEST_LOOP]
