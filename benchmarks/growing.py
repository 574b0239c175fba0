"""A map that grows by `update`, beside a refit, `transform` and UMAP's `update`.

    python -m benchmarks.growing [NAME ...] --real FOLDER [--method NAME ...] [--picture]

The folder holds mnist_5k.csv.gz and fashion_mnist_pca50.npz. Half the rows are fitted, less one class, and the other
half arrive in lots. Times are CPU seconds on one thread, after a small run that compiles the code.
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.context import arrays, ours, umap
from benchmarks.guides import draw, panels, save
from benchmarks.tables import print_tables

LATE_CLASSES = {"digits": 6, "mnist_5k": 0, "fashion_mnist_pca50": 8}
JUDGED_ROWS = 2000


def arrival(name, real):
    """The rows in the order that they arrive, their classes, and how many the first fit has."""
    X, y = load_digits(return_X_y=True) if name == "digits" else (arrays(real, name)[key] for key in "Xy")
    first, rest = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    first = first[y[first] != LATE_CLASSES[name]]
    order = np.r_[first, rest]
    return X[order].astype(float), y[order], len(first)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def by_updates(make, X, n_first, n_lots=4):
    model = make().fit(X[:n_first])
    before = model.embedding_.copy()
    seconds = [timed(model.update, lot)[1] for lot in np.array_split(X[n_first:], n_lots)]
    return before, model.embedding_, seconds[-1]


def by_refit(make, X, n_first):
    return make().fit_transform(X[:n_first]), *timed(make().fit_transform, X)


def by_transform(make, X, n_first):
    model = make().fit(X[:n_first])
    places, seconds = zip(*(timed(model.transform, lot) for lot in np.array_split(X[n_first:], 4)), strict=True)
    return model.embedding_, np.vstack([model.embedding_, *places]), seconds[-1]


METHODS = {
    "update": partial(by_updates, partial(ours, n_jobs=1)),
    "20 updates": partial(by_updates, partial(ours, n_jobs=1), n_lots=20),
    "refit": partial(by_refit, partial(ours, n_jobs=1)),
    "transform": partial(by_transform, partial(ours, n_jobs=1)),
    "UMAP's update": partial(by_updates, partial(umap, n_jobs=1)),
}


def nearest(points, rows, k):
    return NearestNeighbors(n_neighbors=k + 1).fit(points).kneighbors(points[rows], return_distance=False)[:, 1:]


def scores(X, is_late, before, places):
    rows = np.random.default_rng(0).permutation(len(X))[:JUDGED_ROWS]
    pairs = zip(nearest(X, rows, 50), nearest(places, rows, 50), strict=True)
    return {
        "old rows moved": np.linalg.norm(places[: len(before)] - before) / np.linalg.norm(before - before.mean(0)),
        "recall": np.mean([np.isin(*pair).mean() for pair in pairs]),
        "distance order": spearmanr(pdist(X[rows[:1000]]), pdist(places[rows[:1000]]))[0],
        "late class apart": np.mean(is_late[nearest(places, is_late, 5)].mean(1) > 0.5),
    }


def measured(names, methods, real):
    warm = np.random.default_rng(0).normal(size=(600, 8))
    for method in methods:
        METHODS[method](warm, 300)
    for name in names:
        X, y, n_first = arrival(name, real)
        for method in methods:
            before, places, seconds = METHODS[method](X, n_first)
            figures = scores(X, y == LATE_CLASSES[name], before, places) | {"last step, s": seconds}
            yield {"data": name, "method": method} | {key: f"{value:.2f}" for key, value in figures.items()}


def picture(real):
    X, y, n_first = arrival("fashion_mnist_pca50", real)
    colors = np.where(y == LATE_CLASSES["fashion_mnist_pca50"], "black", np.char.add("C", y.astype(int).astype(str)))
    before, updated, _ = METHODS["update"](X, n_first)
    maps = {
        "The first map, with no bags": before,
        "transform": METHODS["transform"](X, n_first)[1],
        "update": updated,
        "A refit": ours().fit_transform(X),
    }
    figure, axes = panels(1, 4)
    reach = 1.05 * np.abs(updated).max()
    for ax, (title, places) in zip(axes, maps.items(), strict=True):
        draw(ax, places, colors[: len(places)], title, s=0.5)
        ax.set(adjustable="box", xlim=(-reach, reach), ylim=(-reach, reach))
    save(figure, "growing")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(LATE_CLASSES)))
@click.option("--real", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)))
@click.option("--picture", "is_drawn", is_flag=True, help="Draw the guide's picture instead.")
def main(names, real, methods, is_drawn):
    with threadpool_limits(1):
        if is_drawn:
            picture(real)
        else:
            print_tables(measured(names or LATE_CLASSES, methods or METHODS, real))


if __name__ == "__main__":
    main()
