"""Removing the noise that is left in a few axes, by a mixture of local Gaussians. It needs no smooth surface."""

from dataclasses import dataclass

import numpy as np

from uncrumple._arrays.rows import squares
from uncrumple._jit import kernel
from uncrumple._neighbors.kmeans import cell_centres, nearest_centres
from uncrumple._neighbors.selection import smallest

NEAREST = 12  # Gaussians that have a say in a row
_COVERS = 3  # of the rows by cells, which overlap, so that no border shows
_CELL_ROWS = 150
_MOST_CELLS = 64  # in a cover
_RANK = 16  # axes of its own that a cell's rows can bear out
# Of the noise, in any direction. Cells keep some noise along the axes that cut them, and a round group must stay round.
_LEAST_SIGNAL = 0.3


@dataclass(frozen=True, eq=False)
class Mixture:
    """The law of the signal, in coordinates where a row's noise has the variance `level` in every direction."""

    log_shares: np.ndarray  # (K,)
    centres: np.ndarray  # (K, k)
    axes: np.ndarray  # (K, k, r)
    variances: np.ndarray  # (K, r + 1) along those axes, and then in each other direction

    @classmethod
    def fit(cls, points: np.ndarray, levels: np.ndarray, rng: np.random.Generator) -> "Mixture":
        """From noisy `points` (n, k)."""
        weights = 1 / np.maximum(levels, np.quantile(levels, 0.25))
        signal = np.average(points**2 - levels[:, None], 0, weights).clip(_LEAST_SIGNAL * np.median(levels))
        guides = points * signal / (signal + levels[:, None])
        count = int(np.clip(len(points) // _CELL_ROWS, 1, _MOST_CELLS))
        fitted = []
        for _ in range(_COVERS if count > 1 else 1):
            cells = nearest_centres(guides, cell_centres(guides, count, rng, rounds=5))
            members = (np.flatnonzero(cells == cell) for cell in np.unique(cells))
            fitted += [_gaussian(points[own], levels[own], weights[own]) for own in members]
        return cls(*map(np.array, zip(*fitted, strict=True)))

    def __call__(self, points: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Each row, drawn in until rows of its noise level are spread as the signal is.

        The posterior mean would draw noisy rows in further than quiet ones, and all of them into clumps. This takes
        the root of its gain.
        """
        points, moved = np.ascontiguousarray(points), np.zeros(points.shape)
        nearest = smallest(squares(self.centres) - 2 * points @ self.centres.T, min(NEAREST, len(self.centres)))
        axes = np.ascontiguousarray(self.axes.swapaxes(1, 2))
        _draw_in(points, levels, nearest, self.log_shares, self.centres, axes, self.variances, moved)
        return moved


@kernel
def _draw_in(
    points: np.ndarray,
    levels: np.ndarray,
    nearest: np.ndarray,
    log_shares: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    variances: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the mean of where the `nearest` Gaussians move each row, by their chances. `axes` are (K, r, k)."""
    count, (_, rank, width) = nearest.shape[1], axes.shape
    offsets, moved, chances = np.empty(width), np.empty((count, width)), np.empty(count)
    for i in range(len(points)):
        best = -np.inf
        for j in range(count):
            at = nearest[i, j]
            rest = variances[at, rank] + levels[i]
            rest_gain, misfit, volume = np.sqrt(variances[at, rank] / rest), width * np.log(rest), 1.0
            for column in range(width):
                offsets[column] = points[i, column] - centres[at, column]
                misfit += offsets[column] * offsets[column] / rest
                moved[j, column] = centres[at, column] + rest_gain * offsets[column]
            for axis in range(rank):
                along, total = 0.0, variances[at, axis] + levels[i]
                for column in range(width):
                    along += offsets[column] * axes[at, axis, column]
                misfit += along * along * (1 / total - 1 / rest)
                volume *= total / rest
                along *= np.sqrt(variances[at, axis] / total) - rest_gain
                for column in range(width):
                    moved[j, column] += along * axes[at, axis, column]
            chances[j] = log_shares[at] - (misfit + np.log(volume)) / 2
            best = max(best, chances[j])
        whole = 0.0
        for j in range(count):
            chances[j] = np.exp(chances[j] - best)
            whole += chances[j]
        for j in range(count):
            for column in range(width):
                out[i, column] += chances[j] / whole * moved[j, column]


def _gaussian(
    points: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """One cell's. Its rows are few for so many axes, so variances are shrunk as spikes are."""
    weights, width = weights / weights.sum(), points.shape[1]
    centre, noise, aspect = weights @ points, weights @ levels, width * (weights @ weights)
    shown, axes = np.linalg.eigh(((points - centre).T * weights) @ (points - centre) / noise)
    rank = min(_RANK, width)
    excess = np.maximum(shown[-rank:], (1 + np.sqrt(aspect)) ** 2) - 1 - aspect
    spikes = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
    own = np.maximum((spikes**2 - aspect) / (spikes + aspect), 0)
    rest = max(shown.sum() - width - own.sum(), 0) / width + _LEAST_SIGNAL
    return np.log(len(points)), centre, axes[:, -rank:], noise * (np.r_[own, 0] + rest)
