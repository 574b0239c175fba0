"""The repulsion term: t-SNE's, in time and memory proportional to the rows.

Maps are (d, n) float32, in widths of the Cauchy kernel w = 1 / (1 + distance²). A row's push is the sum of
w² (z_i - z_j) over the other rows, and its crowding is the sum of w. Each function gives both, as (d + 1, n). A node of
a coarse graph counts as its mass in rows, all at one place.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from uncrumple._jit import kernel

_EXACT_ROWS = 1200  # up to here, all pairs cost less than any grid
_PAIRS_PER_CELL = 200  # take as long as one cell of the grid
_BLOCK_ROWS = 512  # keeps 98% of exact repulsion's recall on MNIST in 3-D
_CELL = 0.6  # in kernel widths; cubic splines then give the force to a few percent
_MAX_CELLS = 640  # along an axis
# Grids come in few sizes, so that the kernel's spectrum is seldom remade, and in those that are quick to transform.
_SIZES = np.outer(2 ** np.arange(1, 7), [8, 9, 10, 12, 14, 15]).ravel()
_SPLINE_ROWS = 240  # at a time; a power of two would crowd a few lines of the cache
_MARGIN = 2  # cells beyond a point that its spline reaches


def repulsion(z: np.ndarray, masses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exact where that is quickest, else from a grid in a plane or random blocks in more axes."""
    n_axes, n = z.shape
    if n_axes == 1:
        return repulsion(np.vstack([z, np.zeros_like(z)]), masses, rng)[::2]
    if n_axes > 2:
        return block_repulsion(z, masses, rng.permutation(n), block_count(n))
    if needs_grid(z):
        return grid_repulsion(z, masses)
    sums = np.empty((n_axes + 1, n), np.float32)
    _pairs_in_a_plane(z, masses, sums)
    return sums


def block_count(n: int) -> int:
    return max(n // _BLOCK_ROWS, 1) if n > _EXACT_ROWS else 1


def needs_grid(z: np.ndarray) -> bool:
    """All pairs cost n², and the grid costs as its area does."""
    n = z.shape[1]
    return n > _EXACT_ROWS and n * n > _PAIRS_PER_CELL * np.minimum(np.ptp(z, axis=1) / _CELL, _MAX_CELLS).prod()


def block_repulsion(z: np.ndarray, masses: np.ndarray, order: np.ndarray, n_blocks: int) -> np.ndarray:
    """Among the rows of each of `n_blocks` equal runs of `order`. One block gives the exact sums."""
    sums = np.empty((len(z) + 1, len(order)), np.float32)
    for rows in np.array_split(order, n_blocks):
        block = np.empty((len(sums), len(rows)), np.float32)
        _pairs_in_any_axes(np.ascontiguousarray(z[:, rows]), masses[rows], block)
        sums[:, rows] = (len(order) - 1) / max(len(rows) - 1, 1) * block
    sums[-1] += masses - 1
    return sums


def grid_repulsion(z: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """In a plane, from a grid: spread the points by cubic splines, convolve by FFT, and take the slope.

    This is the smooth particle-mesh method of Essmann et al. (1995), used as Linderman et al. (2019) use a grid.
    """
    low, high, cell = grid_frame(z)
    shape = tuple(_SIZES[np.searchsorted(_SIZES, (high - low) / cell + 2 * _MARGIN)].tolist())
    padded = 2 * shape[0], 2 * shape[1]

    density = np.zeros(shape, np.float32)
    shared = z, masses, low, high, np.float32(1 / cell), np.empty((2, 9, _SPLINE_ROWS), np.float32)
    _spread(*shared, density)
    # Axis by axis, so that the padding's empty rows are never transformed.
    spectrum = fft.fft(fft.rfft(density, padded[1], axis=1), padded[0], axis=0, overwrite_x=True)
    spectrum *= _kernel_spectrum(padded, float(cell))
    potential = fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True)[: shape[0]], padded[1], axis=1)
    sums = np.zeros((len(z) + 1, z.shape[1]), np.float32)
    _slopes(*shared, np.ascontiguousarray(potential), sums)
    return sums


