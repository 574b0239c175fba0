"""Writing maps and denoised points. Every write is atomic, and every path is checked before the work starts."""

import gzip
import math
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from uncrumple._data.annotated import MAP_KEY
from uncrumple._data.names import listing, made_unique
from uncrumple._data.values import MISSING
from uncrumple._extras import require
from uncrumple._files import check_replaceable, replacing
from uncrumple._io.cells.annotated import copy_with, joined_matrices
from uncrumple._io.cells.counts import holds_counts, role_of
from uncrumple._io.chunks import gathered
from uncrumple._io.content import format_of, is_packed
from uncrumple._io.numerals import typed
from uncrumple._io.spreadsheet_text import as_inert_text
from uncrumple._io.tables.parquet import PARQUET_FORMATS

STANDARD_OUTPUT = Path("-")
TABLE_FORMATS = (".csv", ".tsv", ".parquet", ".npy", ".h5ad")
_COMPRESSIBLE = (".csv", ".tsv", ".txt", ".dat", ".xyz", ".pts", ".asc")
_EXTRAS = {".parquet": ("pyarrow", "tables"), ".xlsx": ("openpyxl", "tables"), ".h5ad": ("anndata", "cells")}
_ROWS_AT_ONCE = 250_000


def check_outputs(outputs: Iterable[tuple[Path | None, Collection[str]]], inputs: Iterable[Path | None]) -> None:
    """Refuse any output that could not be written or would destroy something. Each comes with its allowed formats."""
    sources = [path.resolve() for path in inputs if path and path != STANDARD_OUTPUT]
    taken: set[Path] = set()
    for path, formats in outputs:
        if path is None or (path == STANDARD_OUTPUT and ".csv" in formats):
            continue
        target = path.resolve()
        kind = format_of(path)
        can_pack = path.suffix.lower() == ".gz" and kind in _COMPRESSIBLE
        if formats and (kind not in formats or (is_packed(path) and not can_pack)):
            raise ValueError(f"Cannot write {path}: its name must end in one of {listing(formats, 12)}.")
        if target.exists() and any(
            target.samefile(source) or _is_part_of(source, target) for source in sources if source.exists()
        ):
            raise ValueError(f"Cannot write {path}: it is an input, and inputs are never overwritten.")
        if target in taken:
            raise ValueError(f"Cannot write {path}: two outputs have that name.")
        if target.exists() and not target.is_file():
            raise ValueError(f"Cannot write {path}: it exists and is not an ordinary file.")
        taken.add(target)
        check_replaceable(path)
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror} ({path.parent}).") from error
        if kind in _EXTRAS:
            require(_EXTRAS[kind][0], extra=_EXTRAS[kind][1], purpose=f"Writing {kind}")


def unused(path: Path, *, flag: str = "-o") -> Path:
    """`path`, which the user did not name, and which may therefore replace nothing."""
    if path != STANDARD_OUTPUT and (path.exists() or path.is_symlink()):
        raise FileExistsError(
            f"{path} exists already. Name the output with {flag}, to replace it or to write elsewhere."
        )
    return path


def _is_part_of(folder: Path, path: Path) -> bool:
    """Whether a file is one that the readers use in an input folder."""
    if folder not in path.parents:
        return False
    if format_of(path) in PARQUET_FORMATS:
        return not holds_counts(folder)
    return path.name == "zarr.json" or format_of(path) == ".mtx" or role_of(path) is not None


def write_map(
    path: Path, embedding: np.ndarray, carried: pd.DataFrame, *sources: Path, added: pd.DataFrame | None = None
) -> None:
    """One row for each input row: the coordinates, any `added` columns, then the carried ones of other names.

    An AnnData also has the matrices of the `sources`, which are one .h5ad file or several AnnData in order.
    """
    added = pd.DataFrame() if added is None else added.reset_index(drop=True)
    carried = carried.drop(columns=list(added), errors="ignore")
    if format_of(path) != ".h5ad":
        names = [f"uncrumple{at}" for at in range(embedding.shape[1])]
        write_table(path, [embedding], len(embedding), names, _side_by_side(added, carried))
        return
    with replacing(path) as draft:
        if len(sources) == 1 and format_of(sources[0]) == ".h5ad" and sources[0].is_file():
            copy_with(sources[0], draft, f"obsm/{MAP_KEY}", embedding, _as_obs(added, len(embedding)))
        else:
            matrices = joined_matrices(sources) if len(sources) > 1 else {}
            matrices["obsm"] = {**matrices.get("obsm", {}), MAP_KEY: embedding}
            _write_anndata(draft, _side_by_side(carried, added), len(embedding), **matrices)


