"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5."""

import io
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy  # which loads scipy.io when it is first used
from scipy import sparse

from uncrumple._io.arrays.named import from_named_arrays
from uncrumple._io.arrays.stores import opened_store
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_matrix
from uncrumple._limits import check_loadable

_HEADER_BYTES = 128
_WORKSPACE_OFFSET = slice(116, 124)  # Where the header says that the contents of objects are.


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
