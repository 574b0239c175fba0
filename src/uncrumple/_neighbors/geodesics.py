"""Coordinates whose straight distances are the distances along the manifold (landmark Isomap, made robust)."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import splu

from uncrumple._arrays.duplicates import distinct_rows
from uncrumple._arrays.pca import LandmarkScaling, leading_axes
from uncrumple._arrays.products import times
from uncrumple._arrays.rows import blocks, in_threads, squares
from uncrumple._jit import kernel
from uncrumple._neighbors.index import ExactIndex
from uncrumple._neighbors.kmeans import nearest_centres
from uncrumple._neighbors.precomputed import edge_graph
from uncrumple.topology._circular import farthest_points

GRAPH_ROWS = 20_000  # bounds the sparse factorisation; other rows are interpolated
_GRAPH_NEIGHBORS = 18  # fewer make paths zigzag, and more jump between layers
_MAX_SHEET_DIM = 4  # above this, so few neighbours cannot fix a tangent plane
_TANGENT_SHARE = 0.8  # of a patch's variance, which its tangent axes hold
_FLATNESS = 0.85  # the share of an edge's square that must lie in the tangent planes
_LANDMARKS = 96
_MAX_AXES = 12
_STRAY_SPACING = 1.45  # times that of the points nearby; set on noisy Swiss rolls
_RELAXATIONS = 100

_ROUTE_LANDMARKS = 32
_TRIES = 12  # a bound on time; a sheet with more bridges than this is mostly noise
_CUT_POINTS = 6  # a bridge is a few points wide
_PATCH_POINTS = 36  # enough to reach both layers from a bridge
# The rest were set on Swiss rolls with noise of 0.02 to 0.04, where the true bridges are known.
_THICK = 0.06  # share of a patch's variance off its plane
_BUSY_SHARE = 0.02  # of all paths
_FLAT_ENOUGH = 0.06  # the MDS residual that a hole in the sheet leaves
_WORTH_CUTTING = 0.6  # the share of the residual that may remain


def unrolled(points: np.ndarray, seed: int = 0, n_threads: int = 1) -> np.ndarray:
    """Unroll denoised `points` (n, D) to (n, m), widest axis first, in the same units."""
    core = points[np.sort(np.random.default_rng(seed).permutation(distinct_rows(points))[:GRAPH_ROWS])]
    if len(core) <= 2 * _GRAPH_NEIGHBORS:  # too few to show a shape
        centred = points - points.mean(0)
        return centred @ np.linalg.svd(centred, full_matrices=False)[2].T
    # Strays hang on the graph and never bridge it: one between two layers would ruin every path.
    core = core[~_strays(core, n_threads)]
    graph, dim = _neighbor_graph(core, n_threads)
    core, graph = _in_one_piece(core, graph)
    if 2 <= dim <= _MAX_SHEET_DIM and len(core) > 10 * _GRAPH_NEIGHBORS:  # a curve's own loop is no shortcut
        kept = np.flatnonzero(~bridging_points(core, graph, dim))
        core, graph = _in_one_piece(core[kept], graph[kept][:, kept])
    landmarks = farthest_points(core, _LANDMARKS)
    layout = _relaxed(
        _landmark_scaling(dijkstra(graph, directed=False, indices=landmarks), landmarks), graph, core, dim
    )
    layout = _interpolated(points, core, layout, n_threads)
    layout -= layout.mean(0)
    return layout @ np.linalg.eigh(layout.T @ layout)[1][:, ::-1]


def _strays(points: np.ndarray, n_threads: int) -> np.ndarray:
    """Points much sparser than their own neighbours. A global cut-off would take the sparse end of a sheet too."""
    distances, found = ExactIndex(points).own_neighbors(min(2 * _GRAPH_NEIGHBORS, len(points) - 1), n_threads)
    spacing = distances[:, :12].mean(1)
    return spacing > _STRAY_SPACING * np.median(spacing[found], axis=1)


def _neighbor_graph(points: np.ndarray, n_threads: int) -> tuple[sparse.csr_array, int]:
    """Edges to near neighbours, less those that leave the surface for another layer; and the surface's dimension."""
    n = len(points)
    distances, found = ExactIndex(points).own_neighbors(min(2 * _GRAPH_NEIGHBORS, n - 1), n_threads)
    probes = points[found[:: 1 + n // 200]]
    spectra = np.linalg.svd(probes - probes.mean(1, keepdims=True), compute_uv=False) ** 2
    dim = 1 + int(np.median((spectra.cumsum(1) < _TANGENT_SHARE * spectra.sum(1, keepdims=True)).sum(1)))
    kept = np.broadcast_to(np.arange(found.shape[1]) < _GRAPH_NEIGHBORS, found.shape).copy()
    if dim <= _MAX_SHEET_DIM:
        patches = (points[found[part]] for part in blocks(n, found.shape[1] * points.shape[1]))
        planes = np.concatenate([leading_axes(patch - patch.mean(1, keepdims=True), max(dim, 2)) for patch in patches])
        for rank in range(min(_GRAPH_NEIGHBORS, found.shape[1])):
            edges = (points[found[:, rank]] - points)[:, :, None]
            along = np.minimum(*(squares((ends @ edges)[:, :, 0]) for ends in (planes, planes[found[:, rank]])))
            kept[:, rank] = along >= _FLATNESS * distances[:, rank] ** 2
    return edge_graph(n, np.nonzero(kept)[0], found[kept], distances[kept]), dim


def _relaxed(layout: np.ndarray, graph: sparse.csr_array, points: np.ndarray, dim: int) -> np.ndarray:
    """Give the graph's edges their lengths, by stress majorisation. Paths go round holes, which blows holes up."""
    starts, ends = (graph + graph.T).nonzero()
    starts, ends = starts[starts < ends], ends[starts < ends]
    identity = sparse.eye_array(len(points), format="csr")
    differences = identity[starts] - identity[ends]
    lengths = np.sqrt(squares(differences @ points))
    tether = 1e-4 * lengths.mean() ** 2 / squares(layout).mean()  # a bare chain has no shape of its own
    system, start, solver = (differences.T @ differences + (tether + 1e-10) * identity).tocsc(), layout, None
    # In more dimensions the factors would be dense. But paths are then short, so that Jacobi's steps soon reach far.
    if dim <= _MAX_SHEET_DIM:
        solver = splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    diagonal = system.diagonal()[:, None]
    for _ in range(_RELAXATIONS):
        pulls = np.multiply(tether, start, order="C")
        _add_edges(np.ascontiguousarray(layout), starts, ends, lengths, pulls)
        layout = solver.solve(pulls) if solver else layout + (pulls - times(system.T, layout)) / diagonal
    return layout


@kernel
def _add_edges(layout: np.ndarray, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, out: np.ndarray) -> None:
    """Add each edge, as it points in the `layout` and at its true length, to one end, and take it from the other."""
    for edge in range(len(starts)):
        start, end, squared = starts[edge], ends[edge], 0.0
        for axis in range(layout.shape[1]):
            squared += (layout[start, axis] - layout[end, axis]) ** 2
        stretch = lengths[edge] / np.sqrt(squared) if squared else 0.0
        for axis in range(layout.shape[1]):
            step = stretch * (layout[start, axis] - layout[end, axis])
            out[start, axis] += step
            out[end, axis] -= step


def _interpolated(points: np.ndarray, core: np.ndarray, layout: np.ndarray, n_threads: int) -> np.ndarray:
    """Each point's place: its nearest core point's, plus its offset along the surface there."""
    index, hosts = ExactIndex(core), nearest_centres(points, core, n_threads)
    placed = layout[hosts]
    loose = np.flatnonzero((points != core[hosts]).any(1))
    loose = loose[np.argsort(hosts[loose], kind="stable")]  # so that a block has few hosts

    def move(part: slice) -> None:
        rows = loose[part]
        host, own = np.unique(hosts[rows], return_inverse=True)
        near = index.nearest(core[host], min(_GRAPH_NEIGHBORS, len(core)))
        offsets = core[near] - core[host, None]
        axes = leading_axes(offsets, min(layout.shape[1], points.shape[1], 3)).swapaxes(1, 2)
        tangent = offsets @ axes
        moves = layout[near] - layout[host, None]
        # The nearest rotation, not the best linear map, which would magnify directions the patch hardly spans.
        left, _, right = np.linalg.svd(tangent.swapaxes(1, 2) @ moves, full_matrices=False)
        placed[rows] += ((points[rows] - core[hosts[rows]])[:, None] @ axes[own] @ (left @ right)[own])[:, 0]

    in_threads(move, blocks(len(loose), 4 * _GRAPH_NEIGHBORS * points.shape[1]), n_threads)
    return placed


def _in_one_piece(points: np.ndarray, graph: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """Drop tiny components. Join each other one to its nearest by their shortest straight edge, until one is left."""
    labels = connected_components(graph, directed=False)[1]
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes[labels] >= min(_GRAPH_NEIGHBORS // 2, sizes.max()))
    points = points[kept]
    graph = graph[kept][:, kept]
    while (parts := connected_components(graph, directed=False))[0] > 1:
        labels = parts[1]
        bridges = []
        for label in np.argsort(np.bincount(labels))[:-1]:
            inside = np.flatnonzero(labels == label)
            outside = np.flatnonzero(labels != label)
            partners = outside[ExactIndex(points[outside]).nearest(points[inside], 1)[:, 0]]
            gaps = np.linalg.norm(points[inside] - points[partners], axis=1)
            bridges.append((gaps.min(), inside[gaps.argmin()], partners[gaps.argmin()]))
        lengths, starts, ends = zip(*bridges, strict=True)
        graph = graph + edge_graph(len(points), starts, ends, lengths)
    return points, graph


def _landmark_scaling(distances: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Coordinates from the (L, n) lengths of the paths from the `landmarks`."""
    squared = distances**2
    scaling = LandmarkScaling(squared[:, landmarks])
    values = scaling.values
    # Paths on a graph zigzag. Axes no stronger than the largest negative eigenvalue hold only that error.
    kept = np.flatnonzero(values > max(-values[0], 1e-9 * values[-1]))
    kept = np.union1d(kept, np.flatnonzero(values > 1e-9 * values[-1])[-2:])[::-1][:_MAX_AXES]
    return scaling.coordinates(squared.T, kept)


def bridging_points(points: np.ndarray, graph: sparse.csr_array, dim: int) -> np.ndarray:
    """Mask (n,) of points whose removal makes a connected `graph` much flatter in `dim` dimensions.

    One bridge between two layers of a sheet is enough to bend every long path.
    A bridge carries many shortest paths and, unlike a narrow strip of the sheet, is not flat. The busiest such
    spots are cut in turn, and the best stage is kept.
    """
    index = ExactIndex(points)
    landmarks = farthest_points(points, _ROUTE_LANDMARKS)
    cut = np.zeros(len(points), bool)
    spared = np.isin(np.arange(len(points)), landmarks)
    thickness = np.concatenate(
        [
            _thickness(points[index.nearest(points[part], _PATCH_POINTS)], dim)
            for part in blocks(len(points), _PATCH_POINTS * points.shape[1])
        ]
    )
    thick = thickness > max(_THICK, 3 * np.median(thickness))
    distances, traffic = _routes(graph, cut, landmarks)
    best = cut
    least = _WORTH_CUTTING * _mds_residual(distances, dim)
    for _ in range(_TRIES):
        suspicion = traffic * (thick & ~spared)
        if least < _WORTH_CUTTING * _FLAT_ENOUGH or suspicion.max() < _BUSY_SHARE * len(landmarks) ** 2:
            break
        spot = np.zeros(len(points), bool)
        spot[index.nearest(points[[suspicion.argmax()]], _CUT_POINTS)] = True
        trial = cut | (spot & ~spared)
        distances, rerouted = _routes(graph, trial, landmarks)
        if not np.isfinite(distances).all():  # the only way between two parts is no shortcut
            spared |= spot
            continue
        cut = trial
        traffic = rerouted
        if (residual := _mds_residual(distances, dim)) < least:
            best = cut
            least = _WORTH_CUTTING * residual
    return best


def _thickness(patches: np.ndarray, dim: int) -> np.ndarray:
    """The share of each patch's (p, k, W) variance that lies off its plane."""
    patches = patches - patches.mean(1, keepdims=True)
    return 1 - squares(patches @ leading_axes(patches, dim).swapaxes(1, 2)).sum(1) / squares(patches).sum(1)


def _routes(graph: sparse.csr_array, cut: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances (L, L) among the landmarks without the `cut` points, and how many of those paths cross each point."""
    kept = sparse.diags_array((~cut).astype(float))
    distances, before = dijkstra(kept @ graph @ kept, directed=False, indices=landmarks, return_predecessors=True)
    traffic = np.zeros(len(cut))
    sources = np.repeat(np.arange(len(landmarks)), len(landmarks))
    at = np.tile(landmarks, len(landmarks))
    while len(at):
        np.add.at(traffic, at, 1)
        at = before[sources, at]
        sources, at = sources[at >= 0], at[at >= 0]
    return distances[:, landmarks], traffic


def _mds_residual(distances: np.ndarray, dim: int) -> float:
    """What a flat layout leaves unexplained, as a share of the whole."""
    squared = distances**2
    values = np.linalg.eigvalsh(squared.mean(0) + squared.mean(1)[:, None] - squared - squared.mean())
    return float(np.linalg.norm(values[:-dim]) / np.linalg.norm(values))
