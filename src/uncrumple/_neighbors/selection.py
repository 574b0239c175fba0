"""The k least of many scores. A shortlist that is trimmed when it is full takes far fewer branches than a heap."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uncrumple._jit import RUN, bits_below, kernel, lowest_bit


class Shortlists(NamedTuple):
    """For each of m queries, the first `counts` entries of a row hold its `k` least scores so far, among others."""

    scores: np.ndarray  # (m, room)
    found: np.ndarray  # (m, room) the number of each score
    counts: np.ndarray  # (m,)
    bounds: np.ndarray  # (m,) a score must be lower to be of interest
    k: int

    @classmethod
    def empty(cls, m: int, k: int, dtype: type | np.dtype) -> "Shortlists":
        found = np.empty((m, 2 * (k + RUN)), np.int32)
        scores = np.empty(found.shape, dtype)
        scores[:, :k], found[:, :k] = np.inf, np.arange(k)  # these stand where too few scores are finite
        return cls(scores, found, np.zeros(m, np.int64), np.full(m, np.inf, dtype), k)

    def best(self) -> np.ndarray:
        """(m, k) the numbers of the least scores, with the very least first. Of equal scores, the earlier are kept."""
        _settle(*self)
        return self.found[:, : self.k].astype(np.int64)


def smallest(scores: np.ndarray, k: int) -> np.ndarray:
    """Columns (m, k) of the k least scores in each row. The least is first, and the others are in no stated order."""
    if k == 1:
        return scores.argmin(1)[:, None]
    return smallest_in_tiles([scores], len(scores), k, scores.dtype)


def smallest_in_tiles(tiles: Iterable[np.ndarray], m: int, k: int, dtype: np.dtype) -> np.ndarray:
    """The same for m rows of scores that come a run of columns at a time."""
    lists, first = Shortlists.empty(m, k, dtype), 0
    for tile in tiles:
        offer(np.ascontiguousarray(tile), np.zeros(m, dtype), np.arange(m), first, *lists)
        first += tile.shape[1]
    return lists.best()


@kernel
def offer(
    table: np.ndarray,
    offsets: np.ndarray,
    queries: np.ndarray,
    first: int,
    scores: np.ndarray,
    found: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    k: int,
) -> None:
    """Offer ``table[i] + offsets[i]``, numbered from `first`, to the shortlist of ``queries[i]``."""
    width = table.shape[1]
    for i in range(len(table)):
        query = np.uint64(queries[i])
        count = counts[query]
        bound = bounds[query] - offsets[i]
        for start in range(0, width, RUN):
            if i * width + start + RUN <= table.size:
                bits = bits_below(table, i * width + start, bound) & (1 << min(width - start, RUN)) - 1
            else:
                bits = 0
                for j in range(min(width - start, RUN)):
                    bits |= (table[i, start + j] < bound) << j
            while bits:
                j = start + lowest_bit(bits)
                bits &= bits - 1
                scores[query, np.uint64(count)] = table[i, np.uint64(j)] + offsets[i]
                found[query, np.uint64(count)] = first + j
                count += 1
            if count + RUN > scores.shape[1]:
                count, bounds[query] = _trim(scores[query], found[query], count, k, k + k // 4 + 2)
                bound = bounds[query] - offsets[i]
        counts[query] = count


@kernel
def _settle(scores: np.ndarray, found: np.ndarray, counts: np.ndarray, bounds: np.ndarray, k: int) -> None:
    for query in range(len(counts)):
        if counts[query] > k:
            counts[query], bounds[query] = _trim(scores[query], found[query], counts[query], k, k)
        least = 0
        for j in range(counts[query]):
            least = j if scores[query, j] < scores[query, least] else least
        found[query, 0], found[query, least] = found[query, least], found[query, 0]
        scores[query, 0], scores[query, least] = scores[query, least], scores[query, 0]


@kernel
def _trim(scores: np.ndarray, found: np.ndarray, count: int, fewest: int, most: int) -> tuple[int, float]:
    """Keep the least of the first `count` scores, by bisecting for a bound. Returns how many, and the bound."""
    low = high = scores[0]
    for j in range(np.uint64(count)):
        low = scores[j] if scores[j] < low else low
        high = scores[j] if scores[j] > high else high
    low = scores.dtype.type(low - abs(low) / 1024 - 1e-30)  # no score is this low
    n_within = count
    while n_within > most:
        middle = scores.dtype.type(low / 2 + high / 2)
        if not low < middle < high:
            break
        n_below = np.int32(0)
        for j in range(np.uint64(count)):
            n_below = np.int32(n_below + (scores[j] <= middle))
        if n_below < fewest:
            low = middle
        else:
            high, n_within = middle, int(n_below)
    n_ties = most
    if n_within > most:  # too many scores equal the bound
        for j in range(count):
            n_ties -= scores[j] < high
    kept = np.uint64(0)
    for j in range(np.uint64(count)):
        score = scores[j]
        scores[kept], found[kept] = score, found[j]
        n_ties -= score == high
        kept += np.uint64((score < high) | ((score == high) & (n_ties >= 0)))
    return int(np.int64(kept)), high
