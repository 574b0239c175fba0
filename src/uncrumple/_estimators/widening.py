"""More principal axes for a map that grows, where new rows differ in directions that the first fit left out."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from uncrumple import _limits as limits
from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import dense, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._data.data import Data

_MOST_AXES = 8  # in one update
_UNUSUAL = 0.95  # the quantile of the old rows' residuals past which a new row is looked at


def widened(old: Sample, n_first_axes: int, added: Sample, rows: Data) -> PrincipalComponents:
    """The axes of `old`, and those along which the `added` ones of `rows` spread more than old rows can have done.

    Old rows spread less along any direction that the first fit left out than along the last that it kept.
    """
    pca = old.pca
    # Looking only at these lets a rare kind stand out.
    unusual = added.rows[added.residual > max(np.quantile(old.residual, _UNUSUAL), 1e-8)]
    if len(unusual) < 2:
        return pca
    some = rows.take(unusual[sample_rows(len(unusual), max(limits.PART_CELLS // len(pca.centre), 100))])
    left = (dense(some) - pca.restore(pca.project(some))) / pca.scale
    _, values, directions = randomized_svd(left, min(_MOST_AXES, *left.shape), random_state=0)
    # Noise with that spread in every direction would reach this far by chance (Marchenko and Pastur).
    chance = old.points[:, n_first_axes - 1].std() * len(left) ** 0.5 + np.sqrt(squares(left).mean())
    is_real = values > chance
    return replace(pca, axes=np.column_stack([pca.axes, directions[is_real].T])) if is_real.any() else pca
