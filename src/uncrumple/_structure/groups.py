"""`find_groups`: from a user's table to the tree of its named groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from uncrumple import _limits as limits
from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.columns import OwnColumns
from uncrumple._data.data import Data
from uncrumple._data.distances import IndexedGraph
from uncrumple._data.grouping import rows_by_group
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.description import Columns, Description, Sums, unique_names
from uncrumple._structure.islands import GROUP_NEIGHBORS
from uncrumple._structure.tree import Node, descendants, grow_tree

_TYPICAL_ROWS = 3
_CANDIDATES = 1000  # for the typical rows


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    """A group that `find_groups` found, at any level of the tree.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The numbers of its rows, rising.
    name : str
        Made from its first columns, such as "CD79A and MS4A1 high". No two groups of one tree share one.
    separate : bool
        Whether a real gap parts it from all the other rows.
    columns : tuple of str
        Up to 20 columns, or words, that set it apart. Those of its name come first, and then the clearest. What it has
        ranks above what it lacks.
    effects : tuple of float
        For each of `columns`, how many standard deviations its mean lies above that of the other rows.
    values : tuple of str or None
        For each of `columns`, the text that stands out, or None for a column of numbers or a word.
    shares, other_shares : tuple of float
        For each of `columns`, the share of its rows, and of the others, that have that value, that word or any count.
        NaN for a measurement.
    fold_changes : tuple of float
        For each of `columns`, its mean count at equal depths over that of the other rows. NaN unless they are counts or
        words.
    typical_rows : tuple of int
        Up to three distinct rows that lie nearest to its centre.
    unlinked : bool
        Whether it only gathers rows that have too little in common with any others to be in a group.
    parts : tuple of Group
        The groups that it divides into, largest first. Empty where nothing supports a finer cut.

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
    shares: tuple[float, ...] = ()
    other_shares: tuple[float, ...] = ()
    fold_changes: tuple[float, ...] = ()
    typical_rows: tuple[int, ...] = ()
    unlinked: bool = False
    parts: tuple["Group", ...] = ()

    @property
    def parent(self) -> "Group | None":
        """The group that it is a part of, or None at the top."""
        return vars(self).get("_parent")  # no field, or `asdict` would go round and round

    def __post_init__(self) -> None:
        for part in self.parts:
            vars(part).setdefault("_parent", self)  # a copy made by `replace` does not take them over

    def __repr__(self) -> str:
        return f"<Group: {len(self.rows):,} rows, {'' if self.separate else 'not '}separate, {self.name}>"


