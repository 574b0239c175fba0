from copy import copy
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
@options.path
@click.option("--transfer-labels", metavar="COLUMN", help="Give each row a label from this column, and a confidence.")
@click.option(
    "--labels-from", type=options.EXISTING_FILE, help="The map that `embed` wrote, which carries that column."
)
@options.batch
@options.sequence
@options.reading
@options.n_jobs
@options.scheduler
@options.quiet
def transform(
    model_path: Path,
    source: Path,
    output: Path | None,
    plot: Path | None,
    with_path: bool,
    transfer_labels: str | None,
    labels_from: Path | None,
    n_jobs: int | None,
    scheduler: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Place the rows of INPUT on the map that `embed --model` saved as MODEL.

    Columns are matched by name, and the model applies its own preprocessing.
    """
    from uncrumple._cli import added, known, results, steps
    from uncrumple._io import chunks, writing

    output = output or writing.unused(steps.default_output(source, "map.csv"))
    writing.check_outputs(
        [(output, writing.TABLE_FORMATS), (plot, results.PICTURE_FORMATS)], inputs=[source, model_path, labels_from]
    )
    if (transfer_labels is None) != (labels_from is None):
        raise ValueError("--transfer-labels COLUMN and --labels-from MAP go together: give both.")
    model = steps.load_model(model_path)
    if n_jobs is not None:
        model.set_params(n_jobs=n_jobs)
    labels = None
    if labels_from and transfer_labels is not None:
        added.check_room(output, "--transfer-labels")
        labels = added.training_labels(labels_from, transfer_labels, model)
    columns = known.RoleColumns.taken_from(flags)
    placer = copy(model)
    del placer.embedding_  # The training rows' map may be large, and need not travel to the workers.
    with chunks.connected(scheduler) as client:
        dataset, usable = steps.read_for_model(source, flags, model, columns, client)
        about_rows = columns.read(dataset, usable)
        embedding = steps.placed(placer, usable, about_rows, client)
    more = None
    if labels is not None:
        more = added.transferred_labels(model, usable, labels, about_rows.arguments())
    steps.save_map(output, [source], dataset, usable, embedding, more)
    if plot:
        results.Mapped(dataset, usable, embedding, about_rows).save_plot(plot, with_path=with_path)
