"""Filling a row's gaps with what its other cells predict, so that it is compared by what it has."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from uncrumple._arrays.rows import blocks

_RANK = 16
_RIDGE = 0.05  # of a column's mean variance. A category's columns add up to a constant, and would leave no noise.


@dataclass(frozen=True, eq=False)
class GapFiller:
    """The conditional mean under probabilistic PCA (Tipping and Bishop 1999), for each row on its own."""

    means: np.ndarray  # (W,)
    loadings: np.ndarray  # (W, k) in units of the noise

    @classmethod
    def fit(cls, rows: np.ndarray) -> "GapFiller":
        """`rows` (n, W) have NaN for their gaps."""
        means = np.ma.masked_invalid(rows).mean(axis=0).filled(0)
        centred = np.nan_to_num(rows - means) / np.sqrt(len(rows))
        _, spreads, axes = randomized_svd(centred, min(_RANK, *rows.shape), random_state=0)
        total, width = np.sum(centred**2), rows.shape[1]
        noise = max((total - np.sum(spreads**2)) / max(width - len(axes), 1), _RIDGE * total / width) or 1.0
        return cls(means, axes.T * np.sqrt(np.maximum(spreads**2 / noise - 1, 0)))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rank = self.loadings.shape[1]
        products = np.einsum("wi,wj->wij", self.loadings, self.loadings).reshape(-1, rank * rank)
        incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
        filled = rows.copy()
        for part in blocks(len(incomplete), rank * rank):
            some = rows[incomplete[part]]
            is_known = ~np.isnan(some)
            precisions = (is_known @ products).reshape(-1, rank, rank) + np.eye(rank)
            latent = np.linalg.solve(precisions, (np.nan_to_num(some - self.means) @ self.loadings)[..., None])
            filled[incomplete[part]] = np.where(is_known, some, self.means + latent[..., 0] @ self.loadings.T)
        return filled
