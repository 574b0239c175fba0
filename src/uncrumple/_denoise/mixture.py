"""Removing the noise that is left in a few axes, by a mixture of local Gaussians. It needs no smooth surface."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from uncrumple._arrays.rows import squares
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
        n, width = points.shape
        count = min(NEAREST, len(self.centres))
        nearest = smallest(squares(self.centres) - 2 * points @ self.centres.T, count).ravel()
        order = np.argsort(nearest, kind="stable")
        used, starts = np.unique(nearest[order], return_index=True)
        moved, chances = np.empty((n * count, width)), np.empty(n * count)
        for at, pairs in zip(used, np.split(order, starts[1:]), strict=True):
            offsets, axes = points[pairs // count] - self.centres[at], self.axes[at]
            along, totals = offsets @ axes, self.variances[at] + levels[pairs // count, None]
            gains, logs = np.sqrt(self.variances[at] / totals), np.log(totals)
            moved[pairs] = (
                self.centres[at] + gains[:, -1:] * offsets + (along * (gains[:, :-1] - gains[:, -1:])) @ axes.T
            )
            distances = (along**2 / totals[:, :-1]).sum(1) + (squares(offsets) - squares(along)) / totals[:, -1]
            volumes = logs[:, :-1].sum(1) + (width - axes.shape[1]) * logs[:, -1]
            chances[pairs] = self.log_shares[at] - (distances + volumes) / 2
        return np.einsum("nj,njk->nk", softmax(chances.reshape(n, count), axis=1), moved.reshape(n, count, width))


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
