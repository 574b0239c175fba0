"""The principal coordinates that all later stages work in: centred, scaled by one factor, and narrow.

scikit-learn's PCA is slower on wide sparse counts, as ``python -m benchmarks.races pca`` shows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from uncrumple import _limits as limits
from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.products import times
from uncrumple._arrays.rows import (
    Matrix,
    blocks,
    dense,
    in_threads,
    runs,
    sample_rows,
    small_blocks,
    squared_distances_to,
)

MAX_AXES = 64  # of rows with no floor of noise to say where their axes end
EXACT_COLUMNS = 1024  # up to here the covariance matrix is cheaper than a randomised range finder
_OUTLIER_RADII = 20  # one row this far out already holds as much variance as 400 usual ones

PCA_ROWS = 50_000  # more rows no longer turn the leading axes


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """Principal axes (D, W) through `centre` (D,). `scale` is the RMS radius, which becomes 1."""

    centre: np.ndarray
    axes: np.ndarray
    scale: float

    @classmethod
    def fit(
        cls, rows: Matrix, rng: np.random.Generator, n_threads: int = 1, n_axes: int = MAX_AXES
    ) -> "PrincipalComponents":
        centre = np.asarray(rows.mean(axis=0, dtype=np.float64)).ravel()
        variance = squared_distances_to(rows, centre).mean()
        count = min(n_axes, *rows.shape)
        exact = rows.shape[1] <= EXACT_COLUMNS
        axes = _exact_axes(rows, centre, count, n_threads) if exact else _sketched_axes(rows, centre, count, rng)
        # Rounding must not decide an axis's sign.
        axes = axes * np.where(np.random.default_rng(0).normal(size=len(axes)) @ axes < 0, -1, 1)
        only_rounding = np.sqrt(variance) <= 64 * np.finfo(np.float64).eps * np.linalg.norm(centre)
        return cls(centre, np.ascontiguousarray(axes), 1.0 if only_rounding else float(np.sqrt(variance)))

    def project(self, rows: Matrix) -> np.ndarray:
        """(n, D) rows to (n, W) float64 coordinates."""
        if sparse.issparse(rows):
            return (times(rows, self.axes) - self.centre @ self.axes) / self.scale
        return (
            np.concatenate([(rows[part] - self.centre) @ self.axes for part in small_blocks(*rows.shape)]) / self.scale
        )

    def restore(self, points: np.ndarray) -> np.ndarray:
        """(n, W) coordinates back to (n, D) rows."""
        return self.centre + (self.scale * points) @ self.axes.T

    def padded(self, width: int) -> "PrincipalComponents":
        """For rows that have gained columns, in which the fitted ones were 0."""
        more = (0, width - len(self.centre))
        return replace(self, centre=np.pad(self.centre, more), axes=np.pad(self.axes, [more, (0, 0)]))

    def as_affine(self) -> "Affine":
        """`project`, in the form that a network begins with."""
        return Affine.of(self.centre, self.axes / self.scale)

    def residual(self, rows: Matrix, points: np.ndarray) -> np.ndarray:
        """(n,) squared length of what `project` left out of `rows` in giving `points`."""
        if self.axes.shape[0] == self.axes.shape[1]:
            return np.zeros(len(points))
        whole = squared_distances_to(rows, self.centre) / self.scale**2
        return np.maximum(whole - np.einsum("ij,ij->i", points, points), 0)


def inliers(rows: Matrix) -> np.ndarray:
    """Mask (n,) that leaves out the few rows so far away that they alone would set the axes and the scale."""
    n_rows = rows.shape[0]
    if n_rows < 10:
        return np.ones(n_rows, bool)
    squares = squared_distances_to(rows, np.median(dense(rows[:: 1 + n_rows // 32]), axis=0))
    usual = np.sort(squares)[-2 - min(n_rows // 200, 10)]
    return (squares <= _OUTLIER_RADII**2 * usual) | (usual == 0)


def leading_axes(patches: np.ndarray, count: int) -> np.ndarray:
    """The `count` widest orthonormal axes (A, count, W) of centred `patches` (A, k, W)."""
    width = patches.shape[2]
    if width <= count + 8:
        return np.linalg.eigh(patches.swapaxes(1, 2) @ patches)[1].swapaxes(1, 2)[:, ::-1][:, :count].copy()
    basis = np.random.default_rng(0).normal(size=(width, count + 4))
    for _ in range(3):
        basis = np.linalg.qr(patches.swapaxes(1, 2) @ (patches @ basis))[0]
    return leading_axes(patches @ basis, count) @ basis.swapaxes(1, 2)


def _exact_axes(rows: Matrix, centre: np.ndarray, count: int, n_threads: int) -> np.ndarray:
    def scatter(part: slice) -> np.ndarray:
        centred = dense(rows[part]) - centre
        return centred.T @ centred

    parts = blocks(*rows.shape)
    turns = runs(len(parts), n_threads)  # few results wait at once, and they are summed in one order
    covariance: Any = sum(one for turn in turns for one in in_threads(scatter, parts[turn], n_threads))
    # Constant columns, such as the border of images, only fill up the count.
    used = np.argsort(covariance.diagonal() == 0, kind="stable")[: max(np.count_nonzero(covariance.diagonal()), count)]
    axes = np.zeros((len(centre), count))
    axes[used] = linalg.eigh(covariance[np.ix_(used, used)], subset_by_index=(len(used) - count, len(used) - 1))[1]
    return axes[:, ::-1]


def _sketched_axes(rows: Matrix, centre: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Halko, Martinsson and Tropp's subspace iteration, centring on the fly so that sparse rows stay sparse."""
    rows = rows.astype(np.float64, copy=False)
    basis = rng.normal(size=(len(centre), count + 10))
    for _ in range(5):
        scores = np.linalg.qr(rows @ basis - centre @ basis)[0]
        basis = rows.T @ scores - np.outer(centre, scores.sum(0))
    return np.linalg.svd(basis, full_matrices=False)[0][:, :count]


