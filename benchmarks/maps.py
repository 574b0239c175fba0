"""Map real data with Uncrumple and its peers, and score the maps, the placing of unseen rows and clustering.

The peers' results are kept in the output folder, so that a second run repeats only Uncrumple's.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.paper.data import REAL
from benchmarks.paper.report import save_picture
from benchmarks.tables import Row, print_tables
from uncrumple import Uncrumple, metrics

STORED = {
    "blood progenitors": "paul15_pca30.npz",
    "Banking77": "banking77_minilm.npz",
    "flow cytometry": "flow_markers.npz",
    "Fashion-MNIST": "fashion_mnist_pca50.npz",
}
UNLABELLED = ("head direction", "cyclo-octane")
CLUSTERED = ("digits", "COIL-20", "PBMC", "MNIST", "blood progenitors", "Banking77")
PICTURED = ("Uncrumple", "UMAP", "t-SNE", "PCA")
SPLIT_ROWS = 5000  # a fifth of them unseen


def data_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    yield "digits", *load_digits(return_X_y=True)
    for name, (file, read) in REAL.items():
        if (folder / file).exists():
            points, labels = read(folder / file)
            yield name, points.astype(float), labels
    for name, file in STORED.items():
        if (folder / file).exists():
            with np.load(folder / file) as arrays:
                yield name, arrays["X"].astype(float), arrays["y"]


def build(method: str, n_components: int = 2) -> Any:
    if method == "UMAP":
        from umap import UMAP

        return UMAP(n_components=n_components, random_state=0)
    if method == "t-SNE":
        from openTSNE.sklearn import TSNE

        return TSNE(random_state=0)
    if method == "PCA":
        return PCA(n_components, random_state=0)
    return Uncrumple(n_components, refine=method == "Uncrumple", random_state=0)


class Results:
    """Arrays by job, data set and method. Uncrumple's are made afresh once in each run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._fresh: set[Path] = set()

    def get(self, job: str, name: str, method: str, make: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        path = self.folder / f"{job}, {name}, {method}.npy"
        if not path.exists() or (method not in PICTURED[1:] and path not in self._fresh):
            np.save(path, make(method, *arguments))
            self._fresh.add(path)
        return np.load(path)


def embed(method: str, points: np.ndarray, n_components: int = 2) -> np.ndarray:
    return np.asarray(build(method, n_components).fit_transform(points))


def place(method: str, seen: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    model = build(method)
    return np.vstack([model.fit_transform(seen), model.transform(unseen)])


def both_scales(points: np.ndarray, image: np.ndarray) -> str:
    return f"{metrics.knn_recall(points, image):.2f} / {metrics.distance_spearman(points, image):.2f}"


def map_scores(results: Results, sets: list[Any], methods: tuple[str, ...]) -> Iterator[Row]:
    for name, points, _ in sets:
        row = {"data": name, "rows": f"{len(points):,}"}
        for method in methods:
            row[method] = both_scales(points, results.get("map", name, method, embed, points))
        yield row


def placing_scores(results: Results, sets: list[Any], methods: tuple[str, ...]) -> Iterator[Row]:
    for name, points, labels in sets:
        if name not in UNLABELLED:
            rows = np.random.default_rng(0).permutation(len(points))[:SPLIT_ROWS]
            unseen, seen = np.split(rows, [len(rows) // 5])
            row = {"unseen rows of": name}
            for method in methods:
                fitted, placed = np.split(
                    results.get("place", name, method, place, points[seen], points[unseen]), [len(seen)]
                )
                row[method] = f"{KNeighborsClassifier(10).fit(fitted, labels[seen]).score(placed, labels[unseen]):.2f}"
            yield row


def cluster_scores(results: Results, sets: list[Any], methods: tuple[str, ...]) -> Iterator[Row]:
    for name, points, labels in sets:
        if name in CLUSTERED:
            row = {"clusters of": name}
            for method in methods:
                found = HDBSCAN(min_cluster_size=15, copy=True).fit_predict(
                    results.get("ten", name, method, embed, points, 10)
                )
                row[method] = f"{adjusted_rand_score(labels, found):.2f}"
            yield row


def unrolling_scores(results: Results, sets: list[Any]) -> Iterator[Row]:
    """A trajectory of cells is the case in which `unroll=True` is tempting."""
    for name, points, labels in sets:
        if name == "blood progenitors":
            unrolled = Uncrumple(unroll=True, random_state=0).fit_transform(points)
            for setting, image in (
                ("default", results.get("map", name, "Uncrumple", embed, points)),
                ("unroll=True", unrolled),
            ):
                accuracy = np.mean(KNeighborsClassifier(10).fit(image, labels).predict(None) == labels)
                yield {
                    name: setting,
                    "recall": f"{metrics.knn_recall(points, image):.2f}",
                    "label accuracy": f"{accuracy:.2f}",
                }


def tearing_scores(sets: list[Any]) -> Iterator[Row]:
    """A closed surface is the case in which the default keeps fewest neighbours."""
    for name, points, _ in sets:
        if name == "cyclo-octane":
            image = Uncrumple(locality=1, random_state=0).fit_transform(points)
            yield {"data": name, "locality=1": both_scales(points, image)}


def draw(results: Results, sets: list[Any], path: Path) -> None:
    figure, grid = plt.subplots(
        len(sets), len(PICTURED), figsize=(12, 2.9 * len(sets)), layout="constrained", squeeze=False
    )
    for (name, points, labels), axes_row in zip(sets, grid, strict=True):
        order = np.random.default_rng(0).permutation(len(points))
        values = labels if name in UNLABELLED else pd.factorize(labels, sort=True)[0]
        palette = "hsv" if name in UNLABELLED else "tab10" if values.max() < 10 else "tab20"
        for method, axes in zip(PICTURED, axes_row, strict=True):
            image = results.get("map", name, method, embed, points)[order]
            axes.scatter(*image.T, c=values[order], s=np.clip(12_000 / len(points), 0.3, 6), linewidths=0, cmap=palette)
            axes.set_aspect("equal", "datalim")
            axes.set_title(f"{name}: {method}", fontsize=11)
            axes.set_axis_off()
    save_picture(figure, path)


@click.command(help=__doc__)
@click.option("--real", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--output", default=Path(__file__).parent / "results" / "maps", type=click.Path(path_type=Path))
@click.option("--peers-only", is_flag=True, help="Fit and score the peers alone.")
def main(real: Path, output: Path, peers_only: bool) -> None:
    output.mkdir(parents=True, exist_ok=True)
    results = Results(output)
    sets = list(data_sets(real))
    ours = () if peers_only else ("Uncrumple", "refine=False")
    print_tables(map_scores(results, sets, (*ours[:1], *PICTURED[1:])))
    print_tables(placing_scores(results, sets, (*ours, "UMAP")))
    print_tables(cluster_scores(results, sets, (*ours[:1], "UMAP")))
    if not peers_only:
        print_tables(tearing_scores(sets))
        print_tables(unrolling_scores(results, sets))
        draw(results, sets, output / "real.png")
        draw(results, [found for found in sets if found[0] in ("PBMC", "Fashion-MNIST")], output / "peers.png")


if __name__ == "__main__":
    main()
