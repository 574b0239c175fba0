"""The holes of one graph of cells, each with the strength that the null judges."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._neighbors.exact import ExactIndex
from uncrumple._structure.cells import Cells
from uncrumple.topology import Barcode
from uncrumple.topology._loops import cycle_through

# The squared distance to the fourth neighbour over that to the second is 2 in a sheet, and 4 along an even curve.
_SHEET = np.log(2)
_CURVE = np.log(4)


@dataclass(frozen=True, eq=False)
class Bar:
    birth: float
    death: float
    birth_edge: np.ndarray
    cycle: np.ndarray  # cells, in order
    strength: float


def strong_bars(cells: Cells, barcode: Barcode, least: float) -> Iterator[Bar]:
    """The bars of more than the `least` strength: log(death / birth), and more where the cycle is a thin curve.

    A few dozen random points leave wide holes, but the points round those are part of a sheet.
    """
    births, deaths = barcode.intervals.T
    ratios = np.log(deaths / births)
    hopeful = np.flatnonzero(ratios + _CURVE - _SHEET > least)
    if not len(hopeful) or len(cells.centres) < 5:
        return
    thinness = _thinness(cells.centres)
    pairs = cells.links.row, cells.links.col
    links = sparse.csr_array((cells.paths[pairs], pairs), cells.links.shape)
    for at in hopeful:
        cycle = cycle_through(links, barcode.birth_edges[at], births[at])
        strength = float(ratios[at] + min(max(thinness[cycle].mean(), _SHEET), _CURVE) - _SHEET)
        if strength > least:
            birth, death = barcode.intervals[at].tolist()
            yield Bar(birth, death, barcode.birth_edges[at], cycle, strength)


def _thinness(centres: np.ndarray) -> np.ndarray:
    """(m,) the log of each cell's squared distance to its fourth neighbour over that to its second."""
    gaps = ExactIndex(centres).own_neighbors(4)[0]
    return 2 * np.log(gaps[:, 3] / gaps[:, 1])
