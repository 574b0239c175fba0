"""The Vietoris-Rips barcodes of a distance matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uncrumple._extras import require
from uncrumple._jit import kernel
from uncrumple.topology._sweep import sweep

# Memory grows with the square of the points for loops, and with the cube or worse for voids.
MAX_POINTS = {0: 20_000, 1: 5_000, 2: 512}


@dataclass(frozen=True, eq=False)
class Barcode:
    """The finite bars of positive length in one degree.

    Attributes
    ----------
    intervals : ndarray of shape (m, 2)
        Birth and death of each bar.
    birth_edges, death_edges : ndarray of shape (m, 2)
        The pairs of points whose distances these are. In degree 0 a birth edge joins a point to itself.

    Examples
    --------
    >>> from uncrumple.topology import persistence
    >>> persistence([[0, 3], [3, 0]], max_dim=0)[0].intervals.tolist()
    [[0.0, 3.0]]
    """

    intervals: np.ndarray
    birth_edges: np.ndarray
    death_edges: np.ndarray


def persistence(distances: ArrayLike, max_dim: int = 1) -> list[Barcode]:
    """Compute Vietoris-Rips persistence, with coefficients mod 2.

    Parameters
    ----------
    distances : array of shape (n, n)
        Symmetric, finite and not negative. The diagonal is taken as zero.
    max_dim : {0, 1, 2}, default=1
        The highest degree. The limits on n are 20,000, 5,000 and 512. Degree 2 needs the ``voids`` extra.

    Returns
    -------
    list of Barcode
        One for each degree from 0 to `max_dim`.

    Examples
    --------
    >>> from scipy.spatial.distance import pdist, squareform
    >>> from uncrumple.topology import persistence
    >>> rectangle = squareform(pdist([[0, 0], [4, 0], [4, 3], [0, 3]]))
    >>> persistence(rectangle)[1].intervals.tolist()
    [[4.0, 5.0]]
    """
    matrix = _checked(distances, max_dim)
    if max_dim == 0:
        merges = spanning_tree(matrix)
        higher = []
    else:
        radius = _enclosing_radius(matrix)
        merges, births, deaths = sweep(len(matrix), _sorted_edges(matrix, radius))
        higher = [(births, deaths), *([void_edges(matrix, radius)] if max_dim == 2 else [])]
    return [_barcode(matrix, *edges) for edges in [(merges[:, [1, 1]], merges), *higher]]


def loop_barcode(matrix: np.ndarray) -> Barcode:
    """Degree 1 of a valid float32 matrix. It is slower than `persistence`, but compiles four kernels fewer."""
    u, v = np.nonzero(np.tril(matrix <= matrix.max(axis=1).min(), -1))
    keys = matrix[u, v].view(np.int32).astype(np.int64) << 32 | u << 16 | v
    return _barcode(matrix, *sweep(len(matrix), np.sort(keys).astype(np.uint32))[1:])


def _checked(distances: ArrayLike, max_dim: int) -> np.ndarray:
    if max_dim not in MAX_POINTS:
        raise ValueError(f"max_dim must be 0, 1 or 2, not {max_dim!r}.")
    matrix = np.asarray(distances)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"distances must be a square matrix, not of shape {matrix.shape}.")
    if len(matrix) > MAX_POINTS[max_dim]:
        raise ValueError(f"Degree {max_dim} takes at most {MAX_POINTS[max_dim]:,} points, not {len(matrix):,}.")
    matrix = np.ascontiguousarray(matrix, dtype=np.float32 if matrix.dtype == np.float32 else np.float64)
    largest = matrix.max(initial=0)
    if not np.isfinite(largest):
        raise ValueError("distances holds NaN or infinite values.")
    if matrix.min(initial=0) < 0:
        raise ValueError("distances holds negative values.")
    if _asymmetry(matrix) > 1e-3 * largest:
        raise ValueError("distances is not symmetric.")
    return matrix


@kernel
def _asymmetry(matrix: np.ndarray) -> float:
    worst = 0.0
    for u in range(len(matrix)):
        for v in range(u):
            worst = max(worst, abs(matrix[u, v] - matrix[v, u]))
    return worst


@kernel
def _enclosing_radius(matrix: np.ndarray) -> float:
    """Past the least row maximum the complex is a cone, in which every bar has ended."""
    reach = np.zeros(len(matrix), matrix.dtype)
    for u in range(len(matrix)):
        for v in range(u):
            reach[u] = max(reach[u], matrix[u, v])
            reach[v] = max(reach[v], matrix[u, v])
    radius = np.inf
    for value in reach:
        radius = min(radius, value)
    return radius


@kernel
def _edges_within(matrix: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    size = len(matrix) * len(matrix) // 2 + 1
    lengths = np.empty(size, matrix.dtype)
    edges = np.empty(size, np.uint32)
    count = 0
    for u in range(len(matrix)):
        for v in range(u):
            lengths[count] = matrix[u, v]
            edges[count] = u << 16 | v
            count += matrix[u, v] <= radius
    return lengths[:count], edges[:count]


def _sorted_edges(matrix: np.ndarray, radius: float) -> np.ndarray:
    """Edges from short to long, each packed as ``u << 16 | v``. Ties go by index."""
    lengths, edges = _edges_within(matrix, radius)
    if matrix.dtype == np.float64:
        return edges[np.argsort(lengths, kind="stable")]
    # Floats that are not negative sort as their bits do, once abs has turned -0.0 into 0.0.
    return _radix_sorted(np.abs(lengths).view(np.uint32), edges)


@kernel
def _radix_sorted(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` in the stable order of their 32-bit `keys`, 11 bits at a time. Both arrays are used up."""
    spare_keys = np.empty_like(keys)
    spare_values = np.empty_like(values)
    for shift in range(0, 32, 11):
        places = np.zeros(2049, np.uint32)
        for key in keys:
            places[(key >> shift & 2047) + 1] += 1
        for digit in range(2048):
            places[digit + 1] += places[digit]
        for i in range(len(keys)):
            digit = keys[i] >> shift & 2047
            place = places[digit]
            spare_keys[place] = keys[i]
            spare_values[place] = values[i]
            places[digit] = place + 1
        keys, values, spare_keys, spare_values = spare_keys, spare_values, keys, values
    return values


