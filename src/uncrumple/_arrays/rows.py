"""Small operations on rows that hold for dense and sparse matrices alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from uncrumple._arrays.products import sparse_squares

Matrix: TypeAlias = Any  # an ndarray or a CSR array, of shape (n, D)
MapRows: TypeAlias = Callable[..., np.ndarray]  # `map_rows_here`, or the same on a cluster

_BLOCK_CELLS = 1 << 21
_BLOCK_ROWS = 4096
_SHUFFLED_ROWS = 1_000_000  # a shuffle makes a small sample part of a larger one, but costs memory for every row


def blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Runs of rows that are small enough to be made dense and to stay near the cache."""
    return runs(n_rows, max(4, min(_BLOCK_ROWS, _BLOCK_CELLS // max(n_columns, 1))))


def small_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Runs of rows that stay in the nearest large cache, for work that passes over them more than once."""
    return blocks(n_rows, 16 * n_columns)


def even_blocks(n_rows: int) -> list[slice]:
    """Runs of rows, of which even small data has enough for a few threads."""
    return runs(n_rows, min(_BLOCK_ROWS, -(-n_rows // 4)))


def runs(n_rows: int, size: int) -> list[slice]:
    """The rows, `size` at a time."""
    return [slice(start, min(start + max(size, 1), n_rows)) for start in range(0, n_rows, max(size, 1))]


def sample_rows(n_rows: int, count: int, seed: int | np.random.Generator = 0) -> np.ndarray:
    """The positions of `count` random rows, or of all where there are no more, in rising order."""
    if n_rows <= count:
        return np.arange(n_rows)
    rng = np.random.default_rng(seed)
    if rng is not seed:
        # The caller may have dealt the rows into groups with the same seed, and we would draw one group alone.
        rng = rng.spawn(1)[0]
    return np.sort(rng.permutation(n_rows)[:count] if n_rows <= _SHUFFLED_ROWS else rng.choice(n_rows, count, False))


def median_rows(n_rows: int, n_columns: int) -> np.ndarray:
    """Enough rows for a median that lies among the others, and fewer where they are wide."""
    return np.arange(0, n_rows, 1 + n_rows // int(np.clip(64_000 // max(n_columns, 1), 32, 1000)))


def side_by_side(tasks: Sequence[Callable[[], Any]], n_threads: int) -> list[Any]:
    """The result of each task. They are begun in their order, so the longest should come first."""
    return in_threads(lambda task: task(), tasks, n_threads)


def in_threads(work: Callable[[Any], Any], parts: Sequence[Any], n_threads: int) -> list[Any]:
    """`work` applied to each part, in order. Meant for work that releases the GIL."""
    if n_threads == 1 or len(parts) == 1:
        return [work(part) for part in parts]
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(pool.map(work, parts))
    finally:
        pool.shutdown(cancel_futures=True)


def map_rows_here(
    function: Callable[..., np.ndarray], rows: np.ndarray, tables: Sequence[np.ndarray], out: np.ndarray, n_threads: int
) -> np.ndarray:
    """`out`, filled a block at a time with `function` of those `rows` of each of the `tables`, in float64."""

    def fill(part: slice) -> None:
        out[part] = function(*(table[rows[part]].astype(np.float64, order="C", copy=False) for table in tables))

    in_threads(fill, even_blocks(len(rows)), n_threads)
    return out


def dense(rows: Matrix) -> np.ndarray:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def values_per_row(rows: Matrix) -> int:
    """How many values a row holds, on average."""
    return 1 + rows.nnz // max(rows.shape[0], 1) if sparse.issparse(rows) else int(rows.shape[1])


def stored_values(rows: Matrix) -> np.ndarray:
    """With `with_values`, `by_column` and `by_row`, for arithmetic that keeps zeros and so keeps rows sparse."""
    return rows.data if sparse.issparse(rows) else rows


def with_values(rows: Matrix, values: np.ndarray) -> Matrix:
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape) if sparse.issparse(rows) else values


def by_column(rows: Matrix, factors: np.ndarray) -> np.ndarray:
    return factors[rows.indices] if sparse.issparse(rows) else factors


def by_row(rows: Matrix, factors: np.ndarray) -> np.ndarray:
    return np.repeat(factors, np.diff(rows.indptr)) if sparse.issparse(rows) else factors[:, None]


def squares(vectors: np.ndarray) -> np.ndarray:
    """Squared lengths along the last axis."""
    return np.einsum("...i,...i->...", vectors, vectors)


def sums_at(places: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """(c, size) float32 sums of the columns of `values` (c, e) at `places` (e,)."""
    sums = np.zeros((len(values), size), np.float32)
    for total, own in zip(sums, values, strict=True):
        np.add.at(total, places, own)
    return sums


def unit_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks with zero mean and unit length, whose dot product is Spearman's correlation."""
    ranks = np.empty(len(values))
    ranks[np.argsort(values)] = np.linspace(-1, 1, len(values))
    return ranks / np.linalg.norm(ranks)


def squared_distances_to(rows: Matrix, centre: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """(n,) squared distances from `centre` (D,), after each column is multiplied by its one of `weights`."""
    factors = np.ones(len(centre)) if weights is None else weights**2
    if sparse.issparse(rows):
        return sparse_squares(rows, centre.astype(np.float64, copy=False), factors)
    offsets = (rows[part] - centre for part in small_blocks(*rows.shape))
    return np.concatenate([squares(own if weights is None else own * weights) for own in offsets])


def distances_within(points: np.ndarray) -> np.ndarray:
    """(n, n) distances among a batch of dense `points` near the origin, from one matrix product."""
    lengths = squares(points)
    matrix = points @ (-2 * points.T)
    matrix += lengths
    matrix += lengths[:, None]
    np.fill_diagonal(matrix, 0)
    return np.sqrt(np.maximum(matrix, 0, out=matrix), out=matrix)


def column_variances(rows: Matrix) -> np.ndarray:
    if not sparse.issparse(rows):
        return rows.var(axis=0)
    mean, n_rows = rows.mean(axis=0), rows.shape[0]
    stored = np.bincount(rows.indices, (rows.data - mean[rows.indices]) ** 2, len(mean))
    return (stored + (n_rows - np.bincount(rows.indices, minlength=len(mean))) * mean**2) / n_rows
