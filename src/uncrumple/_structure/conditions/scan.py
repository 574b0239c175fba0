"""Testing every set, and merging those that differ into a few regions.

The set that explains most is taken first, and the others are tested again without its rows. So one change is found
once, and a large set is not reported for a small change within it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, expit

from uncrumple._structure.conditions.abundance import TINY, Abundance
from uncrumple._structure.conditions.baseline import Baseline, typical_nodes
from uncrumple._structure.conditions.design import Design
from uncrumple._structure.conditions.neighborhoods import Neighborhoods
from uncrumple._structure.conditions.sets import Sets, members_of
from uncrumple._structure.conditions.shifts import Shift

_FIRST = 1 / 2  # of the rate, for the clearest region. Any region at all is read as proof that the conditions differ
_FORESIGHT = 3  # times the rate: such a set may yet pass, with those that follow it
_WITHIN = 3 / 4  # of a set's nodes, for it to be a sharper outline of another
_FEWEST_UNCHANGED = 0.1  # of each condition, for the regions to be measured against those rows
_NOISE = 4  # the squared z score below which a cell adds nothing to the enrichment


class Found(NamedTuple):
    regions: np.ndarray  # (m,) each node's, or -1
    log_ratios: np.ndarray  # of each region
    q_values: np.ndarray  # of each region
    enrichment: np.ndarray  # (m,) natural logarithms
    has_baseline: bool  # whether enough rows are unchanged for the regions to be measured against them


def scan(near: Neighborhoods, shifts: list[Shift], tally: sparse.csr_array, design: Design, fdr: float) -> Found:
    """The first pass measures against the typical cells, and the second against all that the first left."""
    sets, sides = Sets.of(near, shifts), tally @ np.eye(2)[design.unit_sides]
    baseline = Baseline(tally, typical_nodes(near, sides), design)
    for _ in range(2):
        priors = baseline.priors(sets)
        regions, q_values, pieces = _regions(sets, near.links, baseline, priors, fdr)
        has_baseline = bool(((regions < 0) @ sides >= _FEWEST_UNCHANGED * sides.sum(axis=0)).all())
        baseline = Baseline(tally, (regions < 0) | (not has_baseline), design)
    log_ratios = baseline.log_ratios(members_of(regions))
    steps = baseline.log_ratios(pieces) @ pieces
    return Found(regions, log_ratios, q_values, _enrichment(near, baseline, steps, priors.mean(axis=0)), has_baseline)


def _regions(
    sets: Sets, links: sparse.csr_array, baseline: Baseline, priors: np.ndarray, fdr: float
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Each node's region or -1, the regions' q values, and the disjoint sets that the regions were merged from."""
    found = baseline.test(sets.members, priors)
    hopeful = np.flatnonzero(found.p_values <= fdr)
    sets, found, priors = sets[hopeful], Abundance(*(own[hopeful] for own in found)), priors[hopeful]
    holders, sizes, costs = sets.members.T.tocsr(), np.diff(sets.members.indptr), sets.costs.copy()
    regions, pieces, signs = np.full(links.shape[0], -1), np.full(links.shape[0], -1), np.zeros(links.shape[0])
    is_stale = np.zeros(len(hopeful), bool)
    best: dict[int, float] = {}  # each region's least weighted p value

    def free_nodes(at: int) -> np.ndarray:
        nodes = sets.members.indices[slice(*sets.members.indptr[at : at + 2])]
        return nodes[regions[nodes] < 0]

    while len(hopeful):
        p_values = _p_values(sets, found, is_stale, fdr)
        # The rate at which each would pass, were it the next region.
        needs = p_values * costs / np.minimum(len(best) + 1, 1 + np.sum(regions >= 0) / np.maximum(sizes, 1))
        needs[p_values > fdr] = np.inf
        if needs.min() > _FORESIGHT * fdr:
            break
        merits = found.deviances - sets.n_axes  # a tail explains about one for each axis by chance
        passed = np.lexsort((-merits, sets.is_family, np.maximum(needs, fdr)))[0]
        # A set within it that explains more is where the change lies, and takes over its evidence.
        is_within = np.bincount(holders[free_nodes(passed)].indices, minlength=len(sizes)) >= _WITHIN * sizes
        is_within &= (p_values * sizes[passed] <= fdr * sizes) & (found.log_ratios * found.log_ratios[passed] > 0)
        is_within[passed] = True
        at = int(np.where(is_within, merits, -np.inf).argmax())

        nodes = free_nodes(at)
        pieces[nodes], signs[nodes] = pieces.max() + 1, np.sign(found.log_ratios[at])
        beside = links[nodes].indices
        joined = np.unique(regions[beside[(signs[beside] == signs[nodes[0]]) & (regions[beside] >= 0)]])
        joined = joined if needs[passed] <= fdr else joined[:0]  # a doubtful set must stand or fall alone
        regions[nodes] = regions[np.isin(regions, joined)] = at
        best[at] = min([*(p_values * costs)[[at, passed]], *map(best.pop, joined)])
        costs[[at, passed]] = np.inf

        changed = np.unique(holders[nodes].indices)
        is_stale |= np.isin(sets.shifts, sets.shifts[changed])
        left = sparse.csr_array(sets.members[changed].multiply(regions < 0))
        sizes[changed] = left.sum(axis=1)
        for own, new in zip(found, baseline.test(left, priors[changed]), strict=True):
            own[changed] = new
    keys = np.array(list(best), int)
    q_values = _q_values(np.array(list(best.values())), np.bincount(regions + 1)[keys + 1], fdr)
    numbers = np.full(len(hopeful) + 1, -1)
    numbers[keys[q_values <= fdr]] = np.arange(np.sum(q_values <= fdr))
    return numbers[regions], q_values[q_values <= fdr], members_of(np.where(numbers[regions] < 0, -1, pieces))


