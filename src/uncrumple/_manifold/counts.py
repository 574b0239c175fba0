"""Counts on a scale where their noise is even, and rates from denoised values on that scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix


@dataclass(frozen=True, eq=False)
class CountScale:
    """A variance-stabilising transform that keeps zeros, and so keeps sparse rows sparse."""

    @classmethod
    def fit(cls, rows: Matrix, rng: np.random.Generator) -> "CountScale":
        return cls()

    def __call__(self, rows: Matrix) -> Matrix:
        """Stabilise counts (n, D), which are left as they are."""
        if (rows.data if sparse.issparse(rows) else rows).min(initial=0) < 0:
            raise ValueError('noise_model="counts" needs counts, and the input holds negative values.')
        return 2 * (rows.sqrt() if sparse.issparse(rows) else np.sqrt(rows))

    def rates(self, stabilized: np.ndarray) -> np.ndarray:
        """The rates (n, D), never negative, under denoised `stabilized` rows."""
        return (np.maximum(stabilized, 0) / 2) ** 2

    def state(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "CountScale":
        return cls()
