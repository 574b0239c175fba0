"""What an update changed, and which of its rows form new regions."""

from dataclasses import dataclass

import numpy as np

from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.exact import ExactIndex

_CLOSE = 20  # neighbours; more would reach out of a small region
_HOPS = 4  # a row's own neighbours are too few to judge by
_FAINT = 0.25  # a row's own edges weigh 0.5 in all, and less if they reach past their ends' neighbourhoods


@dataclass(frozen=True, eq=False)
class Update:
    """What an update changed.

    Attributes
    ----------
    n_old : int
        The rows that the map had before.
    is_new_region : ndarray of bool
        For each added row, whether it lies where the map had next to no rows.
    is_copy : ndarray of bool
        For each added row, whether the map had that very row already.
    moved : float
        The root mean square of the old rows' moves, in radii of the old map.
    needs_refit : bool
        Whether so much has changed that a new fit would draw a clearly better map.
    """

    n_old: int
    is_new_region: np.ndarray
    is_copy: np.ndarray
    moved: float
    needs_refit: bool

    def __str__(self) -> str:
        n_added, n_new, n_copies = len(self.is_copy), int(self.is_new_region.sum()), int(self.is_copy.sum())
        if n_copies == n_added:
            return f"The map had {'this row' if n_added == 1 else f'all {n_added:,} rows'} already, so nothing moved."
        return (
            f"Of {n_added:,} added row{'s' * (n_added > 1)}, {n_added - n_new - n_copies:,} joined known regions "
            f"and {n_new:,} formed new ones."
            + f" The map had the other {n_copies:,} already." * bool(n_copies)
            + f" The old rows moved by {self.moved:.1%} of the map's radius."
            + " So much has changed that a refit to all the rows would draw a better map." * self.needs_refit
        )


def new_regions(graph: Affinities, is_old: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """(n,) the new rows that have less than half as many old rows round them as the nearest old rows have.

    The bar is local, since many more rows of a known kind make old rows rare there too, but rare for old and new alike.
    `guesses` (n, d) are the places on the old map.
    """
    edges = Affinities(graph.neighbors[:, :_CLOSE], graph.distances[:, :_CLOSE]).matrix
    totals = np.maximum(edges.sum(axis=1), _FAINT)
    share = is_old.astype(np.float32)
    for _ in range(_HOPS):
        share = edges @ share / totals
    nearest = ExactIndex(guesses[is_old]).nearest(guesses[~is_old], min(5, is_old.sum()))
    is_new_region = ~is_old
    is_new_region[~is_old] = share[~is_old] < share[is_old][nearest].mean(1) / 2
    return is_new_region
