"""Count matrices: Cell Ranger's HDF5 files, and a .mtx file with lists of its cells and genes beside it."""

import gzip
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from uncrumple._data.names import choose_key, listing, made_unique
from uncrumple._io.arrays import opened_store, stored_sparse
from uncrumple._io.content import format_of, is_hidden
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.matrix import from_matrix
from uncrumple._limits import check_loadable, check_size

_LIST = re.compile(
    r"(?P<stem>.*?)[-_.]?(?:(?:(?P<cells>barcodes|cells)|features|genes)\.(?:tsv|txt|csv)|peaks\.bed)(?:\.gz)?", re.I
)
_MATRIX_ENDING = re.compile(r"[-_.]?(matrix|counts?)?\.mtx(\.gz)?$", re.IGNORECASE)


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


def holds_counts(folder: Path) -> bool:
    return any(format_of(file) == ".mtx" for file in folder.iterdir())


def role_of(path: Path) -> str | None:
    """Whether the file lists "barcodes" or "features"."""
    match = _LIST.fullmatch(path.name)
    return None if match is None else "barcodes" if match["cells"] else "features"


def read_matrix_market(path: Path, request: Request) -> Dataset:
    files = sorted(
        file for file in (path if path.is_dir() else path.parent).iterdir() if not is_hidden(Path(file.name))
    )
    matrices = {_stem(file): file for file in files if format_of(file) == ".mtx"}
    if path.is_dir() and len(matrices) != 1:
        found = f" It holds {listing(file.name for file in matrices.values())}." if matrices else ""
        raise ValueError(f"A folder must be Zarr or Parquet, or hold one .mtx.{found} Name the file that you mean.")
    matrix = next(iter(matrices.values())) if path.is_dir() else path
    with (gzip.open if matrix.suffix == ".gz" else open)(matrix, "rb") as stream:
        sizes = [int(size) for size in next(line for line in stream if line.strip()[:1] not in b"%").split()]
    check_size(max(sizes[:2]), min(sizes[:2]))
    check_loadable(sizes[-1] * 16)
    barcodes = _table(_companion(matrix, "barcodes", files, set(matrices)))
    features = _table(feature_file := _companion(matrix, "features", files, set(matrices)))
    if sorted([len(features), len(barcodes)]) != sorted(sizes[:2]):
        raise ValueError(
            f"The matrix is {sizes[0]:,} x {sizes[1]:,}, "
            f"but {len(features):,} genes and {len(barcodes):,} barcodes are listed."
        )
    # Cell Ranger gives each gene a row, and kallisto, whose lists are .txt files, each cell.
    has_cell_rows = len(barcodes) == sizes[0] and (sizes[0] != sizes[1] or format_of(feature_file) == ".txt")
    counts = scipy.io.mmread(matrix)
    counts = sparse.csr_matrix(counts if has_cell_rows else counts.T, dtype=np.float32)
    symbols = feature_file.with_suffix(".names.txt")  # kallisto's.
    genes = _table(symbols)[0] if symbols.exists() else features.get(1, features[0])
    kinds = features[2].to_numpy() if 2 in features else None
    return from_counts(counts, barcodes[0].to_numpy(), genes.to_numpy(), kinds, request)


def _stem(path: Path) -> str:
    match = _LIST.fullmatch(path.name)
    return _MATRIX_ENDING.sub("", f"{match['stem']}.mtx" if match else path.name)


def _companion(matrix: Path, role: str, files: list[Path], matrix_stems: set[str]) -> Path:
    """The list with the matrix's own prefix, or else the nearest in name that belongs to no other matrix."""
    stem = _stem(matrix)
    lists = {_stem(file): file for file in reversed(files) if role_of(file) == role}  # features before peaks
    if stem in lists:
        return lists[stem]
    # The samples of a series may share their genes, but not their cells, unless they are counts of one sample.
    spare = [own for own in lists if own not in matrix_stems]
    if role == "barcodes" and len(matrix_stems) > 1:
        spare = [own for own in spare if stem.startswith(own)]
    shared = {own: max(end for end in range(len(own) + 1) if stem.startswith(own[:end])) for own in spare}
    nearest = [own for own in spare if shared[own] == max(shared.values())]
    if len(nearest) != 1:
        raise ValueError(f"There is no {stem + '_' if stem else ''}{role}.tsv beside the matrix.")
    return lists[nearest[0]]


def _table(path: Path) -> pd.DataFrame:
    if format_of(path) == ".bed":
        peaks = pd.read_csv(path, sep="\t", header=None, dtype=str, comment="#")
        return pd.DataFrame({0: peaks[0] + ":" + peaks[1] + "-" + peaks[2]})
    return pd.read_csv(path, sep="," if format_of(path) == ".csv" else "\t", header=None, dtype=str, na_filter=False)
