"""What Uncrumple and MRTG share: an encoder and a decoder that work in the data's units."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from uncrumple import _limits as limits
from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sources import map_rows
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.prepared import PreparedRows
from uncrumple._data.records import as_pandas, records_for
from uncrumple._data.training_rows import map_some
from uncrumple._estimators.base import Estimator, from_torch
from uncrumple._estimators.options import (
    BOOLEAN,
    COUNT,
    NOT_NEGATIVE,
    Allowed,
    whole,
)
from uncrumple._extras import require_torch
from uncrumple._layout.placement import NeighborMap
from uncrumple._progress import progress
from uncrumple.nn._trained import NetworkMap

if TYPE_CHECKING:
    from torch import nn


class Mapper(ClassNamePrefixFeaturesOutMixin, Estimator):
    """Subclasses give `fit`, `_denoise` and a `_fit` that sets `map_`, `embedding_` and `history_`."""

    _allowed: ClassVar[dict[str, Allowed]] = {
        **Estimator._allowed,
        "n_components": COUNT,
        "topology_weight": NOT_NEGATIVE,
        "geometry_weight": NOT_NEGATIVE,
        "decoder_weight": NOT_NEGATIVE,
        "verbose": BOOLEAN | whole(0),
    }
    _saved = (*Estimator._saved, "map_", "embedding_", "history_")

    map_: NeighborMap | NetworkMap
    n_components: int
    verbose: bool
    embedding_: np.ndarray
    history_: dict[str, np.ndarray]

    @cached_property
    def encoder_(self) -> "nn.Sequential":
        """From processed rows to the map, as a torch module in float64."""
        fitted = self._map_of_coordinates("encoder_")
        require_torch("encoder_")
        from uncrumple.nn._modules import as_encoder

        return as_encoder(fitted)

    @cached_property
    def decoder_(self) -> "nn.Sequential":
        """From the map to processed rows, as a torch module in float64."""
        fitted = self._map_of_coordinates("decoder_")
        require_torch("decoder_")
        from uncrumple.nn._modules import as_decoder

        return as_decoder(fitted)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit to X and return its map.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Any:
        """Place rows on the map, each on its own.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A Dask array gives a lazy one.
        """
        return self._placed(self._rows(X))

    def inverse_transform(self, X: Any) -> Any:
        """Decode map positions to rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            In the input's columns and units. Records come back as a pandas frame, with the likeliest levels.
        """
        check_is_fitted(self)
        positions = check_array(from_torch(X), dtype=[np.float64, np.float32])
        if positions.shape[1] != self._n_features_out:
            raise ValueError(f"The map has {self._n_features_out} columns, but X has {positions.shape[1]}.")
        rows = map_rows(positions, self._decode, (self._width,), positions.dtype, 1)
        return self._records.decode(rows) if self._records else rows

    def denoise(self, X: Any) -> Any:
        """Move rows onto the manifold, each on its own.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A Dask array gives a lazy one.
        """
        return self._denoised(self._rows(X), X)

    def prepare(self, X: Any, *, rows: Any = None) -> Any:
        """The rows to judge the map against.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        rows : array-like of int, default=None
            Rising row numbers: return only these.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_features)
            In memory.
        """
        return self._taken(self._rows(X), rows)

    def score(self, X: Any, y: Any = None) -> float:
        """How well the map of X keeps its neighbours and distances.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
            `uncrumple.metrics.map_quality`. Higher is better.
        """
        return self._scored(self._rows(X))

    @property
    def _width(self) -> int:
        return len(self._records.labels) if self._records else self.n_features_in_

    def _source(self, X: Any, *, reset: bool = False) -> Any:
        if reset:
            self._records = records_for(X, self.get_params())
        if not self._records:
            return super()._source(X, reset=reset)
        if len(np.shape(X)) != 2 or not np.shape(X)[0]:
            raise ValueError("This model was fitted to records, so X must be a data frame with at least one row.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        return self._records(as_pandas(X))

    def _rows(self, X: Any, batch: Any = None, sequence: Any = None) -> PreparedRows:
        source = self._source(X)
        with serial_blas():
            return self.preparation_.of(source, batch, sequence)

    def _taken(self, source: PreparedRows, rows: Any) -> Matrix:
        if rows is None:
            return source.take(np.arange(len(source)))
        rows = np.asarray(rows)
        are_numbers = rows.ndim == 1 and len(rows) and rows.dtype.kind in "iu"
        if not are_numbers or rows[0] < 0 or rows[-1] >= len(source) or (rows[1:] <= rows[:-1]).any():
            raise ValueError(f"rows must be rising row numbers from 0 to {len(source) - 1:,}.")
        return source.take(rows)

    def _scored(self, source: PreparedRows) -> float:
        from uncrumple.metrics import map_quality
        from uncrumple.metrics._spaces import still_to_apply, worked_out

        metric = still_to_apply(getattr(self, "metric", "euclidean"), self)
        if isinstance(self.map_, NeighborMap) and metric == "precomputed":
            return _quality_of_given(source, self.map_, self.embedding_)
        rows, embedding = worked_out(len(source), source.take), np.asarray(self._placed(source))
        return map_quality(rows, embedding, metric=metric, unroll=getattr(self, "unroll", False))

    def _denoised(self, source: PreparedRows, X: Any) -> Any:
        rows = self._each_block(source, type(self)._denoise, self._width)
        return self._records.with_numbers(as_pandas(X), rows) if self._records else rows

    def _map_of_coordinates(self, wanted: str, error: type[Exception] = AttributeError) -> NeighborMap | NetworkMap:
        check_is_fitted(self)
        if isinstance(self.map_, NeighborMap) and not self.map_.coordinates:
            raise error(f'{wanted} works on coordinates, so it needs metric="euclidean" or "cosine".')
        return self.map_

    def _describe(self) -> None:
        self._n_features_out = self.embedding_.shape[1]
        for module in ("encoder_", "decoder_"):  # an earlier fit's
            self.__dict__.pop(module, None)

    def _embedded(self, fitted: NeighborMap | NetworkMap, rows: PreparedRows) -> np.ndarray:
        """The map of the `rows` that it was fitted to."""
        dtype = np.float32 if rows.source.dtype == np.float32 else np.float64
        n_threads = thread_count(self.n_jobs)
        with serial_blas():
            if isinstance(fitted, NetworkMap):
                with progress("Placing", len(rows), unit="rows", shown=self.verbose) as advance:
                    return np.asarray(rows.map(fitted.encode, (self.n_components,), dtype, n_threads, advance))
            numbers, places = fitted.rows, fitted.laid_out()
            embedding: np.ndarray = np.empty((len(rows), self.n_components), dtype)
            embedding[numbers] = places
            others = np.delete(np.arange(len(rows)), numbers)  # copies, outliers, or rows past the memory
            embedding[others] = map_some(rows, others, fitted.encode, self.n_components, dtype, n_threads)
        return embedding

    def _placed(self, source: Any) -> Any:
        return self._each_block(source, Mapper._encode, self._n_features_out)

    def _denoise(self, rows: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _encode(self, rows: Matrix) -> np.ndarray:
        return self.map_.encode(rows)

    def _decode(self, positions: np.ndarray) -> np.ndarray:
        return self.preparation_.undo(self.map_.decode(positions))


def _quality_of_given(given: PreparedRows, fitted: NeighborMap, embedding: np.ndarray) -> float:
    """The score for `given` distances: those that were fitted, or those from new rows to the fitted ones."""
    from uncrumple.metrics._scores import map_quality, quality_beside_fitted

    numbers = sample_rows(len(given), 1 + limits.PART_CELLS // given.shape[1])
    some = given.take(numbers)
    is_square = len(given) == len(embedding)
    if not sparse.issparse(some):
        if is_square and some[np.arange(len(some)), numbers].max() <= 1e-6 * some.max():
            return map_quality(given.source, embedding, metric="precomputed")
        return quality_beside_fitted(some, fitted.encode(some), embedding)
    assert fitted.affinities is not None
    graph, nearest = given.take(np.arange(len(given))), fitted.rows[fitted.affinities.neighbors[:, 0]]
    if not is_square or ((graph + graph.T)[fitted.rows, nearest] > 0).mean() < 0.5:
        raise ValueError("Only the fitted graph can be scored, as new nodes' edges do not give their paths.")
    return map_quality(graph, embedding, metric="precomputed")
