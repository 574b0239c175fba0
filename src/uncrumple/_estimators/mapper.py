"""What Uncrumple and MRTG share: an encoder and a decoder that work in the data's units."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted

from uncrumple._arrays.rows import Matrix, sample_rows
from uncrumple._arrays.sources import map_rows, take_rows
from uncrumple._estimators.base import COUNT, NOT_NEGATIVE, Estimator, from_torch
from uncrumple._estimators.fitted_map import FittedMap
from uncrumple._progress import progress

if TYPE_CHECKING:
    from torch import nn

SCORED_ROWS = 20_000


class Mapper(ClassNamePrefixFeaturesOutMixin, Estimator):
    """Subclasses give `fit`, `_denoise` and a `_fit` that ends in `_keep_map`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "n_components": [COUNT],
        "topology_weight": [NOT_NEGATIVE],
        "geometry_weight": [NOT_NEGATIVE],
        "decoder_weight": [NOT_NEGATIVE],
        "device": "no_validation",  # checked by use, which needs torch
        "verbose": ["verbose"],
    }
    n_components: int
    verbose: bool
    embedding_: np.ndarray
    history_: dict[str, np.ndarray]

    @cached_property
    def encoder_(self) -> "nn.Sequential":
        """From processed rows to the map, as a torch module in float64."""
        check_is_fitted(self)
        from uncrumple._estimators.modules import as_module

        return as_module(self._map.encoder, self._map.placement)

    @cached_property
    def decoder_(self) -> "nn.Sequential":
        """From the map to processed rows, as a torch module in float64."""
        check_is_fitted(self)
        from uncrumple._estimators.modules import as_module

        return as_module(self._map.decoder)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit to X (n_samples, n_features) and return its map (n_samples, n_components)."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Any:
        """Place X (n_samples, n_features) on the map, each row on its own. A Dask array gives a lazy one."""
        return self._placed(self._source(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode map positions (n_samples, n_components) to rows (n_samples, n_features)."""
        check_is_fitted(self)
        positions = check_array(from_torch(X), dtype=[np.float64, np.float32])
        if positions.shape[1] != self._n_features_out:
            raise ValueError(f"The map has {self._n_features_out} columns, but X has {positions.shape[1]}.")
        return map_rows(positions, self._decode, (self.n_features_in_,), positions.dtype, 1)

    def denoise(self, X: Any) -> Any:
        """Move X (n_samples, n_features) onto the manifold, each row on its own. A Dask array gives a lazy one."""
        return self._each_block(self._source(X), type(self)._denoise, self.n_features_in_)

    def prepare(self, X: Any) -> Any:
        """X (n_samples, n_features) after `preprocess` and `metric`, in memory: the rows to judge the map against."""
        source = self._source(X)
        return self._preprocessing(take_rows(source, np.arange(source.shape[0])))

    def score(self, X: Any, y: Any = None) -> float:
        """`uncrumple.metrics.map_quality` of the map of X (n_samples, n_features). Higher is better."""
        from uncrumple.metrics import map_quality

        source = self._source(X)
        rows = take_rows(source, sample_rows(source.shape[0], SCORED_ROWS))
        return map_quality(self._preprocessing(rows), self._placed(rows), unroll=getattr(self, "unroll", False))

    def _keep_map(self, fitted: FittedMap, history: dict[str, np.ndarray], source: Any) -> None:
        self._map = fitted
        self.history_ = history
        self._n_features_out = self.n_components
        for module in ("encoder_", "decoder_"):  # an earlier fit's
            vars(self).pop(module, None)
        with progress("Placing", source.shape[0], unit="rows", shown=self.verbose) as advance:
            self.embedding_ = np.asarray(self._each_block(source, Mapper._encode, self.n_components, advance=advance))

    def _placed(self, source: Any) -> Any:
        return self._each_block(source, Mapper._encode, self._n_features_out)

    def _denoise(self, rows: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _encode(self, rows: Matrix) -> np.ndarray:
        return self._map.encode(rows)

    def _decode(self, positions: np.ndarray) -> np.ndarray:
        return self._preprocessing.undo(self._map.decoder(positions))

    def _state(self) -> dict[str, Any]:
        return {"embedding": self.embedding_, "history": self.history_, **self._map.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.embedding_ = state["embedding"]
        self.history_ = state["history"]
        self._n_features_out = self.embedding_.shape[1]
        self._map = FittedMap.from_state(state)
