"""AnnData files and Cell Ranger's output."""

import gzip
import re
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io.arrays import opened_store, stored_array
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.names import made_unique
from uncrumple._io.roles import from_matrix
from uncrumple._io.stored import StoredRows, check_loadable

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
        by_gene = request.layer or request.columns or request.prefer_genes
        rep = request.use_rep or ("X" if by_gene else default_representation(keys, len(genes), request.model_columns))
        choose_key(["X", *keys] if "X" in root or request.layer else keys, rep, flag="--use-rep")
        key = f"obsm/{rep}" if rep != "X" else "X"
        if request.layer:
            key = f"layers/{choose_key(layers, request.layer, flag='--layer')}"
        points = _matrix(path, root, key)
        gene_names = made_unique(genes.index, "-")
        carried = obs.reset_index(drop=True)
        carried.insert(0, made_unique([*obs.columns, obs.index.name or "cell"])[-1], obs.index.to_numpy())
        for label in request.labels if rep != "X" and "X" in root else ():
            if label in gene_names and label not in carried:
                gene = Request(labels=(label,))
                carried[label] = from_matrix(Dataset(points=_matrix(path, root, "X"), names=gene_names), gene).carried
    whole = Dataset(
        points=points,
        names=gene_names if rep == "X" else component_names(rep, points.shape[1]),
        carried=carried,
        notes=[] if request.use_rep or request.layer else [f"Read {rep}. --use-rep and --layer choose another matrix."],
    )
    if path.is_file():
        whole.rewrite = lambda target, matrix: copy_with(path, target, key, matrix.astype(points.dtype))
    return from_matrix(whole, request)


def copy_with(source: Path, target: Path, key: str, matrix: np.ndarray) -> None:
    """Copy an .h5ad file and set one matrix in the copy, without loading the others."""
    import anndata
    import h5py

    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        if key.startswith("obsm/") and "obsm" not in file:
            anndata.io.write_elem(file, "obsm", {})
        anndata.io.write_elem(file, key, matrix)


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
        return _stored_sparse(path, element, key, _shape(element))
    check_loadable(element["data"].shape[0] * 12)  # Stored by gene, so its rows cannot be streamed.
    return sparse.csr_matrix(anndata.io.read_elem(element))


def _stored_sparse(path: Path, group: Any, key: str, shape: tuple[int, ...]) -> StoredRows:
    check_size(*shape)
    dtype = np.dtype(np.float64 if group["data"].dtype == np.float64 else np.float32)
    read = partial(_sparse_rows, path.resolve(), key, shape[1], dtype)
    return StoredRows.regular(read, (shape[0], shape[1]), dtype, group["data"].shape[0] * (dtype.itemsize + 4))


def _sparse_rows(path: Path, key: str, width: int, dtype: np.dtype, start: int, stop: int) -> sparse.csr_matrix:
    with opened_store(path) as root:
        offsets = root[key]["indptr"][start : stop + 1]
        values, columns = (root[key][name][offsets[0] : offsets[-1]] for name in ("data", "indices"))
    rows = sparse.csr_matrix((values.astype(dtype), columns, offsets - offsets[0]), shape=(stop - start, width))
    rows.check_format()
    return rows


def tenx_groups(root: Any) -> list[str]:
    """The count matrices of a Cell Ranger file: `matrix` since version 3, one to a genome before."""
    groups = [key for key in root if not hasattr(root[key], "shape")]
    return [key for key in groups if {"barcodes", "indptr"} <= set(root[key])]


def read_tenx_h5(path: Path, request: Request) -> Dataset:
    with opened_store(path) as root:
        key = choose_key(tenx_groups(root), request.key, tenx_groups(root))
        group = root[key]
        # Genes x cells stored by column is cells x genes stored by row.
        points = _stored_sparse(path, group, key, tuple(int(size) for size in group["shape"][()][::-1]))
        modern = "features" in group
        genes = group["features/name" if modern else "gene_names"].asstr("utf-8")[()]
        kinds = group["features/feature_type"].asstr("utf-8")[()] if modern else None
        return _from_counts(points, group["barcodes"].asstr("utf-8")[()], genes, kinds, request)


def read_tenx_folder(folder: Path, request: Request) -> Dataset:
    matrices = sorted([*folder.glob("*matrix.mtx"), *folder.glob("*matrix.mtx.gz")]) if folder.is_dir() else [folder]
    if len({path.name.removesuffix(".gz") for path in matrices}) != 1:
        raise ValueError("A folder must be a Zarr store or hold one 10x matrix.mtx. Name the file that you mean.")
    matrix = matrices[0]
    with (gzip.open if matrix.suffix == ".gz" else open)(matrix, "rb") as stream:
        sizes = [int(size) for size in next(line for line in stream if line.strip()[:1] not in b"%").split()]
    check_size(sizes[1], sizes[0])
    check_loadable(sizes[-1] * 16)
    barcodes, features = _companion(matrix, "barcodes"), _companion(matrix, "features", "genes")
    if [len(features), len(barcodes)] != sizes[:2]:
        raise ValueError(
            f"The matrix is {sizes[0]:,} genes x {sizes[1]:,} cells, "
            f"but {len(features):,} genes and {len(barcodes):,} barcodes are listed."
        )
    counts = sparse.csr_matrix(scipy.io.mmread(matrix).T, dtype=np.float32)
    kinds = features[2].to_numpy() if 2 in features else None
    return _from_counts(counts, barcodes[0].to_numpy(), features.get(1, features[0]).to_numpy(), kinds, request)


def _companion(matrix: Path, *stems: str) -> pd.DataFrame:
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    for path in (matrix.with_name(f"{prefix}{stem}.tsv{ending}") for stem in stems for ending in ("", ".gz")):
        if path.exists():
            return pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False)
    raise ValueError(f"There is no {prefix}{stems[0]}.tsv beside the matrix.")


def _from_counts(
    counts: Any, barcodes: np.ndarray, genes: np.ndarray, kinds: np.ndarray | None, request: Request
) -> Dataset:
    names = made_unique(genes, "-")
    whole = Dataset(points=counts, names=names, carried=pd.DataFrame({"barcode": barcodes}))
    if kinds is not None and "Gene Expression" in kinds:
        others = tuple(name for name, kind in zip(names, kinds, strict=True) if kind != "Gene Expression")
        if others and not (request.columns or request.model_columns):
            whole.notes.append(f"Left out {len(others):,} features that are not gene expression.")
            request = replace(request, known_labels=request.known_labels + others)
    return from_matrix(whole, request)
