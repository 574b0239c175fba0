"""The distinct rows that a stage is fitted to, in principal coordinates."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, sample_rows

PCA_ROWS = 50_000  # more rows no longer turn the leading axes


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
        cls, matrix: Matrix, rng: np.random.Generator, rows: np.ndarray | None = None, n_threads: int = 1
    ) -> "Sample":
        """Fit the components to `matrix`, whose rows have the numbers `rows` in the source (by default 0, 1, ...)."""
        rows = np.arange(matrix.shape[0]) if rows is None else rows
        kept = inliers(matrix)
        if not kept.all():
            matrix, rows = matrix[kept], rows[kept]
        basis = matrix if len(rows) <= PCA_ROWS else matrix[sample_rows(len(rows), PCA_ROWS, rng)]
        pca = PrincipalComponents.fit(basis, rng, n_threads)
        points = pca.project(matrix)
        distinct = distinct_rows(points.round(12))
        return cls(pca, points[distinct], pca.residual(matrix, points)[distinct], rows[distinct])
