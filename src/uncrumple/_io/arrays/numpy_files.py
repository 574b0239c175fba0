"""NumPy's .npy and .npz."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._io.arrays.named import from_named_arrays
from uncrumple._io.arrays.shapes import check_array, flat, flattening, like, stored_rows
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.matrix import from_matrix
from uncrumple._io.roles import Table, from_table
from uncrumple._limits import check_loadable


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
            check_array(tuple(arrays["shape"]), headers["data"][1])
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
