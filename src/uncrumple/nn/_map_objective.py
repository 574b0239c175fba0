"""Uncrumple's loss: distances and neighbourhoods on every step, and the paper's three terms in turn."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from uncrumple._arrays.rows import distances_within, squares, unit_ranks
from uncrumple.nn._batches import Batch, TrainingTargets, Turn
from uncrumple.nn._distortion import trace_ratio
from uncrumple.nn._loop import Term
from uncrumple.nn._pairwise import neighbor_loss, stress
from uncrumple.nn._signature import SignatureLoss, edge_lengths
from uncrumple.topology._persistence import spanning_tree

_PAIRS = 2000
_ROUGH_WEIGHT = 0.4
_SMOOTH_WEIGHT = 0.03  # on a surface, more weight buys neighbours only by tearing it
_LOCALITY_RANGE = 25.0  # `locality` multiplies or divides the weight and the slack by up to this
_GIVE = 8.0  # how far below its ceiling the weight may fall

# The built-in balance, beside a distance term of weight 1.
_SMOOTH_TREES = 1.5
_ROUGH_TREES = 0.7  # in rough data, many of a tree's edges are chance
_LOOP_SHAPES = 0.3
_LOOP_INSIDES = 3.0
_GEOMETRY = 0.02
_DECODING = 0.2

_FIRST_WIDTH = 0.3  # of the neighbourhood kernel, in map radii
_LAST_WIDTH = 0.03
_SETTLING_SHARE = 0.5  # of training, over which the kernel narrows and the unrolled layout lets go
_HOLE_SHARE = 0.7  # of a loop's radius in the map, within which other rows would fill it in
_VOID_POINTS = 40


class Balance:
    """Neighbourhoods get as much weight as they can have while distances stay about as well ordered as PCA's."""

    def __init__(self, targets: TrainingTargets, locality: float, n_steps: int, rng: np.random.Generator) -> None:
        self._reference = targets.reference
        self._rng = rng
        self._pace = min(0.2, 80 / n_steps)
        self._lean = _LOCALITY_RANGE ** (2 * locality - 1)
        self.weight = self._ceiling = self._lean * targets.blend(_ROUGH_WEIGHT, _SMOOTH_WEIGHT)

    def update(self, rows: np.ndarray, z: np.ndarray) -> None:
        """Nudge the weight, given the map `z` of some `rows`."""
        starts, ends = self._rng.integers(len(rows), size=(2, _PAIRS))
        points = self._reference[rows]
        truth, linear, ours = (unit_ranks(squares(p[starts] - p[ends])) for p in (points, points[:, : z.shape[1]], z))
        pcas = truth @ linear
        # The cap is a share of PCA's correlation: a fixed one would give away most where PCA has least.
        slack = self._lean * min(0.004 + 0.2 * (1 - pcas), 0.02 * max(pcas, 0.1))
        surplus = np.clip((truth @ ours - pcas + slack) / slack, -1, 1)
        self.weight = float(np.clip(self.weight * np.exp(self._pace * surplus), self._ceiling / _GIVE, self._ceiling))


