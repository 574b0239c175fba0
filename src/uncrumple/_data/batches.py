"""Batch effects as a stage. Each batch is aligned to the rows before it, whether in the fit or later.

A batch has one shift for all its rows and a finer one in each soft cluster, and each is zero unless it exceeds chance.
The shifts in clusters follow Harmony (Korsunsky et al. 2019), but these clusters are not made to mix the batches, so
a type that one side lacks keeps clusters of its own and gives no evidence of a shift.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import MAX_AXES, PrincipalComponents, in_basis, inliers, narrowing_basis
from uncrumple._arrays.products import times
from uncrumple._arrays.rows import Matrix, dense, sample_rows, squares, with_values
from uncrumple._data.grouping import rows_by_group, stratified_rows
from uncrumple._data.pairing import ROUNDS, SURE_SLACK, cloud_like, common_shift, gaps, rests_on_one_pairing
from uncrumple._data.stage import BatchStage
from uncrumple._neighbors.kmeans import cell_centres

_ALIGNED_ROWS = 2000  # of a batch, and of the reference that it is aligned to
_ROWS_PER_CLUSTER = 30  # Harmony's default
_MAX_CLUSTERS = 64
_FALSE_ALARMS = 1e-4  # that a batch with no effect is given one. The fitted law's tail is thin, so nearer 1 in 1,000
_FLIPS = 24  # give the spread of chance to within 15%
_COOLING = 6  # of the rounds, over which the clusters narrow
_FAR = 100  # an exponent stops here, since numbers near the least are slow
_NEGLIGIBLE = 1e-7  # of a cluster's mean. Most rows have less of a share in most clusters


@dataclass(frozen=True, eq=False)
class Effect:
    """What one batch adds to its rows."""

    offset: np.ndarray  # (W,)
    centres: np.ndarray  # (K, W) of soft clusters of the corrected rows
    shifts: np.ndarray  # (K, W) in each cluster, on top of the offset
    temperature: float = 1.0
    is_doubtful: bool = False  # it rests on one pairing of groups

    @classmethod
    def whole(cls, offset: np.ndarray) -> "Effect":
        return cls(offset, np.zeros((1, len(offset))), np.zeros((1, len(offset))))

    @property
    def length(self) -> float:
        return float(np.sqrt(squares(self.offset + self.shifts).mean()))

    def memberships(self, points: np.ndarray) -> np.ndarray:
        powers = points @ (2 / self.temperature * self.centres.T) - squares(self.centres) / self.temperature
        powers -= powers.max(axis=1, keepdims=True)
        shares = np.exp(powers.clip(-_FAR, 0, out=powers), out=powers)
        return shares / shares.sum(axis=1, keepdims=True)

    def removed(self, points: np.ndarray) -> np.ndarray:
        points = corrected = points - self.offset
        for _ in range(3 * self.shifts.any()):  # a row's clusters are those of its corrected place
            corrected = points - self.memberships(corrected) @ self.shifts
        return corrected


@dataclass(frozen=True, eq=False)
class Batches(BatchStage):
    """Turns (n, D) rows into dense corrected rows: (n, D), or their principal components if they are too wide."""

    basis: PrincipalComponents | None
    origin: np.ndarray  # (W,) of the effects' coordinates
    reference: np.ndarray  # (m, W) random rows like the corrected ones, so that a model need hold no training row
    effects: dict[str, Effect]
    apart: list[str]
    keeps_columns: bool  # as the fit moved no batch
    by_type: bool  # False if no fitted effect differs by type. In a new batch, that is then likelier a mix of types
    slack: float = 0.0  # the share of a batch's shift by which that of one type is expected to differ from it

    @classmethod
    def fit(
        cls,
        rows: Matrix,
        codes: np.ndarray,
        names: list[str],
        rng: np.random.Generator,
        n_axes: int = MAX_AXES,
        slack: float = 0.0,
    ) -> "Batches":
        """`codes` (n,) gives each row's batch as a position in `names`."""
        members = [own[inliers(rows[own])] for own in rows_by_group(codes)]
        basis = narrowing_basis(rows[np.concatenate(members)], n_axes)
        parts = {name: in_basis(rows[own], basis) for name, own in zip(names, members, strict=True)}
        origin = np.vstack(list(parts.values())).mean(axis=0)
        # The batch that is likely to hold the most types comes first, and stays where it is.
        first, *queue = sorted(names, key=lambda name: -parts[name].var(axis=0).sum() * np.sqrt(len(parts[name])))
        effects = {first: Effect.whole(np.zeros_like(origin))}
        pools, apart = [parts[first] - origin, origin[None][:0]], []  # the joined rows, and those left apart
        for turn, name in enumerate(queue, 1):
            is_last_turn = turn >= len(names) or name == queue[-1]
            samples = (pool[sample_rows(len(pool), _ALIGNED_ROWS, rng)] for pool in pools[: 1 + is_last_turn])
            found = (_effect(parts[name] - origin, sample, slack) for sample in samples if len(sample))
            at, effect = next(((at, effect) for at, effect in enumerate(found) if effect), (1, effects[first]))
            if at and not is_last_turn:
                queue.append(name)  # a later batch may hold its types
                continue
            apart += [name] * (effect is effects[first])
            effects[name], pools[at] = effect, np.vstack([pools[at], effect.removed(parts[name] - origin)])
        joined = np.vstack(pools)[sample_rows(sum(map(len, pools)), _ALIGNED_ROWS, rng)]
        cells = rows_by_group(gaps(joined, _centres(joined)).argmin(axis=1))
        reference = np.vstack([cloud_like(joined[cell]) for cell in cells if len(cell) > 1])
        by_type = len(names) == 1 or any(effect.shifts.any() for effect in effects.values())
        unmoved = not any(effect.offset.any() for effect in effects.values())
        return cls(basis, origin, reference, {name: effects[name] for name in names}, apart, unmoved, by_type, slack)

    @property
    def names(self) -> list[str]:
        return list(self.effects)

    @property
    def moves(self) -> dict[str, float]:
        radius = float(np.sqrt(self.reference.var(axis=0).sum())) or 1.0
        return {name: effect.length / radius for name, effect in self.effects.items()}

    @property
    def doubtful(self) -> list[str]:
        return [name for name, effect in self.effects.items() if effect.is_doubtful]

    def __call__(self, rows: Matrix, codes: np.ndarray, names: list[str]) -> Matrix:
        if self.keeps_columns and not any(effect.offset.any() for effect in self.effects.values()):
            return rows
        points = in_basis(rows, self.basis) - self.origin
        corrected = np.empty_like(points)
        for code in np.unique(codes):
            corrected[codes == code] = self.effects[names[code]].removed(points[codes == code])
        if self.keeps_columns and self.basis:
            return dense(rows) + (corrected - points) @ self.basis.axes.T
        return corrected + self.origin

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Back to the D columns. No batch's effect is put back."""
        return rows if self.basis is None or self.keeps_columns else self.basis.restore(rows / self.basis.scale)

    def including(self, name: str, rows: Matrix) -> "Batches":
        rows = rows[sample_rows(rows.shape[0], _ALIGNED_ROWS)]
        effect = _effect(
            in_basis(rows[inliers(rows)], self.basis) - self.origin, self.reference, self.slack, self.by_type
        )
        effects = self.effects | {name: effect or Effect.whole(np.zeros_like(self.origin))}
        return replace(self, effects=effects, apart=self.apart + [name] * (effect is None))


