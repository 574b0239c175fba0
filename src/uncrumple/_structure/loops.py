"""`find_loops`: the loops of any number of rows, equal ones included, with every row's angle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.rows import sample_rows
from uncrumple._data.data import Data
from uncrumple._data.grouping import Timeline
from uncrumple._neighbors.metrics import Metrics
from uncrumple._structure.angles import is_gone_round_again, loop_angles, mean_angles, nearest_voters, steady_in_time
from uncrumple._structure.cells import POOLED_ROWS
from uncrumple._structure.search import Cycle, search_loops

SEARCHED_ROWS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class DataLoop:
    """A loop that `find_loops` found.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        The numbers of the rows that form it, rising.
    angles : ndarray of shape (n_samples,)
        Each row's place round it, in radians from 0 to 2 pi, or NaN for the rows of other components. The zero and the
        direction are arbitrary.
    path : ndarray of shape (p,)
        Rows that lead once round it, in order.
    clearness : float
        How many times it exceeds what chance allows: above 1.

    Examples
    --------
    >>> from uncrumple import datasets, find_loops
    >>> (loop,) = find_loops(datasets.circle(300, noise=0.05).points)
    >>> len(loop.rows), loop.clearness > 1
    (300, True)
    """

    rows: np.ndarray
    angles: np.ndarray
    path: np.ndarray
    clearness: float

    def __repr__(self) -> str:
        return f"<DataLoop: {len(self.rows):,} rows, clearness {self.clearness:.2f}>"


def find_loops(
    X: Any,
    *,
    model: Any = None,
    metric: Metrics | None = None,
    records: bool | str = "auto",
    noise: float | str = "auto",
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    random_state: int = 0,
) -> list[DataLoop]:
    """Find the loops of the data that chance cannot explain, and each row's angle round them. No map is needed.

    A random flat sheet, the worst case, shows a loop in about 2% of draws. Data of more dimensions hardly ever does.
    The rows must run all the way round, so holes between groups, or between the values of a rating, do not count.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        Up to 20,000 rows are searched, in up to 64 principal components. Every row gets its angles.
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
        The rows are in time order. Noise is smoothed away, and a loop must be gone round more than once.
    sequence : array of shape (n_samples,), default=None
        Each row's trial or trajectory, with ``sequential=True``. Nothing crosses from one to the next.
    batch : array of shape (n_samples,), default=None
        Each row's sample, donor or instrument, whose effect is removed.
    random_state : int, default=0
        Seed of the samples and of the pooling.

    Returns
    -------
    list of DataLoop
        Clearest first, and at most 64. The angles of loops that share their rows, as on a torus, are independent.

    References
    ----------
    de Silva, Morozov and Vejdemo-Johansson (2011). Persistent cohomology and circular coordinates.

    Scoccola et al. (2023). Toroidal coordinates: decorrelating circular coordinates with lattice reduction.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import datasets, find_loops
    >>> ring = datasets.circle(500, n_features=30, noise=0.15)
    >>> (loop,) = find_loops(ring.points)
    >>> bool(max(abs(np.exp(1j * (loop.angles - way * ring.labels)).mean()) for way in (1, -1)) > 0.95)
    True
    """
    data = Data.of(
        X,
        model=model,
        metric=metric,
        records=records,
        noise=noise,
        periodic=periodic,
        sequential=sequential,
        sequence=sequence,
        batch=batch,
        random_state=random_state,
    )
    body = data.distances.body()  # the small components of a graph have no coordinates, and get no angle
    points = data.distances.points if len(body) == len(data) else data.distances.points[body]
    loops = []
    for loop in loops_with_angles(points, data.grouping.timeline, random_state)[0]:
        angles = np.full(len(data), np.nan)
        angles[body] = loop.angles
        loops.append(DataLoop(body[loop.rows], angles, body[loop.path], loop.cycle.clearness))
    return loops


@dataclass(frozen=True, eq=False)
class Found:
    """A loop. Rows are positions among all n points."""

    cycle: Cycle
    path: np.ndarray
    rows: np.ndarray
    angles: np.ndarray  # (n,) NaN in other components
    cells: np.ndarray  # (n,) each row's cell at the loop's scale, -1 in other components


def loops_with_angles(points: np.ndarray, timeline: Timeline | None, seed: int) -> tuple[list[Found], np.ndarray]:
    """The loops of `points` (n, W), clearest first, and the diagram (bars, 2) that they stand out from."""
    distinct = distinct_rows(points)
    searched = distinct[sample_rows(len(distinct), SEARCHED_ROWS, seed)]
    search = search_loops(points[searched].astype(np.float64), seed=seed)
    if not search.cycles:
        return [], search.diagram

    # The other rows follow the searched ones near them. Past the bound there are many, so fewer are asked.
    asked = sample_rows(len(searched), POOLED_ROWS if len(distinct) > SEARCHED_ROWS else SEARCHED_ROWS, seed)
    others = np.delete(np.arange(len(points)), searched)
    voters, weights = nearest_voters(points[searched[asked]], points[others])
    voters = asked[voters]
    stand_ins = np.empty(len(points), np.int64)
    stand_ins[searched] = np.arange(len(searched))
    stand_ins[others] = voters[:, 0]

    loops = []
    for cycle, own_angles in zip(search.cycles, loop_angles(search.cycles), strict=True):
        angles = own_angles[stand_ins]
        angles[others] = mean_angles(own_angles[voters], weights)
        rows = np.flatnonzero(np.isin(stand_ins, cycle.rows))
        if timeline is not None:
            if not is_gone_round_again(angles, rows, timeline):
                continue
            angles = steady_in_time(angles, timeline)
        loops.append(Found(cycle, searched[cycle.path], rows, angles, cycle.labels[stand_ins]))
    return loops, search.diagram
