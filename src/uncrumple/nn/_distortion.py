"""The relaxed distortion measure: equation 10 of Wang and Zhou, after Lee et al."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.tensors import as_rows
from uncrumple._jit import kernel
from uncrumple.nn._signature import KnownGradients


class RelaxedDistortion(nn.Module):
    """How far a map is from a scaled isometry: ``D² E[tr H²] / E[tr H]² - D``, where H = JᵀJ.

    For a map from D to d < D dimensions the least value is D²/d - D. The Jacobian is exact, at the cost of one
    backward pass for each of the d outputs.

    Parameters
    ----------
    relative : bool, default=False
        Return ``1 - E[tr H]² / (min(d, D) E[tr H²])``, which runs from 0 for a scaled isometry to 1, whatever D is.
        One weight then serves other data.
    bare_ratio : bool, default=False
        Return ``E[tr H²] / E[tr H]²`` alone, which the paper's weights multiply.
    mixup : bool, default=False
        Measure at random mixtures of two points instead of at the points, as the paper's runs did.

    References
    ----------
    Wang and Zhou (2025), Latent Manifold Reconstruction and Representation with Topological and Geometrical
    Regularization, equation 10. They credit the measure to Lee et al.

    Examples
    --------
    >>> import torch
    >>> from uncrumple.nn import RelaxedDistortion
    >>> points = torch.eye(2)
    >>> RelaxedDistortion()(lambda x: 3 * x, points).item()
    0.0
    >>> round(RelaxedDistortion()(lambda x: x * torch.tensor([1.0, 3.0]), points).item(), 2)
    1.28
    >>> round(RelaxedDistortion(relative=True)(lambda x: x * torch.tensor([1.0, 3.0]), points).item(), 2)
    0.39
    """

    def __init__(self, *, relative: bool = False, bare_ratio: bool = False, mixup: bool = False) -> None:
        super().__init__()
        if relative and bare_ratio:
            raise ValueError("relative and bare_ratio are two forms of the measure, so choose one.")
        self.relative = relative
        self.bare_ratio = bare_ratio
        self.mixup = mixup

    def forward(
        self, encoder: Callable[[Tensor], Tensor], points: Tensor, *, generator: torch.Generator | None = None
    ) -> Tensor:
        """Measure the distortion of `encoder`.

        Parameters
        ----------
        encoder : callable
            From (n, ...) to (n, ...). It must treat each row on its own. So the batch normalisation of a module uses
            its running statistics here, and does not update them.
        points : Tensor of shape (n, ...)
            Where to measure. D is the number of values in a row, such as an image's pixels.
        generator : torch.Generator, default=None
            On the CPU. Draws the mixtures; None is torch's global one.

        Returns
        -------
        Tensor of shape ()
            The measure.
        """
        rows = as_rows(points)
        if self.mixup:
            partners, shares = _mixtures(len(rows), generator)
            rows = torch.lerp(rows, rows[partners.to(rows.device)], shares.to(rows))
        with _running_statistics(encoder):
            jacobians = _jacobians(lambda flat: as_rows(encoder(flat.reshape(points.shape))), rows)
        ratio = trace_ratio(jacobians)
        if self.relative:  # the ratio is at least 1 / d, except that it is 0 for a constant encoder
            return 1 - (ratio > 0) / (min(jacobians.shape[1:]) * torch.where(ratio > 0, ratio, 1))
        return ratio if self.bare_ratio else rows.shape[1] ** 2 * ratio - rows.shape[1]


def trace_ratio(jacobians: Tensor) -> Tensor:
    """``E[tr H²] / E[tr H]²`` of (n, a, b) Jacobians. JJᵀ has the same traces as JᵀJ."""
    metric = jacobians @ jacobians.mT
    size = (jacobians * jacobians).sum() / len(jacobians)
    return ((metric / torch.where(size > 0, size, 1)) ** 2).sum() / len(jacobians)


@contextmanager
def _running_statistics(encoder: object) -> Iterator[None]:
    """A batch's own statistics would tie each row's Jacobian to the other rows."""
    modules = encoder.modules() if isinstance(encoder, nn.Module) else ()
    layers = [layer for layer in modules if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training]
    try:
        for layer in layers:
            layer.eval()
        yield
    finally:
        for layer in layers:
            layer.train()


def _jacobians(encoder: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = points if points.requires_grad else points.detach().requires_grad_()
        rows = [
            torch.autograd.grad(total, inputs, retain_graph=True, create_graph=differentiable)[0]
            for total in encoder(inputs).sum(0)
        ]
    return torch.stack(rows, 1)


def _mixtures(n: int, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    return torch.randperm(n, generator=generator), torch.rand(n, 1, generator=generator)


def fused_distortion(encoder: nn.Sequential, points: Tensor, generator: torch.Generator) -> Tensor:
    """The bare ratio at mixtures, for a Linear-GELU-Linear `encoder` in float32 on the CPU, from one kernel."""
    first, bias, last, _ = encoder.parameters()
    inputs = points, first, bias, last
    value, *gradients = _shallow_ratio(
        *(part.detach().numpy() for part in (*inputs, *_mixtures(len(points), generator)))
    )
    return KnownGradients.apply(value, gradients, *inputs)


@kernel
def _shallow_ratio(
    x: np.ndarray, first: np.ndarray, bias: np.ndarray, last: np.ndarray, partners: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The ratio, and its gradients for the first four arguments. J = last diag(slope) first at each mixture."""
    n, dim = x.shape
    n_out, width = last.shape
    mixed = np.empty((n, dim))
    slope = np.empty((n, width))
    bend = np.empty((n, width))
    jacobian = np.zeros((n, n_out, dim))
    metric = np.zeros((n, n_out, n_out))
    size = 0.0
    square = 0.0
    for i in range(n):
        for c in range(dim):
            mixed[i, c] = x[i, c] + shares[i, 0] * (x[partners[i], c] - x[i, c])
        for h in range(width):
            t = np.float64(bias[h])
            for c in range(dim):
                t += first[h, c] * mixed[i, c]
            density = math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
            slope[i, h] = (1 + math.erf(t / math.sqrt(2))) / 2 + t * density
            bend[i, h] = (2 - t * t) * density
            for a, c in np.ndindex(n_out, dim):
                jacobian[i, a, c] += last[a, h] * slope[i, h] * first[h, c]
        for a, b in np.ndindex(n_out, n_out):
            for c in range(dim):
                metric[i, a, b] += jacobian[i, a, c] * jacobian[i, b, c]
            size = size + (a == b) * metric[i, a, b]
            square = square + metric[i, a, b] ** 2

    size = size or 1.0
    d_x = np.zeros_like(x)
    d_first = np.zeros_like(first)
    d_bias = np.zeros_like(bias)
    d_last = np.zeros_like(last)
    for i, h in np.ndindex(n, width):
        d_t = 0.0
        for a, c in np.ndindex(n_out, dim):
            d_jacobian = -square / size * jacobian[i, a, c]
            for b in range(n_out):
                d_jacobian += metric[i, a, b] * jacobian[i, b, c]
            d_jacobian *= 4 * n / size**2
            d_last[a, h] += d_jacobian * slope[i, h] * first[h, c]
            d_first[h, c] += d_jacobian * last[a, h] * slope[i, h]
            d_t += d_jacobian * last[a, h] * bend[i, h] * first[h, c]
        d_bias[h] += d_t
        for c in range(dim):
            d_first[h, c] += d_t * mixed[i, c]
            d_x[i, c] += d_t * first[h, c] * (1 - shares[i, 0])
            d_x[partners[i], c] += d_t * first[h, c] * shares[i, 0]
    return n * square / size**2, d_x, d_first, d_bias, d_last
