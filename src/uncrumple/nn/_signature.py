"""The topological signature loss: equations 6 to 8 of Wang and Zhou, after Moor et al."""

from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import squareform
from torch import Tensor, nn

from uncrumple._arrays.tensors import as_rows
from uncrumple._jit import kernel
from uncrumple.topology import Barcode, persistence
from uncrumple.topology._persistence import _enclosing_radius, _sorted_edges
from uncrumple.topology._sweep import sweep


class SignatureLoss(nn.Module):
    """Compare two clouds on the edges that create and destroy the topological features of either.

    Parameters
    ----------
    max_dim : {0, 1, 2}, default=1
        The highest degree. Persistence itself runs on the CPU; degree 2 needs the ``voids`` extra.
    relative : bool, default=False
        Return the share of those edges' squared lengths that no common scale explains, from 0 to 1. It has no units
        and is no sum, so one weight serves other data and other batch sizes. `normalize` and `squared` do not apply.
    normalize : bool, default=False
        Divide each cloud's distances by its largest.
    squared : bool, default=True
        Square the norms, as equation 8 does.
    lifetimes : bool, default=False
        Above degree 0, compare death minus birth instead of both edges.

    Notes
    -----
    The defaults are the equations. The paper's runs used ``normalize=True, squared=False, lifetimes=True``.

    References
    ----------
    Wang and Zhou (2025), Latent Manifold Reconstruction and Representation with Topological and Geometrical
    Regularization, equations 6 to 8. They credit the loss to Moor et al.

    Examples
    --------
    >>> import torch
    >>> from uncrumple.nn import SignatureLoss
    >>> line = torch.tensor([[0.0], [1.0], [3.0]])
    >>> SignatureLoss()(line, line).item(), SignatureLoss()(line, 2 * line).item()
    (0.0, 5.0)
    >>> round(SignatureLoss(relative=True)(line, line**2).item(), 2)
    0.11
    """

    def __init__(
        self,
        max_dim: int = 1,
        *,
        relative: bool = False,
        normalize: bool = False,
        squared: bool = True,
        lifetimes: bool = False,
    ) -> None:
        super().__init__()
        if max_dim not in (0, 1, 2):
            raise ValueError(f"max_dim must be 0, 1 or 2, not {max_dim!r}.")
        if relative and (normalize or not squared):
            raise ValueError("relative=True sets the scale itself, so leave out normalize and squared.")
        self.max_dim = max_dim
        self.relative = relative
        self.normalize = normalize
        self.squared = squared
        self.lifetimes = lifetimes

    def forward(self, source: Tensor, embedding: Tensor) -> Tensor:
        """Compare two clouds of the same rows.

        Parameters
        ----------
        source : Tensor of shape (n, ...)
            The data.
        embedding : Tensor of shape (n, ...)
            Its map.

        Returns
        -------
        Tensor of shape ()
            The loss. Gradients flow to both clouds.
        """
        if not source.ndim or not embedding.ndim or len(source) != len(embedding) or not len(source):
            shapes = f"{tuple(source.shape)} and {tuple(embedding.shape)}"
            raise ValueError(f"source and embedding must have the same rows on their first axis, not {shapes}.")
        source, embedding = as_rows(source), as_rows(embedding)
        matrices = [distance_matrix(source), distance_matrix(embedding)]
        barcodes = [pair for matrix in matrices for pair in enumerate(persistence(matrix, self.max_dim))]
        edges = [_edges(degree, barcode) for degree, barcode in barcodes]
        everything = np.concatenate(edges)
        sizes = [len(part) for part in edges]
        lengths = torch.stack(
            [self._lengths(*own, everything) for own in zip((source, embedding), matrices, strict=True)]
        )
        compared = [
            part.unflatten(1, (2, -1)).diff(dim=1)[:, 0] if degree and self.lifetimes else part
            for (degree, _), part in zip(barcodes, lengths.split(sizes, 1), strict=True)
        ]
        if self.relative:
            return _unexplained_share(torch.cat(compared, 1))
        gaps = [first - second for first, second in compared]
        return torch.stack([gap @ gap if self.squared else torch.linalg.vector_norm(gap) for gap in gaps]).sum() / 2

    def _lengths(self, points: Tensor, matrix: np.ndarray, edges: np.ndarray) -> Tensor:
        if not self.normalize:
            return edge_lengths(points, edges)
        lengths = edge_lengths(points, np.vstack([edges, divmod(matrix.argmax(), len(matrix))]))
        return lengths[:-1] / torch.where(lengths[-1] > 0, lengths[-1], 1)


def _unexplained_share(lengths: Tensor) -> Tensor:
    """One less the squared cosine between the two rows of `lengths`. It is 1 if just one of them is all zeros."""
    norms = torch.linalg.vector_norm(lengths, dim=1, keepdim=True)
    first, second = lengths / torch.where(norms > 0, norms, 1)
    return norms.any() * (1 - (first @ second) ** 2)


