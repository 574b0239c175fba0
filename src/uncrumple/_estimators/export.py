"""Export a model's `transform` to ONNX."""

import copy
import os
import warnings

import numpy as np
import torch
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from uncrumple._estimators.mapper import Mapper
from uncrumple._extras import require
from uncrumple._files import replacing


def to_onnx(model: Mapper, path: str | os.PathLike[str], *, dtype: DTypeLike = np.float32) -> None:
    """Write one ONNX file that does what ``model.transform`` does, preprocessing included.

    The graph takes "X" (n_samples, n_features) and gives "map" (n_samples, n_components). It cannot raise errors,
    so rows that `transform` would refuse come out as NaN or as nonsense.

    Parameters
    ----------
    model : fitted Uncrumple or MRTG
    path : str or path
    dtype : numpy.float32 or numpy.float64
        Of the graph's input and output. Choose float64 for data far from the origin.
    """
    if not isinstance(model, Mapper):
        raise TypeError(f"to_onnx takes an Uncrumple or an MRTG, not a {type(model).__name__}.")
    check_is_fitted(model)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    require("onnxscript", extra="onnx", purpose="Export to ONNX")
    example = torch.from_numpy(np.ones((2, model.n_features_in_), dtype))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        program = torch.onnx.export(
            _Placement(model).eval(),
            (example,),
            input_names=["X"],
            output_names=["map"],
            dynamic_shapes=({0: "n_samples"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    with replacing(path) as draft:
        program.save(draft, external_data=False)


class _Placement(nn.Module):
    """`Preprocessing` and the encoder as one module. The network runs in float32, which every runtime has."""

    def __init__(self, model: Mapper) -> None:
        super().__init__()
        self.steps = model._preprocessing
        self.entry, core, self.exit = copy.deepcopy(model.encoder_)
        self.core = core.float()

    def forward(self, rows: Tensor) -> Tensor:
        x, steps = rows.double(), self.steps
        if steps.fill is not None:
            x = torch.where(x - x == 0, x, torch.tensor(steps.fill))
        if steps.depth is not None:
            x = (1 + x * steps.depth / x.sum(1, keepdim=True).clamp(min=1e-30)).log()
        if steps.offset is not None:
            x = x - torch.tensor(steps.offset)
        if steps.spread is not None:
            x = x / torch.tensor(steps.spread)
        if steps.unit_length:
            x = x / (x * x).sum(1, keepdim=True).sqrt()
        return self.exit(self.core(self.entry(x).float())).to(rows.dtype)
