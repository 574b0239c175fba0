"""Covering points with the largest patches that leave only noise.

This is the paper's ball and cylinder, sized by neighbour count. The ball (equation 4) gives a whole tangent frame
instead of one direction, and a polynomial takes the place of the cylinder's mean (equation 5). Points then move along
the normals alone, so nothing shrinks or clumps.
"""

from functools import partial
from typing import Any

import numpy as np

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._denoise.noise import NoiseField
from uncrumple._denoise.patches import Patches
from uncrumple._denoise.probes import SAME_NOISE
from uncrumple._denoise.sheets import Neighborhoods, Sheets, monomials
from uncrumple._neighbors.exact import ExactIndex

_OVERLAP = 8  # patches of one size over each point
_FEWEST_PATCHES = 48  # of one size over a whole cloud, so that large ones still overlap evenly
_CORE = 0.4  # the inner share of a patch's points, which need no smaller patch
_FIT_LEVEL = 0.1  # of the test for lack of fit: a false alarm costs only a smaller patch
_OWN_SHARE = 0.3  # of a patch's points are on its sheet, or it has found a stray group
# A point moves in full until the residual variance is this many times the noise's. Up to 2, that does no harm.
_TOLERANCE = 1.3
_LEAST_TRUST = 0.1  # a patch with less would remove about 1% of the error


def cover(points: np.ndarray, field: NoiseField, rng: np.random.Generator, n_threads: int) -> Patches | None:
    """Patches over the noisy parts of `points` (n, W), large ones first. None if no part is noisy."""
    n, width = points.shape
    if not field.variance.any():
        return None
    places = ExactIndex(field.places)
    place = np.concatenate(in_threads(lambda part: places.nearest(points[part], 1)[:, 0], blocks(n, width), n_threads))
    index = ExactIndex(points)
    is_bare = field.variance[place] > 0
    groups = []
    size = int(field.largest[field.variance > 0].max())
    while is_bare.any():
        waiting = np.flatnonzero(is_bare & (field.largest[place] >= size))
        anchors = waiting[rng.random(len(waiting)) < max(_OVERLAP / size, _FEWEST_PATCHES / n)]
        for dim in np.unique(field.dim[place[anchors]]):
            rows = anchors[field.dim[place[anchors]] == dim]
            noise = field.variance[place[rows]]
            is_last = field.smallest[place[rows]] >= size
            fit = partial(_fit, index, points[rows], noise, is_last, min(size, n), dim, field.n_free)
            for patches, covered in in_threads(fit, blocks(len(rows), 8 * size * width), n_threads):
                groups += patches
                is_bare[covered] = False
        is_bare &= field.smallest[place] < size
        size //= 2
    groups = [group for group in groups if len(group.dims)]
    return _joined(groups) if groups else None


def _fit(
    index: ExactIndex,
    anchors: np.ndarray,
    noise: np.ndarray,
    is_last: np.ndarray,
    k: int,
    dim: int,
    n_free: int,
    part: slice,
) -> tuple[list[Patches], np.ndarray]:
    """The patches of k points to keep round `part` of the anchors, and the rows that they cover.

    Where `is_last`, no smaller patch will be tried. A poor one is then kept, with as little trust as it deserves.
    """
    anchors = anchors[part]
    noise = noise[part]
    found = index.nearest(anchors, k)
    members = index.points[found]
    near = Neighborhoods.of(members, anchors, dim + 1, n_free)
    sheets = Sheets.fit(near, dim, tested=True, explained=noise)
    fits = (sheets.variance <= SAME_NOISE * noise) & (sheets.lack_of_fit > _FIT_LEVEL)
    fits &= sheets.freedom > _OWN_SHARE * k
    is_poor = is_last[part] & ~fits
    patches = []
    if is_poor.any() and dim + 1 < n_free:
        # A slat is a poor curve and a good surface. The one that removes more noise is kept.
        wider = Sheets.fit(near, dim + 1, tested=False, explained=noise)
        is_wider = is_poor & (_trust(wider, noise) * (n_free - dim - 1) > _trust(sheets, noise) * (n_free - dim))
        patches.append(_patches(near, wider, dim + 1, noise, is_wider))
        is_poor &= ~is_wider
    patches.append(_patches(near, sheets, dim, noise, fits | is_poor))
    reach = squares(members - anchors[:, None])
    is_core = reach <= _CORE ** (2 / dim) * reach.max(1, keepdims=True)
    return patches, found[is_core & sheets.members & fits[:, None]]


def _trust(sheets: Sheets, noise: np.ndarray) -> np.ndarray:
    """Wiener's gain: the share of the residuals' variance that is noise."""
    return np.minimum(1, _TOLERANCE * noise / sheets.variance)


def _patches(near: Neighborhoods, sheets: Sheets, dim: int, noise: np.ndarray, kept: np.ndarray) -> Patches:
    trust = _trust(sheets, noise)
    kept = kept & (trust > _LEAST_TRUST)
    trust = trust[kept]
    heights = sheets.heights[kept] @ near.axes[kept, dim:]
    centres = near.means[kept] + heights[:, 0]
    if heights.shape[1] > dim + 1:
        # Noise along the sheet averages its bend, which draws the fit towards the inside of the bend.
        square_terms = [
            at for at, (_, first, second) in enumerate(monomials(dim)[: heights.shape[1]]) if 0 < first == second
        ]
        centres -= (noise / sheets.radii**2)[kept, None] * heights[:, square_terms].sum(1)
    heights[:, 0] = 0
    error = heights.shape[1] / sheets.freedom[kept] + 1 / trust - 1
    return Patches(
        centres,
        near.axes[kept, :dim].astype(np.float32),
        heights.astype(np.float32),
        sheets.radii[kept].astype(np.float32),
        np.full(len(trust), dim, np.int8),
        noise[kept].astype(np.float32),
        trust.astype(np.float32),
        (1 / error).astype(np.float32),
    )


def _joined(groups: list[Patches]) -> Patches:
    """One set of patches from `groups` that each have one dimension, padded to the highest."""
    top = max(group.frames.shape[1] for group in groups)
    slots = [
        np.flatnonzero(monomials(top).max(1) <= group.frames.shape[1])[: group.heights.shape[1]] for group in groups
    ]
    ends = np.cumsum([len(group.dims) for group in groups])
    width = groups[0].centres.shape[1]
    frames = np.zeros((ends[-1], top, width), np.float32)
    heights = np.zeros((ends[-1], max(terms[-1] for terms in slots) + 1, width), np.float32)
    for group, terms, end in zip(groups, slots, ends, strict=True):
        frames[end - len(group.dims) : end, : group.frames.shape[1]] = group.frames
        heights[end - len(group.dims) : end, terms] = group.heights
    names = ("centres", "radii", "dims", "noise", "trust", "precision")
    rest: dict[str, Any] = {name: np.concatenate([getattr(group, name) for group in groups]) for name in names}
    return Patches(frames=frames, heights=heights, **rest)
