"""The topological signature loss: equations 6 to 8 of Wang and Zhou, after Moor et al."""

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple.topology import Barcode, persistence


class SignatureLoss(nn.Module):
    """Compare two clouds on the edges that create and destroy the topological features of either.

    Parameters
    ----------
    max_dim : {0, 1, 2}
        The highest degree. Persistence itself runs on the CPU; degree 2 needs the ``voids`` extra.
    normalize : bool
        Divide each cloud's distances by its largest.
    squared : bool
        Square the norms, as equation 8 does.
    lifetimes : bool
        Above degree 0, compare death minus birth instead of both edges.

    The defaults are the equations. The paper's runs used ``normalize=True, squared=False, lifetimes=True``.
    """

    def __init__(
        self, max_dim: int = 1, *, normalize: bool = False, squared: bool = True, lifetimes: bool = False
    ) -> None:
        super().__init__()
        if max_dim not in (0, 1, 2):
            raise ValueError(f"max_dim must be 0, 1 or 2, not {max_dim!r}.")
        self.max_dim, self.normalize, self.squared, self.lifetimes = max_dim, normalize, squared, lifetimes

    def forward(self, source: Tensor, embedding: Tensor) -> Tensor:
        """The loss, a scalar, between `source` (n, D) and `embedding` (n, d)."""
        if source.ndim != 2 or embedding.ndim != 2 or len(source) != len(embedding) or not len(source):
            shapes = f"{tuple(source.shape)} and {tuple(embedding.shape)}"
            raise ValueError(f"source and embedding must be (n, D) and (n, d), not {shapes}.")
        matrices = [distance_matrix(source), distance_matrix(embedding)]
        barcodes = [pair for matrix in matrices for pair in enumerate(persistence(matrix, self.max_dim))]
        edges = [_edges(degree, barcode) for degree, barcode in barcodes]
        everything = np.concatenate(edges)
        gaps = self._lengths(source, matrices[0], everything) - self._lengths(embedding, matrices[1], everything)
        norms = []
        for (degree, _), gap in zip(barcodes, gaps.split([len(part) for part in edges]), strict=True):
            if degree and self.lifetimes:
                gap = gap[len(gap) // 2 :] - gap[: len(gap) // 2]
            norms.append(gap @ gap if self.squared else torch.linalg.vector_norm(gap))
        return torch.stack(norms).sum() / 2

    def _lengths(self, points: Tensor, matrix: np.ndarray, edges: np.ndarray) -> Tensor:
        if not self.normalize:
            return edge_lengths(points, edges)
        lengths = edge_lengths(points, np.vstack([edges, divmod(matrix.argmax(), len(matrix))]))
        return lengths[:-1] / torch.where(lengths[-1] > 0, lengths[-1], 1)


def distance_matrix(points: Tensor) -> np.ndarray:
    """All distances, on the CPU and outside the graph: only the few selected edges need gradients."""
    points = points.detach()
    return torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist").cpu().numpy()


def edge_lengths(points: Tensor, edges: np.ndarray | Tensor) -> Tensor:
    """Lengths of the (m, 2) `edges`. The gradient at length zero is zero."""
    ends = points.index_select(0, torch.as_tensor(edges, device=points.device).ravel())
    return torch.linalg.vector_norm(ends[0::2] - ends[1::2], dim=1)


def _edges(degree: int, barcode: Barcode) -> np.ndarray:
    return np.concatenate([barcode.birth_edges, barcode.death_edges]) if degree else barcode.death_edges
