from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Search for the best settings for a file.")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.option(
    "-o", "--output", type=options.OUTPUT, required=True, help="The settings, as .json, for `embed --settings`."
)
@click.option("--time-budget", type=click.FloatRange(0, min_open=True), default=300.0, help="Seconds. Default: 300.")
@click.option("--n-trials", type=click.IntRange(1), help="Stop after this many trials.")
@click.option("--cv", type=click.IntRange(2), metavar="N", help="The number of folds. Default: one held-out part.")
@click.option("--groups", metavar="COLUMN", help="Rows that share this column's value are held out together.")
@click.option("--storage", type=options.OUTPUT, help="A journal file, to resume from and to share between processes.")
@options.color
@options.reading
@options.estimator
@options.quiet
def tune(
    source: Path,
    output: Path,
    time_budget: float,
    n_trials: int | None,
    cv: int | None,
    storage: Path | None,
    missing: str,
    quiet: bool,
    **flags: Any,
) -> None:
    """Search for the settings that map held-out rows of INPUT best, and save them for `embed --settings`.

    The saved file includes the estimator's flags that are given here.
    """
    import json

    import numpy as np
    import pandas as pd

    import uncrumple
    from uncrumple._arrays.sources import loadable_rows
    from uncrumple._cli import known, notes, steps
    from uncrumple._data.columns import take_table
    from uncrumple._files import replacing
    from uncrumple._io import writing

    writing.check_outputs([(output, [".json"]), (storage, ())], inputs=[source, flags["settings"]])
    columns = known.RoleColumns.taken_from(flags)
    dataset, settings = steps.read_for_fitting([source], flags, missing, columns)
    usable = steps.apply_missing(dataset, missing, settings)
    steps.advise(dataset, settings)
    rows = loadable_rows(usable.points)
    if len(rows) < usable.points.shape[0]:
        if settings.get("sequential"):  # a sample would have no time order
            rows = np.arange(len(rows))
        steps.note(
            f"Tuning on {'the first' if settings.get('sequential') else 'a seeded sample of'} {len(rows):,} rows."
        )
    about_rows = columns.read(dataset, usable).at(rows)
    groups = None if about_rows.groups is None else pd.factorize(about_rows.groups, use_na_sentinel=False)[0]

    best = uncrumple.tune(
        steps.build_estimator("uncrumple", settings, dataset, columns).set_params(verbose=False),
        take_table(usable.points, rows),
        **about_rows.arguments("y"),
        cv=cv,
        groups=groups,
        time_budget=time_budget,
        n_trials=n_trials,
        storage=storage,
        random_state=settings["random_state"],
        verbose=not quiet,
    )
    with replacing(output) as draft:
        draft.write_text(json.dumps(settings | best, indent=2) + "\n", encoding="utf-8")
    notes.note_written(output)
