"""The default estimator."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from uncrumple._arrays.preprocessing import checked_steps
from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._denoise.denoising import NOISE_MODELS, Manifold
from uncrumple._estimators.base import AUTO, COUNT, NOT_NEGATIVE, unless_auto
from uncrumple._estimators.context_mapper import ContextMapper
from uncrumple._estimators.fitted_map import MapRecipe
from uncrumple._estimators.label_transfer import LabelTransfer
from uncrumple._graph.prototypes import Prototypes
from uncrumple._prepare.preparation import Preparation, PreparationRecipe
from uncrumple._prepare.prepared import PreparedRows
from uncrumple._prepare.stages import Grouping
from uncrumple._prepare.training_rows import with_refined_rows
from uncrumple._progress import announce
from uncrumple._store.old_denoising import restored_manifold
from uncrumple._store.old_preparation import restored_preparation

if TYPE_CHECKING:
    import torch

_SCORING_PROTOTYPES = 1024
_MAX_COMPONENTS = 64


class Uncrumple(ContextMapper):
    """Map a noisy point cloud, keeping its neighbours, distances and loops.

    Parameters
    ----------
    n_components : int, default=2
        Columns of the map, up to 64.
    refine : bool, default=True
        After the autoencoder, refine every row's place (up to 200,000 rows), and place other rows by their nearest
        training rows, whose principal coordinates the model then holds. False gives the encoder's map alone: less
        detail, a small model with no training rows in it, and the fastest `transform`.
    unroll : bool, default=False
        Keep distances along the manifold instead of straight through space.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", rows go onto the unit sphere, where `denoise`, `inverse_transform` and `noise_` then live.
    preprocess : sequence of {"impute", "log_normalize", "arcsinh", "standardize"}, in that order, default=None
        Steps that belong to the model and are saved with it. The map and `noise_` are in the processed units.
    periodic : float or dict, default=None
        The period of every column, such as 360, or a dict from a column's name or position to its period.
    sequential : bool, default=False
        The rows are in time order, and are smoothed over a width that the data chooses.
    supervision : float in [0, 1], default=0.0
        How much `y` shapes the distances. At 0 it is ignored; at 0.5 it weighs as much as X.
    locality : float in [0, 1], default=0.5
        0 favours distances, 1 favours neighbourhoods.
    noise : "auto" or float, default="auto"
        Standard deviation of the noise on each column. 0 turns denoising off.
    noise_model : {"auto", "isotropic", "correlated", "counts"}, default="auto"
        "auto" chooses between the next two. "counts" maps raw counts on a variance-stabilised scale, and `denoise`
        gives their rates.
    intrinsic_dim : "auto" or int, default="auto"
        Dimension of the manifold.
    n_neighbors : "auto" or int, default="auto"
        Size of the neighbourhoods that the map keeps, among the training rows. "auto" is 60, falling to 30 on
        large data, and 15 for more than three components.
    homology_dim : {0, 1, 2}, default=1
        Highest degree in the topological term. Degree 2 needs the ``voids`` extra.
    topology_weight, geometry_weight, decoder_weight : float, default=1.0
        The signature loss, the relaxed distortion and the decoding error, as multiples of the built-in balance.
        0 keeps the term from shaping the map.
    max_steps, batch_size : "auto" or int, default="auto"
        The autoencoder's steps, and the rows in each. "auto" is 40 to 400 steps (up to 2,000 with
        ``refine=False``), each on 256 rows and a neighbour of each.
    device : str or torch.device, default="auto"
        Where to train the autoencoder; "auto" is the CPU. A fitted model lives on the CPU.
    n_jobs : int or None, default=-1
        Threads; -1 is every core.
    random_state : int, RandomState or None, default=None
        An int makes the fit repeat.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Equal to ``transform(X)``, in the units of ``prepare(X)``.
    noise_ : float
    noise_model_ : str
    intrinsic_dim_ : int
        The values in use, for the prepared rows.
    time_width_ : float or None
        With `sequential`, the standard deviation of the smoothing, in rows. 0 is no smoothing.
    n_sequences_ : int or None
        With `sequential`, how many sequences the fit had.
    batches_ : ndarray of str or None
        The names of the batches that the fit had. If not None, every method that takes rows needs `batch`.
    column_means_, column_importances_ : ndarray of shape (n_features,)
        Each raw column's mean, and its share of the signal: what stands in for a gene that a query lacks, and
        whether it may. None in a model saved by release 0.1.
    history_ : dict of ndarray
        "step", and one entry per loss term.
    encoder_, decoder_ : torch.nn.Module
        From prepared rows to the map and back, in float64.

    References
    ----------
    Korsunsky et al. 2019 (Harmony) and Kang et al. 2021 (Symphony), for batches. The manual's "How it works" and
    "The paper's experiments" credit the rest.

    Examples
    --------
    >>> from uncrumple import Uncrumple, datasets
    >>> X = datasets.circle(200).points
    >>> model = Uncrumple(max_steps=20, random_state=0).fit(X[:150])
    >>> model.transform(X[150:]).shape
    (50, 2)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ContextMapper._parameter_constraints,
        "n_components": [Interval(Integral, 1, _MAX_COMPONENTS, closed="both")],
        "refine": ["boolean"],
        "unroll": ["boolean"],
        "metric": [StrOptions({"euclidean", "cosine"})],
        "preprocess": [None, str, "array-like"],
        "periodic": [None, Real, Mapping],
        "sequential": ["boolean"],
        "supervision": [Interval(Real, 0, 1, closed="both")],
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
        periodic: float | Mapping[Any, float] | None = None,
        sequential: bool = False,
        supervision: float = 0.0,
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
        self.periodic = periodic
        self.sequential = sequential
        self.supervision = supervision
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

    def fit(self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None) -> Self:
        """Find the manifold under X and learn its map.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            An array on disk, or a Dask array, is read a block at a time.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            With `supervision`: classes (missing: None, NaN or -1), or floats (missing: NaN). Otherwise ignored.
        batch : array-like of shape (n_samples,), default=None
            Each row's sample, donor or instrument, whose effect is removed.
        sequence : array-like of shape (n_samples,), default=None
            With `sequential`, each row's trial or trajectory. Nothing crosses from one to another.

        Returns
        -------
        self
        """
        return self._fit_atomically(X, y=y, batch=batch, sequence=sequence)

    def _fit(
        self, source: Any, rng: np.random.Generator, y: Any = None, batch: Any = None, sequence: Any = None
    ) -> None:
        grouping = Grouping.of(source.shape[0], sequential=self.sequential, sequence=sequence, batch=batch)
        with serial_blas():
            announce("Finding the manifold", shown=self.verbose)
            preparation, rows, sample = self._preparation_recipe().fit(source, y, grouping, rng)
            manifold = Manifold.fit(
                sample,
                rng,
                noise=unless_auto(self.noise),
                dim=unless_auto(self.intrinsic_dim),
                noise_model=self.noise_model,
                n_circles=preparation.context.n_circles,
                n_threads=thread_count(self.n_jobs),
            )
            self._keep_stages(preparation, manifold)
            self._prototypes = Prototypes.fit(sample.points, sample.remainder, _SCORING_PROTOTYPES, rng)
            if self.refine:
                sample = with_refined_rows(rows, sample, rng)
            fitted, history = self._recipe().fit(sample, manifold, rng)
        self._keep_map(fitted, history, rows)

    def transfer_labels(
        self, X: Any, labels: Any, *, batch: Any = None, sequence: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Label each row of X by a vote of its nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        labels : array-like of shape (n_training_samples,)
            One for each row that `fit` was given. Rows labelled None, NaN or -1 do not vote.
        batch, sequence : array-like of shape (n_samples,), default=None
            Of X, as in `transform`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        confidence : ndarray of shape (n_samples,)
            From 0 to 1. It is low for a row between groups, and for a row unlike any training row.
        """
        return self._transferred(self._rows(X, batch, sequence), labels)

    def score_samples(self, X: Any, *, batch: Any = None, sequence: Any = None) -> Any:
        """How like the training data each row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        batch, sequence : array-like of shape (n_samples,), default=None
            As in `transform`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Minus the distance to the nearest prototype, a mean of a few training rows. Higher is more like them.
        """
        return self._each_block(self._rows(X, batch, sequence), Uncrumple._likeness)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.preprocess, list | tuple | str) and "impute" in self.preprocess
        return tags

    def _preparation_recipe(self) -> PreparationRecipe:
        return PreparationRecipe(
            steps=checked_steps(self.preprocess),
            unit_length=self.metric == "cosine",
            are_counts=self.noise_model == "counts",
            periodic=self.periodic,
            names=getattr(self, "feature_names_in_", None),
            supervision=self.supervision,
            n_threads=thread_count(self.n_jobs),
        )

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

    def _keep_stages(self, preparation: Preparation, manifold: Manifold) -> None:
        self._preparation = preparation
        self._manifold = manifold
        self.__dict__.update(preparation.fitted_attributes() | manifold.fitted_attributes())

    def _transferred(self, source: PreparedRows, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        transfer = LabelTransfer(self._map, self._manifold.pca, self._prototypes, self.embedding_, labels)
        return transfer.decoded(np.asarray(self._each_block(source, lambda _, rows: transfer.votes(rows), 2)))

    def _denoise(self, rows: Matrix) -> np.ndarray:
        return self._preparation.undo(self._manifold.denoise(rows))

    def _likeness(self, rows: Matrix) -> np.ndarray:
        return -self._manifold.pca.scale * self._prototypes.distances(self._manifold.pca, rows)[0]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            **self._preparation.state(),
            "prototypes": self._prototypes.state(),
            "manifold": self._manifold.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._prototypes = Prototypes.from_state(state["prototypes"])
        self._keep_stages(restored_preparation(state), restored_manifold(state["manifold"]))
