"""The rule that moves principal coordinates onto the manifold."""

from dataclasses import dataclass

import numpy as np

from uncrumple._denoise.patches import Patches
from uncrumple._denoise.subspace import Subspace


@dataclass(frozen=True, eq=False)
class Projection:
    """Drop the axes that hold only noise, and move the others onto `patches` or shrink them by `gains`."""

    subspace: Subspace
    patches: Patches | None = None
    gains: np.ndarray | None = None  # (n_signal,)

    def project(self, points: np.ndarray, residual: np.ndarray, n_threads: int) -> np.ndarray:
        """Move (n, W) `points`, whose rows have the squared length `residual` (n,) outside them."""
        coordinates = points @ self.subspace.forward
        signal = coordinates[:, : self.subspace.n_signal]
        shift = -self.subspace.dropped(coordinates, residual)[:, None] * coordinates
        moved = self.patches.contract(signal, n_threads) if self.patches else signal
        shift[:, : self.subspace.n_signal] = (moved if self.gains is None else self.gains * moved) - signal
        return points + shift @ self.subspace.backward

    def dropped(self, points: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """(n,) share to drop of what the principal components leave out."""
        return self.subspace.dropped(points @ self.subspace.forward, residual)
