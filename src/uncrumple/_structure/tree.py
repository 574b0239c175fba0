"""From a neighbour graph to the tree of its groups.

Real gaps part the islands. Modularity proposes cuts within them, level by level, and those stay that the data supports.
Above the most useful level, groups that touch or lie near each other form families.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uncrumple._arrays.rows import in_threads, sample_rows
from uncrumple._arrays.threads import in_background
from uncrumple._data.grouping import rows_by_group
from uncrumple._neighbors.affinities import Affinities
from uncrumple._neighbors.graph import FarDistances, Graph
from uncrumple._structure.borders import FEWEST_ROWS
from uncrumple._structure.cells import adjacency
from uncrumple._structure.communities import communities, merged
from uncrumple._structure.cutting import Cutter, subgraph
from uncrumple._structure.islands import islands, row_flatness

_RESOLUTION = 0.8  # of modularity, at the most useful level: Seurat's default
_SMALL = 1 / 5  # of the rows. That so small a group is separate says more than its parts would, so those come later
_FINER = 8  # the resolution of the parts,
_OWN_RESOLUTIONS = (0.25, 1)  # within these bounds for each group taken alone, so that any size can have a few
_COARSER = 4  # the resolution falls by this from one level of families to the next
_NEARLY_ALL = 0.8  # of an island: such a family would only say that a few rows are not in it
_APART = 1.5  # islands are a family if the gap round them is this much wider than those between them
_SHORE_ROWS = 2000  # of all islands together, between which the gaps are measured
_LEAP = 2  # a link this much longer than the neighbourhoods at both its ends spans a gap
_BATCH_ROWS = 8192
_PROBED_ROWS = 100
_COMMON_TIE = 0.05  # of the pairs of rows


@dataclass(eq=False)
class Node:
    rows: np.ndarray  # of the graph, rising
    is_separate: bool = False
    parts: list["Node"] = field(default_factory=list)
    is_listed: bool = False  # at the most useful level
    is_unlinked: bool = False  # its rows are together only because they have too few neighbours to be anywhere else


def grow_tree(graph: Graph, rng: np.random.Generator, n_threads: int = 1) -> list[Node]:
    """The nodes at the top."""
    links = _true_links(graph)
    components = connected_components(adjacency(links.neighbors), directed=False)[1]
    is_linked = np.bincount(components)[components] >= FEWEST_ROWS
    rows, unlinked = np.flatnonzero(is_linked), np.flatnonzero(~is_linked)
    if not len(rows):
        return [Node(unlinked, is_listed=True)]
    pieces = np.zeros(len(is_linked), np.intp)
    with in_background(n_threads) as start:
        weights, flatness = start(links.weights), start(row_flatness, links.distances)
        found, pieces[rows] = islands((np.cumsum(is_linked) - 1)[links.neighbors[rows]], links.distances[rows], rng)
    lands = [Node(rows[own], is_separate=bool(found.any())) for own in rows_by_group(found)]
    cutter = Cutter(weights.result(), graph.points, flatness.result(), pieces)

    def divide(nodes: list[Node], *, is_first: bool) -> list[Node]:
        """Give each node its parts, and return all those. Nodes go in batches that the threads have no say in."""
        shares = _shares(nodes, len(rows))
        resolutions = _RESOLUTION * shares if is_first else np.clip(_FINER * shares, *_OWN_RESOLUTIONS)
        batches = rows_by_group(np.unique(shares.cumsum() * len(rows) // _BATCH_ROWS, return_inverse=True)[1])
        streams = rng.spawn(len(batches))

        def cut(at: int) -> None:
            wholes = [nodes[own].rows for own in batches[at]]
            divided = cutter.parts(wholes, resolutions[batches[at]], streams[at])
            for own, parts in zip(batches[at], divided, strict=True):
                nodes[own].parts = [Node(part) for part in parts]

        in_threads(cut, range(len(batches)), n_threads)
        return [part for node in nodes for part in node.parts]

    if large := [land for land in lands if len(land.rows) > _SMALL * len(rows)]:
        divide(large, is_first=True)
    level = [part for land in lands for part in land.parts or [land]]
    for node in level:
        node.is_listed = True
    _gather_touching(lands, cutter.weights, rng)
    while level := [node for node in level if len(node.rows) >= 2 * FEWEST_ROWS]:
        level = divide(level, is_first=False)
    if len(lands) == 1:
        tops = lands if lands[0].is_listed else lands[0].parts
    else:  # no distance between a graph's components means anything
        tops = lands if graph.components is not None else _families(lands, graph.far)
    return tops + [Node(unlinked, is_listed=True, is_unlinked=True)] * bool(len(unlinked))


def descendants(nodes: Sequence[Node]) -> Iterator[Node]:
    """With the nodes themselves, each before its parts."""
    for node in nodes:
        yield node
        yield from descendants(node.parts)


def _true_links(graph: Graph) -> Affinities:
    """The graph's links, with one to the row itself in place of each that it has only for want of nearer rows."""
    neighbors, lengths = graph.affinities.neighbors, graph.affinities.distances
    # A group of fewer rows than neighbours reaches into another, however far off that is.
    is_false = lengths > _LEAP * np.maximum(graph.affinities.radii[neighbors], lengths[:, FEWEST_ROWS - 2, None])
    if graph.components is not None:
        is_false |= graph.components[neighbors] != graph.components[:, None]
    else:  # Rows with nothing in common are as far apart as any, under a metric such as Jaccard's.
        some = sample_rows(len(neighbors), _PROBED_ROWS)
        between = graph.far(some, some)
        longest = between.max() * (1 - 1e-6)
        if np.mean(between >= longest) > _COMMON_TIE:
            is_false |= lengths >= longest
    reach = np.where(is_false, 0, lengths).max(axis=1, keepdims=True)
    own = np.arange(len(neighbors), dtype=neighbors.dtype)[:, None]
    return Affinities(np.where(is_false, own, neighbors), np.minimum(lengths, reach))


