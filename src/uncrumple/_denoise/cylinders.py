"""The paper's reconstruction layer in NumPy, so that a fitted MRTG denoises without torch."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import Matrix, blocks, dense, squares

_TINY = np.finfo(np.float64).tiny ** 0.5


def contracted(points: np.ndarray, reference: np.ndarray, radii: np.ndarray, smoothness: int) -> np.ndarray:
    """What `uncrumple.nn.ManifoldReconstruction` gives for `points` (n, D) among `reference` (m, D)."""
    ball, girth, half_length = radii * [1, 1, 0.5]
    origin = reference.mean(0)
    x = points - origin
    others = reference - origin

    def bump(squared: np.ndarray, radius: float) -> np.ndarray:
        return np.maximum(1 - squared / radius**2, 0) ** smoothness

    def shift_to_mean(weights: np.ndarray) -> np.ndarray:
        total = weights.sum(1, keepdims=True)
        return (total > _TINY) * (weights @ others / np.maximum(total, _TINY) - x)

    gaps = squares(x)[:, None] + squares(others) - 2 * x @ others.T
    direction = shift_to_mean(bump(gaps, ball))
    moves = (squares(direction) > (4 * np.finfo(np.float64).eps) ** 2 * squares(x) + _TINY)[:, None]
    axis = direction / np.sqrt(np.where(moves, squares(direction)[:, None], 1))
    along = axis @ others.T - (axis * x).sum(1, keepdims=True)
    past_the_flat_top = np.maximum(np.abs(along) - half_length, 0)
    return points + moves * shift_to_mean(bump(past_the_flat_top**2, half_length) * bump(gaps - along**2, girth))


@dataclass(frozen=True, eq=False)
class PaperLayer:
    """A trained reconstruction layer, for rows in the data's units."""

    radii: np.ndarray  # (3,) for rows scaled to [0, 1]
    smoothness: int
    span: float  # of the training rows' values
    reference: np.ndarray | None  # (m, D) training rows, or None where the layer was left out

    def denoise(self, rows: Matrix) -> np.ndarray:
        if self.reference is None:
            return dense(rows)
        parts = blocks(rows.shape[0], len(self.reference))
        radii = self.radii * self.span
        return np.concatenate([contracted(dense(rows[part]), self.reference, radii, self.smoothness) for part in parts])
