"""The fitted manifold: what lies under the noise, how any row is moved onto it, and what was found in words."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import PrincipalComponents, Sample
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares
from uncrumple._denoise.noise_models import NOISE_MODELS, NoiseModel
from uncrumple._denoise.patches import Patches, cover
from uncrumple._denoise.probes import SMALLEST, rough_dim
from uncrumple._denoise.straightness import is_plate
from uncrumple._denoise.subspace import Subspace
from uncrumple._neighbors.index import TREE_DIMENSIONS

_REASONS = {
    "off": "the noise was given as 0",
    "few rows": "there are too few distinct rows to tell noise from structure",
    "no room": "the columns are discrete, or the data fills every dimension that it has",
    "no sheet": "the rows do not lie near a bent curve or a surface, so noise cannot be told from signal",
    "unrelated": "the columns do not vary together, so counting noise cannot be told from signal",
    "detail": "what lies off the manifold behaves as its own detail does, and not as noise",
}
_NAMES = {"isotropic": "isotropic noise", "correlated": "correlated noise", "counts": "counting noise"}

__all__ = ["NOISE_MODELS", "Manifold", "denoised"]

SURVEY_ROWS = 50_000  # of data that is too wide for a k-d tree, where the cost of neighbours grows as the square
_COUNTED_ROWS = 2000  # give the share of rows moved to about one in a hundred
_NOTICEABLE = 0.01  # of the noise: a row that goes less far has not moved


@dataclass(frozen=True)
class Findings:
    """Lengths are in the units of the principal components."""

    noise_model: str
    noise: float
    dim: int
    smoothness: float
    moved_share: float  # NaN, as the distance is, where it was not recorded
    moved_distance: float  # the median, among rows that moved
    reason: str | None = None  # why nothing moved: a key of _REASONS

    def summary(self, scale: float) -> str:
        """One or two sentences, with lengths multiplied by `scale`."""
        if self.reason:
            return f"No point moved: {_REASONS[self.reason]}."
        start = "On a variance-stabilised scale, found" if self.noise_model == "counts" else "Found"
        found = f"{start} {_NAMES[self.noise_model]} of {self.noise * scale:.3g} and intrinsic dimension {self.dim}."
        if not self.moved_share >= 0:
            return found
        share = f"{self.moved_share:.0%}" if self.moved_share >= 0.01 else "Under 1%"
        return f"{found} {share} of the points moved, typically by {self.moved_distance * scale:.3g}."


@dataclass(frozen=True, eq=False)
class Projection:
    """Drop the axes that hold only noise, and move the others onto `patches` or shrink them by `gains`."""

    subspace: Subspace
    patches: Patches | None = None
    gains: np.ndarray | None = None  # (n_signal,) in a model of counts that release 0.2 or 0.3 saved

    def project(self, points: np.ndarray, residual: np.ndarray, n_threads: int) -> np.ndarray:
        """Move (n, W) `points`, whose rows have the squared length `residual` (n,) outside them."""
        coordinates = points @ self.subspace.forward
        signal = coordinates[:, : self.subspace.n_signal]
        shift = -self.subspace.dropped(coordinates, residual)[:, None] * coordinates
        moved = self.patches.contract(signal, n_threads) if self.patches else signal
        shift[:, : self.subspace.n_signal] = (moved if self.gains is None else self.gains * moved) - signal
        return points + shift @ self.subspace.backward

    def dropped(self, points: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """(n,) share to drop of what the principal components leave out."""
        return self.subspace.dropped(points @ self.subspace.forward, residual)


@dataclass(frozen=True, eq=False)
class Manifold:
    """What lies under the noise, in the coordinates of `pca`."""

    pca: PrincipalComponents
    findings: Findings
    projection: Projection | None  # None: nothing moves
    held: np.ndarray  # the positions of the discrete columns, which keep their values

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
        rows: Matrix | None = None,
        n_threads: int = 1,
    ) -> "Manifold":
        """`noise`, in the data's units, and `dim` are estimated if None.

        `n_circles` pairs of columns are angles, which noise cannot move off their circles. Discrete columns are found
        in `rows`, the matrix that the sample was made from, or else in the components, which hold whole rows only where
        there are few columns.
        """
        pca = sample.pca
        if (dim or 0) > len(pca.centre):
            raise ValueError(f"intrinsic_dim={dim} is more than the number of columns (n_features={len(pca.centre)}).")
        if sample.points.shape[1] > TREE_DIMENSIONS:
            kept = sample_rows(len(sample.points), SURVEY_ROWS, rng)
            sample = Sample(pca, sample.points[kept], sample.residual[kept], sample.rows[kept])
        if noise_model == "auto" and (noise is not None or n_circles):
            noise_model = "isotropic"
        held = np.zeros(0, int) if noise else _discrete_columns(sample, rows)
        model = NoiseModel.fit(sample, noise_model, dim, n_circles, len(held), rng, is_vouched=bool(noise or dim))
        findings = Findings(model.name, 0.0, dim or model.dimension(rng), model.smoothness, 0.0, 0.0)
        if noise == 0:
            return cls(pca, replace(findings, reason="off"), None, held)

        given = None if noise is None else noise / pca.scale
        field = model.field(given, findings.dim)
        patches = cover(model.signal, field, rng, n_threads) if field else None
        # Axes of equal spread are also what round groups have. Only a manifold beside them shows that they are noise.
        if patches or (model.subspace.noise and (noise or dim or model.smoothness or is_plate(model.signal))):
            found = replace(findings, noise=given or model.level(field))
            manifold = cls(pca, found, Projection(model.subspace, patches), held)._measured(sample, rng)
            if manifold.findings.moved_share:
                return manifold
        if model.subspace.noise and not dim:  # the other axes stay, so they count
            findings = replace(findings, dim=rough_dim(sample.points, rng))
        return cls(pca, replace(findings, noise=given or 0.0, reason=model.reason()), None, held)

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

    @property
    def found_no_noise(self) -> bool:
        """Whether noise was looked for, and nothing is moved."""
        return self.findings.reason not in (None, "off")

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

    def project(self, points: np.ndarray, residual: np.ndarray, n_threads: int = 1) -> np.ndarray:
        """Move (n, W) coordinates onto the manifold, each on its own."""
        if not self.projection:
            return points.copy()
        moved = self.projection.project(points, residual, n_threads)
        return moved - (moved - points) @ self.pca.axes[self.held].T @ self.pca.axes[self.held]

    def denoise(self, rows: Matrix, n_threads: int = 1) -> np.ndarray:
        """Move (n, D) rows onto the manifold, in their own space."""
        if not self.projection:
            return dense(rows).copy()
        points = self.pca.project(rows)
        residual = self.pca.residual(rows, points)
        rows = dense(rows)
        shifts = self.projection.project(points, residual, n_threads) - points
        result = rows + shifts @ (self.pca.scale * self.pca.axes.T)
        if residual.any():
            result -= self.projection.dropped(points, residual)[:, None] * (rows - self.pca.restore(points))
        result[:, self.held] = rows[:, self.held]
        return result

    def _measured(self, sample: Sample, rng: np.random.Generator) -> "Manifold":
        """The same, with findings that say what share of the sample moves, and how far."""
        rows = sample_rows(len(sample.points), _COUNTED_ROWS, rng)
        points = sample.points[rows]
        residual = sample.residual[rows]
        dropped = self.projection.dropped(points, residual) if self.projection else 0
        distances = np.sqrt(squares(self.project(points, residual) - points) + dropped**2 * residual)
        moved = distances[distances > _NOTICEABLE * self.noise]
        typical = float(np.median(moved)) if len(moved) else 0.0
        return replace(
            self, findings=replace(self.findings, moved_share=len(moved) / len(rows), moved_distance=typical)
        )


def denoised(points: np.ndarray, seed: int) -> np.ndarray:
    """`points` (n, D) moved onto their own manifold, with every setting estimated."""
    rng = np.random.default_rng(seed)
    return Manifold.fit(Sample.of(points, rng), rng, rows=points).denoise(points)


def _discrete_columns(sample: Sample, rows: Matrix | None) -> np.ndarray:
    """Columns whose values tie so often that even the smallest neighbourhood would hold a tie with its centre.

    Noise would have parted those values. Constants, yes/no answers, ratings and columns of mostly zeros are among them.
    """
    count = SMALLEST**2
    if rows is None:
        values = sample.pca.restore(sample.points[sample_rows(len(sample.points), count)])
    else:
        values = rows[sample_rows(rows.shape[0], count)]
        values = values[distinct_rows(sample.pca.project(values).round(12))]
    n = values.shape[0]
    is_discrete = 2 * (values != 0).sum(axis=0) < n  # which spares making sparse columns dense
    ordered = np.sort(dense(values[:, np.flatnonzero(~is_discrete)]), axis=0)
    is_new = np.diff(ordered, axis=0, prepend=-np.inf) > 1e-12 * sample.pca.scale
    ranks = np.arange(n)[:, None]
    n_ties = (ranks - np.maximum.accumulate(ranks * is_new)).sum(0)
    is_discrete[~is_discrete] = SMALLEST * n_ties > n * (n - 1) / 2
    return np.flatnonzero(is_discrete)
