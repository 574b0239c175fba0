"""Plain arrays in HDF5 files and Zarr stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uncrumple._extras import require
from uncrumple._io.arrays.shapes import check_array, flat, flattening, stored_rows
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_matrix
from uncrumple._io.matrix import from_matrix
from uncrumple._io.missing import blanked
from uncrumple._io.stored import StoredRows

_MASKING_ATTRIBUTES = ("_FillValue", "missing_value")  # netCDF's, which xarray also writes to HDF5 and Zarr.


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
    with opened_store(path) as root:
        array = root[key] if key else root
        marks = [np.ravel(array.attrs[name]) for name in _MASKING_ATTRIBUTES if name in array.attrs]
        values = [float(value) for mark in marks if mark.dtype.kind in "fiu" for value in mark]
        return blanked(flat(array[start:stop]), values) if values else flat(array[start:stop])
