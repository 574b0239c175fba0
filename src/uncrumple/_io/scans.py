"""Point clouds as PLY, PCD, OBJ and LAS files. A denoised copy differs from its source only in x, y and z."""

import io
import math
import re
import struct
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from uncrumple._data.names import made_unique
from uncrumple._extras import require
from uncrumple._io.content import read_bytes
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._limits import check_loadable, check_size

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}

Fields = list[tuple[str, str, int]]  # Name, type and count. Padding is named `_`, and only some writers store it.

_LONGEST_HEADER_BYTES = 2**16

_OBJ_VERTEX = re.compile(rb"^([ \t]*v[ \t]+)(\S+)[ \t]+(\S+)[ \t]+(\S+)", re.MULTILINE)


def with_fields(records: np.ndarray, columns: dict[int, np.ndarray]) -> np.ndarray:
    """A copy of structured records with some fields replaced. NaN keeps the old value."""
    changed = records.copy()
    for position, values in columns.items():
        name = (records.dtype.names or ())[position]
        values = np.where(np.isnan(values), records[name], values)
        changed[name] = values if records.dtype[name].kind == "f" else np.round(values)
    return changed


def with_words(block: bytes, records: np.ndarray, columns: dict[int, np.ndarray]) -> bytes:
    lines = [line.split() for line in block.splitlines() if line.strip()]
    for position in columns:
        for words, value in zip(lines, records[(records.dtype.names or ())[position]].astype("S32"), strict=True):
            words[position] = value
    ending = b"\r\n" if block.endswith(b"\r\n") else b"\n"
    return b"".join(b" ".join(words) + ending for words in lines)


@dataclass
class _Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)

    def dtype(self, byte_order: str) -> np.dtype:
        if any(words[0] == "list" for words in self.properties):
            raise ValueError(
                f"Its element {self.name!r} has a list property, which is supported only after the vertices."
            )
        return np.dtype([(name, byte_order + np.dtype(_TYPES.get(kind, kind)).char) for kind, name in self.properties])


def read_ply(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        encoding, (*earlier, vertex) = _ply_header(stream)
        order = _BYTE_ORDERS[encoding]
        is_text = encoding == "ascii"
        dtype = vertex.dtype(order)
        check_size(vertex.count, 3)
        check_loadable(vertex.count * dtype.itemsize)
        for element in earlier:
            _block(stream, element, order)
        start = stream.tell()
        block = _block(stream, vertex, order)
    # Some programs print every number as a fraction, whatever its declared type.
    floats = np.dtype([(name, float) for name in dtype.names or ()])
    vertices = np.loadtxt(io.BytesIO(block), floats, ndmin=1).astype(dtype) if is_text else np.frombuffer(block, dtype)

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        changed = with_fields(vertices, columns)
        content = path.read_bytes()
        moved = with_words(block, changed, columns) if is_text else changed.tobytes()
        target.write_bytes(content[:start] + moved + content[start + len(block) :])

    frame = pd.DataFrame(vertices.astype(dtype.newbyteorder("=")))
    return from_table(Table(frame, list(frame), write=write), request, scan=True)


def _ply_header(stream: BinaryIO) -> tuple[str, list[_Element]]:
    """The encoding, and the elements up to the vertices."""
    if stream.readline(8).strip() != b"ply":
        raise ValueError("It does not begin with 'ply'.")
    encoding = ""
    elements = []
    for line in stream:
        match line.decode("latin-1").split():
            case ["format", encoding, *_]:
                pass
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", *words]:
                elements[-1].properties.append(words)
            case ["end_header"]:
                break
    names = [element.name for element in elements]
    if "vertex" not in names or not elements[names.index("vertex")].count:
        raise ValueError("It has no vertices.")
    return encoding, elements[: names.index("vertex") + 1]


def _block(stream: BinaryIO, element: _Element, byte_order: str) -> bytes:
    if byte_order == "=":
        lines = list(islice(stream, element.count))
        block = b"".join(lines)
        found = len(lines)
    else:
        size = element.dtype(byte_order).itemsize
        block = stream.read(element.count * size)
        found = len(block) // size
    if found < element.count:
        raise ValueError(f"It is cut short: it has {found:,} of the {element.count:,} entries of {element.name!r}.")
    return block


def read_pcd(path: Path, request: Request) -> Dataset:
    with path.open("rb") as stream:
        head, fields, n_points, encoding = _pcd_header(stream.read(_LONGEST_HEADER_BYTES))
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


def _pcd_header(start: bytes) -> tuple[bytes, Fields, int, str]:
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


def read_obj(path: Path, request: Request) -> Dataset:
    content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    found = [words[1:] for words in _OBJ_VERTEX.findall(content)]
    if not found or len(found) != len(re.findall(rb"^[ \t]*v\s", content, re.MULTILINE)):
        raise ValueError("It must have vertices, each a line 'v x y z'.")
    vertices = np.array(found).astype(np.float64)

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        rows = iter(with_fields(np.rec.fromarrays(vertices.T), columns).tolist())
        target.write_bytes(_OBJ_VERTEX.sub(lambda match: match[1] + b"%r %r %r" % next(rows), content))

    dataset = from_table(Table(pd.DataFrame(vertices), ["x", "y", "z"], write=write), request, scan=True)
    dataset.has_normals = re.search(rb"^vn\s", content, re.MULTILINE) is not None
    return dataset


def read_las(path: Path, request: Request) -> Dataset:
    laspy = require("laspy", extra="scans", purpose="Reading LAS")
    with laspy.open(path) as file:
        declared = file.header.point_count
        check_size(declared, 3)
        check_loadable(declared * file.header.point_format.size)
        if file.header.are_points_compressed:
            require("lazrs", extra="scans", purpose="Reading LAZ")
        cloud = file.read()
    if len(cloud.points) != declared:
        raise ValueError(f"It has {len(cloud.points):,} points where its header declares {declared:,}.")
    # The capitals are the stored integers; the small letters are in the survey's units.
    names = ["x", "y", "z", *(name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z"))]
    frame = pd.DataFrame({name: values for name in names if (values := np.asarray(cloud[name])).ndim == 1})

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        for position, values in columns.items():
            setattr(cloud, frame.columns[position], values)
        # COPC's index says which points lie in which box, so moved points make it wrong.
        for records in filter(None, (cloud.header.vlrs, cloud.header.evlrs)):
            records[:] = [record for record in records if record.user_id != "copc"]
        cloud.write(target)

    return from_table(Table(frame, list(frame), write=write), request, scan=True)
