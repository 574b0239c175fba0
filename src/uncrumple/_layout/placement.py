"""A laid-out map as a function: placing a row by its nearest training rows, and reading a row back from the map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.pca import Affine, PrincipalComponents, Sample
from uncrumple._arrays.rows import Matrix, blocks, dense, sample_rows, squares
from uncrumple._jit import kernel
from uncrumple._layout.frame import drawn_in
from uncrumple._layout.solver import Layout
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.cells import CellIndex
from uncrumple._neighbors.graph import Graph
from uncrumple._neighbors.index import N_NEIGHBORS, ExactIndex, NeighborIndex
from uncrumple._neighbors.links import Links
from uncrumple._neighbors.pivots import PivotIndex
from uncrumple._neighbors.precomputed import PrecomputedIndex

ROUNDS = 5  # of reweighted means
SOFTENING = 1e-12  # of a distance, in radii of the data; also the least weight, for a row that is equally far from all
FAMILIAR = 2.0  # strangeness up to which a row is like its neighbours; unseen digits stay below 1.5
FOREIGN = 6.0  # and from which it is unlike them
_PROBED_ROWS = 400
_GRID = 2.0**-30

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """What a map knows besides distances, where its rows have principal coordinates."""

    pca: PrincipalComponents  # an update can give it more axes than the manifold's
    encoder: Function  # the linear map that fits the layout best, or a network in a model of release 0.2
    encoded: np.ndarray  # (n, d) where the encoder alone puts the training rows
    encoder_share: float  # near 1 in flat data and near 0 in rough data; foreign rows get 1, and land outside
    radius: float | None  # of the map, past which rows are drawn in; None lets them go any distance
    exit: Affine  # to the data's units, or to those of the map that this one was aligned to
    links: Links | None  # for updates

    @classmethod
    def fit(
        cls, pca: PrincipalComponents, index: CellIndex, embedding: np.ndarray, links: Links, exit: Affine
    ) -> "Coordinates":
        some = sample_rows(len(embedding), limits.AXES_ROWS)
        points = index.points[some].astype(np.float64)
        gram = points.T @ points
        linear = np.linalg.solve(gram + 1e-6 * gram.trace() * np.eye(len(gram)), points.T @ embedding[some])
        encoded = np.concatenate([index.points[part] @ linear for part in blocks(*index.points.shape)])
        share, radius = _explained_share(index, embedding, encoded), float(np.sqrt(squares(embedding).max()))
        return cls(pca, Affine.of(0, linear), encoded, share, radius, exit, links)


@dataclass(frozen=True, eq=False)
class NeighborMap:
    """Each of a row's nearest training rows proposes its own position, and the row goes to the mode of the proposals.

    So it never falls into the gap between two groups, and a training row lands on its own position. With
    `coordinates`, each proposal is shifted by a share of what a linear encoder sees between the two rows.
    """

    index: NeighborIndex  # of the training rows; the arrays below are in its order
    rows: np.ndarray  # (n,) numbers in the source
    embedding: np.ndarray  # (n, d)
    width: float  # of the Cauchy kernel by which proposals support one another
    coordinates: Coordinates | None = None
    affinities: Affinities | None = None  # in true distances, where there are no coordinates to work them out from
    decoder: Function | None = None  # the network of a model of release 0.2
    order_missed: float = 0.0  # by the fit, as `Layout` has it. An update keeps it

    @classmethod
    def of_sample(
        cls, laid: Sample, index: CellIndex, graph: Graph, layout: Layout, exit: Affine | None
    ) -> "NeighborMap":
        """The map of the rows `laid`, which are the points of `index`. With no `exit`, it has the data's units."""
        embedding = on_grid(layout.embedding)
        links = Links.of(graph.affinities, laid.residual, layout.scale)
        coordinates = Coordinates.fit(laid.pca, index, embedding, links, exit or Affine.of(0, laid.pca.scale))
        return cls(index, laid.rows, embedding, layout.width, coordinates, order_missed=layout.order_missed)

    @classmethod
    def of_distances(
        cls, rows: np.ndarray, index: NeighborIndex, graph: Graph, layout: Layout, exit: Affine | None = None
    ) -> "NeighborMap":
        """The map of `rows` that have only distances."""
        index = replace(index, matrix=None) if isinstance(index, PrecomputedIndex) else index
        true = Affinities(graph.affinities.neighbors, graph.affinities.distances * np.float32(graph.unit))
        exit = exit or Affine.of(0, graph.unit)
        width = float(exit.matrix) * layout.width
        return cls(index, rows, exit(layout.embedding), width, affinities=true, order_missed=layout.order_missed)

    @property
    def n_neighbors(self) -> int:
        return min(N_NEIGHBORS, len(self.rows))

    @cached_property
    def spacing(self) -> np.ndarray:
        """(n,) each training row's mean distance to its nearest, in a map with no coordinates."""
        assert self.affinities is not None
        return self.affinities.distances[:, :N_NEIGHBORS].mean(1, dtype=np.float64)

    def laid_out(self) -> np.ndarray:
        """(n, d) the positions of the training rows, in the data's units."""
        return self._in_units(self.embedding)

    def encode(self, rows: Matrix) -> np.ndarray:
        return self.encode_and_mark_copies(rows)[:, :-1]

    def encode_and_mark_copies(self, rows: Matrix) -> np.ndarray:
        """(m, d + 1) each row's position, and then 1 for a training row and 0 for any other."""
        queries = self._as_queries(rows)
        copies = self.index.copies(queries)
        embedding = self.embedding[copies]
        if len(others := np.flatnonzero(copies < 0)):
            embedding[others] = self._interpolated(queries[others])
        return np.column_stack([self._in_units(embedding), copies >= 0])

    def neighbors(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distances to each row's nearest training rows, their positions and their weights, all (m, k)."""
        return self._neighbors(self._as_queries(rows))

    def decode(self, embedding: np.ndarray) -> np.ndarray:
        """The weighted mean of the training rows that are drawn nearest to each position of `embedding`."""
        if self.decoder:
            return self.decoder(embedding)
        held = self.held_rows()
        embedding = self.coordinates.exit.inverse()(embedding) if self.coordinates else embedding
        found = self._on_map.nearest(embedding, self.n_neighbors)
        weights = decoding_weights((self.embedding[found] - embedding[:, None]) / self.width)
        used, columns = np.unique(found.ravel(), return_inverse=True)
        starts = self.n_neighbors * np.arange(len(found) + 1)
        means = dense(sparse.csr_array((weights.ravel(), columns, starts), (len(found), len(used))) @ held[used])
        return self.coordinates.pca.restore(means) if self.coordinates else means

    def held_rows(self) -> Matrix:
        """The training rows as the index holds them: their principal coordinates, or else whole."""
        if not isinstance(self.index, CellIndex | PivotIndex):
            raise ValueError('With metric="precomputed" the rows have no columns, so a place cannot be decoded.')
        return self.index.points

    @cached_property
    def _on_map(self) -> ExactIndex:
        return ExactIndex(self.embedding)

    def _as_queries(self, rows: Matrix) -> Matrix:
        return rounded(self.coordinates.pca.project(rows)) if self.coordinates else self.index.as_queries(rows)

    def _in_units(self, embedding: np.ndarray) -> np.ndarray:
        return self.coordinates.exit(on_grid(embedding)) if self.coordinates else embedding

    def _neighbors(self, queries: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # The cells' float32 rounding depends on a row's companions. With a spare, exact distances settle a near tie.
        count, unit = (N_NEIGHBORS + 1, 1.0) if self.coordinates else (N_NEIGHBORS, self.spacing.mean() or 1.0)
        distances, found = self.index.query(queries, min(count, len(self.rows)))
        distances, found = distances[:, :N_NEIGHBORS].astype(np.float64), np.ascontiguousarray(found[:, :N_NEIGHBORS])
        return distances, found, neighbor_weights(distances / unit)

    def _interpolated(self, queries: Matrix) -> np.ndarray:
        distances, found, weights = self._neighbors(queries)
        proposals, index, own = self.embedding[found], self.index, self.coordinates
        if own is None:
            return self.width * modes(proposals / self.width, weights)
        assert isinstance(index, CellIndex)
        # The mean squared distance to the neighbours, over that among them, is about 1 for a usual row.
        strangeness = (distances**2).mean(1) / (2 * _spreads(index.points, found) + SOFTENING)
        foreignness = np.clip((strangeness - FAMILIAR) / (FOREIGN - FAMILIAR), 0, 1)
        shares = own.encoder_share + (1 - own.encoder_share) * foreignness
        if len(shifted := np.flatnonzero(shares)):
            shifts = own.encoder(queries[shifted])[:, None] - own.encoded[found[shifted]]
            proposals[shifted] += shares[shifted, None, None] * shifts
        embedding = self.width * modes(proposals / self.width, weights)
        if index.is_widened:
            # Rounding can hide a training row from `copies`, and on axes that came after it, it is not at no distance.
            nearest = found[:, 0]
            offsets = (queries - index.points[nearest]) * (np.arange(queries.shape[1]) < index.widths[nearest, None])
            embedding = np.where(squares(offsets)[:, None] < SOFTENING, self.embedding[nearest], embedding)
        return drawn_in(embedding, own.radius) if own.radius else embedding


def on_grid(embedding: np.ndarray) -> np.ndarray:
    """A matrix product's last bits depend on a row's position in its block, which would part duplicates."""
    return (embedding / _GRID).round() * _GRID


def _explained_share(index: CellIndex, embedding: np.ndarray, encoded: np.ndarray) -> float:
    """How much of a training row's offset from its neighbours on the map the encoder accounts for."""
    probed = sample_rows(len(embedding), _PROBED_ROWS)
    found = index.query(index.points[probed], min(N_NEIGHBORS, len(embedding)))[1]
    drawn, linear = ((z[found] - z[probed, None]).reshape(len(probed), -1) for z in (embedding, encoded))
    share = np.median(1 - squares(drawn - linear) / (squares(linear) + SOFTENING**2))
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
