"""Two estimates of the covariance of noise that is unequal or correlated between columns."""

from typing import NamedTuple

import numpy as np

from uncrumple._arrays.rows import sample_rows
from uncrumple._neighbors.exact import ExactIndex

_ROUNDS = 5  # both estimates have stopped changing by then
_NEIGHBORS = 60  # or twice the columns, so that a local covariance can be inverted
_FEWEST_NEIGHBORHOODS = 4  # that share no row
_MOST_ROWS = 20_000
_MOST_PLACES = 256
_CELLS = 2048  # places times columns: wide neighbourhoods hold more rows each
_REUSE = 4  # neighbourhoods overlap, and an inverse is noisier than a covariance: so many rows count as one
_RIDGE = 1e-3  # of a local covariance's mean variance, for columns that are constant in a neighbourhood
_BULK_RATIO = 3.0  # whitened axes of pure noise have variances within this factor of the median
_WIDE = 16  # columns, beyond which the noise on all of them outweighs the distances along the manifold
_PRIOR_WEIGHT = 0.1  # of even noise, against one reading: it decides the directions that no sheet faces
_WIDEST_RATIO = 1000  # of a reading to the median. Beyond, it is an exact plane or no sheet, and would swamp the rest
_LEAST_QUANTILE = 0.02  # of the readings: no direction is taken to be quieter


class Whitening(NamedTuple):
    matrix: np.ndarray  # (W, W): ``points @ matrix`` has even noise
    n_rows: int  # the sample size that the estimate is worth


def from_neighborhoods(points: np.ndarray, rng: np.random.Generator) -> Whitening | None:
    """The harmonic mean of local covariances among `points` (n, W). None if there are too few rows.

    A local covariance is the noise's plus a few tangent directions. These turn from place to place, and the harmonic
    mean follows the smallest values, so the noise's is left.
    """
    points = points[sample_rows(len(points), _MOST_ROWS, rng)]
    n, width = points.shape
    k = max(_NEIGHBORS, 2 * width)
    if n < _FEWEST_NEIGHBORHOODS * k:
        return None
    count = min(_MOST_PLACES, _CELLS // width)
    matrix, covariance = np.eye(width), np.cov(points, rowvar=False)
    for done in range(_ROUNDS):
        guides = points @ (_without_bulk(matrix, covariance) if done else matrix)
        members = points[ExactIndex(guides).nearest(guides[sample_rows(n, count, rng)], k)] @ matrix
        members -= members.mean(1, keepdims=True)
        local = members.swapaxes(1, 2) @ members
        local += (_RIDGE * np.einsum("aii->a", local) / width + 1e-100)[:, None, None] * np.eye(width)
        precisions = np.linalg.inv(local)
        # Each place counts the same, however dense it is.
        precision = (precisions / np.einsum("aii->a", precisions)[:, None, None]).mean(0)
        matrix = matrix @ np.linalg.cholesky(width * precision)
    return Whitening(matrix, count * k // _REUSE)


def _without_bulk(matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A rough whitening `matrix` of wide rows, onto the axes that stand out. Neighbours there are true ones."""
    if len(matrix) <= _WIDE:
        return matrix
    variances, axes = np.linalg.eigh(matrix.T @ covariance @ matrix)
    stands_out = variances > _BULK_RATIO * np.median(variances)
    return matrix @ axes[:, stands_out] if stands_out.any() else matrix


def from_normals(normals: np.ndarray, variances: np.ndarray) -> tuple[Whitening, float]:
    """The covariance C for which ``n @ C @ n`` best gives the `variances` (m,) read along `normals` (m, W).

    Also returns the share of the log variances' spread that it explains.
    """
    m, width = normals.shape
    design = (normals[:, :, None] * normals[:, None]).reshape(m, -1)
    relative = np.clip(variances / np.median(variances), 1 / _WIDEST_RATIO, _WIDEST_RATIO)
    least = np.quantile(relative, _LEAST_QUANTILE)
    predicted = np.ones(m)
    for _ in range(_ROUNDS):
        # A reading's error grows with its size. A wild one, from an edge or from clutter, counts for less.
        weighted = design.T / (predicted * np.maximum(predicted, relative))
        gram = weighted @ design + _PRIOR_WEIGHT * np.eye(width**2)
        covariance = np.eye(width) + np.linalg.solve(gram, weighted @ (relative - 1)).reshape(width, width)
        predicted = np.maximum(design @ covariance.ravel(), least)
    values, axes = np.linalg.eigh(covariance)
    explained = 1 - np.log(relative / predicted).var() / (np.log(relative).var() + 1e-12)
    return Whitening(axes / np.sqrt(np.maximum(values, least)), m), float(explained)
