"""Devices, torch's ambient settings, and what the torch backend is built from.

A GPU adds scattered floats in whatever order its threads arrive, and the solver would magnify the last bit's change.
So the sums here come out the same every time.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from uncrumple._arrays.rows import runs
from uncrumple._arrays.threads import SharedLimit

BLOCK_CELLS = 1 << 26  # in any one temporary array: enough work to hide the cost of starting it


def resolve_device(device: str | torch.device) -> torch.device:
    """`device`, checked by use. "auto" is the CPU: no work here has been measured to be faster on a card."""
    if not isinstance(device, str | torch.device):
        raise ValueError(f"device must be a name or a torch.device, not {device!r}.")
    try:
        return (torch.zeros(1, device="cpu" if device == "auto" else device) + 1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f'device="{device}" is not available here ({reason}). Use "auto" or "cpu".') from error


@SharedLimit
@contextmanager
def _full_precision() -> Iterator[None]:
    """Products in TF32 or bfloat16 keep two or three digits, which cannot rank the neighbours in a tight group."""
    # Since 2.9 each backend has a setting too, and torch refuses to read the general one while those say otherwise.
    backends: list[Any] = [torch.backends.cuda, torch.backends.mkldnn]
    products = [backend.matmul for backend in backends if hasattr(torch.backends, "fp32_precision")]
    with ExitStack() as stack:
        for own in products:
            stack.callback(setattr, own, "fp32_precision", own.fp32_precision)
            own.fp32_precision = "ieee"
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def plain_torch() -> Iterator[None]:
    """Suspend the caller's autocast, TF32, inference mode and default device, and use one thread per operation.

    The networks are too small to gain from more threads, and stall when cores are shared.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(_full_precision())
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.empty(0).device.type != "cpu":  # entering a device slows every operation
            stack.enter_context(torch.device("cpu"))
        if (threads := torch.get_num_threads()) > 1:  # in a concurrent call, whoever changed the count puts it back
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, threads)
        yield


@contextmanager
def on_device(name: str | torch.device) -> Iterator[torch.device]:
    """The device `name`, for work whose want of memory is told in the user's terms."""
    device = resolve_device(name)
    try:
        with plain_torch():
            _check(device)
            yield device
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f'device="{name}" ran out of memory. Free some of it, lower n_neighbors, fit on fewer rows and transform '
            'the rest, or use device="cpu".'
        ) from error


def put(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """`array` on `device`. On the CPU the two may share their memory."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def get(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def parts(n_rows: int, cells_per_row: float) -> list[slice]:
    """Runs of rows that each fill a block."""
    return runs(n_rows, int(BLOCK_CELLS / max(cells_per_row, 1)))


def segment_sums(values: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """(m, c) sums of the rows of `values` (e, c) from each of `starts` (m + 1,) to the next."""
    return torch.segment_reduce(values, "sum", offsets=starts, unsafe=True)  # its checks would wait for the device


def sums_at(places: torch.Tensor, values: torch.Tensor, size: int) -> torch.Tensor:
    """(c, size) sums of the columns of `values` (c, e) at `places` (e,). They are added as integers, in any order."""
    unit = values.abs().amax().clamp(min=1e-15) * (len(places) / 2.0**62)
    sums = torch.zeros((len(values), size), dtype=torch.int64, device=values.device)
    return sums.index_add_(1, places, (values / unit).long()).to(values.dtype) * unit


def _check(device: torch.device) -> None:
    try:
        ones, starts = torch.ones((1, 1), dtype=torch.float64, device=device), torch.arange(2, device=device)
        get(sums_at(starts[:1], segment_sums(ones, starts), 1))
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f'device="{device}" lacks 64-bit numbers or segment sums, which the layout needs. Use "auto" or "cpu".'
        ) from error


def as_rows(values: torch.Tensor) -> torch.Tensor:
    """(n, D) from any shape with the rows first, such as a batch of images."""
    return values.reshape(len(values), values.shape[1:].numel())
