"""OBJ, PCD and LAS files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.ply import with_fields
from uncrumple._io.roles import Table, from_table
from uncrumple._io.stored import check_loadable
from uncrumple._io.text import read_bytes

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


def read_pcd(path: Path, request: Request) -> Dataset:
    pypcd4 = require("pypcd4", extra="scans", purpose="Reading PCD")
    with path.open("rb") as stream:
        if declared := re.search(rb"^POINTS\s+(\d+)", stream.read(2**16), re.MULTILINE):
            check_size(int(declared[1]), 3)
            check_loadable(int(declared[1]) * 16)
    cloud = pypcd4.PointCloud.from_path(path)
    records = np.atleast_1d(cloud.pc_data)
    if len(records) != cloud.points:
        raise ValueError(f"It has {len(records):,} points where its header declares {cloud.points:,}.")

    def write(target: Path, columns: dict[int, np.ndarray]) -> None:
        changed = with_fields(records, columns)
        if cloud.metadata.data != pypcd4.Encoding.ASCII:
            pypcd4.PointCloud(cloud.metadata, changed).save(target, encoding=cloud.metadata.data)
            return
        # pypcd4 prints ten decimals, which turns every colour packed into a float to zero.
        with target.open("w", encoding="ascii", newline="") as stream:
            stream.write(cloud.metadata.compose_header())
            pd.DataFrame(changed).to_csv(stream, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n")

    frame = pd.DataFrame(records)
    dataset = from_table(Table(frame, list(frame), write=write), request, scan=True)
    dataset.carried = dataset.carried.loc[:, ~dataset.carried.columns.str.startswith("#")]  # Padding.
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
        cloud.write(target)

    return from_table(Table(frame, list(frame), write=write), request, scan=True)
