"""Pictures of the first seed's maps: figures 2, 3, S1, S2, E1 and E2."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from benchmarks.paper.data import MAMMOTH, ROLL, SPHERES, Folders, load
from benchmarks.paper.methods import OURS
from benchmarks.paper.plan import Run
from benchmarks.paper.store import Store
from uncrumple import plot

Row = tuple[str, np.ndarray, dict[str, np.ndarray]]  # a name, the colours, and the panels by title
PANEL_INCHES = 1.5


def galleries(planned: Mapping[str, list[Run]], store: Store, folders: Folders) -> Iterator[tuple[str, Figure]]:
    done = {name: [run for run in runs if run.seed == 0 and run in store] for name, runs in planned.items()}
    compared = {
        "figure-2": [run for run in done["main"] if run.data.name in (ROLL, MAMMOTH)],
        "figure-3": [run for run in done["main"] + done["partnet"] if run.data.name in (SPHERES, "rocket")],
        "figure-s1": done["partnet"],
        "real": done["real"],
    }
    pictures = {name: list(_maps(runs, store, folders)) for name, runs in compared.items()}
    pictures["figure-s2"] = list(_ablation(done["ablation"], store, folders))
    pictures["figure-e2"] = list(_noise(done["noise"], store, folders))
    return ((name, _draw(rows)) for name, rows in pictures.items() if rows)


def _maps(runs: Sequence[Run], store: Store, folders: Folders) -> Iterator[Row]:
    for data in dict.fromkeys(run.data for run in runs):
        cloud = load(data, folders)
        solid = cloud.points if cloud.points.shape[1] == 3 else PCA(3, random_state=0).fit_transform(cloud.points)
        maps = {run.method: store.points(run)["map"] for run in runs if run.data == data}
        yield data.name, cloud.labels, {"input": _end_on(solid, 3) if data.name == ROLL else solid, **maps}


def _ablation(runs: Sequence[Run], store: Store, folders: Folders) -> Iterator[Row]:
    if not runs:
        return
    cloud, points = load(runs[0].data, folders), {run.method: store.points(run) for run in runs}
    clouds = {"clean": cloud.clean, "noisy": cloud.points}
    clouds |= {f"{method}, by batch": kept["batches"] for method, kept in points.items() if method == "MRTG"}
    clouds |= {method: kept["manifold"] for method, kept in points.items() if "manifold" in kept}
    yield "manifold, end on", cloud.labels, {name: _end_on(solid) for name, solid in clouds.items()}
    yield "map", cloud.labels, {method: kept["map"] for method, kept in points.items() if method != "Untrained layer"}


def _noise(runs: Sequence[Run], store: Store, folders: Folders) -> Iterator[Row]:
    for data in dict.fromkeys(run.data for run in runs):
        cloud = load(data, folders)
        panels = {"input, end on": _end_on(cloud.points)}
        for run in (run for run in runs if run.data == data and run.method in OURS):
            kept = store.points(run)
            panels |= {f"{run.method} manifold": _end_on(kept["manifold"]), f"{run.method} map": kept["map"]}
        yield f"noise {data.noise:g}", cloud.labels, panels


def _end_on(roll: np.ndarray, columns: int = 2) -> np.ndarray:
    """The roll with its axis last, so that its spiral shows."""
    return roll[:, [0, 2, 1][:columns]]


def _draw(rows: Sequence[Row]) -> Figure:
    width = max(len(panels) for _, _, panels in rows)
    figure = Figure(figsize=(PANEL_INCHES * width + 0.3, PANEL_INCHES * len(rows) + 0.3), layout="constrained")
    grid, above = figure.add_gridspec(len(rows), width + 1, width_ratios=[0.1, *[1] * width]), None
    for row, (name, labels, panels) in enumerate(rows):
        margin = figure.add_subplot(grid[row, 0])
        margin.text(0.5, 0.5, name, rotation=90, ha="center", va="center")
        margin.set_axis_off()
        for column, (title, points) in enumerate(panels.items(), 1):
            ax = figure.add_subplot(grid[row, column], projection="3d" if points.shape[1] == 3 else None)
            _panel(ax, points, labels)
            ax.set_title(title if list(panels) != above else "", fontsize="medium")
        above = list(panels)
    return figure


def _panel(ax: Any, points: np.ndarray, labels: np.ndarray) -> None:
    """`plot.embedding` at thumbnail size: small marks, and no axes or key."""
    plot.embedding(points, labels, ax).set_axis_off()
    if ax.get_legend():
        ax.get_legend().remove()
    for marks in ax.collections:
        marks.set_sizes(marks.get_sizes() / 5)
        if marks.colorbar:
            marks.colorbar.remove()
    if ax.name == "3d":
        ax.set_box_aspect(ax.get_box_aspect(), zoom=1.35)
