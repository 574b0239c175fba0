"""Whether a set of rows is more common in one condition, beside the rows that are taken to be unchanged.

The model is logistic, with a level for each stratum and one odds ratio. Samples vary by more than their rows would, so
they are weighted as by Williams (1982), and judged by a moderated quasi-likelihood F test (Lund et al. 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, fdtrc, xlogy

from uncrumple._structure.conditions.design import Design

TINY = 1e-9
_PRIOR_DF = 6, 30  # the least and the most weight of the usual variance, beside a set's own
_ROUNDS = 5


class Abundance(NamedTuple):
    """Of R sets."""

    log_ratios: np.ndarray  # the second condition over the first
    deviances: np.ndarray  # how much that explains of the rows' conditions, which says where a change ends
    p_values: np.ndarray
    inflations: np.ndarray  # how many times the variance is that of independent rows


class Tables:
    """For each of R sets, a table of two by two in each of K strata: the rows inside and outside, by condition."""

    def __init__(self, counts: np.ndarray, others: np.ndarray, design: Design) -> None:
        self.inside, self.outside = (np.array(design.by_stratum(own)) for own in (counts, others))  # (2, R, K)
        self.sides = self.inside + self.outside + TINY
        self.sizes, self.totals = self.inside.sum(axis=0), self.sides.sum(axis=0)
        self.shares = self.sizes / self.totals  # (R, K) that lie inside, were the conditions alike
        self.odds = (self.inside * self.outside[::-1] / self.totals).sum(axis=2)  # (2, R) as by Mantel and Haenszel

    def log_ratios(self) -> np.ndarray:
        """One row more, shared as the conditions are, keeps that of a new kind finite."""
        one_row = (self.sides.prod(axis=0) / self.totals).sum(axis=1) / self.totals.sum(axis=1)
        return np.asarray(np.log((self.odds[1] + one_row) / (self.odds[0] + one_row)))

    def fitted_shares(self) -> np.ndarray:
        """(2, R, K) that lie inside, under one odds ratio for all strata. The margins fix them, by a quadratic."""
        ratios = ((self.odds[1] + TINY) / (self.odds[0] + TINY))[:, None]
        linear = ratios * (self.sizes + self.sides[1]) + self.sides[0] - self.sizes
        constant = ratios * self.sizes * self.sides[1]
        root = np.sqrt(np.maximum(linear**2 - 4 * (ratios - 1) * constant, 0))
        second = np.where(linear > 0, 2 * constant, root - linear) / np.where(linear > 0, linear + root, 2 - 2 * ratios)
        return np.clip(np.array([self.sizes - second, second]) / self.sides, 0, 1)

    def deviances(self, fitted: np.ndarray) -> np.ndarray:
        gains = xlogy(self.inside, (fitted + TINY) / (self.shares + TINY))
        gains += xlogy(self.outside, (1 - fitted + TINY) / (1 - self.shares + TINY))
        return np.maximum(2 * gains.sum(axis=(0, 2)), 0)

    def mid_p_values(self) -> np.ndarray:
        """Of a two-sided binomial test of the rows inside, in which the outcome that was seen counts half."""
        due = (self.sides * self.shares).sum(axis=2) + TINY
        # Rows are drawn without replacement, so a set that holds many of them varies less.
        scales = 1 / np.maximum(1 - (self.sizes * self.shares).sum(axis=1) / due.sum(axis=0), 1 / 2)
        seen, chances = self.inside.sum(axis=2) * scales, due / due.sum(axis=0)
        at_least, more = betainc(seen + TINY, seen[::-1] + 1, chances), betainc(seen + 1, seen[::-1] + TINY, chances)
        return np.minimum((at_least + more * (seen[::-1] > 0)).min(axis=0), 1)


class _Fit(NamedTuple):
    """Of R sets, with the samples weighted."""

    log_ratios: np.ndarray
    deviances: np.ndarray
    residuals: np.ndarray  # Pearson's sum of squares
    freedom: np.ndarray  # its degrees
    variances: np.ndarray  # (R, S) of independent rows
    weights: np.ndarray  # (R, S)


def abundance(counts: np.ndarray, others: np.ndarray, design: Design, priors: np.ndarray) -> Abundance:
    """From each unit's `counts` (R, S) of rows in the sets, and of the `others` that they are measured against."""
    tables = Tables(counts, others, design)
    found = Abundance(
        tables.log_ratios(), tables.deviances(tables.fitted_shares()), tables.mid_p_values(), np.ones(len(counts))
    )
    if design.replicates == "rows":
        return found
    dispersions, prior_df = priors.T
    fit = _fitted(counts, others, design, dispersions)
    # A set that varies more than is usual does so for a reason, such as one odd sample, and is believed.
    scales = np.maximum(
        (fit.residuals + prior_df) / (fit.freedom + prior_df), fit.residuals / np.maximum(fit.freedom, 1)
    )
    between = np.where(
        fit.log_ratios * found.log_ratios > 0, fdtrc(1, fit.freedom + prior_df, fit.deviances / scales), 1
    )
    inflations = scales * fit.variances.sum(axis=1) / ((fit.weights * fit.variances).sum(axis=1) + TINY)
    return found._replace(p_values=np.maximum(found.p_values, between), inflations=np.maximum(inflations, 1))


