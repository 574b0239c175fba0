"""Batch effects as a stage: one shift for each batch, and a finer one for each soft cluster of its rows.

The clusters and their shifts follow Harmony (Korsunsky et al. 2019). As in Symphony (Kang et al. 2021), the clusters
are kept, so that a later batch is aligned to them without a refit. Unlike either, distances are Euclidean, and the
shift of the whole batch comes first. That lets the clusters be tight, so that they do not reach across types.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from uncrumple._arrays.pca import PrincipalComponents, inliers
from uncrumple._arrays.rows import Matrix, distinct_rows, sample_rows, squares
from uncrumple._graph.kmeans import cell_centres
from uncrumple._prepare.groups import rows_by_group, stratified_rows
from uncrumple._prepare.narrowing import in_basis, narrowing_basis
from uncrumple._prepare.overlap import COMPARED_ROWS, common_shift

_FITTED_ROWS = 16_000
_LEAST_FITTED_ROWS = 1000  # of each batch that has as many: ten for each cluster
_MAX_CLUSTERS = 100  # Harmony's default
_ROWS_PER_CLUSTER = 30  # Harmony's default
_DIVERSITY = 2.0  # Harmony's theta
# Of the mean squared radius. At Harmony's 0.1, a type that one batch alone has was pulled onto its neighbours.
_TEMPERATURE = 0.025
_RIDGE_SHARE = 0.05  # of the rows that a batch would have in a cluster if mixed; far fewer are strays, and move little
_ROUNDS = 8
_BALANCING_STEPS = 4
_ASSIGNING_STEPS = 2
_FOREIGN = 1.5  # times the squared distance from a centre that 99% of the reference stays within


@dataclass(frozen=True, eq=False)
class Clusters:
    """Soft clusters of the corrected rows, which all batches share."""

    centres: np.ndarray  # (K, W)
    temperature: float

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """(n, K) squared distances, less each point's own squared length."""
        return squares(self.centres) - 2 * points @ self.centres.T

    def memberships(self, points: np.ndarray, biases: np.ndarray | float = 0.0) -> np.ndarray:
        return softmax(biases - self.gaps(points) / self.temperature, axis=1)


@dataclass(frozen=True, eq=False)
class Effect:
    """What one batch adds to its rows."""

    offset: np.ndarray  # (W,)
    shifts: np.ndarray  # (K, W) in each cluster, on top of the offset
    biases: np.ndarray  # (K,) towards the clusters that are short of this batch

    def removed(self, points: np.ndarray, clusters: Clusters) -> np.ndarray:
        points = corrected = points - self.offset
        for _ in range(_ASSIGNING_STEPS):  # a row's clusters are those of its corrected place
            corrected = points - clusters.memberships(corrected, self.biases) @ self.shifts
        return corrected


