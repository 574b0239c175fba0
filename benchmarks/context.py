"""Labels, time order and batches beside supervised UMAP, smoothed UMAP and Harmony. Prints Markdown tables.

    python -m benchmarks.context [JOB ...] --real FOLDER

FOLDER holds the files that docs/benchmarks/index.md lists. The jobs "angles" and "harm" need none.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from sklearn.cluster import HDBSCAN
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from benchmarks.ordinary import Table, ordinary_table
from uncrumple import Uncrumple
from uncrumple._data.data import Data

Row = dict[str, Any]
SEEN = 3000
UNSEEN = 600
HAND_WIDTHS = (1, 4, 16)
TABLES = 100
HARM = 0.02  # a fall in purity


def ours(**options: Any) -> Uncrumple:
    return Uncrumple(random_state=0, **options)


def umap(**options: Any) -> Any:
    from umap import UMAP

    return UMAP(random_state=0, **options)


def arrays(folder: Path | None, name: str) -> dict[str, np.ndarray]:
    if folder is None:
        raise click.UsageError("This job needs --real FOLDER.")
    if name == "mnist_5k":
        table = np.loadtxt(folder / "mnist_5k.csv.gz", delimiter=",")
        return {"X": table[:, :-1] / 255, "y": table[:, -1]}
    with np.load(folder / f"{name}.npz") as file:
        return dict(file) | {"X": file["X"].astype(float)}


def neighbors(embedding: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=15).fit(embedding).kneighbors(return_distance=False)


def purity(embedding: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(labels[neighbors(embedding)] == labels[:, None]))


def mixing(embedding: np.ndarray, labels: np.ndarray, batch: np.ndarray) -> float:
    """Neighbours of a row's type from other batches, over their share if batches were dealt at random in each type."""
    near = neighbors(embedding)
    counts = pd.crosstab(labels, batch).to_numpy()
    expected = 1 - (counts**2 / counts.sum(axis=1, keepdims=True)).sum() / len(labels)
    return float(np.mean((labels[near] == labels[:, None]) & (batch[near] != batch[:, None])) / expected)


def labels_job(folder: Path | None, peer: bool) -> Iterator[Row]:
    for name in ("banking77_minilm", "mnist_5k", "fashion_mnist_pca50"):
        data = arrays(folder, name)
        rng = np.random.default_rng(1)
        seen, unseen = np.split(rng.permutation(len(data["X"]))[: SEEN + UNSEEN], [SEEN])
        X = data["X"]
        y = data["y"].astype(int)
        shuffled = rng.permutation(y[seen])
        row = {"data": name, "method": "supervised UMAP" if peer else "Uncrumple"}
        for title, given in (("", y[seen]), (", a tenth labelled", np.where(np.arange(SEEN) % 10, -1, y[seen]))):
            model = (umap() if peer else ours(supervision=0.5)).fit(X[seen], given)
            vote = KNeighborsClassifier(10).fit(model.embedding_, y[seen])
            if not title:
                row["fitted"] = vote.score(None, y[seen])
            row[f"unseen{title}"] = vote.score(model.transform(X[unseen]), y[unseen])
        embedding = (umap() if peer else ours(supervision=0.5)).fit_transform(X[seen], shuffled)
        yield row | {"shuffled, over chance": purity(embedding, shuffled) - ((np.bincount(shuffled) / SEEN) ** 2).sum()}


def decoded(model: Any, parts: list[np.ndarray], behaviour: list[np.ndarray]) -> float:
    decoder = KNeighborsRegressor(25).fit(model.fit_transform(parts[0]), behaviour[0])
    return r2_score(behaviour[1], decoder.predict(model.transform(parts[1])), multioutput="variance_weighted")


