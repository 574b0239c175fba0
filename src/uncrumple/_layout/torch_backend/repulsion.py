"""`_layout.repulsion` in torch."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from uncrumple._arrays.tensors import parts, put, sums_at
from uncrumple._layout.repulsion import block_count, grid_frame, needs_grid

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
        if self._grid:
            return self._grid.forces(torch.cat([z, torch.zeros_like(z)]) if n_axes == 1 else z, masses)[:n_axes]
        if n_axes <= 2 or block_count(n) == 1:
            return block_repulsion(z, masses, torch.arange(n, device=z.device), 1)
        if self._generator is None:
            self._generator = torch.Generator(z.device).manual_seed(int(rng.integers(1 << 62)))
        return block_repulsion(z, masses, torch.randperm(n, generator=self._generator, device=z.device), block_count(n))


def block_repulsion(z: Tensor, masses: Tensor, order: Tensor, n_blocks: int) -> Tensor:
    """Forces (d, n) among the rows of each of `n_blocks` equal runs of `order`. One block gives the exact force."""
    n_axes, n = z.shape
    forces = torch.empty_like(z)
    total = masses @ (masses - 1)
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
                total = total + share * (closeness.sum(2) * weights[:, rows]).sum()
                forces[:, members[:, rows]] = share * offsets.mul_(w.mul_(closeness)).sum(3)
    return forces * (masses.sum() / total.clamp(min=1e-12))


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

        forces = torch.empty_like(z)
        total = z.new_zeros(())
        for part in blocks:
            nodes, is_inside, (across, along), (across_slope, along_slope) = self._splines(z[:, part])
            near = potential[nodes]
            level, slope = (near * along).sum(1), (near * along_slope).sum(1)
            total += (masses[part] * is_inside) @ ((across * level).sum(0) - 1)
            forces[:, part] = torch.stack([across_slope * level, across * slope]).sum(1) * is_inside
        return forces * (-0.5 / self._cell * masses.sum() / total.clamp(min=1))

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
