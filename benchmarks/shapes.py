"""Draw plain shapes with Uncrumple, UMAP and t-SNE on one sheet, and print how far each map tears and mixes them.

The peers' maps are kept in the output folder, so that a second run repeats only Uncrumple's.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import AgglomerativeClustering
from sklearn.neighbors import NearestNeighbors

from benchmarks.maps import Results, embed
from benchmarks.paper.report import save_picture
from benchmarks.plain_shapes import SHAPES, Shape
from benchmarks.tables import Row, print_tables

METHODS = "Uncrumple", "UMAP", "t-SNE"
PIECE = 0.02  # of a component's rows: fewer are strays, and not a piece of it
ACROSS = 3  # shapes


def widest_break(shape: Shape, image: np.ndarray) -> float:
    """The widest gap between two pieces of one of the shape's components, in root-mean-square radii of the map."""
    widest = 0.0
    for component in np.flatnonzero(np.bincount(shape.components) > 1):
        own = image[shape.components == component]
        tree = AgglomerativeClustering(linkage="single", compute_distances=True).fit(own)
        sizes = [1] * len(own)
        for (first, second), gap in zip(tree.children_, tree.distances_, strict=True):
            sizes.append(sizes[first] + sizes[second])
            if min(sizes[first], sizes[second]) >= max(PIECE * len(own), 5):
                widest = max(widest, gap)
    return widest / np.sqrt(image.var(0).sum())


def purity(shape: Shape, image: np.ndarray) -> float:
    """The share of a row's 10 nearest on the map that are of its component, as a mean over the components."""
    nearest = NearestNeighbors(n_neighbors=10).fit(image).kneighbors(return_distance=False)
    shares = (shape.components[nearest] == shape.components[:, None]).mean(1)
    sizes = np.bincount(shape.components)
    return float((np.bincount(shape.components, shares) / sizes)[sizes > 10].mean())


def scores(shapes: dict[str, Shape], images: dict[tuple[str, str], np.ndarray]) -> Iterator[Row]:
    for name, shape in shapes.items():
        row = {"shape": name}
        for method in METHODS:
            image = images[name, method]
            row[method] = f"{widest_break(shape, image):.2f}"
            row[method] += f" / {purity(shape, image):.2f}" if shape.components.any() else ""
        yield row


def draw(shapes: dict[str, Shape], images: dict[tuple[str, str], np.ndarray], path: Path) -> None:
    n_rows = -(-len(shapes) // ACROSS)
    figure = Figure(figsize=(16, 2 * n_rows), layout="constrained")
    panels = figure.subfigures(n_rows, ACROSS, wspace=0.06).flat
    for (name, shape), panel in zip(shapes.items(), panels, strict=False):
        panel.suptitle(name, fontsize=12, fontweight="bold")
        are_kinds = shape.colours.dtype.kind == "i"
        order = np.random.default_rng(0).permutation(len(shape.points))
        colours = (shape.colours * 2 + shape.colours // 10)[order] % 20 if are_kinds else shape.colours[order]
        style = {"cmap": "tab20", "vmin": -0.5, "vmax": 19.5} if are_kinds else {"cmap": "viridis"}
        for method, axes in zip(METHODS, panel.subplots(1, len(METHODS)), strict=True):
            axes.scatter(*images[name, method][order].T, c=colours, s=2, linewidths=0, **style)
            axes.set_aspect("equal", "datalim")
            axes.set_title(method, fontsize=9, pad=2)
            axes.set_axis_off()
    save_picture(figure, path)


@click.command(help=__doc__)
@click.option("--output", default=Path(__file__).parent / "results" / "shapes", type=click.Path(path_type=Path))
def main(output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    results = Results(output)
    shapes = {name: make(np.random.default_rng(0)) for name, make in SHAPES.items()}
    images = {
        (name, method): results.get("map", name, method, embed, shape.points)
        for name, shape in shapes.items()
        for method in METHODS
    }
    print_tables(scores(shapes, images))
    draw(shapes, images, output / "shapes.png")


if __name__ == "__main__":
    main()