def time_job(folder: Path | None, peer: bool) -> Iterator[Row]:
    for name in ("rat_buddy", "rat_linear", "monkey_chewie"):
        data = arrays(folder, name)
        parts, behaviour = (np.split(values, [3 * len(values) // 4]) for values in (np.sqrt(data["X"]), data["y"]))
        if peer:
            for width in HAND_WIDTHS:
                smoothed = [gaussian_filter1d(part, width, axis=0) for part in parts]
                score = decoded(umap(n_components=3), smoothed, behaviour)
                yield {"data": name, "method": "UMAP", "width": width, "R²": score}
        else:
            for sequential in (False, True):
                model = ours(n_components=3, sequential=sequential)
                score = decoded(model, parts, behaviour)
                yield {"data": name, "method": "Uncrumple", "width": model.time_width_ or 0, "R²": score}


def harmony_umap(X: np.ndarray, batch: np.ndarray) -> np.ndarray:
    from harmonypy import run_harmony

    table = pd.DataFrame({"batch": batch.astype(str)})
    corrected = np.asarray(run_harmony(X, table, "batch", verbose=False, random_state=0).Z_corr)
    return umap().fit_transform(corrected if len(corrected) == len(X) else corrected.T)


def batches_job(folder: Path | None, peer: bool) -> Iterator[Row]:
    for name in ("cell_lines_pca20", "pbmc_chemistries_pca20"):
        X, y, batch = map(arrays(folder, name).__getitem__, ("X", "y", "batch"))
        new = batch == batch.max()
        if peer:
            embedding = harmony_umap(X, batch)
            found = KNeighborsClassifier(10).fit(embedding[~new], y[~new]).predict(embedding[new])
        else:
            embedding = ours().fit_transform(X, batch=batch)
            found = ours().fit(X[~new], batch=batch[~new]).transfer_labels(X[new], y[~new], batch=batch[new])[0]
        yield {
            "data": name,
            "method": "Harmony, UMAP" if peer else "Uncrumple",
            "purity": purity(embedding, y),
            "mixing": mixing(embedding, y, batch),
            "labels of the last batch": np.mean(found == y[new]),
        }


def angles_job(folder: Path | None, peer: bool) -> Iterator[Row]:
    """Three states of four dihedrals, which lie at multiples of 60 degrees and so often across the seam."""
    rng = np.random.default_rng(0)
    states = np.array([[180, 60, 180, -60], [-60, 180, 60, 60], [60, -60, -60, 60]])
    angles = (states[rng.integers(3, size=2000)] + rng.normal(0, 12, (2000, 4)) + 180) % 360 - 180
    models = {"UMAP": umap()} if peer else {"Uncrumple": ours(), "Uncrumple, periodic": ours(periodic=360)}
    for method, model in models.items():
        groups = HDBSCAN(min_cluster_size=100, copy=True).fit_predict(model.fit_transform(angles))
        yield {"method": method, "groups drawn for 3 states": groups.max() + 1}


def trials(table: Table, seed: int) -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """Rows made from `table`, and what the stages are told about them, by the name of the case."""
    rng = np.random.default_rng(seed)
    X, groups = table.points, table.groups
    order = rng.permutation(len(X))
    dealt = order % rng.integers(2, 5)
    steps = rng.normal(size=(4, X.shape[1]))
    steps *= rng.uniform(0.2, 1) * np.sqrt(X.var(axis=0).sum()) / np.linalg.norm(steps, axis=1, keepdims=True)
    cases: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
        "random batches": (X, {"batch": dealt}),
        "six batches of five rows, and the rest": (X, {"batch": np.minimum(order // 5, 6)}),
        "shifted batches": (X + steps[dealt], {"batch": dealt}),
        "random order": (X, {"sequential": True}),
        "drift": (X + np.outer(np.linspace(0, 2, len(X)), steps[0]), {"sequential": True}),
        "meaningless classes": (X, {"supervision": 0.5, "y": dealt}),
        "meaningless numbers": (X, {"supervision": 0.5, "y": rng.normal(size=len(X))}),
    }
    halves = groups % 2
    if groups.max() > 0 and np.bincount(halves).min() > 1:
        is_largest = groups == np.bincount(groups[groups >= 0]).argmax()
        cases["batches that share one group"] = (X, {"batch": np.where(is_largest, order % 2, halves)})
        cases["batches that share no group"] = (X, {"batch": halves})
    return cases


def outcome(rows: np.ndarray, known: dict[str, Any], groups: np.ndarray) -> Row:
    """What the stages do to `rows`, against leaving them out."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        prepared = Data.of(rows, **known).take_all()
    changed = not np.array_equal(prepared, rows)
    harmed = changed and purity(prepared, groups) < purity(rows, groups) - HARM
    return {"changed": changed, "warned": bool(warned), "harmed": harmed}


def harm_job(folder: Path | None, peer: bool) -> Iterator[Row]:
    if peer:
        return
    tables = (ordinary_table(seed, max_rows=1500, max_columns=200) for seed in range(1000, 1000 + TABLES))
    results = pd.DataFrame(
        {"case": case, "tables": 1} | outcome(rows, known, table.groups)
        for seed, table in enumerate(tables)
        for case, (rows, known) in trials(table, seed).items()
    )
    yield from results.groupby("case", sort=False).sum().reset_index().to_dict("records")


JOBS: dict[str, Callable[[Path | None, bool], Iterator[Row]]] = {
    "labels": labels_job,
    "time": time_job,
    "batches": batches_job,
    "angles": angles_job,
    "harm": harm_job,
}


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
@click.option("--real", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The real data's folder.")
@click.option("--only", type=click.Choice(["uncrumple", "peers"]), help="Run one side alone.")
def main(jobs: tuple[str, ...], real: Path | None, only: str | None) -> None:
    sides = [False, True] if only is None else [only == "peers"]
    for name in jobs or JOBS:
        for number, row in enumerate(row for peer in sides for row in JOBS[name](real, peer)):
            if not number:
                click.echo(f"\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            cells = (f"{value:.3f}" if isinstance(value, float) else str(value) for value in row.values())
            click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
