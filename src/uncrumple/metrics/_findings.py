"""What `diagnose` returns."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from uncrumple._structure.groups import Group

Space = Literal["data", "map"]
Tone = Literal["careful", "note", "good"]


@dataclass(frozen=True, eq=False)
class Finding:
    """One entry of the verdict, with the rows that it is about.

    Attributes
    ----------
    kind : str
        "column", "changes", "pieces", "batch", "neighbors", "distances", "patches", "overlap", "mixing", "tear",
        "outlier", "size", "gap", "loop", "groups" for those drawn apart, "labels" for those that may be wrong, or
        "sound" where no part of the map has a fault.
    tone : "careful", "note" or "good"
        Whether it warns, informs or reassures.
    text : str
        What it says.
    rows : ndarray of shape (m,)
        Row numbers of `X` at the place that `text` names. Empty if it is about the whole map.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose
    >>> X = datasets.circle(200).points
    >>> [finding.kind for finding in diagnose(X, X).findings][:2]
    ['neighbors', 'distances']
    """

    kind: str
    tone: Tone
    text: str
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Loop:
    """A significant loop. Its arrays hold row numbers of `X`.

    Attributes
    ----------
    found_in : "data" or "map"
        A loop that is significant in both is listed once for each.
    status : "kept", "lost", "invented" or "unconfirmed"
        A loop of the map is unconfirmed where the data shows neither the loop nor that it is open or filled there.
    birth, death : float
        Its bar in the persistence diagram of the space where it was found.
    path : ndarray of shape (m,)
        Rows that lead once round it, in order.
    rows : ndarray
        The reference rows that form it.
    break_rows : ndarray
        Where the map cuts a lost loop, or joins an invented one. Empty if there is no such place.
    angles : ndarray of shape (n,) or None
        The angle round the loop, in radians, of each of `Diagnosis.rows`. NaN for rows of other components.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose
    >>> ring = datasets.circle(300)
    >>> loop = diagnose(ring.points, ring.points[:, :1]).loops[0]
    >>> loop.found_in, loop.status
    ('data', 'lost')
    """

    found_in: Space
    status: Literal["kept", "lost", "invented", "unconfirmed"]
    birth: float
    death: float
    path: np.ndarray
    rows: np.ndarray
    break_rows: np.ndarray
    angles: np.ndarray | None = None


@dataclass(frozen=True)
class Gap:
    """Two groups that stand apart.

    Attributes
    ----------
    found_in : "map" or "data"
        Whether `groups` are labels of `Diagnosis.map_groups` or of `Diagnosis.data_groups`.
    status : "real", "unconfirmed", "invented" or "lost"
        A gap in the map is real if the groups on its two sides are separate, invented if it runs through a group, and
        else unconfirmed. A gap in the data is listed only if the map has lost it.
    groups : tuple of two ints
        The two groups.
    contact : float
        How well the groups are joined in the other space: 0 for not at all, about 1 for as well as within each.
    names : tuple of two str
        What the verdict calls the two sides.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from uncrumple import diagnose
    >>> X, _ = make_blobs(200, centers=[[0, 0, 0], [30, 0, 0]], random_state=0)
    >>> [gap.status for gap in diagnose(X, X[:, :2]).gaps]
    ['real']
    """

    found_in: Space
    status: Literal["real", "unconfirmed", "invented", "lost"]
    groups: tuple[int, int]
    contact: float
    names: tuple[str, str] = ("", "")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Where a map can be trusted. Printing it gives the verdict.

    Attributes
    ----------
    verdict : tuple of str
        The text of each of `findings`.
    scores, pca_scores : dict
        `evaluate` of the map, and of as many principal components. Above 700 rows, estimated from a sample.
    rows : ndarray of shape (n,)
        The rows that the per-point arrays describe: all up to 30,000 distinct ones, and else a seeded sample.
        Their neighbours are always found among all rows.
    neighbors_kept : ndarray of shape (n,)
        The share of a point's `n_neighbors` nearest in the map that are its neighbours in the data.
    false_neighbors : ndarray of shape (n,)
        The share of them that are far from it in the data.
    stretch : ndarray of shape (n,)
        How much the map enlarges a point's neighbourhood, relative to the median point's.
    on_tear : ndarray of shape (n,)
        Whether a good part of a point's neighbours in the data are far from it in the map.
    tears : ndarray of shape (t, 2)
        Pairs of rows that are neighbours in the data and lie on opposite sides of a tear.
    loops : tuple of Loop
        The significant loops of the data and of the map.
    gaps : tuple of Gap
        The map's gaps, and those of the data that it has lost.
    map_groups, data_groups : ndarray of shape (n_rows,)
        For every row, its patch of the map or -1, and its position in `groups`. Both count from the largest. Where the
        rows are too many for the memory, those outside a sample have the group -1.
    separate : ndarray of shape (n_groups,)
        Whether a real gap parts each of `data_groups` from all the others.
    data_diagram, map_diagram : ndarray of shape (bars, 2)
        Births and deaths of all loops, significant or not.
    distances : ndarray of shape (pairs, 2)
        The distances of up to 5000 seeded pairs of rows, in the data and in the map.
    local_dimension : int
        The usual dimension of a small patch of the denoised data.
    needs_more_dimensions : bool
        Whether the map's faults are forced by its number of dimensions.
    findings : tuple of Finding
        The verdict's entries with their rows: the most general first, then where to be careful, then what holds.
    n_neighbors : int
        How many neighbours each point is judged by: 15, or fewer below 350 rows.
    pca_neighbors_kept : float
        The mean of `neighbors_kept` for as many principal components.
    n_rows : int
        How many rows the map has.
    headline : str
        One sentence on what the map is good for, and what it is not. It is printed first.
    group_names : tuple of str
        The name of each of `groups`.
    groups : tuple of uncrumple.Group
        The groups that the verdict speaks of, with their parents and parts: those that `uncrumple.find_groups` gives.
    suspect_rows : ndarray of shape (s,)
        The rows whose label disagrees with their neighbours' in the data.
    suggested_labels : tuple of str
        For each of `suspect_rows`, the label that its neighbours have.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose
    >>> X = datasets.circle(200).points
    >>> found = diagnose(X, X)
    >>> found.neighbors_kept.shape, bool(found.on_tear.any())
    ((200,), False)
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
    separate: np.ndarray
    data_diagram: np.ndarray
    map_diagram: np.ndarray
    distances: np.ndarray
    local_dimension: int
    needs_more_dimensions: bool
    findings: tuple[Finding, ...] = ()
    n_neighbors: int = 0
    pca_neighbors_kept: float = 0.0
    n_rows: int = 0
    headline: str = ""
    group_names: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    suspect_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    suggested_labels: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The same in dicts, lists, strings and numbers, ready for `json.dump`.

        Returns
        -------
        dict
            One entry for each attribute but `groups`. NaN becomes None.
        """
        plain = asdict(replace(self, groups=()), dict_factory=lambda items: {name: _plain(own) for name, own in items})
        return {name: value for name, value in plain.items() if name != "groups"}

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.verdict])

    def __repr__(self) -> str:
        return f"<Diagnosis: {' '.join([self.headline, *self.verdict])}>"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.where(np.isnan(value), None, value).tolist()  # type: ignore[call-overload]
    return list(value) if isinstance(value, tuple) else value
