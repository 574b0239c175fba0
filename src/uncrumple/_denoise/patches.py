"""The manifold as overlapping curved patches, each with its own size, dimension and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncrumple._arrays.rows import blocks, in_threads
from uncrumple._denoise.sheets import monomials
from uncrumple._jit import kernel
from uncrumple._neighbors.exact import ExactIndex

_BLENDED = 8  # patches for each point: as many as overlap it
_RIM = 1.2  # squared radii out to which a patch is used, so that its own outermost points move too
_FULL_SUPPORT = 0.05  # the weight at which a point moves in full; with less it is at the rim of every patch
_TAPER = 0.25  # the outer share of the squared distance to the farthest patch, over which weights fall to zero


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
