"""AnnData, as .h5ad or Zarr."""

import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from uncrumple._arrays.sources import dense_if_loadable, in_memory, keep_columns
from uncrumple._data.annotated import checked_axes, component_names, default_representation, layer_of
from uncrumple._data.names import Lookup, choose_key, made_unique
from uncrumple._extras import require
from uncrumple._io.arrays import opened_store, stored_array, stored_sparse
from uncrumple._io.content import format_of
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.matrix import from_matrix
from uncrumple._io.numerals import is_boolean
from uncrumple._limits import check_loadable, check_size

_SYMBOLS = "(?i)symbol|name"  # Such as CELLxGENE's feature_name, beside an index of Ensembl identifiers.


def read_anndata(path: Path, request: Request) -> Dataset:
    anndata = require("anndata", extra="cells", purpose="Reading AnnData")
    if request.layer and request.use_rep not in (None, "X"):
        raise ValueError("Give --layer or --use-rep, not both.")
    with opened_store(path) as root, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata warns about every element that an older version wrote.
        if "X" in root:
            check_size(*_shape(root["X"]))
        if hasattr(root["obs"], "shape"):
            raise ValueError("anndata 0.6 or older wrote it. Read it with anndata and save it again.")
        obs, genes = (anndata.io.read_elem(root[key]) for key in ("obs", "var"))
        keys, layers = (list(root[name].keys()) if name in root else [] for name in ("obsm", "layers"))
        layer, notes = _layer(request, layers)
        by_gene = layer or request.columns or request.prefer_genes
        rep = request.use_rep or ("X" if by_gene else default_representation(keys, len(genes), request.model_columns))
        choose_key(["X", *keys] if "X" in root or layer else keys, rep, flag="--use-rep")
        key = f"obsm/{rep}" if rep != "X" else "X"
        if layer:
            key = f"layers/{choose_key(layers, layer, flag='--layer')}"
        points = _matrix(path, root, key)
        gene_names = made_unique(genes.index, "-")
        axes = checked_axes(rep, root.get("varm/PCs"), gene_names, request.fitted_model)
        has_other_genes = rep != "X" and "X" in root and len(genes) > 0
        carried = obs.reset_index(drop=True)
        carried.insert(0, made_unique([*obs.columns, obs.index.name or "cell"])[-1], obs.index.to_numpy())
        for label in request.labels:
            if Lookup(list(carried)).get(label) is None:
                carried = carried.assign(**_expression(path, root, label, key if layer else None))
    whole = Dataset(
        points=points,
        names=gene_names if rep == "X" else component_names(rep, points.shape[1]),
        carried=carried,
        axes=axes,
        notes=notes
        if request.use_rep or layer
        else [*notes, f"Read {rep}. --use-rep and --layer choose another matrix."],
    )
    if has_other_genes:
        whole.read_genes = lambda: (_genes(path), gene_names)
    if path.is_file():
        whole.rewrite = lambda target, matrix: copy_with(path, target, key, matrix.astype(points.dtype))
    return from_matrix(whole, request)


def _genes(path: Path) -> Any:
    with opened_store(path) as root, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _matrix(path, root, "X")


def _layer(request: Request, layers: list[str]) -> tuple[str | None, list[str]]:
    """The layer that the user names, or else the one that the model was fitted on; and a note."""
    fitted_on = layer_of(request.fitted_model)
    if request.layer or request.use_rep or fitted_on is None:
        return request.layer, []
    if fitted_on in layers:
        return fitted_on, [f"Read the layer {fitted_on!r}, on which the model was fitted."]
    return None, [f"The model was fitted on the layer {fitted_on!r}, which this file lacks."]


def _expression(path: Path, root: Any, gene: str, layer_key: str | None) -> dict[str, np.ndarray]:
    """A gene's values by its name, if there is such a gene. Like scanpy, prefers `.raw` unless a layer is chosen."""
    import anndata

    for key, genes in [(layer_key, "var")] if layer_key else [("raw/X", "raw/var"), ("X", "var")]:
        if key in root:
            var = anndata.io.read_elem(root[genes])
            for names in (var.index, *(column for _, column in var.filter(regex=_SYMBOLS).items())):
                if (at := (lookup := Lookup(made_unique(names, "-"))).get(gene)) is not None:
                    values = dense_if_loadable(in_memory(keep_columns(_matrix(path, root, key), [at])))
                    return {lookup.names[at]: values[:, 0]}
    return {}


def copy_with(source: Path, target: Path, key: str, matrix: np.ndarray, added: pd.DataFrame | None = None) -> None:
    """Copy an .h5ad file, and set one matrix and any `added` columns of obs, without loading the other matrices."""
    import anndata
    import h5py

    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        group, _, name = key.rpartition("/")  # anndata 0.14 takes no path as a key
        if group and group not in file:
            anndata.io.write_elem(file, group, {})
        anndata.io.write_elem(file[group or "/"], name, matrix)
        if added is not None and added.shape[1]:
            _add_to_obs(file, added)


def has_genes(path: Path) -> bool:
    if format_of(path) != ".h5ad" and not (path / "obs").is_dir():
        return False
    with opened_store(path) as root:
        return "X" in root and (hasattr(root["X"], "shape") or "shape" in root["X"].attrs)


def joined_matrices(paths: Sequence[Path]) -> dict[str, Any]:
    """All but obs and the graphs, of the cells in these AnnData files, one file after another."""
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parts = [(anndata.read_zarr if path.is_dir() else anndata.read_h5ad)(path) for path in paths]
        raws = [part.raw.to_adata() for part in parts if part.raw]
        for part in parts:
            del part.raw
        whole, raw = _joined(parts), _joined(raws) if len(raws) == len(parts) else None
    matrices = {name: getattr(whole, name) for name in ("X", "var", "uns", "layers", "varm", "obsm")}
    return matrices | {"raw": raw and {"X": raw.X, "var": raw.var, "varm": raw.varm}}


def _joined(parts: list[Any]) -> Any:
    """With every gene of any part, in order of first appearance, and all that any part says of it."""
    import anndata

    for part in parts:
        part.var_names_make_unique()
    var = pd.concat([part.var for part in parts]).groupby(level=0, sort=False).first()
    whole = anndata.concat(parts, join="outer", merge="first", uns_merge="first")[:, var.index].copy()
    with_gaps = [name for name, column in var.items() if column.hasnans and is_boolean(column)]
    whole.var = var.astype(dict.fromkeys(with_gaps, "boolean")).infer_objects()
    return whole


def _add_to_obs(file: Any, added: pd.DataFrame) -> None:
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        obs = anndata.io.read_elem(file["obs"])
    anndata.io.write_elem(file, "obs", obs.assign(**added.set_axis(obs.index)))


def _shape(element: Any) -> tuple[int, ...]:
    return tuple(int(size) for size in (element.shape if hasattr(element, "shape") else element.attrs["shape"]))


def _matrix(path: Path, root: Any, key: str) -> Any:
    import anndata

    element = root[key]
    if hasattr(element, "shape"):
        return stored_array(path, root, key)
    if element.attrs["encoding-type"] == "dataframe":
        return anndata.io.read_elem(element).to_numpy(np.float64)
    if element.attrs["encoding-type"] == "csr_matrix":
        return stored_sparse(path, element, key, _shape(element))
    check_loadable(element["data"].shape[0] * 12)  # Stored by gene, so its rows cannot be streamed.
    return sparse.csr_matrix(anndata.io.read_elem(element))
