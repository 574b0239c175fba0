"""The manifold reconstruction layer: equations 4 and 5 of Wang and Zhou, after Yao et al."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ManifoldReconstruction(nn.Module):
    """Move each point towards the manifold under its neighbours.

    The weighted mean of a ball gives the direction to the manifold. The point then moves to the weighted mean of a
    cylinder along that direction. Where there is no direction, or the ball or the cylinder is empty, it stays.

    Parameters
    ----------
    radii : three positive floats
        Starting values of the ball's radius, the cylinder's radius and the cylinder's half length. They are
        learnt as logarithms, so they stay positive.
    smoothness : int
        The exponent k of the weights.
    """

    def __init__(self, radii: Sequence[float] = (1.0, 0.01, 1.0), *, smoothness: int = 3) -> None:
        super().__init__()
        if len(radii) != 3 or not all(0 < radius < math.inf for radius in radii):
            raise ValueError(f"radii must be three positive numbers, not {radii!r}.")
        if smoothness < 1:
            raise ValueError(f"smoothness must be at least 1, not {smoothness!r}.")
        self.log_radii = nn.Parameter(torch.tensor([math.log(radius) for radius in radii]))
        self.smoothness = smoothness

    @property
    def radii(self) -> Tensor:
        """The current (r0, r1, r2)."""
        return self.log_radii.exp()

    def forward(self, points: Tensor, reference: Tensor | None = None) -> Tensor:
        """Contract `points` (n, D), with neighbours from `reference` (m, D) or from the batch. Memory is O(n m)."""
        others = points if reference is None else reference
        origin = others.detach().mean(0)  # far from the origin, the expanded squares below would cancel
        x, others = points - origin, others - origin
        r0, r1, r2 = self.radii.to(points.dtype)
        squares = torch.addmm((x * x).sum(1, keepdim=True) + (others * others).sum(1), x, others.T, alpha=-2)

        direction = _shift_to_mean(self._bump(squares, r0), x, others)
        length = (direction * direction).sum(1, keepdim=True)
        rounding = (4 * torch.finfo(x.dtype).eps) ** 2 * (x.detach() ** 2).sum(1, keepdim=True)
        moves = length > rounding + torch.finfo(x.dtype).tiny ** 0.5
        axis = direction * torch.where(moves, length, 1).rsqrt()

        along = torch.addmm(-(axis * x).sum(1, keepdim=True), axis, others.T)
        past_the_flat_top = torch.relu(along.abs() - r2 / 2)
        weights = self._bump(past_the_flat_top**2, r2 / 2) * self._bump(squares - along**2, r1)
        return points + moves * _shift_to_mean(weights, x, others)

    def _bump(self, squares: Tensor, radius: Tensor) -> Tensor:
        return torch.relu(1 - squares * radius**-2) ** self.smoothness

    def extra_repr(self) -> str:
        return f"radii={tuple(round(r, 6) for r in self.radii.tolist())}, smoothness={self.smoothness}"


def _shift_to_mean(weights: Tensor, x: Tensor, others: Tensor) -> Tensor:
    """From each x to the weighted mean of `others`; zero where there is no weight."""
    total = weights.sum(1, keepdim=True)
    filled = total > torch.finfo(x.dtype).tiny ** 0.5  # below this the gradient of the quotient overflows
    return filled * (weights @ others / torch.where(filled, total, 1) - x)
