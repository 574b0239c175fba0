"""Uncrumple's recipe: from a blueprint to a trained encoder and decoder."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.rows import squares
from uncrumple._graph.neighbors import nearest
from uncrumple._training.balance import Balance
from uncrumple._training.batches import draw_batches, prepared_ahead
from uncrumple._training.blueprint import Blueprint
from uncrumple._training.loop import Adam, Term, ramp, train
from uncrumple._training.map_objective import MapObjective, decoding_error
from uncrumple.nn._networks import LinearPlusNetwork

_ENCODER_LAYERS, _DECODER_LAYERS = (128, 128, 64), (128, 128)
_DECODER_GAIN = 10.0
_DECODER_BLUR = 0.04  # in map radii
_LEARNING_RATE = 8e-3


@dataclass(frozen=True)
class Trained:
    encoder: nn.Module
    decoder: nn.Module
    history: dict[str, np.ndarray]
    centre: np.ndarray  # of the encoder's output
    scale: float  # from the encoder's output to the frame's units


@dataclass(frozen=True)
class Recipe:
    n_components: int
    intrinsic_dim: int
    n_steps: int
    batch_size: int
    locality: float
    unroll: bool
    homology_dim: int
    topology_weight: float
    geometry_weight: float
    decoder_weight: float
    device: torch.device
    n_threads: int
    verbose: bool

    def train(self, plan: Blueprint, rng: np.random.Generator) -> Trained:
        (n, width), start, noisy = plan.noisy.shape, plan.start(self.n_components), self._tensor(plan.noisy)
        spacing = float(np.median(nearest(plan.noisy[:: 1 + n // 2000], min(5, n - 1))[0][:, -1]))
        encoder, decoder = self._networks(plan.noisy, start, spacing, rng)
        optimisers = [Adam(network, decay=0.99) for network in (encoder, decoder)]
        objective = MapObjective(
            encoder,
            decoder,
            noisy,
            self._tensor(plan.targets),
            self._tensor(start) if self.unroll else None,
            Balance(plan, self.locality, self.n_steps, rng.spawn(1)[0]),
            plan.is_smooth,
            self.homology_dim,
            self.topology_weight,
            self.geometry_weight,
            self.decoder_weight,
        )
        # A network memorises few rows in many dimensions. Shaking them, mostly off the manifold, makes it generalise.
        jitter = spacing * min(0.75, (1200 / n) ** 1.5) * max(0.0, 1 - self.intrinsic_dim / width)
        n_tangents = min(self.intrinsic_dim, self.n_components, width, 3)
        batches = draw_batches(
            plan, n_steps=self.n_steps, size=self.batch_size, n_tangents=n_tangents, jitter=jitter, rng=rng.spawn(1)[0]
        )
        batches = prepared_ahead(batches) if self.n_threads > 1 else batches
        history = train(objective, batches, optimisers, ramp(self.n_steps, _LEARNING_RATE), self.verbose)
        history["neighbours"] += plan.divergence_offset()

        with torch.no_grad():
            z = encoder(noisy)
        self._settle(decoder, optimisers[1], z, noisy, rng)
        layout = z.cpu().numpy().astype(np.float64)
        return Trained(encoder, decoder, history, layout.mean(0), _best_scale(layout, plan.judged, rng))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def _networks(
        self, points: np.ndarray, start: np.ndarray, spacing: float, rng: np.random.Generator
    ) -> tuple[nn.Module, nn.Module]:
        """Networks that begin as the linear maps between `points` and `start`."""
        generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
        gain = float(np.clip(4 / (spacing + 1e-9), 4, 16))  # finely sampled data needs finer features
        encoder = LinearPlusNetwork.starting_as(_ridge(points, start), _ENCODER_LAYERS, gain, generator)
        decoder = LinearPlusNetwork.starting_as(_ridge(start, points), _DECODER_LAYERS, _DECODER_GAIN, generator)
        return encoder.to(self.device), decoder.to(self.device)

    def _settle(self, decoder: nn.Module, optimiser: Adam, z: Tensor, points: Tensor, rng: np.random.Generator) -> None:
        """The decoder has been chasing a moving map. Let it catch up with the final one."""

        def objective(rows: np.ndarray) -> dict[str, Term]:
            blurred = z[rows] + self._tensor(rng.normal(0, _DECODER_BLUR, (len(rows), z.shape[1])))
            return {"decoding": Term(decoding_error(decoder, blurred, points[rows]), 1)}

        n_steps = 1 + self.n_steps // 4
        train(objective, rng.integers(len(z), size=(n_steps, 256)), [optimiser], ramp(n_steps, _LEARNING_RATE), False)


def _ridge(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.linalg.solve(inputs.T @ inputs + 1e-5 * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ outputs)


def _best_scale(layout: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> float:
    """The factor that brings the layout's distances closest to those of `points`."""
    starts, ends = rng.integers(len(points), size=(2, 20_000))
    ours, theirs = (np.sqrt(squares(p[starts] - p[ends])) for p in (layout, points))
    return float(ours @ theirs / (ours @ ours)) if ours.any() and theirs.any() else 1.0
