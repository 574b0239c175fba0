"""Drawing a map over an earlier map of the same rows: checking that map, and saying how far the rows moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from uncrumple._arrays.pca import Affine
from uncrumple._arrays.rows import squares
from uncrumple._data.names import counted
from uncrumple._layout.anchors import Anchors

_FAR = 0.5  # radii


@dataclass(frozen=True, eq=False)
class Alignment:
    """How a map lies over the one that it was aligned to. Lengths are in root-mean-square radii of that map.

    Attributes
    ----------
    distances : ndarray of shape (n_samples,)
        How far each row moved. NaN for a row that the earlier map lacks.
    """

    distances: np.ndarray

    @property
    def moved(self) -> float:
        """The root mean square of the moves."""
        return float(np.sqrt(np.nanmean(self.distances**2)))

    def __str__(self) -> str:
        n_old, n_far = int(np.isfinite(self.distances).sum()), int(np.sum(self.distances > _FAR))
        n_new, far = len(self.distances) - n_old, f"{n_far:,}" if n_far else "none"
        return (
            f"The {n_old:,} rows of the earlier map moved by {self.moved:.0%} of its radius, "
            f"and {far} of them by more than half of it." + f" It lacks the other {n_new:,}." * bool(n_new)
        )


@dataclass(frozen=True, eq=False)
class EarlierMap:
    places: np.ndarray  # (n, d) centred and of radius 1, with NaN for the rows that it lacks
    exit: Affine  # from those to its own units

    @classmethod
    def checked(cls, align_to: Any, X: Any, n_components: int) -> "EarlierMap":
        own, theirs = (frame.index if isinstance(frame, pd.DataFrame) else None for frame in (X, align_to))
        are_named = all(index is not None and not isinstance(index, pd.RangeIndex) for index in (own, theirs))
        if are_named and own is not None and not own.equals(theirs):
            raise ValueError("X and align_to have different indexes. Pass align_to.reindex(X.index), or an array.")
        try:
            places = check_array(align_to, dtype=np.float64, ensure_all_finite="allow-nan", input_name="align_to")
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(
                f"align_to must be a map, with a row of numbers or NaN for each row of X. {reason}"
            ) from error
        if places.shape[1] != n_components:
            raise ValueError(f"align_to has {counted(places.shape[1], 'column')}, and n_components is {n_components}.")
        known = _check_spread(places[np.isfinite(places).all(1)])
        exit = Affine.of(0, np.sqrt(known.var(0).sum()), known.mean(0))
        return cls(exit.inverse()(places), exit)

    def check_rows(self, n_rows: int) -> None:
        if len(self.places) != n_rows:
            raise ValueError(
                f"align_to has {len(self.places):,} rows and X has {n_rows:,}. "
                "It needs one for each row of X, with NaN for those that the earlier map lacks."
            )

    def anchors(self, rows: np.ndarray) -> Anchors:
        """For the `rows` that are laid out."""
        places = self.places[rows]
        is_old = np.isfinite(places).all(1)
        _check_spread(places[is_old])
        return Anchors(places, is_old)

    def compared_with(self, embedding: np.ndarray) -> Alignment:
        return Alignment(np.sqrt(squares(self.exit.inverse()(embedding) - self.places)))


def _check_spread(places: np.ndarray) -> np.ndarray:
    if len(places) <= places.shape[1] or not np.ptp(places, axis=0).any():
        raise ValueError(f"align_to must give different places to at least {places.shape[1] + 1} different rows of X.")
    return places
