"""Degrees 0 and 1 in one sweep over the sorted edges, with no triangle stored.

The idea is RedZeD's (arXiv 2606.06310). Each edge has a label, with one bit per live loop, such that the XOR of
the labels round any cycle is that cycle's homology class. Only the few labels that are not zero are stored.
"""

import numpy as np

from uncrumple._jit import kernel, lowest_bit


def sweep(n: int, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (m, 2) edges that merge components, that open loops, and that close those loops."""
    words = 1 + n // 128
    finished = False
    while not finished:
        labels = np.zeros((len(edges) + 1, words), np.int64)
        merges, births, deaths, finished = _sweep(n, edges, labels)
        words *= 4
    merges, births, deaths = (np.column_stack([e >> 16, e & 0xFFFF]) for e in (merges, births, deaths))
    return merges, births, deaths


@kernel
def _sweep(n: int, edges: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The sweep itself. It gives up, with False, when more loops are alive than `labels` has bits for."""
    span = (n + 63) // 64
    words = labels.shape[1]
    joined = np.zeros((n, span), np.int64)
    labelled = np.zeros((n, span), np.int64)
    slot = np.zeros((n, n), np.int32)  # an edge's row in `labels`; row 0 stays zero
    owner = np.empty(len(labels), np.int64)
    used = int(np.int64(0))  # for a literal 0, numba would compile `_eliminate` a second time
    born_at = np.zeros(64 * words, np.int64)  # per bit: its loop's edge, counted from 1, or 0 when free
    component = np.empty(n, np.int64)
    label = np.empty(words, np.int64)
    difference = np.empty(words, np.int64)
    merges = np.empty(n, np.int64)
    births = np.empty(len(edges), np.int64)
    deaths = np.empty(len(edges), np.int64)
    n_merges = n_loops = n_alive = 0
    for u in range(n):
        component[u] = u

    for index in range(len(edges)):
        edge = int(np.int64(edges[index]))
        u, v = edge >> 16, edge & 0xFFFF
        plain = marked = 0  # the lune: common neighbours without, and with, a labelled edge to u or v
        odd = even = 0  # and those with exactly one such edge, and the rest
        for s in range(span):
            lune = joined[u, s] & joined[v, s]
            marks = labelled[u, s] | labelled[v, s]
            plain |= lune & ~marks
            marked |= lune & marks
            odd |= lune & (labelled[u, s] ^ labelled[v, s])
            even |= lune & ~(labelled[u, s] ^ labelled[v, s])

        has_label = False
        if marked and n_alive == 1 and not (odd and even):  # every stored label is the same, so bitsets decide
            has_label = odd != 0
            for k in range(words):
                label[k] = labels[1, k]
        elif marked:
            reference = -1  # while it is -1 and the lune has a plain point, the reference proposal is zero
            for s in range(span):
                proposers = joined[u, s] & joined[v, s] & (labelled[u, s] | labelled[v, s])
                while proposers:
                    w = 64 * s + lowest_bit(proposers)
                    proposers &= proposers - 1
                    if reference < 0 and not plain:
                        reference = w
                    a, b = (slot[u, reference], slot[v, reference]) if reference >= 0 else (np.int32(0), np.int32(0))
                    differs = 0
                    for k in range(words):
                        difference[k] = labels[slot[u, w], k] ^ labels[slot[v, w], k] ^ labels[a, k] ^ labels[b, k]
                        differs |= difference[k]
                    if differs:
                        bit = _youngest(difference, born_at)
                        births[n_loops] = edges[born_at[bit] - 1]
                        deaths[n_loops] = edge
                        n_loops = n_loops + 1
                        n_alive = n_alive - 1
                        born_at[bit] = 0
                        used = _eliminate(bit, difference, labels, owner, used, slot, labelled)
            if reference >= 0:
                for k in range(words):
                    label[k] = labels[slot[u, reference], k] ^ labels[slot[v, reference], k]
                    has_label |= label[k] != 0
        elif not plain and component[u] != component[v]:
            merges[n_merges] = edge
            absorbed = component[v]
            n_merges += 1
            for w in range(n):
                component[w] = component[u] if component[w] == absorbed else component[w]
        elif not plain:
            bit = 0
            while born_at[bit]:
                bit += 1
                if bit == len(born_at):
                    return merges[:0], births[:0], deaths[:0], False
            born_at[bit] = index + 1
            has_label = True
            n_alive = n_alive + 1
            for k in range(words):
                label[k] = 1 << (bit & 63) if k == bit >> 6 else 0

        if has_label:
            used += 1
            for k in range(words):
                labels[used, k] = label[k]
            owner[used] = edge
            slot[u, v] = used
            slot[v, u] = used
            toggle(labelled, u, v)
        toggle(joined, u, v)
    return merges[:n_merges], births[:n_loops], deaths[:n_loops], True


@kernel
def toggle(bitsets: np.ndarray, u: int, v: int) -> None:
    bitsets[u, v >> 6] ^= 1 << (v & 63)
    bitsets[v, u >> 6] ^= 1 << (u & 63)


@kernel
def _youngest(loops: np.ndarray, born_at: np.ndarray) -> int:
    youngest = 0
    latest = 0
    for k in range(len(loops)):
        word = loops[k]
        while word:
            bit = 64 * k + lowest_bit(word)
            word &= word - 1
            if born_at[bit] > latest:
                youngest = bit
                latest = born_at[bit]
    return youngest


@kernel
def _eliminate(
    bit: int,
    difference: np.ndarray,
    labels: np.ndarray,
    owner: np.ndarray,
    used: int,
    slot: np.ndarray,
    labelled: np.ndarray,
) -> int:
    """XOR `difference` into every label that has `bit`, drop those that become zero, and return how many remain."""
    for row in range(used, 0, -1):
        if labels[row, bit >> 6] >> (bit & 63) & 1:
            left = 0
            for k in range(len(difference)):
                labels[row, k] ^= difference[k]
                left |= labels[row, k]
            if not left:
                gone = owner[row]
                last = owner[used]
                for k in range(len(difference)):
                    labels[row, k] = labels[used, k]
                owner[row] = last
                slot[last >> 16, last & 0xFFFF] = slot[last & 0xFFFF, last >> 16] = row
                slot[gone >> 16, gone & 0xFFFF] = slot[gone & 0xFFFF, gone >> 16] = 0
                toggle(labelled, gone >> 16, gone & 0xFFFF)
                used -= 1
    return used
