"""The one place that knows about devices and torch's ambient settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


def resolve_device(device: str | torch.device) -> torch.device:
    """`device`, checked by use. "auto" is the CPU: no work here has been measured to be faster on a card."""
    if not isinstance(device, str | torch.device):
        raise ValueError(f"device must be a name or a torch.device, not {device!r}.")
    try:
        return (torch.zeros(1, device="cpu" if device == "auto" else device) + 1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f'device="{device}" is not available here ({reason}). Use "auto" or "cpu".') from error


@contextmanager
def plain_torch() -> Iterator[None]:
    """Suspend the caller's autocast, inference mode and default device, and use one thread per operation.

    The networks are too small to gain from more threads, and stall when cores are shared.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.empty(0).device.type != "cpu":  # entering a device slows every operation
            stack.enter_context(torch.device("cpu"))
        if (threads := torch.get_num_threads()) > 1:  # in a concurrent call, whoever changed the count puts it back
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, threads)
        yield
