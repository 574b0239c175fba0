from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Move noisy points onto their manifold.")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="In the input's format, or any map format.")
@options.plot
@options.denoising
@click.option("--standardize", is_flag=True, help="Weigh all columns equally. The output keeps their units.")
@click.option("--records/--no-records", default=None, help="The same, in a way that heavy tails cannot sway.")
@options.reading
@options.scheduler
@options.quiet
def denoise(
    source: Path,
    output: Path,
    plot: Path | None,
    standardize: bool,
    missing: str,
    scheduler: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Move the points of INPUT onto the curve, surface or manifold under their noise.

    An output in the input's format keeps its layout, units and other fields. --plot shows the points before and after.
    """
    from uncrumple._arrays.sources import StoredRows
    from uncrumple._cli import results, steps
    from uncrumple._cli.denoising import FileDenoiser
    from uncrumple._files import replacing
    from uncrumple._io import advice, chunks, reading, writing
    from uncrumple._limits import check_loadable

    own_format = reading.format_of(source) if source.is_file() else ""
    formats = dict.fromkeys(filter(None, [own_format, *writing.TABLE_FORMATS]))
    writing.check_outputs([(output, formats), (plot, results.PICTURE_FORMATS)], [source])
    is_subset = bool(flags["columns"] or flags["exclude"])
    dataset = steps.read_input(source, flags)
    n_rows, width = dataset.points.shape
    # A copy with some values replaced is made in memory. A large file is instead written anew as it streams.
    streams = isinstance(dataset.points, StoredRows) and own_format in (".npy", ".parquet") and not is_subset
    rewrite = dataset.rewrite if own_format and reading.format_of(output) == own_format and not streams else None
    if rewrite is None:
        writing.check_outputs([(output, writing.TABLE_FORMATS)], [source])
    if rewrite or not isinstance(dataset.points, StoredRows):
        check_loadable(n_rows * width * 8)

    with chunks.connected(scheduler) as client:
        usable = steps.apply_missing(dataset, missing, {}, client)
        steps.note(
            None if standardize or flags["records"] else advice.units_advice(dataset), "Estimating the noise ..."
        )
        flags["periodic"] = steps.by_position(flags["periodic"], dataset)
        settings = {"random_state": 0} | {name: value for name, value in flags.items() if value is not None}
        denoiser = FileDenoiser(usable.points, settings, standardize=standardize, fill_gaps=missing == "impute")
        steps.note(*denoiser.findings)
        clean = steps.with_progress(denoiser, dataset.points, client, doing="Denoising")
        if rewrite:
            with replacing(output) as draft:
                rewrite(draft, chunks.gathered(clean, n_rows))
        else:
            writing.write_table(
                output, clean, n_rows, [dataset.feature_name(at) for at in range(width)], dataset.carried
            )
    steps.note_written(output)
    if plot:
        from uncrumple.plot._maps import before_and_after

        results.save_figure(before_and_after(*denoiser.before_and_after(usable.points), denoiser.findings[0]), plot)
    if dataset.has_normals and denoiser.model.moved_share_:
        steps.note("The normals were copied unchanged and are now stale: compute them again.")
