"""PLY files. A denoised copy differs from its source only in x, y and z, whatever else the file holds."""

import io
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._io.scans.records import with_fields, with_words
from uncrumple._limits import check_loadable, check_size

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}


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
        encoding, (*earlier, vertex) = _header(stream)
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


def _header(stream: BinaryIO) -> tuple[str, list[_Element]]:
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
