"""A trained encoder or decoder as NumPy arrays, so that a fitted model runs without torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from uncrumple._arrays.rows import Matrix, dense

_BLOCK_ROWS = 256  # a block's activations stay in the cache


@dataclass(frozen=True, eq=False)
class Affine:
    """The map ``(x - before) @ matrix + after``. A `matrix` with no axes is a factor."""

    before: np.ndarray
    matrix: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, before: Any, matrix: Any, after: Any = 0.0) -> "Affine":
        return cls(*(np.array(value, np.float64, order="C") for value in (before, matrix, after)))

    def inverse(self) -> "Affine":
        """Of a map whose `matrix` is a factor, or has orthogonal columns."""
        matrix = (self.matrix / (self.matrix**2).sum(0)).T if self.matrix.ndim else 1 / self.matrix
        return Affine.of(self.after, matrix, self.before)

    def __call__(self, rows: Matrix) -> np.ndarray:
        if not self.matrix.ndim:
            return (dense(rows) - self.before) * self.matrix + self.after
        if sparse.issparse(rows):
            return rows @ self.matrix - self.before @ self.matrix + self.after
        return (rows - self.before) @ self.matrix + self.after


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers between two affine maps, in float64, where a row's companions cannot round it.

    With `linear`, the core is `uncrumple.nn._networks.LinearPlusNetwork`. Without, it is the paper's GELU network.
    With `linear` and no layers, it is a linear map.
    """

    entry: Affine
    weights: dict[str, np.ndarray]  # the core's `state_dict`
    exit: Affine
    ends_in_sigmoid: bool = False

    @classmethod
    def of(cls, entry: Affine, core: Any, exit: Affine, *, ends_in_sigmoid: bool = False) -> "Network":
        """From a trained torch module, on any device."""
        weights = {name: value.cpu().numpy().astype(np.float64) for name, value in core.state_dict().items()}
        return cls(entry, weights, exit, ends_in_sigmoid)

    def __call__(self, rows: Matrix) -> np.ndarray:
        return self.exit(self.core(self.entry(rows)))

    @property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight (out, in) and bias (out,), from first to last."""
        prefix = "network." if "linear" in self.weights else ""
        count = sum(name.endswith(".weight") for name in self.weights)
        return [(self.weights[f"{prefix}{2 * i}.weight"], self.weights[f"{prefix}{2 * i}.bias"]) for i in range(count)]

    def core(self, x: np.ndarray) -> np.ndarray:
        layers = self.layers
        if not layers:
            return x @ self.weights["linear"]
        return np.concatenate([self._forward(x[at : at + _BLOCK_ROWS], layers) for at in range(0, len(x), _BLOCK_ROWS)])

    def state(self) -> dict[str, np.ndarray]:
        """The `state_dict` of the three stages as a ``torch.nn.Sequential``."""
        return {
            **{f"0.{name}": value for name, value in _affine_state(self.entry).items()},
            **{f"1.{name}": value for name, value in self.weights.items()},
            **{f"2.{name}": value for name, value in _affine_state(self.exit).items()},
        }

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray], *, ends_in_sigmoid: bool = False) -> "Network":
        entry, exit = (Affine(state[f"{i}.before"], state[f"{i}.matrix"], state[f"{i}.after"]) for i in (0, 2))
        weights = {name.removeprefix("1."): value for name, value in state.items() if name.startswith("1.")}
        return cls(entry, weights, exit, ends_in_sigmoid)

    def _forward(self, x: np.ndarray, layers: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        is_residual = "linear" in self.weights
        hidden = self.weights["gain"] * x if is_residual else x
        for weight, bias in layers[:-1]:
            hidden = hidden @ weight.T
            hidden += bias
            hidden = _silu(hidden) if is_residual else hidden * special.ndtr(hidden)
        output = hidden @ layers[-1][0].T + layers[-1][1]
        if is_residual:
            return x @ self.weights["linear"] + 0.3 * output
        return special.expit(output) if self.ends_in_sigmoid else output


def _affine_state(affine: Affine) -> dict[str, np.ndarray]:
    return {"before": affine.before, "matrix": affine.matrix, "after": affine.after}


def _silu(x: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        divisor = np.exp(-x)
    divisor += 1
    return np.divide(x, divisor, out=divisor)
