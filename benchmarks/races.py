"""Race Uncrumple against its peers, at default settings and on every core. Prints Markdown tables.

    python -m benchmarks.races [RACE ...]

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
from sklearn.manifold import trustworthiness

import uncrumple
from benchmarks.memory import own_status, peak_gigabytes
from uncrumple import datasets, metrics, topology

Row = dict[str, str]
HOMES = {"Uncrumple": "uncrumple", "UMAP": "umap", "PaCMAP": "pacmap", "PCA": "sklearn.decomposition"}
UMAP_PROCESS = """
import sys, numpy, umap
numpy.savetxt(sys.argv[2], umap.UMAP().fit_transform(numpy.loadtxt(sys.argv[1], delimiter=",")))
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


def build(method: str) -> Any:
    return getattr(import_module(HOMES[method]), method)(n_components=2)


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def fit_alone(method: str, data: Callable[[int], Any], n_rows: int) -> Row:
    points = data(n_rows)
    build(method).fit_transform(points[:5000])
    start = time.perf_counter()
    image = build(method).fit_transform(points)
    taken, peak = time.perf_counter() - start, peak_gigabytes(own_status())
    scores = metrics.evaluate(points, image)
    return {
        "data": f"{data.__name__}, {n_rows:,} x {points.shape[1]:,}",
        "method": method,
        "seconds": f"{taken:.1f}",
        "peak GB": f"{peak:.2f}",
        "kNN": f"{scores['knn']:.3f}",
        "Spearman": f"{scores['spearman']:.3f}",
    }


def fits(data: Callable[[int], Any], n_rows: int, *peers: str) -> Iterator[Row]:
    for method in ("Uncrumple", *peers):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield pool.submit(fit_alone, method, data, n_rows).result()


def duel(job: str, ours: float, peer: str, theirs: float) -> Row:
    return {
        "job": job,
        "seconds": f"{ours:.3g}",
        "against": peer,
        "its seconds": f"{theirs:.3g}",
        "times faster": f"{theirs / ours:.1f}",
    }


def placing() -> Iterator[Row]:
    points, taken = tori(120_000), []
    for method in ("Uncrumple", "UMAP"):
        model = build(method).fit(points[:20_000])
        model.transform(points[-1000:])
        taken.append(seconds(model.transform, points[20_000:]))
    yield duel("transform 100,000 x 50, fitted on 20,000", taken[0], "UMAP", taken[1])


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


def judging() -> Iterator[Row]:
    points, model = tori(100_000), build("Uncrumple")
    uncrumple.diagnose(points[:2000], model.fit_transform(points[:2000]))
    fitting = seconds(model.fit, points)
    yield duel("diagnose 100,000 x 50", seconds(uncrumple.diagnose, points, model.embedding_), "the fit", fitting)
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


RACES: dict[str, Callable[[], Iterator[Row]]] = {
    "small": lambda: fits(roll, 10_000, "UMAP", "PaCMAP", "PCA"),
    "large": lambda: fits(tori, 100_000, "UMAP", "PaCMAP", "PCA"),
    "million": lambda: fits(tori, 1_000_000, "PaCMAP", "PCA"),
    "sparse": lambda: fits(counts, 10_000),
    "transform": placing,
    "process": whole_process,
    "scan": scan,
    "judge": judging,
    "persistence": loops,
}


@click.command(help=__doc__)
@click.argument("races", nargs=-1, type=click.Choice(RACES))
def main(races: tuple[str, ...]) -> None:
    header: list[str] = []
    for name in races or RACES:
        for row in RACES[name]():
            if list(row) != header:
                header = list(row)
                click.echo(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            click.echo(f"| {' | '.join(row.values())} |")


if __name__ == "__main__":
    main()
