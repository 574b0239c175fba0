"""Fitting a curved sheet to each of many neighbourhoods, by least squares."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import squares
from uncrumple._denoise import significance
from uncrumple._jit import kernel

_LOCAL_AXES = 10  # a sheet and its bends lie in so many leading axes of a neighbourhood; the rest is residual
_POINTS_PER_TERM = 2  # with fewer, a polynomial follows the noise
_SETTLED_GAIN = 0.01  # of log-likelihood for each point, in one step
_EM_STEPS = 10  # groups that are far enough apart to count have settled by then
_RIDGE = 1e-9  # keeps the normal equations solvable where points fall on a line


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """A sets of k points, each in its own principal coordinates."""

    means: np.ndarray  # (A, W)
    axes: np.ndarray  # (A, m, W), widest first
    coordinates: np.ndarray  # (A, m, k)
    rest: np.ndarray  # (A,) sum of squares outside the m axes
    anchors: np.ndarray  # (A, m) the point that each set was gathered for
    n_free: int  # directions in which noise can move a point: W, less one for each angle's circle

    @classmethod
    def of(cls, members: np.ndarray, anchors: np.ndarray, dim: int, n_free: int) -> "Neighborhoods":
        """From `members` (A, k, W) and `anchors` (A, W), with enough axes for sheets of up to `dim` dimensions."""
        n_axes = max(_LOCAL_AXES, dim + 1)
        _, k, width = members.shape
        means = np.full(k, 1 / k) @ members
        centred = members - means[:, None]
        axes = leading_axes(centred, min(width, n_axes))
        coordinates = axes @ centred.swapaxes(1, 2)
        rest = np.zeros(len(members))
        if width > n_axes:
            rest = np.maximum(squares(centred).sum(1) - squares(coordinates).sum(1), 0)
        return cls(means, axes, coordinates, rest, np.einsum("amw,aw->am", axes, anchors - means), n_free)


@dataclass(frozen=True, eq=False)
class Sheets:
    """Polynomials that give a neighbourhood's trailing coordinates from its `dim` leading ones, over `radii`."""

    radii: np.ndarray  # (A,) of the farthest member, along the sheet
    heights: np.ndarray  # (A, terms, m - dim)
    members: np.ndarray  # (A, k) whether a point is on the anchor's sheet, where there are two
    freedom: np.ndarray  # (A,) members less terms
    variance: np.ndarray  # (A,) of the residuals, for each normal direction
    widest: np.ndarray  # (A,) the same in the worst direction
    narrowest: np.ndarray  # (A,) variance along the sheet's narrowest axis
    mean_length: np.ndarray  # (A,) of the residuals, over their RMS length
    skewness: np.ndarray  # (A,) of the residuals along the first normal axis
    lack_of_fit: np.ndarray  # (A,) p-value against a polynomial of higher degree
    straightness: np.ndarray  # (A,) p-value of a plane against the sheet

    @classmethod
    def fit(cls, near: Neighborhoods, dim: int, *, tested: bool) -> "Sheets":
        """Fit sheets of `dim` dimensions. Lack of fit is only `tested` on request."""
        count, n_axes, k = near.coordinates.shape
        n_normals = near.n_free - dim
        n_terms = term_count(dim, k)
        factors = monomials(dim)[:n_terms]
        if tested and k > _POINTS_PER_TERM * len(monomials(dim)):
            # A round cap departs from a quadratic only in the fourth power of the radius.
            factors = np.vstack([monomials(dim), [0, dim + 1, dim + 1]])
        radii = np.sqrt(np.einsum("adk,adk->ak", near.coordinates[:, :dim], near.coordinates[:, :dim]).max(1)) + 1e-150
        heights = np.empty((count, n_terms, n_axes - dim))
        residuals = np.empty((count, n_axes - dim, k))
        members = np.ones((count, k), bool)
        unexplained = np.empty(count)
        least_gain = significance.two_group_bound(k) if n_axes - dim == 1 else np.inf
        _fit_sheets(
            near.coordinates, radii, near.anchors, factors, least_gain,
            heights, residuals, members, unexplained,
        )  # fmt: skip

        n_members = members.sum(1)
        freedom = np.maximum(n_members - n_terms, 1)
        by_axis = squares(residuals) + 1e-40
        lengths = np.einsum("aqk,aqk->ak", residuals, residuals)
        total = by_axis.sum(1)
        off_plane = squares(near.coordinates[:, dim:]).sum(1)
        return cls(
            radii,
            heights,
            members,
            freedom,
            variance=(total + near.rest) / (freedom * n_normals),
            widest=by_axis.max(1) / freedom,
            narrowest=squares(near.coordinates[:, dim - 1]) / (k - 1),
            mean_length=np.sqrt(lengths).sum(1) / np.sqrt(n_members * total),
            skewness=np.sqrt(n_members) * np.einsum("ak,ak,ak->a", *[residuals[:, 0]] * 3) / by_axis[:, 0] ** 1.5,
            lack_of_fit=significance.lack_of_fit(unexplained, total, len(factors) - n_terms, freedom, n_axes - dim),
            straightness=significance.lack_of_fit(
                off_plane - total, off_plane, n_terms - dim - 1, np.full(count, k - dim - 1), n_axes - dim
            ),
        )


