"""How a model in format version 1 moves points. It is never fitted, and its results must never change."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._denoise.denoising import Manifold
from uncrumple._denoise.findings import Findings
from uncrumple._neighbors.exact import ExactIndex

_BLENDED = 7
_GENTLE_SHARE = 0.5  # of the way to the patches, where no one dimension stood out


@dataclass(frozen=True, eq=False)
class Version1Projection:
    """`saved` is the manifold's state, as version 1 wrote it."""

    saved: dict[str, Any]

    def project(self, points: np.ndarray, residual: np.ndarray, n_threads: int) -> np.ndarray:
        moved = points.copy()
        if self.saved["signal_width"]:
            moved[:, self.saved["signal_width"] :] *= 1 - self.dropped(points, residual)[:, None]
        if self.saved["patches"]:
            leading = moved[:, : self.saved["patches"]["centres"].shape[1]]
            shift = self._contract(leading, n_threads) - leading
            leading += shift if self.saved["is_smooth"] else _GENTLE_SHARE * shift
        return moved

    def dropped(self, points: np.ndarray, residual: np.ndarray) -> np.ndarray:
        width = self.saved["signal_width"]
        if not width:
            return np.zeros(len(points))
        length = np.sqrt(squares(points[:, width:]) + residual) / self.saved["noise"]
        return _like_noise(length, len(self.saved["frame"]["centre"]) - width)

    @cached_property
    def _index(self) -> ExactIndex:
        return ExactIndex(self.saved["patches"]["centres"])

    def _contract(self, points: np.ndarray, n_threads: int) -> np.ndarray:
        index = self._index
        heights = self.saved["patches"]["heights"]
        count = min(_BLENDED, len(heights))

        def move(part: slice) -> np.ndarray:
            return points[part] + self._shifts(points[part], index.nearest(points[part], count))

        return np.concatenate(in_threads(move, blocks(len(points), count * heights[0].size), n_threads))

    def _shifts(self, points: np.ndarray, found: np.ndarray) -> np.ndarray:
        noise = self.saved["noise"]
        near = {name: values[found] for name, values in self.saved["patches"].items()}
        dim, width = near["frames"].shape[2:]
        offsets = points[:, None] - near["centres"]
        tangent = np.einsum("npdw,npw->npd", near["frames"], offsets)
        shifts = np.einsum("npd,npdw->npw", tangent, near["frames"]) - offsets
        scaled = tangent / near["radii"][..., None]
        first, second = np.triu_indices(dim if near["heights"].shape[2] > dim + 1 else 0)
        terms = np.concatenate([np.ones_like(scaled[..., :1]), scaled, scaled[..., first] * scaled[..., second]], -1)
        shifts += np.einsum("npt,nptw->npw", terms, near["heights"])

        gaps = squares(offsets)
        nearness = (gaps.max(1, keepdims=True) - gaps) / (np.ptp(gaps, axis=1, keepdims=True) + 1e-300) + 1e-9
        variances = np.maximum(near["misfits"], noise**2)
        surprise = squares(shifts) / (3 * noise**2)
        weights = nearness**2 * (noise**2 / variances) ** 2 * np.exp(surprise.min(1, keepdims=True) - surprise)
        weights /= weights.sum(1, keepdims=True)
        shift = np.einsum("np,npw->nw", weights, shifts)

        trust = np.minimum(1, 3 * noise**2 / (weights * variances).sum(1))
        trust *= _like_noise(np.sqrt(squares(shift)) / noise, width - dim)
        return trust[:, None] * shift


def _like_noise(length: np.ndarray, n_axes: int) -> np.ndarray:
    """1 for an offset that noise could explain, and 0 for a stray. `length` is in standard deviations.

    Noise on n axes is about sqrt(n) long, give or take 0.7. The factor allows for a noise level that was estimated
    a third too low, and the share fades between four and six deviations beyond that.
    """
    return np.clip((1.5 * np.sqrt(n_axes) + 6 - length) / 2, 0, 1)


class _Version1Manifold(Manifold):
    def state(self) -> dict[str, Any]:
        return cast(Version1Projection, self.projection).saved


def from_version_2(state: dict[str, Any]) -> None:
    """Bring a model's `state` to format version 3, in place."""
    if "findings" in state.get("manifold", {}):
        state["manifold"]["held"] = np.zeros(0, int)
        if patches := (state["manifold"]["projection"] or {}).get("patches"):
            patches["reach"] = 3.5


def restored_manifold(state: dict[str, Any]) -> Manifold:
    if "is_smooth" not in state:
        return Manifold.from_state(state)
    findings = Findings("isotropic", state["noise"], state["dim"], float(state["is_smooth"]), np.nan, np.nan)
    projection: Any = Version1Projection(state)
    return _Version1Manifold(PrincipalComponents.from_state(state["frame"]), findings, projection, np.zeros(0, int))
