"""Print where a fit's time goes, as shares. It runs on one thread, where no two stages overlap."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import click

from benchmarks import races
from benchmarks.paper.data import MAMMOTH, Folders
from benchmarks.tables import Row, print_tables
from uncrumple import Uncrumple
from uncrumple._estimators import fit as stages
from uncrumple._estimators import uncrumple as estimator
from uncrumple._layout import solver
from uncrumple._layout.terms import Terms

STAGES = {
    "prepare": [
        (Uncrumple, "_fit_data"),
        (estimator, "training_sample"),
        (stages, "find_prototypes"),
        (stages, "rows_to_lay_out"),
    ],
    "denoise": [(stages, "find_manifold")],
    "neighbours": [(stages, "index"), (stages, "link")],
    "loops": [(stages, "_cycles")],
    "coarsening": [(Terms, "levels_of"), (Terms, "distance_order")],
    "solver": [(solver, "lay_out")],
}


def profile(name: str, points: Any) -> Row:
    spent: Counter[str] = Counter()
    running: list[str] = []

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            running.append(stage)
            start = time.perf_counter()
            result = function(*arguments, **options)
            running.pop()
            spent[stage] += (taken := time.perf_counter() - start)
            if running:  # a stage within another counts once
                spent[running[-1]] -= taken
            return result

        return call

    Uncrumple().fit(points[:20_000])
    with ExitStack() as patches:
        for stage, places in STAGES.items():
            for owner, attribute in places:
                patches.enter_context(mock.patch.object(owner, attribute, timed(stage, getattr(owner, attribute))))
        total = races.seconds(Uncrumple(n_jobs=1).fit, points)
    seconds = {stage: spent[stage] for stage in STAGES} | {"other": total - spent.total()}
    return {"data": name} | {stage: f"{value / total:.0%}" for stage, value in seconds.items()}


def profiles(folders: Folders) -> Iterator[Row]:
    yield profile("digits", races.digits())
    yield profile(MAMMOTH, races.named(MAMMOTH, folders))
    if folders.real:
        yield profile("MNIST", races.named("MNIST", folders))
        yield profile("flow cytometry", races.stored("flow cytometry", folders))
        yield profile("Fashion-MNIST", races.stored("Fashion-MNIST", folders))
    if folders.real and (folders.real / races.DEFINITIONS).exists():
        yield profile("definitions", races.definitions(folders))
    yield profile("counts, 50,000", races.counts(50_000))
    yield profile("tori, 100,000", races.tori(100_000))
    yield profile("tori, 1,000,000", races.tori(1_000_000))


@click.command(help=__doc__)
@click.option("--real", type=races.FOLDER)
@click.option("--scans", type=races.FOLDER)
def main(real: Path | None, scans: Path | None) -> None:
    print_tables(profiles(Folders(scans, real)))


if __name__ == "__main__":
    main()
