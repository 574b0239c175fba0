from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options

_DISTANCE_FLAGS = ("metric", "records", "unroll", "periodic", "sequential", "supervision", "cofactor")


@click.command(short_help="Say where a map, ours or anyone's, can be trusted.")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.argument("map_path", metavar="MAP", type=options.INPUT)
@click.option("--model", "model_path", type=options.EXISTING_FILE, help="Use this model's columns and distances.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole diagnosis as JSON.")
@options.report
@options.color
@options.describe_by
@options.unroll
@options.metric
@options.records
@options.preprocessing
@options.periodic
@options.known
@options.map_reading
@options.reading
@options.n_jobs
@options.quiet
def evaluate(
    source: Path,
    map_path: Path,
    model_path: Path | None,
    as_json: bool,
    report: Path | None,
    describe_by: str | None,
    map_columns: tuple[str, ...],
    map_key: str | None,
    n_jobs: int | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Score MAP against the rows of INPUT, and say which of its neighbourhoods, gaps and loops are real.

    MAP has one row for each row of INPUT, in the same order. The reading flags apply to INPUT.
    """
    import json
    import textwrap

    import numpy as np
    from threadpoolctl import threadpool_limits

    from uncrumple._arrays.threads import thread_count
    from uncrumple._cli import describing, known, records, results, steps
    from uncrumple._io import maps, writing

    if n_jobs is not None:  # The work is in matrix products, which otherwise take every core.
        click.get_current_context().with_resource(threadpool_limits(thread_count(n_jobs)))
    writing.check_outputs([(report, results.REPORT_FORMATS)], inputs=[source, map_path, model_path])
    model = saved = steps.load_model(model_path) if model_path else None
    columns = known.RoleColumns.taken_from(flags)
    coordinates = maps.read_map(map_path, columns=map_columns, key=map_key, label=columns.color)
    preprocess = steps.take_preprocess(flags, flags["missing"])
    given = {name: value for name in _DISTANCE_FLAGS if (value := flags.pop(name)) is not None}
    if model and model.preparation_.is_precomputed:  # INPUT holds all that such a model knows of the distances.
        model, given = None, given | {"metric": "precomputed"}
    if model is not None:
        if given.get("records") not in (None, model.preparation_.records is not None):
            raise ValueError("The model says whether the rows are records. Leave out the flag that differs.")
        if set(preprocess) - set(getattr(model, "preprocess", None) or ()):
            raise ValueError("The model brings its own preprocessing. Leave out the flags that ask for another.")
        if columns.y or {"periodic", "supervision"} & set(given):
            raise ValueError(
                "The model brings its own angles and labels. Leave out --periodic, --supervision, --labels."
            )
        if given.get("sequential") not in (None, model.preparation_.is_sequential):
            raise ValueError("The model says whether the rows are in time order. Leave out the flags that differ.")
        dataset, usable = steps.read_for_model(source, flags, model, columns, known_labels=coordinates.left_out)
    else:
        columns.check_supervision(given.get("supervision"))
        missing = flags.pop("missing")
        request: dict[str, Any] = {"prefer_genes": "log_normalize" in preprocess, "known_labels": coordinates.left_out}
        given["preprocess"] = preprocess
        dataset = steps.read_to_compare([source], flags, given, columns, **request)
        usable = steps.apply_missing(dataset, missing, given)
        given = steps.for_dataset(given, dataset)
        dataset = steps.with_exclusions(dataset, saved) if saved else dataset
    if dataset.excluded and not (coordinates.left_out or map_columns or map_key):
        map_columns = _coordinates_without(map_path, (*dataset.excluded, *dataset.labels))
        coordinates = maps.read_map(map_path, columns=map_columns, label=columns.color)
    usable, embedding = maps.paired(dataset, usable, coordinates)
    steps.note(f"The map has {embedding.shape[1]} coordinates.", usable.note)

    mapped = results.Mapped(dataset, usable, embedding, columns.read(dataset, usable), model, given)
    mapped.text_column, mapped.n_jobs = describing.text_column(dataset, describe_by), -1 if n_jobs is None else n_jobs
    if model is None:
        records.note_roles(dataset, mapped.data.preparation)
    diagnosis = mapped.diagnosis()
    if as_json:
        input_rows = None if usable.kept is None else usable.input_rows(np.arange(len(embedding))).tolist()
        click.echo(json.dumps(diagnosis.to_dict() | {"input_rows": input_rows}))
    else:
        entries = (textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ") for text in diagnosis.verdict)
        click.echo("\n".join([textwrap.fill(diagnosis.headline, 100), "", *entries, ""]))
        mapped.print_scores(diagnosis.scores)
    if report:
        mapped.save_report(report, title=map_path.name, diagnosis=diagnosis)


def _coordinates_without(path: Path, left_out: tuple[str, ...]) -> tuple[str, ...]:
    """The names of a map's coordinates. Another program's map may carry excluded numbers, which would pass for some."""
    from uncrumple._io.dataset import Request
    from uncrumple._io.reading import read

    return tuple(read(path, Request(known_labels=left_out, totals="keep")).names or ())
