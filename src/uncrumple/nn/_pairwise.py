"""The two terms that Uncrumple adds to the paper's: distances at large, and neighbourhoods.

Each has a plain form for any device, and a kernel that gives its value and gradient in one pass on the CPU.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uncrumple._jit import kernel

_SOFTENING = 1e-12


def stress(z: Tensor, targets: Tensor) -> Tensor:
    """Mean squared difference between the distances within `z` (n, d) and the symmetric `targets` (n, n)."""
    return _Fused.apply(_stress, z, targets.numpy()) if _is_fusable(z) else plain_stress(z, targets)


def plain_stress(z: Tensor, targets: Tensor) -> Tensor:
    return (((_squares(z) + _SOFTENING).sqrt() - targets) ** 2).mean()


def neighbor_loss(z: Tensor, edges: Tensor, weights: Tensor, width: float) -> Tensor:
    """t-SNE's loss, with a Cauchy kernel of the given `width`, estimated from a batch.

    Row i + n/2 of `z` (n, d) was drawn as a neighbour of row i, so those pairs are no sample of the rest and do
    not repel. `edges` (m, 2) attract, with `weights` (m,) that sum to 1.
    """
    if _is_fusable(z):
        return _Fused.apply(_neighbor_loss, z, edges.numpy(), weights.numpy(), width)
    return plain_neighbor_loss(z, edges, weights, width)


def plain_neighbor_loss(z: Tensor, edges: Tensor, weights: Tensor, width: float) -> Tensor:
    n = len(z)
    scaled = _squares(z) / width**2
    same = torch.eye(n, dtype=z.dtype, device=z.device)
    closeness = (1 - same - same.roll(n // 2, 0)) / (1 + scaled)
    return weights @ scaled[edges[:, 0], edges[:, 1]].log1p() + (closeness.sum() / n**2 + _SOFTENING).log()


def _squares(z: Tensor) -> Tensor:
    return ((z[:, None] - z) ** 2).sum(2)


def _is_fusable(z: Tensor) -> bool:
    return z.device.type == "cpu" and z.dtype == torch.float32


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Callable[..., float], z: Tensor, *arguments: Any) -> Tensor:
        columns = np.ascontiguousarray(z.detach().numpy().T)  # a row per axis, so that loops over points vectorise
        gradient = np.zeros_like(columns)
        value = function(columns, gradient, *arguments)
        context.gradient = torch.from_numpy(gradient.T)
        context.n_arguments = len(arguments)
        return z.new_full((), value)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Any:
        return None, upstream * context.gradient, *[None] * context.n_arguments


@kernel
def _squares_from(z: np.ndarray, i: int, out: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = 0
    for axis in range(len(z)):
        column = z[axis]
        here = z[axis, i]
        for j in range(len(out)):
            out[j] += (here - column[j]) * (here - column[j])


@kernel
def _sum_forces(z: np.ndarray, i: int, factors: np.ndarray, gradient: np.ndarray) -> None:
    for axis in range(len(z)):
        column = z[axis]
        here = z[axis, i]
        total = np.float32(0)
        for j in range(len(factors)):
            total += factors[j] * (here - column[j])
        gradient[axis, i] = total


@kernel
def _stress(z: np.ndarray, gradient: np.ndarray, targets: np.ndarray) -> float:
    n = z.shape[1]
    value = 0.0
    work = np.empty(n, np.float32)
    share = np.float32(4 / n**2)
    for i in range(n):
        _squares_from(z, i, work)
        wanted = targets[i]
        total = np.float32(0)
        for j in range(n):
            distance = np.sqrt(work[j] + np.float32(_SOFTENING))
            error = distance - wanted[j]
            total += error * error
            work[j] = share * error / distance
        value += float(total)
        _sum_forces(z, i, work, gradient)
    return value / n**2


@kernel
def _neighbor_loss(z: np.ndarray, gradient: np.ndarray, edges: np.ndarray, weights: np.ndarray, width: float) -> float:
    n = z.shape[1]
    closeness = 0.0
    work = np.empty(n, np.float32)
    sharpness = np.float32(width**-2)
    one = np.float32(1)
    for i in range(n):
        _squares_from(z, i, work)
        work[i] = work[(i + n // 2) % n] = np.inf
        total = np.float32(0)
        for j in range(n):
            q = one / (one + sharpness * work[j])
            total += q
            work[j] = q * q
        closeness += float(total)
        _sum_forces(z, i, work, gradient)
    closeness += _SOFTENING * n**2
    for axis in range(len(z)):
        for i in range(n):
            gradient[axis, i] *= -4 * sharpness / closeness

    value = np.log(closeness / n**2)
    for e in range(len(edges)):
        i = edges[e, 0]
        j = edges[e, 1]
        stretch = 1.0
        for axis in range(len(z)):
            stretch += sharpness * (z[axis, i] - z[axis, j]) * (z[axis, i] - z[axis, j])
        value += weights[e] * np.log(stretch)
        for axis in range(len(z)):
            pull = 2 * sharpness * weights[e] / stretch * (z[axis, i] - z[axis, j])
            gradient[axis, i] += pull
            gradient[axis, j] -= pull
    return value
