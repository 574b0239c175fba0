"""`Mapper`'s methods for a model whose rows may come with a batch and a sequence."""

from typing import Any, ClassVar

import numpy as np

from uncrumple._estimators.mapper import Mapper

_REQUESTED = {"batch": True, "sequence": True}


class ContextMapper(Mapper):
    """Subclasses give a `fit` that takes `batch` and `sequence`."""

    # As scikit-learn's group splitters ask for `groups`: whoever routes these here wants them used.
    __metadata_request__fit: ClassVar[dict[str, bool]] = _REQUESTED
    __metadata_request__transform: ClassVar[dict[str, bool]] = _REQUESTED
    # Pipeline.score routes a sample_weight even when it has none, and fails if no step knows the name.
    __metadata_request__score: ClassVar[dict[str, Any]] = {**_REQUESTED, "sample_weight": None}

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
        return self._denoised(self._rows(X, batch, sequence))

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
