from functools import partial
from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Add rows to a saved map.")
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, help="The whole map: .csv, .tsv, .parquet, .npy, .h5ad, or -.")
@click.option("--model", "new_model_path", type=options.OUTPUT, help="Save the grown model here, and keep MODEL.")
@click.option(
    "--map",
    "map_path",
    type=options.EXISTING_FILE,
    help="The earlier map, which has the old rows' names. Default: the file that was written with MODEL.",
)
@click.option("--no-map", is_flag=True, help="Read no earlier map, and write the old rows without their names.")
@options.color
@options.plot
@options.report
@options.batch
@options.sequence
@options.reading
@options.n_jobs
@options.quiet
def update(
    model_path: Path,
    source: Path,
    output: Path | None,
    new_model_path: Path | None,
    map_path: Path | None,
    no_map: bool,
    plot: Path | None,
    report: Path | None,
    n_jobs: int | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Add the rows of INPUT to the map that `embed --model` saved as MODEL, and say what changed.

    Old rows stay near their places, and a new kind of row gets its own. MODEL is replaced by the grown model.
    Without -o, the whole map goes to NAME-map.csv for the input NAME.csv, unless that file exists.
    """
    from uncrumple._cli import growing, known, notes, results, steps
    from uncrumple._files import locked
    from uncrumple._io import writing
    from uncrumple._io.content import format_of

    if no_map and map_path:
        raise ValueError("--map names the earlier map, so it cannot go with --no-map.")
    new_model_path = new_model_path or model_path
    model_output = (new_model_path, [".safetensors"] * (new_model_path != model_path))
    writing.check_outputs([model_output], inputs=[source])
    # The root's context lasts until the outputs are in place.
    waiting = partial(notes.say, f"Waiting for another update of {new_model_path} ...")
    click.get_current_context().find_root().with_resource(locked(new_model_path, waiting))
    model = growing.load_model(model_path)
    if report and model.metric == "precomputed":
        raise ValueError("The model does not hold the distances among its old rows, which --report would judge by.")
    earlier = growing.Earlier.blank(model) if no_map else growing.Earlier.find(model, model_path, map_path, output)
    target = output or steps.default_output(source, "map.csv")
    writing.check_outputs(
        [
            (target, writing.TABLE_FORMATS),
            (plot, results.PICTURE_FORMATS),
            (report, results.REPORT_FORMATS),
            model_output,
        ],
        # The whole map has all that an earlier table had, but not the graphs of an AnnData file.
        inputs=[source, earlier.path if earlier.path and format_of(earlier.path) == ".h5ad" else None],
    )

    sources = earlier.files_to_join(source, target)
    columns, exclude = known.RoleColumns.taken_from(flags), flags["exclude"]
    dataset, usable = growing.read_rows(source, flags, model, columns, earlier)
    columns.check_savable(dataset)
    grown = growing.updated(model, dataset, usable, columns.read(dataset, usable), n_jobs)
    whole = earlier.with_rows(grown, dataset, usable)
    if whole is None:
        click.echo(f"The map has all the rows of {source} already, so none was added.", err=True)
        if output is None and new_model_path == model_path and not plot and not report:
            return
        grown, whole, sources = model, earlier.alone(model), sources[:1]
    else:
        notes.note(grown.batches_summary_, str(grown.update_))

    writing.write_map(output or writing.unused(target), whole.places, whole.carried, *sources, added=whole.added)
    notes.note_written(target)
    steps.save_model(grown, new_model_path, target if whole.carried.shape[1] else None, dataset, exclude)
    if not (plot or report):
        return
    from uncrumple._cli.grown import Grown  # which imports matplotlib

    shown = Grown.of(grown, whole, earlier, source, dataset, columns.color)
    if plot:
        shown.save_plot(plot)
    if report:
        shown.save_report(report, title=f"{model_path.name} with {source.name}")
