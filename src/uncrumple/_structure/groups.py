"""`find_groups`: from a user's table to its named groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import unique_rows
from uncrumple._arrays.rows import Matrix
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.records import as_pandas, records_for
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.measured import linked
from uncrumple._neighbors.metrics import STRAIGHT, Metric, Metrics
from uncrumple._neighbors.precomputed import given_names
from uncrumple._structure.description import Columns
from uncrumple._structure.partition import GROUP_NEIGHBORS, partition
from uncrumple._structure.points import compared_rows, measured_rows, narrowed


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    """A group that `find_groups` found.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The numbers of its rows, rising.
    name : str
        Made from its clearest columns, such as "CD79A and MS4A1 high". No two groups share one.
    separate : bool
        Whether a real gap parts it from all the other groups.
    columns : tuple of str
        Up to 20 columns that set it apart from the other rows, clearest first.
    effects : tuple of float
        For each of `columns`, how many standard deviations its mean lies above that of the other rows.
    values : tuple of str or None
        For each of `columns`, the text that stands out, or None for a column of numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import find_groups
    >>> X = np.random.default_rng(0).normal(size=(300, 5))
    >>> X[:100, 3] += 10
    >>> find_groups(X)[1]
    <Group: 100 rows, separate, column 3 high>
    """

    rows: np.ndarray
    name: str
    separate: bool
    columns: tuple[str, ...]
    effects: tuple[float, ...]
    values: tuple[str | None, ...]

    def __repr__(self) -> str:
        return f"<Group: {len(self.rows):,} rows, {'' if self.separate else 'not '}separate, {self.name}>"


def find_groups(
    X: Any,
    *,
    describe_by: Any = None,
    feature_names: Sequence[str] | None = None,
    metric: Metrics = "euclidean",
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
) -> list[Group]:
    """Find the groups of the data, what sets each apart, and whether it is really separate. No map is needed.

    Parts of one continuum may be listed, but fewer than 1% of continua have a part that is called separate.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        Numbers, or a data frame of records as `Uncrumple` takes it. All rows are searched, in up to 64 principal
        components.
    describe_by : array, sparse matrix or data frame of shape (n_samples, n_columns), default=None
        The columns that name the groups, in place of those of `X`: the genes, say, where `X` holds their components.
        Its rows are matched by position. Values may be missing, and a data frame may hold text.
    feature_names : sequence of str, default=None
        Names for the columns of `describe_by`, or else of `X`. A data frame has its own.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
        A graph's pieces of up to 15 nodes are listed together, as one group.
    periodic : float or dict, default=None
        A period for every column, or a dict from a column's name or position to its period.
    sequential : bool, default=False
        The rows are in time order, and noise is smoothed away.
    sequence : array of shape (n_samples,), default=None
        Each row's trial or trajectory, with ``sequential=True``. Nothing crosses from one to the next.
    random_state : int, default=0
        Seed of the neighbour search and of the order in which rows are grouped.
    n_jobs : int, default=-1
        Threads for the neighbour search, with -1 for every core. The result does not depend on it.

    Returns
    -------
    list of Group
        Largest first. Every row is in exactly one.

    References
    ----------
    Blondel, Guillaume, Lambiotte and Lefebvre (2008). Fast unfolding of communities in large networks.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from uncrumple import find_groups
    >>> flowers = load_iris(as_frame=True).data
    >>> [group.name for group in find_groups(flowers) if group.separate and 0 in group.rows]
    ['petal length (cm) and petal width (cm) low']
    """
    compared = X
    if records := records_for(X, {"metric": metric, "periodic": periodic}):
        X = as_pandas(X)
        compared, periodic = records(X), None
    if metric in STRAIGHT:
        rows = compared_rows(compared, metric, periodic, sequential, sequence)[0]
    else:
        measure, rows = measured_rows(compared, metric, periodic, sequential, sequence)
    if metric == "precomputed" and describe_by is None:
        feature_names = given_names(rows, getattr(X, "columns", None) if feature_names is None else feature_names)
    columns = Columns.of(X if describe_by is None else describe_by, feature_names)
    if columns.numbers.shape[0] != rows.shape[0]:
        raise ValueError(f"describe_by has {columns.numbers.shape[0]:,} rows, but X has {rows.shape[0]:,}.")
    if metric in STRAIGHT:
        labels, separate = group_numbers(narrowed(rows, random_state), random_state, thread_count(n_jobs))
    else:
        labels, separate = groups_by_distance(measure, rows, random_state, thread_count(n_jobs))
    return named_groups(labels, separate, columns)


def group_numbers(points: np.ndarray, seed: int, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """`partition` for `points` (n, W), of which some may be equal."""
    distinct, copies = unique_rows(points)
    if len(distinct) <= GROUP_NEIGHBORS:
        return np.zeros(len(points), np.int64), np.zeros(1, bool)
    points = points[distinct]
    points -= points.mean(axis=0)
    points /= max(points.max(), -points.min())  # the search works in float32
    with serial_blas():
        index, order = CellIndex.fit(points, np.random.default_rng(seed), n_threads, GROUP_NEIGHBORS)
        distances, neighbors = index.own_neighbors(GROUP_NEIGHBORS, n_threads)
    labels, separate = partition(neighbors, distances, seed)  # in the index's order, neighbours are near in memory
    labels = labels[np.argsort(order)]
    return _largest_first(labels[copies], separate)


def groups_by_distance(
    metric: Metric | None, rows: Matrix, seed: int, n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The same for rows under another `metric`, or with none for a matrix of distances or a graph."""
    with serial_blas():
        space, nodes = linked(metric, rows, GROUP_NEIGHBORS, seed, n_threads)
    pieces = np.zeros(len(space.affinities), np.int64) if space.components is None else space.components
    is_large = np.bincount(pieces)[pieces] > GROUP_NEIGHBORS
    if not is_large.any():
        return np.zeros(len(nodes), np.int64), np.zeros(1, bool)
    neighbors = (np.cumsum(is_large) - 1)[space.affinities.neighbors[is_large]]
    found, separate = partition(neighbors, space.affinities.distances[is_large], seed)
    labels = np.full(len(pieces), len(separate))
    labels[is_large] = found
    return _largest_first(labels[nodes], np.r_[separate, False])


def _largest_first(labels: np.ndarray, separate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-np.bincount(labels), kind="stable")
    return np.argsort(order)[labels], separate[order]


def group_labels(groups: Sequence[Group], n_rows: int) -> np.ndarray:
    """(n,) each row's position in `groups`, or -1."""
    labels = np.full(n_rows, -1)
    for at, group in enumerate(groups):
        if group.rows[-1] >= n_rows:
            raise ValueError(f"The group {group.name!r} has row {group.rows[-1]:,}, but there are {n_rows:,} rows.")
        labels[group.rows] = at
    return labels


def named_groups(
    labels: np.ndarray, separate: np.ndarray, columns: Columns, known: np.ndarray | None = None
) -> list[Group]:
    """The groups that `partition` numbered, described by `columns`, which may hold only the `known` rows."""
    descriptions, names = columns.describe_groups(labels if known is None else labels[known], len(separate))
    names = names if len(separate) > 1 else ["all rows"]
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    return [
        Group(rows, name, is_separate, found.columns, found.effects, found.values)
        for rows, name, is_separate, found in zip(members, names, separate.tolist(), descriptions, strict=True)
    ]
