"""Uncrumple's encoder and decoder, and their training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uncrumple._neighbors.index import ExactIndex
from uncrumple.nn._batches import TrainingTargets, draw_batches, prepared_ahead
from uncrumple.nn._loop import Adam, Term, ramp, train
from uncrumple.nn._map_objective import Balance, MapObjective, decoding_error
from uncrumple.nn._networks import LinearPlusNetwork

_ENCODER_LAYERS = (128, 128, 64)
_DECODER_LAYERS = (128, 128)
_DECODER_GAIN = 10.0
_DECODER_BLUR = 0.04  # in map radii, so that places between the training rows decode too
_DECODER_BATCH = 256
_SOLVED_ROWS = 4096  # 32 for each weight that an output has in the decoder's last layer
_LEARNING_RATE = 8e-3
_MEMORISED_ROWS = 1200  # about what the encoder can learn by heart, as measured on held-out digits
_MAX_JITTER = 0.75  # of the distance to a close neighbour; more would blur groups together


@dataclass(frozen=True)
class TrainingOptions:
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


class Autoencoder:
    """Two float32 networks that begin as the linear maps between the rows and their leading axes."""

    def __init__(self, targets: TrainingTargets, options: TrainingOptions, rng: np.random.Generator) -> None:
        self._targets = targets
        self._options = options
        self._rng = rng
        self._noisy = self._tensor(targets.noisy)
        self._start = targets.linear_map(options.n_components)
        n = len(targets.noisy)
        self._spacing = float(
            np.median(ExactIndex(targets.noisy[:: 1 + n // 2000]).own_neighbors(min(5, n - 1))[0][:, -1])
        )

        generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
        gain = float(np.clip(4 / (self._spacing + 1e-9), 4, 16))  # finely sampled data needs finer features
        forward = _ridge(targets.noisy, self._start)
        backward = _ridge(self._start, targets.noisy)
        self.encoder = LinearPlusNetwork.starting_as(forward, _ENCODER_LAYERS, gain, generator).to(options.device)
        self.decoder = LinearPlusNetwork.starting_as(backward, _DECODER_LAYERS, _DECODER_GAIN, generator)
        self.decoder.to(options.device)
        self._optimisers = [Adam(network, decay=0.99) for network in (self.encoder, self.decoder)]

    def train(self) -> dict[str, np.ndarray]:
        """Train both networks together, and return the history of the loss terms."""
        targets = self._targets
        options = self._options
        n, width = targets.noisy.shape
        objective = MapObjective(
            self.encoder,
            self.decoder,
            self._noisy,
            self._tensor(self._start) if options.unroll else None,
            Balance(targets, options.locality, options.n_steps, self._rng.spawn(1)[0]),
            targets,
            options.homology_dim,
            options.topology_weight,
            options.geometry_weight,
            options.decoder_weight,
        )
        # A network memorises few rows in many dimensions. Jitter, mostly off the manifold, makes it generalise.
        # The need fades faster than the rows grow, hence the power above 1.
        jitter = min(_MAX_JITTER, (_MEMORISED_ROWS / n) ** 1.5) * max(0.0, 1 - options.intrinsic_dim / width)
        batches = draw_batches(
            targets,
            n_steps=options.n_steps,
            size=options.batch_size,
            n_tangents=min(options.intrinsic_dim, options.n_components, width, 3),
            jitter=self._spacing * jitter,
            rng=self._rng.spawn(1)[0],
        )
        batches = prepared_ahead(batches) if options.n_threads > 1 else batches
        history = train(objective, batches, self._optimisers, ramp(options.n_steps, _LEARNING_RATE), options.verbose)
        history["neighbours"] += targets.affinities.divergence_offset()
        return history

    def fit_decoder(self, z: np.ndarray, n_steps: int) -> None:
        """The decoder has been chasing a moving map. Let it catch up with the final one, `z` (n, d)."""
        places = self._tensor(z)

        def blurred(rows: np.ndarray) -> Tensor:
            return places[rows] + self._tensor(self._rng.normal(0, _DECODER_BLUR, (len(rows), z.shape[1])))

        def objective(rows: np.ndarray) -> dict[str, Term]:
            return {"decoding": Term(decoding_error(self.decoder, blurred(rows), self._noisy[rows]), 1)}

        batches = self._rng.integers(len(z), size=(n_steps, _DECODER_BATCH))
        train(objective, batches, self._optimisers[1:], ramp(n_steps, _LEARNING_RATE), False)
        rows = self._rng.integers(len(z), size=_SOLVED_ROWS)
        self.decoder.solve_last_layer(blurred(rows), self._noisy[rows])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._options.device)


def _ridge(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.linalg.solve(inputs.T @ inputs + 1e-5 * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ outputs)
