from functools import partial
from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Say where a map, ours or anyone's, can be trusted.")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.argument("map_path", metavar="MAP", type=options.INPUT)
@click.option("--model", "model_path", type=options.EXISTING_FILE, help="Use this model's columns and distances.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole diagnosis as JSON.")
@options.report
@options.color
@options.unroll
@options.metric
@options.standardize
@options.log_normalize
@click.option("--map-columns", multiple=True, metavar="A,B", help="The columns of MAP that are coordinates.")
@click.option("--map-key", metavar="NAME", help="The array of MAP that is the map. AnnData's default: X_uncrumple.")
@options.reading
@options.quiet
def evaluate(
    source: Path,
    map_path: Path,
    model_path: Path | None,
    as_json: bool,
    report: Path | None,
    color: str | None,
    unroll: bool | None,
    metric: str | None,
    map_columns: tuple[str, ...],
    map_key: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Score MAP against the rows of INPUT, and say which of its neighbourhoods, gaps and loops are real.

    MAP has one row for each row of INPUT, in the same order. The reading flags apply to INPUT.
    """
    import json
    import textwrap

    import uncrumple
    from uncrumple._cli import results, steps
    from uncrumple._io import maps, models, writing

    writing.check_outputs([(report, results.REPORT_FORMATS)], inputs=[source, map_path, model_path])
    coordinates = maps.read_map(map_path, columns=map_columns, key=map_key, label=color)
    preprocess = steps.take_preprocess(flags, flags["missing"])
    model = steps.load_model(model_path) if model_path else None
    if model is not None:
        if set(preprocess) - set(getattr(model, "preprocess", None) or ()):
            raise ValueError("The model brings its own preprocessing. Leave out the flags that ask for another.")
        dataset, usable = steps.read_for_model(source, flags, model, color, known_labels=coordinates.left_out)
    else:
        missing = flags.pop("missing")
        counts = "log_normalize" in preprocess
        dataset = steps.read_input(source, flags, color, prefer_genes=counts, known_labels=coordinates.left_out)
        usable = steps.apply_missing(dataset, missing)
    usable, embedding = maps.paired(dataset, usable, coordinates)
    steps.note(f"The map has {embedding.shape[1]} coordinates.", usable.note)

    if model is not None:
        model = models.for_arrays(model)
        mapped = results.Mapped.by_model(dataset, usable, embedding, model)
    else:
        mapped = results.Mapped(dataset, usable, embedding, partial(_preprocessed, steps=preprocess))
    mapped.metric = metric or mapped.metric
    mapped.unroll = mapped.unroll if unroll is None else unroll
    rows = mapped.judged_rows()
    diagnosis = uncrumple.diagnose(mapped.points(rows), embedding[rows], metric=mapped.metric, unroll=mapped.unroll)
    if as_json:
        is_part = len(rows) < dataset.points.shape[0]
        click.echo(
            json.dumps(diagnosis.to_dict() | {"input_rows": usable.input_rows(rows).tolist() if is_part else None})
        )
    else:
        click.echo("\n".join(textwrap.fill(sentence, 100) for sentence in diagnosis.verdict) + "\n\nScores:")
        results.print_scores(diagnosis.scores)
    if report:
        mapped.save_report(report, rows, title=map_path.name, model=model, diagnosis=diagnosis)


def _preprocessed(points: Any, steps: list[str]) -> Any:
    import numpy as np

    from uncrumple._arrays.preprocessing import Preprocessing
    from uncrumple._arrays.sources import take_rows

    rows = take_rows(points, np.arange(points.shape[0]))
    return Preprocessing.fit(rows, steps, unit_length=False)(rows)
