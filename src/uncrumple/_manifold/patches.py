"""The manifold as overlapping curved patches: the paper's ball and cylinder, sized by neighbour count.

The ball (equation 4) gives a whole tangent frame instead of one direction. The cylinder (equation 5) weights a
polynomial fit instead of a mean. Points then move along the normals alone, so nothing shrinks or clumps.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._graph.neighbors import NeighborIndex

_BLENDED = 7
_NARROWINGS = 2  # how often a patch that fits badly, at an edge or a bend, is tried smaller


@dataclass(frozen=True, eq=False)
class Patches:
    """Patch a is the surface ``centres[a] + terms(t) @ heights[a] + t @ frames[a]`` over tangent coordinates t."""

    centres: np.ndarray  # (A, W)
    frames: np.ndarray  # (A, d, W), orthonormal
    heights: np.ndarray  # (A, terms, W), along the normals
    radii: np.ndarray  # (A,)
    misfits: np.ndarray  # (A,) residual variance per normal direction

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        guides: np.ndarray,
        anchors: np.ndarray,
        *,
        k: int,
        dim: int,
        curved: bool,
        noise: float,
        n_threads: int,
    ) -> "Patches":
        """Fit a patch round each anchor to the k `points` whose cleaner twins, the `guides`, are nearest to it."""
        index = NeighborIndex(guides)

        def fit_some(part: slice) -> list[np.ndarray]:
            centres = guides[anchors[part]]
            found = index.query(centres, k)
            raw, guide = points[found] - centres[:, None], guides[found] - centres[:, None]
            offsets, *rest = _fit_narrowing(raw, guide, dim, curved, noise)
            return [centres + offsets, *rest]

        parts = in_threads(fit_some, blocks(len(anchors), 4 * k * points.shape[1]), n_threads)
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def contract(self, points: np.ndarray, noise: float, n_threads: int) -> np.ndarray:
        """Move `points` (n, W) to a blend of their feet on the nearest patches."""
        index, count = self._index, min(_BLENDED, len(self.centres))

        def move_some(part: slice) -> np.ndarray:
            return points[part] + self._shifts(points[part], index.query(points[part], count), noise)

        return np.concatenate(in_threads(move_some, blocks(len(points), count * self.heights[0].size), n_threads))

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.centres)

    def _shifts(self, points: np.ndarray, found: np.ndarray, noise: float) -> np.ndarray:
        dim, width = self.frames.shape[1:]
        offsets, frames = points[:, None] - self.centres[found], self.frames[found]
        tangent = np.einsum("npdw,npw->npd", frames, offsets)
        shifts = np.einsum("npd,npdw->npw", tangent, frames) - offsets
        terms = _terms(tangent / self.radii[found, None], curved=self.heights.shape[1] > dim + 1)
        shifts += np.einsum("npt,nptw->npw", terms, self.heights[found])

        # Weights fall to zero at the farthest patch, so the blend is continuous. Among patches that disagree,
        # as on two sheets or two faces, the one that explains the point wins.
        gaps, lengths = squares(offsets), squares(shifts)
        nearness = (gaps.max(1, keepdims=True) - gaps) / (np.ptp(gaps, axis=1, keepdims=True) + 1e-300) + 1e-9
        variances = np.maximum(self.misfits[found], noise**2)
        surprise = lengths / (3 * noise**2)
        weights = nearness**2 * (noise**2 / variances) ** 2 * np.exp(surprise.min(1, keepdims=True) - surprise)
        weights /= weights.sum(1, keepdims=True)
        shift = np.einsum("np,npw->nw", weights, shifts)

        # Where the surface fits worse than noise explains, or the point is too far off it, the point is signal.
        trust = np.minimum(1, 3 * noise**2 / (weights * variances).sum(1))
        trust *= np.clip((1.5 * np.sqrt(width - dim) + 6 - np.sqrt(squares(shift)) / noise) / 2, 0, 1)
        return trust[:, None] * shift


def leading_axes(patches: np.ndarray, count: int) -> np.ndarray:
    """The `count` widest orthonormal axes (A, count, W) of centred `patches` (A, k, W)."""
    width = patches.shape[2]
    if width <= count + 8:
        return np.linalg.eigh(patches.swapaxes(1, 2) @ patches)[1].swapaxes(1, 2)[:, ::-1][:, :count].copy()
    basis = np.random.default_rng(0).normal(size=(width, count + 4))
    for _ in range(3):
        basis = np.linalg.qr(patches.swapaxes(1, 2) @ (patches @ basis))[0]
    return leading_axes(patches @ basis, count) @ basis.swapaxes(1, 2)


def _terms(tangent: np.ndarray, *, curved: bool) -> np.ndarray:
    first, second = np.triu_indices(tangent.shape[-1] if curved else 0)
    return np.concatenate([np.ones_like(tangent[..., :1]), tangent, tangent[..., first] * tangent[..., second]], -1)


def fit_heights(
    tangent: np.ndarray, normal: np.ndarray, weights: np.ndarray, *, curved: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares of `normal` (A, k, W) on polynomials in `tangent` (A, k, d): coefficients, residuals."""
    design = _terms(tangent, curved=curved)
    weighted = (design * weights[:, :, None]).swapaxes(1, 2)
    ridge = 1e-8 * weights.sum(1)[:, None, None] * np.eye(design.shape[2])
    heights = np.linalg.inv(weighted @ design + ridge) @ (weighted @ normal)
    return heights, normal - design @ heights