def find_groups(
    X: Any,
    *,
    level: int = 0,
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

    The groups form a tree, and one level of it is returned. A group is cut only where the data supports a cut, and
    fewer than 1% of continua have a part that is called separate.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        Anything that `Uncrumple` takes. All rows are searched, in up to 64 principal components.
    level : int, default=0
        0 is the most useful level. 1 gives the parts of those groups and -1 their parents, and so on as far as the tree
        goes.
    describe_by : array, sparse matrix or data frame of shape (n_samples, n_columns), or n_samples texts, default=None
        The columns that name the groups, in place of those of `X`: the genes, say, where `X` holds their components.
        Its rows are matched by position. Values may be missing, and a data frame may hold categories. Given a list or
        a series of texts, groups are named by their words.
    feature_names : sequence of str, default=None
        Names for the columns of `describe_by`, or else of `X`. A data frame has its own.
    model : fitted Uncrumple or MRTG, default=None
        The rows are then seen as that model sees them. It brings its options, and needs only `sequence` and `batch`.
    metric : str or callable, default=None
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
        By default the model's, or else "euclidean".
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
        Largest first. Every row is in exactly one. Those with too few neighbours share an `unlinked` group.

    References
    ----------
    Blondel, Guillaume, Lambiotte and Lefebvre (2008). Fast unfolding of communities in large networks.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from uncrumple import find_groups
    >>> flowers = load_iris(as_frame=True).data
    >>> [group.name for group in find_groups(flowers) if group.separate and 0 in group.rows]
    ['sepal width (cm) high, petal length (cm) low']
    """
    check_level(level)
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
    rows = np.arange(len(data))
    graph = neighbor_graph(data, rows, random_state, thread_count(n_jobs))
    return at_level(groups_of(graph, rows, own, random_state, thread_count(n_jobs)), level)


def check_level(level: int) -> None:
    if not isinstance(level, Integral):
        raise ValueError(f"The level of the groups must be a whole number, not {level!r}.")


def searchable_rows(data: Data) -> np.ndarray:
    """All rows, or a sample where their graph would crowd the memory."""
    return sample_rows(len(data), limits.graph_rows(GROUP_NEIGHBORS))


def neighbor_graph(data: Data, rows: np.ndarray, seed: int, n_threads: int) -> IndexedGraph | None:
    """The graph of the rising `rows` that groups are found in, or None if too few of them differ."""
    distances = (data if len(rows) == len(data) else data.subset(rows)).mapped_distances
    if distances.n_distinct <= GROUP_NEIGHBORS:
        return None
    return distances.graph(GROUP_NEIGHBORS, np.random.default_rng(seed), n_threads)


def groups_of(graph: IndexedGraph | None, rows: np.ndarray, own: OwnColumns, seed: int, n_threads: int) -> list[Group]:
    """The most useful level of the tree, where `graph` is of the rising `rows` of the table `own`."""
    columns = Columns.loadable(own, rows)
    if graph is None:
        return [Group(rows, "all rows", False, (), (), ())]
    with serial_blas():
        tops = grow_tree(graph.graph, np.random.default_rng(seed), n_threads)
    nodes = list(descendants(tops))
    leaves = [node for node in nodes if not node.parts]
    cells = np.empty(len(graph.rows), np.intp)
    for at, leaf in enumerate(leaves):
        cells[leaf.rows] = at
    members = [rows[own_rows] for own_rows in rows_by_group(cells[graph.nodes])]
    spans = {node: np.unique(cells[node.rows]) for node in nodes}

    sums = Sums(columns, cells[graph.nodes[rows.searchsorted(columns.rows)]], len(leaves))
    described: dict[Node, Description] = {}
    for siblings in (tops, *(node.parts for node in nodes if node.parts)):
        described.update(zip(siblings, sums.describe([spans[node] for node in siblings]), strict=True))
    # The groups that most people see have the first choice.
    by_turn = sorted(nodes, key=lambda node: (not node.is_listed, -len(node.rows), graph.rows[node.rows].min()))
    names = dict(zip(by_turn, unique_names([described[node] for node in by_turn]), strict=True))
    names |= {node: "unlinked rows" for node in tops if node.is_unlinked} if len(tops) > 1 else {tops[0]: "all rows"}
    listed = []

    def build(node: Node) -> Group:
        group = Group(
            rows=np.sort(np.concatenate([members[cell] for cell in spans[node]])),
            name=names[node],
            separate=node.is_separate,
            **described[node].fields(),
            typical_rows=tuple(rows[graph.rows[central(graph.graph.points, node.rows)]].tolist()),
            unlinked=node.is_unlinked,
            parts=tuple(_largest_first([build(part) for part in node.parts])),
        )
        listed.extend([group] * node.is_listed)
        return group

    for top in tops:
        build(top)
    return _largest_first(listed)


def at_level(groups: Sequence[Group], level: int) -> list[Group]:
    """The groups so many levels finer than these, or coarser. A parent takes over once all of its parts are there."""
    groups = list(groups)
    for _ in range(abs(level)):
        present = set(groups)
        if level > 0:
            found = [part for group in groups for part in group.parts or [group]]
        else:
            whole = {group.parent for group in groups if group.parent and present.issuperset(group.parent.parts)}
            found = [*filter(None, whole), *(group for group in groups if group.parent not in whole)]
        if len(found) == len(groups):
            break
        groups = _largest_first(found)
    return groups


def all_levels(groups: Sequence[Group]) -> dict[int, list[Group]]:
    """Each level of the tree, from the top down, where `groups` are level 0."""
    levels = {0: list(groups)}
    for step in (-1, 1):
        at = 0
        while len(found := at_level(levels[at], step)) != len(levels[at]):
            levels[at := at + step] = found
    return dict(sorted(levels.items()))


def whole_tree(groups: Sequence[Group]) -> list[Group]:
    """These groups and all above and below them, from the top down."""
    return list(dict.fromkeys(group for level in all_levels(groups).values() for group in level))


def lineage(group: Group | None) -> Iterator[Group]:
    """The group, and then each one above it."""
    while group:
        yield group
        group = group.parent


def group_labels(groups: Sequence[Any], n_rows: int) -> np.ndarray:
    """(n,) each row's position among groups or regions, or -1."""
    labels = np.full(n_rows, -1)
    for at, group in enumerate(groups):
        if group.rows[-1] >= n_rows:
            raise ValueError(f"The group {group.name!r} has row {group.rows[-1]:,}, but there are {n_rows:,} rows.")
        labels[group.rows] = at
    return labels


def group_names(groups: Sequence[Any], n_rows: int) -> pd.Categorical:
    """The name of each row's group or region, which is missing where it has none."""
    return pd.Categorical.from_codes(group_labels(groups, n_rows), pd.Index([own.name for own in groups], dtype=object))


def leaves_and_islands(groups: Sequence[Group], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """(n,) codes of each row's finest group, and of its finest separate one. They are -1 for an unlinked row."""
    leaves = [group for group in whole_tree(groups) if not (group.parts or group.unlinked)]
    islands = [next((above for above in lineage(leaf) if above.separate), None) for leaf in leaves]
    codes = {island: at for at, island in enumerate(dict.fromkeys(islands))}
    labels = group_labels(leaves, n_rows)
    return labels, np.array([*map(codes.__getitem__, islands), -1])[labels]


def listed_columns(group: Any) -> str:
    """A group's or a region's for a table, such as "CD79A (+3.1, 45-fold, in 92% against 3%); age (-0.8)"."""

    def entry(column: str, value: str | None, effect: float, fold: float, share: float, other: float) -> str:
        figures = [f"{effect:+.1f}"]
        figures += [] if np.isnan(fold) else [f"{fold:,.0f}-fold" if fold >= 10 else f"{fold:.2g}-fold"]
        figures += [] if np.isnan(share) else [f"in {share:.0%} against {other:.0%}"]
        return f"{column}{'' if value is None else f': {value}'} ({', '.join(figures)})"

    facts = group.columns, group.values, group.effects, group.fold_changes, group.shares, group.other_shares
    return "; ".join(map(entry, *facts))


def _largest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-len(group.rows), group.rows[0]))


def central(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The few `nodes` that lie nearest to their centre."""
    some = nodes[:: 1 + len(nodes) // _CANDIDATES]
    return some[np.argsort(squares(points[some] - points[some].mean(axis=0)), kind="stable")[:_TYPICAL_ROWS]]
