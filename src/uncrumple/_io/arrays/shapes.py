"""Arrays of any shape and real type, as rows of floats."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from uncrumple._arrays.sources import StoredRows
from uncrumple._limits import check_size


def check_array(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not shape or not all(shape):
        raise ValueError(f"The array has no rows to embed: its shape is {shape}.")
    check_size(shape[0], math.prod(shape[1:]))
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
