"""Communities of a weighted graph, by the Louvain method (Blondel et al. 2008)."""

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import runs
from uncrumple._jit import kernel
from uncrumple._neighbors import affinities

_SHUFFLED = 8192


def communities(
    graph: sparse.csr_array, rng: np.random.Generator, resolution: float | np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """(n,) labels from 0 up, of high modularity. They are settled again at each level on the way back down.

    `resolution` may differ between vertices that no path joins. `labels` are the small communities to begin with.
    """
    labels = settled(graph, np.arange(graph.shape[0]), rng, resolution) if labels is None else labels
    if labels.max() + 1 == len(labels):
        return labels
    coarse = np.empty(labels.max() + 1)
    coarse[labels] = resolution
    return settled(graph, communities(merged(graph, labels), rng, coarse)[labels], rng, resolution)


def settled(
    graph: sparse.csr_array, labels: np.ndarray, rng: np.random.Generator, resolution: float | np.ndarray = 1
) -> np.ndarray:
    """`labels` after each vertex has moved to the neighbouring community that raises modularity most."""
    labels = labels.astype(np.int64)
    degrees = graph.sum(axis=1).astype(np.float64)
    structure = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    totals = np.bincount(labels, degrees, len(labels))
    weights = graph.data.astype(np.float32, copy=False)
    shares = resolution * degrees / (degrees.sum() or 1)
    # Shuffled within runs, because turns all over a large graph would spend their time waiting for memory.
    turns = np.concatenate([run.start + rng.permutation(run.stop - run.start) for run in runs(len(labels), _SHUFFLED)])
    _move(*structure, weights, shares, degrees, totals, labels, turns)
    return np.unique(labels, return_inverse=True)[1]


def merged(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """The graph between communities, with each one's own weight on the diagonal."""
    return affinities.merged(graph, labels.astype(np.int32), int(labels.max()) + 1)


def restricted(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """The graph without its edges between different labels."""
    starts, ends, weights = np.zeros_like(graph.indptr), np.empty_like(graph.indices), np.empty_like(graph.data)
    _keep_inner(graph.indptr, graph.indices, graph.data, labels.astype(np.int32), starts, ends, weights)
    return sparse.csr_array((weights[: starts[-1]], ends[: starts[-1]], starts), graph.shape)


@kernel
def _keep_inner(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    kept_starts: np.ndarray,
    kept_ends: np.ndarray,
    kept_weights: np.ndarray,
) -> None:
    size = 0
    for i in range(len(labels)):
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            kept_ends[size], kept_weights[size] = ends[at], weights[at]
            size += (labels[np.uint32(ends[at])] == labels[i]) & (weights[at] != 0)
        kept_starts[i + 1] = size


@kernel
def _move(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    degrees: np.ndarray,
    totals: np.ndarray,
    labels: np.ndarray,
    queue: np.ndarray,
) -> None:
    """A vertex is visited again only after a neighbour has moved, as in Traag, Waltman and van Eck (2019)."""
    n = len(labels)
    pulls = np.zeros(n)
    is_waiting = np.ones(n, np.bool_)
    head, tail = 0, n
    while head < tail:
        u = queue[head % n]
        head += 1
        is_waiting[u] = False
        for at in range(starts[u], starts[u + 1]):
            pulls[labels[ends[at]]] += weights[at] * (ends[at] != u)
        own = best = labels[u]
        totals[own] -= degrees[u]
        most = pulls[own] - shares[u] * totals[own] + 1e-9 * degrees[u]  # the margin keeps a tie from cycling
        for at in range(starts[u], starts[u + 1]):
            label = labels[ends[at]]
            gain = pulls[label] - shares[u] * totals[label]
            if gain > most:
                best, most = label, gain
            pulls[label] = 0
        totals[best] += degrees[u]
        labels[u] = best
        if best != own:
            for at in range(starts[u], starts[u + 1]):
                if not is_waiting[ends[at]] and labels[ends[at]] != best:
                    is_waiting[ends[at]] = True
                    queue[tail % n] = ends[at]
                    tail += 1
