"""The stages before denoising, as earlier releases saved and applied them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import Matrix, sample_rows, squares
from uncrumple._data.narrowing import in_basis
from uncrumple._data.preparation import Preparation

_COMPARED_ROWS = 400


def from_version_2(state: dict[str, Any]) -> None:
    """Bring a model's `state` to format version 3, in place."""
    context = state.get("context") or {}
    if context.get("batches"):
        context["batches"]["version"] = 2


def restored_preparation(state: dict[str, Any]) -> Preparation:
    saved = state["context"]["batches"]
    if not saved or saved.get("version") != 2:
        return Preparation.from_state(state)
    stages = Preparation.from_state(state | {"context": state["context"] | {"batches": None}})
    batches: Any = _BatchesOfVersion2(saved, saved["basis"] and PrincipalComponents.from_state(saved["basis"]))
    return replace(stages, context=replace(stages.context, batches=batches))


@dataclass(frozen=True, eq=False)
class _BatchesOfVersion2:
    """Stands in for `Batches`. All batches share one set of clusters. The numbers here are 0.2's, and must stay."""

    saved: dict[str, Any]
    basis: PrincipalComponents | None
    apart: list[str] = field(default_factory=list)

    @property
    def effects(self) -> dict[str, tuple[np.ndarray, ...]]:
        effects = zip(*(self.saved[key] for key in ("offsets", "shifts", "biases")), strict=True)
        return dict(zip(self.saved["names"], effects, strict=True))

    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> np.ndarray:
        points = in_basis(rows, self.basis) - self.saved["origin"]
        for code in np.unique(codes):
            offset, shifts, biases = self.effects[names[code]]
            points[codes == code] = self._corrected(points[codes == code] - offset, shifts, biases)
        return points + self.saved["origin"]

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.basis is None else self.basis.restore(rows / self.basis.scale)

    def including(self, name: str, rows: Matrix) -> "_BatchesOfVersion2":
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

    def state(self) -> dict[str, Any]:
        return self.saved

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
