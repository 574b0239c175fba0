"""Finding equal rows, dense or sparse. A hash only proposes them, and their values decide."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from uncrumple._arrays.rows import Matrix, blocks, small_blocks, values_per_row

SAME_ROW = 1e-5  # of the RMS radius: wider than float32's rounding, and too narrow to catch another row
_KEY_COLUMNS = 4


def unique_rows(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, rising, and for every row the position of its own among those."""
    leaders = _first_equal(rows)
    is_first = leaders == np.arange(len(leaders))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[leaders]


def distinct_rows(rows: Matrix) -> np.ndarray:
    """The first of each set of equal rows, rising."""
    return unique_rows(rows)[0]


class RowLookup:
    """Finds queries among `rows`, or among those of them at the positions `among`."""

    def __init__(self, rows: Matrix, among: np.ndarray | slice = slice(None)) -> None:
        keys, positions = _keys(rows)[among], np.arange(rows.shape[0])[among]
        order = np.argsort(keys)
        self._rows, self._keys, self._positions = rows, keys[order], positions[order]

    def find(self, queries: Matrix) -> np.ndarray:
        """(m,) the position of a row that equals each query, or -1."""
        keys = _keys(queries)
        starts, stops = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        found = np.full(len(keys), -1)
        while len(pending := np.flatnonzero((starts < stops) & (found < 0))):
            candidates = self._positions[starts[pending]]
            found[pending] = np.where(_are_equal(queries, pending, self._rows, candidates), candidates, -1)
            starts[pending] += 1
        return found


class NearCopies:
    """Recognises rows that may have been rounded, by their `keys`: their coordinates along `key_directions`."""

    def __init__(self, keys: np.ndarray) -> None:
        self._tree = KDTree(keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """(m,) the position of the row that each is, or -1."""
        found = self._tree.query(keys, distance_upper_bound=SAME_ROW)[1]
        return np.where(found < self._tree.n, found, -1)


def key_directions(width: int) -> np.ndarray:
    """(width, 4) fixed directions that mix all columns, so that rows which differ in any have different keys."""
    return np.random.default_rng(0).normal(size=(width, _KEY_COLUMNS))


def _first_equal(rows: Matrix) -> np.ndarray:
    keys = _keys(rows)
    if np.diff(np.sort(keys)).all():  # which is many times quicker than finding where each went
        return np.arange(len(keys))
    _, firsts, sets = np.unique(keys, return_index=True, return_inverse=True)
    leaders = firsts[sets]
    followers = np.flatnonzero(leaders != np.arange(len(leaders)))
    if len(strangers := followers[~_are_equal(rows, followers, rows, leaders[followers])]):
        leaders[strangers] = strangers[_first_equal(rows[strangers])]
    return leaders


def _are_equal(rows: Matrix, some: np.ndarray, others: Matrix, partners: np.ndarray) -> np.ndarray:
    are_equal = np.empty(len(some), bool)
    for part in blocks(len(some), max(values_per_row(rows), values_per_row(others))):
        differences = _bits(rows[some[part]]) != _bits(others[partners[part]])
        are_equal[part] = np.ravel(differences.sum(axis=1)) == 0
    return are_equal


def _keys(rows: Matrix) -> np.ndarray:
    """(n,) a multilinear hash of the values' bits. Integer sums are exact, so no column can drown out another."""
    weights = np.random.default_rng(0).integers(1 << 64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
    keys = np.empty(rows.shape[0], np.uint64)
    if sparse.issparse(rows):
        for part in small_blocks(len(keys), values_per_row(rows)):
            starts = rows.indptr[part.start : part.stop + 1]
            own = slice(starts[0], starts[-1])
            sums = np.r_[np.uint64(0), np.cumsum(_folded(_bits(rows.data[own])) * weights.take(rows.indices[own]))]
            keys[part] = np.diff(sums[starts - starts[0]])
        return keys
    for part in small_blocks(*rows.shape):
        keys[part] = np.einsum("ij,j->i", _folded(_bits(rows[part])), weights)
    return keys


def _bits(rows: Matrix) -> Matrix:
    """The values as integers, by which NaN equals itself. Adding 0 turns -0 into 0."""
    if sparse.issparse(rows):
        return sparse.csr_array((_bits(rows.data), rows.indices, rows.indptr), rows.shape)
    return np.add(rows, 0.0, dtype=np.float64).view(np.uint64)


def _folded(bits: np.ndarray) -> np.ndarray:
    """Round numbers differ only in their high bits, which a product would push out."""
    return bits ^ (bits >> np.uint64(32))
