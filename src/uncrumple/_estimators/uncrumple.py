"""The default estimator."""

from collections.abc import Sequence
from dataclasses import asdict
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from torch import nn

from uncrumple._arrays.preprocessing import Preprocessing, checked_steps
from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import stacked, take_rows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._estimators.base import AUTO, COUNT, NOT_NEGATIVE, unless_auto
from uncrumple._estimators.mapper import Mapper, layer_sizes
from uncrumple._manifold.denoising import Manifold
from uncrumple._manifold.sampling import Prototypes, unusual_rows
from uncrumple._training.blueprint import Blueprint
from uncrumple._training.devices import resolve_device, serial_torch
from uncrumple._training.recipe import Recipe
from uncrumple.nn._networks import Affine, LinearPlusNetwork

SAMPLE_ROWS = 16_000
_UNUSUAL_SHARE = 0.05
_NOVELTY_PROTOTYPES, _SCORING_PROTOTYPES = 192, 1024
_MAX_COMPONENTS = 64


class Uncrumple(Mapper):
    """Map a noisy point cloud, keeping its neighbours, distances and loops.

    Parameters
    ----------
    n_components : int
        Columns of the map, up to 64.
    unroll : bool
        Keep distances along the manifold instead of straight through space.
    metric : {"euclidean", "cosine"}
        With "cosine", rows go onto the unit sphere, where `denoise`, `inverse_transform` and `noise_` then live.
    preprocess : sequence of {"impute", "log_normalize", "standardize"}, in that order, or None
        Steps that belong to the model and are saved with it. The map and `noise_` are in the processed units.
    locality : float in [0, 1]
        0 favours distances, 1 favours neighbourhoods.
    noise : "auto" or float
        Standard deviation of the noise on each column. 0 turns denoising off.
    intrinsic_dim : "auto" or int
    n_neighbors : "auto" or int
        Size of the neighbourhoods that the map keeps, among the training rows. "auto" is 60.
    homology_dim : {0, 1, 2}
        Highest degree in the topological term. Degree 2 needs the ``voids`` extra.
    topology_weight, geometry_weight, decoder_weight : float
        The signature loss, the relaxed distortion and the decoding error, as multiples of the built-in balance.
        0 keeps the term from shaping the map.
    max_steps, batch_size : "auto" or int
        "auto" is at most 2,000 steps (1,200 up to three intrinsic dimensions),
        each on 256 rows and a neighbour of each.
    device : str or torch.device
        Where to train; "auto" is CUDA if there is one. A fitted model lives on the CPU.
    n_jobs : int or None
        Threads; -1 is every core.
    random_state : int, RandomState or None
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Equal to ``transform(X)``, in the units of X.
    noise_ : float
    intrinsic_dim_ : int
    history_ : dict of ndarray
        "step", and one entry per loss term.
    encoder_, decoder_ : torch.nn.Module
        From processed rows to the map and back, in float64.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Mapper._parameter_constraints,
        "n_components": [Interval(Integral, 1, _MAX_COMPONENTS, closed="both")],
        "unroll": ["boolean"],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "preprocess": [None, str, "array-like"],
        "locality": [Interval(Real, 0, 1, closed="both")],
        "noise": [AUTO, NOT_NEGATIVE],
        "intrinsic_dim": [AUTO, COUNT],
        "n_neighbors": [AUTO, Interval(Integral, 1, 1000, closed="both")],
        "homology_dim": [Interval(Integral, 0, 2, closed="both")],
        "max_steps": [AUTO, COUNT],
        "batch_size": [AUTO, Interval(Integral, 2, 4096, closed="both")],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        unroll: bool = False,
        metric: str = "euclidean",
        preprocess: Sequence[str] | None = None,
        locality: float = 0.5,
        noise: float | str = "auto",
        intrinsic_dim: int | str = "auto",
        n_neighbors: int | str = "auto",
        homology_dim: int = 1,
        topology_weight: float = 1.0,
        geometry_weight: float = 1.0,
        decoder_weight: float = 1.0,
        max_steps: int | str = "auto",
        batch_size: int | str = "auto",
        device: str | torch.device = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.unroll = unroll
        self.metric = metric
        self.preprocess = preprocess
        self.locality = locality
        self.noise = noise
        self.intrinsic_dim = intrinsic_dim
        self.n_neighbors = n_neighbors
        self.homology_dim = homology_dim
        self.topology_weight = topology_weight
        self.geometry_weight = geometry_weight
        self.decoder_weight = decoder_weight
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the manifold under X (n_samples, n_features) and learn its map."""
        return self._fit_atomically(X)

    def _fit(self, source: Any, rng: np.random.Generator) -> None:
        device, n_threads = resolve_device(self.device), thread_count(self.n_jobs)
        with serial_blas(), serial_torch():
            sample = self._training_sample(source, rng)
            pca, points, remainder = sample.pca, sample.points, sample.remainder
            if len(points) < 2:
                raise ValueError(f"A map needs at least 2 different rows; X has 1 (n_samples={source.shape[0]}).")
            noise, dim = unless_auto(self.noise), unless_auto(self.intrinsic_dim)
            manifold = Manifold.fit(sample, rng, noise=noise, dim=dim, n_threads=n_threads)
            plan = Blueprint.draw(
                points,
                manifold.project(points, remainder, n_threads),
                is_smooth=manifold.is_smooth,
                unroll=self.unroll,
                n_neighbors=unless_auto(self.n_neighbors) or 60,
                find_loops=self.homology_dim > 0 and self.topology_weight > 0,
                n_threads=n_threads,
            )
            trained = self._recipe(len(points), manifold.dim, device).train(plan, rng)
            self._prototypes = Prototypes.fit(points, remainder, _SCORING_PROTOTYPES, rng)

        self._keep_manifold(manifold)
        self.history_, size = trained.history, trained.scale * pca.scale
        self._keep_networks(
            [Affine(pca.centre, pca.axes / pca.scale), trained.encoder, Affine(trained.centre, size)],
            [
                Affine(0.0, 1 / size, trained.centre),
                trained.decoder,
                Affine(0.0, pca.scale * pca.axes.T, pca.centre),
            ],
        )
        self._embed(source)

    def score_samples(self, X: Any) -> Any:
        """How like the training data each row of X (n_samples, n_features) is; higher is more like it.

        The score (n_samples,) is minus the distance to the nearest prototype, a mean of a few training rows.
        """
        return self._each_block(self._source(X), Uncrumple._likeness)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.preprocess, list | tuple | str) and "impute" in self.preprocess
        return tags

    def _training_sample(self, source: Any, rng: np.random.Generator) -> Sample:
        """Fit the preprocessing, and return every row or, of many, a uniform sample and the rows that it misses."""
        n_rows = source.shape[0]
        chosen = sample_rows(n_rows, SAMPLE_ROWS, rng)
        raw = take_rows(source, chosen)
        self._preprocessing = Preprocessing.fit(
            raw, checked_steps(self.preprocess), unit_length=self.metric == "cosine"
        )
        rows = self._preprocessing(raw)
        sample = Sample.of(rows, rng, chosen)
        if n_rows <= SAMPLE_ROWS:
            return sample
        prototypes = Prototypes.fit(sample.points, sample.remainder, _NOVELTY_PROTOTYPES, rng)
        novelty = np.asarray(self._each_block(source, lambda _, block: prototypes.novelty(sample.pca, block)))
        rare = unusual_rows(novelty, chosen, int(_UNUSUAL_SHARE * SAMPLE_ROWS), rng)
        if len(rare):
            rows = stacked([rows, self._preprocessing(take_rows(source, rare))])
        return Sample.of(rows, rng, np.concatenate([chosen, rare]))

    def _recipe(self, n_rows: int, intrinsic_dim: int, device: torch.device) -> Recipe:
        return Recipe(
            n_components=self.n_components,
            intrinsic_dim=intrinsic_dim,
            n_steps=unless_auto(self.max_steps) or min(1200 if intrinsic_dim <= 3 else 2000, 400 + n_rows // 2),
            batch_size=unless_auto(self.batch_size) or 256,
            locality=self.locality,
            unroll=self.unroll,
            homology_dim=self.homology_dim,
            topology_weight=self.topology_weight,
            geometry_weight=self.geometry_weight,
            decoder_weight=self.decoder_weight,
            device=device,
            n_threads=thread_count(self.n_jobs),
            verbose=self.verbose,
        )

    def _keep_manifold(self, manifold: Manifold) -> None:
        self._manifold, self.noise_, self.intrinsic_dim_ = manifold, manifold.noise * manifold.pca.scale, manifold.dim

    def _denoise(self, rows: Matrix) -> np.ndarray:
        return self._preprocessing.undo(self._manifold.denoise(rows))

    def _likeness(self, rows: Matrix) -> np.ndarray:
        return -self._manifold.pca.scale * self._prototypes.distances(self._manifold.pca, rows)[0]

    def _blank_networks(self, state: dict[str, Any]) -> tuple[nn.Module, nn.Module]:
        encoder, decoder = (
            LinearPlusNetwork(layer_sizes(state[name]), torch.Generator()) for name in ("encoder", "decoder")
        )
        return encoder, decoder

    def _state(self) -> dict[str, Any]:
        parts = {"preprocessing": asdict(self._preprocessing), "prototypes": asdict(self._prototypes)}
        return super()._state() | parts | {"manifold": self._manifold.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._preprocessing, self._prototypes = (
            Preprocessing(**state["preprocessing"]),
            Prototypes(**state["prototypes"]),
        )
        self._keep_manifold(Manifold.from_state(state["manifold"]))
