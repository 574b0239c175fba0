"""Draw one noisy Swiss roll, as Uncrumple and its peers map it.

python -m benchmarks.unrolling [docs/images/unrolling.png]
"""

from pathlib import Path

import click
from matplotlib.figure import Figure

from benchmarks.paper.data import ROLL
from benchmarks.paper.methods import build
from benchmarks.paper.report import save_picture
from uncrumple import Uncrumple, datasets, metrics, plot

PEERS = ("Isomap", "UMAP", "t-SNE", "PaCMAP")


@click.command(help=__doc__)
@click.argument("picture", type=click.Path(dir_okay=False, path_type=Path), default="docs/images/unrolling.png")
def main(picture: Path) -> None:
    roll = datasets.swiss_roll(5000, noise=0.035)
    model = Uncrumple(unroll=True, random_state=0).fit(roll.points)
    maps = {"Uncrumple": model.embedding_}
    maps |= {peer: build(peer, ROLL, 0, {}).fit_transform(roll.points) for peer in PEERS}
    panels = {
        name: (f"{name}: {metrics.distance_spearman(roll.flat, image):.2f}", image) for name, image in maps.items()
    }
    panels["noisy"] = "Noisy roll, end on", roll.points[:, [0, 2]]
    panels["denoised"] = "Denoised by Uncrumple", model.denoise(roll.points)[:, [0, 2]]

    figure = Figure(figsize=(12, 6), layout="constrained")
    for name, ax in figure.subplot_mosaic([["noisy", "denoised", "Uncrumple", "Uncrumple"], list(PEERS)]).items():
        title, points = panels[name]
        plot.embedding(points, roll.labels, ax, title).set_axis_off()
        ax.collections[-1].colorbar.remove()
        click.echo(title)
    save_picture(figure, picture)


if __name__ == "__main__":
    main()
