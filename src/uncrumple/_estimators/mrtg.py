"""Wang and Zhou's model, as published."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils._param_validation import Interval
from torch import Tensor, nn

from uncrumple._arrays.rows import Matrix, blocks, dense
from uncrumple._arrays.sources import take_rows
from uncrumple._estimators.base import AUTO, COUNT
from uncrumple._estimators.mapper import Mapper, layer_sizes
from uncrumple._training.devices import resolve_device, serial_torch
from uncrumple._training.loop import Adam, Term, train
from uncrumple.nn import ManifoldReconstruction, RelaxedDistortion, SignatureLoss
from uncrumple.nn._distortion import fused_distortion
from uncrumple.nn._networks import Affine, dense_layers
from uncrumple.nn._reconstruction import fused_reconstruction
from uncrumple.nn._signature import fused_signature

TRAINING_ROWS = 100_000
REFERENCE_CELLS = 1 << 25
FUSED_COLUMNS = 16  # above this, torch's matrix products beat the loops of the layer's and the distortion's kernels


class MRTG(Mapper):
    """The autoencoder with manifold reconstruction and topological and geometric regularisation (Wang and Zhou 2025).

    The defaults are the paper's for the Swiss roll, under the scalings of its published runs. Each ablation of its
    section 5 is a setting: a weight of 0, or ``reconstruct_manifold=False``. Nothing in the loss asks the layer to
    denoise, and `denoise` often leaves points farther from their manifold: `ManifoldDenoiser` is for that job.

    Parameters
    ----------
    n_components : int
    radii : three floats
        Starting (r0, r1, r2) of the reconstruction layer, for data scaled to [0, 1].
    smoothness : int
        The exponent k of the layer's weights.
    reconstruct_manifold : bool
    decoder_weight, topology_weight, geometry_weight : float
        The three weights of equation 11.
    hidden_layers : "auto" or sequence of int
        The encoder's widths; the decoder mirrors them. "auto" is the paper's: 3-2-2, or 101-64-32-16-8-4-2.
    homology_dim : {0, 1, 2}
    epochs, batch_size : int
    learning_rate : float
    device, n_jobs, random_state, verbose
        As in `Uncrumple`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    radii_ : ndarray of shape (3,)
        The learnt radii.
    history_ : dict of ndarray
    encoder_, decoder_ : torch.nn.Module
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Mapper._parameter_constraints,
        "radii": ["array-like"],
        "smoothness": [COUNT],
        "reconstruct_manifold": ["boolean"],
        "hidden_layers": [AUTO, "array-like"],
        "homology_dim": [Interval(Integral, 0, 2, closed="both")],
        "epochs": [COUNT],
        "batch_size": [Interval(Integral, 2, 4096, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        radii: Sequence[float] = (1.0, 0.01, 1.0),
        smoothness: int = 3,
        reconstruct_manifold: bool = True,
        decoder_weight: float = 1.0,
        topology_weight: float = 1.0,
        geometry_weight: float = 5.0,
        hidden_layers: Sequence[int] | str = "auto",
        homology_dim: int = 1,
        epochs: int = 100,
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        device: str | torch.device = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.radii = radii
        self.smoothness = smoothness
        self.reconstruct_manifold = reconstruct_manifold
        self.decoder_weight = decoder_weight
        self.topology_weight = topology_weight
        self.geometry_weight = geometry_weight
        self.hidden_layers = hidden_layers
        self.homology_dim = homology_dim
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the networks and the radii together on X (n_samples, n_features)."""
        return self._fit_atomically(X)

    def _fit(self, source: Any, rng: np.random.Generator) -> None:
        device, generator = resolve_device(self.device), torch.Generator().manual_seed(int(rng.integers(2**62)))
        rows = self._preprocessing(take_rows(source, np.sort(rng.permutation(source.shape[0])[:TRAINING_ROWS])))
        n_rows, n_columns = rows.shape
        low, span = float(rows.min()), float(rows.max() - rows.min()) or 1.0
        encoder, decoder = _networks([n_columns, *self._hidden_sizes(n_columns), self.n_components], generator)
        layer = ManifoldReconstruction(self.radii, smoothness=self.smoothness).float()
        reconstruct, signature, distortion = self._parts(layer, encoder, device)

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
                    yield torch.from_numpy((dense(rows[chosen]) - low) / span).to(device, torch.float32)

        rates = np.full(self.epochs * -(-n_rows // self.batch_size), self.learning_rate)
        with serial_torch():
            optimiser = Adam(nn.ModuleList([layer, encoder, decoder]).to(device))
            self.history_ = train(objective, batches(), [optimiser], rates, self.verbose)
        self.radii_ = layer.radii.detach().cpu().numpy().astype(np.float64)
        stored = rng.permutation(n_rows)[: max(self.batch_size, REFERENCE_CELLS // n_columns)]
        self._reference = dense(rows[np.sort(stored)]) if self.reconstruct_manifold else None
        self._span, self._smoothness = span, self.smoothness
        self._keep_networks(
            [Affine(low, 1 / span), encoder, Affine(0.0, span)],
            [Affine(0.0, 1 / span), decoder, Affine(0.0, span, low)],
        )
        self._embed(source)

    def _parts(
        self, layer: ManifoldReconstruction, encoder: nn.Sequential, device: torch.device
    ) -> tuple[Callable[..., Tensor], ...]:
        """The layer and the two regularisers. Kernels stand in where they apply: small steps are mostly overhead."""
        on_cpu = device.type == "cpu"
        narrow = on_cpu and self.n_features_in_ <= FUSED_COLUMNS
        signature = SignatureLoss(self.homology_dim, normalize=True, squared=False, lifetimes=True)
        return (
            partial(fused_reconstruction, layer) if narrow else layer,
            fused_signature if on_cpu and self.homology_dim == 1 else signature,
            fused_distortion if narrow and len(encoder) == 3 else RelaxedDistortion(bare_ratio=True, mixup=True),
        )

    def _hidden_sizes(self, n_columns: int) -> list[int]:
        if isinstance(self.hidden_layers, str):
            halvings = [size for size in (256, 128, 64, 32, 16, 8, 4) if self.n_components < size < n_columns]
            return halvings or [self.n_components]
        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layers):
            raise ValueError(f"hidden_layers must be positive integers, not {self.hidden_layers!r}.")
        return list(self.hidden_layers)

    def _denoise(self, rows: Matrix) -> np.ndarray:
        if self._reference is None:
            return dense(rows)
        layer = ManifoldReconstruction(smoothness=self._smoothness)
        layer.log_radii.data = torch.from_numpy(np.log(self.radii_ * self._span))
        points, reference = torch.tensor(dense(rows)), torch.tensor(self._reference)
        with torch.no_grad():
            return torch.cat([layer(points[part], reference) for part in blocks(len(points), len(reference))]).numpy()

    def _blank_networks(self, state: dict[str, Any]) -> tuple[nn.Module, nn.Module]:
        return _networks(layer_sizes(state["encoder"]), torch.Generator())

    def _state(self) -> dict[str, Any]:
        layer = {"radii": self.radii_, "smoothness": self._smoothness, "span": self._span, "reference": self._reference}
        return super()._state() | {"layer": layer}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        layer = state["layer"]
        self.radii_, self._smoothness = layer["radii"], layer["smoothness"]
        self._span, self._reference = layer["span"], layer["reference"]


def _networks(sizes: list[int], generator: torch.Generator) -> tuple[nn.Sequential, nn.Sequential]:
    bends = [nn.GELU() for _ in sizes[2:]]
    return dense_layers(sizes, bends, generator), dense_layers(sizes[::-1], [*bends, nn.Sigmoid()], generator)
