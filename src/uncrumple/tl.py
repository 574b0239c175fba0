"""Uncrumple as a scanpy tool."""

from typing import TYPE_CHECKING, Any

import numpy as np

from uncrumple._arrays.sources import is_dask, is_out_of_core
from uncrumple._io.keys import choose_key
from uncrumple._io.models import columns_of, for_arrays, name_columns
from uncrumple._io.names import Lookup, made_unique
from uncrumple._io.single_cell import MAP_KEY, component_names, default_representation
from uncrumple._io.stored import StoredRows, keep_columns

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["uncrumple"]


def uncrumple(
    adata: "AnnData",
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    model: Any = None,
    **options: Any,
) -> "AnnData | None":
    """Map the cells of `adata`, for `sc.pl.embedding(adata, "uncrumple")`. No neighbour graph is needed.

    Writes the (n_obs, n_components) map to `obsm["X_uncrumple"]`, and its settings to `uns["uncrumple"]`.

    Parameters
    ----------
    use_rep : "X" or a key of `obsm`. By default `X_pca` where it exists and there are more than 50 genes, else `X`.
        A fitted model reads what it was fitted on.
    n_pcs : Use only this many leading components. 0 means `X`, as in scanpy.
    layer : Use this layer instead of `X`.
    key_added : Write to `obsm[key_added]` and `uns[key_added]` instead.
    copy : Return a changed copy and leave `adata` alone.
    model : An estimator. An unfitted one is fitted in place. A fitted one places the cells, matching genes by name.
    **options : Options of `Uncrumple`, when no `model` is given. `random_state` is 0 by default, as in scanpy.
    """
    from uncrumple import Uncrumple

    if model is not None and options:
        raise ValueError(f"Set {', '.join(options)} on the model, or leave out `model`.")
    model = Uncrumple(random_state=0).set_params(**options) if model is None else model
    is_fitted = hasattr(model, "n_features_in_")
    model_columns = columns_of(model)
    counts = "log_normalize" in (getattr(model, "preprocess", None) or ())
    rep = _representation(adata, "X" if counts and not use_rep else use_rep, n_pcs, layer, model_columns)
    points, names = _matrix(adata, rep, n_pcs, layer)

    if is_fitted:
        embedding = for_arrays(model).transform(_in_model_order(points, names, model_columns))
    else:
        embedding = model.fit(points).embedding_
        name_columns(model, names)

    adata = (adata.to_memory(copy=True) if adata.isbacked else adata.copy()) if copy else adata
    adata.obsm[key_added or MAP_KEY] = np.array(embedding)
    settings = model.get_params() | {"use_rep": rep, "n_pcs": n_pcs, "layer": layer}
    estimates = {name: getattr(model, f"{name}_", None) for name in ("noise", "intrinsic_dim")}
    adata.uns[key_added or "uncrumple"] = {"params": _storable(settings)} | _storable(estimates)
    return adata if copy else None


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
            points = adata.layers[choose_key(list(adata.layers), layer, flag="layer", holder="adata")]
        if points is None:
            raise ValueError("adata has no X. Give `use_rep` or `layer`.")
        return points, made_unique(adata.var_names, "-")
    points = adata.obsm[rep]
    points = points.to_numpy() if hasattr(points, "to_numpy") else points
    if n_pcs and n_pcs > points.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but obsm[{rep!r}] has {points.shape[1]} components.")
    points = points[:, :n_pcs] if n_pcs else points
    return points, component_names(rep, points.shape[1])


def _in_model_order(points: Any, names: list[str], model_columns: tuple[str, ...]) -> Any:
    if not model_columns or list(model_columns) == names:
        return points
    positions = Lookup(names).find_for_model(model_columns, holder="adata")
    if is_dask(points) or not is_out_of_core(points):
        return points[:, positions]
    # A backed matrix cannot be indexed by unsorted columns, so they are picked from each chunk.
    nbytes = points.shape[0] * points.shape[1] * points.dtype.itemsize
    rows = StoredRows.regular(lambda start, stop: points[start:stop], points.shape, points.dtype, nbytes)
    return keep_columns(rows, positions)


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    """What `write_h5ad` can store: no None, no tuple and no other object."""
    kept = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
    plain = (str, bool, int, float, list, np.generic)
    return {
        name: value if isinstance(value, plain) else str(value) for name, value in kept.items() if value is not None
    }