def _barcode(matrix: np.ndarray, births: np.ndarray, deaths: np.ndarray) -> Barcode:
    def lengths(edges: np.ndarray) -> np.ndarray:
        return matrix[edges[:, 0], edges[:, 1]] * (edges[:, 0] != edges[:, 1])

    born = lengths(births)
    died = lengths(deaths)
    lasting = died > born
    return Barcode(np.column_stack([born, died])[lasting], births[lasting], deaths[lasting])


@kernel
def spanning_tree(matrix: np.ndarray) -> np.ndarray:
    """Prim's algorithm on a dense (n, n) matrix. Returns the (n - 1, 2) edges."""
    n = len(matrix)
    edges = np.empty((max(n - 1, 0), 2), np.int64)
    outside = np.empty(n, np.int64)
    link = np.empty(n, np.int64)
    gap = np.empty(n, matrix.dtype)
    for i in range(n):
        outside[i] = i
        link[i] = n - 1
        gap[i] = np.inf
    newest = n - 1
    for left in range(n - 1, 0, -1):
        row = matrix[newest]
        best = 0
        least = np.inf
        for i in range(left):
            if row[outside[i]] < gap[i]:
                gap[i] = row[outside[i]]
                link[i] = newest
            if gap[i] < least:
                best = i
                least = gap[i]
        newest = outside[best]
        edges[n - 1 - left, 0] = link[best]
        edges[n - 1 - left, 1] = newest
        outside[best] = outside[left - 1]
        link[best] = link[left - 1]
        gap[best] = gap[left - 1]
    return edges


def void_edges(matrix: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, 2) edges at which voids are born and at which they die, among edges up to `radius`."""
    gudhi = require("gudhi", extra="voids", purpose="Degree-2 persistence")
    pairs = np.empty((0, 4), np.int64)
    if len(matrix) >= 6:  # the smallest void is an octahedron
        lengths = np.tril(matrix, -1).astype(np.float64)
        complex_ = gudhi.SimplexTree.create_from_array(lengths + lengths.T, max_filtration=radius)
        complex_.expansion(3)
        complex_.compute_persistence(homology_coeff_field=2, persistence_dim_max=complex_.dimension() < 3)
        by_degree = complex_.flag_persistence_generators()[1]
        if len(by_degree) > 1:
            pairs = by_degree[1].astype(np.int64)
    return pairs[:, :2], pairs[:, 2:]
