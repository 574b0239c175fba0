"""Denoising alone, as a scikit-learn transformer."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sample import Sample
from uncrumple._arrays.sources import is_out_of_core, take_rows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._estimators.base import AUTO, COUNT, NOT_NEGATIVE, Estimator, unless_auto
from uncrumple._manifold.denoising import Manifold

STREAMED_CELLS = 100_000_000  # of an array that is not in memory, `fit` reads a sample of this many values


class ManifoldDenoiser(OneToOneFeatureMixin, Estimator):
    """Move noisy points onto the manifold under them, without shrinking or clumping it.

    Parameters
    ----------
    noise : "auto" or float
        Standard deviation of the noise on each column. 0 leaves every point where it is.
    intrinsic_dim : "auto" or int
        Dimension of the manifold.
    n_jobs : int or None
        Threads; -1 is every core.
    random_state : int, RandomState or None
        Seed for where the manifold is probed and patched.

    Attributes
    ----------
    noise_ : float
    intrinsic_dim_ : int
        The values in use. Where no one dimension stands out they are rough, and points move only gently.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "noise": [AUTO, NOT_NEGATIVE],
        "intrinsic_dim": [AUTO, COUNT],
    }

    def __init__(
        self,
        *,
        noise: float | str = "auto",
        intrinsic_dim: int | str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.noise = noise
        self.intrinsic_dim = intrinsic_dim
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the manifold under X (n_samples, n_features)."""
        return self._fit_atomically(X)

    def _fit(self, source: Any, rng: np.random.Generator) -> None:
        n_rows, n_columns = source.shape
        count = min(n_rows, max(10_000, STREAMED_CELLS // n_columns)) if is_out_of_core(source) else n_rows
        noise, dim = unless_auto(self.noise), unless_auto(self.intrinsic_dim)
        with serial_blas():
            sample = Sample.of(self._preprocessing(take_rows(source, sample_rows(n_rows, count, rng))), rng)
            self._keep(Manifold.fit(sample, rng, noise=noise, dim=dim, n_threads=thread_count(self.n_jobs)))

    def transform(self, X: Any) -> Any:
        """Denoise X (n_samples, n_features), each row on its own. A Dask array gives a lazy one."""
        return self._each_block(self._source(X), ManifoldDenoiser._denoise, self.n_features_in_)

    def _denoise(self, rows: Matrix) -> np.ndarray:
        return self._manifold.denoise(rows)

    def _keep(self, manifold: Manifold) -> None:
        self._manifold = manifold
        vars(self).update(manifold.fitted_attributes())

    def _state(self) -> dict[str, Any]:
        return {"manifold": self._manifold.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._keep(Manifold.from_state(state["manifold"]))
