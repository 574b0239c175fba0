"""The solver's terms in torch, for any device. Within a step nothing is read back from it, or sent to it."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uncrumple._arrays.tensors import get, parts, put, segment_sums, sums_at
from uncrumple._layout.geometry import LAG, Isometry
from uncrumple._layout.order import STEPS_PER_E, DistanceOrder
from uncrumple._layout.repulsion import block_count, grid_frame, needs_grid
from uncrumple._layout.terms import Array, Term, Terms
from uncrumple._layout.topology import OpenLoops, sized_planes
from uncrumple._neighbors import torch_backend
from uncrumple._neighbors.affinities import NEAREST, Affinities, Level
from uncrumple._neighbors.graph import FarDistances, StraightDistances

# The grid is laid down for several steps at once, so the map is given room to grow on every side:
_ROOM = 0.25, 10  # a share of its size, and some cells
_CELL_STEP = 64  # each size of grid needs a plan for its FFT


class Repulsion:
    """Chooses its method as the kernels do, but from the map as it was last surveyed."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._grid: Grid | None = None
        self._generator: torch.Generator | None = None

    def survey(self, z: np.ndarray) -> None:
        plane = np.vstack([z, np.zeros_like(z)]) if len(z) == 1 else z
        self._grid = Grid(plane, self._device) if len(plane) == 2 and needs_grid(plane) else None

    def forces(self, z: Tensor, masses: Tensor, rng: np.random.Generator) -> Tensor:
        n_axes, n = z.shape
        if self._grid and n_axes == 1:
            return self._grid.forces(torch.cat([z, torch.zeros_like(z)]), masses)[::2]
        if self._grid:
            return self._grid.forces(z, masses)
        if n_axes <= 2 or block_count(n) == 1:
            return block_repulsion(z, masses, torch.arange(n, device=z.device), 1)
        if self._generator is None:
            self._generator = torch.Generator(z.device).manual_seed(int(rng.integers(1 << 62)))
        return block_repulsion(z, masses, torch.randperm(n, generator=self._generator, device=z.device), block_count(n))


def block_repulsion(z: Tensor, masses: Tensor, order: Tensor, n_blocks: int) -> Tensor:
    """Pushes and crowding (d + 1, n) among the rows of each of `n_blocks` equal runs of `order`."""
    n_axes, n = z.shape
    sums = z.new_empty((n_axes + 1, n))
    size, n_longer = divmod(n, n_blocks)
    cut = n_longer * (size + 1)
    for blocks in (order[:cut].view(n_longer, size + 1), order[cut:].view(n_blocks - n_longer, size)):
        length = blocks.shape[1]
        share = (n - 1) / max(length - 1, 1)
        for some in parts(len(blocks), n_axes * length**2):
            members = blocks[some]
            places, weights = z[:, members], masses[members]
            for rows in parts(length, n_axes * members.numel()):
                offsets = places[:, :, rows, None] - places[:, :, None]
                w = offsets.square().sum(0).add_(1).reciprocal_()
                w.diagonal(rows.start, 1, 2).zero_()
                closeness = w * weights[:, None]
                sums[-1, members[:, rows]] = share * closeness.sum(2)
                sums[:-1, members[:, rows]] = share * offsets.mul_(w.mul_(closeness)).sum(3)
    sums[-1] += masses - 1
    return sums


