"""Run the paper's experiments, or those that are not yet done, and write their tables and figures."""

from pathlib import Path

import click
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.paper.data import REAL, Folders, real_sets
from benchmarks.paper.measure import measure
from benchmarks.paper.methods import ALL
from benchmarks.paper.plan import EXPERIMENTS, QUICK, Scale, plan
from benchmarks.paper.report import write_report
from benchmarks.paper.store import Store

RESULTS = Path(__file__).parent.parent / "results"
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
COUNT = click.IntRange(1)


@click.command(help=__doc__)
@click.argument("experiments", nargs=-1, type=click.Choice(EXPERIMENTS))
@click.option("--seeds", type=COUNT, help="Fits per setting.  [default: 10, or 2 with --quick]")
@click.option("--wide-seeds", type=COUNT, help="The same for the grid and each PartNet object.  [default: --seeds]")
@click.option("--skip", multiple=True, type=click.Choice(ALL), help="A method not to fit this time. May be repeated.")
@click.option("--data", type=FOLDER, help="Holds mammoth_3d.json and partnet_data.h5, which are otherwise downloaded.")
@click.option("--real", type=FOLDER, help=f"Holds any of {', '.join(file for file, _ in REAL.values())}.")
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), help="[default: benchmarks/results/paper]")
@click.option("--quick", is_flag=True, help="Try the command on small generated data, with a few training steps.")
@click.option("--report-only", is_flag=True, help="Fit nothing; write tables and figures of what is done.")
def main(
    experiments: tuple[str, ...],
    seeds: int | None,
    wide_seeds: int | None,
    skip: tuple[str, ...],
    data: Path | None,
    real: Path | None,
    output: Path | None,
    quick: bool,
    report_only: bool,
) -> None:
    if (real or "real" in experiments) and not real_sets(real):
        raise click.UsageError("--real must name a folder with at least one of the files that --help lists.")
    output, seeds = output or RESULTS / ("quick" if quick else "paper"), seeds or (2 if quick else 10)
    folders, store = Folders(data, real), Store(output / "fits")
    planned = plan(QUICK if quick else Scale(), real_sets(real), seeds, wide_seeds or seeds)
    chosen = {name: planned[name] for name in experiments or EXPERIMENTS}

    wanted = dict.fromkeys(run for runs in chosen.values() for run in runs if run.method not in skip)
    missing = [] if report_only else [run for run in wanted if run not in store]
    with tqdm(missing, unit="fit", disable=not missing) as progress:
        for run in progress:
            progress.set_description(f"{run.method} on {run.data.name}")
            with threadpool_limits(1):
                store.add(run, *measure(run, folders))

    write_report(planned, store, folders, output)
    click.echo(f"Made {len(missing)} fits. Tables and figures are in {output}")


if __name__ == "__main__":
    main()
