"""Markdown tables of the mean ± the standard deviation over seeds."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from benchmarks.paper.published import SCORES, TABLE_1
from uncrumple.datasets import PARTNET_OBJECTS

# Table S2's three comparisons, by the prefix of their scores. The layer is judged in both of its uses.
COMPARISONS = {
    "": "points, map",
    "batches.map.": "manifold by batch, map",
    "manifold.map.": "manifold, map",
    "batches.input.": "points, manifold by batch",
    "manifold.input.": "points, manifold",
}
ERRORS = {
    "input.to_surface": "input to surface",
    "batches.to_surface": "manifold by batch to surface",
    "manifold.to_surface": "manifold to surface",
    "input.to_clean": "input to clean",
    "batches.to_clean": "manifold by batch to clean",
    "manifold.to_clean": "manifold to clean",
    "manifold.to_input": "manifold to input",
}
CLEAN_SCORES = {f"clean.{score}": f"{title} (clean)" for score, title in SCORES.items()}
SWEPT = {"noise": ["noise"], "size": ["rows"], "dimension": ["noise", "columns"]}


def tables(results: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The name and the cells of each table that `results`, by experiment, has fits for."""
    if headline := [results[name] for name in ("main", "partnet") if name in results]:
        yield "table-1", _beside_the_paper(pd.concat(headline))
    for experiment, name in (("partnet", "table-s1"), ("real", "real")):
        if experiment in results:
            yield name, summary(results[experiment], ["data", "method"], SCORES)
    if "ablation" in results:
        fits = results["ablation"]
        yield "table-s2", _comparisons(fits)
        yield "denoising", summary(fits, ["method"], ERRORS | {radius: radius for radius in ("r0", "r1", "r2")})
    for name, swept in SWEPT.items():
        if name in results:
            yield name, summary(results[name], ["method", *swept], SCORES | CLEAN_SCORES | ERRORS)
    if "grid" in results:
        yield "grid", summary(results["grid"], ["data", "topology_weight", "geometry_weight"], SCORES)


def summary(fits: pd.DataFrame, keys: list[str], titles: Mapping[str, str]) -> pd.DataFrame:
    """A row for each value of `keys`. A cell with one seed has no spread."""
    groups = fits.groupby(keys, sort=False)
    cells = {title: groups[score].agg(_mean_and_spread) for score, title in titles.items() if score in fits}
    table = pd.DataFrame({"seeds": groups.size(), **cells}).reset_index()
    return table.sort_values(keys[0], key=lambda column: pd.Series(pd.factorize(column)[0]), kind="stable")


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _beside_the_paper(fits: pd.DataFrame) -> pd.DataFrame:
    is_object = fits["data"].isin(PARTNET_OBJECTS)
    by_seed = fits[is_object].groupby(["method", "seed"], sort=False)[list(SCORES)]
    partnet = by_seed.mean()[by_seed.size() == len(PARTNET_OBJECTS)].reset_index().assign(data="PartNet")
    table = summary(pd.concat([fits[~is_object], partnet]), ["data", "method"], SCORES)
    for index, key in zip(table.index, zip(table["data"], table["method"], strict=True), strict=True):
        for title, value in zip(SCORES.values(), TABLE_1.get(key, ()), strict=False):
            table.loc[index, title] += f" (paper {value:.3g})"
    return table


def _comparisons(fits: pd.DataFrame) -> pd.DataFrame:
    parts = [
        fits[["method"]].assign(compared=name, **{score: fits[prefix + score] for score in SCORES}).dropna()
        for prefix, name in COMPARISONS.items()
        if prefix + "knn" in fits
    ]
    table = summary(pd.concat(parts), ["compared", "method"], SCORES)
    return table[(table["method"] != "Untrained layer") | ~table["compared"].str.endswith("map")]


def _mean_and_spread(values: pd.Series) -> str:
    mean, spread = values.mean(), (values - values.iloc[0]).std()  # so that equal values have exactly no spread
    return "" if np.isnan(mean) else f"{mean:#.3g}" + ("" if np.isnan(spread) else f" ± {spread:.2g}")
