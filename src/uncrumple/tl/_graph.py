"""Writing a neighbour graph in the form that `sc.pp.neighbors` leaves, and writing the groups."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.rows import dense, median_rows, sample_rows, squared_distances_to
from uncrumple._arrays.threads import serial_blas
from uncrumple._data.data import Data
from uncrumple._data.names import made_unique
from uncrumple._data.stored_graph import METHOD, N_NEIGHBORS
from uncrumple._data.training_rows import whole_rows
from uncrumple._neighbors.affinities import PROBED_ROWS, Affinities
from uncrumple._neighbors.walk import rough_count, walked
from uncrumple._structure.groups import find_groups, group_names, listed_columns

if TYPE_CHECKING:
    from anndata import AnnData


def write_graph(adata: "AnnData", data: Data, metric: Any, params: dict[str, Any], n_threads: int) -> None:
    """Set `obsp["distances"]`, `obsp["connectivities"]` and `uns["neighbors"]`, to which `params` are added."""
    n_rows = len(data)
    k = min(N_NEIGHBORS, n_rows) - 1
    rows, distances, neighbors = _nearest(data, k, n_threads)
    nodes = np.argsort(rows)
    distances, neighbors = distances[nodes], rows[neighbors[nodes]]
    name = "function" if callable(metric) else metric or "euclidean"
    affinities = Affinities(neighbors, distances)
    # Copies of a cell are neighbours too, and a stored 0 would read as no edge.
    lengths = np.maximum(distances, np.finfo(distances.dtype).tiny).ravel()
    starts = k * np.arange(n_rows + 1)
    adata.obsp["distances"] = sparse.csr_matrix((lengths, neighbors.flatten(), starts), (n_rows, n_rows))
    adata.obsp["connectivities"] = sparse.csr_matrix(affinities.matrix / np.float32(affinities.rank_weights[0]))
    adata.uns["neighbors"] = {
        "distances_key": "distances",
        "connectivities_key": "connectivities",
        "params": {"n_neighbors": k + 1, "method": METHOD, "metric": name, "n_obs": n_rows, **params},
    }


@serial_blas()
def _nearest(data: Data, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows in some order, and the distances and the positions of each one's neighbours, by all columns."""
    whole, unit = None, 1.0
    if data.has_coordinates:
        some = data.take(sample_rows(len(data), PROBED_ROWS))
        centre = np.median(dense(some[median_rows(*some.shape)]), axis=0)
        unit = float(np.sqrt(squared_distances_to(some, centre).mean())) or 1.0
        whole = whole_rows(data, np.arange(len(data)), centre, unit, n_threads)
    known = data.distances.laid_out
    if whole is not None and known and known.neighbors is not None and known.has_graph(len(data), k):
        rows, rough = known.rows, known.neighbors
    else:
        count = k if whole is None else rough_count(k, len(data))
        graph, _, rows, _ = data.distances.graph(count, np.random.default_rng(0), n_threads, merge_copies=False)
        rough = graph.affinities.neighbors
        if whole is None:
            return rows, graph.unit * graph.affinities.distances, rough
    distances, neighbors = walked(whole, rows, rough, k, n_threads)
    return rows, unit * distances, neighbors


def naming_arguments(adata: "AnnData", model: Any, mapped_genes: list[str] | None) -> dict[str, Any]:
    """Those of `find_groups` and `compare`, for the rows or the graph that `model` drew."""
    genes = adata.X if adata.n_vars and not mapped_genes else None
    return {
        "describe_by": genes,
        "feature_names": mapped_genes if genes is None else made_unique(adata.var_names, "-"),
        "random_state": int(model.random_state) if isinstance(model.random_state, Integral) else 0,
        "n_jobs": model.n_jobs,
    }


def write_groups(adata: "AnnData", key: str, data: Data, level: int, arguments: dict[str, Any]) -> None:
    """Set `obs[key + "_group"]` and `uns[key]["groups"]`."""
    groups = find_groups(data, level=level, **arguments)
    adata.obs[f"{key}_group"] = names = group_names(groups, adata.n_obs)
    table = [
        (
            len(group.rows),
            group.separate,
            listed_columns(group),
            group.parent.name if group.parent else "",
            len(group.parts),
        )
        for group in groups
    ]
    headings = ["cells", "separate", "genes", "parent", "parts"]
    adata.uns[key]["groups"] = pd.DataFrame(table, names.categories, headings)
