"""Map tables whose truth is known, count those that a stage makes worse, and draw the worst ten.

Leaving out the solver gives PCA's map, and leaving out denoising is noise=0. None of the tables holds a loop.
Each map is judged by the rows without their noise.
"""

from collections.abc import Callable
from pathlib import Path
from textwrap import fill

import click
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from benchmarks.ordinary import Table, ordinary_table, wide_table
from benchmarks.tables import print_tables
from uncrumple import Uncrumple, metrics

MARGIN = 0.05  # of a score, which counts as harm


def kept_apart(table: Table, image: np.ndarray) -> np.ndarray:
    """For each group, the share of its distinct rows that most of their five nearest agree with."""
    rows = np.unique(table.points, axis=0, return_index=True)[1]
    groups = table.groups[rows]
    near = NearestNeighbors(n_neighbors=5).fit(image[rows]).kneighbors(return_distance=False)
    is_among_own = (groups[near] == groups[:, None]).mean(1) > 0.5
    return np.array([is_among_own[groups == group].mean() for group in np.unique(groups[groups >= 0])])


def n_islands(table: Table, image: np.ndarray) -> int:
    """The parts of ten rows or more, beyond one for each true group, that no neighbours in the map join."""
    rows = np.unique(table.points, axis=0, return_index=True)[1]
    starts, ends = kneighbors_graph(image[rows], 10).nonzero()
    groups = table.groups[rows]
    is_within = (groups[starts] == groups[ends]) & (groups[starts] >= 0)
    links = coo_array((is_within[is_within], (starts[is_within], ends[is_within])), (len(rows),) * 2)
    parts = connected_components(links, directed=False)[1]
    is_large = np.bincount(parts)[parts] >= 10
    return len(np.unique(parts[is_large])) - len(np.unique(groups[is_large]))


def measure(table: Table, n_jobs: int) -> tuple[dict[str, float], list[np.ndarray]]:
    points, clean = table.points, table.clean
    model = Uncrumple(random_state=0, n_jobs=n_jobs).fit(points)
    ours, linear = model.embedding_, PCA(2, random_state=0).fit_transform(points)
    plain = (
        Uncrumple(noise=0, random_state=0, n_jobs=n_jobs).fit_transform(points)
        if model.moved_share_ or model.noise_model_ == "counts"
        else ours
    )
    asked = np.arange(min(len(points), 300))
    k = min(30, len(points) // 3)
    truth, *found = (
        NearestNeighbors(algorithm="brute").fit(rows).kneighbors(rows[asked], k + 1, return_distance=False)[:, 1:]
        for rows in (clean, ours, linear, plain)
    )
    recall = [np.mean([np.isin(a, b).mean() for a, b in zip(truth, near, strict=True)]) for near in found]
    in_data, on_map = kept_apart(table, points), kept_apart(table, ours)
    body = ours[table.groups >= 0]
    scores = {
        "recall": recall[0] - recall[1],
        "order": metrics.distance_spearman(clean, ours) - metrics.distance_spearman(clean, linear),
        "denoising": recall[0] - recall[2],
        "group": float((on_map - in_data)[in_data > 0.9].min(initial=0)),
        "split": float(n_islands(table, ours) - n_islands(table, plain)),
        "signal": float(model.n_signal_ is not None),
        "frame": np.ptp(body, axis=0).max() / np.ptp(ours, axis=0).max(),
        "loops": float("loop" in model.map_summary_),
    }
    return scores, [ours, linear]


def draw(
    make: Callable[[int], Table], seeds: list[int], maps: dict[int, list[np.ndarray]], scores: pd.DataFrame, path: Path
) -> None:
    figure, grid = plt.subplots(4, 5, figsize=(20, 14), layout="constrained")
    for at, seed in enumerate(seeds):
        table = make(seed)
        for axes, image in zip(grid[2 * (at // 5) :, at % 5], maps[seed], strict=False):
            axes.scatter(*image.T, c=table.groups, s=np.clip(9000 / len(image), 1, 14), linewidths=0, cmap="tab20")
            axes.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[])
        figures = ", ".join(f"{name} {value:+.2f}" for name, value in scores.loc[seed].iloc[:4].items())
        grid[2 * (at // 5), at % 5].set_title(
            fill(f"{seed}: {table.description}; {figures}. PCA below", 64), fontsize=8
        )
    figure.savefig(path, dpi=80)


@click.command(help=__doc__)
@click.option("--tables", default=300)
@click.option("--wide", is_flag=True, help="Use tables of many columns, with noise of five kinds.")
@click.option("--n-jobs", default=-1)
@click.option("--output", default=Path(__file__).parent / "results" / "harm", type=click.Path(path_type=Path))
def main(tables: int, wide: bool, n_jobs: int, output: Path) -> None:
    make = wide_table if wide else ordinary_table
    rows, maps = zip(*(measure(make(seed), n_jobs) for seed in range(tables)), strict=True)
    scores = pd.DataFrame(rows)
    faults = {
        "Keeps fewer neighbours than PCA": scores.recall < -MARGIN,
        "Keeps the order of distances worse than PCA": scores.order < -2 * MARGIN,
        "Keeps fewer neighbours than without denoising": scores.denoising < -MARGIN,
        "A fifth of a distinct group is drawn among others": scores.group < -4 * MARGIN,
        "A group is in more pieces than without denoising": scores.split > 0,
        "Outliers take over half of the frame": scores.frame < 0.5,
        "A loop is found and held open": scores.loops > 0,
    }
    print_tables({"fault": name, f"of {tables} tables": str(is_hit.sum())} for name, is_hit in faults.items())
    click.echo(
        f"\nRecall is {scores.recall.mean():+.2f} and order {scores.order.mean():+.2f} beside PCA's, on average."
    )
    gains = scores.denoising[scores.signal > 0]
    click.echo(f"{len(gains)} tables were mapped as their signal, which changed recall by {gains.mean():+.2f}.")
    output.mkdir(parents=True, exist_ok=True)
    scores.to_csv(output / "scores.csv")
    badness = np.minimum.reduce(
        [scores.recall, scores.order / 2, scores.denoising, scores.group / 4, -MARGIN * scores.split]
    )
    draw(make, list(np.argsort(badness)[:10]), dict(enumerate(maps)), scores, output / "worst.png")


if __name__ == "__main__":
    main()
