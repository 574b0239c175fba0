"""Training Wang and Zhou's model, as published."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.rows import Matrix, dense
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss
from uncrumple.nn._distortion import fused_distortion
from uncrumple.nn._loop import Adam, Term, train
from uncrumple.nn._networks import gelu_network
from uncrumple.nn._reconstruction import fused_reconstruction
from uncrumple.nn._signature import fused_signature

FUSED_COLUMNS = 16  # above this, torch's matrix products beat the loops of the layer's and the distortion's kernels


@dataclass(frozen=True)
class PaperRecipe:
    sizes: list[int]  # the encoder's widths, from its input to its output
    radii: Sequence[float]
    smoothness: int
    reconstruct_manifold: bool
    decoder_weight: float
    topology_weight: float
    geometry_weight: float
    homology_dim: int
    epochs: int
    batch_size: int
    learning_rate: float
    device: torch.device
    verbose: bool

    def train(
        self, rows: Matrix, low: float, span: float, seed: int, rng: np.random.Generator
    ) -> tuple[nn.Module, nn.Module, np.ndarray, dict[str, np.ndarray]]:
        """The encoder, the decoder, the learnt radii and the history, for ``(rows - low) / span``."""
        n_rows = rows.shape[0]
        generator = torch.Generator().manual_seed(seed)
        encoder = gelu_network(self.sizes, generator)
        decoder = gelu_network(self.sizes[::-1], generator, ends_in_sigmoid=True)
        layer = ManifoldReconstruction(self.radii, smoothness=self.smoothness).float()
        reconstruct, signature, distortion = self._parts(layer, encoder)

        def objective(x: Tensor) -> dict[str, Term]:
            manifold = reconstruct(x) if self.reconstruct_manifold else x
            z = encoder(manifold)
            terms = {"decoding": Term(nn.functional.mse_loss(decoder(z), x), self.decoder_weight)}
            if self.topology_weight:
                terms["topology"] = Term(signature(manifold, z), self.topology_weight)
            if self.geometry_weight:
                terms["geometry"] = Term(distortion(encoder, manifold, generator=generator), self.geometry_weight)
            return terms

        def batches() -> Iterator[Tensor]:
            for _ in range(self.epochs):
                for chosen in np.split(rng.permutation(n_rows), range(self.batch_size, n_rows, self.batch_size)):
                    yield torch.from_numpy((dense(rows[chosen]) - low) / span).to(self.device, torch.float32)

        rates = np.full(self.epochs * -(-n_rows // self.batch_size), self.learning_rate)
        optimiser = Adam(nn.ModuleList([layer, encoder, decoder]).to(self.device))
        history = train(objective, batches(), [optimiser], rates, self.verbose)
        return encoder, decoder, layer.radii.detach().cpu().numpy().astype(np.float64), history

    def _parts(self, layer: ManifoldReconstruction, encoder: nn.Sequential) -> tuple[Callable[..., Tensor], ...]:
        """The layer and the two regularisers. Kernels stand in where they apply: small steps are mostly overhead."""
        on_cpu = self.device.type == "cpu"
        narrow = on_cpu and self.sizes[0] <= FUSED_COLUMNS
        signature = SignatureLoss(self.homology_dim, normalize=True, squared=False, lifetimes=True)
        return (
            partial(fused_reconstruction, layer) if narrow else layer,
            fused_signature if on_cpu and self.homology_dim == 1 else signature,
            fused_distortion if narrow and len(encoder) == 3 else RelaxedDistortion(bare_ratio=True, mixup=True),
        )
