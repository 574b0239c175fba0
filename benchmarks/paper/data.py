"""The data sets, by name."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter1d
from sklearn.preprocessing import scale

from uncrumple import datasets

ROLL, SPHERES, MAMMOTH = "Swiss roll", "spheres", "mammoth"
Labelled = tuple[np.ndarray, np.ndarray]


class Data(NamedTuple):
    """A data set. The last three fields are set for generated ones only."""

    name: str
    rows: int | None = None
    columns: int | None = None
    noise: float | None = None


class Folders(NamedTuple):
    scans: Path | None = None
    real: Path | None = None


@cache
def load(data: Data, folders: Folders) -> datasets.PointCloud:
    if data.name == ROLL:
        return datasets.swiss_roll(data.rows, noise=data.noise)
    if data.name == SPHERES:
        return datasets.spheres(data.rows, n_features=data.columns, noise=data.noise)
    if data.name == MAMMOTH:
        return datasets.mammoth(folder=folders.scans)
    if data.name in datasets.PARTNET_OBJECTS:
        return datasets.partnet(data.name, folder=folders.scans)
    file, read = REAL[data.name]
    points, labels = read(folders.real / file)
    return datasets.PointCloud(points.astype(float), points.astype(float), labels)


def real_sets(folder: Path | None) -> list[Data]:
    return [Data(name) for name, (file, _) in REAL.items() if folder and (folder / file).exists()]


def _mnist(path: Path) -> Labelled:
    table = np.loadtxt(path, delimiter=",")
    return table[:, :-1] / 255, table[:, -1]


def _coil(path: Path) -> Labelled:
    variables = loadmat(path)
    return variables["X"], variables["Y"][:, 0]


def _head_direction(path: Path) -> Labelled:
    """Spike counts, smoothed over 20 bins, thinned as much, square-rooted and standardised."""
    variables, bins = loadmat(path), 20
    smooth = gaussian_filter1d(variables["Qrun"], bins, axis=0, output=float)
    return scale(smooth[::bins] ** 0.5), variables["angRun"][::bins, 1]


def _blood_cells(path: Path) -> Labelled:
    from anndata import read_h5ad

    cells = read_h5ad(path)
    return cells.obsm["X_pca"], np.asarray(cells.obs["bulk_labels"], dtype=str)


def _cyclooctane(path: Path) -> Labelled:
    points = loadmat(path)["pointsCycloOctane"]
    return points, points[:, 2]


REAL: dict[str, tuple[str, Callable[[Path], Labelled]]] = {
    "PBMC": ("10x_pbmc68k_reduced.h5ad", _blood_cells),
    "COIL-20": ("COIL20.mat", _coil),
    "head direction": ("dataHD.mat", _head_direction),
    "MNIST": ("mnist_5k.csv.gz", _mnist),
    "cyclo-octane": ("pointsCycloOctane.mat", _cyclooctane),
}
