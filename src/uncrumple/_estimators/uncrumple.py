"""The default estimator."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.batches import Batches
from uncrumple._data.data import Data
from uncrumple._data.training_rows import training_sample
from uncrumple._denoise.noise_models import NOISE_MODELS
from uncrumple._estimators import fit as method
from uncrumple._estimators.alignment import Alignment, EarlierMap
from uncrumple._estimators.fit import Fitted
from uncrumple._estimators.label_transfer import LabelTransfer, likeness, unexplained
from uncrumple._estimators.mapper import Mapper
from uncrumple._estimators.options import (
    AUTO,
    BOOLEAN,
    COUNT,
    LIST,
    NONE,
    NOT_NEGATIVE,
    PERIODS,
    Allowed,
    Options,
    check_options,
    kind,
    number,
    one_of,
    whole,
)
from uncrumple._neighbors.laid_out import LaidOut
from uncrumple._neighbors.metrics import METRICS, STRAIGHT
from uncrumple._progress import announce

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
    metric : str or callable, default="euclidean"
        "cosine", "manhattan", "correlation", "jaccard" (or "tanimoto"), "braycurtis", "hellinger", another name that
        scikit-learn's `pairwise_distances` knows, or a function of two rows. With "precomputed", X is a square matrix
        of distances or a sparse graph of edge lengths, and `transform` takes new rows' distances to the fitted ones.
        With "cosine", rows go onto the unit sphere, where `denoise`, `inverse_transform` and `noise_` then live.
        Only it and "euclidean" can be denoised, or combined with batches, time, labels, angles and `unroll`.
    preprocess : sequence of {"impute", "log_normalize", "arcsinh", "standardize"}, in that order, default=None
        Steps that belong to the model and are saved with it. The map and `noise_` are in the processed units.
        Raw counts need none, and "log_normalize" alone changes nothing for them unless `noise` is given.
    cofactor : "auto" or float, default="auto"
        The step "arcsinh" takes arcsinh(x / cofactor). "auto" is 5 for a mass cytometer's ion counts, and else 150.
    records : "auto" or bool, default="auto"
        True gives each column of a table a fair weight, whatever its kind or unit, and False takes the numbers as they
        are. "auto" decides for a data frame as the command does for its file, and takes an array as it is.
    periodic : float or dict, default=None
        The period of every column, such as 360, or a dict from a column's name or position to its period.
    sequential : bool, default=False
        The rows are in time order, and are smoothed over a width that the data chooses.
    supervision : float in [0, 1], default=0.0
        How much `y` shapes the distances. At 0 it is ignored; at 0.5 it weighs as much as X.
    locality : float in [0, 1], default=0.5
        0 favours distances, 1 favours neighbourhoods.
    noise : "auto" or float, default="auto"
        Standard deviation of the noise on each column. With "auto", counts and other wide, noisy rows are mapped as
        their signal. 0 maps the rows as they are.
    noise_model : {"auto", "isotropic", "correlated", "counts"}, default="auto"
        "auto" recognises the next three, and in more than 64 columns also noise whose level differs by row and by
        column. With "counts", each row's depth is divided out, and `denoise` gives the rates.
    intrinsic_dim : "auto" or int, default="auto"
        Dimension of the manifold.
    n_neighbors : "auto" or int, default="auto"
        Size of the neighbourhoods that the map keeps. "auto" is 60, falling to 15 on large data, and 15 for more than
        three components.
    homology_dim : {0, 1, 2}, default=1
        Highest degree in the topological term. Only the autoencoder has a degree 2, which needs the ``voids`` extra.
    topology_weight, geometry_weight, decoder_weight : float, default=1.0
        The terms that keep joined rows joined and loops open, that keep near distances, and that let the autoencoder
        decode, as multiples of the built-in balance. 0 keeps the term from shaping the map.
    max_steps, batch_size : "auto" or int, default="auto"
        With ``refine=False``, the autoencoder's steps and the rows in each. "auto" is up to 2,000 steps, each on 256
        rows and a neighbour of each.
    device : str or torch.device, default="auto"
        Where to find neighbours and lay out the map, or with ``refine=False`` to train the autoencoder. "auto" is the
        CPU. "cuda" has not yet been run on a GPU. A fitted model lives on the CPU.
    n_jobs : int or None, default=-1
        Threads; -1 is every core.
    random_state : int, RandomState or None, default=None
        An int makes the fit repeat.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Equal to ``transform(X)``, in the units of ``prepare(X)``, or of `align_to`.
    noise_ : float
    noise_model_ : str
    intrinsic_dim_ : int
        The values in use, for the prepared rows.
    n_signal_ : int or None
    noise_share_ : float or None
        How many directions carry signal, and the share of the variance that was noise, where rows became their signal.
    time_width_ : float or None
        With `sequential`, the standard deviation of the smoothing, in rows. 0 is no smoothing.
    n_sequences_ : int or None
        With `sequential`, how many sequences the fit had.
    batches_ : ndarray of str or None
        The names of the batches that the fit had. If not None, every method that takes rows needs `batch`.
    batches_apart_ : ndarray of str or None
        The batches that were left where they are, because their effect cannot be told from a real difference.
    batches_moved_ : ndarray of float or None
        How far each of `batches_` was moved, in root-mean-square radii of the data. NaN in a model of release 0.2.
    batches_summary_ : str or None
        The same in a sentence.
    alignment_ : Alignment or None
        After a fit with `align_to`, how far each row moved. Print it for a summary.
    update_ : Update
        After `update`, what it changed. Print it for a summary.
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
        "metric": one_of(*METRICS) | Allowed("a function", callable),
        "preprocess": LIST | kind("a name", str) | NONE,
        "cofactor": AUTO | Allowed("a number above 0", lambda value: NOT_NEGATIVE.admits(value) and value > 0),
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

    _saved = (*Mapper._saved, "map_summary_", "prototypes_", "alignment_")

    n_features_in_: int
    noise_: float
    alignment_: Alignment | None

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
        metric: str | Callable[[np.ndarray, np.ndarray], float] = "euclidean",
        preprocess: Sequence[str] | None = None,
        cofactor: float | str = "auto",
        records: bool | str = "auto",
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
        self.cofactor = cofactor
        self.records = records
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

    def fit(self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None, align_to: Any = None) -> Self:
        """Find the manifold under X and learn its map.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            An array on disk, or a Dask array, is read a block at a time. A data frame may hold words, categories,
            truths and dates too, and records may have gaps. See `records`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            With `supervision`: classes (missing: None, NaN or -1), or floats (missing: NaN). Otherwise ignored.
        batch : array-like of shape (n_samples,), default=None
            Each row's sample, donor or instrument, whose effect is removed.
        sequence : array-like of shape (n_samples,), default=None
            With `sequential`, each row's trial or trajectory. Nothing crosses from one to another.
        align_to : array-like of shape (n_samples, n_components), default=None
            An earlier map of the same rows in the same order, ours or anyone's, with NaN for rows that it lacks.
            The new map lies over it, in its units, as far as X allows. `alignment_` says how far each row moved.

        Returns
        -------
        self
        """
        return self._fit_atomically(X, y=y, batch=batch, sequence=sequence, align_to=align_to)

    def fit_transform(
        self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None, align_to: Any = None
    ) -> np.ndarray:
        """Fit to X and return its map.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y, batch, sequence : array-like of shape (n_samples,), default=None
            As in `fit`.
        align_to : array-like of shape (n_samples, n_components), default=None
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A copy of `embedding_`.
        """
        return self.fit(X, y, batch=batch, sequence=sequence, align_to=align_to).embedding_.copy()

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
        return self._placed(self._data(X, batch, sequence))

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
            In the input's units, with angles in the input's range. Wide, noisy rows come back as their signal, and
            counts as their rates. A Dask array gives a lazy one.
        """
        self._map_of_coordinates("denoise", ValueError)
        return self._denoised(self._data(X, batch, sequence))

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
            In memory: preprocessed, smoothed and free of batch effects. Wide, noisy rows are the coordinates of their
            signal. Each angle is two columns, `supervision` adds columns, and with batches other rows of more than 64
            columns become their 64 principal components.
        """
        return self._taken(self._data(X, batch, sequence), rows)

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
            `uncrumple.metrics.map_quality`. Higher is better. New rows of a precomputed matrix are judged by their
            distances to the fitted ones.
        """
        return self._scored(self._data(X, batch, sequence))

    def update(self, X: Any, y: Any = None, *, batch: Any = None, sequence: Any = None) -> Self:
        """Add rows to the map. The old rows stay near their places, and a new kind of row gets a place of its own.

        Afterwards `embedding_` is the old rows and then the new, and `update_` says what changed. An update that fails
        leaves the model as it was, and updates from several threads take turns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_added, n_features)
            They are prepared as the old rows were. With ``metric="precomputed"``, their distances to the old rows and
            then to each other, of shape (n_added, n_old + n_added).
        y : ignored
            It gives a warning. With `supervision`, the new rows get the labels that the first fit predicts for them.
        batch, sequence : array-like of shape (n_added,), default=None
            As in `transform`. A new batch is remembered.

        Returns
        -------
        self
        """
        from uncrumple._estimators.update import check_updatable, updated, with_new_axes

        check_is_fitted(self)
        check_options(self)
        check_updatable(self.map_)
        if self.n_components != (width := self.embedding_.shape[1]):
            raise ValueError(f"The map has {width} columns, and an update cannot change n_components.")
        if y is not None:
            warnings.warn("update does not learn from y. For new labels to shape the map, fit it again.", stacklevel=2)
        with self._draft() as draft, serial_blas():
            if self.metric == "precomputed":
                draft._widen(X)
            options = Options.of(self.get_params())
            old, rows = with_new_axes(self._fitted, draft._data(X, batch, sequence), options.n_threads)
            fitted, embedding, draft.update_ = updated(old, self.embedding_, rows, options, self._generator())
            draft._keep(fitted, embedding.astype(self.embedding_.dtype))
            draft.alignment_ = None  # which told of the map before
            draft.preparation_ = rows.preparation  # a new batch keeps its alignment, and a new kind its axes
            if draft.update_.is_copy.all():
                warnings.warn(f"{draft.update_} Was X added before?", stacklevel=2)
        return self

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
            From 0 to 1. It is low for a row between groups, and for a row unlike any training row. In wide, noisy
            rows a new kind is told by what several rows of X share, so pass them together.
        """
        data = self._data(X, batch, sequence)
        transfer = LabelTransfer(self._fitted, self.embedding_, labels)
        found, confidence = transfer.decoded(np.asarray(self._each_block(data, transfer.votes, 2)))
        if signal := data.preparation.signal:
            confidence *= 1 - unexplained(data, signal, thread_count(self.n_jobs))[0]
        before, now = self.preparation_.stage(Batches), data.preparation.stage(Batches)
        if before and now:  # a new batch that matches nothing in the reference has no known label
            strangers = np.isin(data.grouping.batch_names, now.apart[len(before.apart) :])
            confidence[strangers[data.grouping.batches]] = 0
        return found, confidence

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
            In wide, noisy rows it also counts what several rows of X share and the fit lacks, so pass them together.
        """
        data = self._data(X, batch, sequence)
        scores = self._each_block(data, partial(likeness, self._fitted))
        if signal := data.preparation.signal:
            missed = unexplained(data, signal, thread_count(self.n_jobs))[1]
            return -np.sqrt(scores**2 + missed.astype(scores.dtype))
        return scores

    def row_noise(self, X: Any) -> Any:
        """How noisy each row is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            The standard deviation of the row's noise, in the units of `noise_`. It is `noise_` for every row, unless
            the rows are mapped as their signal.
        """
        data = Data.read_by(self, X)
        with serial_blas():
            noise = data.row_noise(thread_count(self.n_jobs))
        return np.full(len(data), self.noise_, data.dtype) if noise is None else noise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.preprocess, list | tuple | str) and "impute" in self.preprocess
        tags.input_tags.allow_nan |= self.metric == "nan_euclidean"
        tags.input_tags.allow_nan |= self.records is True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _fit(self, X: Any, rng: np.random.Generator, align_to: Any = None, **known: Any) -> None:
        options = Options.of(self.get_params())
        options.warn_of_unused()
        options.check_torch()
        if align_to is not None and not options.refine:
            raise ValueError("align_to anchors the rows as they are laid out, so it needs refine=True.")
        earlier = None if align_to is None else EarlierMap.checked(align_to, X, options.n_components)
        announce("Finding the manifold", shown=options.verbose and options.metric in STRAIGHT)
        data, seen = self._fit_data(X, options, rng, **known)
        if earlier:
            earlier.check_rows(len(data))
        with serial_blas():
            if seen and data.has_coordinates:
                data = data.holding(options.n_threads)
                sample, profile = training_sample(data, seen, rng, options.n_threads)
                del seen  # whose raw rows may be large
                self.preparation_ = replace(data.preparation, profile=profile)
                fitted = method.fit(data, sample, options, rng, earlier)
            else:
                fitted = method.fit_distances(data, options, rng, earlier)
        self.__dict__.pop("update_", None)  # an earlier map's
        self._keep(fitted, self._embedded(fitted.map, data))
        self.alignment_ = earlier.compared_with(self.embedding_) if earlier else None

    @property
    def _fitted(self) -> Fitted:
        return Fitted(self.map_, self.history_, self.map_summary_, self.manifold_, self.prototypes_)

    @property
    def _laid_out(self) -> LaidOut | None:
        return method.laid_out(self._fitted, Options.of(self.get_params()), len(self.embedding_))

    def _keep(self, fitted: Fitted, embedding: np.ndarray) -> None:
        self.map_, self.history_, self.map_summary_ = fitted.map, fitted.history, fitted.summary
        self.manifold_, self.prototypes_, self.embedding_ = fitted.manifold, fitted.prototypes, embedding

    def _describe(self) -> None:
        super()._describe()
        self.__dict__.update(self.preparation_.fitted_attributes())
        self._describe_noise()

    def _widen(self, X: Any) -> None:
        """Given distances have a column for each row, and so gain some with each update."""
        shape = np.shape(X)
        if len(shape) != 2 or shape[1] != self.n_features_in_ + shape[0]:
            raise ValueError(
                f"update needs each new row's distances to the {self.n_features_in_:,} old rows "
                f"and then to the new ones, but X has the shape {shape}."
            )
        self.n_features_in_ = shape[1]
        if getattr(X, "columns", None) is not None and hasattr(self, "feature_names_in_"):
            self.feature_names_in_ = np.r_[self.feature_names_in_, np.array(X.columns[-shape[0] :], dtype=object)]
        else:
            self.__dict__.pop("feature_names_in_", None)
