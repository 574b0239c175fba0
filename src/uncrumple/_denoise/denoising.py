"""The fitted manifold: what lies under the noise, and how any row is moved onto it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares
from uncrumple._arrays.sample import Sample
from uncrumple._denoise.cover import cover
from uncrumple._denoise.findings import Findings
from uncrumple._denoise.noise_models import NOISE_MODELS, NoiseModel
from uncrumple._denoise.projection import Projection
from uncrumple._graph.neighbors import TREE_DIMENSIONS

__all__ = ["NOISE_MODELS", "Manifold", "denoised"]

SURVEY_ROWS = 50_000  # of data that is too wide for a k-d tree, where the cost of neighbours grows as the square
_COUNTED_ROWS = 2000  # give the share of rows moved to about one in a hundred
_NOTICEABLE = 0.01  # of the noise: a row that goes less far has not moved


@dataclass(frozen=True, eq=False)
class Manifold:
    """What lies under the noise, in the coordinates of `pca`."""

    pca: PrincipalComponents
    findings: Findings
    projection: Projection | None  # None: nothing moves

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rng: np.random.Generator,
        *,
        noise: float | None = None,
        dim: int | None = None,
        noise_model: str = "auto",
        n_circles: int = 0,
        n_threads: int = 1,
    ) -> "Manifold":
        """`noise`, in the data's units, and `dim` are estimated if None.

        Counts have been through `CountScale`. `n_circles` pairs of columns are angles, which noise cannot move off
        their circles.
        """
        pca = sample.pca
        if (dim or 0) > len(pca.centre):
            raise ValueError(f"intrinsic_dim={dim} is more than the number of columns (n_features={len(pca.centre)}).")
        if sample.points.shape[1] > TREE_DIMENSIONS:
            kept = sample_rows(len(sample.points), SURVEY_ROWS, rng)
            sample = Sample(pca, sample.points[kept], sample.remainder[kept], sample.rows[kept])
        if noise_model == "auto" and (noise is not None or n_circles):
            noise_model = "isotropic"
        model = NoiseModel.fit(sample, noise_model, dim, n_circles, rng)
        dim = dim or model.dimension(rng)
        findings = Findings(model.name, 0.0, dim, model.probes.smoothness if model.probes else 0.0, 0.0, 0.0)
        if noise == 0:
            return cls(pca, replace(findings, reason="off"), None)

        given = None if noise is None else noise / pca.scale
        field = model.field(given, dim)
        patches = cover(model.signal, field, rng, n_threads) if field else None
        gains = None
        if model.name == "counts" and not patches:
            gains = np.maximum(1 - model.subspace.noise**2 / ((model.signal**2).mean(0) + 1e-300), 0)
        if patches or model.subspace.noise:
            projection = Projection(model.subspace, patches, gains)
            moved = _with_motion(replace(findings, noise=given or model.level(field)), projection, sample, rng)
            if moved.moved_share:
                return cls(pca, moved, projection)
        return cls(pca, replace(findings, noise=given or 0.0, reason=model.reason()), None)

    @property
    def dim(self) -> int:
        return self.findings.dim

    @property
    def noise(self) -> float:
        """The typical standard deviation on a column, in the units of `pca`; 0 where none was found."""
        return self.findings.noise

    @property
    def smoothness(self) -> float:
        """From 0 to 1: the evidence that the rows lie on a manifold of few dimensions."""
        return self.findings.smoothness

    def fitted_attributes(self) -> dict[str, Any]:
        """What an estimator sets on itself after a fit and after loading."""
        return {
            "noise_": self.noise * self.pca.scale,
            "intrinsic_dim_": self.dim,
            "noise_model_": self.findings.noise_model,
            "smoothness_": self.smoothness,
            "moved_share_": self.findings.moved_share,
            "moved_distance_": self.findings.moved_distance * self.pca.scale,
            "denoising_summary_": self.findings.summary(self.pca.scale),
        }

    def project(self, points: np.ndarray, remainder: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Move (n, W) coordinates onto the manifold, each on its own."""
        return self.projection.project(points, remainder, n_threads) if self.projection else points.copy()

    def denoise(self, rows: Matrix, n_threads: int = 1) -> np.ndarray:
        """Move (n, D) rows onto the manifold, in their own space."""
        if not self.projection:
            return dense(rows).copy()
        points = self.pca.project(rows)
        remainder = self.pca.remainder(rows, points)
        rows = dense(rows)
        result = rows + (self.project(points, remainder, n_threads) - points) @ (self.pca.scale * self.pca.axes.T)
        if remainder.any():
            result -= self.projection.dropped(points, remainder)[:, None] * (rows - self.pca.restore(points))
        return result

    def state(self) -> dict[str, Any]:
        return {
            "pca": self.pca.state(),
            "findings": self.findings.state(),
            "projection": self.projection and self.projection.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Manifold":
        projection = state["projection"] and Projection.from_state(state["projection"])
        return cls(PrincipalComponents.from_state(state["pca"]), Findings.from_state(state["findings"]), projection)


def denoised(points: np.ndarray, seed: int) -> np.ndarray:
    """`points` (n, D) moved onto their own manifold, with every setting estimated."""
    rng = np.random.default_rng(seed)
    return Manifold.fit(Sample.of(points, rng), rng).denoise(points)


def _with_motion(findings: Findings, projection: Projection, sample: Sample, rng: np.random.Generator) -> Findings:
    """`findings` with the share of the sample that moves, and how far."""
    rows = sample_rows(len(sample.points), _COUNTED_ROWS, rng)
    points = sample.points[rows]
    remainder = sample.remainder[rows]
    inside = squares(projection.project(points, remainder, 1) - points)
    distances = np.sqrt(inside + projection.dropped(points, remainder) ** 2 * remainder)
    moved = distances[distances > _NOTICEABLE * findings.noise]
    typical = float(np.median(moved)) if len(moved) else 0.0
    return replace(findings, moved_share=len(moved) / len(rows), moved_distance=typical)
