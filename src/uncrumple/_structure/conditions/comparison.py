"""`compare`: from a user's table and its two conditions to the named regions where they differ."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.threads import serial_blas, thread_count
from uncrumple._data.columns import OwnColumns
from uncrumple._data.data import Data
from uncrumple._data.grouping import rows_by_group
from uncrumple._data.tables import is_frame
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.conditions.neighborhoods import Neighborhoods
from uncrumple._structure.conditions.result import Comparison, Region, design_notes, region_notes
from uncrumple._structure.conditions.scan import Found, scan
from uncrumple._structure.conditions.shifts import shifts
from uncrumple._structure.description import Columns, Sums, unique_names
from uncrumple._structure.groups import central, neighbor_graph, searchable_rows

FDR = 0.1  # as in Milo (Dann et al. 2022)
_SMALLEST_CELLS = 10  # nodes, on average
_MOST_COUNTS = 2_000_000  # of cells times units at the finest level, which bounds the time
_USUAL_COPIES = 0.95  # a quantile. A row that is repeated far more than the others is a finding


def compare(
    X: Any,
    condition: Any,
    *,
    sample: Any = None,
    reference: Any = None,
    fdr: float = FDR,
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
) -> Comparison:
    """Find where two conditions differ: what is new, what has grown, and what is gone. No map is needed.

    Groups, neighbourhoods of every size and shifts within groups are tested on the data's own graph. Those that differ
    are merged into a few regions, which are named as groups are.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows of both conditions, as anything that `Uncrumple` takes.
    condition : array of shape (n_samples,)
        Each row's condition, of two: treated or control, say, or production or training.
    sample : array of shape (n_samples,), default=None
        Each row's donor, day or run. These are the replicates, and each condition needs three. Where at least half of
        them have both conditions, each is compared with itself. With none, the sequences of a recording are the
        replicates, or else the rows are.
    reference : object, default=None
        The condition that the other is compared with. By default the first in sorted order, or a categorical's first.
    fdr : float, default=0.1
        The false discovery rate of the regions, and of their rows. Where nothing differs, the chance of any region is
        about half of it at most.
    describe_by : array, sparse matrix or data frame of shape (n_samples, n_columns), or n_samples texts, default=None
        The columns or the texts that name the regions, as in `find_groups`.
    feature_names : sequence of str, default=None
        Names for the columns of `describe_by`, or else of `X`. A data frame has its own.
    model : fitted Uncrumple or MRTG, default=None
        The rows are then seen as that model sees them. It brings its options, and needs only `sequence` and `batch`.
        A model whose labels pulled the rows together is refused.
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
        Each row's run or instrument, whose effect is removed. The conditions are compared within batches, so batches
        that each hold one condition are refused.
    random_state : int, default=0
        Seed of the neighbour search and of the neighbourhoods' borders.
    n_jobs : int, default=-1
        Threads, with -1 for every core. The result does not depend on it.

    Returns
    -------
    Comparison
        The regions, and each row's enrichment. Print it to read what was found.

    References
    ----------
    Dann, Henderson, Teichmann, Morgan and Marioni (2022). Differential abundance testing on single-cell data using
    k-nearest neighbor graphs.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import compare
    >>> X = np.random.default_rng(0).normal(size=(1200, 5))
    >>> donor = np.arange(1200) % 6
    >>> X[(donor < 3) & (np.arange(1200) < 300), 3] += 10
    >>> found = compare(X, np.where(donor < 3, "treated", "control"), sample=donor)
    >>> [(region.name, region.change, region.more_in) for region in found.regions]
    [('column 3 high', 'new', 'treated')]
    """
    check_fdr(fdr)
    _refuse_among_features(X, condition=condition, sample=sample)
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
    if data.is_supervised:
        raise ValueError("Labels have pulled these rows together, which could invent differences. Use no supervision.")
    if sample is None and (timeline := data.grouping.timeline):  # rows that follow each other are not independent
        sample = timeline.sequences
    design = Design.of(len(data), condition, sample, data.grouping.batches, reference)
    own = data.own_columns(describe_by, feature_names, "describe_by")
    tested = design if design.is_testable else Design.of(len(data), design.sides, None, data.grouping.batches)
    rows = searchable_rows(data)
    nodes, near = _neighborhoods(data, rows, tested, random_state, thread_count(n_jobs))
    units, weights = tested.units[rows], _row_weights(nodes, design.sides[rows])
    counted = nodes[units >= 0], units[units >= 0]
    tally = sparse.csr_array((weights[units >= 0], counted), (len(near.groups), len(tested.unit_sides)))
    with serial_blas():
        found = scan(near, shifts(near, *counted, tested, np.random.default_rng(random_state)), tally, tested, fdr)

    enrichment = np.full(len(data), np.nan)
    enrichment[rows] = np.clip(found.enrichment[nodes] / np.log(2), -np.log2(len(rows)), np.log2(len(rows)))
    regions = _regions(found, near, rows, nodes, design, own) if design.is_testable and len(found.q_values) else []
    notes = region_notes(regions, has_baseline=found.has_baseline) + design_notes(design)
    if weights.min() < 1:
        notes.append("Equal rows tend to be of one condition, so they were counted as one.")
    if len(rows) < len(data):
        notes.append(f"The memory holds the graph of {len(rows):,} rows, so a seeded sample of them was compared.")
    return Comparison(
        conditions=design.conditions,
        regions=regions,
        enrichment=enrichment,
        fdr=fdr,
        replicates=design.replicates,
        n_replicates=design.n_replicates,
        is_tested=design.is_testable,
        notes=tuple(notes),
    )


def check_fdr(fdr: float) -> None:
    if not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise ValueError(f"fdr must be a share between 0 and 1, such as 0.1, not {fdr!r}.")


def _refuse_among_features(X: Any, **known: Any) -> None:
    for argument, values in known.items():
        if is_frame(X) and isinstance(name := getattr(values, "name", None), str) and name in X.columns:
            raise ValueError(f"The {argument} {name!r} is also a column of X, and would part the rows. Drop it from X.")


def _neighborhoods(
    data: Data, rows: np.ndarray, design: Design, seed: int, n_threads: int
) -> tuple[np.ndarray, Neighborhoods]:
    """With each row's node. Equal rows share one."""
    if (linked := neighbor_graph(data, rows, seed, n_threads)) is None:
        nodes = data.subset(rows).mapped_distances.distinct()[2]
        return nodes, Neighborhoods.of_single_nodes(nodes.max() + 1)
    smallest = max(_SMALLEST_CELLS, len(linked.rows) * len(design.unit_sides) / _MOST_COUNTS)
    with serial_blas():
        return linked.nodes, Neighborhoods.of(linked, smallest, np.random.default_rng(seed), n_threads)


