"""How faithful a map is to its data, whichever method drew it."""

from uncrumple.metrics._diagnosis import diagnose
from uncrumple.metrics._findings import Diagnosis, Finding, Gap, Loop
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
