"""What a model remembers of its input's columns, to stand in for absent ones and to notice a wrong kind of value."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, squares

PROFILED_ROWS = 4000
CHECKED_ROWS = 100


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    means: np.ndarray  # (D,) of the raw rows
    importances: np.ndarray  # (D,) shares of the signal
    are_counts: bool

    @classmethod
    def of(cls, raw: Matrix, means: np.ndarray, processed: Matrix, points: np.ndarray) -> "ColumnProfile":
        """The same rows as `raw`, as `processed` in the same columns, and as principal coordinates `points`.

        A column's importance is its squared covariance with the coordinates, in which noise counts for little.
        """
        covariances = processed.T @ (points - points.mean(axis=0))
        strengths = squares(covariances / (np.abs(covariances).max() or 1.0))
        return cls(
            means, strengths / (strengths.sum() or 1.0), _are_counts(raw[:: 1 + raw.shape[0] // (4 * CHECKED_ROWS)])
        )

    def warn_if_normalized(self, raw: Matrix) -> None:
        if self.are_counts and not _are_counts(raw):
            warnings.warn(
                "The model was fitted on counts and normalises them itself, but these values are not whole numbers. "
                "If they are normalised already, the map will be wrong: give the raw counts, such as a counts layer.",
                stacklevel=4,
            )


def _are_counts(raw: Matrix) -> bool:
    """Whether most values are whole. Those below 1 are passed over, since the means of absent genes mostly are."""
    values = raw.data if sparse.issparse(raw) else raw
    judged = values[values >= 1] if (values >= 1).any() else values[values > 0]
    return bool(2 * (judged == judged.round()).sum() >= len(judged))
