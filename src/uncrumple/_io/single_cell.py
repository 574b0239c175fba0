"""What the command line and `tl` agree on about AnnData."""

import re
from collections.abc import Sequence

MAP_KEY = "X_uncrumple"
_GENES_WITHOUT_PCA = 50  # scanpy's rule.


def default_representation(keys: Sequence[str], n_genes: int, model_columns: Sequence[str] = ()) -> str:
    """The matrix that a model was fitted on, or for a new model the one that scanpy would choose."""
    if len(model_columns):
        match = re.fullmatch(r"(.+)\[0\]", model_columns[0])
        return match[1] if match else "X"
    return "X_pca" if "X_pca" in keys and n_genes > _GENES_WITHOUT_PCA else "X"


def component_names(key: str, count: int) -> list[str]:
    return [f"{key}[{at}]" for at in range(count)]
