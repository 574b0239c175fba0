"""A model as one ONNX graph. Each stage before the encoder follows the NumPy stage of the same name."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn

from uncrumple._arrays.duplicates import SAME_ROW, key_directions
from uncrumple._arrays.tensors import plain_torch
from uncrumple._data.angles import Angles
from uncrumple._data.counts import ANSCOMBE, DISPERSION, Counts
from uncrumple._data.labels import Labels
from uncrumple._data.preparation import Preparation
from uncrumple._data.preprocessing import Preprocessing
from uncrumple._data.records import LIMIT, Angle, Column, Number
from uncrumple._data.signal import NEW_KIND, NOISE_REACH, Signal
from uncrumple._data.smoothing import Smoothing
from uncrumple._data.stage import BatchStage
from uncrumple._data.version_3_counts import Version3Counts
from uncrumple._denoise.mixture import NEAREST, Mixture
from uncrumple._denoise.spectrum import QUIETEST, ROUNDING
from uncrumple._files import replacing
from uncrumple._layout.placement import NeighborMap
from uncrumple.nn._modules import as_encoder
from uncrumple.nn._trained import NetworkMap

OPSET = 18  # the oldest that torch's exporter writes


def export(
    stages: Preparation,
    fitted: NetworkMap | NeighborMap,
    n_columns: int,
    path: str | os.PathLike[str],
    dtype: DTypeLike,
) -> None:
    _refuse_unexportable(stages)
    with warnings.catch_warnings(), plain_torch():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        program = torch.onnx.export(
            _Transform(stages, fitted).eval(),
            (torch.from_numpy(np.ones((2, n_columns), dtype)),),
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

    def __init__(self, stages: Preparation, fitted: NetworkMap | NeighborMap) -> None:
        super().__init__()
        self.stages = stages
        self.entry, self.core, self.exit = as_encoder(fitted)
        self.is_refined = isinstance(fitted, NeighborMap)
        (self.core.network if self.is_refined else self.core).float()

    def forward(self, rows: Tensor) -> Tensor:
        x = self.entry(prepared(rows.double(), self.stages))
        return self.exit(self.core(x if self.is_refined else x.float())).to(rows.dtype)


def _refuse_unexportable(preparation: Preparation) -> None:
    if preparation.selection and preparation.selection.is_mixed:
        raise ValueError("to_onnx cannot export a model of records that hold words, as the graph takes numbers alone.")
    if preparation.reach:
        raise ValueError("to_onnx cannot export sequential=True: a row's place depends on the rows around it in time.")
    if preparation.stage(BatchStage):
        raise ValueError("to_onnx cannot export a model fitted with batch: a row's place depends on its batch.")


def prepared(x: Tensor, preparation: Preparation) -> Tensor:
    """Raw float64 rows after every stage."""
    if preparation.records:
        x = torch.cat([_encoded(x[:, at : at + 1], own) for at, own in enumerate(preparation.records.columns)], dim=1)
    for stage in preparation.stages:
        x = _IN_TORCH[type(stage)](x, stage)
    return x


def _encoded(x: Tensor, column: Column) -> Tensor:
    """Gaps are not filled, and so give NaN."""
    if isinstance(column, Angle):
        return _on_unit_circle(x * torch.tensor([2 * np.pi / column.period], dtype=torch.float64)) / 2
    assert isinstance(column, Number)
    centre, bend, weight = torch.tensor([[column.centre], [column.bend], [column.weight]], dtype=torch.float64)
    return (weight * _arcsinh((x - centre) / bend)).clamp(-LIMIT, LIMIT)


def _on_unit_circle(radians: Tensor) -> Tensor:
    """The cosines, and then the sines. Not every runtime has Cos in float64."""
    return torch.cat([radians + torch.tensor([np.pi / 2], dtype=torch.float64), radians], dim=1).sin()


def _preprocessed(x: Tensor, steps: Preprocessing) -> Tensor:
    if steps.fill is not None:
        x = torch.where(x - x == 0, x, torch.tensor(steps.fill))
    if steps.depth is not None:
        x = (1 + x * steps.depth / x.sum(1, keepdim=True).clamp(min=1e-30)).log()
    if steps.cofactor is not None:
        x = _arcsinh(x / steps.cofactor)
    if steps.offset is not None:
        x = x - torch.tensor(steps.offset)
    if steps.spread is not None:
        x = x / torch.tensor(steps.spread)
    if steps.unit_length:
        lengths = (x * x).sum(1, keepdim=True).sqrt()
        x = torch.where(lengths == 0, torch.tensor(-np.eye(1, x.shape[1])), x / lengths)
    return x


def _on_count_scale(x: Tensor, counts: Counts) -> Tensor:
    if counts.log_base:
        x = (x * _double(np.log(counts.log_base))).exp() - 1
    if counts.depth:
        x = x * _double(counts.depth) / x.sum(1, keepdim=True).clamp(min=1e-30)
    return _stabilized(torch.minimum(x, _double(counts.caps)), counts.offset, DISPERSION) / _double(counts.spread)


def _signal(x: Tensor, signal: Signal) -> Tensor:
    spectrum = signal.spectrum
    assert signal.mixture  # as a model with batches was refused
    x = ((_on_count_scale(x, signal.counts) if signal.counts else x) - _double(spectrum.centre)) * _double(
        spectrum.weights
    )
    total, spreads = spectrum.column_noise.sum(), _double(np.sqrt(spectrum.axis_noise))
    keys = x @ _double(key_directions(len(spectrum.centre)) / np.sqrt(total))
    is_fitted = _squared_gaps(keys, signal.keys).amin(1, keepdim=True) < SAME_ROW**2
    scores, lengths = x @ _double(spectrum.axes), _squares(x)
    leverage = is_fitted * ((lengths - _squares(scores)) / _double(QUIETEST * total)).clamp(0, 1)
    scores = scores / (1 + leverage * _double(spectrum.inflation))
    left = torch.maximum(lengths - _squares(scores), ROUNDING * (lengths + _double(total)))
    residual, low, high = _double([spectrum.usual_residual, *signal.contrast * np.array(NEW_KIND)])
    others, gated = [x @ _double(axes) for axes in signal.added], []
    for added in others:
        noise = _double(NOISE_REACH * signal.usual_noise**2) * (left - _squares(added)).clamp(min=0) / residual
        beyond = (added * added - noise).clamp(min=0).sum(1, keepdim=True)
        gated.append(added * ((beyond - low) / (high - low)).clamp(0, 1))
    levels = ((left - sum(map(_squares, others))) / residual).clamp(min=1)
    reach = ((1 - _double(signal.loudest) / levels).clamp(min=0) * residual / _squares(spreads)).sqrt()
    return torch.cat(
        [spreads * _mixed(scores / spreads, left / residual, signal.mixture) + reach * scores, *gated], dim=1
    )


def _mixed(points: Tensor, levels: Tensor, mixture: Mixture) -> Tensor:
    nearest = _squared_gaps(points, mixture.centres).topk(min(NEAREST, len(mixture.centres)), largest=False)[1]
    centres, axes, variances = (_double(own)[nearest] for own in (mixture.centres, mixture.axes, mixture.variances))
    offsets, totals = points[:, None] - centres, variances + levels[:, None]
    along, gains, logs = (offsets[:, :, None] @ axes)[:, :, 0], (variances / totals).sqrt(), totals.log()
    turned = (axes @ (along * (gains[..., :-1] - gains[..., -1:]))[..., None])[..., 0]
    costs = (along * along / totals[..., :-1] + logs[..., :-1]).sum(2, keepdim=True)
    costs = costs + (_squares(offsets) - _squares(along)) / totals[..., -1:]
    costs = costs + (mixture.axes.shape[1] - mixture.axes.shape[2]) * logs[..., -1:]
    shares = (_double(mixture.log_shares)[nearest][..., None] - costs / 2).softmax(1)
    return (shares * (centres + gains[..., -1:] * offsets + turned)).sum(1)


def _double(values: Any) -> Tensor:
    """The exporter would round a plain number to float32."""
    return torch.tensor(np.atleast_1d(values), dtype=torch.float64)


def _squares(x: Tensor) -> Tensor:
    return (x * x).sum(-1, keepdim=True)


def _stabilized(x: Tensor, offset: float, dispersion: float) -> Tensor:
    origin = _double(np.arcsinh(np.sqrt(dispersion * offset)))
    return _double(2 / np.sqrt(dispersion)) * (_arcsinh((_double(dispersion) * (x + _double(offset))).sqrt()) - origin)


def _arcsinh(x: Tensor) -> Tensor:
    """onnxruntime has no Asinh in float64."""
    return x.sign() * (x.abs() + (x * x + 1).sqrt()).log()


def _on_circles(x: Tensor, angles: Angles) -> Tensor:
    radii = torch.tensor(angles.periods / (2 * np.pi))
    radians = x[:, torch.tensor(angles.columns)] / radii
    others = angles.others(x.shape[1])
    kept = [x[:, torch.tensor(others)]] if len(others) else []
    return torch.cat([*kept, torch.cat([radii, radii]) * _on_unit_circle(radians)], dim=1)


def _with_labels(x: Tensor, labels: Labels) -> Tensor:
    basis = labels.basis
    ridge = labels.ridge
    points = (x - torch.tensor(basis.centre)) @ torch.tensor(basis.axes / basis.scale)
    scores = (-ridge.sharpness * _squared_gaps(points, ridge.landmarks)).exp() @ torch.tensor(ridge.weights)
    gaps = _squared_gaps(points @ torch.tensor(key_directions(basis.axes.shape[1])), labels.keys)
    held_out = torch.tensor(labels.held_out, dtype=torch.float64)[gaps.argmin(1)]
    scores = labels.gain * torch.where(gaps.amin(1, keepdim=True) < SAME_ROW**2, held_out, scores)
    if labels.log_priors is not None:
        scores = (torch.tensor(labels.log_priors) + scores).softmax(1)
    return torch.cat([x, labels.weight * scores], dim=1)


def _squared_gaps(x: Tensor, others: np.ndarray) -> Tensor:
    return (x * x).sum(1, keepdim=True) + torch.tensor((others**2).sum(1)) - x @ torch.tensor(2 * others.T)


_IN_TORCH: dict[type, Callable[[Tensor, Any], Tensor]] = {
    Preprocessing: _preprocessed,
    Counts: _on_count_scale,
    Signal: _signal,
    Version3Counts: lambda x, counts: _stabilized(x, ANSCOMBE, counts.dispersion) / _double(counts.spread),
    Angles: _on_circles,
    Smoothing: lambda x, _: x,  # one that reaches other rows was refused
    Labels: _with_labels,
}
