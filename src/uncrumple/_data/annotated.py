"""Which matrix of an AnnData is mapped, and whether a model may read it."""

import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uncrumple._arrays.sources import NamedRows
from uncrumple._data.matching import columns_of, matched_to_model
from uncrumple._data.names import choose_key, made_unique
from uncrumple._data.options import DataOptions

if TYPE_CHECKING:
    from anndata import AnnData

Axes = dict[str, list[float]]  # a PCA's fingerprint: some genes' loadings on its first two axes

MAP_KEY = "X_uncrumple"
_GENES_WITHOUT_PCA = 50  # scanpy's rule
_FINGERPRINT_GENES = 20
_SAME_LOADING = 1e-4  # two samples of a million cells would differ by more


@dataclass(frozen=True, eq=False)
class AnnotatedRows(NamedRows):
    """One matrix of an AnnData."""

    rep: str  # "X" or a key of obsm
    layer: str | None
    axes: Axes | None

    @classmethod
    def of(
        cls,
        adata: "AnnData",
        options: DataOptions,
        model: Any = None,
        *,
        use_rep: str | None = None,
        n_pcs: int | None = None,
        layer: str | None = None,
    ) -> "AnnotatedRows":
        """The one that is named, or that a fitted `model` read, in that model's columns, or else scanpy's choice."""
        if use_rep is None and n_pcs is None and layer is None and layer_of(model) in adata.layers:
            layer = layer_of(model)
        rep = _representation(
            adata, use_rep or ("X" if options.needs_counts else None), n_pcs, layer, columns_of(model)
        )
        points, names = _matrix(adata, rep, n_pcs, layer)
        axes = checked_axes(rep, adata.varm.get("PCs"), made_unique(adata.var_names, "-"), model)
        if model is None:
            return cls(points, names, rep, layer, axes)
        points, lacking = matched_to_model(points, names, model, holder="adata")
        if lacking:
            warnings.warn(lacking, stacklevel=3)
        return cls(points, list(columns_of(model)) or None, rep, layer, axes)


def unpacked(X: Any, options: DataOptions, model: Any = None) -> Any:
    """An AnnData as its `AnnotatedRows`, and anything else as it is."""
    return AnnotatedRows.of(X, options, model) if is_anndata(X) else X


def is_anndata(X: Any) -> bool:
    return "anndata" in sys.modules and isinstance(X, sys.modules["anndata"].AnnData)


def checked_axes(rep: str, loadings: Any, genes: Sequence[str], model: Any) -> Axes | None:
    """The fingerprint of the PCA behind `rep`, from varm["PCs"], which outlasts any filtering of the cells.

    Components mean nothing to a fitted `model` unless they come from the PCA that its own came from.
    """
    if not rep.startswith("X_pca"):
        return None
    leading: Axes = {}
    if loadings is not None:
        leading = dict(zip(genes, np.nan_to_num(np.asarray(loadings)[:, :2]).tolist(), strict=True))
    if model is not None:
        _compare_axes(rep, leading, model.provenance_.axes or {})
    return dict(sorted(leading.items(), key=lambda item: -abs(item[1][0]))[:_FINGERPRINT_GENES]) or None


def _compare_axes(rep: str, found: Axes, fitted: Axes) -> None:
    if not (shared := found.keys() & fitted.keys()):
        lack = "The model does not record its axes" if not fitted else "These cells have no varm['PCs'] for its genes"
        warnings.warn(
            f"{rep} must be on the axes that the model was fitted on, or the cells are placed wrongly. "
            f"{lack}, so that cannot be checked.",
            stacklevel=5,
        )
    elif any(not np.allclose(found[gene], fitted[gene], 0, _SAME_LOADING) for gene in shared):
        raise ValueError(
            f"{rep} comes from another PCA than the one that the model was fitted on, to judge by varm['PCs']. "
            "Project the cells onto the reference's axes, as sc.tl.ingest does, and delete their own varm['PCs']; "
            "or fit the model on genes."
        )


def layer_of(model: Any) -> str | None:
    return model.provenance_.layer if hasattr(model, "provenance_") else None


def default_representation(keys: Sequence[str], n_genes: int, model_columns: Sequence[str] = ()) -> str:
    """The matrix that a model was fitted on, or for a new model the one that scanpy would choose."""
    if len(model_columns):
        match = re.fullmatch(r"(.+)\[0\]", model_columns[0])
        return match[1] if match else "X"
    return "X_pca" if "X_pca" in keys and n_genes > _GENES_WITHOUT_PCA else "X"


def component_names(key: str, count: int) -> list[str]:
    return [f"{key}[{at}]" for at in range(count)]


def _representation(
    adata: "AnnData", use_rep: str | None, n_pcs: int | None, layer: str | None, model_columns: tuple[str, ...]
) -> str:
    if n_pcs is not None and (not isinstance(n_pcs, int | np.integer) or n_pcs < 0):
        raise ValueError(f"n_pcs must be a whole number, 0 or more, not {n_pcs!r}.")
    if layer is not None and (n_pcs or use_rep not in (None, "X")):
        raise ValueError("`layer` cannot be combined with `use_rep` or `n_pcs`.")
    if use_rep is None and n_pcs and "X_pca" not in adata.obsm:
        raise ValueError("n_pcs needs obsm['X_pca']. Run sc.pp.pca first, or leave out n_pcs.")
    if use_rep is None and (layer is not None or n_pcs is not None):
        return "X_pca" if n_pcs else "X"
    rep = use_rep or default_representation(list(adata.obsm), adata.n_vars, model_columns)
    return choose_key(["X", *adata.obsm], rep, flag="use_rep", holder="adata")


def _matrix(adata: "AnnData", rep: str, n_pcs: int | None, layer: str | None) -> tuple[Any, list[str]]:
    if rep == "X":
        if n_pcs:
            raise ValueError("n_pcs counts components, so it does not apply to X.")
        points = adata.X
        if layer is not None:
            names = [name for name in adata.layers if name is not None]  # anndata 0.14 lists X as the layer None
            points = adata.layers[choose_key(names, layer, flag="layer", holder="adata")]
        if points is None:
            raise ValueError("adata has no X. Give `use_rep` or `layer`.")
        return points, made_unique(adata.var_names, "-")
    points = adata.obsm[rep]
    points = points.to_numpy() if hasattr(points, "to_numpy") else points
    if n_pcs and n_pcs > points.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but obsm[{rep!r}] has {points.shape[1]} components.")
    points = points[:, :n_pcs] if n_pcs else points
    return points, component_names(rep, points.shape[1])
