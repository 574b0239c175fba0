"""The flags that say how to read a file. Each but --missing is a field of `_io.dataset.Request`."""

import click


def _separator(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space.")
    return value


def _spellings(ctx: click.Context, param: click.Parameter, value: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for entry in value for part in entry.split(",") if part.strip())


READING = (
    click.option("--columns", multiple=True, metavar="A,B,...", help="Use only these features. * stands for any text."),
    click.option("--exclude", multiple=True, metavar="A,B,...", help="Keep these columns out of the features."),
    click.option(
        "--missing",
        type=click.Choice(["error", "drop", "impute"]),
        default="error",
        help="What to do with missing or infinite values. Dropped rows keep their place in the output. "
        "Default: error, except that records are compared by what they have.",
    ),
    click.option(
        "--na-values",
        multiple=True,
        callback=_spellings,
        metavar="A,B,...",
        help="More ways to write a missing value, such as -999,ND.",
    ),
    click.option("--transpose", is_flag=True, help="The file has one point to a column."),
    click.option("--sep", callback=_separator, metavar="CHARACTER", help="The separator, or tab, or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. The other may group thousands."),
    click.option("--header", type=click.IntRange(0), metavar="LINE", help="The line of the column names; 0 for none."),
    click.option(
        "--skip-footer", type=click.IntRange(0), metavar="LINES", help="How many lines at the end are no data."
    ),
    click.option(
        "--totals", type=click.Choice(["skip", "keep"]), help="What to do with rows that seem to be totals or means."
    ),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1252."),
    click.option("--key", metavar="NAME", help="The array, sheet or zipped file to read, of several."),
    click.option(
        "--orient", type=click.Choice(["index", "columns"]), help="JSON: whether the outer keys name rows or columns."
    ),
    click.option("--use-rep", metavar="NAME", help="AnnData: X or an entry of obsm. Default: X_pca if there is one."),
    click.option("--layer", metavar="NAME", help="AnnData: a layer to read instead of X."),
    click.option(
        "--compensate/--no-compensate", default=None, help="FCS: undo spillover. Default: if the file has the matrix."
    ),
)