def _p_values(sets: Sets, found: Abundance, is_stale: np.ndarray, fdr: float) -> np.ndarray:
    """A tail was drawn with the conditions in view, so its evidence is that of its shift.

    Once a region has taken some of those rows, the tail must also hold more than any direction would (Scheffé's bound).
    """
    bounds = chdtrc(np.maximum(sets.n_axes, 1), np.maximum(found.deviances, 0) / found.inflations)
    of_tails = np.where(np.maximum(found.p_values, bounds * is_stale) <= fdr, sets.shift_p_values, 1)
    return np.maximum(np.where(sets.shifts < 0, found.p_values, of_tails), np.finfo(float).tiny)


def _q_values(weighted: np.ndarray, sizes: np.ndarray, fdr: float) -> np.ndarray:
    """Benjamini and Hochberg's rule, for the share of the regions and also for that of their rows.

    It counts regions, and not the many sets in each (Siegmund, Zhang and Yakir 2011).
    """
    is_kept = np.full(len(sizes), weighted.min(initial=1) <= _FIRST * fdr)
    while is_kept.any():
        q_values = weighted / np.minimum(is_kept.sum(), sizes[is_kept].sum() / sizes)
        if (q_values[is_kept] <= fdr).all():
            return np.where(is_kept, q_values, 1)
        is_kept &= q_values <= fdr
    return np.ones(len(sizes))


def _enrichment(near: Neighborhoods, baseline: Baseline, steps: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(m,) from the findings' `steps`, with what ever smaller cells add beyond their noise. The covers are averaged."""
    entries = baseline.tally.tocoo()
    nodes, sides, odds = entries.row, baseline.design.unit_sides[entries.col], baseline.log_odds()[entries.col]
    total = np.zeros(len(steps))
    for cover in near.covers:
        own = steps.copy()
        for cells in (near.groups, *cover):
            chances, count = expit(odds + own[nodes]), cells.max() + 1
            scores = np.bincount(cells[nodes], entries.data * (sides - chances), count)
            information = np.bincount(cells[nodes], entries.data * chances * (1 - chances), count) + 1
            noise = information * baseline.test(members_of(cells), np.tile(usual, (count, 1))).inflations
            own += (scores / information * np.maximum(1 - _NOISE * noise / (scores**2 + TINY), 0))[cells]
        total += own / len(near.covers)
    return (total + near.links @ total) / (1 + near.links.sum(axis=1))
