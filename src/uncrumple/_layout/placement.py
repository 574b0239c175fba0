"""Placing a row on a laid-out map by its nearest training rows, and reading a row back from a place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import RowLookup
from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._jit import kernel
from uncrumple._layout.frame import drawn_in
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.exact import ExactIndex

N_NEIGHBORS = 15
ROUNDS = 5  # of reweighted means
SOFTENING = 1e-12  # of a distance, in radii of the data; also the least weight, for a row that is equally far from all
FAMILIAR = 2.0  # strangeness up to which a row is like its neighbours; unseen digits stay below 1.5
FOREIGN = 6.0  # and from which it is unlike them
_PROBED_ROWS = 400

Encoder = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Placement:
    """Each neighbour proposes its own place, shifted by a share of what an encoder sees between the two rows.

    The encoder is the linear map that fits the layout best.

    The row goes to the mode of the proposals, so it never falls into the gap between two groups. A training row gives
    itself all the weight, and lands on its own place.
    """

    index: CellIndex  # of the training rows' principal coordinates; the arrays below are in its order
    rows: np.ndarray  # (n,) numbers in the source
    places: np.ndarray  # (n, d)
    encoded: np.ndarray  # (n, d) where the encoder alone puts them
    width: float  # of the Cauchy kernel by which proposals support one another
    encoder_share: float  # near 1 in flat data and near 0 in rough data; foreign rows get 1, and land outside
    radius: float | None  # of the map, past which rows are drawn in; None lets them go any distance
    n_shared_axes: int  # which every training row has; an update may add axes that the older rows lack

    @classmethod
    def of(
        cls,
        index: CellIndex,
        rows: np.ndarray,
        places: np.ndarray,
        encoded: np.ndarray,
        width: float,
        n_shared_axes: int,
    ) -> "Placement":
        radius = float(np.sqrt(squares(places).max()))
        placement = cls(index, rows, places, encoded, width, 0.0, radius, n_shared_axes)
        return replace(placement, encoder_share=placement._best_share())

    @property
    def n_neighbors(self) -> int:
        return min(N_NEIGHBORS, len(self.rows))

    def place(self, points: np.ndarray, encoder: Encoder) -> np.ndarray:
        """(m, d) places of `points` (m, W)."""
        points = rounded(points)
        copies = self.copies(points)
        places = self.places[copies]
        if len(others := np.flatnonzero(copies < 0)):
            places[others] = self._between(points[others], encoder)
        return places

    def copies(self, points: np.ndarray) -> np.ndarray:
        """(m,) the training row that each of the rounded `points` is, or -1."""
        copies = np.full(len(points), -1)
        for width, lookup in self._lookups.items():
            found = lookup.find(points[:, :width])
            copies = np.where(found >= 0, found, copies)
        return copies

    @cached_property
    def widths(self) -> np.ndarray:
        """(n,) how many axes each training row has. It is stored with zeros for those that were added after it."""
        added = self.index.points[:, self.n_shared_axes :] != 0
        return self.n_shared_axes + (added * np.arange(1, added.shape[1] + 1)).max(1, initial=0)

    @cached_property
    def _lookups(self) -> dict[int, RowLookup]:
        """Of the rows of each width, narrowest first."""
        points = self.index.points
        return {width: RowLookup(points[:, :width], self.widths == width) for width in np.unique(self.widths)}

    def _between(self, points: np.ndarray, encoder: Encoder) -> np.ndarray:
        found, weights, strangeness = self.neighborhoods(points)
        shares = self.encoder_share + (1 - self.encoder_share) * foreignness(strangeness)
        proposals = self.places[found]
        if len(shifted := np.flatnonzero(shares)):
            shifts = encoder(points[shifted])[:, None] - self.encoded[found[shifted]]
            proposals[shifted] += shares[shifted, None, None] * shifts
        places = self.width * modes(proposals / self.width, weights)
        if self.n_shared_axes < points.shape[1]:
            # Rounding can hide a training row from `copies`, and on axes that came after it, it is not at no distance.
            own = found[:, 0]
            gaps = (points - self.index.points[own]) * (np.arange(points.shape[1]) < self.widths[own, None])
            places = np.where(squares(gaps)[:, None] < SOFTENING, self.places[own], places)
        return drawn_in(places, self.radius) if self.radius else places

    def decode(self, places: np.ndarray) -> np.ndarray:
        """(m, W) the weighted mean of the training rows that are drawn nearest to each of `places` (m, d)."""
        found = self._on_map.nearest(places, self.n_neighbors)
        return np.einsum("mk,mkw->mw", decoding_weights(self.places[found] - places[:, None]), self.index.points[found])

    @cached_property
    def _on_map(self) -> ExactIndex:
        return ExactIndex(self.places)

    def neighborhoods(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's nearest training rows (m, k), their weights (m, k), and its strangeness (m,).

        Strangeness is the mean squared distance to those rows over that among them, and is about 1 for a usual row.
        """
        # The search's float32 rounding depends on a row's companions. With a spare, exact distances settle a near tie.
        candidates = self.index.query(points, min(N_NEIGHBORS + 1, len(self.rows)))
        distances, found = (np.ascontiguousarray(part[:, :N_NEIGHBORS]) for part in candidates)
        spreads = _spreads(self.index.points, found)
        return found, neighbor_weights(distances), (distances**2).mean(1) / (2 * spreads + SOFTENING)

    def state(self) -> dict[str, Any]:
        return {
            "index": self.index.state(),
            "rows": self.rows,
            "places": self.places,
            "encoded": self.encoded,
            "width": self.width,
            "encoder_share": self.encoder_share,
            "radius": self.radius,
            "n_shared_axes": self.n_shared_axes,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Placement":
        fields: dict[str, Any] = state | {"index": CellIndex.from_state(state["index"])}
        return cls(**fields)

    def _best_share(self) -> float:
        """How much of a training row's offset from its neighbours on the map the encoder accounts for."""
        probed = sample_rows(len(self.rows), _PROBED_ROWS)
        found = self.index.query(self.index.points[probed], self.n_neighbors)[1]
        refined = (self.places[found] - self.places[probed, None]).reshape(len(probed), -1)
        encoded = (self.encoded[found] - self.encoded[probed, None]).reshape(len(probed), -1)
        share = np.median(1 - squares(refined - encoded) / (squares(encoded) + SOFTENING**2))
        # That flatters the encoder, which was fitted to these rows.
        return float(np.clip(share, 0, 1) ** 2)


def rounded(points: np.ndarray) -> np.ndarray:
    """`points` at the precision of the stored ones, so that a training row is at no distance from itself."""
    return points.clip(-1e18, 1e18).astype(np.float32).astype(np.float64)


def neighbor_weights(distances: np.ndarray) -> np.ndarray:
    """Franke and Nielson's weights (m, k), for distances that are nearest first. Each row sums to 1.

    They fall to nothing at the last neighbour, so a row moves smoothly as its neighbours change.
    """
    nearness = (distances[:, :1] + SOFTENING) / (distances + SOFTENING)
    weights = (nearness - nearness[:, -1:]) ** 2 + SOFTENING**2
    return weights / weights.sum(1, keepdims=True)


def decoding_weights(offsets: np.ndarray) -> np.ndarray:
    """(m, k) for the `offsets` (m, k, d) from a place to its nearest rows on the map. They also fall to nothing."""
    gaps = squares(offsets)
    weights = (1 - gaps / (gaps.max(1, keepdims=True) + SOFTENING**2)) ** 2 + SOFTENING
    return weights / weights.sum(1, keepdims=True)


def foreignness(strangeness: np.ndarray) -> np.ndarray:
    """From 0, for a row like its neighbours, to 1."""
    return np.clip((strangeness - FAMILIAR) / (FOREIGN - FAMILIAR), 0, 1)


@kernel
def _spreads(points: np.ndarray, found: np.ndarray) -> np.ndarray:
    """(m,) the total variance of each set of `found` points."""
    m, k = found.shape
    spreads = np.empty(m)
    sums = np.empty(points.shape[1])
    for i in range(m):
        sums[:] = 0
        total = 0.0
        for j in range(1, k):
            for axis in range(len(sums)):
                offset = np.float64(points[found[i, j], axis]) - np.float64(points[found[i, 0], axis])
                sums[axis] += offset
                total += offset * offset
        for axis in range(len(sums)):
            total -= sums[axis] * sums[axis] / k
        spreads[i] = total / k
    return spreads


@kernel
def modes(proposals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of `proposals` (m, k, d): start at the best supported one, and climb by reweighted means."""
    m, k, n_axes = proposals.shape
    modes = np.empty((m, n_axes))
    columns = np.empty((n_axes, k))
    support = np.empty(k)
    for i in range(m):
        for j in range(k):
            for axis in range(n_axes):
                columns[axis, j] = proposals[i, j, axis]
        best = 0
        most = -1.0
        for j in range(k):
            total = _support(columns, proposals[i, j], weights[i], support)
            if total > most:
                best = j
                most = total
        for axis in range(n_axes):
            modes[i, axis] = columns[axis, best]
        for _ in range(ROUNDS):
            total = _support(columns, modes[i], weights[i], support)
            for axis in range(n_axes):
                shift = 0.0
                for j in range(k):
                    shift += support[j] * (columns[axis, j] - modes[i, axis])
                modes[i, axis] += shift / total
    return modes


@kernel
def _support(columns: np.ndarray, place: np.ndarray, weights: np.ndarray, support: np.ndarray) -> float:
    """Fill `support` (k,) with what each of the proposals (d, k) gives to `place` (d,), and return the sum."""
    total = 0.0
    for j in range(len(weights)):
        stretch = 1.0
        for axis in range(len(place)):
            stretch += (columns[axis, j] - place[axis]) * (columns[axis, j] - place[axis])
        support[j] = weights[j] / stretch
        total += support[j]
    return total
