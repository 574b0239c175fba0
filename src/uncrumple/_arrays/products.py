"""Passes over sparse rows. SciPy's are compiled for the oldest processors, or copy the values at each step."""

from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._jit import kernel

_LANES = 4  # columns. Fewer than this are worked on one by one


def times(rows: Any, matrix: np.ndarray) -> np.ndarray:
    """``rows @ matrix``, for dense or CSR rows of the matrix's type."""
    if not sparse.issparse(rows):
        return rows @ matrix
    width = matrix.shape[1]
    padded = np.zeros((len(matrix), width + -width % _LANES), np.result_type(rows.dtype, matrix.dtype))
    padded[:, :width] = matrix
    out = np.zeros((rows.shape[0], padded.shape[1]), padded.dtype)
    _add_products(rows.indptr, rows.indices, rows.data.astype(padded.dtype, copy=False), padded, out)
    return out[:, :width]


def sparse_squares(rows: sparse.csr_array, centre: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(n,) sums over the columns of ``factors * (rows - centre) ** 2``."""
    out = np.full(rows.shape[0], centre @ (factors * centre))
    _add_squares(rows.indptr, rows.indices, rows.data.astype(np.float64, copy=False), 2 * centre, factors, out)
    return np.maximum(out, 0)


@kernel
def _add_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    width = np.uint64(matrix.shape[1])
    for i in range(len(out)):
        own, at = values[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        # Four values at a time, or each would wait for the sums that the last one stored.
        for j in range(0, len(own) - 3, 4):
            a, b, c, d = np.uint32(at[j]), np.uint32(at[j + 1]), np.uint32(at[j + 2]), np.uint32(at[j + 3])
            p, q, r, s = own[j], own[j + 1], own[j + 2], own[j + 3]
            for axis in range(width):
                out[i, axis] += p * matrix[a, axis] + q * matrix[b, axis] + r * matrix[c, axis] + s * matrix[d, axis]
        for j in range(len(own) - len(own) % 4, len(own)):
            for axis in range(width):
                out[i, axis] += own[j] * matrix[np.uint32(at[j]), axis]


@kernel
def _add_squares(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, twice: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            column = np.uint32(columns[j])
            total += factors[column] * values[j] * (values[j] - twice[column])
        out[i] += total