def distance_matrix(points: Tensor) -> np.ndarray:
    """All distances, on the CPU and outside the graph: only the few selected edges need gradients."""
    points = points.detach().to("cpu", torch.promote_types(points.dtype, torch.float32))
    return squareform(torch.pdist(points).numpy())


def edge_lengths(points: Tensor, edges: np.ndarray | Tensor) -> Tensor:
    """Lengths of the (m, 2) `edges`. The gradient at length zero is zero."""
    rows = torch.as_tensor(edges, device=points.device).ravel()
    # Each of these adds up its gradient in a fixed order on the one kind of device, and in any order on the other.
    ends = points.index_select(0, rows) if points.is_cpu else points[rows]
    return torch.linalg.vector_norm(ends[0::2] - ends[1::2], dim=1)


def _edges(degree: int, barcode: Barcode) -> np.ndarray:
    return np.concatenate([barcode.birth_edges, barcode.death_edges]) if degree else barcode.death_edges


class KnownGradients(torch.autograd.Function):
    """``apply(value, gradients, *inputs)``: a scalar whose gradient for each input a kernel has already found."""

    @staticmethod
    def forward(context: Any, value: float, gradients: list[np.ndarray], *inputs: Tensor) -> Tensor:
        context.gradients = gradients
        return inputs[0].new_full((), value)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Any:
        scale = upstream.item()
        return None, None, *(torch.from_numpy(scale * gradient) for gradient in context.gradients)


def fused_signature(source: Tensor, embedding: Tensor) -> Tensor:
    """The loss of the paper's runs, in degrees 0 and 1, for float32 on the CPU, with no graph of small operations."""
    clouds = tuple(np.ascontiguousarray(cloud.detach().numpy().T) for cloud in (source, embedding))
    matrices = tuple(map(_distances, clouds))
    gradients = tuple(map(np.zeros_like, clouds))
    longest = tuple(divmod(int(matrix.argmax()), len(matrix)) for matrix in matrices)
    value = 0.0
    for own in matrices:
        merges, births, deaths = sweep(len(own), _sorted_edges(own, _enclosing_radius(own)))
        for starts, ends in ((np.zeros_like(merges), merges), (births, deaths)):
            value += _lifetime_gap(own, starts, ends, clouds, matrices, longest, gradients)
    return KnownGradients.apply(value, [gradient.T for gradient in gradients], source, embedding)


@kernel
def _distances(x: np.ndarray) -> np.ndarray:
    n = x.shape[1]
    matrix = np.zeros((n, n), np.float32)
    for i in range(n):
        row = matrix[i]
        for c in range(len(x)):
            column = x[c]
            here = x[c, i]
            for j in range(n):
                row[j] += (column[j] - here) * (column[j] - here)
        for j in range(n):
            row[j] = np.sqrt(row[j])
    return matrix


@kernel
def _lifetime_gap(
    own: np.ndarray, births: np.ndarray, deaths: np.ndarray, clouds: Any, matrices: Any, longest: Any, gradients: Any
) -> float:
    """Half the norm of the difference between two clouds' lifetimes on the bars of `own`. Adds to their gradients."""
    lives = np.zeros((2, len(births)))
    square = 0.0
    for side in range(2):
        matrix = matrices[side]
        diameter = matrices[side][longest[side]] or 1.0
        for bar in range(len(births)):
            birth = (births[bar, 0], births[bar, 1])
            death = (deaths[bar, 0], deaths[bar, 1])
            if own[death] > own[birth]:
                lives[side, bar] = (matrix[death] - matrix[birth]) / diameter
    for bar in range(len(births)):
        square += (lives[0, bar] - lives[1, bar]) ** 2
    for side in range(2 if square else 0):
        x = clouds[side]
        matrix = matrices[side]
        gradient = gradients[side]
        on_diameter = 0.0
        scale = 2 * np.sqrt(square) * (matrix[longest[side]] or 1.0)
        for bar in range(len(births)):
            force = (lives[side, bar] - lives[1 - side, bar]) / scale
            _stretch(x, matrix, deaths[bar, 0], deaths[bar, 1], force, gradient)
            _stretch(x, matrix, births[bar, 0], births[bar, 1], -force, gradient)
            on_diameter -= force * lives[side, bar]
        _stretch(x, matrix, longest[side][0], longest[side][1], on_diameter, gradient)
    return np.sqrt(square) / 2


@kernel
def _stretch(x: np.ndarray, matrix: np.ndarray, u: int, v: int, force: float, gradient: np.ndarray) -> None:
    for c in range(len(x) if matrix[u, v] > 0 else 0):
        part = force * (x[c, u] - x[c, v]) / matrix[u, v]
        gradient[c, u] += part
        gradient[c, v] -= part
