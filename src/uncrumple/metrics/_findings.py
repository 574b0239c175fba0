"""What `diagnose` returns."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

Space = Literal["data", "map"]


@dataclass(frozen=True, eq=False)
class Loop:
    """A significant loop. Its arrays hold row numbers of `X`.

    Attributes
    ----------
    found_in : "data" or "map"
        A loop that is significant in both is listed once for each.
    status : "kept", "lost" or "invented"
    birth, death : float
        Its bar in the persistence diagram of the space where it was found.
    path : ndarray of shape (m,)
        Rows that lead once round it, in order.
    rows : ndarray
        The reference rows that form it.
    break_rows : ndarray
        Where the map cuts a lost loop, or joins an invented one. Empty if there is no such place.
    """

    found_in: Space
    status: Literal["kept", "lost", "invented"]
    birth: float
    death: float
    path: np.ndarray
    rows: np.ndarray
    break_rows: np.ndarray


@dataclass(frozen=True)
class Gap:
    """Two groups that stand apart.

    Attributes
    ----------
    found_in : "map" or "data"
        Whether `groups` are labels of `Diagnosis.map_groups` or of `Diagnosis.data_groups`.
    status : "real", "invented" or "lost"
        A gap in the map is real or invented. A gap in the data is listed only if the map has lost it.
    groups : tuple of two ints
    contact : float
        How well the groups are joined in the other space: 0 for not at all, about 1 for as well as within each.
    """

    found_in: Space
    status: Literal["real", "invented", "lost"]
    groups: tuple[int, int]
    contact: float


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Where a map can be trusted. Printing it gives the verdict.

    Attributes
    ----------
    verdict : tuple of str
        A few plain sentences, the most general first.
    scores, pca_scores : dict
        `evaluate` of the map, and of as many principal components.
    rows : ndarray of shape (n,)
        The rows that the per-point arrays describe: all of them, up to 200,000.
    neighbors_kept : ndarray of shape (n,)
        The share of a point's neighbours in the map that are its neighbours in the data.
    false_neighbors : ndarray of shape (n,)
        The share of them that are far from it in the data.
    stretch : ndarray of shape (n,)
        How much the map enlarges a point's neighbourhood, relative to the median point's.
    on_tear : ndarray of shape (n,)
        Whether a good part of a point's neighbours in the data are far from it in the map.
    tears : ndarray of shape (t, 2)
        Pairs of rows that are neighbours in the data and lie on opposite sides of a tear.
    loops : tuple of Loop
    gaps : tuple of Gap
    map_groups, data_groups : ndarray of shape (n,)
        The group of each point in either space, largest first, or -1 for none.
    data_diagram, map_diagram : ndarray of shape (bars, 2)
        Births and deaths of all loops, significant or not.
    distances : ndarray of shape (pairs, 2)
        The distances of up to 5000 seeded pairs of rows, in the data and in the map.
    local_dimension : int
        The usual dimension of a small patch of the denoised data.
    needs_more_dimensions : bool
        Whether the map's faults are forced by its number of dimensions.
    """

    verdict: tuple[str, ...]
    scores: dict[str, float]
    pca_scores: dict[str, float]
    rows: np.ndarray
    neighbors_kept: np.ndarray
    false_neighbors: np.ndarray
    stretch: np.ndarray
    on_tear: np.ndarray
    tears: np.ndarray
    loops: tuple[Loop, ...]
    gaps: tuple[Gap, ...]
    map_groups: np.ndarray
    data_groups: np.ndarray
    data_diagram: np.ndarray
    map_diagram: np.ndarray
    distances: np.ndarray
    local_dimension: int
    needs_more_dimensions: bool

    def to_dict(self) -> dict[str, Any]:
        """The same in dicts, lists, strings and numbers, ready for `json.dump`."""
        return asdict(self, dict_factory=lambda items: {name: _plain(value) for name, value in items})

    def __str__(self) -> str:
        return "\n".join(self.verdict)

    def __repr__(self) -> str:
        return f"<Diagnosis: {' '.join(self.verdict)}>"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
