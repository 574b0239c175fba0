"""The manifold reconstruction layer: equations 4 and 5 of Wang and Zhou, after Yao et al."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.tensors import as_rows
from uncrumple._jit import kernel


class ManifoldReconstruction(nn.Module):
    """Move each point towards the manifold under its neighbours.

    The weighted mean of a ball gives the direction to the manifold. The point then moves to the weighted mean of a
    cylinder along that direction. Where there is no direction, or the ball or the cylinder is empty, it stays.

    Parameters
    ----------
    radii : sequence of three positive floats, default=(1.0, 0.01, 1.0)
        Starting values of the ball's radius, the cylinder's radius and the cylinder's half length. They are
        learnt as logarithms, so they stay positive.
    smoothness : int, default=3
        The exponent k of the weights.

    References
    ----------
    Wang and Zhou (2025), Latent Manifold Reconstruction and Representation with Topological and Geometrical
    Regularization, equations 4 and 5. They credit the construction to Yao et al.

    Examples
    --------
    >>> import torch
    >>> from uncrumple.nn import ManifoldReconstruction
    >>> line = torch.stack([torch.linspace(-1, 1, 101), torch.zeros(101)], 1)
    >>> moved = ManifoldReconstruction(radii=(0.3, 0.1, 0.3))(torch.tensor([[0.0, 0.1]]), line)
    >>> bool(moved.abs().max() < 1e-5)
    True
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
        """Move the points. Memory is O(n m).

        Parameters
        ----------
        points : Tensor of shape (n, ...)
            The points to move.
        reference : Tensor of shape (m, ...), default=None
            Where their neighbours come from. None is `points` themselves.

        Returns
        -------
        Tensor of shape (n, ...)
            The moved points.
        """
        others = as_rows(points if reference is None else reference)
        origin = others.detach().mean(0)  # far from the origin, the expanded squares below would cancel
        x = as_rows(points) - origin
        others = others - origin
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
        return points + (moves * _shift_to_mean(weights, x, others)).reshape(points.shape)

    def _bump(self, squares: Tensor, radius: Tensor) -> Tensor:
        return torch.relu(1 - squares * radius**-2) ** self.smoothness

    def extra_repr(self) -> str:
        return f"radii={tuple(round(r, 6) for r in self.radii.tolist())}, smoothness={self.smoothness}"


def _shift_to_mean(weights: Tensor, x: Tensor, others: Tensor) -> Tensor:
    """From each x to the weighted mean of `others`; zero where there is no weight."""
    total = weights.sum(1, keepdim=True)
    filled = total > torch.finfo(x.dtype).tiny ** 0.5  # below this the gradient of the quotient overflows
    return filled * (weights @ others / torch.where(filled, total, 1) - x)


def fused_reconstruction(layer: ManifoldReconstruction, points: Tensor) -> Tensor:
    """``layer(points)`` for float32 on the CPU, from one kernel. Only the radii get a gradient."""
    fixed = layer.log_radii.detach()
    moved, slopes = _contract(np.ascontiguousarray(points.numpy().T), fixed.exp().numpy(), layer.smoothness)
    return torch.addmv(torch.from_numpy(moved), torch.from_numpy(slopes), layer.log_radii - fixed).view(points.shape)


@kernel
def _contract(x: np.ndarray, radii: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For columns `x` (D, n): the contracted points (n D,) and their derivatives by the log radii (n D, 3)."""
    dim, n = x.shape
    moved = np.empty((n, dim), np.float32)
    slopes = np.zeros((n, dim, 3), np.float32)
    offsets = np.empty((dim, n), np.float32)
    squares = np.empty(n, np.float32)
    along = np.empty(n, np.float32)
    axis = np.empty(dim)
    turn = np.empty(dim)
    d_weight = np.empty(3)
    d_total = np.empty(3)
    shift = np.empty(dim)
    r1 = radii[1]
    half = radii[2] / 2
    for i in range(n):
        squares[:] = 0
        along[:] = 0
        for c in range(dim):
            moved[i, c] = here = x[c, i]
            for j in range(n):
                offsets[c, j] = x[c, j] - here
                squares[j] += offsets[c, j] * offsets[c, j]
        if not _ball_axis(offsets, squares, radii[0], k, axis, turn):
            continue
        for c in range(dim):
            part = np.float32(axis[c])
            for j in range(n):
                along[j] += part * offsets[c, j]

        total = shift[:] = d_total[:] = 0.0
        for j in range(n):
            if squares[j] - along[j] * along[j] >= r1 * r1 or abs(along[j]) >= 2 * half:
                continue
            across = (squares[j] - along[j] * along[j]) / (r1 * r1)
            past = max(abs(along[j]) / half - 1, 0.0)
            v = 1 - across
            u = 1 - past * past
            d_along = 0.0
            for c in range(dim):
                d_along += turn[c] * offsets[c, j]
            weight = (u * v) ** k
            by_v = k * u**k * v ** (k - 1)
            by_u = k * v**k * u ** (k - 1)
            d_weight[0] = 2 * d_along * (by_v * along[j] / (r1 * r1) - by_u * past * np.sign(along[j]) / half)
            d_weight[1] = 2 * by_v * across
            d_weight[2] = 2 * by_u * past * (past + 1)
            total += weight
            for c in range(dim):
                shift[c] += weight * offsets[c, j]
            for r in range(3):
                d_total[r] += d_weight[r]
                for c in range(dim):
                    slopes[i, c, r] += d_weight[r] * offsets[c, j]
        for c in range(dim):  # the point itself has weight 1, so the total is never 0
            moved[i, c] += shift[c] / total
            for r in range(3):
                slopes[i, c, r] = (slopes[i, c, r] - shift[c] / total * d_total[r]) / total
    return moved.ravel(), slopes.reshape(-1, 3)


@kernel
def _ball_axis(
    offsets: np.ndarray, squares: np.ndarray, radius: float, k: int, axis: np.ndarray, turn: np.ndarray
) -> bool:
    """Write the unit direction to the ball's mean, and its derivative by the log radius. False if there is none."""
    n = len(squares)
    one = np.float32(1)
    zero = np.float32(0)
    sharpness = np.float32(1 / (radius * radius))
    base = np.empty(n, np.float32)
    power = np.empty(n, np.float32)
    for j in range(n):
        base[j] = max(one - squares[j] * sharpness, zero)
        power[j] = one if base[j] > 0 else zero
    for _ in range(k - 1):
        for j in range(n):
            power[j] *= base[j]
    length = lean = 0.0
    for c in range(len(axis)):
        pull = d_pull = zero
        for j in range(n):
            pull += power[j] * base[j] * offsets[c, j]
            d_pull += power[j] * (one - base[j]) * offsets[c, j]
        axis[c] = pull
        turn[c] = 2 * k * d_pull
        length = length + axis[c] ** 2
        lean = lean + axis[c] * turn[c]
    if length < 1e-18:
        return False
    for c in range(len(axis)):
        turn[c] = (turn[c] - axis[c] * lean / length) / math.sqrt(length)
        axis[c] /= math.sqrt(length)
    return True
