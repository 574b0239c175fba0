"""The encoders and decoders. Each maps between the data's own units and the map's, so it can be used alone."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

_RIDGE = 1e-3  # of the features' mean square; a tenth of it fits 2% better, and decodes empty places wildly


class AffineModule(nn.Module):
    """The fixed map ``(x - before) @ matrix + after``. `matrix` may be a scalar."""

    before: Tensor
    matrix: Tensor
    after: Tensor

    def __init__(self, before: object, matrix: object, after: object = 0.0) -> None:
        super().__init__()
        for name, value in (("before", before), ("matrix", matrix), ("after", after)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.matrix.dtype) - self.before
        return (x @ self.matrix if self.matrix.ndim else x * self.matrix) + self.after


class LinearPlusNetwork(nn.Module):
    """``x @ linear + 0.3 network(gain * x)``: a fixed linear map, refined by SiLU layers of the given `sizes`."""

    linear: Tensor
    gain: Tensor

    def __init__(self, sizes: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        self.register_buffer("linear", torch.zeros(sizes[0], sizes[-1], dtype=torch.float32))
        self.register_buffer("gain", torch.ones((), dtype=torch.float32))
        self.network = dense_layers(sizes, [nn.SiLU() for _ in sizes[2:]], generator)

    @classmethod
    @torch.no_grad()
    def starting_as(
        cls, linear: np.ndarray, hidden: Sequence[int], gain: float, generator: torch.Generator
    ) -> "LinearPlusNetwork":
        """A network that is at first nearly `linear` (n_in, n_out). `gain` sets how fine its first features are."""
        self = cls([len(linear), *hidden, linear.shape[1]], generator)
        self.linear.copy_(torch.from_numpy(linear))
        self.gain.fill_(gain)
        first, *middle, last = (layer for layer in self.network if isinstance(layer, nn.Linear))
        first.weight.normal_(0, 0.25, generator=generator)
        first.bias.normal_(0, 0.15 * gain, generator=generator)  # spreads the bends over inputs of radius 1
        for layer in middle:
            layer.weight.normal_(0, 1.4 * layer.in_features**-0.5, generator=generator)
        last.weight.mul_(0.01)
        last.bias.zero_()
        return self

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.network(self.gain * x), x, self.linear, beta=0.3)

    @torch.no_grad()
    def solve_last_layer(self, x: Tensor, wanted: Tensor) -> None:
        """Correct the last layer by ridge regression, which gradient descent takes hundreds of steps to approach."""
        hidden = self.network[:-1](self.gain * x)
        last = self.network[-1]
        assert isinstance(last, nn.Linear)
        errors = (wanted - x @ self.linear) / 0.3 - last(hidden)
        features = nn.functional.pad(hidden, (0, 1), value=1.0).cpu().double()
        gram = features.T @ features
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
        change = torch.linalg.solve(gram, features.T @ errors.cpu().double()).to(x)
        last.weight.add_(change[:-1].T)
        last.bias.add_(change[-1])


def gelu_network(sizes: Sequence[int], generator: torch.Generator, *, ends_in_sigmoid: bool = False) -> nn.Sequential:
    """The paper's encoder or, ending in a sigmoid, its decoder."""
    bends: list[nn.Module] = [nn.GELU() for _ in sizes[2:]]
    return dense_layers(sizes, [*bends, nn.Sigmoid()] if ends_in_sigmoid else bends, generator)


def dense_layers(sizes: Sequence[int], activations: Sequence[nn.Module], generator: torch.Generator) -> nn.Sequential:
    """Linear layers with torch's usual start, drawn from `generator`. Activations follow the layers in turn."""
    layers: list[nn.Module] = []
    for index, (n_in, n_out) in enumerate(pairwise(sizes)):
        layer = nn.Linear(n_in, n_out, device="meta")  # an ordinary one would draw from the global generator
        for name, shape in (("weight", (n_out, n_in)), ("bias", (n_out,))):
            start = torch.empty(shape, dtype=torch.float32).uniform_(-(n_in**-0.5), n_in**-0.5, generator=generator)
            setattr(layer, name, nn.Parameter(start))
        layers += [layer, *activations[index : index + 1]]
    return nn.Sequential(*layers)