def _fit_narrowing(raw: np.ndarray, guide: np.ndarray, dim: int, curved: bool, noise: float) -> list[np.ndarray]:
    reach = 1.0001 * squares(guide).max(1) + 1e-100
    fitted = _fit(raw, guide, reach, dim, curved, noise)
    poor = np.arange(len(raw))
    for _ in range(_NARROWINGS):
        reach = reach * 0.5 ** (2 / dim)
        poor = poor[fitted[-1][poor] > 1.7 * noise**2]
        poor = poor[(squares(guide[poor]) < reach[poor, None]).sum(1) > 3 * fitted[2].shape[1]]
        if not len(poor):
            break
        for whole, narrow in zip(fitted, _fit(raw[poor], guide[poor], reach[poor], dim, curved, noise), strict=True):
            whole[poor] = narrow
    return fitted


def _fit(
    raw: np.ndarray, guide: np.ndarray, reach: np.ndarray, dim: int, curved: bool, noise: float
) -> list[np.ndarray]:
    """The fields of `Patches`, for neighbourhoods (A, k, W) that are centred on their anchors."""
    n_normals = raw.shape[2] - dim
    weights = np.maximum(1 - squares(guide) / reach[:, None], 1e-9)
    weights /= weights.sum(1, keepdims=True)
    guide = guide - weights[:, None] @ guide
    frames = leading_axes(guide * np.sqrt(weights)[:, :, None], dim)

    # Equation 5's flat-topped weight, across the tangent plane, shuts out strays and other sheets.
    off_plane = np.maximum(squares(guide) - squares(guide @ frames.swapaxes(1, 2)), 0)
    flat_top = np.maximum(noise * (np.sqrt(n_normals) + 1.5), 2 * np.sqrt((weights * off_plane).sum(1, keepdims=True)))
    weights *= np.clip(1 - np.maximum(np.sqrt(off_plane) / flat_top - 1, 0) ** 2, 0, 1) ** 3
    weights /= weights.sum(1, keepdims=True)

    radii, tangent = np.sqrt(reach), raw @ frames.swapaxes(1, 2)
    heights, residuals = fit_heights(tangent / radii[:, None, None], raw - tangent @ frames, weights, curved=curved)
    freedom = np.maximum(1 - heights.shape[1] * squares(weights), 0.1) * n_normals
    offsets = heights[:, 0].copy()
    heights[:, 0] = 0
    return [offsets, frames, heights, radii, (weights * squares(residuals)).sum(1) / freedom]
