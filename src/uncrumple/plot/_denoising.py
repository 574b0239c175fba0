"""Before and after denoising, side by side."""

import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uncrumple._arrays.pca import PrincipalComponents
from uncrumple._arrays.rows import sample_rows, squares
from uncrumple.plot._axes import finish, literal
from uncrumple.plot._colours import PALETTE

_DRAWN_ROWS = 30_000
_CLOSE_UP_ROWS = 2500  # few enough that the noise shows
_SLICE_ROWS = 150  # of those: few enough that a slice of a surface is still a line
_COLOURS = {"as read": "#777777", "moved": PALETTE[0]}
_TITLE_WIDTH = 120  # characters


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

    figure = Figure(figsize=(11, 4 * len(views)), layout="constrained")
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
