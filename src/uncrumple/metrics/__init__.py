"""How faithful a map is to its data, whichever method drew it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from uncrumple.metrics._scores import (
    continuity,
    density_kl,
    distance_rmse,
    distance_spearman,
    evaluate,
    knn_recall,
    map_quality,
    trustworthiness,
)

if TYPE_CHECKING:
    from uncrumple.metrics._diagnosis import diagnose
    from uncrumple.metrics._findings import Diagnosis, Finding, Gap, Loop

__all__ = [
    "Diagnosis",
    "Finding",
    "Gap",
    "Loop",
    "continuity",
    "density_kl",
    "diagnose",
    "distance_rmse",
    "distance_spearman",
    "evaluate",
    "knn_recall",
    "map_quality",
    "trustworthiness",
]


def __getattr__(name: str) -> Any:
    """The diagnosis loads on first use, so that a command that only prints scores does not wait for it."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.{'_diagnosis' if name == 'diagnose' else '_findings'}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
