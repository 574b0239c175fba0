"""Estimate the manifold's dimension, the noise, and the neighbourhood size that separates them.

Round a few probes, a quadratic surface of each dimension is fitted to neighbourhoods of growing size. At the right
dimension a gap opens between the spread along the surface and the spread off it, and the residual levels off at
the noise before curvature raises it again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from uncrumple._arrays.rows import squares
from uncrumple._manifold.patches import fit_heights

MAX_DIM = 6
_FITTED_POINTS = 160  # larger neighbourhoods are thinned to this
_CLEAR_GAP, _FAINT_GAP, _ANY_GAP = 1.75, 1.35, 1.2
_LEAP = 1.7  # a manifold's gap grows by degrees; one that leaps has reached another cluster
_CURVE_GAP, _CURVE_LEAP = 1.55, 1.28
_NO_PLATEAU = 1.3  # growth of the residual from the smallest neighbourhood to the next
_STEADY_SIZE = 60  # smaller neighbourhoods show faint gaps by chance
_TOLERATED_RISE = 1.15  # of the residual over the noise, at the largest neighbourhood worth using


@dataclass(frozen=True)
class Survey:
    dim: int
    noise: float
    n_neighbors: int  # 0: there is nothing to denoise
    is_manifold: bool  # False: no one dimension stands out, and `dim` and `noise` are rough


@dataclass(frozen=True)
class _Scale:
    """One dimension's fits at one neighbourhood size, summarised over the probes."""

    size: int
    residual: float  # per normal direction
    floor: float  # the same, from the best fits alone: noise is everywhere, edges and bends are not
    gap: float
    isotropic: bool
    bent: bool


