"""LAS, LAZ and COPC files."""

from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._limits import check_loadable, check_size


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
