"""The Point Cloud Library's files. A denoised copy differs from its source only in x, y and z."""

import io
import math
import re
import struct
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.names import made_unique
from uncrumple._io.roles import Table, from_table
from uncrumple._io.scans.records import with_fields, with_words
from uncrumple._limits import check_loadable, check_size

Fields = list[tuple[str, str, int]]  # Name, type and count. Padding is named `_`, and only some writers store it.

_LONGEST_HEADER_BYTES = 2**16


def read_pcd(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        head, fields, n_points, encoding = _header(stream.read(_LONGEST_HEADER_BYTES))
        check_size(n_points, sum(count for *_, count in fields))
        check_loadable(n_points * _dtype(fields).itemsize)
        stream.seek(len(head))
        block = stream.read()
    unpadded = [field for field in fields if field[0] != "_"]
    if encoding == "ascii":
        records = _from_text(block, fields, unpadded)
    elif encoding == "binary":
        records = np.frombuffer(block, _dtype(fields), min(n_points, len(block) // _dtype(fields).itemsize))
    else:
        lzf = require("lzf", extra="scans", purpose="Reading compressed PCD")
        packed_size, size = struct.unpack_from("<II", block)
        fields = fields if size == n_points * _dtype(fields).itemsize else unpadded
        if size != n_points * _dtype(fields).itemsize or len(block) < 8 + packed_size:
            raise ValueError(f"Its data are not those of the {n_points:,} points that its header declares.")
        # The points are stored field by field, and the numbers of one field of one point stay together.
        spans = list(pairwise(np.cumsum([0, *(np.dtype(kind).itemsize * count for _, kind, count in fields)])))
        content = np.frombuffer(lzf.decompress(block[8 : 8 + packed_size], size), np.uint8)
        rows = np.hstack([content[a * n_points : b * n_points].reshape(n_points, b - a) for a, b in spans])
        records = np.frombuffer(rows.tobytes(), _dtype(fields))
    if len(records) != n_points:
        raise ValueError(f"It has {len(records):,} points where its header declares {n_points:,}.")
    names = list(records.dtype.names or ())
    shown = [name for name in names if not name.startswith("#")]

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        columns = {names.index(shown[at]): values for at, values in columns.items()}
        changed = with_fields(records, columns)
        moved = with_words(block, changed, columns) if encoding == "ascii" else changed.tobytes()
        if encoding == "binary_compressed":
            by_point = np.frombuffer(moved, np.uint8).reshape(n_points, -1)
            packed = lzf.compress(b"".join(by_point[:, a:b].tobytes() for a, b in spans), 2 * size + 16)  # May grow.
            moved = struct.pack("<II", len(packed), size) + packed
        target.write_bytes(head + moved)

    frame = pd.DataFrame({name: records[name] for name in shown})
    # A file of descriptors has no positions, and all its numbers are features.
    is_scan = set("xyz") <= {name.lower() for name in shown}
    return from_table(Table(frame, shown, write=write), replace(request, totals="keep"), scan=is_scan)


def _header(start: bytes) -> tuple[bytes, Fields, int, str]:
    """Its bytes, the fields, the number of points and the encoding."""
    end = re.search(rb"^\s*DATA\s+(ascii|binary|binary_compressed)[ \t\r]*\n", start, re.MULTILINE | re.IGNORECASE)
    if not end:
        raise ValueError("Its header has no DATA line that says ascii, binary or binary_compressed.")
    lines = filter(None, map(str.split, start[: end.end()].decode("latin-1").split("\n")))
    entries = {key.upper(): words for key, *words in lines}
    names = entries.get("FIELDS") or entries.get("COLUMNS") or []
    usual = {"SIZE": "4", "TYPE": "F", "COUNT": "1"}  # Early versions leave these out.
    sizes, types, counts = (entries.get(key, [word] * len(names)) for key, word in usual.items())
    extent = entries.get("POINTS") or entries.get("WIDTH", []) + entries.get("HEIGHT", [])
    if not (extent and 0 < len(names) == len(sizes) == len(types) == len(counts)):
        raise ValueError("Its header must give POINTS or WIDTH, and one SIZE, TYPE and COUNT for each of its FIELDS.")
    fields = [(name, f"<{types[at].lower()}{sizes[at]}", int(counts[at])) for at, name in enumerate(names)]
    return start[: end.end()], fields, math.prod(map(int, extent)), end[1].decode().lower()


def _dtype(fields: Fields) -> np.dtype:
    """One entry for each number of a point. The names of padding begin with `#`."""
    names = ("#" if name == "_" else name if n == 1 else f"{name}__{at:04}" for name, _, n in fields for at in range(n))
    return np.dtype({"names": made_unique(names), "formats": [kind for _, kind, n in fields for _ in range(n)]})


def _from_text(block: bytes, fields: Fields, unpadded: Fields) -> np.ndarray:
    frame = pd.read_csv(io.BytesIO(block), sep=r"\s+", header=None, dtype=object, na_filter=False)
    dtype = _dtype(fields if frame.shape[1] == sum(count for *_, count in fields) else unpadded)
    names = dtype.names or ()
    if frame.shape[1] != len(names) or (frame.iloc[:, -1] == "").any():
        raise ValueError(f"Not every line of its data has the {len(names)} numbers that its header declares.")
    # A packed colour may be printed as a float or as a whole number, whatever its declared type.
    columns = (frame[at].to_numpy(dtype[at]) if dtype[at].kind == "f" else pd.to_numeric(frame[at]) for at in frame)
    return pd.DataFrame(dict(zip(names, columns, strict=True))).to_records(index=False)
