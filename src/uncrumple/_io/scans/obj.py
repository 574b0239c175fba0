"""The vertices of an OBJ file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._io.content import read_bytes
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._io.scans.records import with_fields

_OBJ_VERTEX = re.compile(rb"^([ \t]*v[ \t]+)(\S+)[ \t]+(\S+)[ \t]+(\S+)", re.MULTILINE)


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
