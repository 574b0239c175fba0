"""Fitting a curved sheet to each of many neighbourhoods, by least squares."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from uncrumple._arrays.pca import leading_axes
from uncrumple._arrays.rows import squares
from uncrumple._denoise import significance

_LOCAL_AXES = 10  # a sheet and its bends lie in so many leading axes of a neighbourhood; the rest is residual
_POINTS_PER_TERM = 2  # with fewer, a polynomial follows the noise
_SETTLED_GAIN = 0.01  # of log-likelihood for each point, in one step
_EM_STEPS = 10  # groups that are far enough apart to count have settled by then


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
    def fit(cls, near: Neighborhoods, dim: int, *, tested: bool, explained: np.ndarray | float = 0.0) -> "Sheets":
        """Fit sheets of `dim` dimensions. Lack of fit is only `tested` on request.

        Two parallel sheets are looked for where one leaves more than the variance that is `explained` by noise.
        """
        count, n_axes, k = near.coordinates.shape
        n_normals = near.n_free - dim
        n_terms = term_count(dim, k)
        along, across = np.split(near.coordinates, [dim], axis=1)
        reach = np.einsum("adk,adk->ak", along, along)
        radii = np.sqrt(reach.max(1)) + 1e-150
        powers = np.concatenate([np.ones((count, 1, k)), along / radii[:, None, None]], axis=1)
        is_tested = tested and k > _POINTS_PER_TERM * len(monomials(dim))
        design = np.empty((count, len(monomials(dim)) + 1 if is_tested else n_terms, k))
        for term, (first, second, third) in enumerate(monomials(dim)[: design.shape[1]]):
            np.multiply(powers[:, third], powers[:, second], out=design[:, term])
            if first:
                design[:, term] *= powers[:, first]
        if is_tested:  # A round cap departs from a quadratic only in the fourth power of the radius.
            design[:, -1] = (reach / radii[:, None] ** 2) ** 2

        members = np.ones((count, k), bool)
        heights, residuals, unexplained = _regress(design, across, n_terms)
        if n_axes - dim == 1:
            thick = np.flatnonzero(squares(residuals[:, 0]) > explained * (k - n_terms))
            gains, is_upper = two_groups(design[thick, :n_terms], residuals[thick, 0])
            nearest = squares(near.coordinates[thick].swapaxes(1, 2) - near.anchors[thick, None]).argmin(1)
            own = is_upper == is_upper[np.arange(len(thick)), nearest, None]
            is_split = (gains > significance.two_group_bound(k)) & (own.sum(1) >= _POINTS_PER_TERM * n_terms)
            split, own = thick[is_split], own[is_split, None]
            members[split] = own[:, 0]
            fitted = _regress(design[split] * own, across[split] * own, n_terms)
            heights[split], residuals[split], unexplained[split] = fitted

        n_members = members.sum(1)
        freedom = np.maximum(n_members - n_terms, 1)
        by_axis = squares(residuals) + 1e-40
        lengths = np.einsum("aqk,aqk->ak", residuals, residuals)
        total = by_axis.sum(1)
        off_plane = squares(across).sum(1)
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
            lack_of_fit=significance.lack_of_fit(unexplained, total, design.shape[1] - n_terms, freedom, n_axes - dim),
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


def two_groups(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit two parallel sheets, each with its own noise, to centred `values` (A, k) by expectation-maximisation.

    `design` (A, T, k) holds a sheet's terms. Returns the log-likelihood gained over one sheet, and whether each point
    is on the upper one.
    """
    count, k = values.shape
    n_terms = design.shape[1] + 1
    values = values / np.sqrt(squares(values)[:, None] / k + 1e-100)
    shares = (values > 0).astype(float)
    weights = np.ones((count, k))
    gains = np.zeros(count)
    at = np.arange(count)
    for _ in range(_EM_STEPS):
        both = np.stack([1 - shares[at], shares[at]])
        is_upper = both[1] > 0.5
        terms = np.concatenate([design[at], is_upper[:, None]], axis=1)
        weighted = terms * weights[at, None]
        fitted = np.linalg.solve(_gram(weighted, terms), weighted @ values[at, :, None])[..., 0]
        lower = values[at] - np.einsum("at,atk->ak", fitted[:, :-1], terms[:, :-1])
        errors = np.stack([lower, lower - fitted[:, -1:]]) ** 2
        sizes = both.sum(2) + 1e-9
        sums = np.einsum("gak,gak->ga", both, errors)
        # Each group pays for every term, so that a handful of points cannot pass for a perfect sheet.
        pooled = sums.sum(0) / max(k - n_terms, 1)
        variances = np.where(sizes > 2 * n_terms, sums / np.maximum(sizes - n_terms, 1), pooled)[..., None] + 1e-12
        low, high = np.log(sizes[..., None] / k / np.sqrt(variances)) - errors / (2 * variances)
        odds = np.exp(np.maximum(-abs(high - low), -50))
        shares[at] = upper = np.where(high > low, 1, odds) / (1 + odds)
        weights[at] = upper / variances[1] + (1 - upper) / variances[0]
        previous = gains[at]
        gains[at] = (np.maximum(low, high) + np.log(1 + odds)).sum(1) + k / 2
        at = at[abs(gains[at] - previous) >= _SETTLED_GAIN * k]
        if not len(at):
            break
    return gains, shares > 0.5


def _regress(design: np.ndarray, targets: np.ndarray, n_terms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares of `targets` (A, q, k) on the first `n_terms` rows of `design` (A, T, k).

    Returns the coefficients, the residuals, and the sum of squares that the design's other rows would explain.
    """
    gram = _gram(design, design)
    heights = np.linalg.solve(gram[:, :n_terms, :n_terms], design[:, :n_terms] @ targets.swapaxes(1, 2))
    residuals = targets - heights.swapaxes(1, 2) @ design[:, :n_terms]
    if design.shape[1] == n_terms:
        return heights, residuals, np.zeros(len(design))
    moments = design @ residuals.swapaxes(1, 2)
    return heights, residuals, (moments * np.linalg.solve(gram, moments)).sum((1, 2))


def _gram(weighted: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The normal equations' matrix, with a ridge that keeps it solvable where points fall on a line."""
    gram = weighted @ design.swapaxes(1, 2)
    diagonal = np.einsum("aii->ai", gram)
    diagonal += 1e-9 * diagonal + 1e-100
    return gram