@dataclass(frozen=True, eq=False)
class Batches:
    """Turns (n, D) rows into dense corrected rows: (n, D), or their 64 principal components if they are wider."""

    basis: PrincipalComponents | None
    origin: np.ndarray  # (W,) of the clusters' coordinates
    clusters: Clusters
    effects: dict[str, Effect]
    # What a new batch is compared with, in place of the reference's own rows.
    shares: np.ndarray  # (K,) of the rows
    scatter: np.ndarray  # (W, W) a square root of the covariance within clusters
    foreign: float  # squared distance from every centre past which a row is of a type that the reference lacks

    @classmethod
    def fit(cls, rows: Matrix, codes: np.ndarray, names: list[str], rng: np.random.Generator) -> "Batches":
        """`codes` (n,) gives each row's batch as a position in `names`."""
        usable = _inliers_by_group(rows, codes)
        rows = rows[usable]
        basis = narrowing_basis(rows)
        points = in_basis(rows, basis)
        origin = points.mean(axis=0)
        parts = [points[own] - origin for own in rows_by_group(codes[usable])]
        offsets = _offsets(parts, rng)
        clusters, shifts, biases = _harmonize([part - offset for part, offset in zip(parts, offsets, strict=True)], rng)
        effects = list(map(Effect, offsets, shifts, biases))
        corrected = np.vstack([effect.removed(part, clusters) for effect, part in zip(effects, parts, strict=True)])
        return cls(basis, origin, clusters, dict(zip(names, effects, strict=True)), *_summary(corrected, clusters))

    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> np.ndarray:
        points = in_basis(rows, self.basis) - self.origin
        for code in np.unique(codes):
            points[codes == code] = self.effects[names[code]].removed(points[codes == code], self.clusters)
        return points + self.origin

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Back to the D columns. No batch's effect is put back."""
        return rows if self.basis is None else self.basis.restore(rows / self.basis.scale)

    def including(self, name: str, rows: Matrix) -> tuple["Batches", float]:
        """A copy that also corrects the new batch `rows`, and the share of them that are like the reference's."""
        points = in_basis(rows, self.basis) - self.origin
        offset = common_shift(points[sample_rows(len(points), COMPARED_ROWS)], self._stand_ins())
        centres = self.clusters.centres
        effect = Effect(offset, np.zeros_like(centres), np.zeros(len(centres)))
        ridges = 1 + _RIDGE_SHARE * len(points) * self.shares
        # Judged once: a foreign type that was let in would draw itself nearer with every round.
        familiar = self.clusters.gaps(points - offset).min(axis=1) + squares(points - offset) <= self.foreign
        for _ in range(_ROUNDS):
            memberships = self.clusters.memberships(effect.removed(points[familiar], self.clusters))
            counts = memberships.sum(axis=0)
            excess = memberships.T @ (points[familiar] - offset) - counts[:, None] * centres
            effect = replace(effect, shifts=excess / (counts + ridges)[:, None])
        return replace(self, effects=self.effects | {name: effect}), float(familiar.mean())

    def state(self) -> dict[str, Any]:
        effects = self.effects.values()
        return {
            "basis": self.basis and self.basis.state(),
            "origin": self.origin,
            "centres": self.clusters.centres,
            "temperature": self.clusters.temperature,
            "names": list(self.effects),
            "offsets": np.stack([effect.offset for effect in effects]),
            "shifts": np.stack([effect.shifts for effect in effects]),
            "biases": np.stack([effect.biases for effect in effects]),
            "shares": self.shares,
            "scatter": self.scatter,
            "foreign": self.foreign,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Batches":
        effects = map(Effect, state["offsets"], state["shifts"], state["biases"])
        return cls(
            state["basis"] and PrincipalComponents.from_state(state["basis"]),
            state["origin"],
            Clusters(state["centres"], state["temperature"]),
            dict(zip(state["names"], effects, strict=True)),
            state["shares"],
            state["scatter"],
            state["foreign"],
        )

    def _stand_ins(self) -> np.ndarray:
        """Rows drawn from the clusters, the same at each call."""
        rng = np.random.default_rng(0)
        centres = rng.choice(self.clusters.centres, COMPARED_ROWS, p=self.shares)
        return centres + rng.normal(size=centres.shape) @ self.scatter


def rows_to_fit(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rising row numbers to give `Batches.fit`."""
    return stratified_rows(codes, _FITTED_ROWS, _LEAST_FITTED_ROWS, rng)


def _inliers_by_group(rows: Matrix, codes: np.ndarray) -> np.ndarray:
    return np.sort(np.concatenate([own[inliers(rows[own])] for own in rows_by_group(codes)]))


def _offsets(parts: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """(B, W) shifts that join the batches one by one, starting from the one likely to hold the most types."""
    samples = [part[sample_rows(len(part), COMPARED_ROWS, rng)] for part in parts]
    first, *later = np.argsort([-squares(sample - sample.mean(axis=0)).sum() for sample in samples], kind="stable")
    offsets = np.zeros((len(parts), parts[0].shape[1]))
    joined = samples[first]
    for code in later:
        offsets[code] = common_shift(samples[code], joined[sample_rows(len(joined), COMPARED_ROWS, rng)])
        joined = np.vstack([joined, samples[code] - offsets[code]])
    return offsets


def _harmonize(parts: list[np.ndarray], rng: np.random.Generator) -> tuple[Clusters, np.ndarray, np.ndarray]:
    """Alternate clustering and correction. Returns the clusters, the shifts (B, K, W) and the biases (B, K)."""
    points = np.vstack(parts)
    distinct = points[distinct_rows(points)]
    count = int(np.clip(len(distinct) // _ROWS_PER_CLUSTER, 1, _MAX_CLUSTERS))
    centres = cell_centres(distinct, count, rng)
    clusters = Clusters(centres, _TEMPERATURE * float(points.var(axis=0).sum()) or 1.0)
    batch_shares = np.array([[len(part) / len(points)] for part in parts])
    biases = np.zeros((len(parts), count))
    corrected = parts
    for _ in range(_ROUNDS):
        memberships, biases = _balanced([clusters.memberships(part) for part in corrected], biases, batch_shares)
        counts = np.array([own.sum(axis=0) for own in memberships])
        sums = np.array([own.T @ part for own, part in zip(memberships, parts, strict=True)])
        # The ridge regression of each cluster's rows on their batches, with a free intercept, in closed form.
        shrinking = 1 / (counts + 1 + _RIDGE_SHARE * batch_shares * counts.sum(axis=0))
        intercepts = _ratio(np.einsum("bk,bkw->kw", shrinking, sums), (shrinking * counts).sum(axis=0))
        shifts = shrinking[..., None] * (sums - counts[..., None] * intercepts)
        corrected = [part - own @ shift for part, own, shift in zip(parts, memberships, shifts, strict=True)]
        totals = np.sum([own.T @ part for own, part in zip(memberships, corrected, strict=True)], axis=0)
        clusters = replace(clusters, centres=_ratio(totals, counts.sum(axis=0)))
    return clusters, shifts, biases


def _balanced(
    plain: list[np.ndarray], biases: np.ndarray, batch_shares: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Memberships under Harmony's penalty on clusters that one batch dominates, and that penalty as biases."""
    for _ in range(_BALANCING_STEPS):
        factors = np.exp(biases)
        observed = factors * np.array([1 / (own @ factor) @ own for own, factor in zip(plain, factors, strict=True)])
        wanted = _DIVERSITY * np.log((batch_shares * observed.sum(axis=0) + 1) / (observed + 1))
        biases = biases + (wanted - biases) / (1 + _DIVERSITY)  # a full step would overshoot by that factor
    pairs = zip(plain, np.exp(biases), strict=True)
    return [own * factor / (own @ factor)[:, None] for own, factor in pairs], biases


def _ratio(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return sums / np.maximum(counts, np.finfo(float).tiny)[:, None]


def _summary(corrected: np.ndarray, clusters: Clusters) -> tuple[np.ndarray, np.ndarray, float]:
    """The `shares`, `scatter` and `foreign` of `Batches`."""
    nearest = clusters.gaps(corrected).argmin(axis=1)
    residuals = corrected - clusters.centres[nearest]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    shares = np.bincount(nearest, minlength=len(clusters.centres)) / len(nearest)
    scatter = np.ascontiguousarray((axes * np.sqrt(np.maximum(variances, 0))).T)
    return shares, scatter, _FOREIGN * float(np.quantile(squares(residuals), 0.99))
