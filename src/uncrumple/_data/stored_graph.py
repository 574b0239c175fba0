"""Reading the neighbour graph that `sc.pp.neighbors` leaves in an AnnData."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix
from uncrumple._data.annotated import default_representation
from uncrumple._data.names import choose_key
from uncrumple._neighbors.metrics import METRICS

if TYPE_CHECKING:
    from anndata import AnnData

N_NEIGHBORS = 15  # scanpy's default, which counts the cell itself
_MOST_NEIGHBORS = 100
_MEASURED_SHARE = 0.9  # of the edges; scanpy drops the distances of 0, between copies of a cell
METHOD = "uncrumple"
_CHOICES = ("use_rep", "n_pcs", "layer", "batch_key", "labels_key")  # of a graph's settings, what it was made from


class StoredGraph(NamedTuple):
    lengths: Matrix
    description: str

    @property
    def n_neighbors(self) -> int:
        """As many as its nodes have edges. To reach farther would undo some of the mixing that BBKNN's edges bring."""
        return int(np.clip((self.lengths + self.lengths.T).nnz // self.lengths.shape[0], N_NEIGHBORS, _MOST_NEIGHBORS))


def stored_key(adata: "AnnData", key: str | None) -> str | None:
    """`key`, checked. With none, the usual graph's, unless a plain call wrote that: such a call can be repeated."""
    if key is None:
        is_drawn = _has_graph(adata, "neighbors") and not _params(adata, "neighbors").get("is_plain")
        return "neighbors" if is_drawn else None
    if not (keys := [name for name in adata.uns if _has_graph(adata, name)]):
        raise ValueError("adata has no neighbour graph. Run sc.pp.neighbors first, or leave out neighbors_key.")
    return choose_key(keys, key, flag="neighbors_key", holder="adata")


def stored_graph(adata: "AnnData", key: str) -> StoredGraph:
    params = _params(adata, key)
    made = ", ".join(f"{name}={params[name]!r}" for name in ("use_rep", "n_pcs", "batch_key") if params.get(name))
    return StoredGraph(
        _lengths(adata, key), f"the graph in uns[{key!r}]" + f", which was made with {made}" * bool(made)
    )


def is_cut(adata: "AnnData", key: str) -> bool:
    """Whether the graph was made for other cells. A subset keeps only the edges among its own, and so has too few."""
    params = _params(adata, key)
    if params.get("method") == METHOD:
        return bool(params.get("n_obs") != adata.n_obs)
    names = (adata.uns[key].get(f"{name}_key", name) for name in ("connectivities", "distances"))
    edges: Any = sum(sparse.csr_array(adata.obsp[name]) != 0 for name in names if name in adata.obsp)
    return bool(edges.sum(axis=1).min() < np.min(params.get("n_neighbors", 0)) - 1)


def origin(adata: "AnnData", key: str) -> dict[str, Any] | None:
    """The arguments that map the values from which the graph was made, or None if those are unknown or gone."""
    params = _params(adata, key)
    if "bbknn" in params:  # its edges mix the batches, which the values alone do not
        params["batch_key"] = params["bbknn"].get("batch_key", "")
    made = {name: params[name] for name in (*_CHOICES, "metric") if params.get(name) is not None}
    usual = "X" if made.get("n_pcs") == 0 else default_representation(list(adata.obsm), adata.n_vars)
    made.setdefault("use_rep", usual)
    if made["use_rep"] == "X":
        made.pop("n_pcs", None)
    places = {"use_rep": ["X", *adata.obsm], "layer": adata.layers, "batch_key": adata.obs, "labels_key": adata.obs}
    is_there = all(made[name] in list(known) for name, known in (places | {"metric": METRICS}).items() if name in made)
    is_known = params.get("method") in ("umap", "gauss", METHOD) and made.get("metric") != "precomputed"
    return made if is_there and is_known else None


def has_other_graph(adata: "AnnData") -> bool:
    """`anndata.concat` can keep a graph's edges and drop its settings, which say whose it is."""
    is_ours = "neighbors" in adata.uns and _params(adata, "neighbors").get("method") == METHOD
    has_edges = _has_graph(adata, "neighbors") or "connectivities" in adata.obsp or "distances" in adata.obsp
    return has_edges and not is_ours


def _has_graph(adata: "AnnData", key: str) -> bool:
    """`anndata.concat` can also keep the settings and drop the edges."""
    settings = adata.uns.get(key)
    if not hasattr(settings, "get") or (key != "neighbors" and "connectivities_key" not in settings):
        return False
    return settings.get("connectivities_key", "connectivities") in adata.obsp


def _params(adata: "AnnData", key: str) -> dict[str, Any]:
    return dict(adata.uns[key].get("params", {}))


def _lengths(adata: "AnnData", key: str) -> sparse.csr_array:
    """The edges that Leiden clusters on. Where some have no distance, as in a merged graph, strong ones are short."""
    weights = sparse.csr_array(adata.obsp[adata.uns[key].get("connectivities_key", "connectivities")], copy=True)
    weights.eliminate_zeros()
    distances = adata.obsp.get(adata.uns[key].get("distances_key", "distances"))
    if distances is not None:
        lengths = sparse.csr_array(distances, dtype=np.float32, copy=True)
        lengths.data = np.maximum(lengths.data, np.finfo(np.float32).tiny)  # copies of a cell are neighbours too
        lengths = sparse.csr_array(lengths.multiply(weights != 0))
        if (lengths + lengths.T).nnz >= _MEASURED_SHARE * weights.nnz:
            return lengths
    weights.setdiag(0)
    weights.eliminate_zeros()
    logs = np.log(weights.data, dtype=np.float32)
    return sparse.csr_array((1 + logs.max(initial=0) - logs, weights.indices, weights.indptr), weights.shape)
