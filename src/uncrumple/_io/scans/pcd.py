"""The Point Cloud Library's files. A denoised copy differs from its source only in x, y and z."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.names import made_unique
from uncrumple._io.roles import Table, from_table
from uncrumple._io.scans.records import with_fields, with_words
from uncrumple._io.stored import check_loadable

_PADDING = "_"
_LONGEST_HEADER_BYTES = 2**16


@dataclass(frozen=True)
class _Header:
    fields: list[tuple[str, str, int]]  # Name, type and count.
    n_points: int
    encoding: str

    def dtype(self, *, padded: bool) -> np.dtype:
        """One entry for each number of a point. The names of padding begin with `#`."""
        entries = [
            ("#" if name == _PADDING else name if count == 1 else f"{name}__{at:04}", kind)
            for name, kind, count in self.fields
            for at in range(count if padded or name != _PADDING else 0)
        ]
        return np.dtype(list(zip(made_unique(name for name, _ in entries), (kind for _, kind in entries), strict=True)))

    def spans(self, *, padded: bool) -> Iterator[slice]:
        """Each field's bytes within a point."""
        start = 0
        for name, kind, count in self.fields:
            size = np.dtype(kind).itemsize * count if padded or name != _PADDING else 0
            yield slice(start, start + size)
            start += size


def read_pcd(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        header = _header(stream)
        check_size(header.n_points, sum(count for *_, count in header.fields))
        check_loadable(header.n_points * header.dtype(padded=True).itemsize)
        start = stream.tell()
        block = stream.read()
    records = _DECODERS[header.encoding](block, header)
    if len(records) != header.n_points:
        raise ValueError(f"It has {len(records):,} points where its header declares {header.n_points:,}.")
    names = list(records.dtype.names or ())
    shown = [name for name in names if not name.startswith("#")]

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        columns = {names.index(shown[at]): values for at, values in columns.items()}
        changed = with_fields(records, columns)
        if header.encoding == "ascii":
            moved = with_words(block, changed, columns)
        else:
            moved = changed.tobytes() if header.encoding == "binary" else _compressed(changed, header)
        with path.open("rb") as source:
            target.write_bytes(source.read(start) + moved)

    frame = pd.DataFrame({name: records[name] for name in shown})
    # A file of descriptors has no positions, and all its numbers are features.
    is_scan = set("xyz") <= {name.lower() for name in shown}
    return from_table(Table(frame, shown, write=write), replace(request, totals="keep"), scan=is_scan)


def _header(stream: BinaryIO) -> _Header:
    entries: dict[str, list[str]] = {}
    while "DATA" not in entries:
        line = stream.readline(_LONGEST_HEADER_BYTES)
        if not line or stream.tell() > _LONGEST_HEADER_BYTES:
            raise ValueError("Its header has no DATA line.")
        if words := line.decode("latin-1").split():
            entries[words[0].upper()] = words[1:]
    # Early versions leave out what is usual.
    names = entries.get("FIELDS") or entries.get("COLUMNS") or []
    sizes, types, counts = (
        entries.get(key, [usual] * len(names)) for key, usual in [("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")]
    )
    if not names or not len(names) == len(sizes) == len(types) == len(counts):
        raise ValueError("Its header must give one SIZE, TYPE and COUNT for each of its FIELDS.")
    encoding = "".join(entries["DATA"]).lower()
    if encoding not in _DECODERS:
        raise ValueError(f"Its DATA must be ascii, binary or binary_compressed, not {encoding!r}.")
    if "POINTS" not in entries and "WIDTH" not in entries:
        raise ValueError("Its header gives neither POINTS nor WIDTH.")
    n_points = (
        int(entries["POINTS"][0])
        if "POINTS" in entries
        else int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", "1")[0])
    )
    kinds = [f"<{kind.lower()}{size}" for kind, size in zip(types, sizes, strict=True)]
    return _Header(list(zip(names, kinds, map(int, counts), strict=True)), n_points, encoding)


def _from_text(block: bytes, header: _Header) -> np.ndarray:
    frame = pd.read_csv(io.BytesIO(block), sep=r"\s+", header=None, dtype=object, na_filter=False)
    dtype = header.dtype(padded=frame.shape[1] == sum(count for *_, count in header.fields))
    names = dtype.names or ()
    if frame.shape[1] != len(names) or (frame.iloc[:, -1] == "").any():
        raise ValueError(f"Not every line of its data has the {len(names)} numbers that its header declares.")
    # A packed colour may be printed as a float or as a whole number, whatever its declared type.
    columns = {
        name: frame[at].to_numpy(dtype[name]) if dtype[name].kind == "f" else pd.to_numeric(frame[at])
        for at, name in enumerate(names)
    }
    return pd.DataFrame(columns).to_records(index=False)


def _from_binary(block: bytes, header: _Header) -> np.ndarray:
    dtype = header.dtype(padded=True)
    return np.frombuffer(block, dtype, min(header.n_points, len(block) // dtype.itemsize))


def _from_compressed(block: bytes, header: _Header) -> np.ndarray:
    """The points are stored field by field, and the numbers of one field of one point stay together."""
    packed_size, size = struct.unpack_from("<II", block)
    padded = size == header.n_points * header.dtype(padded=True).itemsize
    dtype = header.dtype(padded=padded)
    if size != header.n_points * dtype.itemsize or len(block) < 8 + packed_size:
        raise ValueError(f"Its data are not those of the {header.n_points:,} points that its header declares.")
    content = np.frombuffer(_lzf().decompress(block[8 : 8 + packed_size], size), np.uint8)
    n_points = header.n_points
    fields = [
        content[span.start * n_points : span.stop * n_points].reshape(n_points, span.stop - span.start)
        for span in header.spans(padded=padded)
    ]
    return np.frombuffer(np.hstack(fields).tobytes(), dtype)


def _compressed(records: np.ndarray, header: _Header) -> bytes:
    points = np.frombuffer(records.tobytes(), np.uint8).reshape(len(records), -1)
    content = b"".join(
        points[:, span].tobytes() for span in header.spans(padded=records.dtype == header.dtype(padded=True))
    )
    packed = _lzf().compress(content, 2 * len(content) + 16)  # Room for data that do not shrink.
    return struct.pack("<II", len(packed), len(content)) + packed


def _lzf() -> ModuleType:
    return require("lzf", extra="scans", purpose="Reading compressed PCD")


_DECODERS = {"ascii": _from_text, "binary": _from_binary, "binary_compressed": _from_compressed}
