"""`_layout.terms` in torch, with the neighbour term."""

from collections.abc import Callable
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uncrumple._arrays.tensors import get, parts, put, segment_sums
from uncrumple._layout.geometry import Isometry
from uncrumple._layout.order import DistanceOrder
from uncrumple._layout.terms import Array, Term, Terms
from uncrumple._layout.topology import OpenLoops
from uncrumple._layout.torch_backend.repulsion import Repulsion
from uncrumple._layout.torch_backend.shaping import TorchIsometry, TorchLoops, TorchOrder
from uncrumple._neighbors import torch_backend
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.coarsening import Level
from uncrumple._neighbors.graph import FarDistances


class TorchTerms(Terms):
    xp = torch

    _loops: TorchLoops | None

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._repulsion = Repulsion(device)

    def put(self, array: np.ndarray) -> Tensor:
        return put(array, self._device)

    def get(self, array: Tensor) -> np.ndarray:
        return get(array)

    def moved(self, term: Term) -> Term:
        term = copy(term)
        vars(term).update({name: self.put(own) for name, own in vars(term).items() if isinstance(own, np.ndarray)})
        return term

    def clip(self, number: Tensor, low: float, high: float) -> Tensor:
        return number.clamp(low, high)

    def squares(self, vectors: Tensor) -> Tensor:
        return vectors.square().sum(0)

    def levels_of(self, graph: Affinities, fewest: int) -> list[Level]:
        return torch_backend.levels_of(graph, fewest, self._device)

    def distance_order(self, far: FarDistances, levels: list[Level], linear: np.ndarray) -> DistanceOrder:
        return TorchOrder(far, levels, linear, self._device)

    def isometry(self, graph: Affinities) -> Isometry:
        return TorchIsometry(graph, self._device)

    def survey(self, z: np.ndarray) -> None:
        self._repulsion.survey(z)

    def attraction(self, z: Tensor, cohesion: float) -> tuple[Tensor, Tensor]:
        # With a spare column, a row's pulls and its stiffness are summed together.
        places = torch.cat([z, torch.zeros_like(z[:1])]).T.contiguous()
        sums = torch.empty_like(places)
        starts, ends, weights = self._edges
        firsts = self._host_firsts
        # Blocks end where rows do.
        cuts = np.searchsorted(firsts, [part.start for part in parts(len(ends), len(z) + 1)])
        for first, last in pairwise(np.unique([0, *cuts, len(places)]).tolist()):
            part = slice(int(firsts[first]), int(firsts[last]))
            offsets = places[ends[part]].sub_(places[starts[part]])
            q = offsets.square().sum(1).add_(1).reciprocal_()
            offsets[:, -1].fill_(1)
            offsets *= q.add(q.sqrt(), alpha=cohesion).mul_(weights[part])[:, None]
            sums[first:last] = segment_sums(offsets, self._firsts[first : last + 1] - part.start)
        sums = sums.T.contiguous()
        return sums[:-1], sums[-1]

    def forces(
        self,
        z: Tensor,
        cohesion: float,
        order: DistanceOrder,
        count: int,
        isometry: Isometry | None,
        rng: np.random.Generator,
        run_all: Callable[..., Any],
    ) -> tuple[Array, ...]:
        places: Array = z
        springs: Array = torch.empty_like(z)
        order.pull(places, count, slice(None), springs)
        pushes = self._repulsion.forces(z, self.masses, rng)
        return *self.attraction(z, cohesion), pushes, springs, isometry.forces(places) if isometry else None

    def loop_forces(self, z: Tensor, loops: OpenLoops) -> tuple[Tensor, Tensor]:
        assert self._level
        self._loops = self._loops or TorchLoops(loops, self._level, self._device)
        sums = self._loops.forces(z) / self.masses
        return sums[:-1], sums[-1]

    def _load_edges(self, level: Level) -> Tensor:
        edges = level.edges
        self._host_firsts, self._firsts = edges.indptr, self.put(edges.indptr).long()
        nodes = torch.arange(len(level), dtype=torch.int32, device=self._device)
        starts = nodes.repeat_interleave(self._firsts.diff(), output_size=edges.nnz)
        ends, weights = self.put(edges.indices), self.put(edges.data)
        self._edges = starts, ends, weights
        self._loops = None
        return segment_sums((weights * (starts == ends))[:, None], self._firsts)[:, 0]