def _shares(nodes: Sequence[Node], total: int) -> np.ndarray:
    return np.array([len(node.rows) for node in nodes]) / total


def _gather_touching(lands: list[Node], weights: sparse.csr_array, rng: np.random.Generator) -> None:
    """Put families between each island and its parts: the communities of those parts, at ever lower resolutions."""
    level = [part for land in lands for part in land.parts]
    if not level:
        return
    _, labels, among = subgraph(weights, [part.rows for part in level])
    links = merged(among, labels)
    firsts = np.cumsum([0, *(len(land.parts) for land in lands)])
    for land, first in zip(lands, firsts.tolist(), strict=False):
        own = slice(first, first + len(land.parts))
        among, resolution = links[own, own], _RESOLUTION * len(land.rows) / weights.shape[0]
        while len(land.parts) > 2 and among.nnz > len(land.parts):
            resolution /= _COARSER
            step = communities(among, rng, resolution)
            if np.bincount(step, _shares(land.parts, len(land.rows))).max() > _NEARLY_ALL:
                break
            land.parts = [_joined([land.parts[at] for at in members]) for members in rows_by_group(step)]
            among = merged(among, step)


def _families(lands: list[Node], far: FarDistances) -> list[Node]:
    """The top nodes, by single linkage over the widths of the gaps between the islands."""
    from scipy.cluster.hierarchy import linkage  # slow to import, and most commands need no groups

    if not (count := min(_SHORE_ROWS // len(lands), _PROBED_ROWS)):
        return lands
    some = np.concatenate([land.rows[np.linspace(0, len(land.rows) - 1, count).astype(int)] for land in lands])
    gaps = far(some, some).reshape(len(lands), count, len(lands), count).min(axis=(1, 3))
    members, widths = [[land] for land in lands], [0.0] * len(lands)
    for one, other, height, _ in linkage(gaps[np.triu_indices(len(lands), 1)].astype(float), "single"):
        sides = (
            [_joined(members[at])] if height > _APART * widths[at] else members[at] for at in (int(one), int(other))
        )
        members.append([node for side in sides for node in side])
        widths.append(height)
    return members[-1]


def _joined(nodes: list[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    rows = np.sort(np.concatenate([node.rows for node in nodes]))
    return Node(rows, all(node.is_separate for node in nodes), nodes)
