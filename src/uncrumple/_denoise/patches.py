"""The manifold as overlapping curved patches, each the largest that leaves only noise.

This is the paper's ball and cylinder, sized by neighbour count. The ball (equation 4) gives a whole tangent frame
instead of one direction, and a polynomial takes the place of the cylinder's mean (equation 5). Points then move along
the normals alone, so nothing shrinks or clumps.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._denoise.noise import NoiseField
from uncrumple._denoise.probes import SAME_NOISE
from uncrumple._denoise.sheets import Neighborhoods, Sheets, monomials
from uncrumple._jit import kernel
from uncrumple._neighbors.index import ExactIndex

_BLENDED = 8  # patches for each point: as many as overlap it
_RIM = 1.2  # squared radii out to which a patch is used, so that its own outermost points move too
_FULL_SUPPORT = 0.05  # the weight at which a point moves in full; with less it is at the rim of every patch
_TAPER = 0.25  # the outer share of the squared distance to the farthest patch, over which weights fall to zero

_OVERLAP = 8  # patches of one size over each point
_FEWEST_PATCHES = 48  # of one size over a whole cloud, so that large ones still overlap evenly
_CORE = 0.4  # the inner share of a patch's points, which need no smaller patch
_FIT_LEVEL = 0.1  # of the test for lack of fit: a false alarm costs only a smaller patch
_OWN_SHARE = 0.3  # of a patch's points are on its sheet, or it has found a stray group
# A point moves in full until the residual variance is this many times the noise's. Up to 2, that does no harm.
_TOLERANCE = 1.3
_LEAST_TRUST = 0.1  # a patch with less would remove about 1% of the error


@dataclass(frozen=True, eq=False)
class Patches:
    """Patch a is the surface ``centres[a] + t @ frames[a] + monomials(t / radii[a]) @ heights[a]``.

    A patch of fewer dimensions than the others has rows of zeros in its frame and its heights.
    """

    centres: np.ndarray  # (A, W)
    frames: np.ndarray  # (A, d, W), orthonormal
    heights: np.ndarray  # (A, terms, W), along the normals
    radii: np.ndarray  # (A,)
    dims: np.ndarray  # (A,)
    noise: np.ndarray  # (A,) variance in each direction
    trust: np.ndarray  # (A,) the share of a point's offset that is taken for noise
    precision: np.ndarray  # (A,) of the patch's position, in units of the noise
    # Standard deviations beyond the noise's usual length, from which weights fade over one more. Noise takes under
    # one point in 10,000 past the end of that.
    reach: float = 2.0

    def contract(self, points: np.ndarray, n_threads: int) -> np.ndarray:
        """Move `points` (n, W) towards a blend of their feet on the nearest patches."""
        index = self._index
        count = min(_BLENDED + 1, len(self.centres))
        moved = np.array(points, np.float64, order="C")

        def move(part: slice) -> None:
            _contract(
                moved[part], index.nearest(moved[part], count), monomials(self.frames.shape[1]), self.centres,
                self.frames, self.heights, self.radii, self.dims, self.noise, self.trust, self.precision, self.reach,
            )  # fmt: skip

        in_threads(move, blocks(*points.shape), n_threads)
        return moved

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.centres)


@kernel
def _contract(
    points: np.ndarray,
    found: np.ndarray,
    factors: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    heights: np.ndarray,
    radii: np.ndarray,
    dims: np.ndarray,
    noise: np.ndarray,
    trust: np.ndarray,
    precision: np.ndarray,
    reach: float,
) -> None:
    """Move each of `points` in place, by the patches `found` for it."""
    width = points.shape[1]
    powers = np.ones(frames.shape[1] + 1)
    gaps = np.empty(found.shape[1])
    shift = np.empty(width)
    blend = np.empty(width)
    for i in range(len(points)):
        point = points[i]
        farthest = 1e-300
        for j, a in enumerate(found[i]):
            gaps[j] = 0.0
            for w in range(width):
                gaps[j] += (point[w] - centres[a, w]) ** 2
            farthest = max(farthest, gaps[j])
        if len(gaps) <= _BLENDED:
            farthest = np.inf
        blend[:] = 0.0
        total = 0.0
        support = 0.0
        for j, a in enumerate(found[i]):
            for w in range(width):
                shift[w] = centres[a, w] - point[w]
            along = 0.0
            for axis in range(frames.shape[1]):
                tangent = 0.0
                for w in range(width):
                    tangent += frames[a, axis, w] * (point[w] - centres[a, w])
                for w in range(width):
                    shift[w] += tangent * frames[a, axis, w]
                powers[axis + 1] = tangent / radii[a]
                along += powers[axis + 1] ** 2
            for term in range(heights.shape[1]):
                value = powers[factors[term, 0]] * powers[factors[term, 1]] * powers[factors[term, 2]]
                for w in range(width):
                    shift[w] += value * heights[a, term, w]
            length = 0.0
            for w in range(width):
                length += shift[w] ** 2
            # How far beyond the usual length of the noise the point lies, in standard deviations.
            excess = max(np.sqrt(length / noise[a]) - np.sqrt(width - dims[a]), 0.0)
            inside = max(_RIM - along, 0.0)
            # Weights fall to zero at a patch's rim and at the farthest patch, so the blend is continuous.
            weight = inside**2 * min((1 - gaps[j] / farthest) / _TAPER, 1.0)
            weight *= min(max(reach + 1 - excess, 0.0), 1.0)
            if not weight > 0:
                continue
            support += weight
            # Among patches that disagree, as on two faces, the one that explains the point wins.
            weight *= precision[a] * np.exp(-(excess**2) / 2)
            total += weight
            for w in range(width):
                blend[w] += weight * trust[a] * shift[w]
        if total > 0:
            for w in range(width):
                point[w] += min(support / _FULL_SUPPORT, 1.0) * blend[w] / total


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
