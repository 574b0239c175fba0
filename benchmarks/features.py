"""Time each feature at a usual size and at ten times that, beside a plain fit of as many rows."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import click
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import races
from benchmarks.tables import Row, print_tables
from uncrumple import Uncrumple, compare, diagnose, find_groups, find_loops, report

KINDS = 20
WARMING_ROWS = 1000

Job = Callable[[], object]


def jobs(n: int) -> dict[str, Job]:
    """On twenty groups in 50 columns, unless the feature needs another kind of row. The plain fit comes first."""
    rng = np.random.default_rng(0)
    kinds, batches = rng.integers(KINDS, size=n), rng.integers(50, size=n)
    points = 2 * rng.normal(size=(KINDS, 50))[kinds] + rng.normal(size=(n, 50))
    shifted = points + rng.normal(0, 0.3, (50, 50))[batches]
    wide = np.maximum(points @ rng.normal(size=(50, 1024)), 0).astype(np.float32)
    rows = np.arange(n).repeat(40)
    words = (100 * kinds[rows] + rng.zipf(1.3, len(rows))) % 20_000
    counts = sparse.csr_array((np.ones(len(rows)), (rows, words)), (n, 20_000))
    steps = np.linspace(0, n / 50, n)[:, None] * rng.uniform(0.5, 1, 3)
    recording = np.sin(steps) @ rng.normal(size=(3, 50)) + rng.normal(size=(n, 50))
    table = pd.DataFrame(points[:, :10]).add_prefix("x").assign(kind=kinds.astype(str))
    model = Uncrumple(random_state=0).fit(points)

    def fit(rows: object, *known: object, batch: object = None, **options: object) -> Job:
        return partial(Uncrumple(random_state=0, **options).fit, rows, *known, batch=batch)

    return {
        "fit": fit(points),
        "1,024 columns": fit(wide),
        "sparse counts": fit(counts),
        "sparse rows, cosine": fit(counts, metric="cosine", noise=0),
        "Manhattan distance": fit(points, metric="manhattan"),
        "records": fit(table),
        "labels": fit(points, kinds, supervision=0.5),
        "fifty batches": fit(shifted, batch=batches),
        "time": fit(recording, sequential=True),
        "unroll": fit(points, unroll=True),
        "transform": partial(model.transform, shifted),
        "denoise": partial(model.denoise, shifted),
        "find_groups": partial(find_groups, points, model=model),
        "find_loops": partial(find_loops, points, model=model),
        "compare": partial(compare, points, batches % 2, sample=batches, model=model),
        "diagnose": partial(diagnose, points, model.embedding_, model=model),
        "diagnose, 1,024 columns": partial(diagnose, wide, model.embedding_),
        "the report": partial(report.build, points, model.embedding_, model=model),
        "update with a tenth more": partial(model.update, shifted[: n // 10]),
    }


def timings(n: int, only: tuple[str, ...]) -> Iterator[Row]:
    def timed(size: int) -> dict[str, float]:
        return {name: races.seconds(job) for name, job in jobs(size).items() if name in ("fit", *only) or not only}

    _, usual, large = map(timed, (WARMING_ROWS, n, 10 * n))
    for name in usual:
        yield {
            "job": name,
            f"fits, at {n:,} rows": f"{usual[name] / usual['fit']:.1f}",
            f"at {10 * n:,}": f"{large[name] / large['fit']:.1f}",
            "growth": f"{large[name] / usual[name]:.1f}",
        }


@click.command(help=__doc__)
@click.option("--rows", default=10_000, show_default=True, help="The usual size.")
@click.argument("only", nargs=-1)
def main(rows: int, only: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    print_tables(timings(rows, only))


if __name__ == "__main__":
    main()
