"""Export a model's `transform` to ONNX."""

import os

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from uncrumple._estimators.mapper import Mapper
from uncrumple._extras import require


def to_onnx(model: Mapper, path: str | os.PathLike[str], *, dtype: DTypeLike = np.float32) -> None:
    """Write one ONNX file that does what ``model.transform`` does, preprocessing included.

    The graph takes "X" (n_samples, n_features) and gives "map" (n_samples, n_components). It cannot raise errors,
    so rows that `transform` would refuse come out as NaN or as nonsense, and records with gaps as NaN.

    The file of a refined model holds the training rows' principal coordinates, and measures each row's distance to
    all of them, so give it a few thousand rows at a time. With ``refine=False`` it holds the network alone.

    Parameters
    ----------
    model : fitted Uncrumple or MRTG
    path : str or path
    dtype : numpy.float32 or numpy.float64, default=numpy.float32
        Of the graph's input and output. Choose float64 for data far from the origin.

    Raises
    ------
    ValueError
        If a row's place is no function of that row alone: the model smooths in time, or was fitted with `batch`.

    Examples
    --------
    >>> from uncrumple import Uncrumple, datasets, to_onnx
    >>> model = Uncrumple(refine=False, max_steps=10).fit(datasets.circle(100).points)
    >>> to_onnx(model, "map.onnx")  # doctest: +SKIP
    """
    if not isinstance(model, Mapper):
        raise TypeError(f"to_onnx takes an Uncrumple or an MRTG, not a {type(model).__name__}.")
    check_is_fitted(model)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    require("torch", extra="onnx", purpose="Export to ONNX")
    require("onnxscript", extra="onnx", purpose="Export to ONNX")
    from uncrumple.nn._onnx import export

    export(model.preparation_, model._map_of_coordinates("to_onnx", ValueError), model.n_features_in_, path, dtype)