def prior(counts: np.ndarray, others: np.ndarray, design: Design) -> tuple[float, float]:
    """The usual variance of the samples' log odds in these sets, and the degrees of freedom that it is worth for one.

    It is worth more the better the sets agree.
    """
    found = 0.0
    if design.replicates == "rows":
        return found, np.inf
    for _ in range(_ROUNDS):
        fit = _fitted(counts, others, design, np.full(len(counts), found))
        freedom = fit.freedom.sum() + TINY
        slope = fit.freedom @ (fit.weights * fit.variances).mean(axis=1) / freedom
        found = max(found + (fit.residuals.sum() / freedom - 1) / (slope + TINY), 0)
    # Variances that follow an inverse chi-squared law with d degrees scatter by 2 / (d - 4), beyond their sampling.
    scatter = np.sum(fit.residuals * (fit.residuals - 2 * fit.freedom - 2) + fit.freedom**2)
    scatter /= fit.freedom @ (fit.freedom + 2) + TINY
    doubt = 2 / np.sqrt(freedom)  # a few sets may agree by chance
    return found, float(np.clip(4 + 2 / (max(scatter, 0) + doubt), *_PRIOR_DF))


def _fitted(counts: np.ndarray, others: np.ndarray, design: Design, dispersions: np.ndarray) -> _Fit:
    sizes = counts + others
    shares = ((counts @ design.strata) / (sizes @ design.strata + TINY))[:, design.unit_strata]
    correlations = np.minimum(dispersions[:, None] * shares * (1 - shares), 1)  # between a sample's rows
    weights = 1 / (1 + correlations * np.maximum(sizes - 1, 0))
    tables = Tables(weights * counts, weights * others, design)
    fitted = tables.fitted_shares()
    own = fitted[design.unit_sides, :, design.unit_strata].T
    variances = sizes * own * (1 - own)
    # Units that are expected to lie all inside or all outside say nothing of the variance (Lun and Smyth 2017).
    is_live = variances > TINY**0.5
    residuals = (is_live * weights * (counts - sizes * own) ** 2 / (variances + TINY)).sum(axis=1)
    n_fitted = (is_live @ design.strata > 0).sum(axis=1) + (tables.odds.min(axis=0) > TINY**0.5)
    freedom = np.maximum(is_live.sum(axis=1) - n_fitted, 0)
    return _Fit(
        tables.log_ratios(), tables.deviances(fitted), residuals, freedom, sizes * shares * (1 - shares), weights
    )
