"""Denoising alone, as a scikit-learn transformer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from uncrumple._arrays.pca import Sample
from uncrumple._arrays.sources import Source, StoredRows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.options import DataOptions
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._denoise.noise_models import NOISE_MODELS
from uncrumple._estimators.base import Estimator
from uncrumple._estimators.options import AUTO, COUNT, NOT_NEGATIVE, PERIODS, Allowed, one_of

STREAMED_CELLS = 100_000_000  # of an array that is not in memory, `fit` reads a sample of this many values
_STREAMED_ROWS = 10_000  # and at least this many rows


class ManifoldDenoiser(OneToOneFeatureMixin, Estimator):
    """Move noisy points onto the manifold under them, without shrinking or clumping it.

    The noise level and the dimension are estimated from place to place. A point moves only where tests show that what
    it loses is noise, so thin parts, edges, clutter, rare groups, discrete columns and data with no manifold are left
    alone. Wide, noisy rows need no smooth manifold: they come back as their signal, and counts as their rates.

    Parameters
    ----------
    noise : "auto" or float, default="auto"
        Standard deviation of the noise on each column. A number is trusted everywhere, whatever the tests say.
        0 leaves every point where it is.
    intrinsic_dim : "auto" or int, default="auto"
        Dimension of the manifold. A number also vouches that there is one, even if the cloud is straight.
    noise_model : {"auto", "isotropic", "correlated", "counts"}, default="auto"
        "isotropic" noise is the same in every direction, and "correlated" noise may be unequal or correlated between
        columns. "counts" takes Poisson or overdispersed counts, dense or sparse, and returns their rates. "auto"
        recognises those three, and in more than 64 columns also noise whose level differs by row and by column.
    periodic : float, dict or None, default=None
        The period of every column, or a dict from a column's name or position to its period. Those columns are
        denoised as angles, and come back in the input's range.
    records : "auto" or bool, default="auto"
        True gives each column of a table a fair weight, whatever its kind or unit, and False takes the numbers as they
        are. "auto" is as in `Uncrumple`, but takes a table of numbers alone as it is.
    n_jobs : int or None, default=-1
        Threads; -1 is every core.
    random_state : int, RandomState or None, default=None
        Seed for where the manifold is probed and patched.

    Attributes
    ----------
    noise_ : float
        The typical standard deviation of the noise on a column, or 0 if none was found. For counts it is on the
        scale that evens it out.
    intrinsic_dim_ : int
        The commonest dimension. Where `smoothness_` is 0 it is a rough count of a neighbourhood's main axes.
    noise_model_ : str
        "isotropic", "correlated", "counts", or "uneven" for other wide rows that became their signal.
    n_signal_ : int or None
    noise_share_ : float or None
        How many directions carry signal, and the share of the variance that was noise, where rows became their signal.
    smoothness_ : float
        From 0 to 1: the evidence that the rows lie on a manifold of few dimensions. Long or flat groups are none.
    moved_share_ : float
        The share of the fitted rows that move by more than a hundredth of the noise.
    moved_distance_ : float
        The median distance that those rows move. Both are NaN for a model that release 0.1 saved.
    denoising_summary_ : str
        The above in a sentence or two, or why nothing moved.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, where X has names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import ManifoldDenoiser, datasets
    >>> X = datasets.circle(1000, noise=0.05).points
    >>> denoiser = ManifoldDenoiser(random_state=0)
    >>> clean = denoiser.fit_transform(X)
    >>> round(denoiser.noise_, 2), denoiser.intrinsic_dim_
    (0.05, 1)
    >>> bool(np.linalg.norm(clean, axis=1).std() < 0.015)
    True
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        **Estimator._allowed,
        "noise": AUTO | NOT_NEGATIVE,
        "intrinsic_dim": AUTO | COUNT,
        "noise_model": one_of(*NOISE_MODELS),
        "periodic": PERIODS,
    }

    def __init__(
        self,
        *,
        noise: float | str = "auto",
        intrinsic_dim: int | str = "auto",
        noise_model: str = "auto",
        periodic: float | Mapping[Any, float] | None = None,
        records: bool | str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.noise = noise
        self.intrinsic_dim = intrinsic_dim
        self.noise_model = noise_model
        self.periodic = periodic
        self.records = records
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the manifold under X.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask, Zarr or HDF5 array of shape (n_samples, n_features)
            The noisy rows.
        y : None
            Ignored.

        Returns
        -------
        self : ManifoldDenoiser
            The fitted denoiser.
        """
        return self._fit_atomically(X)

    def transform(self, X: Any) -> Any:
        """Denoise each row of X on its own.

        Parameters
        ----------
        X : array-like, sparse matrix, or Dask, Zarr or HDF5 array of shape (n_samples, n_features)
            The fitted rows, or others from the same manifold.

        Returns
        -------
        denoised : ndarray of shape (n_samples, n_features)
            Dense, and lazy if X is a Dask array.
        """
        data = self._data(X)
        if not (self.manifold_.projection or self.preparation_.signal):  # the way there and back would round the values
            data = replace(data, preparation=replace(data.preparation, stages=(Preprocessing(),)))
        return self._denoised(data)

    def _fit(self, X: Any, rng: np.random.Generator) -> None:
        options = DataOptions.of(self.get_params(), keeps_units=True, n_threads=thread_count(self.n_jobs))
        data, seen = self._fit_data(X, options, rng, sample_size=_sample_size)
        assert seen
        with serial_blas():
            rows = data.take(seen.rows, seen.values)
            self.manifold_ = data.manifold(Sample.of(rows, rng), rows, options, rng)

    def _describe(self) -> None:
        self._describe_noise()


def _sample_size(source: Source) -> int:
    n_rows, n_columns = source.shape
    return max(_STREAMED_ROWS, STREAMED_CELLS // n_columns) if isinstance(source, StoredRows) else int(n_rows)
