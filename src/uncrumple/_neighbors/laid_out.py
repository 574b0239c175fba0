"""What a fit has worked out about its rows, which later work on the same rows need not work out again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from uncrumple._arrays.duplicates import SAME_ROW, key_directions
from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, runs


@dataclass(frozen=True, eq=False)
class LaidOut:
    """The m distinct rows that were laid out, of the `n_rows` that the model was given."""

    n_rows: int
    pca: PrincipalComponents
    rows: np.ndarray  # (m,) numbers, with near rows together
    points: np.ndarray  # (m, W)
    neighbors: np.ndarray | None  # (m, k) positions in `rows`, by all columns. None if those of denoised rows are kept

    def is_of(self, take: Callable[[np.ndarray], Matrix], shape: tuple[int, int], part_rows: int) -> bool:
        """Whether a table holds these very rows, in this order. It is read `part_rows` at a time."""
        if shape != (self.n_rows, len(self.pca.centre)):
            return False
        directions, order = key_directions(self.points.shape[1]), np.argsort(self.rows)
        keys, keyed = self.points @ directions.astype(np.float32), replace(self.pca, axes=self.pca.axes @ directions)
        return all(
            np.allclose(keyed.project(take(self.rows[own])), keys[own], rtol=SAME_ROW, atol=SAME_ROW)
            for own in (order[part] for part in runs(len(order), part_rows))
        )

    def has_graph(self, n_rows: int, k: int) -> bool:
        """Whether so many rows have k neighbours or more."""
        return self.neighbors is not None and len(self.rows) == n_rows and self.neighbors.shape[1] >= k
