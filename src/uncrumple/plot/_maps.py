"""Pictures of points."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.utils import check_array

from uncrumple._arrays.pca import PrincipalComponents, view_in_3d
from uncrumple._arrays.rows import sample_rows, squares
from uncrumple._data.data import Data
from uncrumple._data.grouping import Timeline
from uncrumple._structure.conditions.result import Comparison
from uncrumple.metrics import Diagnosis
from uncrumple.plot._colours import PALETTE, Colouring, colouring, comparison_colourings, diagnostics
from uncrumple.plot._figure import OwnFigure, axes_for, finish, literal
from uncrumple.plot._marks import marks, path_mark
from uncrumple.plot._names import annotate_categories
from uncrumple.plot._scatter import coordinates, scatter

_PANELS_IN_A_ROW = 4
_UNDER_POINTS = 0.9  # matplotlib draws points at 1

_DRAWN_ROWS = 30_000
_CLOSE_UP_ROWS = 2500  # few enough that the noise shows
_SLICE_ROWS = 150  # of those: few enough that a slice of a surface is still a line
_COLOURS = {"as read": "#777777", "moved": PALETTE[0]}
_TITLE_WIDTH = 120  # characters


def embedding(
    Z: Any,
    color: Any = None,
    ax: Axes | None = None,
    title: str | None = None,
    *,
    path: bool = False,
    sequence: Any = None,
    annotate: bool = False,
) -> Axes:
    """Draw a map. A few far outliers do not set the frame: they are marked at its edge.

    Parameters
    ----------
    Z : array of shape (n_samples, n_components)
        One column gives a strip and three give a 3-D view. Columns that `ax` has no axis for are left out.
    color : array of shape (n_samples,), default=None
        Text, booleans and up to 24 distinct whole numbers get a legend, and other numbers a colour bar. Missing
        values are grey. A pandas Series lends its name.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.
    path : bool, default=False
        Join each row to the next, for rows in time order.
    sequence : array of shape (n_samples,), default=None
        With `path`, each row's trial or trajectory. The path never crosses from one to another.
    annotate : bool, default=False
        Print the name of each category of `color` on the map: on its points, or beside them if it would hide them.
        One that finds no room is left to the legend.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> ax = plot.embedding(ring.points[:, :2], color=ring.labels, title="A ring")
    """
    if sequence is not None and not path:
        raise ValueError("sequence says where the path through time breaks, so it needs path=True.")
    image = check_array(Z, input_name="Z")
    colours = _colours(color, len(image))
    if annotate and (colours is None or colours.categories is None):
        raise ValueError("annotate=True prints the names of categories, so color must hold some.")
    ax = axes_for(ax, solid=image.shape[1] > 2)
    scatter(ax, image, colours)
    if path:
        path_mark(Timeline.of(len(image), sequence)).draw(ax, coordinates(image, ax)).set_zorder(_UNDER_POINTS)
    if annotate and colours:
        annotate_categories(ax, image, colours)
    return finish(ax, title)


def cloud(X: Any, color: Any = None, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw data in 3-D: its own columns, or its three leading principal components.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    color : array of shape (n_samples,), default=None
        As in `embedding`.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> ax = plot.cloud(ring.points, color=ring.labels)
    """
    data = Data.of(X, records=False).take_all()
    return embedding(view_in_3d(data)(data), color, ax, title)