def term_count(dim: int, k: int) -> int:
    """Terms in the polynomial for k points: a quadratic's where they bear it, and otherwise a plane's."""
    quadratic = comb(dim + 2, 2)
    return quadratic if k >= _POINTS_PER_TERM * quadratic else dim + 1


@cache
def monomials(dim: int) -> np.ndarray:
    """(terms, 3) factors of each monomial up to the cubics, by rising degree. 0 is the number 1, and i is axis i."""
    return np.array(sorted(combinations_with_replacement(range(dim + 1), 3), key=np.count_nonzero))


@kernel
def two_group_gains(values: np.ndarray) -> np.ndarray:
    """(A,) log-likelihood that two Gaussians gain over one, for each row of centred `values` (A, k)."""
    gains = np.empty(len(values))
    no_terms = np.empty((0, values.shape[1]))
    for a in range(len(values)):
        gains[a] = _two_groups(no_terms, values[a], np.empty(values.shape[1]))
    return gains


@kernel
def _fit_sheets(
    coordinates: np.ndarray,
    radii: np.ndarray,
    anchors: np.ndarray,
    factors: np.ndarray,
    least_gain: float,
    heights: np.ndarray,
    residuals: np.ndarray,
    members: np.ndarray,
    unexplained: np.ndarray,
) -> None:
    """Fill the last four. `unexplained` is the sum of squares that the terms past those of `heights` would take."""
    count, n_axes, k = coordinates.shape
    n_terms, n_normals = heights.shape[1:]
    dim = n_axes - n_normals
    powers = np.ones((dim + 2, k))  # 1, each coordinate, and the squared radius
    design = np.empty((len(factors), k))
    weights = np.empty(k)
    for a in range(count):
        powers[dim + 1] = 0.0
        for axis in range(dim):
            for i in range(k):
                powers[axis + 1, i] = coordinates[a, axis, i] / radii[a]
                powers[dim + 1, i] += powers[axis + 1, i] ** 2
        for term in range(len(factors)):
            first = powers[factors[term, 0]]
            second = powers[factors[term, 1]]
            third = powers[factors[term, 2]]
            for i in range(k):
                design[term, i] = first[i] * second[i] * third[i]
        weights[:] = 1.0
        unexplained[a] = _regress(design, coordinates[a, dim:], weights, heights[a], residuals[a])
        if least_gain == np.inf or _two_groups(design[1:n_terms], residuals[a, 0], weights) < least_gain:
            continue
        nearest = 0
        least = np.inf
        for i in range(k):
            gap = 0.0
            for axis in range(n_axes):
                gap += (coordinates[a, axis, i] - anchors[a, axis]) ** 2
            if gap < least:
                nearest = i
                least = gap
        side = weights[nearest] > 0.5
        n_members = 0
        for i in range(k):
            weights[i] = (weights[i] > 0.5) == side
            n_members += int(weights[i])
        if n_members < _POINTS_PER_TERM * n_terms:
            continue
        unexplained[a] = _regress(design, coordinates[a, dim:], weights, heights[a], residuals[a])
        for i in range(k):
            members[a, i] = weights[i] > 0
            residuals[a, 0, i] *= weights[i]


