"""The paper's layer and losses as PyTorch modules, for use in any network, on any device, in float32 or float64."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uncrumple._extras import require_torch

if TYPE_CHECKING:
    from uncrumple.nn._distortion import RelaxedDistortion
    from uncrumple.nn._reconstruction import ManifoldReconstruction
    from uncrumple.nn._signature import SignatureLoss

__all__ = ["ManifoldReconstruction", "RelaxedDistortion", "SignatureLoss"]

# Names load on first use, so that a trained network, which is kept here as arrays, runs without torch.
_HOMES = {
    "ManifoldReconstruction": "_reconstruction",
    "RelaxedDistortion": "_distortion",
    "SignatureLoss": "_signature",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_torch(f"{__name__}.{name}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
