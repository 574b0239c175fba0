"""Neighbours in all the columns, from rough ones: a neighbour's neighbours are likely to be near too.

That is the idea of NN-descent (Dong, Charikar and Li 2011). Here each row walks the last round's graph by itself, so
the threads have no say in the result.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, even_blocks, side_by_side
from uncrumple._jit import kernel, prefetch
from uncrumple._neighbors.index import Neighbors

_FEWEST_ROUGH = 50
_STEPS = 3, 7  # in each round: the neighbours whose links a row follows. The first round's links are the poorest
_FORWARD = 12  # of a row's links lead to its own nearest,
_LINKS = 24  # and the rest to rows that count it among theirs
_SEEN = 4096  # places in which the rows that were met are remembered. One that is forgotten is only measured again
_LINE = 16  # values in a line of the cache
_AHEAD = 2  # rows are on their way from memory while one is measured


def rough_count(k: int, n_rows: int) -> int:
    """How many rough neighbours to start from. The search finds more of them for less than the walk does."""
    return min(max(2 * k, _FEWEST_ROUGH), n_rows - 1)


def walked(rows: Matrix, places: np.ndarray, rough: np.ndarray, k: int, n_threads: int) -> Neighbors:
    """The k nearest of each node, starting from k or more `rough` neighbours, the likeliest first.

    Node i is ``rows[places[i]]``, in float32. It is quickest if near nodes have near numbers.
    """
    n, neighbors = len(rough), np.ascontiguousarray(rough, np.int32)
    held: tuple[Any, Any, int]
    if sparse.issparse(rows):
        held = None, (rows.indptr, rows.indices, rows.data), rows.shape[1]
    else:
        held = np.ascontiguousarray(rows), None, 0
    squared = np.empty((n, 0), np.float32)
    for n_steps in _STEPS:
        links = np.repeat(np.arange(n, dtype=np.int32)[:, None], _LINKS, axis=1)
        _link(neighbors, min(_FORWARD, neighbors.shape[1]), links)
        walk = partial(_walk, *held, places, links, neighbors, squared, n_steps)
        neighbors, squared = np.zeros((n, k), np.int32), np.full((n, k), np.inf, np.float32)
        side_by_side([partial(walk, part.start, part.stop, neighbors, squared) for part in even_blocks(n)], n_threads)
    return np.sqrt(squared, out=squared), neighbors


@kernel
def _link(neighbors: np.ndarray, n_forward: int, links: np.ndarray) -> None:
    counts = np.full(len(links), n_forward)
    for i in range(len(links)):
        for rank in range(n_forward):
            links[i, rank] = neighbors[i, rank]
    for rank in range(n_forward):
        for i in range(len(links)):
            other = neighbors[i, rank]
            is_new = counts[other] < links.shape[1]
            for j in range(n_forward):
                is_new &= links[other, j] != i
            if is_new:
                links[other, counts[other]] = i
                counts[other] += 1


@kernel
def _walk(
    dense: np.ndarray | None,
    compressed: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    width: int,
    places: np.ndarray,
    links: np.ndarray,
    earlier: np.ndarray,
    earlier_squared: np.ndarray,
    n_steps: int,
    first: int,
    last: int,
    neighbors: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Fill in the `neighbors` of some rows, which are either `dense` or `compressed`."""
    k = neighbors.shape[1]
    seen, spread = np.full(_SEEN, -1), np.zeros(width, np.float32)
    room = earlier.shape[1] + links.shape[1]
    met, others, gaps = np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.float32)
    is_followed = np.empty(k, np.bool_)
    for i in range(first, last):
        stamp, count, at = i * len(links), 0, i
        seen[i % _SEEN] = stamp + i
        for j in range(earlier.shape[1]):
            other = earlier[i, j]
            seen[other % _SEEN] = stamp + other
            if earlier_squared.shape[1]:
                neighbors[i, j], squared[i, j] = other, earlier_squared[i, j]
            else:
                met[count] = other
                count += 1
        is_followed[:] = False
        for _ in range(1 + n_steps):
            for other in links[at]:
                met[count] = other
                count += (seen[other % _SEEN] != stamp + other) & (other != i)
                seen[other % _SEEN] = stamp + other
            for j in range(count):
                others[j] = places[met[j]]
            if dense is not None:
                _dense_gaps(dense, places[i], others, count, gaps)
            if compressed is not None:
                _sparse_gaps(*compressed, places[i], others, count, spread, gaps)
            for j in range(count):
                if gaps[j] < squared[i, k - 1]:
                    _insert(met[j], gaps[j], neighbors[i], squared[i], is_followed)
            count, rank = 0, 0
            while rank < k - 1 and is_followed[rank]:
                rank += 1
            at, is_followed[rank] = neighbors[i, rank], True


@kernel
def _insert(row: int, gap: float, neighbors: np.ndarray, squared: np.ndarray, is_followed: np.ndarray) -> None:
    at = len(neighbors) - 1
    for j in range(len(neighbors)):
        if neighbors[j] == row and squared[j] < np.inf:
            return
    while at and squared[at - 1] > gap:
        neighbors[at], squared[at], is_followed[at] = neighbors[at - 1], squared[at - 1], is_followed[at - 1]
        at -= 1
    neighbors[at], squared[at], is_followed[at] = row, gap, False


@kernel
def _dense_gaps(rows: np.ndarray, i: int, others: np.ndarray, count: int, out: np.ndarray) -> None:
    width = rows.shape[1]
    for j in range(-_AHEAD, count):
        if j + _AHEAD < count:
            for column in range(0, width, _LINE):
                prefetch(rows, others[j + _AHEAD] * width + column)
        if j < 0:
            continue
        other, total = np.uint32(others[j]), np.float32(0)
        for column in range(np.uint64(width)):
            offset = rows[np.uint64(i), column] - rows[other, column]
            total += offset * offset
        out[j] = total


@kernel
def _sparse_gaps(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    i: int,
    others: np.ndarray,
    count: int,
    spread: np.ndarray,
    out: np.ndarray,
) -> None:
    """`spread` is a row of zeros, in which row `i` is written out for a while."""
    length = 0.0
    for at in range(starts[i], starts[i + 1]):
        spread[columns[at]] = values[at]
        length += np.float64(values[at]) ** 2
    for j in range(count):
        total = length
        for at in range(np.uint64(starts[others[j]]), np.uint64(starts[others[j] + 1])):
            value = np.float64(values[at])
            total += value * (value - 2 * spread[np.uint32(columns[at])])
        out[j] = max(total, 0)
    for at in range(starts[i], starts[i + 1]):
        spread[columns[at]] = 0