def denoising(X: Any, denoised: Any, color: Any = None, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw data in grey, and its denoised rows over it, viewed as in `cloud`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The data, one point to a row.
    denoised : array of shape (n_samples, n_features)
        The same rows after denoising.
    color : array of shape (n_samples,), default=None
        As in `embedding`.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> ax = plot.denoising(ring.points, ring.clean)
    """
    before = Data.of(X, records=False).take_all()
    after = Data.of(denoised, records=False).take_all()
    if before.shape != after.shape:
        raise ValueError(f"X has shape {before.shape} and denoised has {after.shape}. They must be the same rows.")
    view = view_in_3d(before)
    n_rows = before.shape[0]
    ax = axes_for(ax, solid=before.shape[1] > 2)
    ax.computed_zorder = False  # in 3-D too, the denoised points stay on top
    stages = Colouring(np.repeat([-1, 0], n_rows), categories=("denoised",), rest="noisy")
    if color is None:
        scatter(ax, np.vstack([view(before), view(after)]), stages)
    else:
        scatter(ax, view(before), Colouring(stages.values[:n_rows], categories=()), key=False)
        scatter(ax, view(after), colouring(color, n_rows))
    return finish(ax, title)


def distortion(
    Z: Any, diagnosis: Diagnosis, show: str = "neighbors_kept", ax: Axes | None = None, title: str | None = None
) -> Axes:
    """Draw a map coloured by its diagnosis, with its loops and tears.

    Parameters
    ----------
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    diagnosis : uncrumple.metrics.Diagnosis
        As `diagnose` returns it.
    show : {"neighbors_kept", "false_neighbors", "stretch", "on_tear"}, default="neighbors_kept"
        The attribute of `diagnosis` that colours the points.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import datasets, diagnose, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> found = diagnose(ring.points, ring.points[:, :2])
    >>> ax = plot.distortion(ring.points[:, :2], found, "stretch")
    """
    choices = diagnostics(diagnosis)
    if show not in choices:
        raise ValueError(f"show must be one of {', '.join(choices)}, not {show!r}.")
    image = check_array(Z, input_name="Z")
    ax = axes_for(ax, solid=image.shape[1] > 2)
    scatter(ax, image, choices[show], rows=diagnosis.rows)
    if choices[show].categories:
        ax.add_artist(ax.get_legend())
    lines = [mark.draw(ax, coordinates(image, ax)) for mark in marks(diagnosis)]
    if lines:
        ax.legend(
            handles=lines, loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=4, frameon=False, fontsize="small"
        )
    return finish(ax, title)


def enrichment(Z: Any, comparison: Comparison, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw a map coloured by where two conditions differ, with the names of the regions.

    Parameters
    ----------
    Z : array of shape (n_samples, n_components)
        The map, with its rows in the order of the data's.
    comparison : uncrumple.Comparison
        As `uncrumple.compare` returns it.
    ax : matplotlib axes, default=None
        By default those of a new figure.
    title : str, default=None
        Shown at the top.

    Returns
    -------
    matplotlib axes
        Those drawn on.

    Examples
    --------
    >>> from uncrumple import compare, datasets, plot
    >>> ring = datasets.circle(300).points
    >>> ax = plot.enrichment(ring, compare(ring, ["control", "treated"] * 150))
    """
    image = check_array(Z, input_name="Z")
    if len(image) != len(comparison.enrichment):
        raise ValueError(f"Z has {len(image):,} rows, but {len(comparison.enrichment):,} were compared.")
    colours, names = comparison_colourings(comparison)
    ax = embedding(image, colours, ax, title)
    annotate_categories(ax, image, names)
    return ax


def compare(maps: Mapping[str, Any], color: Any = None, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw several maps of the same rows side by side, each under its name, with one legend or colour bar.

    Parameters
    ----------
    maps : dict from str to array of shape (n_samples, n_components)
        Each panel's title and map.
    color : array of shape (n_samples,), default=None
        As in `embedding`.
    ax : sequence of matplotlib axes, default=None
        One for each map. By default those of a new figure.

    Returns
    -------
    list of matplotlib axes
        One for each map.

    Examples
    --------
    >>> from uncrumple import datasets, plot
    >>> ring = datasets.circle(100, n_features=3)
    >>> len(plot.compare({"front": ring.points[:, :2], "side": ring.points[:, 1:]}, ring.labels))
    2
    """
    images = {name: check_array(Z, input_name=str(name)) for name, Z in maps.items()}
    if len({len(image) for image in images.values()}) != 1:
        raise ValueError("maps must hold at least one map, and all with the same number of rows.")
    panels = _panels(list(images.values())) if ax is None else list(np.ravel(np.asarray(ax, dtype=object)))
    if len(panels) != len(images):
        raise ValueError(f"There are {len(images)} maps and {len(panels)} axes.")
    for panel, (name, image) in zip(panels, images.items(), strict=True):
        scatter(panel, image, _colours(color, len(image)), key=panel is panels[-1])
        finish(panel, name).set_axis_off()  # other methods' units mean nothing
    return panels


def _panels(images: list[np.ndarray]) -> list[Axes]:
    from matplotlib import pyplot

    rows = -(-len(images) // _PANELS_IN_A_ROW)
    columns = -(-len(images) // rows)
    figure = pyplot.figure(figsize=(3.5 * columns, 3.5 * rows), FigureClass=OwnFigure)
    return [
        figure.add_subplot(rows, columns, place, projection="3d" if image.shape[1] > 2 else None)
        for place, image in enumerate(images, 1)
    ]


def _colours(color: Any, n_rows: int) -> Colouring | None:
    return color if isinstance(color, Colouring | None) else colouring(color, n_rows)


def before_and_after(before: np.ndarray, after: np.ndarray, summary: str) -> Figure:
    """The rows (n, D) along their two widest axes and, since noise hides inside a solid, in a thin slice."""
    rng = np.random.default_rng(0)
    pca = PrincipalComponents.fit(after[sample_rows(len(after), _DRAWN_ROWS)], rng)
    axes = np.eye(before.shape[1]) if before.shape[1] <= 2 else pca.axes[:, :3]
    origin = 0.0 if before.shape[1] <= 2 else pca.centre
    first, second = (np.pad((rows - origin) @ axes, ((0, 0), (0, 3 - axes.shape[1]))) for rows in (before, after))
    distances = np.sqrt(squares(after - before))
    views = {"": (sample_rows(len(first), _DRAWN_ROWS), np.eye(3, 2))}
    if axes.shape[1] == 3:
        views[", in a thin slice with its own vertical scale"] = _slice(second, distances)

    figure = OwnFigure(figsize=(11, 4 * len(views)))
    figure.suptitle(literal(textwrap.fill(summary, _TITLE_WIDTH)))
    grid = figure.subplots(len(views), 2, sharex="row", sharey="row", squeeze=False)
    for pair, (words, (rows, plane)) in zip(grid, views.items(), strict=True):
        size = np.clip(12_000 / len(rows), 0.6, 12)
        for ax, points, name in zip(pair, (first, second), ("Before", "After"), strict=True):
            moved = (distances[rows] > 0) & (points is second)
            for shown, colour in zip((~moved, moved), _COLOURS.values(), strict=True):
                ax.scatter(*(points[rows[shown]] @ plane).T, s=size, c=colour, lw=0, rasterized=True)
            ax.set_aspect("auto" if words else "equal")
            ax.locator_params(nbins=5)
            finish(ax, name + words)
    key = [Line2D([], [], marker="o", ls="", color=colour, label=label) for label, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _slice(points: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in a slice across `points` (n, 3), through one that moved a typical distance, and its plane (3, 2)."""
    moved = np.flatnonzero(distances > 0) if distances.any() else np.arange(len(points))
    offsets = points - points[moved[np.argsort(distances[moved])[len(moved) // 2]]]
    near = np.argsort(squares(offsets))[:_CLOSE_UP_ROWS]
    centred = offsets[near] - offsets[near].mean(0)
    narrow, middle, wide = np.linalg.eigh(centred.T @ centred)[1].T
    inside = np.argsort(abs(offsets[near] @ middle))[:_SLICE_ROWS]
    return near[inside], np.column_stack([wide, narrow])
