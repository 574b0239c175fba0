"""A trained autoencoder as NumPy arrays, so that a fitted model runs without torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uncrumple._arrays.pca import Affine
from uncrumple._arrays.rows import Matrix, runs
from uncrumple._layout.placement import on_grid

_BLOCK_ROWS = 256  # a block's activations stay in the cache


@dataclass(frozen=True, eq=False)
class Layers:
    """Dense layers in float64, where a row's companions cannot round it.

    With the weight "linear", they are a `LinearPlusNetwork`. Without, they are the paper's GELU network.
    """

    weights: dict[str, np.ndarray]  # the module's `state_dict`
    ends_in_sigmoid: bool = False

    @classmethod
    def of(cls, module: Any, *, ends_in_sigmoid: bool = False) -> "Layers":
        """From a trained torch module, on any device."""
        weights = {name: value.cpu().numpy().astype(np.float64) for name, value in module.state_dict().items()}
        return cls(weights, ends_in_sigmoid)

    @property
    def is_residual(self) -> bool:
        return "linear" in self.weights

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight (out, in) and bias (out,), from first to last."""
        prefix = "network." if self.is_residual else ""
        count = sum(name.endswith(".weight") for name in self.weights)
        return [(self.weights[f"{prefix}{2 * i}.weight"], self.weights[f"{prefix}{2 * i}.bias"]) for i in range(count)]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self._forward(x[part]) for part in runs(len(x), _BLOCK_ROWS)])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        hidden = self.weights["gain"] * x if self.is_residual else x
        for weight, bias in self.layers[:-1]:
            hidden = hidden @ weight.T
            hidden += bias
            hidden = _silu(hidden) if self.is_residual else hidden * special.ndtr(hidden)
        output = hidden @ self.layers[-1][0].T + self.layers[-1][1]
        if self.is_residual:
            return x @ self.weights["linear"] + 0.3 * output
        return special.expit(output) if self.ends_in_sigmoid else output


@dataclass(frozen=True, eq=False)
class Network:
    """Layers between two affine maps, which lead from the data's units and back to them."""

    entry: Affine
    layers: Layers
    exit: Affine

    def __call__(self, rows: Matrix) -> np.ndarray:
        return self.exit(self.layers(self.entry(rows)))


@dataclass(frozen=True, eq=False)
class NetworkMap:
    """A map that holds no training row."""

    encoder: Network
    decoder: Network

    def encode(self, rows: Matrix) -> np.ndarray:
        return self.encoder.exit(on_grid(self.encoder.layers(self.encoder.entry(rows))))

    def decode(self, embedding: np.ndarray) -> np.ndarray:
        return self.decoder(embedding)


def _silu(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        divisor = np.exp(-x)
    divisor += 1
    return np.divide(x, divisor, out=divisor)
