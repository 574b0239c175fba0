"""From a path to a `Dataset`, whatever the format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from uncrumple._io import arrays, scans, single_cell
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.excel import read_excel
from uncrumple._io.json_tables import read_json
from uncrumple._io.parquet import read_parquet
from uncrumple._io.ply import read_ply
from uncrumple._io.stored import loaded_if_small
from uncrumple._io.text import STANDARD_INPUT, read_text

Reader = Callable[[Path, Request], Dataset]

_read_text_scan = partial(read_text, scan=True)
_READERS: dict[str, Reader] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_excel),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xyz", ".pts"], _read_text_scan),
    **dict.fromkeys([".las", ".laz"], scans.read_las),
    ".json": read_json,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".h5ad": single_cell.read_anndata,
    ".mtx": single_cell.read_tenx_folder,
    ".ply": read_ply,
    ".obj": scans.read_obj,
    ".pcd": scans.read_pcd,
}
_TEXT_READERS = (read_text, _read_text_scan)
_SHEET_READERS = (*_TEXT_READERS, read_excel)
_KEYED_READERS = (read_parquet, read_excel, read_json, arrays.read_npz, arrays.read_mat, arrays.read_store)
_READERS_OF_OPTION = {
    "sep": _TEXT_READERS,
    "encoding": _TEXT_READERS,
    "header": _SHEET_READERS,
    "decimal": (*_SHEET_READERS, read_json),
    "key": (*_KEYED_READERS, single_cell.read_tenx_h5),
    "use_rep": (single_cell.read_anndata,),
    "layer": (single_cell.read_anndata,),
}


def read(path: Path, request: Request) -> Dataset:
    """Read a file, a folder or standard input (`-`). Whatever is wrong with it is a ValueError that names it."""
    name = "Standard input" if path == STANDARD_INPUT else str(path)
    try:
        reader = _reader(path)
        for option, readers in _READERS_OF_OPTION.items():
            if getattr(request, option) is not None and reader not in readers:
                raise ValueError(f"--{option.replace('_', '-')} does not apply to this kind of file.")
        dataset = reader(path, request)
        dataset.points = loaded_if_small(dataset.points)
    except (ImportError, MemoryError):
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ValueError(f"{name}: It cannot be read as {format_of(path) or 'a table'} ({error}).") from error
    return dataset


def format_of(path: Path) -> str:
    """The suffix in small letters, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _reader(path: Path) -> Reader:
    is_folder = path != STANDARD_INPUT and path.is_dir()
    if is_folder and not any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup")):
        return single_cell.read_tenx_folder
    if is_folder or format_of(path) in (".h5", ".hdf5"):
        with arrays.opened_store(path) as root:
            if root.attrs.get("encoding-type") == "anndata":
                return single_cell.read_anndata
            return single_cell.read_tenx_h5 if not is_folder and single_cell.tenx_groups(root) else arrays.read_store
    return _READERS.get(format_of(path), read_text)
