from pathlib import Path

import click

from uncrumple._cli import options

_FOLDER = Path("uncrumple-demo")
_FILES = ("roll.csv", "map.csv", "demo.png", "report.html")
_COLUMNS = ["x", "y", "z"]


@click.command(short_help="Denoise and unroll a Swiss roll.")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"The folder to write into. Default: {_FOLDER}.",
)
@click.option("--noise", type=click.FloatRange(0), default=0.03, help="The noise to add to the roll. Default: 0.03.")
@options.n_jobs
@options.seed
@options.quiet
def demo(folder: Path | None, noise: float, n_jobs: int | None, random_state: int | None, quiet: bool) -> None:
    """Denoise a noisy Swiss roll and lay it flat. Writes the points, their map, a picture and a report."""
    import pandas as pd
    from matplotlib.figure import Figure

    from uncrumple import Uncrumple, datasets, plot
    from uncrumple._cli import notes, results, steps
    from uncrumple._io import writing
    from uncrumple._io.dataset import Dataset
    from uncrumple._io.missing import Usable

    paths = [folder / name if folder else writing.unused(_FOLDER / name) for name in _FILES]
    data, flat, picture, page = paths
    data.parent.mkdir(parents=True, exist_ok=True)
    writing.check_outputs([(path, ()) for path in paths], inputs=[])
    roll = datasets.swiss_roll(noise=noise, random_state=random_state or 0)
    labels = pd.DataFrame({"position": roll.labels})
    notes.note(f"Made a Swiss roll with a hole: {len(roll.points):,} points, noise {noise:g}.")
    model = Uncrumple(unroll=True, random_state=random_state or 0, verbose=not quiet)
    if n_jobs is not None:
        model.set_params(n_jobs=n_jobs)
    embedding = model.fit_transform(roll.points)
    dataset = Dataset(points=roll.points, names=_COLUMNS, carried=labels, labels=["position"])
    steps.note_fit(model, dataset)

    writing.write_table(data, [roll.points], len(roll.points), _COLUMNS, labels)
    notes.note_written(data)
    writing.write_map(flat, embedding, labels, data)
    notes.note_written(flat)
    mapped = results.Mapped(dataset, Usable(roll.points), embedding, model=model)

    figure = Figure(figsize=(14, 3.8), layout="constrained")
    panels = {
        "Noisy roll, seen end on": roll.points[:, [0, 2]],
        "Denoised": model.denoise(roll.points)[:, [0, 2]],
        "Unrolled": embedding,
    }
    for axes, (title, points) in zip(figure.subplots(1, 3, width_ratios=[1, 1, 2.4]), panels.items(), strict=True):
        plot.embedding(points, color=roll.labels, ax=axes, title=title).set_axis_off()
        axes.collections[-1].colorbar.remove()
    results.save_figure(figure, picture)
    mapped.save_report(page, title="A noisy Swiss roll, unrolled")
    notes.publish_outputs()
    mapped.print_quick_scores(err=False)
    notes.say(f"To make the same map from the file: uncrumple embed {data} --unroll --color position")
