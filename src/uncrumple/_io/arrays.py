"""Files of arrays: .npy, .npz, .mat, HDF5 and Zarr."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_matrix
from uncrumple._io.roles import Table, from_matrix, from_table
from uncrumple._io.stored import StoredRows, check_loadable

Shapes = Mapping[str, tuple[int, ...]]


def read_npy(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        shape, dtype = _npy_header(stream)
    _check(shape, dtype)
    if dtype.names:
        check_loadable(shape[0] * dtype.itemsize)
        return from_table(Table(pd.DataFrame(np.load(path)), list(dtype.names)), request)

    def rewrite(target: Path, points: np.ndarray) -> None:
        with target.open("wb") as stream:
            np.save(stream, _like(points, shape, dtype))

    points = _stored(partial(_npy_rows, path.resolve()), shape, dtype)
    return from_matrix(Dataset(points=points, notes=_flattening(shape), rewrite=rewrite), request)


def read_npz(path: Path, request: Request) -> Dataset:
    with zipfile.ZipFile(path) as archive:
        headers = {name.removesuffix(".npy"): _npy_header(archive.open(name)) for name in archive.namelist()}
    shapes = {key: shape for key, (shape, dtype) in headers.items() if not dtype.hasobject}
    with np.load(path) as arrays:
        if {"format", "shape", "data"} <= shapes.keys():
            _check(tuple(arrays["shape"]), headers["data"][1])
            check_loadable(shapes["data"][0] * 12)
            return from_matrix(Dataset(points=sparse.csr_matrix(sparse.load_npz(path))), request)

        def save(target: Path, key: str, matrix: np.ndarray) -> None:
            with np.load(path) as others, target.open("wb") as stream:
                members: dict[str, Any] = {**others, key: matrix}
                np.savez_compressed(stream, **members)

        return _from_named_arrays(shapes, arrays.__getitem__, save, request)


def read_mat(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        is_hdf5 = scipy.io.matlab.matfile_version(stream)[0] == 2
    if is_hdf5:
        with opened_store(path) as file:  # MATLAB stores column by column, so HDF5 sees the transpose.
            shapes = {key: shape[::-1] for key, shape in array_shapes(file).items() if not key.startswith("#")}
            return _from_named_arrays(shapes, lambda key: file[key][()].T, None, request)

    def load(key: str) -> Any:
        return scipy.io.loadmat(path, variable_names=[key])[key]

    def save(target: Path, key: str, matrix: np.ndarray) -> None:
        others = {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
        scipy.io.savemat(target, others | {key: matrix}, appendmat=False, do_compression=True)

    variables = [variable for variable in scipy.io.whosmat(path) if variable[2] not in ("struct", "object")]
    is_sparse = [key for key, _, kind in variables if kind == "sparse"]
    return _from_named_arrays({key: shape for key, shape, _ in variables}, load, save, request, is_sparse)


def read_store(path: Path, request: Request) -> Dataset:
    """A plain array in an HDF5 file or a Zarr store."""
    with opened_store(path) as root:
        key = "" if hasattr(root, "shape") else choose_matrix(array_shapes(root), request.key)
        notes = _flattening((root[key] if key else root).shape)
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
    _check(array.shape, array.dtype)
    unit = array.chunks[0] if array.chunks else 1
    return _stored(partial(_store_rows, path.resolve(), key), array.shape, array.dtype, unit)


def _from_named_arrays(
    shapes: Shapes,
    load: Callable[[str], Any],
    save: Callable[[Path, str, np.ndarray], None] | None,
    request: Request,
    is_sparse: list[str] | None = None,
) -> Dataset:
    """One matrix as the points. Vectors with one entry to a row are carried."""
    key = choose_matrix(shapes, request.key)
    shape = shapes[key]
    _check(shape, np.dtype(float))
    if key not in (is_sparse or []):
        check_loadable(math.prod(shape) * 8)
    matrix = load(key)
    _check(shape, matrix.dtype)
    whole = Dataset(points=sparse.csr_matrix(matrix) if sparse.issparse(matrix) else _flat(matrix))
    whole.notes = _flattening(shape) + ([f"Read the array {key!r}."] if len(shapes) > 1 and not request.key else [])
    if save:
        whole.rewrite = lambda target, points: save(target, key, _like(points, shape, matrix.dtype))
    dataset_rows = whole.points.shape[request.transpose]
    vectors = [name for name, size in shapes.items() if name != key and dataset_rows in size[:2]]
    columns = {name: _column(load(name)) for name in vectors if math.prod(shapes[name]) == dataset_rows}
    return from_matrix(whole, request, annotations=pd.DataFrame(columns))


def _column(vector: Any) -> np.ndarray:
    values = np.ravel(vector.toarray() if sparse.issparse(vector) else vector)
    if values.dtype == object:  # A MATLAB cell array.
        return np.array([" ".join(map(str, np.ravel(cell))) for cell in values])
    return (
        np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(values.dtype.newbyteorder("="))
    )


def _npy_header(stream: Any) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
    return shape, dtype


def _check(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not shape or not all(shape):
        raise ValueError(f"The array has no rows to embed: its shape is {shape}.")
    check_size(shape[0], math.prod(shape[1:]))
    if dtype.hasobject or (dtype.kind not in "fiub" and not dtype.names):
        raise ValueError(f"The array holds {dtype.name}, not real numbers.")


def _stored(read: Callable[[int, int], np.ndarray], shape: tuple[int, ...], dtype: np.dtype, unit: int = 1) -> Any:
    flat, dtype = (shape[0], math.prod(shape[1:])), _float_type(dtype)
    return StoredRows.regular(read, flat, dtype, math.prod(shape) * dtype.itemsize, unit)


def _npy_rows(path: Path, start: int, stop: int) -> np.ndarray:
    # Mapped afresh for each chunk, so that the pages already read do not count as the process's memory.
    return _flat(np.array(np.load(path, mmap_mode="r")[start:stop]))


def _store_rows(path: Path, key: str, start: int, stop: int) -> np.ndarray:
    with opened_store(path) as root:
        return _flat((root[key] if key else root)[start:stop])


def _float_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _flat(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.reshape(len(array), -1), _float_type(array.dtype))


def _flattening(shape: tuple[int, ...]) -> list[str]:
    return [f"Each {' x '.join(map(str, shape[1:]))} entry was flattened into a row."] if len(shape) > 2 else []


def _like(points: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return points.reshape(shape).astype(_float_type(dtype))
