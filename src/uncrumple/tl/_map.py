"""Mapping an AnnData's cells or its graph, and storing the results where scanpy looks for them."""

import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from uncrumple._data.annotated import MAP_KEY, AnnotatedRows
from uncrumple._data.names import choose_key

if TYPE_CHECKING:
    from anndata import AnnData

_SUPERVISION = 0.5  # the labels weigh as much as the data
# The other options work on the cells' values, so to set one is to ask for those and not for the graph.
_GRAPH_OPTIONS = {
    *("n_components", "locality", "n_neighbors", "homology_dim", "topology_weight", "geometry_weight"),
    *("decoder_weight", "max_steps", "batch_size", "device", "n_jobs", "random_state", "verbose"),
}


def uncrumple(
    adata: "AnnData",
    *,
    neighbors_key: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    layer: str | None = None,
    batch_key: str | None = None,
    labels_key: str | None = None,
    reference_labels: Any = None,
    align_to: Any = None,
    groups: bool = False,
    group_level: int | None = None,
    compare_key: str | None = None,
    sample_key: str | None = None,
    reference: Any = None,
    fdr: float = 0.1,
    key_added: str | None = None,
    copy: bool = False,
    model: Any = None,
    **options: Any,
) -> "AnnData | None":
    """Map the cells of `adata`, in place of `sc.tl.umap`, or of both it and `sc.pp.neighbors`.

    If `adata` has a neighbour graph, that graph is drawn, and a line on standard error says so. The cells' values are
    mapped instead if there is no graph, or if the call says what to use: `use_rep`, `n_pcs`, `layer`, `batch_key`,
    `labels_key`, `model`, or an option such as `metric` or `preprocess`. Their graph is then written for
    `sc.tl.leiden`, `paga` and `diffmap`. It replaces one that this function wrote, and never another tool's.
    A graph that was cut by taking a subset of the cells gives way to the values that it was made from.

    Writes the (n_obs, n_components) map to `obsm["X_uncrumple"]` and its settings to `uns["uncrumple"]`, whose
    "source" says what was drawn. Where counts or other wide, noisy values are mapped as their signal, its coordinates
    go to `obsm["X_uncrumple_signal"]`, for use in place of `X_pca`, and each cell's noise to `obs["uncrumple_noise"]`.

    Parameters
    ----------
    adata : AnnData
    neighbors_key : str, default=None
        Draw the graph that `sc.pp.neighbors` wrote under this `key_added`. By default "neighbors", if it is there.
    use_rep : str, default=None
        "X" or a key of `obsm`. By default `X_pca` where it exists and there are more than 50 genes, else `X`.
        A fitted model reads what it was fitted on.
    n_pcs : int, default=None
        Use only this many leading components. 0 means `X`, as in scanpy.
    layer : str, default=None
        Use this layer instead of `X`. A fitted model reads its own layer, if `adata` has it.
    batch_key : str, default=None
        The column of `obs` that names each cell's batch, whose effect is removed from the map and the graph.
    labels_key : str, default=None
        A column of `obs` whose labels shape the map and the graph. `supervision` is then 0.5 by default.
    reference_labels : array-like of shape (n_training_cells,), default=None
        With a fitted model, the labels of the cells that it was fitted to. Each cell's label by a vote of those, and
        the confidence in it, go to `obs["uncrumple_label"]` and `obs["uncrumple_confidence"]`.
    align_to : str or array-like of shape (n_obs, n_components), default=None
        An earlier map of the cells, or its key in `obsm`, such as "X_umap". The new map lies over it, and how far each
        cell moved, in radii of that map, goes to `obs["uncrumple_moved"]`.
    groups : bool, default=False
        Write each cell's group, as `uncrumple.find_groups` finds it in what was drawn, to `obs["uncrumple_group"]`.
        Groups are named by the genes that were mapped, or else by `X`, with the depth taken out of raw counts, and
        `uns["uncrumple"]["groups"]` is a table of them.
    group_level : int, default=None
        Write the groups of this level: 0 for the usual ones, 1 for their parts, -1 for their parents, and so on.
    compare_key : str, default=None
        The column of `obs` with each cell's condition, of two. `uncrumple.compare` finds where they differ in what was
        drawn, and its sentences go to standard error and to `uns["uncrumple"]["comparison"]`. It writes
        `obs["uncrumple_enrichment"]`, `obs["uncrumple_region"]` and the table `uns["uncrumple"]["regions"]`.
    sample_key : str, default=None
        With `compare_key`, the column that names each cell's donor or sample. Those are the replicates.
    reference : object, default=None
        With `compare_key`, the condition that the other is compared with. By default the first category.
    fdr : float, default=0.1
        With `compare_key`, the false discovery rate of the regions.
    key_added : str, default=None
        Write to `obsm[key_added]` and `uns[key_added]` instead, and use it as the prefix in `obs`.
    copy : bool, default=False
        Return a changed copy and leave `adata` alone.
    model : Uncrumple or MRTG, default=None
        An unfitted one is fitted in place. A fitted one places the cells, matching genes by name.
    **options
        Options of `Uncrumple`, when no `model` is given. `random_state` is 0 by default, as in scanpy.

    Returns
    -------
    AnnData or None
        The copy, if one was asked for.

    Examples
    --------
    >>> import anndata
    >>> from uncrumple import datasets, tl
    >>> adata = anndata.AnnData(datasets.circle(100).points)
    >>> tl.uncrumple(adata)
    >>> adata.obsm["X_uncrumple"].shape, adata.obsp["connectivities"].shape
    ((100, 2), (100, 100))
    """
    from uncrumple import Uncrumple
    from uncrumple._arrays.threads import thread_count
    from uncrumple._data.data import Data
    from uncrumple._data.options import DataOptions
    from uncrumple._data.stored_graph import has_other_graph, is_cut, origin, stored_graph, stored_key
    from uncrumple._structure.groups import check_level
    from uncrumple.tl import _graph
    from uncrumple.tl._conditions import Conditions

    if model is not None and options:
        raise ValueError(f"Set {', '.join(options)} on the model, or leave out `model`.")
    groups, level = groups or group_level is not None, 0 if group_level is None else group_level
    check_level(level)
    conditions = None
    if compare_key is not None:
        sample = None if sample_key is None else _column(adata, sample_key, "sample_key")
        conditions = Conditions(_column(adata, compare_key, "compare_key"), sample, reference, fdr)
    elif sample_key is not None or reference is not None:
        raise ValueError("sample_key and reference belong to a comparison, so they need compare_key.")
    choices = {"use_rep": use_rep, "n_pcs": n_pcs, "layer": layer, "batch_key": batch_key, "labels_key": labels_key}
    asked = [name for name, value in (choices | {"model": model}).items() if value is not None]
    asked += [name for name in options if name not in _GRAPH_OPTIONS]
    if asked and neighbors_key is not None:
        raise ValueError(f"neighbors_key draws a graph, and {asked[0]} is for mapping the cells' values. Give one.")
    stored = None if asked else stored_key(adata, neighbors_key)
    if stored and is_cut(adata, stored):
        problem = f"The graph in uns[{stored!r}] was made for other cells, as when adata is a subset"
        if (made := origin(adata, stored)) is not None:
            called = ", ".join(f"{name}={value!r}" for name, value in made.items())
            print(f"{problem}. Mapping the values that it was made from: {called}.", file=sys.stderr)
            outputs: dict[str, Any] = {
                "groups": groups,
                "group_level": group_level,
                "compare_key": compare_key,
                "sample_key": sample_key,
                "reference": reference,
                "fdr": fdr,
                "key_added": key_added,
                "copy": copy,
            }
            return uncrumple(adata, align_to=align_to, **outputs | made | options)
        warnings.warn(f"{problem}, so its map may be torn. Make it again, or give use_rep.", stacklevel=2)
    if model is None:
        model = Uncrumple(random_state=0, supervision=0.0 if labels_key is None else _SUPERVISION).set_params(**options)
    _check_roles(model, batch_key, labels_key, reference_labels)
    key, earlier = key_added or "uncrumple", _earlier_map(adata, align_to, model)
    if conditions:
        known: dict[str, Any] = (origin(adata, stored) or {}) if stored else choices
        batch = None if known.get("batch_key") is None else _column(adata, known["batch_key"], "batch_key")
        conditions.check(batch, is_supervised=bool(known.get("labels_key") or getattr(model, "supervision", 0)))

    def write_structure(adata: "AnnData", data: Data, mapped_genes: list[str] | None = None) -> None:
        arguments = _graph.naming_arguments(adata, model, mapped_genes)
        if groups:
            _graph.write_groups(adata, key, data, level, arguments)
        if conditions:
            conditions.write(adata, key, data, arguments)

    if stored:
        graph = stored_graph(adata, stored)
        print(f"Drawing {graph.description}.", file=sys.stderr)
        model.set_params(metric="precomputed", n_neighbors=options.get("n_neighbors", graph.n_neighbors))
        model.fit(graph.lengths, **earlier)
        adata = _target(adata, copy)
        adata.obsm[key_added or MAP_KEY] = model.embedding_
        params = _storable(model.get_params() | {"neighbors_key": stored})
        adata.uns[key] = {"params": params, "source": graph.description}
        _write_moves(adata, key, model if earlier else None)
        if groups or conditions:
            write_structure(adata, Data.of(graph.lengths, model=model))
        return adata if copy else None

    known = {} if batch_key is None else {"batch": _column(adata, batch_key, "batch_key")}
    fitted = model if hasattr(model, "n_features_in_") else None
    cells = AnnotatedRows.of(
        adata, DataOptions.of(model.get_params()), fitted, use_rep=use_rep, n_pcs=n_pcs, layer=layer
    )
    if not fitted:
        model.fit(cells, None if labels_key is None else _column(adata, labels_key, "labels_key"), **known, **earlier)
    # Prepared once, so that a new batch is aligned once for the map, the labels and the graph.
    data = Data.of(cells, model=model, **known).holding(thread_count(model.n_jobs))
    if data.batch_moves:
        print(data.batch_moves, file=sys.stderr)
    embedding = np.asarray(model.transform(data)) if fitted else model.embedding_
    transferred = None if reference_labels is None else model.transfer_labels(data, reference_labels)

    adata = _target(adata, copy)
    adata.obsm[key_added or MAP_KEY] = np.array(embedding)
    choices |= {"use_rep": cells.rep, "layer": cells.layer}
    source = f"layers[{cells.layer!r}]" if cells.layer else "X" if cells.rep == "X" else f"obsm[{cells.rep!r}]"
    estimates = {
        name: getattr(model, f"{name}_", None) for name in ("noise", "intrinsic_dim", "n_signal", "noise_share")
    }
    adata.uns[key] = {"params": _storable(model.get_params() | choices), "source": source} | _storable(estimates)
    _write_moves(adata, key, model if earlier else None)
    if data.preparation.signal:
        adata.obsm[f"{key_added or MAP_KEY}_signal"] = data.take_all().astype(data.dtype)
        adata.obs[f"{key}_noise"] = np.asarray(data.row_noise(thread_count(model.n_jobs)))
    if groups or conditions:
        write_structure(adata, data, data.names if cells.rep == "X" else None)
    if transferred is not None:
        adata.obs[f"{key}_label"] = pd.Categorical(transferred[0], dtype=pd.Categorical(reference_labels).dtype)
        adata.obs[f"{key}_confidence"] = transferred[1]
    if has_other_graph(adata):
        if "neighbors" not in adata.uns:
            print("obsp holds a graph already, so none was written. Delete its entries to get ours.", file=sys.stderr)
    elif len(data) > 1:
        params = _storable(choices | {"n_pcs": n_pcs or None, "is_plain": not asked})
        _graph.write_graph(adata, data, getattr(model, "metric", None), params, thread_count(model.n_jobs))
    return adata if copy else None


