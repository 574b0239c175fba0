"""The paper's six scores, continuity, and the objective for tuning."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import assert_all_finite

from uncrumple._arrays.rows import dense
from uncrumple._arrays.sources import as_source, in_memory
from uncrumple._data.data import Data
from uncrumple._data.distances import Distances, Straight
from uncrumple._neighbors.metrics import Metrics
from uncrumple.metrics._comparison import Comparison, compare, rank_correlations, sampled_pairs


def evaluate(
    X: Any,
    Z: Any,
    *,
    model: Any = None,
    metric: Metrics | None = None,
    records: bool | str = "auto",
    unroll: bool | None = None,
    periodic: Any = None,
    sequential: bool = False,
    sequence: Any = None,
    batch: Any = None,
    supervision: float = 0.0,
    y: Any = None,
    random_state: int = 0,
) -> dict[str, float]:
    """Score a map against its data, by the distances that it set out to keep.

    Spearman uses the pairs of 1000 seeded rows. The other scores are exact up to 20,000 rows. Above that, up to 500
    seeded rows are each compared with all rows, also where those are on disk.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, from any method, with its rows in the order of `X`.
    model : fitted Uncrumple or MRTG, default=None
        The rows are then seen as that model sees them. It brings its options, and needs only `sequence` and `batch`.
    metric : str or callable, default=None
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
        By default the model's, or else "euclidean".
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=None
        Judge by distances along the manifold instead of straight ones. By default as the model does, or else not.
    periodic : float or dict, default=None
        A period for every column, or for the columns that the dict names. Those wrap round.
    sequential : bool, default=False
        The rows are in time order, and are smoothed as `Uncrumple` smooths them.
    sequence : array of shape (n_samples,), default=None
        With `sequential`, each row's trial or trajectory. Nothing crosses from one to the next.
    batch : array of shape (n_samples,), default=None
        Each row's sample, donor or instrument, whose effect is removed.
    supervision : float, default=0.0
        From 0 to 1: how much `y` shapes the distances.
    y : array of shape (n_samples,) or (n_samples, n_targets), default=None
        Classes or numbers, as in `Uncrumple.fit`. Ignored without `supervision`.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    dict
        `knn`, `trust`, `continuity` and `spearman`, where 1 is best; `kl_0.1`, `kl_100` and `rmse`, where 0 is best.

    Notes
    -----
    With "cosine", distances are those between the rows scaled to length 1. In a graph they are shortest paths.

    Examples
    --------
    >>> import numpy as np
    >>> from uncrumple import metrics
    >>> degrees = np.linspace(0, 360, 100, endpoint=False)[:, None]
    >>> ring = np.hstack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    >>> round(metrics.evaluate(degrees, ring, periodic=360)["spearman"], 2)
    1.0
    """
    data = Data.of(
        X,
        model=model,
        metric=metric,
        records=records,
        periodic=periodic,
        sequential=sequential,
        sequence=sequence,
        batch=batch,
        unroll=unroll,
        supervision=supervision,
        y=y,
        random_state=checked_seed(random_state),
    )
    return all_scores(data.mapped_distances, [checked_map(Z, len(data))], random_state)[0]


def all_scores(
    data: Distances, maps: Sequence[np.ndarray], seed: int, *, is_quick: bool = False, pairs: Sequence[np.ndarray] = ()
) -> list[dict[str, float]]:
    """Those of each map. `pairs` are the `sampled_pairs` of the data and of each map, if they are known."""
    sizes = _sizes(data.n_rows, None)
    comparisons = compare(data, maps, seed, n_neighbors=max(sizes, default=0), sigmas=(0.1, 100), is_quick=is_quick)
    pairs = pairs or [sampled_pairs(space, seed) for space in (data, *map(Straight, maps))]
    return [
        {
            "kl_0.1": found.kl(0),
            "knn": found.recall(sizes),
            "trust": found.trust(sizes),
            "kl_100": found.kl(1),
            "rmse": found.rmse(),
            "spearman": order,
            "continuity": found.continuity(sizes),
        }
        for found, order in zip(comparisons, rank_correlations(*pairs), strict=True)
    ]


def quick_scores(data: Data, Z: Any) -> dict[str, float]:
    """The scores of `diagnose`, without the rest of it."""
    return all_scores(data.mapped_distances, [checked_map(Z, len(data))], 0, is_quick=True)[0]


def map_quality(
    X: Any,
    Z: Any,
    *,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """The mean of `knn_recall` and `distance_spearman`: one figure for both scales.

    It is the objective of `uncrumple.tune` and the estimators' `score`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        1 is best.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.map_quality(X, 2 * X), 2)
    1.0
    """
    data, image = _spaces(X, Z, metric, records, unroll, random_state)
    recall = knn_recall(data, image, random_state=random_state)
    return (recall + distance_spearman(data, image, random_state=random_state)) / 2


def quality_beside_fitted(distances: np.ndarray, placed: np.ndarray, fitted: np.ndarray) -> float:
    """`map_quality` for new rows that are known only by their `distances` (m, n) to the fitted ones."""
    drawn = cdist(placed, fitted)
    limits, shown = np.sort(distances, axis=1), np.take_along_axis(distances, drawn.argsort(axis=1), axis=1)
    recall = np.mean([np.mean(shown[:, :k] <= limits[:, k - 1 : k]) for k in _sizes(len(fitted), None)] or 1)
    return float(recall + rank_correlations(distances.ravel(), drawn.ravel())[0]) / 2


def knn_recall(
    X: Any,
    Z: Any,
    *,
    n_neighbors: int | None = None,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """The share of each row's nearest neighbours in the map that are as near in the data.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    n_neighbors : int, default=None
        Under half of the rows. By default the score is the mean over 10, 20, ..., 100.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        From 0 to 1, where 1 is best.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.knn_recall(X, 2 * X, n_neighbors=15), 2)
    1.0
    """
    return Comparison.recall(*_ranks(X, Z, n_neighbors, metric, records, unroll, random_state))


def trustworthiness(
    X: Any,
    Z: Any,
    *,
    n_neighbors: int | None = None,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """1, less a penalty for neighbours in the map that are far apart in the data [1]_.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    n_neighbors : int, default=None
        Under half of the rows. By default the score is the mean over 10, 20, ..., 100.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        From 0 to 1, where 1 is best.

    References
    ----------
    .. [1] Venna and Kaski (2001). Neighborhood preservation in nonlinear projection methods: an experimental study.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.trustworthiness(X, 2 * X), 2)
    1.0
    """
    return Comparison.trust(*_ranks(X, Z, n_neighbors, metric, records, unroll, random_state))


def continuity(
    X: Any,
    Z: Any,
    *,
    n_neighbors: int | None = None,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """1, less a penalty for neighbours in the data that are far apart in the map [1]_.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    n_neighbors : int, default=None
        Under half of the rows. By default the score is the mean over 10, 20, ..., 100.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        From 0 to 1, where 1 is best.

    References
    ----------
    .. [1] Venna and Kaski (2001). Neighborhood preservation in nonlinear projection methods: an experimental study.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.continuity(X, 2 * X), 2)
    1.0
    """
    return Comparison.continuity(*_ranks(X, Z, n_neighbors, metric, records, unroll, random_state))


def density_kl(
    X: Any,
    Z: Any,
    *,
    sigma: float = 0.1,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """The Kullback-Leibler divergence of the rows' densities in the map from those in the data.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    sigma : float, default=0.1
        A row's density is the sum of exp(-(distance / diameter)**2 / sigma) over all rows.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        0 is best.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.density_kl(X, 2 * X), 2)
    0.0
    """
    if not 0 < sigma < np.inf:
        raise ValueError(f"sigma must be a positive number, not {sigma!r}.")
    data, image = _spaces(X, Z, metric, records, unroll, random_state)
    return compare(data, [image], random_state, sigmas=(sigma,))[0].kl(0)


def distance_rmse(
    X: Any,
    Z: Any,
    *,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """The root mean squared difference of the two distance matrices.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        In the units of `X`. 0 is best.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.distance_rmse(X, X + 5), 2)
    0.0
    """
    data, image = _spaces(X, Z, metric, records, unroll, random_state)
    return compare(data, [image], random_state)[0].rmse()


def distance_spearman(
    X: Any,
    Z: Any,
    *,
    metric: Metrics = "euclidean",
    records: bool | str = "auto",
    unroll: bool = False,
    random_state: int = 0,
) -> float:
    """The rank correlation of the distances among 1000 seeded rows.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    metric : str or callable, default="euclidean"
        How rows are compared, as in `Uncrumple`. With "precomputed", `X` is a matrix of distances or a sparse graph.
    records : "auto" or bool, default="auto"
        Whether each column gets a fair weight, as in `Uncrumple`.
    unroll : bool, default=False
        Judge by distances along the manifold instead of straight ones.
    random_state : int, default=0
        Seed of the samples.

    Returns
    -------
    float
        From -1 to 1, where 1 is best.

    Examples
    --------
    >>> from uncrumple import datasets, metrics
    >>> X = datasets.circle(100).points
    >>> round(metrics.distance_spearman(X, 2 * X), 2)
    1.0
    """
    data, image = _spaces(X, Z, metric, records, unroll, random_state)
    return rank_correlations(sampled_pairs(data, random_state), sampled_pairs(Straight(image), random_state))[0]


def checked_map(Z: Any, n_rows: int) -> np.ndarray:
    if np.ndim(Z) != 2:
        raise ValueError(f"Z must have one row per point and two axes, but its shape is {np.shape(Z)}.")
    embedding = dense(in_memory(as_source(Z, "Z")))
    if len(embedding) != n_rows:
        raise ValueError(f"X has {n_rows} rows and Z has {len(embedding)}. A map needs one row for each row of X.")
    assert_all_finite(embedding, input_name="Z")
    return embedding


def _spaces(X: Any, Z: Any, metric: Metrics, records: Any, unroll: bool, seed: int) -> tuple[Distances, np.ndarray]:
    if not isinstance(X, Distances):
        X = Data.of(X, metric=metric, records=records, unroll=unroll, random_state=checked_seed(seed)).mapped_distances
    return X, checked_map(Z, X.n_rows)


def _ranks(
    X: Any, Z: Any, n_neighbors: int | None, metric: Metrics, records: Any, unroll: bool, seed: int
) -> tuple[Comparison, list[int]]:
    data, image = _spaces(X, Z, metric, records, unroll, seed)
    sizes = _sizes(len(image), n_neighbors)
    return compare(data, [image], seed, n_neighbors=max(sizes, default=0))[0], sizes


def _sizes(n_rows: int, n_neighbors: int | None) -> list[int]:
    """The neighbourhood sizes to average over. Trustworthiness is defined only for fewer than half of the rows."""
    most = (n_rows - 1) // 2
    if n_neighbors is None:
        return sorted({step * min(100, most) // 10 for step in range(1, 11)} - {0})
    if not isinstance(n_neighbors, Integral) or not 1 <= n_neighbors <= most:
        raise ValueError(f"n_neighbors must be a whole number from 1 to under half of the rows, not {n_neighbors!r}.")
    return [int(n_neighbors)]


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(
            f"random_state must be a whole number from 0 up, so that X and Z are sampled alike, not {seed!r}."
        )
    return int(seed)