@kernel
def _regress(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, residuals: np.ndarray
) -> float:
    """Weighted least squares of `targets` (q, k) on as many leading rows of `design` as `coefficients` (terms, q) has.

    Fills `coefficients` and `residuals`, and returns the sum of squares that the design's other rows would explain.
    """
    n_rows, k = design.shape
    n_terms = len(coefficients)
    lower = np.empty((n_rows + len(targets), n_rows))  # Cholesky's factor, over the targets in the basis that it gives
    for row in range(len(lower)):
        values = design[row] if row < n_rows else targets[row - n_rows]
        for column in range(min(row + 1, n_rows)):
            other = design[column]
            total = 0.0
            for i in range(k):
                total += weights[i] * values[i] * other[i]
            ridge = _RIDGE * total + 1e-100
            for j in range(column):
                total -= lower[row, j] * lower[column, j]
            lower[row, column] = np.sqrt(max(total, 0.0) + ridge) if row == column else total / lower[column, column]
    further = 0.0
    for target in range(len(targets)):
        left = residuals[target]
        for i in range(k):
            left[i] = targets[target, i]
        for term in range(n_terms, n_rows):
            further += lower[n_rows + target, term] ** 2
        for term in range(n_terms - 1, -1, -1):
            total = lower[n_rows + target, term]
            for j in range(term + 1, n_terms):
                total -= lower[j, term] * coefficients[j, target]
            total /= lower[term, term]
            coefficients[term, target] = total
            values = design[term]
            for i in range(k):
                left[i] -= total * values[i]
    return further


@kernel
def _two_groups(terms: np.ndarray, values: np.ndarray, shares: np.ndarray) -> float:
    """Fit two parallel sheets, each with its own noise, to centred `values` (k,) by expectation-maximisation.

    `terms` (T, k) lacks the constant. Fills each point's share in the upper sheet, and returns the log-likelihood
    gained over one sheet.
    """
    k = len(values)
    design = np.ones((len(terms) + 2, k))
    targets = np.empty((1, k))
    whole = 1e-100
    for i in range(k):
        for term in range(len(terms)):
            design[term + 2, i] = terms[term, i]
        targets[0, i] = values[i]
        shares[i] = values[i] > 0
        whole += values[i] ** 2 / k
    weights = np.ones(k)
    coefficients = np.empty((len(design), 1))
    residuals = np.empty((1, k))
    variances = np.empty(2)
    gain = 0.0
    for _ in range(_EM_STEPS):
        for i in range(k):
            design[1, i] = shares[i] > 0.5
        _regress(design, targets, weights, coefficients, residuals)
        step = coefficients[1, 0]
        upper = 1e-9
        variances[:] = 0.0
        for i in range(k):
            residuals[0, i] += step * design[1, i]
            upper += shares[i]
            variances[0] += (1 - shares[i]) * residuals[0, i] ** 2
            variances[1] += shares[i] * (residuals[0, i] - step) ** 2
        lower = k + 2e-9 - upper
        # Each group pays for every term, so that a handful of points cannot pass for a perfect sheet.
        pooled = (variances[0] + variances[1]) / max(k - len(design), 1) + 1e-12 * whole
        variances[0] = variances[0] / (lower - len(design)) + 1e-12 * whole if lower > 2 * len(design) else pooled
        variances[1] = variances[1] / (upper - len(design)) + 1e-12 * whole if upper > 2 * len(design) else pooled
        low_peak = np.log(lower / k) + 0.5 * np.log(whole / variances[0])
        high_peak = np.log(upper / k) + 0.5 * np.log(whole / variances[1])
        previous = gain
        gain = 0.5 * k
        for i in range(k):
            low = low_peak - 0.5 * residuals[0, i] ** 2 / variances[0]
            high = high_peak - 0.5 * (residuals[0, i] - step) ** 2 / variances[1]
            odds = np.exp(-abs(high - low))
            gain += max(low, high) + np.log(1 + odds)
            shares[i] = 1 / (1 + odds) if high > low else odds / (1 + odds)
            weights[i] = shares[i] / variances[1] + (1 - shares[i]) / variances[0]
        if abs(gain - previous) < _SETTLED_GAIN * k:
            break
    return gain
