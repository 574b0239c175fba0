"""Files that hold several arrays by name."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._io.arrays.shapes import check_array, flat, flattening, like
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_matrix
from uncrumple._io.matrix import from_matrix
from uncrumple._limits import check_loadable

Shapes = Mapping[str, tuple[int, ...]]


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
    check_array(shape, np.dtype(float))
    if key not in sparse_keys:
        check_loadable(math.prod(shape) * 8)
    matrix = load(key)
    check_array(shape, matrix.dtype)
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
