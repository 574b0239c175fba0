"""Telling a manifold from a long or flat group of rows, which looks just as thin from close by.

Columns in unequal units, a common factor and groups in a row all make a cloud thin. Its thickness is then data, and
nothing shows otherwise unless the cloud bends, or has the edges of a plate.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from uncrumple._arrays.rows import sample_rows
from uncrumple._denoise import significance
from uncrumple._neighbors.index import ExactIndex

_ROWS = 2000  # enough to outline the cloud's pieces
_LINKS = 10  # so many neighbours hold an evenly sampled curve together
_INNER = 0.75  # the share of a piece's rows that give its depth; the rest may be outliers


def bend_variances(points: np.ndarray, places: np.ndarray, dims: np.ndarray) -> np.ndarray:
    """(m, dims) how far the connected piece of `points` round each of `places` departs from its own best plane.

    The planes have `dims` dimensions, and the figure is a variance along the next axis. It is infinite for a plate.
    """
    points = points[sample_rows(len(points), _ROWS)]
    n, k = len(points), min(_LINKS + 1, len(points))
    index = ExactIndex(points)
    graph = csr_array((np.ones(n * k), index.nearest(points, k).ravel(), np.arange(0, n * k + 1, k)), (n, n))
    # Outliers and rare groups link to a large group, but it does not link back.
    pieces = connected_components(graph, connection="strong")[1]
    own = np.sort(pieces[index.nearest(places, k)], axis=1)[:, k // 2]  # the majority's, where there is one
    variances = np.empty((len(places), len(dims)))
    for piece in np.unique(own):
        centred = points[pieces == piece] - points[pieces == piece].mean(0)
        coordinates = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        depths = np.quantile(abs(coordinates - np.median(coordinates, axis=0)), _INNER, axis=0) / ndtri(
            0.5 + _INNER / 2
        )
        is_plate = np.logical_and.accumulate(significance.has_edges(coordinates))[dims - 1] & (dims > 1)
        variances[own == piece] = np.where(is_plate, np.inf, np.append(depths, 0)[dims] ** 2)
    return variances


def is_plate(points: np.ndarray) -> bool:
    """Whether most of `points` (n, W) are in pieces that have edges along all W axes, as a ring or a square has."""
    places = points[sample_rows(len(points), _ROWS)]
    return bool(np.median(np.isinf(bend_variances(points, places, np.array([points.shape[1]])))))
