"""The fitted manifold, and the rule that moves any point onto it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from uncrumple._arrays.frame import Frame, tame_rows
from uncrumple._arrays.rows import Matrix, dense, distinct_rows, sample_rows, squares
from uncrumple._manifold.patches import Patches
from uncrumple._manifold.survey import Survey, signal_axes, survey

FRAME_ROWS = 50_000
SURVEY_ROWS = 100_000
_ROUNDS = 5
_WIDENING = 1.4  # weights taper, so a patch takes more points than the survey's flat fits
_OVERLAP = 8  # patches over each point
_GENTLE_SHARE, _GENTLE_OVERLAP, _GENTLE_DIM = 0.5, 2, 12


@dataclass(frozen=True, eq=False)
class Manifold:
    """What lies under the noise, in the coordinates of `frame`."""

    frame: Frame
    dim: int
    noise: float  # in the frame's units
    signal_width: int | None = None  # where set, everything past so many leading axes is noise
    patches: Patches | None = None
    is_smooth: bool = False  # False: no one dimension stood out, so points move gently

    @classmethod
    def fit(
        cls,
        frame: Frame,
        points: np.ndarray,
        remainder: np.ndarray,
        rng: np.random.Generator,
        *,
        noise: float | None = None,
        dim: int | None = None,
        n_threads: int = 1,
    ) -> "Manifold":
        """Fit to distinct `points` (n, W) in `frame`. `noise`, in the data's units, and `dim` are estimated if None."""
        if (dim or 0) > len(frame.centre):
            raise ValueError(
                f"intrinsic_dim={dim} is more than the number of columns (n_features={len(frame.centre)})."
            )
        level = None if noise is None else noise / frame.scale
        signal, width = signal_axes(points, remainder, len(frame.centre)), None
        if signal and (dim or 0) <= signal[0]:
            points = points[:, : signal[0]]
            if signal[1]:
                width, level = signal[0], level or signal[1]
        sample = points[sample_rows(len(points), SURVEY_ROWS, rng)]
        found = survey(sample, rng, dim, level, insist=bool(dim or noise))
        if noise == 0:
            return cls(frame, found.dim, 0.0, is_smooth=found.is_manifold)
        if width and not found.is_manifold:
            return cls(frame, dim or width, found.noise, width)
        if not found.n_neighbours:
            return cls(frame, found.dim, found.noise, width, is_smooth=found.is_manifold)
        k = min(int(_WIDENING * found.n_neighbours * len(points) / len(sample)), len(points))
        patches, level = _fit_patches(np.ascontiguousarray(points), found, k, level is None, rng, n_threads)
        return cls(frame, found.dim, level, width, patches, found.is_manifold)

    def project(self, points: np.ndarray, remainder: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Move (n, W) coordinates onto the manifold, each on its own."""
        moved = points.copy()
        if self.signal_width:
            moved[:, self.signal_width :] *= 1 - self._dropped(points, remainder)[:, None]
        if self.patches:
            leading = moved[:, : self.patches.centres.shape[1]]
            shift = self.patches.contract(leading, self.noise, n_threads) - leading
            leading += shift if self.is_smooth else _GENTLE_SHARE * shift
        return moved

    def denoise(self, rows: Matrix, n_threads: int = 1) -> np.ndarray:
        """Move (n, D) rows onto the manifold, in their own space."""
        points = self.frame.project(rows)
        remainder, rows = self.frame.remainder(rows, points), dense(rows)
        result = rows + (self.project(points, remainder, n_threads) - points) @ (self.frame.scale * self.frame.axes.T)
        if self.signal_width and remainder.any():
            result -= self._dropped(points, remainder)[:, None] * (rows - self.frame.restore(points))
        return result

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Manifold":
        patches = state["patches"] and Patches(**state["patches"])
        return replace(cls(**state), frame=Frame(**state["frame"]), patches=patches)

    def _dropped(self, points: np.ndarray, remainder: np.ndarray) -> np.ndarray:
        """(n,) share of each row's trailing axes to drop: all of it, unless it is too long to be noise."""
        length = np.sqrt(squares(points[:, self.signal_width :]) + remainder) / self.noise
        return np.clip((1.5 * np.sqrt(len(self.frame.centre) - (self.signal_width or 0)) + 6 - length) / 2, 0, 1)


def _fit_patches(
    points: np.ndarray, found: Survey, k: int, refine_noise: bool, rng: np.random.Generator, n_threads: int
) -> tuple[Patches, float]:
    """The patches and the noise. Each round chooses neighbours among the last round's output."""
    smooth, noise, guides = found.is_manifold, found.noise, points
    dim, overlap = (found.dim, _OVERLAP) if smooth else (min(found.dim, _GENTLE_DIM), _GENTLE_OVERLAP)
    count = min(len(points), max(48, int(overlap * len(points) / k)))
    for rounds_left in reversed(range(_ROUNDS if smooth else 1)):
        anchors = np.sort(rng.choice(len(points), count, replace=False))
        patches = Patches.fit(points, guides, anchors, k=k, dim=dim, curved=smooth, noise=noise, n_threads=n_threads)
        if not smooth:
            return patches, noise if not refine_noise else max(noise, float(np.sqrt(np.median(patches.misfits))))
        if refine_noise and guides is not points:
            # A ball round a noisy point cuts off the noise's tails; one round a denoised point does not.
            noise = float(np.clip(1.05 * np.sqrt(np.quantile(patches.misfits, 0.25)), found.noise, 1.15 * found.noise))
        if not rounds_left or noise * np.sqrt(points.shape[1] - dim) < 0.05 * np.median(patches.radii):
            break
        guides = patches.contract(points, noise, n_threads)
    return patches, noise


def framed(rows: Matrix, rng: np.random.Generator) -> tuple[Frame, np.ndarray, np.ndarray]:
    """The frame of `rows`, and in it their distinct, tame points with what the frame leaves out of each."""
    tame = tame_rows(rows)
    rows = rows if tame.all() else rows[tame]
    frame = Frame.fit(rows if rows.shape[0] <= FRAME_ROWS else rows[sample_rows(rows.shape[0], FRAME_ROWS, rng)], rng)
    points = frame.project(rows)
    distinct = distinct_rows(points.round(12))
    return frame, points[distinct], frame.remainder(rows, points)[distinct]


def denoised(points: np.ndarray, seed: int) -> np.ndarray:
    """`points` (n, D) moved onto their own manifold, with every setting estimated."""
    rng = np.random.default_rng(seed)
    return Manifold.fit(*framed(points, rng), rng).denoise(points)