def grid_frame(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The grid's lowest and highest corners, and the width of its cells."""
    low = z.min(1)
    high = z.max(1)
    if (high - low).max() > _CELL * _MAX_CELLS:  # far rows feel next to nothing, and must not coarsen the grid
        inner = np.quantile(z[:, :: 1 + z.shape[1] // 4096], [0.002, 0.998], axis=1)
        slack = max(0.1 * np.ptp(inner, axis=0).max(), (_CELL * _MAX_CELLS - np.ptp(inner, axis=0).max()) / 2.01)
        low = np.maximum(low, inner[0] - slack).astype(np.float32)
        high = np.minimum(high, inner[1] + slack).astype(np.float32)
    cell = _CELL * 1.25 ** np.ceil(np.log(max((high - low).max() / (_CELL * _MAX_CELLS), 1)) / np.log(1.25))
    return low, high, cell


@lru_cache(maxsize=4)
def _kernel_spectrum(padded: tuple[int, int], cell: float) -> np.ndarray:
    """The Cauchy kernel's spectrum, sharpened by as much as spreading and gathering blur it."""
    across, along = (np.float32(cell) * np.arange(size // 2 + 1, dtype=np.float32) for size in padded)
    spectrum = fft.dctn(1 / (1 + across[:, None] ** 2 + along**2), 1)  # it is even, so one quarter is enough
    spectrum /= np.outer(*(((2 + np.cos(2 * np.pi * fft.rfftfreq(size))) / 3) ** 2 for size in padded))
    return np.vstack([spectrum, spectrum[-2:0:-1]])


@kernel
def _pairs_in_a_plane(z: np.ndarray, masses: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(masses)):
        x, y = z[0, i], z[1, i]
        push_x = push_y = closeness = np.float32(0)
        for j in range(len(masses)):
            dx = x - z[0, j]
            dy = y - z[1, j]
            w = np.float32(1) / (np.float32(1) + dx * dx + dy * dy)
            closeness += masses[j] * w
            push_x += masses[j] * w * w * dx
            push_y += masses[j] * w * w * dy
        sums[0, i], sums[1, i], sums[2, i] = push_x, push_y, closeness - 1


@kernel
def _pairs_in_any_axes(z: np.ndarray, masses: np.ndarray, sums: np.ndarray) -> None:
    n_axes, n = z.shape
    work = np.empty(n, np.float32)
    for i in range(n):
        for j in range(n):
            work[j] = 1
        for axis in range(n_axes):
            here = z[axis, i]
            for j in range(n):
                work[j] += (here - z[axis, j]) * (here - z[axis, j])
        work[i] = np.inf
        closeness = np.float32(0)
        for j in range(n):
            w = np.float32(1) / work[j]
            closeness += masses[j] * w
            work[j] = masses[j] * w * w
        sums[n_axes, i] = closeness
        for axis in range(n_axes):
            here = z[axis, i]
            push = np.float32(0)
            for j in range(n):
                push += work[j] * (here - z[axis, j])
            sums[axis, i] = push


@kernel
def _splines(z: np.ndarray, low: np.ndarray, high: np.ndarray, per_unit: float, first: int, out: np.ndarray) -> None:
    """For a block of rows from `first`, fill `out` (2, 9, block) axis by axis.

    It gets the cubic B-splines of the four nodes round a point, their slopes, and the first node (-1 off the grid).
    """
    start = np.uint64(first)
    for axis in range(2):
        least, most = low[axis], high[axis]
        for i in range(np.uint64(min(out.shape[2], z.shape[1] - first))):
            here = z[axis, start + i]
            place = (here - least) * per_unit
            node = np.floor(place)
            t = place - node
            s = np.float32(1) - t
            out[axis, 0, i] = np.float32(1 / 6) * s * s * s
            out[axis, 1, i] = (np.float32(0.5) * t - np.float32(1)) * t * t + np.float32(2 / 3)
            out[axis, 2, i] = (np.float32(0.5) * s - np.float32(1)) * s * s + np.float32(2 / 3)
            out[axis, 3, i] = np.float32(1 / 6) * t * t * t
            out[axis, 4, i] = np.float32(-0.5) * s * s
            out[axis, 5, i] = (np.float32(1.5) * t - np.float32(2)) * t
            out[axis, 6, i] = (np.float32(2) - np.float32(1.5) * s) * s
            out[axis, 7, i] = np.float32(0.5) * t * t
            out[axis, 8, i] = node if (least <= here) & (here <= most) else np.float32(-1)


@kernel
def _spread(
    z: np.ndarray,
    masses: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    per_unit: float,
    splines: np.ndarray,
    density: np.ndarray,
) -> None:
    for first in range(0, z.shape[1], _SPLINE_ROWS):
        _splines(z, low, high, per_unit, first, splines)
        for i in range(min(_SPLINE_ROWS, z.shape[1] - first)):
            if splines[0, 8, i] >= 0 and splines[1, 8, i] >= 0:
                row, column = np.uint32(splines[0, 8, i]), np.uint32(splines[1, 8, i])
                along = splines[1, 0, i], splines[1, 1, i], splines[1, 2, i], splines[1, 3, i]
                for a in range(4):
                    charge = masses[first + i] * splines[0, a, i]
                    for b in range(4):
                        density[row + a, column + b] += charge * along[b]


@kernel
def _slopes(
    z: np.ndarray,
    masses: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    per_unit: float,
    splines: np.ndarray,
    potential: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums` with minus half the potential's slope, and with its height less each point's own 1."""
    for first in range(0, z.shape[1], _SPLINE_ROWS):
        _splines(z, low, high, per_unit, first, splines)
        for i in range(min(_SPLINE_ROWS, z.shape[1] - first)):
            if splines[0, 8, i] >= 0 and splines[1, 8, i] >= 0:
                row, column = np.uint32(splines[0, 8, i]), np.uint32(splines[1, 8, i])
                height = slope_x = slope_y = np.float32(0)
                for a in range(4):
                    level = slope = np.float32(0)
                    for b in range(4):
                        level += splines[1, b, i] * potential[row + a, column + b]
                        slope += splines[1, 4 + b, i] * potential[row + a, column + b]
                    height += splines[0, a, i] * level
                    slope_x += splines[0, 4 + a, i] * level
                    slope_y += splines[0, a, i] * slope
                sums[0, first + i] = np.float32(-0.5) * per_unit * slope_x
                sums[1, first + i] = np.float32(-0.5) * per_unit * slope_y
                sums[2, first + i] = height - 1