def _side_by_side(*frames: pd.DataFrame) -> pd.DataFrame:
    filled = [frame for frame in frames if frame.shape[1]]
    return pd.concat(filled, axis=1) if filled else pd.DataFrame()


def write_table(path: Path, chunks: Iterable[np.ndarray], n_rows: int, names: list[str], carried: pd.DataFrame) -> None:
    """Write chunks of rows as they come, beside the carried columns, in the format that the suffix names."""
    if path == STANDARD_OUTPUT:
        _write_text(nullcontext(sys.stdout.buffer), _frames(chunks, names, carried), ",")
        return
    with replacing(path) as draft:
        match format_of(path):
            case ".npy":
                _write_npy(draft, chunks, (n_rows, len(names)))
            case ".parquet":
                _write_parquet(draft, _frames(chunks, names, _typed(carried)))
            case ".h5ad":
                _write_anndata(draft, carried, n_rows, X=gathered(chunks, n_rows), var=pd.DataFrame(index=names))
            case kind:
                opener = gzip.open if path.suffix.lower() == ".gz" else open
                _write_text(opener(draft, "wb"), _frames(chunks, names, carried), "\t" if kind == ".tsv" else ",")


def _frames(chunks: Iterable[np.ndarray], names: list[str], carried: pd.DataFrame) -> Iterator[pd.DataFrame]:
    headings = made_unique([*names, *carried])
    done = 0
    for chunk in chunks:
        for values in np.array_split(chunk, math.ceil(len(chunk) / _ROWS_AT_ONCE) or 1):
            beside = carried.iloc[done : done + len(values)].reset_index(drop=True)
            yield _side_by_side(pd.DataFrame(values), beside).set_axis(headings, axis=1)
            done += len(values)


def _write_npy(path: Path, chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> None:
    with path.open("wb") as stream:
        for chunk in chunks:
            if not stream.tell():
                header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(stream, header)
            stream.write(np.ascontiguousarray(chunk).data)


def _write_text(
    opened: AbstractContextManager[IO[bytes] | gzip.GzipFile], frames: Iterable[pd.DataFrame], sep: str
) -> None:
    with opened as stream:
        for index, frame in enumerate(frames):
            header = as_inert_text(frame.columns.to_series()).tolist() if index == 0 else False
            for name, column in frame.items():
                if column.dtype.kind == "O":
                    frame[name] = as_inert_text(column).astype(object).where(column.notna(), "")
            # A row of empty cells would be read back as a blank line, and the rows below it would shift.
            text = frame.to_csv(sep=sep, header=header, index=False, na_rep="NaN", lineterminator="\n")
            stream.write(text.encode())
        stream.flush()


def _write_parquet(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    import pyarrow
    from pyarrow import parquet

    tables = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_anndata(path: Path, carried: pd.DataFrame, n_rows: int, **matrices: object) -> None:
    import anndata

    obs = _as_obs(carried, n_rows)
    named = obs.shape[1] and obs.columns[0] in ("barcode", "cell", "name", "index") and obs.iloc[:, 0].is_unique
    obs.index = pd.Index([str(name) for name in (obs.pop(obs.columns[0]) if named else range(n_rows))], dtype=object)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        anndata.AnnData(obs=obs, **matrices).write_h5ad(path)


def _as_obs(carried: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    obs = _typed(carried).reindex(range(n_rows)).rename(columns=lambda name: name.replace("/", "_"))
    for name, column in obs.items():
        if column.dtype.kind not in "fiub" and not isinstance(column.dtype, pd.CategoricalDtype):
            obs[name] = column.astype(str).astype(object).where(column.notna()).astype("category")
    return obs


def _typed(carried: pd.DataFrame) -> pd.DataFrame:
    """One type to a column, as binary formats need: measurements as numbers, and any other objects as text."""
    carried = carried.copy(deep=False)
    for name, column in carried.items():
        if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
            numbers = typed(column)
            # Whole numbers may be identifiers, and 1.1 and 1.10 may be two codes.
            is_measured = (
                numbers.dtype.kind == "f" and (numbers % 1 > 0).any() and numbers.nunique() == _n_distinct(column)
            )
            carried[name] = numbers if is_measured else column.astype("string")
    return carried


def _n_distinct(column: pd.Series) -> int:
    return len(set(column.dropna().astype(str).str.strip()) - MISSING)
