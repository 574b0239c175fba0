"""Cell Ranger's HDF5 files, and what all count matrices share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._io.arrays.stores import opened_store, stored_sparse
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.keys import choose_key
from uncrumple._io.matrix import from_matrix
from uncrumple._io.names import made_unique


def tenx_groups(root: Any) -> list[str]:
    """The count matrices of a Cell Ranger file: `matrix` since version 3, one to a genome before."""
    groups = [key for key in root if not hasattr(root[key], "shape")]
    return [key for key in groups if {"barcodes", "indptr"} <= set(root[key])]


def read_tenx_h5(path: Path, request: Request) -> Dataset:
    with opened_store(path) as root:
        key = choose_key(tenx_groups(root), request.key, tenx_groups(root))
        group = root[key]
        # Genes x cells stored by column is cells x genes stored by row.
        points = stored_sparse(path, group, key, tuple(int(size) for size in group["shape"][()][::-1]))
        modern = "features" in group
        genes = group["features/name" if modern else "gene_names"].asstr("utf-8")[()]
        kinds = group["features/feature_type"].asstr("utf-8")[()] if modern else None
        return from_counts(points, group["barcodes"].asstr("utf-8")[()], genes, kinds, request)


def from_counts(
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
