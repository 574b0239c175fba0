"""The sweeps and the grids: figures E3 to E6. Bands are one standard deviation over seeds."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.paper.published import SCORES

COLOURS = {"MRTG": "#D55E00", "Uncrumple": "#0072B2"}
STYLES = {"against the noisy points": "-", "against the clean points": "--"}
PANELS = {
    "manifold, RMS distance": ("manifold.to_input", "manifold.to_clean"),
    **{f"map, {SCORES[score]}": (score, f"clean.{score}") for score in ("kl_0.1", "kl_100", "knn")},
}
GRID_SCORES = ("kl_0.1", "kl_100", "knn", "spearman")


def charts(results: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    if "noise" in results:
        yield "figure-e3", _sweep({"": results["noise"]}, "noise", timed=False)
    if "size" in results:
        yield "figure-e4", _sweep({"": results["size"]}, "rows", timed=True)
    if "dimension" in results:
        by_noise = {f"noise {noise:g}": fits for noise, fits in results["dimension"].groupby("noise")}
        yield "figure-e5", _sweep(by_noise, "columns", timed=True)
    if "grid" in results:
        yield "figure-e6", _grids(results["grid"])


def _sweep(rows: Mapping[str, pd.DataFrame], swept: str, *, timed: bool) -> Figure:
    panels = PANELS | ({"CPU seconds of a fit": ("seconds",)} if timed else {})
    figure = Figure(figsize=(2.7 * len(panels), 2.4 * len(rows) + 0.4), layout="constrained")
    for axes, (name, fits) in zip(figure.subplots(len(rows), len(panels), squeeze=False), rows.items(), strict=True):
        axes[0].set_ylabel(name)
        for ax, (title, scores) in zip(axes, panels.items(), strict=True):
            for method, own in fits.groupby("method"):
                for score, style in zip(scores, STYLES.values(), strict=False):
                    _curve(ax, own.groupby(swept)[score], COLOURS[method], style)
            ax.set(xlabel=swept, ylim=(0, None))
            ax.set_title(title, fontsize="medium", loc="right")
            ax.spines[["top", "right"]].set_visible(False)
    keys = {name: Line2D([], [], color=colour, linewidth=5) for name, colour in COLOURS.items()}
    keys |= {name: Line2D([], [], color="black", linestyle=style) for name, style in STYLES.items()}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _curve(ax: Axes, groups: "pd.api.typing.SeriesGroupBy", colour: str, style: str) -> None:
    mean, spread = groups.mean(), groups.std().fillna(0)
    ax.plot(mean, color=colour, linestyle=style, marker=".")
    ax.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)


def _grids(fits: pd.DataFrame) -> Figure:
    by_data = fits.groupby("data", sort=False)
    figure = Figure(figsize=(3.5 * len(GRID_SCORES), 3.1 * len(by_data)), layout="constrained")
    for axes, (name, own) in zip(figure.subplots(len(by_data), len(GRID_SCORES), squeeze=False), by_data, strict=True):
        axes[0].set_ylabel("geometry weight")
        for ax, score in zip(axes, GRID_SCORES, strict=True):
            cells = own.pivot_table(score, "geometry_weight", "topology_weight")
            shading = {"cmap": "viridis_r", "norm": LogNorm()} if score.startswith("kl") else {"cmap": "viridis"}
            figure.colorbar(ax.imshow(cells, origin="lower", **shading), shrink=0.8)  # yellow is better in all
            ax.set_xticks(range(cells.shape[1]), [f"{weight:g}" for weight in cells.columns], rotation=90)
            ax.set_yticks(range(cells.shape[0]), [f"{weight:g}" for weight in cells.index])
            ax.set_xlabel("topology weight")
            ax.set_title(f"{name}, {SCORES[score]}", fontsize="medium")
    return figure
