"""What Uncrumple and MRTG share: a map that works in the data's units, and its export."""

import os
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from uncrumple import _limits as limits
from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sources import as_source, computed
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.data import Data
from uncrumple._data.preparation import Preparation
from uncrumple._estimators.base import Estimator
from uncrumple._estimators.options import (
    BOOLEAN,
    COUNT,
    NOT_NEGATIVE,
    Allowed,
    whole,
)
from uncrumple._extras import require, require_torch
from uncrumple._layout.placement import NeighborMap
from uncrumple._neighbors.precomputed import rounding
from uncrumple._progress import progress
from uncrumple.nn._trained import NetworkMap

if TYPE_CHECKING:
    from torch import nn


class Mapper(ClassNamePrefixFeaturesOutMixin, Estimator):
    """Subclasses give `fit`, and a `_fit` that sets `map_`, `embedding_` and `history_`."""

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
        return self._placed(self._data(X))

    def inverse_transform(self, X: Any) -> Any:
        """Decode map positions to rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            In the input's columns and units. A table that held words comes back as a pandas frame,
            with the likeliest levels.
        """
        check_is_fitted(self)
        positions = Data(as_source(X, is_finite=True))
        if positions.shape[1] != self._n_features_out:
            raise ValueError(f"The map has {self._n_features_out} columns, but X has {positions.shape[1]}.")
        selection = self.preparation_.selection
        width = len(selection.labels) if selection else self.n_features_in_
        rows = self._each_block(positions, partial(_decoded_rows, self.map_, self.preparation_), width)
        return selection.decode(np.asarray(rows)) if selection else rows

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
        return self._denoised(self._data(X))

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
        return self._taken(self._data(X), rows)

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
        return self._scored(self._data(X))

    def _taken(self, data: Data, rows: Any) -> Matrix:
        if rows is None:
            return data.take(np.arange(len(data)))
        rows = np.asarray(rows)
        are_numbers = rows.ndim == 1 and len(rows) and rows.dtype.kind in "iu"
        if not are_numbers or rows[0] < 0 or rows[-1] >= len(data) or (rows[1:] <= rows[:-1]).any():
            raise ValueError(f"rows must be rising row numbers from 0 to {len(data) - 1:,}.")
        return data.take(rows)

    def _scored(self, data: Data) -> float:
        if isinstance(self.map_, NeighborMap) and data.is_precomputed:
            return _quality_of_given(data, self.map_, self.embedding_)
        from uncrumple.metrics import map_quality

        return map_quality(data, self._placed(data))

    def _map_of_coordinates(self, wanted: str, error: type[Exception] = AttributeError) -> NeighborMap | NetworkMap:
        check_is_fitted(self)
        if isinstance(self.map_, NeighborMap) and not self.map_.coordinates:
            raise error(f'{wanted} works on coordinates, so it needs metric="euclidean" or "cosine".')
        return self.map_

    def _describe(self) -> None:
        self._n_features_out = self.embedding_.shape[1]
        for module in ("encoder_", "decoder_"):  # an earlier fit's
            self.__dict__.pop(module, None)

    def _embedded(self, fitted: NeighborMap | NetworkMap, rows: Data) -> np.ndarray:
        """The map of the `rows` that it was fitted to."""
        dtype, n_threads = rows.dtype, thread_count(self.n_jobs)
        with serial_blas():
            if isinstance(fitted, NetworkMap):
                with progress("Placing", len(rows), unit="rows", shown=self.verbose) as advance:
                    return computed(rows.map_blocks(fitted.encode, (self.n_components,), dtype, n_threads, advance))
            numbers, places = fitted.rows, fitted.laid_out()
            embedding: np.ndarray = np.empty((len(rows), self.n_components), dtype)
            embedding[numbers] = places
            others = np.delete(np.arange(len(rows)), numbers)  # copies, outliers, or rows past the memory
            embedding[others] = rows.map_some(others, fitted.encode, self.n_components, dtype, n_threads)
        return embedding

    def _placed(self, data: Data) -> Any:
        return self._each_block(data, self.map_.encode, self._n_features_out)


def _quality_of_given(given: Data, fitted: NeighborMap, embedding: np.ndarray) -> float:
    """The score for `given` distances: those that were fitted, or those from new rows to the fitted ones."""
    from uncrumple.metrics._scores import map_quality, quality_beside_fitted

    numbers = sample_rows(len(given), 1 + limits.PART_CELLS // given.shape[1])
    some = given.take(numbers)
    is_square = len(given) == len(embedding)
    if not sparse.issparse(some):
        if is_square and some[np.arange(len(some)), numbers].max() <= rounding(some.max()):
            return map_quality(given, embedding)
        return quality_beside_fitted(some, fitted.encode(some), embedding)
    assert fitted.affinities is not None
    graph, nearest = given.take_all(), fitted.rows[fitted.affinities.neighbors[:, 0]]
    if not is_square or ((graph + graph.T)[fitted.rows, nearest] > 0).mean() < 0.5:
        raise ValueError("Only the fitted graph can be scored, as new nodes' edges do not give their paths.")
    return map_quality(given, embedding)


def _decoded_rows(fitted: NeighborMap | NetworkMap, preparation: Preparation, positions: np.ndarray) -> np.ndarray:
    return preparation.undo(fitted.decode(positions))


def to_onnx(model: Mapper, path: str | os.PathLike[str], *, dtype: DTypeLike = np.float32) -> None:
    """Write one ONNX file that does what ``model.transform`` does, preprocessing included.

    The graph takes "X" (n_samples, n_features) and gives "map" (n_samples, n_components). It cannot raise errors,
    so rows that `transform` would refuse come out as NaN or as nonsense, and records with gaps as NaN.

    The file of a refined model holds the training rows' principal coordinates, and measures each row's distance to
    all of them, so give it a few thousand rows at a time. With ``refine=False`` it holds the network alone.

    Parameters
    ----------
    model : fitted Uncrumple or MRTG
    path : str or path
    dtype : numpy.float32 or numpy.float64, default=numpy.float32
        Of the graph's input and output. Choose float64 for data far from the origin.

    Raises
    ------
    ValueError
        If a row's place is no function of that row alone: the model smooths in time, or was fitted with `batch`.

    Examples
    --------
    >>> from uncrumple import Uncrumple, datasets, to_onnx
    >>> model = Uncrumple(refine=False, max_steps=10).fit(datasets.circle(100).points)
    >>> to_onnx(model, "map.onnx")  # doctest: +SKIP
    """
    if not isinstance(model, Mapper):
        raise TypeError(f"to_onnx takes an Uncrumple or an MRTG, not a {type(model).__name__}.")
    check_is_fitted(model)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    require("torch", extra="onnx", purpose="Export to ONNX")
    require("onnxscript", extra="onnx", purpose="Export to ONNX")
    from uncrumple.nn._onnx import export

    export(model.preparation_, model._map_of_coordinates("to_onnx", ValueError), model.n_features_in_, path, dtype)