class Grid:
    """The kernels' grid for the map `z` (2, n), with more cells round it."""

    def __init__(self, z: np.ndarray, device: torch.device) -> None:
        low, high, cell = grid_frame(z)
        room = np.ceil(_ROOM[0] * (high - low) / cell + _ROOM[1])
        self._shape = [_CELL_STEP * int(cells // _CELL_STEP + 1) for cells in (high - low) / cell + 2 * room]
        self._padded = [2 * size for size in self._shape]
        self._cell = float(cell)
        self._low = put((low - room * cell).astype(np.float32)[:, None], device)
        self._last = put(np.array(self._shape)[:, None] - 4, device)

    def forces(self, z: Tensor, masses: Tensor) -> Tensor:
        blocks = parts(z.shape[1], 32)
        density = z.new_zeros(self._shape)
        for part in blocks:
            nodes, is_inside, (across, along), _ = self._splines(z[:, part])
            charges = (masses[part] * is_inside * across)[:, None] * along
            density += sums_at(nodes.ravel(), charges.view(1, -1), density.numel()).view_as(density)
        potential = torch.fft.irfft2(torch.fft.rfft2(density, self._padded) * self._spectrum, self._padded)
        potential = potential[: self._shape[0], : self._shape[1]].ravel()

        sums = z.new_empty((len(z) + 1, z.shape[1]))
        for part in blocks:
            nodes, is_inside, (across, along), (across_slope, along_slope) = self._splines(z[:, part])
            near = potential[nodes]
            level, slope = (near * along).sum(1), (near * along_slope).sum(1)
            sums[:, part] = torch.stack([across_slope * level, across * slope, across * level]).sum(1)
            sums[:2, part] *= -0.5 / self._cell
            sums[2, part] -= 1
            sums[:, part] *= is_inside
        return sums

    def _splines(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The nodes (4, 4, m) round each row, whether it is on the grid, and its B-splines and slopes (2, 4, m)."""
        places = (z - self._low) / self._cell
        wanted = places.floor().long()
        first = torch.minimum(wanted.clamp(min=0), self._last)
        steps = torch.arange(4, device=z.device)[:, None]
        rows, columns = first[:, None] + steps
        offsets = places.frac()[:, None] + (1 - steps)
        outer = 2 - offsets.abs()
        inner = (outer - 1).clamp_(min=0)
        splines, slopes = (outer**3 - 4 * inner**3) / 6, offsets.sign() * (2 * inner**2 - outer**2 / 2)
        return rows[:, None] * self._shape[1] + columns, (first == wanted).all(0), splines, slopes

    @cached_property
    def _spectrum(self) -> Tensor:
        """The Cauchy kernel's, sharpened by as much as spreading and gathering blur it."""
        turns = [torch.fft.fftfreq(size, dtype=torch.float32, device=self._low.device) for size in self._padded]
        across, along = (self._cell * len(own) * own for own in turns)
        spectrum = torch.fft.rfft2(1 / (1 + across[:, None] ** 2 + along**2)).real
        blur = [((2 + torch.cos(2 * torch.pi * own)) / 3) ** 2 for own in turns]
        return spectrum / torch.outer(blur[0], blur[1][: spectrum.shape[1]])


class TorchOrder(DistanceOrder):
    """The table of distances and the springs are on the device. Steering reads a fixed number of pairs, on the host."""

    _table: Array
    _steps: Array

    def __init__(
        self, far: FarDistances, graph: Affinities, levels: list[Level], linear: np.ndarray, device: torch.device
    ) -> None:
        self._device = device
        super().__init__(far, graph, levels, linear)

    def steer(self, z: np.ndarray, bar: float, least: float) -> float:
        order = super().steer(z, bar, least)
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

    def _smoothed(self, table: Array, graph: Affinities) -> Array:
        others = put(graph.companions(np.arange(len(graph))), self._device)
        for own in table:
            means = [
                own[others[part]].float().mean(1).add_(0.5).byte()
                for part in parts(len(own), own[0].numel() * others.shape[1])
            ]
            own[:] = torch.cat(means)
        return table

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


class TorchTerms(Terms):
    xp = torch
    sums_at = staticmethod(sums_at)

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

    def take(self, values: Tensor, places: Tensor) -> Tensor:
        return values[..., places]

    def means_at(self, values: Tensor, nearest: Tensor) -> Tensor:
        return values[nearest[:, :NEAREST]].mean(1)

    def squares(self, vectors: Tensor) -> Tensor:
        return vectors.square().sum(0)

    def levels_of(self, graph: Affinities, fewest: int) -> list[Level]:
        return torch_backend.levels_of(graph, fewest, self._device)

    def distance_order(
        self, far: FarDistances, graph: Affinities, levels: list[Level], linear: np.ndarray
    ) -> DistanceOrder:
        return TorchOrder(far, graph, levels, linear, self._device)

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
