import copy
from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Make a map of a file's rows.")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, help="The map: .csv, .tsv, .parquet, .npy, .h5ad, or - to print.")
@options.color
@options.plot
@options.report
@click.option("--model", "model_path", type=options.OUTPUT, help="Save the model, as .safetensors, for `transform`.")
@options.reading
@options.estimator
@options.paper_method
@options.scheduler
@options.quiet
def embed(
    source: Path,
    output: Path | None,
    color: str | None,
    plot: Path | None,
    report: Path | None,
    model_path: Path | None,
    missing: str,
    method: str,
    scheduler: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Make a map of the rows of INPUT, and print its scores.

    INPUT is a table, an array, a single-cell file or a scan; - reads a table from standard input.
    Without -o, the map of NAME.csv goes to NAME-map.csv in the current folder.
    """
    from uncrumple._cli import results, steps
    from uncrumple._io import advice, chunks, models, stored, writing

    output = output or steps.default_output(source, "map.csv")
    writing.check_outputs(
        [
            (output, writing.TABLE_FORMATS),
            (plot, results.PICTURE_FORMATS),
            (report, results.REPORT_FORMATS),
            (model_path, [".safetensors"]),
        ],
        inputs=[source, flags["settings"]],
    )
    dataset, settings = steps.read_for_fitting(source, flags, missing, color)
    with chunks.connected(scheduler) as client:
        usable = steps.apply_missing(dataset, steps.missing_policy(missing, settings.get("preprocess")), client)
        steps.note(advice.scaling_advice(dataset, settings.get("preprocess") or ()))
        model = steps.build_estimator(method, settings)
        on_cluster = client and isinstance(usable.points, stored.StoredRows)
        model.fit(chunks.as_dask(usable.points) if on_cluster else usable.points)
        embedding = model.embedding_
    steps.note_manifold(model)

    writing.write_map(output, usable.lined_up(embedding), dataset.carried, source=source)
    steps.note_written(output)
    mapped = results.Mapped.by_model(dataset, usable, embedding, model)
    if model_path:
        models.name_columns(named := copy.copy(model), dataset.names)
        named.save(model_path)
        steps.note_written(model_path)
    mapped.print_quick_scores(err=output == writing.STANDARD_OUTPUT)
    if plot:
        mapped.save_plot(plot)
    if report:
        mapped.save_report(report, mapped.judged_rows(), title=source.name, model=model)
