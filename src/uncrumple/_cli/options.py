"""The flags that commands share. This module imports nothing heavy."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

INPUT = click.Path(exists=True, allow_dash=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(allow_dash=True, path_type=Path)


def _separator(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space.")
    return value


def _spellings(ctx: click.Context, param: click.Parameter, value: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for entry in value for part in entry.split(",") if part.strip())


# Each but --missing is a field of `_io.dataset.Request`.
_READING = (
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


class AutoOr(click.ParamType):
    def __init__(self, number: click.ParamType) -> None:
        self.number = number
        self.name = f"{number.name}|auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "auto" else self.number.convert(value, param, ctx)


class Several(click.ParamType):
    def __init__(self, number: click.ParamType) -> None:
        self.number = number
        self.name = f"{number.name},..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return tuple(self.number.convert(part, param, ctx) for part in value.split(",") if part.strip())


class Periods(click.ParamType):
    """One period for all columns, or NAME=PERIOD pairs."""

    name = "period|name=period,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        if "=" not in value:
            return self._period(value)
        pairs = [part.rpartition("=") for part in value.split(",") if part.strip()]
        if not all(name.strip() for name, _, _ in pairs):
            self.fail("give each column its own period, as in phi=360,psi=360.")
        return {name.strip(): self._period(period) for name, _, period in pairs}

    def _period(self, text: str) -> float:
        factor, has_pi = re.subn(r"\s*\*?\s*(pi|π)$", "", text.strip().lower())
        try:
            period = float(factor or 1) * math.pi if has_pi else float(factor)
        except ValueError:
            period = math.nan
        if not 0 < period < math.inf:
            self.fail(f"a period is a positive number, such as 360 or 2pi, not {text!r}.")
        return period


def _metric(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    from uncrumple._neighbors.metrics import METRICS

    return str(click.Choice(METRICS, case_sensitive=False).convert(value, param, ctx))


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


color = click.option(
    "--color", metavar="COLUMN", help="A column to colour by, by name or position (0 first, -1 last). Never a feature."
)
describe_by = click.option(
    "--describe-by", metavar="COLUMN", help="Name the groups and regions by this column's texts or categories."
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress and no notes.")
n_jobs = click.option("--n-jobs", type=int, help="Threads; -1 for one to a core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Place the rows on this Dask cluster.")
plot = click.option("--plot", type=OUTPUT, help="Draw a picture: .png, .pdf, .svg or .jpg.")
report = click.option("--report", type=OUTPUT, help="Write an .html page that shows where the map can be trusted.")
unroll = click.option(
    "--unroll/--no-unroll", default=None, help="Keep distances along the manifold, not through space."
)
metric = click.option(
    "--metric",
    metavar="NAME",
    callback=_metric,
    help="How rows are compared: euclidean (the default), cosine, manhattan, correlation, jaccard or tanimoto, "
    "braycurtis, hellinger, or any other of scikit-learn's. precomputed: the file is a square matrix of distances, "
    "or a list of edges.",
)
records = click.option(
    "--records/--no-records",
    default=None,
    help="Use columns of words too, and weigh all columns alike. Default: for a table with more columns of words "
    "than of numbers, or whose numbers differ tenfold in spread.",
)
seed = click.option("--seed", "--random-state", "random_state", type=click.IntRange(0, 2**32 - 1), help="Default: 0.")
standardize = click.option("--standardize", is_flag=True, help="Scale each column to unit variance.")
log_normalize = click.option(
    "--log-normalize", is_flag=True, help="Equalise row totals, then take log(1+x). Raw counts do not need it."
)

arcsinh = click.option("--arcsinh", is_flag=True, help="For cytometry: take arcsinh(x / 150), or x / 5 for ion counts.")
cofactor = click.option(
    "--cofactor", type=click.FloatRange(0, min_open=True), help="Take arcsinh(x / this). It implies --arcsinh."
)
preprocessing = _together(standardize, log_normalize, arcsinh, cofactor)
path = click.option("--path", "with_path", is_flag=True, help="Join the picture's rows in their order, as a path.")
batch = click.option(
    "--batch", metavar="COLUMN", help="Each row's sample, donor or instrument, whose effect is removed."
)
sequence = click.option(
    "--sequence", metavar="COLUMN", help="Each row's trial or trajectory. Nothing crosses from one to the next."
)
periodic = click.option(
    "--periodic", type=Periods(), help="Columns that wrap round: 360 or 2pi for all, or phi=360,hour=24 for some."
)

known = _together(
    click.option(
        "--sequential/--no-sequential", default=None, help="The rows are in time order. --sequence implies it."
    ),
    sequence,
    batch,
    click.option("--supervision", type=click.FloatRange(0, 1), help="From 0 to 1: how much --labels shapes the map."),
    click.option(
        "--labels",
        "y",
        multiple=True,
        metavar="COLUMN",
        help="Classes or numbers to learn from. Repeat for more numbers.",
    ),
)

comparing = _together(
    click.option("--compare", metavar="COLUMN", help="Each row's condition, of two. Finds where they differ."),
    click.option("--sample", metavar="COLUMN", help="Each row's donor, day or run: the replicates of --compare."),
    click.option("--reference", metavar="CONDITION", help="The one that the other is compared with, such as control."),
    click.option(
        "--fdr",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="The regions' false discovery rate. Default: 0.1.",
    ),
    click.option("--regions-table", type=OUTPUT, help="Where the table of regions goes. Default: MAP-regions.csv."),
)

reading = _together(*_READING)
map_reading = _together(
    click.option("--map-columns", multiple=True, metavar="A,B", help="The columns of MAP that are coordinates."),
    click.option("--map-key", metavar="NAME", help="The array of MAP that is the map. AnnData's default: X_uncrumple."),
)

denoising = _together(
    click.option(
        "--noise", type=AutoOr(click.FLOAT), help="The noise's standard deviation; 0 takes the rows as they are."
    ),
    click.option(
        "--noise-model",
        type=click.Choice(["auto", "isotropic", "correlated", "counts"]),
        help="The kind of noise. auto, the default, tells it from the data.",
    ),
    periodic,
    click.option("--intrinsic-dim", type=AutoOr(click.INT), help="The manifold's dimension: 1 a curve, 2 a surface."),
    n_jobs,
    seed,
)

estimator = _together(
    unroll,
    preprocessing,
    metric,
    records,
    known,
    click.option("--refine/--no-refine", default=None, help="Lay out every row, or else train an autoencoder."),
    click.option("--n-components", type=int, help="The map's dimension. Default: 2."),
    click.option("--locality", type=float, help="From 0, favouring distances, to 1, favouring neighbourhoods."),
    click.option("--n-neighbors", type=AutoOr(click.INT), help="The size of the neighbourhoods to keep."),
    click.option("--homology-dim", type=int, help="Keep clusters (0), also loops (1), also voids (2)."),
    click.option("--topology-weight", type=float, help="The weight of the signature loss; 0 drops it."),
    click.option("--geometry-weight", type=float, help="The weight of the relaxed distortion; 0 drops it."),
    click.option("--decoder-weight", type=float, help="With --no-refine: the weight of the decoding error."),
    click.option("--max-steps", type=AutoOr(click.INT), help="With --no-refine: the training steps."),
    click.option("--batch-size", type=AutoOr(click.INT), help="With --no-refine: the rows in a training step."),
    click.option("--device", metavar="NAME", help="Where to fit: auto (the CPU), cpu, cuda, cuda:1, ..."),
    denoising,
    click.option("--settings", type=EXISTING_FILE, help="A JSON object of options, as `tune` writes. Flags win."),
)

paper_method = _together(
    click.option(
        "--method", type=click.Choice(["uncrumple", "mrtg"]), default="uncrumple", help="mrtg is the paper's recipe."
    ),
    click.option("--radii", type=Several(click.FLOAT), help="mrtg: the three starting radii."),
    click.option("--smoothness", type=int, help="mrtg: the exponent of the neighbours' weights."),
    click.option("--hidden-layers", type=Several(click.INT), help="mrtg: the widths of the encoder's layers."),
    click.option("--epochs", type=int, help="mrtg: passes over the data."),
    click.option("--learning-rate", type=float, help="mrtg: Adam's step size."),
    click.option(
        "--reconstruct-manifold/--no-reconstruct-manifold", default=None, help="mrtg: use the reconstruction layer."
    ),
)
