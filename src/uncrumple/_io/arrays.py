"""Files of arrays, as rows of floats: NumPy's, HDF5, Zarr and MATLAB's."""

import base64
import io
import math
import struct
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from uncrumple._arrays.sources import StoredRows
from uncrumple._data.names import choose_matrix
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.matrix import from_matrix
from uncrumple._io.missing import blanked
from uncrumple._io.roles import Table, from_table
from uncrumple._limits import check_loadable, check_size

Shapes = Mapping[str, tuple[int, ...]]

_HEADER_BYTES = 128
_WORKSPACE_OFFSET = slice(116, 124)  # Where the header says that the contents of objects are.


def check_array(shape: tuple[int, ...], dtype: np.dtype, *, are_distances: bool = False) -> None:
    if not shape or not all(shape):
        raise ValueError(f"The array has no rows to embed: its shape is {shape}.")
    check_size(shape[0], math.prod(shape[1:]), are_distances=are_distances)
    if dtype.hasobject or (dtype.kind not in "fiub" and (not dtype.names or len(shape) > 1)):
        raise ValueError(f"The array holds {dtype.name}, not real numbers.")


def stored_rows(read: Callable[[int, int], np.ndarray], shape: tuple[int, ...], dtype: np.dtype, unit: int = 1) -> Any:
    dtype = float_type(dtype)
    return StoredRows.regular(read, (shape[0], math.prod(shape[1:])), dtype, math.prod(shape) * dtype.itemsize, unit)


def float_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def flat(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.reshape(len(array), -1), float_type(array.dtype))


def flattening(shape: tuple[int, ...]) -> list[str]:
    return [f"Each {' x '.join(map(str, shape[1:]))} entry was flattened into a row."] if len(shape) > 2 else []


