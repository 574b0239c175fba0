"""The neighbour graph of a model's prepared rows, in the form that `sc.pp.neighbors` leaves."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import sample_rows
from uncrumple._arrays.threads import serial_blas
from uncrumple._graph.affinities import Affinities
from uncrumple._graph.cells import approximate_nearest
from uncrumple._prepare.narrowing import in_basis, narrowing_basis
from uncrumple._prepare.prepared import PreparedRows

if TYPE_CHECKING:
    from anndata import AnnData

N_NEIGHBORS = 15  # scanpy's default, which counts the cell itself
_BASIS_ROWS = 10_000
_METHOD = "uncrumple"


def has_graph(adata: "AnnData") -> bool:
    """Whether `adata` holds another tool's graph, or ours of these very cells.

    `anndata.concat` can keep a graph's settings but drop its edges, or keep edges that join no two of its parts.
    """
    settings = adata.uns.get("neighbors")
    if settings is None or settings.get("connectivities_key", "connectivities") not in adata.obsp:
        return False
    params = settings.get("params", {})
    return params.get("method") != _METHOD or params.get("n_obs") == adata.n_obs


def write_graph(adata: "AnnData", rows: PreparedRows, params: dict[str, Any], n_threads: int) -> None:
    """Set `obsp["distances"]`, `obsp["connectivities"]` and `uns["neighbors"]`, to which `params` are added."""
    n_rows = len(rows)
    k = min(N_NEIGHBORS, n_rows) - 1
    with serial_blas():
        distances, neighbors = approximate_nearest(
            _coordinates(rows, n_threads), k, np.random.default_rng(0), n_threads
        )
    affinities = Affinities(neighbors, distances)
    # Copies of a cell are neighbours too, and a stored 0 would read as no edge.
    lengths = np.maximum(distances, np.finfo(distances.dtype).tiny).ravel()
    starts = k * np.arange(n_rows + 1)
    adata.obsp["distances"] = sparse.csr_matrix((lengths, neighbors.flatten(), starts), (n_rows, n_rows))
    adata.obsp["connectivities"] = sparse.csr_matrix(affinities.matrix / np.float32(affinities.rank_weights[0]))
    adata.uns["neighbors"] = {
        "distances_key": "distances",
        "connectivities_key": "connectivities",
        "params": {"n_neighbors": k + 1, "method": _METHOD, "metric": "euclidean", "n_obs": n_rows, **params},
    }


def _coordinates(rows: PreparedRows, n_threads: int) -> np.ndarray:
    some = rows.take(sample_rows(len(rows), _BASIS_ROWS))
    basis = narrowing_basis(some)
    width = some.shape[1] if basis is None else basis.axes.shape[1]
    return np.asarray(rows.map(partial(in_basis, basis=basis), (width,), np.float64, n_threads))
