from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from uncrumple._cli import options


@click.command(short_help="Make a map of the rows of a file, or of several.")
@click.argument("sources", metavar="INPUT...", type=options.INPUT, nargs=-1, required=True)
@click.option("-o", "--output", type=options.OUTPUT, help="The map: .csv, .tsv, .parquet, .npy, .h5ad, or - to print.")
@options.color
@options.plot
@options.path
@options.report
@click.option("--model", "model_path", type=options.OUTPUT, help="Save the model, as .safetensors, for `transform`.")
@click.option("--angles", is_flag=True, help="Find the data's loops, and write each row's angle round them.")
@click.option(
    "--groups", "with_groups", is_flag=True, help="Find and name the data's groups. Writes each row's, and a table."
)
@click.option("--groups-table", type=options.OUTPUT, help="Where that table goes. Default: MAP-groups.csv.")
@click.option("--group-level", type=int, metavar="N", help="1 for the groups' parts, -1 for their parents. Default: 0.")
@options.describe_by
@options.comparing
@click.option(
    "--samples", "sheet", type=options.EXISTING_FILE, metavar="TABLE", help="More columns, with a row for each file."
)
@click.option("--align-to", type=options.INPUT, metavar="MAP", help="Draw the map over this one of the same rows.")
@options.map_reading
@options.reading
@options.estimator
@options.paper_method
@options.scheduler
@options.quiet
def embed(
    sources: tuple[Path, ...],
    output: Path | None,
    plot: Path | None,
    with_path: bool,
    report: Path | None,
    model_path: Path | None,
    angles: bool,
    with_groups: bool,
    groups_table: Path | None,
    group_level: int | None,
    describe_by: str | None,
    reference: str | None,
    fdr: float | None,
    regions_table: Path | None,
    sheet: Path | None,
    align_to: Path | None,
    map_columns: tuple[str, ...],
    map_key: str | None,
    missing: str,
    method: str,
    scheduler: str | None,
    quiet: bool,
    **flags: Any,
) -> None:
    """Make a map of the rows of INPUT, and print its scores.

    INPUT is a table, an array, a single-cell file or a scan; - reads a table from standard input.
    Without -o, the map of NAME.csv goes to NAME-map.csv in the current folder, unless that file exists.

    Several files are mapped together, by default to joined-map.csv. Their columns are matched by name, and each row's
    file is in the column `file`, as in: embed train.parquet live.parquet --compare file.
    """
    from uncrumple._cli import added, aligning, comparing, describing, known, notes, results, steps
    from uncrumple._data.names import listing
    from uncrumple._io import chunks, maps, writing
    from uncrumple._io.content import format_of

    with_groups, compares = with_groups or group_level is not None, flags["compare"] is not None
    if describe_by is not None and not (with_groups or groups_table or report or compares):
        raise ValueError("--describe-by names the groups. Add --groups or --report.")
    if not compares and any(value is not None for value in (flags["sample"], reference, fdr, regions_table)):
        raise ValueError("--sample, --reference, --fdr and --regions-table belong to a comparison. Add --compare.")
    if compares and flags["y"]:
        raise ValueError("--labels would pull rows together, and could invent the differences that --compare finds.")
    sources = tuple(path for path in sources if not sheet or path.resolve() != sheet.resolve()) or sources  # *.csv
    source = sources[0] if len(sources) == 1 else Path("joined")
    output = output or writing.unused(steps.default_output(source, "map.csv"))
    if with_groups:
        groups_table = groups_table or added.default_table(output, source, "groups")
    if compares:
        regions_table = regions_table or added.default_table(output, source, "regions")
    if (n_printed := [output, groups_table, regions_table].count(writing.STANDARD_OUTPUT)) > 1:
        raise ValueError("The map and a table, or two tables, cannot both be printed. Name a file for one.")
    writing.check_outputs(
        [
            (output, writing.TABLE_FORMATS),
            (groups_table, added.TABLE_FORMATS),
            (regions_table, added.TABLE_FORMATS),
            (plot, results.PICTURE_FORMATS),
            (report, results.REPORT_FORMATS),
            (model_path, [".safetensors"]),
        ],
        inputs=[*sources, sheet, flags["settings"], align_to],
    )
    for flag, adds_columns in {"--angles": angles, "--groups": groups_table, "--compare": compares}.items():
        if adds_columns:
            added.check_room(output, flag)
    if (map_columns or map_key) and not align_to:
        raise ValueError("--map-columns and --map-key say how to read the map of --align-to. Add that flag.")
    if align_to and method == "mrtg":
        raise ValueError("The method mrtg has no option --align-to.")
    earlier = maps.read_map(align_to, columns=map_columns, key=map_key) if align_to else None
    layer, exclude = flags["layer"], flags["exclude"]
    if method == "mrtg" and flags["records"] is None:  # The paper's recipe has its own scaling.
        flags["records"] = False
    columns = known.RoleColumns.taken_from(flags)
    dataset, settings = steps.read_for_fitting(sources, flags, missing, columns, sheet)
    text_column = describing.text_column(dataset, describe_by)
    if model_path:
        columns.check_savable(dataset)
    with chunks.connected(scheduler) as client:
        usable = steps.apply_missing(dataset, missing, settings, client)
        steps.advise(dataset, settings)
        model = steps.build_estimator(method, settings, dataset, columns)
        about_rows = columns.read(dataset, usable)
        if compares:
            comparing.check_design(dataset, about_rows, reference)
        arguments = about_rows.arguments("y")
        if align_to and earlier:
            arguments["align_to"] = aligning.earlier_places(align_to, earlier, dataset, usable, model.n_components)
        model.fit(steps.as_input(usable.points, dataset.names, client), **arguments)
    steps.note_fit(model, dataset)

    mapped = results.Mapped(dataset, usable, model.embedding_, about_rows, model, text_column=text_column)
    mapped.alignment = model.alignment_ if earlier else None
    more = added.loop_angles(mapped, settings["random_state"]) if angles else None
    if groups_table:
        mapped.groups = added.found_groups(mapped, group_level or 0, settings["random_state"])
        added.save_table(groups_table, mapped)
        more = added.each_rows_group(mapped).join([] if more is None else [more])
    if regions_table:
        mapped.comparison = comparing.compared(
            mapped, reference=reference, fdr=fdr, random_state=settings["random_state"]
        )
        mapped.colours_by_label = columns.color is not None
        comparing.save_table(regions_table, mapped, mapped.comparison)
        more = comparing.each_rows_region(mapped, mapped.comparison).join([] if more is None else [more])
    if earlier and format_of(output) != ".npy":
        more = added.each_rows_move(mapped).join([] if more is None else [more])
    steps.save_map(output, sources, dataset, usable, model.embedding_, more)
    if model_path:
        model.provenance_ = replace(model.provenance_, layer=layer, axes=dataset.axes)
        steps.save_model(
            model, model_path, output if steps.carried_columns(dataset).shape[1] else None, dataset, exclude
        )
    if plot:
        mapped.save_plot(plot, with_path=with_path)
    if report:
        mapped.save_report(report, title=listing(dataset.sizes or [source.name], 3))
    notes.publish_outputs()  # before the scores, whose reader may have closed the pipe
    mapped.print_quick_scores(err=bool(n_printed))
    if mapped.comparison:
        click.echo(f"\n{mapped.comparison}", err=bool(n_printed))
