"""Compressed sparse rows in HDF5 or Zarr, read a chunk at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.limits import check_size
from uncrumple._io.arrays.stores import opened_store
from uncrumple._io.stored import StoredRows


def stored_sparse(path: Path, group: Any, key: str, shape: tuple[int, ...]) -> StoredRows:
    check_size(*shape)
    dtype = np.dtype(np.float64 if group["data"].dtype == np.float64 else np.float32)
    read = partial(_sparse_rows, path.resolve(), key, shape[1], dtype)
    return StoredRows.regular(read, (shape[0], shape[1]), dtype, group["data"].shape[0] * (dtype.itemsize + 4))


def _sparse_rows(path: Path, key: str, width: int, dtype: np.dtype, start: int, stop: int) -> sparse.csr_matrix:
    with opened_store(path) as root:
        offsets = root[key]["indptr"][start : stop + 1]
        values, columns = (root[key][name][offsets[0] : offsets[-1]] for name in ("data", "indices"))
    rows = sparse.csr_matrix((values.astype(dtype), columns, offsets - offsets[0]), shape=(stop - start, width))
    rows.check_format()
    return rows
