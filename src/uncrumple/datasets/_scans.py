"""The paper's two scanned data sets. Neither ships with the package: each is downloaded, or read from a folder."""

import json
import os
from pathlib import Path

import numpy as np

from uncrumple._extras import require
from uncrumple.datasets._shapes import PointCloud, in_unit_cube

PARTNET_OBJECTS = (
    "airplane",
    "bag",
    "cap",
    "car",
    "chair",
    "earphone",
    "lamp",
    "motorbike",
    "pistol",
    "rocket",
    "skateboard",
    "table",
)

# File name: the GitHub folder that holds it, and its SHA-256.
_SOURCES = {
    "mammoth_3d.json": (
        "PAIR-code/understanding-umap/master/raw_data",
        "90791933d127a82a324189dbc914f6c6ddd2eebca6f99d44e5955543f6892edd",
    ),
    "partnet_data.h5": (
        "Thanatorika/mrtg/0d3ba2cc24279f2b3db35e17cde9a0f9245dc82d/data",
        "5c389ae9605a01c5adfb70be84a2017d3703d11d68294f49010bcc1cd77663e5",
    ),
}


def mammoth(
    *, folder: str | os.PathLike[str] | None = None, noise: float = 0.02, random_state: int | None = 0
) -> PointCloud:
    """The Smithsonian's mammoth as sampled by Coenen and Pearce, in the unit cube.

    Parameters
    ----------
    folder : str, path or None, default=None
        The folder that holds ``mammoth_3d.json``. With None, the file is downloaded once and its checksum is checked.
    noise : float, default=0.02
        Noise is uniform on [0, `noise`), as in the runs behind the paper's table.
    random_state : int or None, default=0
        The seed of the noise.

    Returns
    -------
    PointCloud
        Points of shape (10000, 3). Labels are the height.

    References
    ----------
    A. Coenen and A. Pearce, "Understanding UMAP", https://pair-code.github.io/understanding-umap/

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.mammoth().points.shape  # doctest: +SKIP
    (10000, 3)
    """
    scan = np.array(json.loads(_located("mammoth_3d.json", folder).read_text()))
    clean = in_unit_cube(scan[:, [0, 2, 1]])  # the file's second axis points up
    return PointCloud(clean + noise * np.random.default_rng(random_state).random(clean.shape), clean, clean[:, 2])


def partnet(name: str, *, folder: str | os.PathLike[str] | None = None) -> PointCloud:
    """An object of PartNet in the unit cube, without noise.

    Parameters
    ----------
    name : str
        One of `PARTNET_OBJECTS`.
    folder : str, path or None, default=None
        The folder that holds ``partnet_data.h5``. With None, the file is downloaded once and its checksum is checked.

    Returns
    -------
    PointCloud
        Points of shape (2048, 3). Labels number the object's parts.

    References
    ----------
    K. Mo et al., "PartNet", CVPR 2019.

    Examples
    --------
    >>> from uncrumple import datasets
    >>> datasets.partnet("chair").points.shape  # doctest: +SKIP
    (2048, 3)
    """
    if name not in PARTNET_OBJECTS:
        raise ValueError(f"name must be one of {', '.join(PARTNET_OBJECTS)}; not {name!r}.")
    h5py = require("h5py", extra="datasets", purpose="PartNet")
    with h5py.File(_located("partnet_data.h5", folder)) as file:
        index = list(file["shapes"].asstr()).index(name)
        clean = in_unit_cube(file["points"][index].astype(np.float64))
        return PointCloud(clean.copy(), clean, file["segmentations"][index].astype(np.int64))


def _located(name: str, folder: str | os.PathLike[str] | None) -> Path:
    if folder is not None:
        return Path(folder) / name
    import pooch

    home, checksum = _SOURCES[name]
    url = f"https://raw.githubusercontent.com/{home}/{name}"
    return Path(pooch.retrieve(url, known_hash=f"sha256:{checksum}", fname=name, path=pooch.os_cache("uncrumple")))
