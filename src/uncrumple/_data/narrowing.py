"""Wide or sparse rows as a few dense columns, in which the stages can afford to compare them."""

import numpy as np

from uncrumple._arrays.pca import MAX_AXES, PrincipalComponents
from uncrumple._arrays.rows import Matrix, dense, sample_rows

_BASIS_ROWS = 20_000  # more rows hardly turn the leading axes


def narrowing_basis(rows: Matrix, max_columns: int = MAX_AXES) -> PrincipalComponents | None:
    """The principal components of `rows`, or None if they have at most `max_columns` already."""
    if rows.shape[1] <= max_columns:
        return None
    return PrincipalComponents.fit(rows[sample_rows(rows.shape[0], _BASIS_ROWS)], np.random.default_rng(0))


def in_basis(rows: Matrix, basis: PrincipalComponents | None) -> np.ndarray:
    """Dense coordinates in the units of `rows`."""
    return dense(rows) if basis is None else basis.scale * basis.project(rows)


def narrowed(rows: Matrix) -> np.ndarray:
    return in_basis(rows, narrowing_basis(rows))