def _target(adata: "AnnData", copy: bool) -> "AnnData":
    return (adata.to_memory(copy=True) if adata.isbacked else adata.copy()) if copy else adata


def _check_roles(model: Any, batch_key: str | None, labels_key: str | None, reference_labels: Any) -> None:
    is_fitted = hasattr(model, "n_features_in_")
    if (batch_key is not None or reference_labels is not None) and not hasattr(model, "transfer_labels"):
        raise ValueError(f"{type(model).__name__} takes no batch_key and no reference_labels. Use Uncrumple.")
    if batch_key is None and getattr(model, "batches_", None) is not None:
        raise ValueError("The model was fitted with batches, so it needs batch_key. The batches may be new.")
    if labels_key is not None and is_fitted:
        raise ValueError("labels_key shapes a new map. To label cells from a fitted model, pass reference_labels.")
    if not is_fitted and (labels_key is None) == bool(getattr(model, "supervision", 0)):
        raise ValueError("labels_key and a supervision above 0 need each other.")
    if reference_labels is not None and not is_fitted:
        raise ValueError("reference_labels are those of a fitted model's training cells, so pass that model too.")


def _earlier_map(adata: "AnnData", align_to: Any, model: Any) -> dict[str, Any]:
    """As arguments of the model's `fit`."""
    if align_to is None:
        return {}
    if hasattr(model, "n_features_in_") or not hasattr(model, "update"):
        raise ValueError("align_to shapes a new map, so it needs an Uncrumple that is not yet fitted.")
    if isinstance(align_to, str):
        align_to = adata.obsm[choose_key(list(adata.obsm), align_to, flag="align_to", holder="adata.obsm")]
    if isinstance(align_to, pd.DataFrame) and align_to.index.isin(adata.obs_names).any():
        align_to = align_to if align_to.index.equals(adata.obs_names) else align_to.reindex(adata.obs_names)
    return {"align_to": align_to}


def _write_moves(adata: "AnnData", key: str, aligned: Any) -> None:
    """Those of an earlier call go with its map."""
    if aligned is not None:
        print(aligned.alignment_, file=sys.stderr)
        adata.obs[f"{key}_moved"] = aligned.alignment_.distances
    elif f"{key}_moved" in adata.obs:
        del adata.obs[f"{key}_moved"]


def _column(adata: "AnnData", key: str, argument: str) -> Any:
    return adata.obs[choose_key(list(adata.obs), key, flag=argument, holder="adata.obs")]


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    """What `write_h5ad` can store: no None, no tuple and no other object."""
    kept = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
    plain = (str, bool, int, float, list, np.generic)
    return {
        name: value if isinstance(value, plain) else str(value) for name, value in kept.items() if value is not None
    }
