"""Dense and sparse arrays in HDF5 files and Zarr stores."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.sources import StoredRows
from uncrumple._extras import require
from uncrumple._io.arrays.shapes import check_array, flat, flattening, stored_rows
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_matrix
from uncrumple._io.matrix import from_matrix
from uncrumple._io.missing import blanked
from uncrumple._limits import check_size


def read_store(path: Path, request: Request) -> Dataset:
    """A plain array in an HDF5 file or a Zarr store."""
    with opened_store(path) as root:
        key = "" if hasattr(root, "shape") else choose_matrix(array_shapes(root), request.key)
        notes = flattening((root[key] if key else root).shape)
        return from_matrix(Dataset(points=stored_array(path, root, key), notes=notes), request)


@contextmanager
def opened_store(path: Path) -> Iterator[Any]:
    if path.is_dir():
        yield require("zarr", extra="dask", purpose="Reading Zarr").open(str(path), mode="r")
    else:
        with require("h5py", extra="cells", purpose="Reading HDF5").File(path, "r") as file:
            yield file


def array_shapes(group: Any, prefix: str = "") -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for key in sorted(group.keys()):
        member = group[key]
        shapes |= {prefix + key: member.shape} if hasattr(member, "shape") else array_shapes(member, f"{prefix}{key}/")
    return shapes


def stored_array(path: Path, root: Any, key: str) -> StoredRows:
    array = root[key] if key else root
    check_array(array.shape, array.dtype)
    unit = array.chunks[0] if array.chunks else 1
    return stored_rows(partial(_store_rows, path.resolve(), key), array.shape, array.dtype, unit)


def _store_rows(path: Path, key: str, start: int, stop: int) -> np.ndarray:
    """With gaps and packed numbers read by netCDF's conventions, which xarray also follows."""
    with opened_store(path) as root:
        array = root[key] if key else root
        rows, attributes = flat(array[start:stop]), dict(array.attrs)
        marks: list[Any] = [attributes.get(name) for name in ("_FillValue", "missing_value")]
        if "_ARRAY_DIMENSIONS" in attributes:  # In Zarr 2, xarray uses the array's own fill value.
            marks.append(getattr(array, "fill_value", None))
        if isinstance(marks[0], str):  # In Zarr 3, it spells out a float's bytes.
            marks[0] = np.frombuffer(base64.b64decode(marks[0]), "<f8")
    if values := [float(value) for mark in map(np.ravel, marks) if mark.dtype.kind in "fiu" for value in mark]:
        rows = blanked(rows, values)
    if attributes.keys() & {"scale_factor", "add_offset"}:
        return (rows * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)).astype(rows.dtype)
    return rows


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
