"""How faithful a map is to its data, whichever method drew it."""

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
    "continuity",
    "density_kl",
    "distance_rmse",
    "distance_spearman",
    "evaluate",
    "knn_recall",
    "map_quality",
    "trustworthiness",
]
