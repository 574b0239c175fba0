"""`find_groups`: from a user's table to its named groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.sources import loadable_rows
from uncrumple._arrays.threads import thread_count
from uncrumple._data.data import Data
from uncrumple._data.distances import Distances
from uncrumple._data.grouping import rows_by_group
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.description import Columns
from uncrumple._structure.partition import GROUP_NEIGHBORS, partition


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
    model: Any = None,
    metric: Metrics | None = None,
    records: bool | str = "auto",
    noise: float | str = "auto",
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
) -> list[Group]:
    """Find the groups of the data, what sets each apart, and whether it is really separate. No map is needed.

    Parts of one continuum may be listed, but fewer than 1% of continua have a part that is called separate.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        Anything that `Uncrumple` takes. All rows are searched, in up to 64 principal components.
    describe_by : array, sparse matrix or data frame of shape (n_samples, n_columns), default=None
        The columns that name the groups, in place of those of `X`: the genes, say, where `X` holds their components.
        Its rows are matched by position. Values may be missing, and a data frame may hold text.
    feature_names : sequence of str, default=None
        Names for the columns of `describe_by`, or else of `X`. A data frame has its own.
    model : fitted Uncrumple or MRTG, default=None
        The rows are then seen as that model sees them. It brings its options, and needs only `sequence` and `batch`.
    metric : str or callable, default=None
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
        By default the model's, or else "euclidean".
        A graph's pieces of up to 15 nodes are listed together, as one group.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    noise : "auto" or 0, default="auto"
        As in `Uncrumple`, counts and other wide, noisy rows become their signal. 0 takes the rows as they are.
    periodic : float or dict, default=None
        A period for every column, or a dict from a column's name or position to its period.
    sequential : bool, default=False
        The rows are in time order, and noise is smoothed away.
    sequence : array of shape (n_samples,), default=None
        Each row's trial or trajectory, with ``sequential=True``. Nothing crosses from one to the next.
    batch : array of shape (n_samples,), default=None
        Each row's sample, donor or instrument, whose effect is removed.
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
    data = Data.of(
        X,
        feature_names=feature_names if describe_by is None else None,
        model=model,
        metric=metric,
        records=records,
        noise=noise,
        periodic=periodic,
        sequential=sequential,
        sequence=sequence,
        batch=batch,
        n_threads=thread_count(n_jobs),
        random_state=random_state,
    )
    own = data.own_columns(describe_by, feature_names, "describe_by")
    labels, separate = group_numbers(data.mapped_distances, random_state, thread_count(n_jobs))
    known = loadable_rows(own.table)
    return named_groups(labels, separate, Columns.of(own.take(known), own.names), known)


def group_numbers(distances: Distances, seed: int, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, with the largest first, and whether each group is separate."""
    labels, separate = np.zeros(distances.n_rows, np.int64), np.zeros(1, bool)
    if distances.n_distinct <= GROUP_NEIGHBORS:
        return labels, separate
    graph, _, _, nodes = distances.graph(GROUP_NEIGHBORS, np.random.default_rng(seed), n_threads)
    neighbors, lengths = graph.affinities.neighbors, graph.affinities.distances
    if graph.components is None:
        labels, separate = partition(neighbors, lengths, seed)
    elif (is_large := np.bincount(graph.components)[graph.components] > GROUP_NEIGHBORS).any():
        found, separate = partition((np.cumsum(is_large) - 1)[neighbors[is_large]], lengths[is_large], seed)
        labels = np.full(len(is_large), len(separate))  # a graph's small components are one group
        labels[is_large], separate = found, np.r_[separate, False]
    else:
        return labels, separate
    sizes = np.bincount(labels[nodes])
    order = np.argsort(-sizes, kind="stable")
    return np.argsort(order)[labels[nodes]], separate[order[: np.count_nonzero(sizes)]]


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
    members = rows_by_group(labels)
    return [
        Group(rows, name, is_separate, found.columns, found.effects, found.values)
        for rows, name, is_separate, found in zip(members, names, separate.tolist(), descriptions, strict=True)
    ]
