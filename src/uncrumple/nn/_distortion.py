"""The relaxed distortion measure: equation 10 of Wang and Zhou, after Lee et al."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class RelaxedDistortion(nn.Module):
    """How far a map is from a scaled isometry: ``D² E[tr H²] / E[tr H]² - D``, where H = JᵀJ.

    For a map from D to d < D dimensions the least value is D²/d - D. The Jacobian is exact, at the cost of one
    backward pass for each of the d outputs.

    Parameters
    ----------
    bare_ratio : bool
        Return ``E[tr H²] / E[tr H]²`` alone, which the paper's weights multiply.
    mixup : bool
        Measure at random mixtures of two points instead of at the points, as the paper's runs did.
    """

    def __init__(self, *, bare_ratio: bool = False, mixup: bool = False) -> None:
        super().__init__()
        self.bare_ratio, self.mixup = bare_ratio, mixup

    def forward(
        self, encoder: Callable[[Tensor], Tensor], points: Tensor, *, generator: torch.Generator | None = None
    ) -> Tensor:
        """The measure, a scalar, of `encoder` over `points` (n, D).

        `encoder` must treat each row on its own. `generator`, on the CPU, draws the mixtures.
        """
        if self.mixup:
            partners = torch.randperm(len(points), generator=generator).to(points.device)
            shares = torch.rand(len(points), 1, generator=generator).to(points)
            points = torch.lerp(points, points[partners], shares)
        ratio = trace_ratio(_jacobians(encoder, points))
        return ratio if self.bare_ratio else points.shape[1] ** 2 * ratio - points.shape[1]


def trace_ratio(jacobians: Tensor) -> Tensor:
    """``E[tr H²] / E[tr H]²`` of (n, a, b) Jacobians. JJᵀ has the same traces as JᵀJ."""
    metric = jacobians @ jacobians.mT
    size = (jacobians * jacobians).sum() / len(jacobians)
    return ((metric / torch.where(size > 0, size, 1)) ** 2).sum() / len(jacobians)


def _jacobians(encoder: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = points if points.requires_grad else points.detach().requires_grad_()
        rows = [
            torch.autograd.grad(total, inputs, retain_graph=True, create_graph=differentiable)[0]
            for total in encoder(inputs).sum(0)
        ]
    return torch.stack(rows, 1)
