"""From a path to a `Dataset`, whatever the format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from uncrumple._arrays.sources import dense_if_loadable, loaded_if_small
from uncrumple._io.arrays import opened_store, read_mat, read_npy, read_npz, read_store
from uncrumple._io.cells.annotated import read_anndata
from uncrumple._io.cells.counts import holds_counts, read_matrix_market, read_tenx_h5, tenx_groups
from uncrumple._io.cells.fcs import read_fcs
from uncrumple._io.content import STANDARD_INPUT, format_of, zip_member
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.missing import with_gaps_for
from uncrumple._io.scans import read_las, read_obj, read_pcd, read_ply
from uncrumple._io.tables.json_rows import LINES_FORMATS, read_json
from uncrumple._io.tables.parquet import PARQUET_FORMATS, parquet_parts, read_parquet
from uncrumple._io.tables.sheets import read_sheet
from uncrumple._io.tables.text import read_text

Reader = Callable[[Path, Request], Dataset]

_ROWS_JUDGED = 500
_ROUNDING = 1e-3  # The square root of single precision's, which distances from dot products have.
_READERS: dict[str, Reader] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_sheet),
    **dict.fromkeys(PARQUET_FORMATS, read_parquet),
    **dict.fromkeys([".json", *LINES_FORMATS], read_json),
    **dict.fromkeys([".las", ".laz"], read_las),
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    ".h5ad": read_anndata,
    ".mtx": read_matrix_market,
    ".fcs": read_fcs,
    ".ply": read_ply,
    ".obj": read_obj,
    ".pcd": read_pcd,
}
_READERS_OF_OPTION: dict[str, tuple[Reader, ...]] = {
    "sep": (read_text,),
    "encoding": (read_text,),
    "header": (read_text, read_sheet),
    "skip_footer": (read_text, read_sheet),
    "decimal": (read_text, read_sheet, read_json),
    "key": (read_parquet, read_sheet, read_json, read_npz, read_mat, read_store, read_tenx_h5),
    "orient": (read_json,),
    "use_rep": (read_anndata,),
    "layer": (read_anndata,),
    "compensate": (read_fcs,),
}


def read(path: Path, request: Request) -> Dataset:
    """Read a file, a folder or standard input (`-`). Whatever is wrong with it is a ValueError that names it."""
    name = "Standard input" if path == STANDARD_INPUT else str(path)
    try:
        reader = _reader(path, request.key)
        for option, readers in _READERS_OF_OPTION.items():
            applies = reader in readers or (option == "key" and path.suffix.lower() == ".zip")
            if getattr(request, option) is not None and not applies:
                raise ValueError(f"--{option.replace('_', '-')} does not apply to this kind of file.")
        dataset = reader(path, request)
        dataset.points = with_gaps_for(loaded_if_small(dataset.points), request.na_values)
        if not (request.columns or request.model_columns or request.distances):
            _refuse_distances(dataset.points)
    except (ImportError, MemoryError):
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ValueError(f"{name}: It cannot be read as {format_of(path) or 'a table'} ({error}).") from error
    return dataset


def _refuse_distances(points: Any) -> None:
    if points.shape[0] == points.shape[1] > 2:
        corner = dense_if_loadable(points[:_ROWS_JUDGED][:, :_ROWS_JUDGED])
        is_hollow = (np.abs(corner.diagonal()) < _ROUNDING * corner.max()).all()
        if is_hollow and np.allclose(corner, np.abs(corner.T), atol=_ROUNDING * corner.max()):
            raise ValueError(
                "It is a square matrix of distances. To map them, give `embed` the flag --metric precomputed. "
                "If its columns really are features, list them with --columns, where * stands for any text."
            )


def _reader(path: Path, key: str | None) -> Reader:
    is_folder = path != STANDARD_INPUT and path.is_dir()
    if is_folder and not any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup")):
        return read_parquet if not holds_counts(path) and parquet_parts(path) else read_matrix_market
    if is_folder or format_of(path) in (".h5", ".hdf5"):
        with opened_store(path) as root:
            if root.attrs.get("encoding-type") == "anndata":
                return read_anndata
            return read_tenx_h5 if not is_folder and tenx_groups(root) else read_store
    if member := zip_member(path, key):
        reader = _READERS.get(format_of(Path(member)), read_text)
        if reader not in (read_text, read_json, read_obj):
            raise ValueError(f"Only text is read from a .zip. Unpack {member} first.")
        return reader
    return _READERS.get(format_of(path), read_text)
