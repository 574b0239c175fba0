"""The fitted manifold, and the rule that moves any point onto it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._manifold.patches import Patches
from uncrumple._manifold.survey import Survey, signal_axes, survey

NOISE_MODELS = ("auto", "isotropic", "correlated", "counts")
SURVEY_ROWS = 100_000
_ROUNDS = 5
_WIDENING = 1.4  # weights taper, so a patch takes more points than the survey's flat fits
_OVERLAP = 8  # patches over each point
_GENTLE_SHARE, _GENTLE_OVERLAP, _GENTLE_DIM = 0.5, 2, 12


@dataclass(frozen=True, eq=False)
class Manifold:
    """What lies under the noise, in the coordinates of `pca`."""

    pca: PrincipalComponents
    dim: int
    noise: float  # in the pca's units
    signal_width: int | None = None  # where set, everything past so many leading axes is noise
    patches: Patches | None = None
    is_smooth: bool = False  # False: no one dimension stood out, so points move gently

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rng: np.random.Generator,
        *,
        noise: float | None = None,
        dim: int | None = None,
        noise_model: str = "auto",
        n_threads: int = 1,
    ) -> "Manifold":
        """`noise`, in the data's units, and `dim` are estimated if None."""
        pca, points, remainder = sample.pca, sample.points, sample.remainder
        if (dim or 0) > len(pca.centre):
            raise ValueError(f"intrinsic_dim={dim} is more than the number of columns (n_features={len(pca.centre)}).")
        level = None if noise is None else noise / pca.scale
        signal, width = signal_axes(points, remainder, len(pca.centre)), None
        if signal and (dim or 0) <= signal[0]:
            points = points[:, : signal[0]]
            if signal[1]:
                width, level = signal[0], level or signal[1]
        probed = points[sample_rows(len(points), SURVEY_ROWS, rng)]
        found = survey(probed, rng, dim, level, insist=bool(dim or noise))
        if noise == 0:
            return cls(pca, found.dim, 0.0, is_smooth=found.is_manifold)
        if width and not found.is_manifold:
            return cls(pca, dim or width, found.noise, width)
        if not found.n_neighbors:
            return cls(pca, found.dim, found.noise, width, is_smooth=found.is_manifold)
        k = min(int(_WIDENING * found.n_neighbors * len(points) / len(probed)), len(points))
        patches, level = _fit_patches(np.ascontiguousarray(points), found, k, level is None, rng, n_threads)
        return cls(pca, found.dim, level, width, patches, found.is_manifold)

    @property
    def smoothness(self) -> float:
        """From 0 to 1: the evidence that the rows lie on a manifold of few dimensions."""
        return float(self.is_smooth)

    def fitted_attributes(self) -> dict[str, Any]:
        """What an estimator sets on itself after a fit and after loading."""
        noise = self.noise * self.pca.scale
        return {
            "noise_": noise,
            "intrinsic_dim_": self.dim,
            "noise_model_": "isotropic",
            "smoothness_": self.smoothness,
            "denoising_summary_": f"Isotropic noise of {noise:.3g}, intrinsic dimension {self.dim}.",
        }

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
        points = self.pca.project(rows)
        remainder, rows = self.pca.remainder(rows, points), dense(rows)
        result = rows + (self.project(points, remainder, n_threads) - points) @ (self.pca.scale * self.pca.axes.T)
        if self.signal_width and remainder.any():
            result -= self._dropped(points, remainder)[:, None] * (rows - self.pca.restore(points))
        return result

    def state(self) -> dict[str, Any]:
        return {
            "frame": self.pca.state(),
            "dim": self.dim,
            "noise": self.noise,
            "signal_width": self.signal_width,
            "patches": self.patches and asdict(self.patches),
            "is_smooth": self.is_smooth,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Manifold":
        pca, patches = PrincipalComponents.from_state(state["frame"]), state["patches"] and Patches(**state["patches"])
        return cls(pca, state["dim"], state["noise"], state["signal_width"], patches, state["is_smooth"])

    def _dropped(self, points: np.ndarray, remainder: np.ndarray) -> np.ndarray:
        """(n,) share of each row's trailing axes to drop: all of it, unless it is too long to be noise."""
        length = np.sqrt(squares(points[:, self.signal_width :]) + remainder) / self.noise
        return np.clip((1.5 * np.sqrt(len(self.pca.centre) - (self.signal_width or 0)) + 6 - length) / 2, 0, 1)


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


def denoised(points: np.ndarray, seed: int) -> np.ndarray:
    """`points` (n, D) moved onto their own manifold, with every setting estimated."""
    rng = np.random.default_rng(seed)
    return Manifold.fit(Sample.of(points, rng), rng).denoise(points)
