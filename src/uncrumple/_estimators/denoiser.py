"""Denoising alone, as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import is_out_of_core, take_rows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.angles import Angles
from uncrumple._data.counts import CountScale
from uncrumple._data.preparation import Preparation
from uncrumple._data.stages import Context
from uncrumple._denoise.denoising import Manifold
from uncrumple._denoise.noise_models import NOISE_MODELS
from uncrumple._estimators.base import Estimator
from uncrumple._estimators.options import (
    AUTO,
    COUNT,
    NOT_NEGATIVE,
    PERIODS,
    Allowed,
    one_of,
    unless_auto,
)

STREAMED_CELLS = 100_000_000  # of an array that is not in memory, `fit` reads a sample of this many values
_STREAMED_ROWS = 10_000  # and at least this many rows


class ManifoldDenoiser(OneToOneFeatureMixin, Estimator):
    """Move noisy points onto the manifold under them, without shrinking or clumping it.

    The noise level and the dimension are estimated from place to place. A point moves only where tests show that what
    it loses is noise, so thin parts, edges, clutter, rare groups, discrete columns and data with no manifold are left
    alone.

    Parameters
    ----------
    noise : "auto" or float, default="auto"
        Standard deviation of the noise on each column. A number is trusted everywhere, whatever the tests say.
        0 leaves every point where it is.
    intrinsic_dim : "auto" or int, default="auto"
        Dimension of the manifold. A number also vouches that there is one, even if the cloud is straight.
    noise_model : {"auto", "isotropic", "correlated", "counts"}, default="auto"
        "isotropic" noise is the same in every direction. "correlated" noise may be unequal or correlated between
        columns, and "auto" chooses between those two. "counts" takes Poisson or overdispersed counts, dense or
        sparse, and returns their rates.
    periodic : float, dict or None, default=None
        The period of every column, or a dict from a column's name or position to its period. Those columns are
        denoised as angles, and come back in the input's range.
    n_jobs : int or None, default=-1
        Threads; -1 is every core.
    random_state : int, RandomState or None, default=None
        Seed for where the manifold is probed and patched.

    Attributes
    ----------
    noise_ : float
        The typical standard deviation of the noise on a column, or 0 if none was found. For counts it is on a
        variance-stabilised scale.
    intrinsic_dim_ : int
        The commonest dimension. Where `smoothness_` is 0 it is a rough count of a neighbourhood's main axes.
    noise_model_ : str
        "isotropic", "correlated" or "counts".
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
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.noise = noise
        self.intrinsic_dim = intrinsic_dim
        self.noise_model = noise_model
        self.periodic = periodic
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
        return self._each_block(self._source(X), ManifoldDenoiser._denoise, self.n_features_in_)

    def _fit(self, source: Any, rng: np.random.Generator) -> None:
        n_rows, n_columns = source.shape
        count = min(n_rows, max(_STREAMED_ROWS, STREAMED_CELLS // n_columns)) if is_out_of_core(source) else n_rows
        with serial_blas():
            rows = self._preprocessing(take_rows(source, sample_rows(n_rows, count, rng)))
            angles = Angles.fit(rows, self.periodic, getattr(self, "feature_names_in_", None))
            if angles and self.noise_model == "counts":
                raise ValueError('periodic cannot be combined with noise_model="counts": angles are not counts.')
            counts = CountScale.fit(rows, rng) if self.noise_model == "counts" else None
            self.preparation_ = Preparation(counts=counts, context=Context(angles))
            rows = self._encoded(rows)
            manifold = Manifold.fit(
                Sample.of(rows, rng),
                rng,
                noise=unless_auto(self.noise),
                dim=unless_auto(self.intrinsic_dim),
                noise_model=self.noise_model,
                n_circles=len(angles.columns) if angles else 0,
                rows=rows,
                n_threads=thread_count(self.n_jobs),
            )
        self.manifold_ = manifold

    def _encoded(self, rows: Matrix) -> Matrix:
        stage = self.preparation_.context.angles or self.preparation_.counts
        return stage(rows) if stage else rows

    def _denoise(self, rows: Matrix) -> np.ndarray:
        moved = self.manifold_.denoise(self._encoded(rows))
        if not self.manifold_.projection:
            return dense(rows)
        return self.preparation_.undo(moved)

    def _describe(self) -> None:
        self.__dict__.update(self.manifold_.fitted_attributes())
