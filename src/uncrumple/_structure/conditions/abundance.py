"""Whether a set of rows is more common in one condition, beside the rows that are taken to be unchanged.

Counts follow a Poisson model with a rate for each stratum. Samples vary by more than that, so their counts are weighted
as negative binomial ones are, and judged by a moderated quasi-likelihood F test (Lund et al. 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, fdtrc, xlogy

from uncrumple._structure.conditions.design import Design

_PRIOR_DF = 6  # the weight of the usual variance beside a set's own
_ROUNDS = 5
TINY = 1e-9


class Abundance(NamedTuple):
    """Of R sets."""

    log_ratios: np.ndarray  # the second condition over the first
    deviances: np.ndarray  # how much that explains of the rows' conditions, which says where a change ends
    p_values: np.ndarray
    inflations: np.ndarray  # how many times the variance is that of independent rows


class _Fit(NamedTuple):
    null: np.ndarray  # (R, S) expected counts, were the conditions alike
    weights: np.ndarray  # (R, S)
    ratios: np.ndarray  # (R,)
    deviances: np.ndarray  # (R,) that the ratio explains
    residuals: np.ndarray  # (R,) Pearson's sum of squares
    freedom: np.ndarray  # (R,) its degrees


def abundance(counts: np.ndarray, others: np.ndarray, design: Design, dispersions: np.ndarray) -> Abundance:
    """From each unit's `counts` (R, S) of rows in the sets, and of the `others` that they are measured against."""
    null = _expected(counts, others, 1, design)
    weights = others / (others + null)  # the others were counted too, and are as uncertain
    seen, due = (
        np.array([own @ (1 - design.unit_sides), own @ design.unit_sides]) * 1.0
        for own in (weights * counts, weights * null)
    )
    shares = (due + TINY) / (due + TINY).sum(axis=0)
    deviances = 2 * xlogy(seen, seen / (due + TINY)).sum(axis=0)
    p_values = _mid_p_values(seen, shares)
    # One row more, shared as the conditions are, keeps the ratio of a new kind finite.
    log_ratios = np.diff(np.log(seen / shares + 1), axis=0)[0]
    if design.replicates == "rows":
        return Abundance(log_ratios, deviances, p_values, np.ones(len(counts)))
    fit = _fitted(counts, others, design, dispersions)
    # A set that varies more than is usual does so for a reason, such as one odd sample, and is believed.
    variances = np.maximum(
        (fit.residuals + _PRIOR_DF) / (fit.freedom + _PRIOR_DF), fit.residuals / np.maximum(fit.freedom, 1)
    )
    between = fdtrc(1, fit.freedom + _PRIOR_DF, np.maximum(fit.deviances, 0) / variances)
    between[(fit.ratios > 1) != (log_ratios > 0)] = 1
    inflations = variances * (due.sum(axis=0) + TINY) / ((fit.weights * fit.null).sum(axis=1) + TINY)
    return Abundance(log_ratios, deviances, np.maximum(p_values, between), np.maximum(inflations, 1))


def dispersion(counts: np.ndarray, others: np.ndarray, design: Design) -> float:
    """The squared coefficient of variation between samples that is usual for these sets (Williams 1982)."""
    found = 0.0
    for _ in range(_ROUNDS * (design.replicates != "rows")):
        fit = _fitted(counts, others, design, np.full(len(counts), found))
        freedom = fit.freedom.sum() + TINY
        slope = fit.freedom @ (fit.weights * fit.null).mean(axis=1) / freedom
        found = max(found + (fit.residuals.sum() / freedom - 1) / (slope + TINY), 0)
    return found


def _mid_p_values(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of a two-sided binomial test of `counts` (2, R), where the outcome that was seen counts half."""
    tails = betainc(counts + TINY, counts[::-1] + 1, shares) + betainc(counts + 1, counts[::-1] + TINY, shares) * (
        counts[::-1] > TINY
    )
    return np.where(counts.any(axis=0), np.minimum(tails.min(axis=0), 1), 1)


def _expected(counts: np.ndarray, exposures: np.ndarray, weights: np.ndarray | float, design: Design) -> np.ndarray:
    rates = ((weights * counts) @ design.strata) / ((weights * exposures) @ design.strata)
    return np.asarray(exposures * rates[:, design.unit_strata])


def _fitted(counts: np.ndarray, others: np.ndarray, design: Design, dispersions: np.ndarray) -> _Fit:
    rough = _expected(counts, others, 1, design)
    weights = 1 / (1 + rough / others + dispersions[:, None] * rough)
    null = _expected(counts, others, weights, design)
    # Mantel and Haenszel's ratio, which is the most likely one where there is a single stratum.
    (first, second), (first_others, second_others) = (design.by_stratum(weights * own) for own in (counts, others))
    up, down = (
        (one * other / (first_others + second_others)).sum(axis=1) + TINY
        for one, other in ((second, first_others), (first, second_others))
    )
    means = _expected(counts, others * (up / down)[:, None] ** design.unit_sides, weights, design)
    deviances = 2 * (weights * xlogy(counts, (means + TINY) / (null + TINY))).sum(axis=1)
    residuals = (weights * (counts - means) ** 2 / (means + TINY)).sum(axis=1)
    # Units that are expected to have nothing say nothing of the variance (Lun and Smyth 2017).
    is_live = means > TINY**0.5
    n_fitted = (is_live @ design.strata > 0).sum(axis=1) + (np.minimum(up, down) > TINY**0.5)
    return _Fit(null, weights, up / down, deviances, residuals, np.maximum(is_live.sum(axis=1) - n_fitted, 0))
