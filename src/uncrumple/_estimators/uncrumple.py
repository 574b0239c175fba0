"""The default estimator."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from uncrumple._arrays.preprocessing import Preprocessing, checked_steps
from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import take_rows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._estimators.base import AUTO, COUNT, NOT_NEGATIVE, unless_auto
from uncrumple._estimators.fitted_map import MapRecipe
from uncrumple._estimators.label_transfer import LabelTransfer
from uncrumple._estimators.mapper import Mapper
from uncrumple._estimators.training_rows import first_rows, with_refined_rows, with_unusual_rows
from uncrumple._manifold.denoising import NOISE_MODELS, Manifold
from uncrumple._manifold.sampling import Prototypes
from uncrumple._progress import announce

if TYPE_CHECKING:
    import torch

_SCORING_PROTOTYPES = 1024
_MAX_COMPONENTS = 64


class Uncrumple(Mapper):
    """Map a noisy point cloud, keeping its neighbours, distances and loops.

    Parameters
    ----------
    n_components : int
        Columns of the map, up to 64.
    refine : bool
        After the autoencoder, refine every row's place (up to 200,000 rows), and place other rows by their nearest
        training rows, whose principal coordinates the model then holds. False gives the encoder's map alone: less
        detail, a small model with no training rows in it, and the fastest `transform`.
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
        Size of the neighbourhoods that the map keeps, among the training rows. "auto" is 60, falling to 30 on
        large data, and 15 for more than three components.
    homology_dim : {0, 1, 2}
        Highest degree in the topological term. Degree 2 needs the ``voids`` extra.
    topology_weight, geometry_weight, decoder_weight : float
        The signature loss, the relaxed distortion and the decoding error, as multiples of the built-in balance.
        0 keeps the term from shaping the map.
    max_steps, batch_size : "auto" or int
        The autoencoder's steps, and the rows in each. "auto" is 60 to 500 steps (up to 2,000 with
        ``refine=False``), each on 256 rows and a neighbour of each.
    device : str or torch.device
        Where to train the autoencoder; "auto" is the CPU. A fitted model lives on the CPU.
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
        "refine": ["boolean"],
        "unroll": ["boolean"],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "preprocess": [None, str, "array-like"],
        "locality": [Interval(Real, 0, 1, closed="both")],
        "noise": [AUTO, NOT_NEGATIVE],
        "noise_model": [StrOptions(set(NOISE_MODELS))],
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
        refine: bool = True,
        unroll: bool = False,
        metric: str = "euclidean",
        preprocess: Sequence[str] | None = None,
        locality: float = 0.5,
        noise: float | str = "auto",
        noise_model: str = "auto",
        intrinsic_dim: int | str = "auto",
        n_neighbors: int | str = "auto",
        homology_dim: int = 1,
        topology_weight: float = 1.0,
        geometry_weight: float = 1.0,
        decoder_weight: float = 1.0,
        max_steps: int | str = "auto",
        batch_size: int | str = "auto",
        device: "str | torch.device" = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.refine = refine
        self.unroll = unroll
        self.metric = metric
        self.preprocess = preprocess
        self.locality = locality
        self.noise = noise
        self.noise_model = noise_model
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
        n_threads = thread_count(self.n_jobs)
        with serial_blas():
            announce("Finding the manifold", shown=self.verbose)
            sample = self._training_sample(source, rng)
            manifold = Manifold.fit(
                sample,
                rng,
                noise=unless_auto(self.noise),
                dim=unless_auto(self.intrinsic_dim),
                noise_model=self.noise_model,
                n_threads=n_threads,
            )
            self._keep_manifold(manifold)
            self._prototypes = Prototypes.fit(sample.points, sample.remainder, _SCORING_PROTOTYPES, rng)
            if self.refine:
                sample = with_refined_rows(source, self._preprocessing, sample, rng)
            fitted, history = self._recipe().fit(sample, manifold, rng)
        self._keep_map(fitted, history, source)

    def transfer_labels(self, X: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        """Label each row of X by a vote of its nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        labels : array-like of shape (n_training_samples,)
            One for each row that `fit` was given. Rows labelled None or NaN do not vote.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        confidence : ndarray of shape (n_samples,)
            From 0 to 1. It is low for a row between groups, and for a row unlike any training row.
        """
        source = self._source(X)
        transfer = LabelTransfer(self._map, self._manifold.pca, self._prototypes, self.embedding_, labels)
        return transfer.decoded(np.asarray(self._each_block(source, lambda _, rows: transfer.votes(rows), 2)))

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
        chosen = first_rows(source.shape[0], rng)
        raw = take_rows(source, chosen)
        steps = checked_steps(self.preprocess)
        process = self._preprocessing = Preprocessing.fit(raw, steps, unit_length=self.metric == "cosine")
        sample = with_unusual_rows(source, process, chosen, process(raw), rng, thread_count(self.n_jobs))
        if len(sample.points) < 2:
            raise ValueError(f"A map needs at least 2 different rows; X has 1 (n_samples={source.shape[0]}).")
        return sample

    def _recipe(self) -> MapRecipe:
        return MapRecipe(
            n_components=self.n_components,
            refine=self.refine,
            unroll=self.unroll,
            locality=self.locality,
            n_neighbors=unless_auto(self.n_neighbors),
            homology_dim=self.homology_dim,
            topology_weight=self.topology_weight,
            geometry_weight=self.geometry_weight,
            decoder_weight=self.decoder_weight,
            max_steps=unless_auto(self.max_steps),
            batch_size=unless_auto(self.batch_size),
            device=self.device,
            n_threads=thread_count(self.n_jobs),
            verbose=self.verbose,
        )

    def _keep_manifold(self, manifold: Manifold) -> None:
        self._manifold = manifold
        vars(self).update(manifold.fitted_attributes())

    def _denoise(self, rows: Matrix) -> np.ndarray:
        return self._preprocessing.undo(self._manifold.denoise(rows))

    def _likeness(self, rows: Matrix) -> np.ndarray:
        return -self._manifold.pca.scale * self._prototypes.distances(self._manifold.pca, rows)[0]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "preprocessing": self._preprocessing.state(),
            "prototypes": self._prototypes.state(),
            "manifold": self._manifold.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._preprocessing = Preprocessing.from_state(state["preprocessing"])
        self._prototypes = Prototypes.from_state(state["prototypes"])
        self._keep_manifold(Manifold.from_state(state["manifold"]))
