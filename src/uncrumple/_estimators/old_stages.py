"""Two stages as earlier releases applied them. Only saved models have them, and their results must never change."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from uncrumple._arrays.pca import PrincipalComponents, in_basis
from uncrumple._arrays.rows import Matrix, blocks, in_threads, sample_rows, squares
from uncrumple._data.stage import BatchStage
from uncrumple._neighbors.exact import ExactIndex

_BLENDED = 7
_GENTLE_SHARE = 0.5  # of the way to the patches, where no one dimension stood out

_COMPARED_ROWS = 400


@dataclass(frozen=True, eq=False)
class Version1Projection:
    """Stands in for `Projection`. `saved` is the manifold's state, as format version 1 wrote it."""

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


@dataclass(frozen=True, eq=False)
class Version2Batches(BatchStage):
    """Stands in for `Batches`. All batches share one set of clusters. The numbers here are 0.2's, and must stay."""

    saved: dict[str, Any]
    basis: PrincipalComponents | None
    apart: list[str] = field(default_factory=list)

    @property
    def effects(self) -> dict[str, tuple[np.ndarray, ...]]:
        effects = zip(*(self.saved[key] for key in ("offsets", "shifts", "biases")), strict=True)
        return dict(zip(self.saved["names"], effects, strict=True))

    @property
    def names(self) -> list[str]:
        return list(self.saved["names"])

    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> np.ndarray:
        points = in_basis(rows, self.basis) - self.saved["origin"]
        for code in np.unique(codes):
            offset, shifts, biases = self.effects[names[code]]
            points[codes == code] = self._corrected(points[codes == code] - offset, shifts, biases)
        return points + self.saved["origin"]

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.basis is None else self.basis.restore(rows / self.basis.scale)

    def including(self, name: str, rows: Matrix) -> "Version2Batches":
        saved, centres = self.saved, self.saved["centres"]
        rng = np.random.default_rng(0)
        drawn = rng.choice(centres, _COMPARED_ROWS, p=saved["shares"])
        stand_ins = drawn + rng.normal(size=drawn.shape) @ saved["scatter"]
        points = in_basis(rows, self.basis) - saved["origin"]
        offset = _common_shift(points[sample_rows(len(points), _COMPARED_ROWS)], stand_ins)
        is_familiar = cdist(points - offset, centres, "sqeuclidean").min(axis=1) <= saved["foreign"]
        familiar = points[is_familiar] - offset
        shifts, biases = np.zeros_like(centres), np.zeros(len(centres))
        for _ in range(8):
            memberships = self._memberships(self._corrected(familiar, shifts, biases), biases)
            counts = memberships.sum(axis=0)
            excess = memberships.T @ familiar - counts[:, None] * centres
            shifts = excess / (counts + 1 + 0.05 * len(points) * saved["shares"])[:, None]
        added = {"offsets": offset, "shifts": shifts, "biases": biases}
        saved = saved | {key: np.concatenate([saved[key], [value]]) for key, value in added.items()}
        apart = self.apart + [name] * bool(is_familiar.mean() < 0.25)
        return replace(self, saved=saved | {"names": [*saved["names"], name]}, apart=apart)

    def _memberships(self, points: np.ndarray, biases: np.ndarray) -> np.ndarray:
        centres = self.saved["centres"]
        return softmax(biases - (squares(centres) - 2 * points @ centres.T) / self.saved["temperature"], axis=1)

    def _corrected(self, points: np.ndarray, shifts: np.ndarray, biases: np.ndarray) -> np.ndarray:
        once = points - self._memberships(points, biases) @ shifts
        return points - self._memberships(once, biases) @ shifts


def _common_shift(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The mean difference between mutual nearest neighbours, if it is short or the shapes then agree."""
    radius = np.sqrt(reference.var(axis=0).sum())
    centre = reference.mean(axis=0)
    starts = np.zeros(points.shape[1]), points.mean(axis=0) - centre
    shift = min((_settled(points, reference, start, radius) for start in starts), key=lambda found: found[1])[0]
    if np.linalg.norm(shift) <= 0.9 * radius:
        return shift
    mixtures = np.random.default_rng(0).normal(size=(len(reference),) * 2) / np.sqrt(len(reference))
    gaussian = (centre + mixtures @ (reference - centre))[: len(points)]
    ours, shapeless = (cdist(reference, rows, "sqeuclidean").min(axis=1) for rows in (points - shift, gaussian))
    covered = np.mean(ours <= np.partition(cdist(reference, reference, "sqeuclidean"), 15, axis=1)[:, 15])
    return shift if covered >= 0.6 and np.median(ours / np.maximum(shapeless, 1e-300)) <= 0.9 else np.zeros_like(shift)


def _settled(points: np.ndarray, reference: np.ndarray, shift: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    rank = min(15, (len(points) + 2) // 4)
    for _ in range(30):
        gaps = cdist(points - shift, reference)
        near_to_point = gaps <= np.partition(gaps, rank, axis=1)[:, rank, None]
        near_to_reference = gaps <= np.partition(gaps, rank, axis=0)[rank]
        ours, theirs = np.nonzero(near_to_point & near_to_reference)
        step = (points[ours] - reference[theirs]).mean(axis=0) - shift
        shift = shift + step
        if np.linalg.norm(step) <= 0.005 * radius:
            break
    return shift, gaps.min(axis=0).mean() + gaps.min(axis=1).mean()