def like(points: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return points.reshape(shape).astype(float_type(dtype))


def from_named_arrays(
    shapes: Shapes,
    load: Callable[[str], Any],
    save: Callable[[Path, str, np.ndarray], None] | None,
    request: Request,
    sparse_keys: Collection[str] = (),
) -> Dataset:
    """One matrix as the points. Vectors with one entry to a row are carried."""
    key = choose_matrix(shapes, request.key)
    shape = shapes[key]
    check_array(shape, np.dtype(float), are_distances=request.distances)
    if key not in sparse_keys:
        check_loadable(math.prod(shape) * 8)
    matrix = load(key)
    check_array(shape, matrix.dtype, are_distances=request.distances)
    whole = Dataset(points=sparse.csr_matrix(matrix, dtype=float) if sparse.issparse(matrix) else flat(matrix))
    whole.notes = flattening(shape) + ([f"Read the array {key!r}."] if len(shapes) > 1 and not request.key else [])
    if save:
        whole.rewrite = lambda target, points: save(target, key, like(points, shape, matrix.dtype))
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


def read_npy(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        shape, dtype = _npy_header(stream)
    check_array(shape, dtype)
    if dtype.names:
        check_loadable(shape[0] * dtype.itemsize)
        return from_table(Table(pd.DataFrame(np.load(path)), list(dtype.names)), request)

    def rewrite(target: Path, points: np.ndarray) -> None:
        with target.open("wb") as stream:
            np.save(stream, like(points, shape, dtype))

    points = stored_rows(partial(_npy_rows, path.resolve()), shape, dtype)
    return from_matrix(Dataset(points=points, notes=flattening(shape), rewrite=rewrite), request)


def read_npz(path: Path, request: Request) -> Dataset:
    with zipfile.ZipFile(path) as archive:
        headers = {name.removesuffix(".npy"): _npy_header(archive.open(name)) for name in archive.namelist()}
    shapes = {key: shape for key, (shape, dtype) in headers.items() if not dtype.hasobject}
    with np.load(path) as arrays:
        if {"format", "shape", "data"} <= shapes.keys():
            check_array(tuple(arrays["shape"]), headers["data"][1], are_distances=request.distances)
            check_loadable(shapes["data"][0] * 12)
            return from_matrix(Dataset(points=sparse.csr_matrix(sparse.load_npz(path))), request)

        if shapes.keys() >= {"data", "mask"} and shapes["data"] == shapes["mask"] and headers["mask"][1] == np.bool_:
            del shapes["mask"]  # The two parts of a masked array.
            return from_named_arrays(shapes, partial(_unmasked, arrays), None, request)

        def save(target: Path, key: str, matrix: np.ndarray) -> None:
            with np.load(path) as others, target.open("wb") as stream:
                members: dict[str, Any] = {**others, key: matrix}
                np.savez_compressed(stream, **members)

        return from_named_arrays(shapes, arrays.__getitem__, save, request)


def _npy_header(stream: Any) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
    return shape, dtype


def _npy_rows(path: Path, start: int, stop: int) -> np.ndarray:
    # Mapped afresh for each chunk, so that the pages already read do not count as the process's memory.
    return flat(np.array(np.load(path, mmap_mode="r")[start:stop]))


def _unmasked(arrays: Any, key: str) -> np.ndarray:
    return np.where(arrays["mask"], np.nan, arrays[key]) if key == "data" else arrays[key]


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


def read_mat(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        version = scipy.io.matlab.matfile_version(stream)[0]
    if version == 2:
        with opened_store(path) as file:
            shapes = _shapes(file)
            sparse_keys = [key for key in shapes if "MATLAB_sparse" in file[key].attrs]
            return from_named_arrays(shapes, lambda key: _value(file[key]), None, request, sparse_keys)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy gives all objects one name, and then warns of the repeats.
        variables = {key: value for key, value in scipy.io.loadmat(path).items() if not key.startswith("__")}
    arrays = dict(_arrays(variables))
    plain = {key: value.shape for key, value in arrays.items() if "/" not in key}
    if request.key in plain or (
        request.key is None and any(min(shape[:2]) > 1 < len(shape) for shape in plain.values())
    ):
        arrays = {key: arrays[key] for key in plain}  # A struct beside the matrix holds its settings.
    shapes = {key: value.shape for key, value in arrays.items()}
    key = choose_matrix(shapes, request.key)
    if arrays[key].dtype.kind in "iu":  # MATLAB stores whole doubles in the smallest type that holds them.
        arrays[key] = arrays[key].astype(float)

    def save(target: Path, key: str, matrix: np.ndarray) -> None:
        with path.open("rb") as stream:
            if version == 1 and stream.read(_HEADER_BYTES)[-2:] == np.uint16(0x4D49).tobytes():
                target.write_bytes(_with_variable(stream, key, matrix))
            else:
                scipy.io.savemat(target, variables | {key: matrix}, appendmat=False, do_compression=True)

    sparse_keys = [key for key, value in arrays.items() if sparse.issparse(value)]
    return from_named_arrays(shapes, arrays.__getitem__, save if key in plain else None, request, sparse_keys)


def _arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """In a struct, one is named `struct/field`. Objects and functions, which have their own types, are left out."""
    for key, value in variables.items():
        if sparse.issparse(value) or (type(value) is np.ndarray and not value.dtype.names):
            yield prefix + key, value
        elif type(value) is np.ndarray and value.size == 1:
            yield from _arrays(dict(zip(value.dtype.names or (), value.item(), strict=True)), f"{prefix}{key}/")


def _with_variable(stream: BinaryIO, key: str, matrix: np.ndarray) -> bytearray:
    """The file with one variable replaced. The others are copied as bytes, since loading changes their classes."""
    scipy.io.savemat(new := io.BytesIO(), {key: matrix}, do_compression=True)
    variables = scipy.io.matlab.varmats_from_mat(stream)
    content = bytearray(variables[0][1].getvalue()[:_HEADER_BYTES])
    for name, variable in variables:
        if not name:
            content[_WORKSPACE_OFFSET] = struct.pack("=Q", len(content))
        content += (new if name == key else variable).getvalue()[_HEADER_BYTES:]
    return content


def _shapes(group: Any, prefix: str = "") -> dict[str, tuple[int, ...]]:
    """MATLAB stores column by column, so HDF5 sees the transpose."""
    shapes: dict[str, tuple[int, ...]] = {}
    for name, member in group.items():
        # An object, such as a table or a string, is a few numbers that point to its contents.
        if name.startswith("#") or {"MATLAB_object_decode", "MATLAB_empty"} & set(member.attrs):
            continue
        if "MATLAB_sparse" in member.attrs:
            shapes[prefix + name] = (int(member.attrs["MATLAB_sparse"]), len(member["jc"]) - 1)
        elif hasattr(member, "shape"):
            shapes[prefix + name] = member.shape[::-1][: 1 if _is_text(member) else None]
        else:
            shapes |= _shapes(member, f"{prefix}{name}/")
    return shapes


def _value(member: Any) -> Any:
    if "MATLAB_sparse" in member.attrs:
        shape = (int(member.attrs["MATLAB_sparse"]), len(member["jc"]) - 1)
        if "data" not in member:
            return sparse.csc_matrix(shape)
        check_loadable(member["data"].size * 12)
        matrix = sparse.csc_matrix(tuple(np.ravel(member[name]) for name in ("data", "ir", "jc")), shape)
        matrix.check_format()
        return matrix
    if member.attrs.get("MATLAB_empty") or not hasattr(member, "shape"):
        return np.array([])
    array = member[()].T
    if _is_text(member):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in np.atleast_2d(array)])
    if array.dtype == object:
        cells = np.empty(array.size, object)
        for at, reference in enumerate(array.ravel()):
            cells[at] = _value(member.file[reference])
        return cells.reshape(array.shape)
    return array


def _is_text(member: Any) -> bool:
    return member.attrs.get("MATLAB_class") in (b"char", "char")
