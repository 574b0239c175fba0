"""What Uncrumple and MRTG share: an encoder and a decoder that work in the data's units."""

from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted
from torch import nn

from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._arrays.sources import map_rows, take_rows
from uncrumple._estimators.base import COUNT, NOT_NEGATIVE, Estimator, from_torch
from uncrumple._training.devices import serial_torch
from uncrumple.nn._networks import Affine

SCORED_ROWS = 20_000
_GRID = 2.0**-30  # a matrix product's last bits depend on a row's position, which would part duplicates


class Mapper(ClassNamePrefixFeaturesOutMixin, Estimator):
    """Subclasses give `fit`, `_denoise`, and the networks' shapes in `_blank_networks`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "n_components": [COUNT],
        "topology_weight": [NOT_NEGATIVE],
        "geometry_weight": [NOT_NEGATIVE],
        "decoder_weight": [NOT_NEGATIVE],
        "device": [str, torch.device],
        "verbose": ["verbose"],
    }
    n_components: int
    embedding_: np.ndarray
    history_: dict[str, np.ndarray]
    encoder_: nn.Sequential
    decoder_: nn.Sequential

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

    def _embed(self, source: Any) -> None:
        self._n_features_out = self.n_components
        self.embedding_ = np.asarray(self._placed(source))

    def _placed(self, source: Any) -> Any:
        with serial_torch():
            return self._each_block(source, Mapper._encode, self._n_features_out)

    def _denoise(self, rows: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _blank_networks(self, state: dict[str, Any]) -> tuple[nn.Module, nn.Module]:
        raise NotImplementedError

    def _encode(self, rows: Matrix) -> np.ndarray:
        entry, network, to_units = self.encoder_
        with torch.no_grad():
            if sparse.issparse(rows) and entry.matrix.ndim:
                matrix, centre = np.asarray(entry.matrix), np.asarray(entry.before)
                inputs = torch.from_numpy(rows @ matrix - centre @ matrix)
            else:
                inputs = entry(torch.tensor(dense(rows)))
            return to_units((network(inputs) / _GRID).round() * _GRID).numpy()

    def _decode(self, positions: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._preprocessing.undo(self.decoder_(torch.tensor(positions)).numpy())

    def _keep_networks(self, encoder: list[nn.Module], decoder: list[nn.Module]) -> None:
        """Trained in float32 on any device; kept on the CPU in float64, where a row's companions cannot round it."""
        self.encoder_, self.decoder_ = (
            nn.Sequential(*stages).to("cpu", torch.float64).requires_grad_(False).eval()
            for stages in (encoder, decoder)
        )

    def _state(self) -> dict[str, Any]:
        return {
            "embedding": self.embedding_,
            "history": self.history_,
            "encoder": {name: value.numpy() for name, value in self.encoder_.state_dict().items()},
            "decoder": {name: value.numpy() for name, value in self.decoder_.state_dict().items()},
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.embedding_, self.history_ = state["embedding"], state["history"]
        self._n_features_out = self.embedding_.shape[1]
        saved = state["encoder"], state["decoder"]
        self._keep_networks(
            *(
                [_affine(weights, 0), core, _affine(weights, 2)]
                for weights, core in zip(saved, self._blank_networks(state), strict=True)
            )
        )
        for network, weights in zip((self.encoder_, self.decoder_), saved, strict=True):
            network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})


def _affine(weights: dict[str, np.ndarray], stage: int) -> Affine:
    return Affine(*(weights[f"{stage}.{name}"] for name in ("before", "matrix", "after")))


def layer_sizes(weights: dict[str, np.ndarray]) -> list[int]:
    """The widths of a saved network, from its input to its output."""
    shapes = [value.shape for name, value in weights.items() if name.endswith(".weight")]
    return [shapes[0][1], *(shape[0] for shape in shapes)]
