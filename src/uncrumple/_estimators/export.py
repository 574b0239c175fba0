"""Export a model's `transform` to ONNX."""

import os
import warnings

import numpy as np
import torch
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from uncrumple._arrays.devices import plain_torch
from uncrumple._estimators.mapper import Mapper
from uncrumple._extras import require
from uncrumple._files import replacing
from uncrumple._neural.modules import as_module
from uncrumple._neural.stage_modules import prepared, refuse_unexportable

OPSET = 18  # the oldest that torch's exporter writes


def to_onnx(model: Mapper, path: str | os.PathLike[str], *, dtype: DTypeLike = np.float32) -> None:
    """Write one ONNX file that does what ``model.transform`` does, preprocessing included.

    The graph takes "X" (n_samples, n_features) and gives "map" (n_samples, n_components). It cannot raise errors,
    so rows that `transform` would refuse come out as NaN or as nonsense.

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
    if model._records:
        raise ValueError("to_onnx cannot export a model of records, as the graph takes numbers alone.")
    refuse_unexportable(model._preparation)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    require("onnxscript", extra="onnx", purpose="Export to ONNX")
    with warnings.catch_warnings(), plain_torch():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        program = torch.onnx.export(
            _Transform(model).eval(),
            (torch.from_numpy(np.ones((2, model.n_features_in_), dtype)),),
            input_names=["X"],
            output_names=["map"],
            # With no bound, torch 2.6 cannot prove that a slice is in range, and fixes the number of rows.
            dynamic_shapes=({0: torch.export.Dim("n_samples", max=2**31)},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which name this machine's folders
    with replacing(path) as draft:
        program.save(draft, external_data=False)


class _Transform(nn.Module):
    """`Preparation` and the encoder as one module. The network runs in float32, which every runtime has."""

    def __init__(self, model: Mapper) -> None:
        super().__init__()
        self.stages = model._preparation
        fitted = model._map_of_coordinates("to_onnx", ValueError)
        self.entry, self.core, self.exit = as_module(fitted.encoder, fitted.placement)
        self.is_refined = fitted.placement is not None
        (self.core.network if self.is_refined else self.core).float()

    def forward(self, rows: Tensor) -> Tensor:
        x = self.entry(prepared(rows.double(), self.stages))
        return self.exit(self.core(x if self.is_refined else x.float())).to(rows.dtype)