def rows_to_fit(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rising row numbers to give `Batches.fit`. Of many batches, each gives fewer."""
    return stratified_rows(codes, 0, int(_ALIGNED_ROWS * min(1, np.sqrt(10 / (codes.max() + 1)))), rng)


def _centres(points: np.ndarray) -> np.ndarray:
    points = points[distinct_rows(points)]
    return cell_centres(points, min(_MAX_CLUSTERS, 1 + len(points) // _ROWS_PER_CLUSTER), np.random.default_rng(0))


def _effect(points: np.ndarray, reference: np.ndarray, slack: float = 0.0, by_type: bool = True) -> Effect | None:
    """What a batch's `points` have beyond the `reference`, or None if that cannot be told from a real difference."""
    start = common_shift(points, reference, slack)
    if start is None:
        return None
    effect = _refined(start, points, reference, slack, by_type)
    if not effect.length:
        return effect
    return replace(effect, is_doubtful=rests_on_one_pairing(points, effect.removed(points), reference))


def _refined(start: np.ndarray, points: np.ndarray, reference: np.ndarray, slack: float, by_type: bool) -> Effect:
    points, reference = (side[distinct_rows(side)] for side in (points, reference))  # copies are no further evidence
    pooled = np.vstack([points - start, reference])
    centres = _centres(pooled)
    residuals = pooled - centres[gaps(pooled, centres).argmin(axis=1)]
    scatter = residuals.T @ residuals / len(pooled)
    if not scatter.any():
        return Effect.whole(start)
    # The temperature is about what squared distances vary by in a cluster. Harder clusters would split the batches.
    effect = Effect(start, centres, np.zeros_like(centres), float(np.linalg.norm(scatter)))
    for is_local in (False, True)[: 1 + by_type]:  # the one shift first, and then what it leaves
        for step in range(ROUNDS):
            # Clusters start wide enough to hold a type's two sides. Left so, they would blur types that touch.
            widening = (slack * max(0, 1 - is_local * step / _COOLING)) ** 2 * squares(effect.offset)
            leeway = max(widening, min(slack, SURE_SLACK) ** 2 * squares(effect.offset))
            memberships = replace(effect, temperature=effect.temperature + widening / 2).memberships(pooled)
            clusters = _Comparison(memberships, pooled, len(points), is_local, is_local and step > 0, leeway)
            if not clusters.weights.any() or not (step or clusters.beats_chance()):
                return effect if effect.shifts.any() else Effect.whole(effect.offset)
            differences = clusters.differences + clusters.contrast[: len(points)].T @ (points - pooled[: len(points)])
            offset = np.average(differences, axis=0, weights=clusters.precisions)
            shifts = is_local * (differences - offset) * (clusters.weights / (clusters.weights + 1))[:, None]
            pooled[: len(points)] = points - offset - clusters.memberships[: len(points)] @ shifts
            effect = replace(effect, offset=offset, shifts=shifts, centres=clusters.centres)
    return effect


class _Comparison:
    """How the first `n_ours` of the `pooled` rows differ from the rest, in each of K soft clusters.

    A cluster has no weight if it holds one side alone, or if its sides are over a radius apart, as two types are. Once
    an effect that differs by type `is_shown`, the sides need only touch. `leeway` adds to the squared radius.
    """

    def __init__(
        self, memberships: np.ndarray, pooled: np.ndarray, n_ours: int, is_local: bool, is_shown: bool, leeway: float
    ) -> None:
        self._pooled = pooled
        self.memberships = memberships + np.finfo(np.float32).tiny
        ours, theirs = np.split(self.memberships, [n_ours])
        counts = np.array([ours.sum(axis=0), theirs.sum(axis=0)])
        means = np.array([ours.T @ pooled[:n_ours], theirs.T @ pooled[n_ours:]]) / counts[..., None]
        scatter = squares(pooled) @ self.memberships - (counts * squares(means)).sum(axis=0)
        variances = (scatter.clip(0) + scatter.sum() / len(pooled)) / counts.sum(axis=0)
        self.contrast = np.vstack([ours / counts[0], -theirs / counts[1]])
        self.centres = (counts[..., None] * means).sum(axis=0) / counts.sum(axis=0)[:, None]
        self.differences = means[0] - means[1]
        is_near = squares(self.differences) < (1 + is_shown) ** 2 * (variances + leeway)
        self.weights = is_near / (1 / counts).sum(axis=0)
        # Where one side is scarcer than usual, the types that it lacks would mislead the shift of the whole.
        odds = np.log(counts[0] / counts[1])
        balance = 1 if is_local else np.exp(-((odds - np.average(odds, weights=counts.min(axis=0))) ** 2).clip(0, 50))
        self.precisions = balance * self.weights / np.where(self.weights, variances, 1)

    def beats_chance(self) -> bool:
        """Chance is a chi-squared law, fitted to the differences that rows flipped through their centres give."""
        rng = np.random.default_rng(0)
        contrast = sparse.csr_array(np.where(abs(self.contrast) > _NEGLIGIBLE, self.contrast, 0).T)
        rows = np.column_stack([self._pooled, np.ones(len(self._pooled))])
        flips = (rng.choice([-1, 1], len(rows)).take(contrast.indices) for _ in range(_FLIPS))
        sums = (times(with_values(contrast, signs * contrast.data), rows) for signs in flips)
        nulls = (own[:, :-1] - own[:, -1:] * self.centres for own in sums)
        found, *chance = (self.precisions @ squares(differences) for differences in (self.differences, *nulls))
        freedom = 2 * np.mean(chance) ** 2 / np.var(chance) if np.var(chance) else 1
        return bool(found * freedom > np.mean(chance) * chdtri(freedom, _FALSE_ALARMS))
