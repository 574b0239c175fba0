"""Print where a fit's time goes, in seconds. Leave the machine otherwise idle."""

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
from uncrumple._denoise.denoising import Manifold
from uncrumple._estimators.mapper import Mapper
from uncrumple._layout.refinement import Refinement
from uncrumple._neural import targets
from uncrumple._neural.autoencoder import Autoencoder
from uncrumple._prepare.preparation import PreparationRecipe

STAGES = {
    "prepare": [(PreparationRecipe, "fit")],
    "denoise": [(Manifold, "fit"), (Manifold, "project")],
    "neighbours": [(targets, "approximate_nearest")],
    "loops": [(targets, "search_loops")],
    "autoencoder": [(Autoencoder, "train")],
    "refine": [(Refinement, "refine")],
    "decoder": [(Autoencoder, "fit_decoder")],
    "place": [(Mapper, "_keep_map")],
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
            spent[stage] += 0 if running else time.perf_counter() - start
            return result

        return call

    Uncrumple().fit(points[:3000])
    with ExitStack() as patches:
        for stage, places in STAGES.items():
            for owner, attribute in places:
                patches.enter_context(mock.patch.object(owner, attribute, timed(stage, getattr(owner, attribute))))
        total = races.seconds(Uncrumple().fit, points)
    seconds = {stage: spent[stage] for stage in STAGES} | {"other": total - spent.total(), "total": total}
    return {"data": name} | {stage: f"{value:.2f}" for stage, value in seconds.items()}


def profiles(folders: Folders) -> Iterator[Row]:
    yield profile("digits", races.digits())
    yield profile(MAMMOTH, races.named(MAMMOTH, folders))
    if folders.real:
        yield profile("MNIST", races.named("MNIST", folders))
        yield profile("Fashion-MNIST", races.fashion(folders))
    yield profile("tori, 100,000", races.tori(100_000))


@click.command(help=__doc__)
@click.option("--real", type=races.FOLDER)
@click.option("--scans", type=races.FOLDER)
def main(real: Path | None, scans: Path | None) -> None:
    print_tables(profiles(Folders(scans, real)))


if __name__ == "__main__":
    main()
