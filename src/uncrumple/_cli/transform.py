from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Place new rows on a saved map.")
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, help="The map: .csv, .tsv, .parquet, .npy, .h5ad, or - to print.")
@options.color
@options.plot
@options.reading
@options.scheduler
@options.quiet
def transform(
    model_path: Path,
    source: Path,
    output: Path | None,
    color: str | None,
    plot: Path | None,
    scheduler: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Place the rows of INPUT on the map that `embed --model` saved as MODEL.

    Columns are matched by name, and the model applies its own preprocessing.
    """
    from uncrumple._cli import results, steps
    from uncrumple._io import chunks, models, writing

    output = output or steps.default_output(source, "map.csv")
    writing.check_outputs(
        [(output, writing.TABLE_FORMATS), (plot, results.PICTURE_FORMATS)], inputs=[source, model_path]
    )
    model = steps.load_model(model_path)
    del model.embedding_  # The training rows' map may be large, and need not travel to the workers.
    with chunks.connected(scheduler) as client:
        dataset, usable = steps.read_for_model(source, flags, model, color, client)
        placed = steps.with_progress(models.for_arrays(model).transform, usable.points, client, doing="Placing")
        embedding = chunks.gathered(placed, usable.points.shape[0])
    writing.write_map(output, usable.lined_up(embedding), dataset.carried, source=source)
    steps.note_written(output)
    if plot:
        results.Mapped(dataset, usable, embedding).save_plot(plot)
