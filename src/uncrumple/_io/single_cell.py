"""What the command line and `tl` agree on about AnnData."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from uncrumple._arrays.duplicates import RowLookup

MAP_KEY = "X_uncrumple"
_GENES_WITHOUT_PCA = 50  # scanpy's rule.
_UNCORRELATED = 0.05  # standard errors, which is all that rounding and an iterative solver leave
_CHECKED_COMPONENTS = 5


def default_representation(keys: Sequence[str], n_genes: int, model_columns: Sequence[str] = ()) -> str:
    """The matrix that a model was fitted on, or for a new model the one that scanpy would choose."""
    if len(model_columns):
        match = re.fullmatch(r"(.+)\[0\]", model_columns[0])
        return match[1] if match else "X"
    return "X_pca" if "X_pca" in keys and n_genes > _GENES_WITHOUT_PCA else "X"


def component_names(key: str, count: int) -> list[str]:
    return [f"{key}[{at}]" for at in range(count)]


def refuse_own_components(points: Any, names: Sequence[str], places: np.ndarray, fitted_places: np.ndarray) -> None:
    """Refuse an X_pca that was fitted to the new cells alone, for its axes are not those of the model's cells.

    Only in the cells of its own fit are components centred and uncorrelated far beyond chance.
    """
    if not (len(names) > 1 and names[0] == "X_pca[0]" and isinstance(points, np.ndarray)):
        return
    leading = np.column_stack([np.ones(len(points)), points[:, :_CHECKED_COMPONENTS]])
    products = leading.T @ leading
    lengths = np.sqrt(products.diagonal())
    bounds = _UNCORRELATED / np.sqrt(len(points)) * np.outer(lengths, lengths)
    if not (abs(np.triu(products, 1)) < bounds).all():
        return
    is_fitted_cell = RowLookup(np.asarray(places, np.float32)).find(np.asarray(fitted_places, np.float32)) >= 0
    if is_fitted_cell.mean() <= 1 / 2:
        raise ValueError(
            "X_pca comes from a PCA of these cells alone, so its axes are not those that the model was fitted on. "
            "Project the cells onto the reference's axes, as sc.tl.ingest does, or fit the model on genes."
        )
