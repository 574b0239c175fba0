"""The one place that knows about devices and torch's threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def resolve_device(device: str | torch.device) -> torch.device:
    """`device`, checked by use. "auto" is CUDA where there is one."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f'device="{device}" is not available here ({reason}). Use "auto" or "cpu".') from error


@contextmanager
def serial_torch() -> Iterator[None]:
    """One thread per operation. The networks are too small to gain from more, and stall when cores are shared."""
    before = torch.get_num_threads()
    if before == 1:  # a nested or a concurrent call: whoever changed the count puts it back
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
