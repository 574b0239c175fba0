"""Write the tables and figures of the fits that are done."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.paper.charts import charts
from benchmarks.paper.data import Folders
from benchmarks.paper.galleries import galleries
from benchmarks.paper.plan import Run
from benchmarks.paper.store import Store
from benchmarks.paper.tables import markdown, tables


def write_report(planned: Mapping[str, list[Run]], store: Store, folders: Folders, output: Path) -> None:
    results = {name: fits for name, runs in planned.items() if len(fits := store.table(runs))}
    if not results:
        return
    pd.concat(results, names=["experiment"]).droplevel(1).to_csv(output / "fits.csv")
    for name, table in tables(results):
        (output / f"{name}.md").write_text(markdown(table), encoding="utf-8")
    for name, figure in chain(galleries(planned, store, folders), charts(results)):
        save_picture(figure, output / f"{name}.png")


def save_picture(figure: Figure, path: Path) -> None:
    """With a palette, which makes pictures of many points a third of the size."""
    figure.savefig(path, dpi=100)
    with Image.open(path) as picture:
        picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
