"""A fitted map of rows that have distances but no coordinates: another metric, a matrix or a graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, dense, sample_rows
from uncrumple._data.prepared import PreparedRows
from uncrumple._layout.placement import N_NEIGHBORS, SOFTENING, decoding_weights, modes, neighbor_weights
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.exact import ExactIndex
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import check_distances, nearest_given
from uncrumple._neighbors.space import Space

# A row's distance to its neighbours, over theirs to their own, between which it goes from familiar to foreign.
_FAMILIAR_AND_FOREIGN = 1.2, 2.0
_SCORED_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class DistanceMap:
    """A row goes to the mode of its nearest training rows' places."""

    index: PivotIndex | None  # None: rows come as their distances to the training rows
    rows: np.ndarray  # (n,) numbers in the source; the arrays below are in their order
    places: np.ndarray  # (n, d)
    width: float
    graph: Affinities  # in true distances

    @classmethod
    def of_places(
        cls, space: Space, index: PivotIndex | None, rows: np.ndarray, places: np.ndarray, width: float
    ) -> "DistanceMap":
        """From the layout of a `space`, in its units."""
        graph = Affinities(space.graph.neighbors, space.graph.distances * np.float32(space.unit))
        return cls(index, rows, space.unit * places, space.unit * width, graph)

    def laid_out(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows, self.places

    def neighbors(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Distances to the nearest training rows and their positions, both (m, k) and nearest first."""
        k = min(N_NEIGHBORS, len(self.rows))
        if self.index:
            distances, found = self.index.query(self.index.metric.stored(rows), k)
            return distances.astype(np.float64), found
        check_distances(rows)
        return nearest_given(rows if len(self.rows) == rows.shape[1] else rows[:, self.rows], k)

    def weights(self, distances: np.ndarray) -> np.ndarray:
        return neighbor_weights(distances / (self._spacing.mean() or 1))

    def encode(self, rows: Matrix) -> np.ndarray:
        return self.places_and_copies(rows)[:, :-1]

    def places_and_copies(self, rows: Matrix) -> np.ndarray:
        """(m, d + 1) each row's place, and then 1 for a training row and 0 for any other."""
        copies = self.index.copies(self.index.metric.stored(rows)) if self.index else np.full(rows.shape[0], -1)
        places = self.places[copies]
        if len(others := np.flatnonzero(copies < 0)):
            distances, found = self.neighbors(rows[others])
            places[others] = self.width * modes(self.places[found] / self.width, self.weights(distances))
            if not self.index:
                copies = np.where(distances[:, 0] == 0, found[:, 0], -1)
                places[copies >= 0] = self.places[copies[copies >= 0]]
        return np.column_stack([places, copies >= 0])

    def decode(self, places: np.ndarray) -> np.ndarray:
        if not self.index:
            raise ValueError('With metric="precomputed" the rows have no columns, so a place cannot be decoded.')
        found = self._on_map.nearest(places, min(N_NEIGHBORS, len(self.rows)))
        weights = decoding_weights((self.places[found] - places[:, None]) / self.width)
        starts = found.shape[1] * np.arange(len(found) + 1)
        return dense(
            sparse.csr_array((weights.ravel(), found.ravel(), starts), (len(found), len(self.rows))) @ self.index.rows
        )

    def likeness(self, rows: Matrix) -> np.ndarray:
        """(m,) minus the mean distance to the nearest training rows."""
        return -np.ma.masked_invalid(self.neighbors(rows)[0]).mean(1).data

    def familiarity(self, distances: np.ndarray, found: np.ndarray) -> np.ndarray:
        """(m,) from 1, for rows as near to their neighbours as those are to their own, to 0."""
        ratios = np.ma.masked_invalid(distances).mean(1).data / (self._spacing[found].mean(1) + SOFTENING**2)
        return np.interp(ratios, _FAMILIAR_AND_FOREIGN, [1, 0])

    def quality(self, given: PreparedRows, embedding: np.ndarray) -> float:
        """The score for `given` distances: those that were fitted, or those from new rows to the fitted ones."""
        from uncrumple.metrics._scores import map_quality, quality_beside_fitted

        numbers = sample_rows(len(given), 1 + _SCORED_CELLS // given.shape[1])
        some = given.take(numbers)
        is_square = len(given) == len(embedding)
        if not sparse.issparse(some):
            if is_square and some[np.arange(len(some)), numbers].max() <= 1e-6 * some.max():
                return map_quality(given.source, embedding, metric="precomputed")
            return quality_beside_fitted(some, self.encode(some), embedding)
        graph = given.take(np.arange(len(given)))
        if not is_square or ((graph + graph.T)[self.rows, self.rows[self.graph.neighbors[:, 0]]] > 0).mean() < 0.5:
            raise ValueError("Only the fitted graph can be scored, as new nodes' edges do not give their paths.")
        return map_quality(graph, embedding, metric="precomputed")

    def state(self) -> dict[str, Any]:
        graph = {"neighbors": self.graph.neighbors, "distances": self.graph.distances}
        index = self.index and self.index.state()
        return {
            "distance_map": {
                "index": index,
                "rows": self.rows,
                "places": self.places,
                "width": self.width,
                "graph": graph,
            }
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "DistanceMap":
        own = state["distance_map"]
        return cls(
            **own | {"index": own["index"] and PivotIndex.from_state(own["index"]), "graph": Affinities(**own["graph"])}
        )

    @cached_property
    def _spacing(self) -> np.ndarray:
        return self.graph.distances[:, :N_NEIGHBORS].mean(1, dtype=np.float64)

    @cached_property
    def _on_map(self) -> ExactIndex:
        return ExactIndex(self.places)