@dataclass
class MapObjective:
    encoder: nn.Module
    decoder: nn.Module
    noisy: Tensor  # (n, W), on the training device
    unrolled_layout: Tensor | None  # (n, d): a sheet cannot find its way out of a roll by distances alone
    balance: Balance
    targets: TrainingTargets
    homology_dim: int
    topology_weight: float
    geometry_weight: float
    decoder_weight: float

    def __call__(self, batch: Batch) -> dict[str, Term]:
        size = len(batch.distances)
        settled = min(1.0, batch.progress / _SETTLING_SHARE)
        z, extra = self.encoder(self._tensor(batch.inputs)).split([2 * size, len(batch.inputs) - 2 * size])
        seeds = z[:size]
        distances = self._tensor(batch.distances)
        width = _FIRST_WIDTH * (_LAST_WIDTH / _FIRST_WIDTH) ** settled
        near = neighbor_loss(z, self._tensor(batch.edges), self._tensor(batch.weights), width)
        terms = {"distances": Term(stress(seeds, distances), 1), "neighbours": Term(near, self.balance.weight)}
        if self.unrolled_layout is not None:
            pull = nn.functional.mse_loss(z, self.unrolled_layout[self._tensor(batch.rows)])
            terms["unrolling"] = Term(pull, 10 * (1 - settled))

        if batch.tree is not None and self.topology_weight:
            trees = self.targets.blend(_ROUGH_TREES, _SMOOTH_TREES) * _tree_error(seeds, batch.tree, distances)
            value = trees + self._higher_degrees(batch, seeds, extra)
            terms["topology"] = Term(value, len(Turn) * self.topology_weight)
        elif batch.step_lengths is not None and self.geometry_weight:
            value = _distortion(seeds, extra, self._tensor(batch.step_lengths))
            terms["geometry"] = Term(value, len(Turn) * _GEOMETRY * self.geometry_weight)
        elif batch.turn == Turn.DECODING:
            # The decoder learns at full strength. The encoder gets a share, for more would cost it neighbourhoods.
            damped = torch.lerp(seeds.detach(), seeds, len(Turn) * _DECODING * self.decoder_weight)
            rows = self.noisy[self._tensor(batch.rows[:size])]
            terms["decoding"] = Term(decoding_error(self.decoder, damped, rows), 1)
        elif batch.turn == Turn.BALANCE:
            self.balance.update(batch.rows[:size], seeds.detach().cpu().numpy())
        return terms

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.noisy.device)

    def _higher_degrees(self, batch: Batch, seeds: Tensor, around: Tensor) -> Tensor | float:
        value: Tensor | float = 0.0
        if batch.loops is not None:
            around = around.view(*batch.loops.shape[:2], -1)
            value = _LOOP_SHAPES * len(around) ** 0.5 * _shape_error(around, self._tensor(batch.loops))
            if roughness := 1 - self.targets.smoothness:
                value = value + roughness * _LOOP_INSIDES * _intrusion(around, seeds)
        if self.homology_dim == 2:
            source = self._tensor(self.targets.points[batch.rows[: len(seeds)][:_VOID_POINTS]]).float()
            value = value + SignatureLoss(2, normalize=True)(source, seeds[:_VOID_POINTS]) / len(source)
        return value


def decoding_error(decoder: nn.Module, z: Tensor, points: Tensor) -> Tensor:
    return nn.functional.mse_loss(decoder(z), points, reduction="sum") / len(z)


def _tree_error(z: Tensor, tree: np.ndarray, distances: Tensor) -> Tensor:
    """Equation 8 in degree 0: the edges of the data's spanning tree and of the map's."""
    edges = np.concatenate([tree, spanning_tree(distances_within(z.detach().cpu().numpy()))])
    lengths = edge_lengths(z, edges)
    wanted = distances[edges[:, 0], edges[:, 1]]
    # A flat map cannot give every short edge its length in many dimensions, so only proportions are compared.
    shrink = (lengths[len(tree) :].detach().mean() / (wanted[: len(tree)].mean() + 1e-9)).clamp(max=1)
    return ((lengths - shrink * wanted) ** 2).mean()


def _shape_error(around: Tensor, wanted: Tensor) -> Tensor:
    """Degree 1, on every chord of each long loop: matching its birth and death edges alone would not keep it open."""
    chords = (((around[:, :, None] - around[:, None]) ** 2).sum(3) + 1e-10).sqrt()
    return 1 - (nn.functional.cosine_similarity(chords.flatten(1), wanted.flatten(1)) ** 2).mean()


def _intrusion(around: Tensor, z: Tensor) -> Tensor:
    """How far points reach into the middle of each loop, where they would fill it in."""
    centres = around.mean(1)  # not detached: the points would push the whole map along, chasing a fixed centre
    radii = (around - centres[:, None]).norm(dim=2).mean(1).detach()
    return (torch.relu(_HOLE_SHARE * radii - (z[:, None] - centres).norm(dim=2)) ** 2).mean()


def _distortion(seeds: Tensor, stepped: Tensor, step_lengths: Tensor) -> Tensor:
    """Equation 10 along the manifold's tangents, from one short step along each. Zero for a scaled isometry."""
    count = len(step_lengths)
    jacobians = (stepped.view(count, -1, seeds.shape[1]) - seeds[:count, None]) / step_lengths[:, None, None]
    # Each point's stretch is tempered, or the few points between groups would be the whole term.
    sizes = (jacobians**2).sum((1, 2), keepdim=True)
    jacobians = jacobians * (sizes + 0.1 * sizes.mean().detach() + 1e-12).rsqrt()
    return (jacobians.shape[1] * trace_ratio(jacobians)).clamp(min=1e-6).log()
