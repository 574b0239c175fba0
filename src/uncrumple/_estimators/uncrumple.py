"""The default estimator."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.threads import serial_blas
from uncrumple._denoise.denoising import NOISE_MODELS, Manifold
from uncrumple._estimators.label_transfer import LabelTransfer
from uncrumple._estimators.mapper import Mapper
from uncrumple._estimators.method import fit_stages
from uncrumple._estimators.options import (
    AUTO,
    BOOLEAN,
    COUNT,
    LIST,
    NONE,
    NOT_NEGATIVE,
    PERIODS,
    Allowed,
    kind,
    number,
    one_of,
    whole,
)
from uncrumple._graph.prototypes import Prototypes
from uncrumple._prepare.preparation import Preparation
from uncrumple._prepare.prepared import PreparedRows
from uncrumple._prepare.stages import Grouping
from uncrumple._store.old_denoising import restored_manifold
from uncrumple._store.old_preparation import restored_preparation

if TYPE_CHECKING:
    import torch

_REQUESTED = {"batch": True, "sequence": True}
_MAX_COMPONENTS = 64


class Uncrumple(Mapper):
    """Map a noisy point cloud, keeping its neighbours, distances and loops.

    Parameters
    ----------
    n_components : int, default=2
        Columns of the map, up to 64.
    refine : bool, default=True
        Lay out every row, and place other rows by their nearest training rows, whose principal coordinates the model
        then holds. False trains an autoencoder instead: less detail and a slower fit, but a small model with no
        training rows in it, and the fastest `transform`.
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
        Size of the neighbourhoods that the map keeps. "auto" is 50, falling to 15 on large data, and 15 for more than
        three components.
    homology_dim : {0, 1, 2}, default=1
        Highest degree in the topological term. Only the autoencoder has a degree 2, which needs the ``voids`` extra.
    topology_weight, geometry_weight, decoder_weight : float, default=1.0
        The terms that keep loops open, that keep near distances, and that let the autoencoder decode, as multiples of
        the built-in balance. 0 keeps the term from shaping the map.
    max_steps, batch_size : "auto" or int, default="auto"
        With ``refine=False``, the autoencoder's steps and the rows in each. "auto" is up to 2,000 steps, each on 256
        rows and a neighbour of each.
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
    map_summary_ : str
        What drew the map, in a sentence or two.
    history_ : dict of ndarray
        "step", and "distances", which is 1 less their rank correlation. With ``refine=False``, each loss term.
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
    >>> model = Uncrumple(random_state=0).fit(X[:150])
    >>> model.transform(X[150:]).shape
    (50, 2)
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        **Mapper._allowed,
        "n_components": whole(1, _MAX_COMPONENTS),
        "refine": BOOLEAN,
        "unroll": BOOLEAN,
        "metric": one_of("euclidean", "cosine"),
        "preprocess": LIST | kind("a name", str) | NONE,
        "periodic": PERIODS,
        "sequential": BOOLEAN,
        "supervision": number(0, 1),
        "locality": number(0, 1),
        "noise": AUTO | NOT_NEGATIVE,
        "noise_model": one_of(*NOISE_MODELS),
        "intrinsic_dim": AUTO | COUNT,
        "n_neighbors": AUTO | whole(1, 1000),
        "homology_dim": whole(0, 2),
        "max_steps": AUTO | COUNT,
        "batch_size": AUTO | whole(2, 4096),
    }

    # As scikit-learn's group splitters ask for `groups`: whoever routes these here wants them used.
    __metadata_request__fit: ClassVar[dict[str, bool]] = _REQUESTED
    __metadata_request__transform: ClassVar[dict[str, bool]] = _REQUESTED
    # Pipeline.score routes a sample_weight even when it has none, and fails if no step knows the name.
    __metadata_request__score: ClassVar[dict[str, Any]] = {**_REQUESTED, "sample_weight": None}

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

    def fit_transform(self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None) -> np.ndarray:
        """Fit to X and return its map.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y, batch, sequence : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A copy of `embedding_`.
        """
        return self.fit(X, y, batch=batch, sequence=sequence).embedding_.copy()

    def transform(self, X: Any, *, batch: Any = None, sequence: Any = None) -> Any:
        """Place rows on the map.

        A row's place depends on its companions only with ``sequential=True``, and in a batch that the fit has not seen.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            An array on disk is read a block at a time.
        batch : array-like of shape (n_samples,), default=None
            Needed if `fit` was given one. A batch with a new name is aligned to the reference as a whole.
        sequence : array-like of shape (n_samples,), default=None
            With ``sequential=True``, each row's trial or trajectory. None makes X one sequence.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A Dask array gives a lazy one.
        """
        return self._placed(self._rows(X, batch, sequence))

    def denoise(self, X: Any, *, batch: Any = None, sequence: Any = None) -> Any:
        """Move rows onto the manifold, after any smoothing in time and removal of batch effects.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        batch, sequence : array-like of shape (n_samples,), default=None
            As in `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            In the input's units, with angles in the input's range. A Dask array gives a lazy one.
        """
        return self._denoised(self._rows(X, batch, sequence), X)

    def prepare(self, X: Any, *, rows: Any = None, batch: Any = None, sequence: Any = None) -> Any:
        """The rows whose distances the map sets out to keep, and so the rows to judge it against.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        rows : array-like of int, default=None
            Rising row numbers: return only these, as they are among all of X.
        batch, sequence : array-like of shape (n_samples,), default=None
            As in `transform`, for all of X.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_prepared)
            In memory: preprocessed, smoothed and free of batch effects. Each angle is two columns, `supervision` adds
            columns, and with batches more than 64 columns become their 64 principal components.
        """
        return self._taken(self._rows(X, batch, sequence), rows)

    def score(self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None) -> float:
        """How well the map of X keeps the neighbours and distances of ``prepare(X)``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        batch, sequence : array-like of shape (n_samples,), default=None
            As in `transform`.

        Returns
        -------
        float
            `uncrumple.metrics.map_quality`, on up to 20,000 rows. Higher is better.
        """
        return self._scored(self._rows(X, batch, sequence))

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

    def _fit(
        self, source: Any, rng: np.random.Generator, y: Any = None, batch: Any = None, sequence: Any = None
    ) -> None:
        grouping = Grouping.of(source.shape[0], sequential=self.sequential, sequence=sequence, batch=batch)
        if str(self.device) not in ("auto", "cpu"):
            from uncrumple._neural.devices import resolve_device

            resolve_device(self.device)
        with serial_blas():
            stages, rows = fit_stages(self, source, y, grouping, rng)
        self._keep_stages(stages.preparation, stages.manifold)
        self._prototypes = stages.prototypes
        self.map_summary_ = stages.summary
        self._keep_map(stages.map, stages.history, rows)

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
            "summary": self.map_summary_,
            "prototypes": self._prototypes.state(),
            "manifold": self._manifold.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.map_summary_ = state["summary"]
        self._prototypes = Prototypes.from_state(state["prototypes"])
        self._keep_stages(restored_preparation(state), restored_manifold(state["manifold"]))
