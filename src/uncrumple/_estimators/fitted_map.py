"""The last stages of a fit: the neighbour graph, the autoencoder, refinement and placement."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uncrumple._arrays.rows import Matrix, blocks, in_threads, squares
from uncrumple._arrays.sample import Sample
from uncrumple._denoise.denoising import Manifold
from uncrumple._layout.placement import Placement
from uncrumple._layout.refinement import PICTURE_COMPONENTS, Refinement
from uncrumple._neural.network import Affine, Network
from uncrumple._neural.targets import Targets
from uncrumple._progress import announce

_GRID = 2.0**-30  # a matrix product's last bits depend on a row's position, which would part duplicates
_CLUSTER_NEIGHBORS = 15  # UMAP's; larger neighbourhoods join small clusters
# Refinement redraws rough data whatever the encoder did, so steps go where there are loops or a surface.
_ROUGH_STEPS = 40
_LOOP_STEPS = 160
_SURFACE_STEPS = 400
_DECODER_STEPS = 60
_POOLING = 0.5  # halfway to the local mean, rough rows agree on their neighbours well enough for a network to learn


@dataclass(frozen=True, eq=False)
class FittedMap:
    """From processed rows to the map and back."""

    encoder: Network
    decoder: Network
    placement: Placement | None = None

    def encode(self, rows: Matrix) -> np.ndarray:
        points = self.encoder.entry(rows)
        z = self.encoder.core(points) if self.placement is None else self.placement.place(points, self.encoder.core)
        return self.encoder.exit((z / _GRID).round() * _GRID)

    def state(self) -> dict[str, Any]:
        placement = self.placement and self.placement.state()
        return {"encoder": self.encoder.state(), "decoder": self.decoder.state(), "placement": placement}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FittedMap":
        is_papers = "1.linear" not in state["decoder"]
        return cls(
            Network.from_state(state["encoder"]),
            Network.from_state(state["decoder"], ends_in_sigmoid=is_papers),
            state["placement"] and Placement.from_state(state["placement"]),
        )


@dataclass(frozen=True)
class MapRecipe:
    """Uncrumple's options for the map, with None for "auto"."""

    n_components: int
    refine: bool
    unroll: bool
    locality: float
    n_neighbors: int | None
    homology_dim: int
    topology_weight: float
    geometry_weight: float
    decoder_weight: float
    max_steps: int | None
    batch_size: int | None
    device: Any
    n_threads: int
    verbose: bool

    def fit(
        self, sample: Sample, manifold: Manifold, rng: np.random.Generator
    ) -> tuple[FittedMap, dict[str, np.ndarray]]:
        """The map of `sample`, and the history of the autoencoder's training."""
        from uncrumple._neural.autoencoder import Autoencoder, TrainingOptions
        from uncrumple._neural.devices import plain_torch, resolve_device

        targets = self._targets(sample, manifold, rng)
        n_steps = self.max_steps or self._auto_steps(targets, manifold.dim)
        with plain_torch():
            options = TrainingOptions(
                n_components=self.n_components,
                intrinsic_dim=manifold.dim,
                n_steps=n_steps,
                batch_size=self.batch_size or 256,
                locality=self.locality,
                unroll=self.unroll,
                homology_dim=self.homology_dim,
                topology_weight=self.topology_weight,
                geometry_weight=self.geometry_weight,
                decoder_weight=self.decoder_weight,
                device=resolve_device(self.device),
                n_threads=self.n_threads,
                verbose=self.verbose,
            )
            autoencoder = Autoencoder(targets, options, rng)
            history = autoencoder.train()
            pca = sample.pca
            encoder = Network.of(Affine.of(pca.centre, pca.axes / pca.scale), autoencoder.encoder, Affine.of(0, 1))
            z = self._encoded(encoder, sample.points)
            placement = None
            if self.refine:
                z, placement = self._refined(encoder, z, sample, targets, manifold.dim, rng)
            autoencoder.fit_decoder(z, min(n_steps, _DECODER_STEPS) if self.refine else 1 + n_steps // 4)

        size = pca.scale * _best_scale(z, targets.reference, rng)
        encoder = replace(encoder, exit=Affine.of(z.mean(0), size))
        to_rows = Affine.of(0, pca.scale * pca.axes.T, pca.centre)
        decoder = Network.of(Affine.of(0, 1 / size, z.mean(0)), autoencoder.decoder, to_rows)
        return FittedMap(encoder, decoder, placement), history

    def _targets(self, sample: Sample, manifold: Manifold, rng: np.random.Generator) -> Targets:
        announce("Finding neighbours and loops", shown=self.verbose)
        return Targets.of(
            sample.points,
            sample.remainder,
            manifold.project(sample.points, sample.remainder, self.n_threads),
            rng,
            smoothness=manifold.smoothness,
            unroll=self.unroll,
            n_neighbors=self.n_neighbors or self._auto_neighbors(len(sample.points)),
            pooling=0.0 if self.refine else _POOLING,
            find_loops=self.homology_dim > 0 and self.topology_weight > 0,
            n_threads=self.n_threads,
        )

    def _refined(
        self,
        encoder: Network,
        encoded: np.ndarray,
        sample: Sample,
        targets: Targets,
        intrinsic_dim: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Placement]:
        rigidity = self._rigidity(targets, intrinsic_dim)
        refinement = Refinement.chosen(
            len(encoded),
            self.n_components,
            locality=self.locality,
            rigidity=rigidity,
            is_flat=self.unroll or min(intrinsic_dim + 1, targets.points.shape[1]) <= self.n_components,
            topology_weight=self.topology_weight,
        )
        start = encoded
        # Each direction off the manifold leaks some noise through the encoder, which the denoised rows are free of.
        if share := rigidity * max(1 - intrinsic_dim / targets.noisy.shape[1], 0):
            start = encoded + share * (self._encoded(encoder, targets.denoised) - encoded)
        z, width = refinement.refine(start, targets, rng, self.n_threads, self.verbose)
        return z, Placement.fit(sample.points, sample.rows, z, encoded, width, rng, self.n_threads)

    def _encoded(self, encoder: Network, points: np.ndarray) -> np.ndarray:
        return np.concatenate(
            in_threads(lambda part: encoder.core(points[part]), blocks(*points.shape), self.n_threads)
        )

    def _rigidity(self, targets: Targets, intrinsic_dim: int) -> float:
        """How far the data is a surface that this map can show as it is, from 0 to 1."""
        excess = intrinsic_dim - max(self.n_components, 2)
        if self.unroll:
            return 1.0 if excess <= 0 else 0.0
        if targets.noisy.shape[1] <= self.n_components <= PICTURE_COMPONENTS:
            return 1.0
        return targets.smoothness * float(np.interp(excess, [0, 3], [1, 0]))

    def _auto_neighbors(self, n_rows: int) -> int:
        if not self.refine:
            return 60
        if self.n_components > PICTURE_COMPONENTS:
            return _CLUSTER_NEIGHBORS
        return round(np.interp(n_rows, [20_000, 60_000], [60, 30]))  # a large map gains little from the farther half

    def _auto_steps(self, targets: Targets, intrinsic_dim: int) -> int:
        """Before refinement, the encoder has much to learn only where there is a surface or a loop."""
        if not self.refine:
            return min(1200 if intrinsic_dim <= 3 else 2000, 400 + len(targets.noisy) // 2)
        rough = _LOOP_STEPS if targets.loops else _ROUGH_STEPS
        return round(rough + self._rigidity(targets, intrinsic_dim) * (_SURFACE_STEPS - rough))


def _best_scale(z: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> float:
    """The factor that brings the distances of the map `z` closest to those of `points`."""
    starts, ends = rng.integers(len(points), size=(2, 20_000))
    ours, theirs = (np.sqrt(squares(p[starts] - p[ends])) for p in (z, points))
    return float(ours @ theirs / (ours @ ours)) if ours.any() and theirs.any() else 1.0
