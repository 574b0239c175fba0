"""Find the manifold under a noisy point cloud and map it, keeping neighbours, distances and loops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uncrumple import datasets, metrics, nn, plot, report, tl, topology
    from uncrumple._estimators.denoiser import ManifoldDenoiser
    from uncrumple._estimators.mapper import to_onnx
    from uncrumple._estimators.mrtg import MRTG
    from uncrumple._estimators.uncrumple import Uncrumple
    from uncrumple._structure.conditions.comparison import compare
    from uncrumple._structure.conditions.result import Comparison, Region
    from uncrumple._structure.groups import Group, find_groups
    from uncrumple._structure.loops import DataLoop, find_loops
    from uncrumple._tuning import tune
    from uncrumple.metrics import diagnose

__version__ = "0.4.0"
__all__ = [
    "MRTG",
    "Comparison",
    "DataLoop",
    "Group",
    "ManifoldDenoiser",
    "Region",
    "Uncrumple",
    "compare",
    "datasets",
    "diagnose",
    "find_groups",
    "find_loops",
    "metrics",
    "nn",
    "plot",
    "report",
    "tl",
    "to_onnx",
    "topology",
    "tune",
]

# Names load on first use, so that `uncrumple --help` waits for neither torch nor numba.
_HOMES = {
    "Comparison": "_structure.conditions.result",
    "DataLoop": "_structure.loops",
    "Group": "_structure.groups",
    "MRTG": "_estimators.mrtg",
    "ManifoldDenoiser": "_estimators.denoiser",
    "Region": "_structure.conditions.result",
    "Uncrumple": "_estimators.uncrumple",
    "compare": "_structure.conditions.comparison",
    "diagnose": "metrics",
    "find_groups": "_structure.groups",
    "find_loops": "_structure.loops",
    "to_onnx": "_estimators.mapper",
    "tune": "_tuning",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"uncrumple.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"uncrumple.{name}")
    raise AttributeError(f"module 'uncrumple' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