def survey(
    points: np.ndarray, rng: np.random.Generator, dim: int | None, noise: float | None, *, insist: bool
) -> Survey:
    """Survey distinct `points` (n, W). `dim` and `noise` are estimated where they are None.

    With `insist`, the caller vouches for a manifold, and weaker signs of one are enough.
    """
    n, width = points.shape
    sizes = [size for size in (int(12 * 2 ** (step / 2)) for step in range(24)) if size <= max(n // 2, min(n - 1, 12))]
    if not sizes or width == 1 or (dim or 0) >= width:
        return Survey(dim or min(width, max(n - 1, 1)), noise or 0.0, 0, False)
    probes = points[rng.choice(n, min(n, 256 if width <= 4 else 96 if width <= 24 else 48), replace=False)]
    lengths = squares(points)
    ranked = np.stack([_nearest_first(points, lengths, probe, sizes[-1]) for probe in probes])

    curves: dict[int, list[_Scale]] = {d: [] for d in ([dim] if dim else range(1, min(MAX_DIM, width - 1) + 1))}
    chosen = None
    for size in sizes:
        patches = _principal_coordinates(points[ranked[:, : size : -(-size // _FITTED_POINTS)]])
        for d in [chosen] if chosen else curves:
            if patches.shape[1] >= 1.5 * (d + 1) * (d + 2) / 2:
                curves[d].append(_fit(patches, d, size))
        if chosen is None:
            gap, best = max(((curve[-1].gap, d) for d, curve in curves.items() if curve), default=(0, 0))
            if not dim and best and len(curves[best]) > 1 and gap > _LEAP * curves[best][-2].gap:
                curves = {d: curve[:-1] for d, curve in curves.items()}
                break
            chosen = best if gap >= _CLEAR_GAP else None
        elif curves[chosen][-1].gap < 0.85 * max(scale.gap for scale in curves[chosen]):
            break

    chosen = chosen or _faintly_seen(curves, insist=dim is not None)
    if chosen and (insist or _is_convincing(curves[chosen], chosen, n)):
        curve, level = curves[chosen], _plateau(curves[chosen])
        if not noise and len(curve) > 1 and level == curve[0] and curve[1].residual > _NO_PLATEAU * level.residual:
            return Survey(chosen, level.floor, 0, True)  # what looks like noise is detail finer than the sampling
        ceiling = _TOLERATED_RISE * (np.clip(level.residual, noise, 1.3 * noise) if noise else level.residual)
        size = max(scale.size for scale in curve if scale.residual <= ceiling or scale == curve[0])
        return Survey(chosen, noise or level.floor, size, True)
    return _rough_survey(points[ranked[:, :40]] - probes[:, None], dim, noise)


def signal_axes(points: np.ndarray, remainder: np.ndarray, n_columns: int) -> tuple[int, float] | None:
    """How many leading principal axes hold signal, and the noise, if all the others hold even noise alone.

    Such noise has eigenvalues below the Marchenko-Pastur edge, and chi-squared lengths.
    """
    n, width = points.shape
    variances = (points**2).mean(0)
    for kept in range(1, min(width, n // 4, n_columns - max(4, n_columns // 2) + 1)):
        freedom = n_columns - kept
        level = (variances[kept:].sum() + remainder.mean()) / freedom
        if variances[kept] <= 1e-12 * variances[0]:
            return kept, 0.0
        if variances[kept] <= 1.1 * level * (1 + np.sqrt(freedom / n)) ** 2 < variances[kept - 1]:
            low, middle, high = np.quantile((points[:, kept:] ** 2).sum(1) + remainder, [0.15, 0.5, 0.85])
            expected = chdtri(freedom, [0.85, 0.5, 0.15])
            if high < low * (expected[2] / expected[0]) ** 1.3:
                return kept, float(np.sqrt(middle / expected[1]))
            break
    return None


def _nearest_first(points: np.ndarray, lengths: np.ndarray, probe: np.ndarray, count: int) -> np.ndarray:
    gaps = lengths - 2 * (points @ probe)
    near = np.argpartition(gaps, count)[: count + 1]
    return near[np.argsort(gaps[near])[1:]]


def _principal_coordinates(patches: np.ndarray) -> np.ndarray:
    centred = patches - patches.mean(1, keepdims=True)
    return centred @ np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1][:, :, ::-1].copy()


def _fit(patches: np.ndarray, dim: int, size: int) -> _Scale:
    tangent, normal = patches[:, :, :dim], patches[:, :, dim:]
    count, n_normals = normal.shape[1:]
    spread = np.einsum("pij,pij->pj", tangent, tangent) / count + 1e-60
    heights, misfit = fit_heights(tangent / np.sqrt(spread[:, None]), normal, np.ones(normal.shape[:2]), curved=True)
    freedom = count - heights.shape[1]
    variances = np.einsum("pij,pij->pj", misfit, misfit) / freedom + 1e-30
    mean, largest = variances.mean(1), variances.max(1)

    def level(quantile: float) -> float:
        expected = chdtri(freedom * n_normals, 1 - quantile) / (freedom * n_normals)
        return float(np.sqrt(np.quantile(mean, quantile) / expected))

    edge = (1 + np.sqrt(n_normals / count)) ** 2
    gap = float(np.sqrt(np.median(spread[:, -1] / largest)))
    isotropic = np.median(largest / mean) < 1.3 * edge
    bent = np.median(squares(normal).sum(1) / (count - dim - 1) / variances.sum(1)) > 1.08
    return _Scale(size, level(0.5), min(level(0.5), 1.2 * level(0.2)), gap, isotropic, bent)


def _faintly_seen(curves: dict[int, list[_Scale]], insist: bool) -> int | None:
    """The dimension with the best gap short of a clear one."""
    gaps = [
        (s.gap, d) for d, curve in curves.items() for s in curve if insist or (s.size >= _STEADY_SIZE and s.isotropic)
    ]
    gap, dim = max(gaps, default=(0, None))
    return dim if insist or gap >= _FAINT_GAP else None


def _is_convincing(curve: list[_Scale], dim: int, n_points: int) -> bool:
    gaps = np.array([scale.gap for scale in curve])
    onset = np.diff(np.log(gaps[: gaps.argmax() + 1]))[gaps[: gaps.argmax()] < _CLEAR_GAP]
    # A filled shape's rim and a row of blobs pass for curves. The rim's gap stays faint, and the row's opens at once.
    if dim == 1 and (gaps.max() < _CURVE_GAP or (gaps.max() < 2 * _CLEAR_GAP and (onset > np.log(_CURVE_LEAP)).any())):
        return False
    # Any oblong blob looks like a noisy line from afar. Only a bend or a wide gap tells them apart.
    distinct = any(
        (scale.gap >= _FAINT_GAP and (scale.size <= n_points / 8 or scale.bent)) or scale.gap > 2 * _CLEAR_GAP
        for scale in curve
    )
    level = _plateau(curve)
    return distinct and (level.isotropic or level.gap > 2 * _CLEAR_GAP)


def _plateau(curve: list[_Scale]) -> _Scale:
    """The first scale, no later than the widest gap, at which the residual has all but stopped growing."""
    gaps, sizes = np.array([(scale.gap, scale.size) for scale in curve]).T
    if len(curve) < 3:
        return curve[int(gaps.argmax())]
    steady = (sizes >= min(_STEADY_SIZE, sizes[-1])) | (gaps >= _CLEAR_GAP)
    widest = (gaps * steady).argmax()
    usable = steady & (sizes <= sizes[widest]) & (gaps >= min(_ANY_GAP, gaps[widest]))
    growth = np.where(usable, np.gradient(np.log([scale.residual for scale in curve])), np.inf)
    return curve[int((growth <= growth.min() + 0.02).argmax())]


def _rough_survey(offsets: np.ndarray, dim: int | None, noise: float | None) -> Survey:
    """With no plateau: the dimension that holds most of a small patch's variance, and what lies off it."""
    count, width = offsets.shape[1:]
    variances, held = _spectrum(offsets)
    # A small patch looks flat by chance. One that is no flatter than a round blob's has no side to move towards.
    is_round = not (dim or noise) and held >= _spectrum(np.random.default_rng(0).normal(size=offsets.shape))[1]
    dim = dim or held
    if dim >= width or count <= dim + 1:
        return Survey(min(dim, width), noise or 0.0, 0, False)
    return Survey(dim, noise or float(np.sqrt(variances[dim:].mean())), 0 if is_round else count, False)


def _spectrum(patches: np.ndarray) -> tuple[np.ndarray, int]:
    """The typical patch's variances, widest axis first, and how many axes hold nine tenths of their sum."""
    variances = np.median((_principal_coordinates(patches) ** 2).mean(1), axis=0)
    return variances, int(np.searchsorted(np.cumsum(variances), 0.9 * variances.sum())) + 1