@dataclass(frozen=True, eq=False)
class Affine:
    """The map ``(x - before) @ matrix + after``. A `matrix` with no axes is a factor."""

    before: np.ndarray
    matrix: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, before: Any, matrix: Any, after: Any = 0.0) -> "Affine":
        return cls(*(np.array(value, np.float64, order="C") for value in (before, matrix, after)))

    def inverse(self) -> "Affine":
        """Of a map whose `matrix` is a factor, or has orthogonal columns."""
        matrix = (self.matrix / (self.matrix**2).sum(0)).T if self.matrix.ndim else 1 / self.matrix
        return Affine.of(self.after, matrix, self.before)

    def __call__(self, rows: Matrix) -> np.ndarray:
        if not self.matrix.ndim:
            return (dense(rows) - self.before) * self.matrix + self.after
        if sparse.issparse(rows):
            return times(rows, self.matrix) - self.before @ self.matrix + self.after
        return (rows - self.before) @ self.matrix + self.after


def narrowing_basis(rows: Matrix, n_axes: int = MAX_AXES) -> PrincipalComponents | None:
    """The principal components of a sample of `rows`, or None if they have no more than `n_axes` columns."""
    return _of_sample(rows) if rows.shape[1] > n_axes else None


def in_basis(rows: Matrix, basis: PrincipalComponents | None) -> np.ndarray:
    """Dense coordinates in the units of `rows`."""
    return dense(rows) if basis is None else basis.scale * basis.project(rows)


def principal_axes(rows: Matrix, count: int) -> PrincipalComponents:
    """Up to `count` leading axes of a sample of `rows`, in their units."""
    pca = _of_sample(rows)
    return PrincipalComponents(pca.centre, pca.axes[:, :count], 1.0)


def view_in_3d(rows: Matrix) -> Callable[[Matrix], np.ndarray]:
    """What gives up to three coordinates for drawing rows like these."""
    return principal_axes(rows, 3).project if rows.shape[1] > 3 else dense


def _of_sample(rows: Matrix) -> PrincipalComponents:
    return PrincipalComponents.fit(rows[sample_rows(rows.shape[0], limits.AXES_ROWS)], np.random.default_rng(0))


class LandmarkScaling:
    """De Silva and Tenenbaum's landmark MDS, from the squared distances (L, L) `among` the landmarks."""

    def __init__(self, among: np.ndarray) -> None:
        self._means = among.mean(1)
        gram = -0.5 * (among - among.mean(0) - self._means[:, None] + among.mean())
        self.values, self._vectors = np.linalg.eigh(gram)  # rising

    def coordinates(self, squared: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """(m, len(axes)) from `squared` distances (m, L) to the landmarks. `axes` are positions in `values`."""
        return (squared - self._means) @ (-0.5 * self._vectors[:, axes] / np.sqrt(self.values[axes]))


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct inliers, each with the number of the source row that it came from."""

    pca: PrincipalComponents
    points: np.ndarray  # (n, W)
    residual: np.ndarray  # (n,) squared length of what the components leave out
    rows: np.ndarray  # (n,) in the source

    def take(self, kept: np.ndarray) -> "Sample":
        return Sample(self.pca, self.points[kept], self.residual[kept], self.rows[kept])

    @classmethod
    def of(
        cls,
        matrix: Matrix,
        rng: np.random.Generator,
        rows: np.ndarray | None = None,
        n_threads: int = 1,
        n_axes: int = MAX_AXES,
    ) -> "Sample":
        """Fit the components to `matrix`, whose rows have the numbers `rows` in the source (by default 0, 1, ...)."""
        rows = np.arange(matrix.shape[0]) if rows is None else rows
        kept = inliers(matrix)
        if not kept.all():
            matrix, rows = matrix[kept], rows[kept]
        basis = matrix if len(rows) <= PCA_ROWS else matrix[sample_rows(len(rows), PCA_ROWS, rng)]
        pca = PrincipalComponents.fit(basis, rng, n_threads, n_axes)
        points = pca.project(matrix)
        distinct = distinct_rows(points.round(12))
        return cls(pca, points[distinct], pca.residual(matrix, points)[distinct], rows[distinct])
