"""Race Uncrumple against its peers, at default settings and on every core. Prints Markdown tables.

    python -m benchmarks.races [--real FOLDER] [--scans FOLDER] [RACE ...]

Each contestant of a fit runs in a process of its own, after a warm-up. Leave the machine otherwise idle.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

import uncrumple
from benchmarks.maps import STORED
from benchmarks.memory import own_status, peak_gigabytes
from benchmarks.paper.data import MAMMOTH, Data, Folders, load
from benchmarks.tables import Row, print_tables
from uncrumple import datasets, metrics, report, topology
from uncrumple._arrays.pca import MAX_AXES, PrincipalComponents

HOMES = {"Uncrumple": "uncrumple", "UMAP": "umap", "PaCMAP": "pacmap"}
PEERS = "UMAP", "PaCMAP", "manifolds-rs"
DEFINITIONS = "wordnet_minilm.npz"
UMAP_PROCESS = """
import sys, numpy, umap
rows = numpy.loadtxt(sys.argv[1], delimiter=",")
numpy.savetxt(sys.argv[2], umap.UMAP(compatibility_layout=False).fit_transform(rows))
"""


def roll(n_rows: int) -> np.ndarray:
    return datasets.swiss_roll(n_rows).points


def tori(n_rows: int) -> np.ndarray:
    """Twenty noisy tori, each turned its own way in 50 dimensions."""
    rng, points = np.random.default_rng(0), np.empty((n_rows, 50), np.float32)
    for seed, rows in enumerate(np.array_split(rng.permutation(n_rows), 20)):
        points[rows] = datasets.torus(len(rows), n_features=50, random_state=seed).points + rng.normal(0, 0.5, 50)
    return points


def counts(n_rows: int) -> sparse.csr_array:
    """Sparse counts of 20,000 genes: 1,000 reads from each cell, of ten types."""
    rng = np.random.default_rng(0)
    reads_by_type = np.stack([rng.choice(20_000, 100_000, p=rates) for rates in rng.dirichlet([0.1] * 20_000, 10)])
    genes = reads_by_type[rng.integers(10, size=(n_rows, 1)), rng.integers(100_000, size=(n_rows, 1000))]
    cells = np.repeat(np.arange(n_rows), 1000)
    return sparse.csr_array((np.ones(genes.size, np.float32), (cells, genes.ravel())), shape=(n_rows, 20_000))


def digits() -> np.ndarray:
    return load_digits().data


def named(name: str, folders: Folders) -> np.ndarray:
    return load(Data(name), folders).points


def stored(name: str, folders: Folders) -> np.ndarray:
    return np.load(folders.real / STORED[name])["X"].astype(np.float32)


def build(method: str) -> Any:
    if method == "manifolds-rs":
        return import_module("manifolds_rs").UMAP()
    options = {"compatibility_layout": False} if method == "UMAP" else {}  # its faster layout
    return getattr(import_module(HOMES[method]), method)(n_components=2, **options)


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def fit_alone(method: str, name: str, data: Callable[[], Any]) -> Row:
    points = data()
    build(method).fit_transform(points[:5000])
    start = time.perf_counter()
    image = build(method).fit_transform(points)
    taken, peak = time.perf_counter() - start, peak_gigabytes(own_status())
    scores = metrics.evaluate(points, image)
    return {
        "data": f"{name}, {points.shape[0]:,} x {points.shape[1]:,}",
        "method": method,
        "seconds": f"{taken:.2f}",
        "peak GB": f"{peak:.2f}",
        "kNN": f"{scores['knn']:.3f}",
        "Spearman": f"{scores['spearman']:.3f}",
    }


def fits(name: str, data: Callable[[], Any], *peers: str) -> Iterator[Row]:
    for method in ("Uncrumple", *peers):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield pool.submit(fit_alone, method, name, data).result()


def duel(job: str, ours: float, peer: str, theirs: float) -> Row:
    return {
        "job": job,
        "seconds": f"{ours:.3g}",
        "against": peer,
        "its seconds": f"{theirs:.3g}",
        "times faster": f"{theirs / ours:.1f}",
    }


def placing() -> Iterator[Row]:
    points = tori(120_000)
    taken = []
    for model in (build("UMAP"), build("Uncrumple"), build("Uncrumple").set_params(refine=False)):
        model.fit(points[:20_000]).transform(points[-1000:])
        taken.append(seconds(model.transform, points[20_000:]))
    yield duel("transform 100,000 x 50, fitted on 20,000", taken[1], "UMAP", taken[0])
    yield duel("the same with refine=False", taken[2], "UMAP", taken[0])


def definitions(folders: Folders) -> np.ndarray:
    return np.load(folders.real / DEFINITIONS)["X"]


def texts(folders: Folders) -> Iterator[Row]:
    if not (folders.real and (folders.real / DEFINITIONS).exists()):
        return
    yield from fits("definitions", partial(definitions, folders), "UMAP")
    fitted = build("Uncrumple").fit(points := definitions(folders)).map_
    asked, found = fitted.rows[::100], fitted.rows[fitted.coordinates.links.neighbors[::100, :14]]
    true = NearestNeighbors(algorithm="brute").fit(points[fitted.rows]).kneighbors(points[asked], 11)[1][:, 1:]
    share = (fitted.rows[true][:, :, None] == found[:, None]).any(axis=2).mean()
    yield {"data": "definitions", "of the 10 nearest, among the graph's first 14": f"{share:.2f}"}


def principal_components() -> Iterator[Row]:
    rows = counts(10_000).astype(np.float64)
    ours = seconds(PrincipalComponents.fit, rows, np.random.default_rng(0))
    yield duel("64 components of the sparse counts", ours, "scikit-learn's PCA", seconds(PCA(MAX_AXES).fit, rows))


def whole_process() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "roll.csv"), Path(folder, "map.csv")
        np.savetxt(data, roll(2000), delimiter=",")
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "check": True, "capture_output": True}
        ours = [sys.executable, "-c", "from uncrumple._cli import main; main()", "embed", data, "-o", output]
        theirs = [sys.executable, "-c", UMAP_PROCESS, data, output]
        for cache in ("empty", "warm"):
            mine, peer = (seconds(subprocess.run, command, **options) for command in (ours, theirs))
            yield duel(f"a whole process on 2,000 x 3, kernel cache {cache}", mine, "UMAP", peer)


def scan() -> Iterator[Row]:
    points = datasets.torus(1_000_000, noise=0.005).points
    uncrumple.ManifoldDenoiser().fit_transform(points[:5000])
    ours = seconds(uncrumple.ManifoldDenoiser().fit_transform, points)
    theirs = seconds(lambda: KDTree(points).query(points, 32, workers=-1))
    yield duel("denoise 1,000,000 x 3", ours, "KDTree, 32 neighbours", theirs)


def afterwards(name: str, points: np.ndarray) -> Iterator[Row]:
    model = build("Uncrumple").fit(points)
    jobs: dict[str, Callable[[], object]] = {
        "diagnose": partial(uncrumple.diagnose, points, model.embedding_, model=model),
        "find_groups": partial(uncrumple.find_groups, points, model=model),
        "the report": partial(report.build, points, model.embedding_, model=model),
        "fit": partial(build("Uncrumple").fit, points),
    }
    taken = {job: np.median([seconds(run) for _ in range(5)]) for job, run in jobs.items()}
    fitting = taken.pop("fit")
    yield {"data": name} | {f"{job}, in fits": f"{own / fitting:.1f}" for job, own in taken.items()}


def judging(folders: Folders) -> Iterator[Row]:
    if folders.real:
        yield from afterwards("MNIST", named("MNIST", folders))
        yield from afterwards("Fashion-MNIST", stored("Fashion-MNIST", folders))
    yield from afterwards("tori", tori(100_000))
    points = roll(10_000)
    ours, theirs = (seconds(score, points, points[:, :2]) for score in (metrics.evaluate, trustworthiness))
    yield duel("all seven scores of 10,000 x 3", ours, "scikit-learn's trustworthiness", theirs)


def loops() -> Iterator[Row]:
    from ripser import ripser

    for n_rows in (128, 512):
        distances = squareform(pdist(roll(n_rows))).astype(np.float32)
        ours, theirs = (
            min(seconds(function, distances) for _ in range(10))
            for function in (topology.persistence, partial(ripser, distance_matrix=True))
        )
        yield duel(f"persistence of {n_rows} points, best of 10", ours, "Ripser", theirs)


def small(folders: Folders) -> Iterator[Row]:
    yield from fits("digits", digits, *PEERS)
    if folders.real:
        yield from fits("MNIST", partial(named, "MNIST", folders), *PEERS)
    yield from fits(MAMMOTH, partial(named, MAMMOTH, folders), *PEERS)


def large(folders: Folders) -> Iterator[Row]:
    if folders.real:
        yield from fits("flow cytometry", partial(stored, "flow cytometry", folders), *PEERS)
        yield from fits("Fashion-MNIST", partial(stored, "Fashion-MNIST", folders), *PEERS)
    yield from fits("tori", partial(tori, 100_000), *PEERS)


RACES: dict[str, Callable[[Folders], Iterator[Row]]] = {
    "small": small,
    "large": large,
    "million": lambda _: fits("tori", partial(tori, 1_000_000), "UMAP"),
    "ten-million": lambda _: fits("tori", partial(tori, 10_000_000)),
    "sparse": lambda _: fits("counts", partial(counts, 10_000)),
    "texts": texts,
    "transform": lambda _: placing(),
    "process": lambda _: whole_process(),
    "scan": lambda _: scan(),
    "judge": judging,
    "persistence": lambda _: loops(),
    "pca": lambda _: principal_components(),
}
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("races", nargs=-1, type=click.Choice(RACES))
@click.option("--real", type=FOLDER, help="Holds MNIST and Fashion-MNIST, which are otherwise left out.")
@click.option("--scans", type=FOLDER, help="Holds mammoth_3d.json, which is otherwise downloaded.")
def main(races: tuple[str, ...], real: Path | None, scans: Path | None) -> None:
    print_tables(row for name in races or RACES for row in RACES[name](Folders(scans, real)))


if __name__ == "__main__":
    main()
