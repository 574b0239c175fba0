"""Pictures of points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import check_array

from uncrumple.metrics import Diagnosis
from uncrumple.metrics._spaces import checked_data, view_in_3d
from uncrumple.plot._axes import axes_for, finish
from uncrumple.plot._colours import Colouring, colouring, diagnostics
from uncrumple.plot._marks import marks
from uncrumple.plot._scatter import coordinates, scatter

_PANELS_IN_A_ROW = 4


def embedding(Z: Any, color: Any = None, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw a map.

    Parameters
    ----------
    Z : array of shape (n_samples, n_components)
        One column gives a strip and three give a 3-D view. Columns that `ax` has no axis for are left out.
    color : array of shape (n_samples,), optional
        Text, booleans and up to 24 distinct whole numbers get a legend, and other numbers a colour bar. Missing
        values are grey. A pandas Series lends its name.
    ax : matplotlib axes, optional
    title : str, optional
    """
    image = check_array(Z, input_name="Z")
    ax = axes_for(ax, solid=image.shape[1] > 2)
    scatter(ax, image, _colours(color, len(image)))
    return finish(ax, title)


def cloud(X: Any, color: Any = None, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw data, (n_samples, n_features), in 3-D: its own columns, or its three leading principal components.

    The other arguments are those of `embedding`.
    """
    data = checked_data(X)
    return embedding(view_in_3d(data)(data), color, ax, title)


def denoising(X: Any, denoised: Any, color: Any = None, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Draw data in grey, and its `denoised` rows over it. Both are (n_samples, n_features), viewed as in `cloud`."""
    before, after = checked_data(X), checked_data(denoised)
    if before.shape != after.shape:
        raise ValueError(f"X has shape {before.shape} and denoised has {after.shape}. They must be the same rows.")
    view, n_rows = view_in_3d(before), before.shape[0]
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
    """Draw a map, (n_samples, n_components), coloured by its `diagnosis`, with its loops and tears.

    `show` is "neighbors_kept", "false_neighbors", "stretch" or "on_tear".
    """
    choices = diagnostics(diagnosis)
    if show not in choices:
        raise ValueError(f"show must be one of {', '.join(choices)}, not {show!r}.")
    image = check_array(Z, input_name="Z")
    ax = axes_for(ax, solid=image.shape[1] > 2)
    scatter(ax, image[diagnosis.rows], choices[show])
    if choices[show].categories:
        ax.add_artist(ax.get_legend())
    lines = [
        ax.plot(
            *mark.line.T,
            color=mark.colour,
            linestyle="--" if mark.is_dashed else "-",
            linewidth=mark.width,
            label=mark.name,
        )[0]
        for mark in marks(diagnosis, coordinates(image, ax))
    ]
    if lines:
        ax.legend(
            handles=lines, loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=4, frameon=False, fontsize="small"
        )
    return finish(ax, title)


def compare(maps: Mapping[str, Any], color: Any = None, ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw several maps of the same rows side by side, each under its name, with one legend or colour bar.

    `maps` holds arrays of shape (n_samples, n_components). `ax` holds one axes for each, and is returned as a list.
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
    figure = pyplot.figure(figsize=(3.4 * columns + 1, 3.5 * rows), layout="constrained")
    return [
        figure.add_subplot(rows, columns, place, projection="3d" if image.shape[1] > 2 else None)
        for place, image in enumerate(images, 1)
    ]


def _colours(color: Any, n_rows: int) -> Colouring | None:
    return None if color is None else colouring(color, n_rows)
