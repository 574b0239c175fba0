"""The terms that say what shape the map has, in torch: order, geometry and topology."""

import numpy as np
import torch
from torch import Tensor

from uncrumple._arrays.tensors import get, parts, put, segment_sums, sums_at
from uncrumple._layout.geometry import LAG, Isometry
from uncrumple._layout.order import STEPS_PER_E, DistanceOrder
from uncrumple._layout.terms import Array
from uncrumple._layout.topology import OpenLoops, sized_planes
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.coarsening import Level
from uncrumple._neighbors.graph import FarDistances, StraightDistances


class TorchOrder(DistanceOrder):
    """The table of distances and the springs are on the device. Steering reads a fixed number of pairs, on the host."""

    _table: Array
    _steps: Array

    def __init__(self, far: FarDistances, levels: list[Level], linear: np.ndarray, device: torch.device) -> None:
        self._device = device
        super().__init__(far, levels, linear)

    def steer(self, z: np.ndarray, share: float, least: float) -> float:
        order = super().steer(z, share, least)
        self._rests, self._ends = put(self._lengths, self._device), put(self._anchors, self._device)
        return order

    def pull(self, z: Array, step: int, rows: slice, forces: Array) -> None:
        turn = step % len(self._ends)
        ends, steps = z[:, self._ends[turn]], self._steps[turn, rows]
        for part in parts(len(steps), ends.numel()):
            offsets = z[:, rows][:, part, None] - ends[:, None]
            stretches = offsets.square().sum(0).add_(1e-12).rsqrt_().mul_(self._rests[steps[part].int()]).sub_(1)
            forces[:, rows][:, part] = offsets.mul_(stretches).mean(2)

    def _tabulated(self, far: FarDistances, n: int, shift: np.float32) -> Array:
        if not isinstance(far, StraightDistances):  # only the host knows the metric
            return put(super()._tabulated(far, n, shift), self._device)
        points, squares = put(far.points, self._device), put(far.squares, self._device)
        n_turns, per_turn = self._landmarks.shape
        tables = torch.empty((n_turns, n, per_turn), dtype=torch.uint8, device=self._device)
        for table, ends in zip(tables, put(self._landmarks, self._device), strict=True):
            for part in parts(n, per_turn):
                gaps = torch.addmm(squares[part, None] + squares[ends], points[part], points[ends].T, alpha=-2)
                table[part] = gaps.clamp_(min=0).log_().mul_(STEPS_PER_E / 2).add_(float(shift)).clamp_(0, 255)
        return tables

    def _merged(self, level: Level) -> Array:
        nodes, masses = put(level.nodes, self._device), put(level.masses, self._device)
        n_turns, n, per_turn = self._table.shape
        means = self._table.new_empty((n_turns, len(level), per_turn))
        for mean, table in zip(means, self._table, strict=True):
            sums = torch.zeros_like(mean, dtype=torch.int64)
            for part in parts(n, 2 * per_turn):
                sums.index_add_(0, nodes[part], table[part].long())
            mean[:] = sums / masses[:, None] + 0.5
        return means

    def _steps_at(self, *places: np.ndarray) -> np.ndarray:
        return get(self._steps[tuple(put(own, self._device) for own in places)])


class TorchIsometry(Isometry):
    _lagging: Array
    _scale: Array

    def __init__(self, graph: Affinities, device: torch.device) -> None:
        super().__init__(graph)
        self._edges = put(self._ends, device), put(self._lengths, device)

    def forces(self, z: Array) -> Array:
        if self._lagging is None:
            self._lagging = z.clone()
            self.forces(z)
        self._lagging.lerp_(z, LAG)
        forces, product = torch.zeros_like(z), z.new_zeros(())
        for part in parts(z.shape[1], 2 * len(z) * self._ends.shape[1]):
            ends, lengths = (own[part] for own in self._edges)
            wanted = self._lagging[:, ends] - self._lagging[:, part, None]
            wanted *= lengths * wanted.square().sum(0).add_(1e-12).rsqrt_()
            offsets = z[:, ends] - z[:, part, None]
            product += offsets.ravel() @ wanted.ravel()
            pulls = offsets.sub_(wanted.mul_(self._scale))
            forces[:, part] += pulls.sum(2)
            forces -= sums_at(ends.ravel(), pulls.flatten(1), z.shape[1])
        self._scale = product / self._norm
        return forces / (2 * self._ends.shape[1])


class TorchLoops:
    """`loops` at one `level`."""

    def __init__(self, loops: OpenLoops, level: Level, device: torch.device) -> None:
        self._paths, self._following = (put(level.nodes[rows], device) for rows in (loops.paths, loops.following))
        self._path_loops = put(np.repeat(np.arange(len(loops)), loops.sizes), device)
        self._starts = put(np.r_[0, np.cumsum(loops.sizes)], device)
        self._circles = put(loops.circles, device).double()
        self._springs = put(loops.springs(level), device)

    def forces(self, z: Tensor) -> Tensor:
        """(d + 1, m) the forces and then their stiffness, on nodes of unit mass."""
        around = z[:, self._paths]
        centres = self._means(around)
        offsets = around - centres[:, self._path_loops]
        fits = self._means((offsets[:, None] * self._circles).flatten(0, 1)).view(len(z), 2, -1)
        to_circle = (sized_planes(fits)[:, :, self._path_loops] * self._circles).sum(1).float() - offsets
        links = z[:, self._following] - around

        pulls = torch.cat([to_circle, links, -links], 1) * self._springs
        nodes = torch.cat([self._paths, self._paths, self._following])
        return sums_at(nodes, torch.cat([pulls, self._springs[None]]), z.shape[1])

    def _means(self, values: Tensor) -> Tensor:
        """(c, loops) over each loop's run of `values` (c, m)."""
        return segment_sums(values.T.contiguous(), self._starts).T / self._starts.diff()
