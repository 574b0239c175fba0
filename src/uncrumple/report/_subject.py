"""What a report is about, where a fitted model or an AnnData brings the map and what is known of its rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uncrumple._data.annotated import MAP_KEY, AnnotatedRows, is_anndata
from uncrumple._data.columns import MOST_LABELS, is_worth_showing
from uncrumple._data.data import Data
from uncrumple._data.names import choose_key, listing, made_unique
from uncrumple._data.options import DataOptions
from uncrumple._data.stored_graph import is_cut, origin, stored_graph, stored_key
from uncrumple._estimators.base import Estimator
from uncrumple.report._held import Held


@dataclass(frozen=True)
class Subject:
    """The arguments of `build` by the same names. Those that the caller gave come before these."""

    data: Data
    Z: Any
    model: Any = None
    labels: Any = None
    names: Any = None
    features: Any = None
    feature_names: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, X: Any, Z: Any, model: Any, labels: Any, options: dict[str, Any]) -> "Subject":
        """The `options` are those of `Data.of` that the caller set."""
        if isinstance(X, Estimator):
            if Z is not None or model is not None or options:
                raise ValueError("A fitted model brings its own map and options. For others, give its rows as X.")
            held = Held.of(X)
            return cls(held.data, X.embedding_, X, labels, None, held.table, held.names, [held.judged, held.described])
        if is_anndata(X) and (Z is None or isinstance(Z, str)):
            return cls._of_cells(X, Z, model, labels, options)
        if isinstance(labels, str | list):
            raise ValueError("labels takes a dict from each column's name to its values, or a data frame.")
        if Z is None and model is None:
            raise ValueError("Give the map as Z, or a fitted model as model.")
        data = Data.of(X, model=model, **options)
        return cls(data, np.asarray(model.transform(data)) if Z is None else Z, model, labels)

    @classmethod
    def _of_cells(cls, adata: Any, key: str | None, model: Any, labels: Any, options: dict[str, Any]) -> "Subject":
        if key is None and model is None and (key := MAP_KEY) not in adata.obsm:
            others = f", or name one of {listing(adata.obsm)} as Z" * bool(adata.obsm)
            raise ValueError(f"adata has no map of ours. Run uncrumple.tl.uncrumple(adata) first{others}.")
        key = None if key is None else choose_key(list(adata.obsm), key, flag="Z", holder="adata.obsm")
        data = _as_drawn(adata, key, options) if key and model is None else Data.of(adata, model=model, **options)
        if labels is None:
            shown = [name for name, values in adata.obs.items() if is_worth_showing(values)]
            labels = sorted(shown, key=lambda name: adata.obs[name].dtype.kind != "O")[:MOST_LABELS]
        if isinstance(labels, str | list):
            wanted = [labels] if isinstance(labels, str) else labels
            labels = adata.obs[[choose_key(list(adata.obs), one, flag="labels", holder="adata.obs") for one in wanted]]
        genes = made_unique(adata.var_names, "-") if adata.X is not None and adata.n_vars else None
        Z = np.asarray(model.transform(data) if key is None else adata.obsm[key])
        return cls(data, Z, model, labels, adata.obs_names, adata.X if genes else None, genes)


def _as_drawn(adata: Any, key: str, options: dict[str, Any]) -> Data:
    """What `tl.uncrumple` drew under this key. Another tool's map is judged by what its graph was made from."""
    stored = adata.uns.get("uncrumple" if key == MAP_KEY else key, {})
    params = dict(stored["params"]) if "source" in stored else {}
    if stored.get("n_signal") and f"{key}_signal" in adata.obsm and not options:
        return Data.of(adata.obsm[f"{key}_signal"], records=False, noise=0)
    if "neighbors_key" in params or not params:
        graph = stored_key(adata, params.get("neighbors_key"))
        made = origin(adata, graph) if graph else None
        # A subset of the cells keeps too few of their edges.
        if graph and params and not options and (made is None or not is_cut(adata, graph)):
            return Data.of(stored_graph(adata, graph).lengths, metric="precomputed")
        params = made or {}
    for argument, name in {"batch": "batch_key", "y": "labels_key"}.items():
        if name in params:
            params[argument] = adata.obs[choose_key(list(adata.obs), params[name], flag=name, holder="adata.obs")]
    choices = {name: params.get(name) for name in ("use_rep", "n_pcs", "layer")}
    params |= options
    return Data.of(AnnotatedRows.of(adata, DataOptions.of(params), **choices), **params)