def _row_weights(nodes: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Equal rows are separate draws, unless their conditions agree so often that they must be copies."""
    sizes, share = np.bincount(nodes), sides.mean()
    squares = (np.bincount(nodes, sides) - share * sizes) ** 2 / (sizes * share * (1 - share))
    if not (sizes > 1).any() or np.mean((squares - 1)[sizes > 1] / (sizes[sizes > 1] - 1)) < 1 / 2:
        return np.ones(len(nodes))
    return np.asarray(1 / np.minimum(sizes, np.quantile(sizes, _USUAL_COPIES, method="lower"))[nodes])


def _regions(
    found: Found, near: Neighborhoods, rows: np.ndarray, nodes: np.ndarray, design: Design, own: OwnColumns
) -> list[Region]:
    """Each is told from the others, and from what is left of every group."""
    count = len(found.q_values)
    cells = np.unique(np.where(found.regions < 0, count + near.groups, found.regions), return_inverse=True)[1]
    columns = Columns.loadable(own, rows)
    sums = Sums(columns, cells[nodes[rows.searchsorted(columns.rows)]], cells.max() + 1)
    descriptions = sums.describe(list(np.arange(cells.max() + 1)[:, None]))[:count]
    members, firsts = rows_by_group(cells[nodes]), rows[np.unique(nodes, return_index=True)[1]]
    order, totals = np.argsort(found.q_values, kind="stable"), np.bincount(design.sides[rows])

    def region(at: int, name: str) -> Region:
        own_rows, own_nodes = rows[members[at]], np.flatnonzero(cells == at)
        counts = np.bincount(design.sides[own_rows], minlength=2)
        is_outlying = not descriptions[at].traits and np.isin(own_nodes, near.outliers).mean() > 1 / 2
        return Region(
            rows=own_rows,
            name=name.replace(descriptions[at].name, "outlying rows") if is_outlying else name,
            more_in=design.conditions[int(found.log_ratios[at] > 0)],
            ratio=float(np.exp(abs(found.log_ratios[at]))),
            q_value=float(found.q_values[at]),
            counts=dict(zip(design.conditions, counts.tolist(), strict=True)),
            proportions=dict(zip(design.conditions, (counts / totals).tolist(), strict=True)),
            **descriptions[at].fields(),
            typical_rows=tuple(firsts[central(near.points, own_nodes)].tolist()),
        )

    return [*map(region, order, unique_names([descriptions[at] for at in order]))]
