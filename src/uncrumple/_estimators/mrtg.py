"""Wang and Zhou's model, as published."""

from collections.abc import Sequence
from copy import deepcopy
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from uncrumple._arrays.pca import Affine
from uncrumple._arrays.rows import dense
from uncrumple._data.options import DataOptions
from uncrumple._denoise.cylinders import PaperLayer
from uncrumple._estimators.mapper import Mapper
from uncrumple._estimators.options import (
    AUTO,
    BOOLEAN,
    COUNT,
    LIST,
    NOT_NEGATIVE,
    Allowed,
    whole,
)
from uncrumple._extras import require_torch
from uncrumple.nn._trained import Layers, Network, NetworkMap

if TYPE_CHECKING:
    import torch

TRAINING_ROWS = 100_000
REFERENCE_CELLS = 1 << 25


class MRTG(Mapper):
    """The autoencoder with manifold reconstruction and topological and geometric regularisation (Wang and Zhou 2025).

    The defaults are the paper's for the Swiss roll, under the scalings of its published runs. Each ablation of its
    section 5 is a setting: a weight of 0, or ``reconstruct_manifold=False``. Nothing in the loss asks the layer to
    denoise, and `denoise` often leaves points farther from their manifold: `ManifoldDenoiser` is for that job.

    Parameters
    ----------
    n_components : int, default=2
        Columns of the map.
    radii : sequence of three floats, default=(1.0, 0.01, 1.0)
        Starting (r0, r1, r2) of the reconstruction layer, for data scaled to [0, 1].
    smoothness : int, default=3
        The exponent k of the layer's weights.
    reconstruct_manifold : bool, default=True
        False leaves the layer out.
    decoder_weight : float, default=1.0
        The weight of the decoding error in equation 11.
    topology_weight : float, default=1.0
        The weight of the signature loss.
    geometry_weight : float, default=5.0
        The weight of the relaxed distortion.
    hidden_layers : "auto" or sequence of int, default="auto"
        The encoder's widths; the decoder mirrors them. "auto" is the paper's: 3-2-2, or 101-64-32-16-8-4-2.
    homology_dim : {0, 1, 2}, default=1
        The highest degree in the signature loss. Degree 2 needs the ``voids`` extra.
    epochs : int, default=100
        Passes over the rows, of which at most 100,000 are used.
    batch_size : int, default=128
        Rows in a step.
    learning_rate : float, default=0.001
        Adam's step size.
    records : "auto" or bool, default="auto"
        True gives each column of a table a fair weight, whatever its kind or unit, and False takes the numbers as they
        are. "auto" is as in `Uncrumple`, but takes a table of numbers alone as it is.
    device : str or torch.device, default="auto"
        Where to train; "auto" is the CPU.
    n_jobs : int or None, default=-1
        Threads for placing and denoising; -1 is every core.
    random_state : int, RandomState or None, default=None
        Seed for the weights and the batches.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Equal to ``transform(X)``.
    radii_ : ndarray of shape (3,)
        The learnt radii.
    history_ : dict of ndarray
        "step", and one entry for each loss term.
    encoder_ : torch.nn.Module
        From rows to the map, in float64.
    decoder_ : torch.nn.Module
        From the map to rows, in float64.

    See Also
    --------
    Uncrumple : The default map, which needs no tuning.

    References
    ----------
    Ren Wang and Pengcheng Zhou (2025), Latent Manifold Reconstruction and Representation with Topological and
    Geometrical Regularization.

    Examples
    --------
    >>> from uncrumple import MRTG, datasets
    >>> X = datasets.swiss_roll(200).points
    >>> MRTG(epochs=2, random_state=0).fit_transform(X).shape
    (200, 2)
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        **Mapper._allowed,
        "radii": LIST,
        "smoothness": COUNT,
        "reconstruct_manifold": BOOLEAN,
        "hidden_layers": AUTO | LIST,
        "homology_dim": whole(0, 2),
        "epochs": COUNT,
        "batch_size": whole(2, 4096),
        "learning_rate": Allowed("a number above 0", lambda rate: NOT_NEGATIVE.admits(rate) and rate > 0),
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
        records: bool | str = "auto",
        device: "str | torch.device" = "auto",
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
        self.records = records
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the networks and the radii together.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, in memory or on disk.
        y : None, default=None
            Ignored.

        Returns
        -------
        MRTG
            This estimator. A fit that fails leaves it as it was.
        """
        return self._fit_atomically(X)

    def _fit(self, X: Any, rng: np.random.Generator) -> None:
        require_torch("Fitting MRTG")
        from uncrumple._arrays.tensors import plain_torch, resolve_device
        from uncrumple.nn._paper_recipe import PaperRecipe

        data, _ = self._fit_data(X, DataOptions.of(self.get_params(), keeps_units=True, noise=0), deepcopy(rng))
        seed = int(rng.integers(2**62))
        rows = data.take(np.sort(rng.permutation(len(data))[:TRAINING_ROWS]))
        n_rows, n_columns = rows.shape
        low = float(rows.min())
        span = float(rows.max() - low) or 1.0
        with plain_torch():
            recipe = PaperRecipe(
                sizes=[n_columns, *self._hidden_sizes(n_columns), self.n_components],
                radii=self.radii,
                smoothness=self.smoothness,
                reconstruct_manifold=self.reconstruct_manifold,
                decoder_weight=self.decoder_weight,
                topology_weight=self.topology_weight,
                geometry_weight=self.geometry_weight,
                homology_dim=self.homology_dim,
                epochs=self.epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                device=resolve_device(self.device),
                verbose=self.verbose,
            )
            encoder, decoder, radii, self.history_ = recipe.train(rows, low, span, seed, rng)
        stored = rng.permutation(n_rows)[: max(self.batch_size, REFERENCE_CELLS // n_columns)]
        reference = dense(rows[np.sort(stored)]) if self.reconstruct_manifold else None
        self.manifold_ = PaperLayer(radii, self.smoothness, span, reference)
        self.map_ = NetworkMap(
            Network(Affine.of(low, 1 / span), Layers.of(encoder), Affine.of(0, span)),
            Network(Affine.of(0, 1 / span), Layers.of(decoder, ends_in_sigmoid=True), Affine.of(0, span, low)),
        )
        self.embedding_ = self._embedded(self.map_, data)

    def _describe(self) -> None:
        super()._describe()
        self.radii_ = self.manifold_.radii

    def _hidden_sizes(self, n_columns: int) -> list[int]:
        if isinstance(self.hidden_layers, str):
            halvings = [size for size in (256, 128, 64, 32, 16, 8, 4) if self.n_components < size < n_columns]
            return halvings or [self.n_components]
        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layers):
            raise ValueError(f"hidden_layers must be positive integers, not {self.hidden_layers!r}.")
        return list(self.hidden_layers)
