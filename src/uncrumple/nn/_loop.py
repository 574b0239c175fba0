"""The one training loop."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._progress import progress

Batch = TypeVar("Batch")
_HISTORY_POINTS = 100


class Term(NamedTuple):
    """One part of the loss on one step."""

    value: Tensor
    weight: float


class Adam:
    """Adam on one flat vector. torch.optim's first use imports its compiler, which takes as long as a small fit."""

    def __init__(self, module: nn.Module, *, decay: float = 0.999) -> None:
        self.parameters = list(module.parameters())
        self._decay = decay
        self._count = 0
        self._values = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self._values, self.parameters)  # each parameter becomes a view of the vector
        self._mean = torch.zeros_like(self._values)
        self._square = torch.zeros_like(self._values)

    def step(self, rate: float) -> None:
        """Use up the gradients. A module that took no part in this step is left as it is."""
        if all(p.grad is None for p in self.parameters):
            return
        gradient = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).view(-1) for p in self.parameters])
        for parameter in self.parameters:
            parameter.grad = None
        self._count += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient.square_(), 1 - self._decay)
        unbias = (1 - self._decay**self._count) ** 0.5
        scale = self._square.sqrt().add_(1e-8 * unbias)
        self._values.addcdiv_(self._mean, scale, value=-rate * unbias / (1 - 0.9**self._count))


def train(
    objective: Callable[[Batch], dict[str, Term]],
    batches: Iterable[Batch],
    optimisers: Sequence[Adam],
    rates: np.ndarray,
    verbose: bool,
) -> dict[str, np.ndarray]:
    """Take one step per learning rate. Returns "step" and each term's unweighted mean over the steps up to it."""
    window = -(-len(rates) // _HISTORY_POINTS)
    pending = defaultdict(list)
    records: list[dict[str, float]] = []
    with torch.enable_grad(), progress("Training", len(rates), shown=verbose) as advance:
        for step, (rate, batch) in enumerate(zip(rates.tolist(), batches, strict=False), 1):
            terms = objective(batch)
            values = torch.stack([term.value for term in terms.values()])
            (values @ values.new_tensor([term.weight for term in terms.values()])).backward()
            for optimiser in optimisers:
                optimiser.step(rate)
            for name, value in zip(terms, values.detach(), strict=True):
                pending[name].append(value)
            if step % window == 0 or step == len(rates):
                means = {name: torch.stack(seen).mean().item() for name, seen in pending.items()}
                if not np.isfinite(list(means.values())).all():
                    raise ValueError(f"Training diverged at step {step}. Lower the learning rate or the weights.")
                records.append({**(records[-1] if records else {}), **means, "step": step})
                pending.clear()
            advance(1)
    names = sorted(records[-1], key=lambda name: name != "step")
    first = {name: next(record[name] for record in records if name in record) for name in names}
    return {name: np.array([record.get(name, first[name]) for record in records]) for name in names}


def ramp(n_steps: int, peak: float) -> np.ndarray:
    """Learning rates that rise quickly, hold, and fall in a line to zero."""
    steps = np.arange(n_steps)
    return peak * np.minimum(1, np.minimum((steps + 1) / 30, (1 - steps / n_steps) / 0.6))
