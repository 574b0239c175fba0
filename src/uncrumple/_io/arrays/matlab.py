"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from uncrumple._io.arrays.named import from_named_arrays
from uncrumple._io.arrays.stores import opened_store
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.stored import check_loadable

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

    variables = [variable for variable in scipy.io.whosmat(path) if not variable[0].startswith("__")]
    classes = {key: kind for key, _, kind in variables}
    shapes = {key: shape for key, shape, kind in variables if kind not in ("struct", "object", "function", "opaque")}

    def load(key: str) -> Any:
        value = scipy.io.loadmat(path, variable_names=[key])[key]
        is_matrix = sum(size > 1 for size in value.shape) > 1 or key == request.key
        # MATLAB stores doubles that are whole numbers in the smallest type that holds them.
        return value.astype(float) if is_matrix and classes[key] == "double" and value.dtype.kind in "iu" else value

    def save(target: Path, key: str, matrix: np.ndarray) -> None:
        with path.open("rb") as stream:
            is_native = version == 1 and stream.read(_HEADER_BYTES)[-2:] == np.uint16(0x4D49).tobytes()
        if is_native:
            target.write_bytes(_with_variable(path, key, matrix))
        else:
            others = {name: value for name, value in scipy.io.loadmat(path, mat_dtype=True).items() if name in classes}
            scipy.io.savemat(target, others | {key: matrix}, appendmat=False, do_compression=True)

    return from_named_arrays(shapes, load, save, request, [key for key in shapes if classes[key] == "sparse"])


def _with_variable(path: Path, key: str, matrix: np.ndarray) -> bytearray:
    """The file with one variable replaced. The others are copied as bytes, since loading changes their classes."""
    scipy.io.savemat(new := io.BytesIO(), {key: matrix}, do_compression=True)
    with path.open("rb") as stream:
        content = bytearray(stream.read(_HEADER_BYTES))
        for name, *_ in scipy.io.whosmat(path):
            tag = stream.read(8)
            variable = tag + stream.read(struct.unpack("=II", tag)[1])
            if name == "__function_workspace__":
                content[_WORKSPACE_OFFSET] = struct.pack("=Q", len(content))
            content += new.getvalue()[_HEADER_BYTES:] if name == key else variable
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
