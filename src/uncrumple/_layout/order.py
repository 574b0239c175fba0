"""The order term: springs to landmarks that keep the order of far distances, and no more."""

import numpy as np
from scipy import sparse

from uncrumple import _limits as limits
from uncrumple._arrays.rows import blocks, in_threads, runs, unit_ranks
from uncrumple._jit import kernel
from uncrumple._layout.problem import between, largeness, odds
from uncrumple._neighbors.affinities import NEAREST, Affinities, Level
from uncrumple._neighbors.graph import FarDistances

_TURNS = 8  # sets of landmarks, of which one acts in a step
_PER_TURN = 32, 16  # for small data, and for large, whose groups are heavier and are shaken less by the turns
_TABLE_BYTES, _FEWEST_PER_TURN = 2**29, 8  # past four million rows, the memory has a say
STEPS_PER_E = 45  # a distance is stored in one byte, as its logarithm: steps of 2.2%,
_MEDIAN_STEP = 176  # from a fiftieth of the median to six times it
_JUDGED_ROWS = 1024  # at each end of the pairs
_JUDGED_PAIRS = 32_768  # a rank correlation is then known to about 0.005
_MATCHED_PAIRS = 4096
_MATCHED_SHARE = 0.98  # of the distances; the rest may be a few outliers' own, and are kept in proportion
_PACE = 0.5  # the most by which the logarithm of the stiffness changes at once
_FULL_PACE_SHORTFALL = 0.015  # of the correlation
_NEARLY_EXACT = 12  # times as much right as wrong. The nearer a linear map is to exact, the less is given away
_MAX_STIFFNESS = 20.0
_SPRING_ROWS = 512  # at a time, so that they stay in the cache


class DistanceOrder:
    """Pulls each distance towards the map's own distance of the same rank, as non-metric MDS does.

    The springs are steered to be as slack as they can be while the map keeps a share of a linear map's order. A row's
    distances are the means of its companions', so that its own noise does not fling it out of its group.
    """

    def __init__(
        self, far: FarDistances, graph: Affinities, levels: list[Level], linear: np.ndarray, n_threads: int = 1
    ) -> None:
        """`linear` (d, n) is the map to equal."""
        n, self._n_threads = linear.shape[1], n_threads
        rng = np.random.default_rng(0)  # the order is a measurement, which the seed has no business changing
        ranked = _in_tree_order(levels, linear[0])
        per_turn = round(np.clip(_TABLE_BYTES / (_TURNS * n), _FEWEST_PER_TURN, between(_PER_TURN, largeness(n))))
        self._landmarks = _evenly(ranked, _TURNS * per_turn).reshape(per_turn, _TURNS).T.copy()
        # The order is judged among other rows than the landmarks, which are too few and whose own is flattered.
        starts, ends = _evenly(ranked, 2 * _JUDGED_ROWS).reshape(-1, 2).T
        first, second = rng.integers(_JUDGED_ROWS, size=(2, _JUDGED_PAIRS))
        self._judged = starts[first], ends[second]
        self._true = true = far(starts, ends)[first, second]
        self._true_ranks = unit_ranks(true).astype(np.float32)
        turn, member = rng.integers([[_TURNS], [per_turn]], size=(2, _MATCHED_PAIRS))
        self._matched = turn, _evenly(ranked, _MATCHED_PAIRS), member
        del ranked  # a large fit's memory peaks below

        shift = np.float32(_MEDIAN_STEP + 0.5 - STEPS_PER_E * np.log(np.median(true) or true.max() or 1))
        self._table = self._smoothed(self._tabulated(far, n, shift), graph)
        self.enter(levels[0])
        self.linear_order = max(self.order(linear), 0.0)
        # Among equally far groups, what little order there is to see is noise, and stiff springs would only draw that.
        self._most = min(2 * odds(self.linear_order), _MAX_STIFFNESS)
        self.stiffness = 0.3

    def enter(self, level: Level) -> None:
        """From now on, maps are of this `level`."""
        self._steps = self._merged(level) if len(level) < len(level.nodes) else self._table
        self._anchors = level.nodes[self._landmarks]
        self._judged_nodes = [level.nodes[rows].astype(np.intp) for rows in self._judged]
        turn, rows, member = self._matched
        self._matched_nodes = [level.nodes[rows].astype(np.intp), self._anchors[turn, member].astype(np.intp)]
        matched = self._steps_at(turn, level.nodes[rows], member)
        counts = np.bincount(matched, minlength=256)
        last = int(np.searchsorted(counts.cumsum(), _MATCHED_SHARE * _MATCHED_PAIRS))
        self._ranks = np.minimum(counts.cumsum() - (counts + 1) // 2, int(_MATCHED_SHARE * _MATCHED_PAIRS))
        self._beyond = np.exp(np.maximum(np.arange(256) - last, 0) / STEPS_PER_E).astype(np.float32)

    def order(self, z: np.ndarray) -> float:
        """The rank correlation of the map's distances with the true ones."""
        return rank_correlation(_squares(z, *self._judged_nodes), self._true_ranks)

    def scale(self, z: np.ndarray) -> float:
        """The factor that brings the map's distances closest to the true ones."""
        ours, theirs = np.sqrt(_squares(z, *self._judged_nodes), dtype=np.float64), self._true
        return float(ours @ theirs / (ours @ ours)) if ours.any() and theirs.any() else 1.0

    def bar(self, share: float) -> float:
        """The order to hold: a `share` of the linear map's, and a standard error, so that other rows have it too."""
        linear = self.linear_order
        given = (1 - share) * min(linear, _NEARLY_EXACT * (1 - linear))
        return linear - given + (1 - linear**2) * (2 / _JUDGED_ROWS) ** 0.5

    def steer(self, z: np.ndarray, bar: float, least: float) -> float:
        """Set the springs' lengths, steer their stiffness to hold the order at `bar`, and return the order."""
        order = self.order(z)
        self._lengths = self._beyond * np.sqrt(np.sort(_squares(z, *self._matched_nodes))[self._ranks])
        shortfall = min(max((bar - order) / _FULL_PACE_SHORTFALL, -1), 1)
        self.stiffness = max(min(self.stiffness * np.exp(_PACE * shortfall), self._most), least)
        return order

    def pull(self, z: np.ndarray, step: int, rows: slice, forces: np.ndarray) -> None:
        """Fill in the `forces` (d, m) on some `rows`, for a stiffness of 1."""
        ends = z.take(self._anchors[step % _TURNS], axis=1)
        _springs(z, ends, self._steps[step % _TURNS], self._lengths, rows.start, rows.stop, forces)

    def _tabulated(self, far: FarDistances, n: int, shift: np.float32) -> np.ndarray:
        """(turns, n, landmarks) each row's distance from each landmark, in a byte."""
        tables = np.empty((_TURNS, n, self._landmarks.shape[1]), np.uint8)

        def fill(part: slice) -> None:
            steps = np.maximum(far(self._landmarks.ravel(), part), 1e-30, dtype=np.float32)
            np.log(steps, out=steps)
            steps *= STEPS_PER_E
            steps += shift
            tables[:, part] = (
                steps.clip(0, 255, out=steps).astype(np.uint8).reshape(*self._landmarks.shape, -1).swapaxes(1, 2)
            )

        in_threads(fill, blocks(n, 8 * self._landmarks.size), self._n_threads)
        return tables

    def _smoothed(self, table: np.ndarray, graph: Affinities) -> np.ndarray:
        """The `table`, with each row's entries replaced by the means of its companions'."""
        companions = np.empty_like(graph.neighbors[:, :NEAREST], order="C")
        for part in blocks(len(graph), 1):
            companions[part] = graph.companions(np.r_[part])
        for own in table:
            _means(own.copy(), companions, own)
        return table

    def _merged(self, level: Level) -> np.ndarray:
        """The table's means over the rows of each node."""
        n = len(level.nodes)
        starts = np.arange(n + 1, dtype=level.nodes.dtype)
        members = sparse.csc_array((1 / level.masses[level.nodes], level.nodes, starts), (len(level), n))

        def means(turn: slice) -> np.ndarray:
            table = self._table[turn.start]  # of which the product makes floats, so a large one goes in parts
            parts = runs(table.shape[1], limits.HELD_CELLS // n)
            return np.hstack([(members @ table[:, part] + 0.5).astype(np.uint8) for part in parts])

        return np.array(in_threads(means, runs(_TURNS, 1), self._n_threads))

    def _steps_at(self, *places: np.ndarray) -> np.ndarray:
        return self._steps[places]


def rank_correlation(lengths: np.ndarray, true_ranks: np.ndarray) -> float:
    """Spearman's, of float32 `lengths` with centred `true_ranks` of norm 1, by counting and not by sorting.

    A positive float's leading 16 bits rise with it, in steps of under 1%. Lengths that share them count as ties.
    """
    keys = (lengths.view(np.uint32) >> 16).astype(np.intp)
    counts = np.bincount(keys)
    ranks = (counts.cumsum() - (counts + len(keys)) / 2).astype(np.float32).take(keys)
    return float(ranks @ true_ranks) / max(float(np.sqrt(ranks @ ranks)), 1.0)


def _squares(z: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    offsets = z.take(starts, axis=1) - z.take(ends, axis=1)
    return np.einsum("ij,ij->j", offsets, offsets)


def _in_tree_order(levels: list[Level], along: np.ndarray) -> np.ndarray:
    """The rows, with those of each merged node together. Even steps through them sample better than chance does."""
    top = levels[-1]
    return np.lexsort([along, *(level.nodes for level in levels[1:]), top.means(along[None])[0][top.nodes]])


def _evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[(2 * np.arange(count, dtype=np.int64) + 1) * len(rows) // (2 * count)]


@kernel
def _means(table: np.ndarray, companions: np.ndarray, out: np.ndarray) -> None:
    share = np.float32(1 / companions.shape[1])
    sums = np.empty(table.shape[1], np.float32)
    for i in range(len(table)):
        for j in range(len(sums)):
            sums[j] = 0
        for other in companions[i]:
            for j in range(len(sums)):
                sums[j] += table[np.uint32(other), j]
        for j in range(len(sums)):
            out[i, j] = share * sums[j] + np.float32(0.5)


@kernel
def _springs(
    z: np.ndarray, ends: np.ndarray, steps: np.ndarray, lengths: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """The mean pull of springs to `ends` (d, L), of rest lengths ``lengths[steps]`` (m, L)."""
    share = np.float32(1 / ends.shape[1])
    rests = np.empty(_SPRING_ROWS, np.float32)
    work = np.empty(_SPRING_ROWS, np.float32)
    # Loops over rows are long enough to vectorise well, and those over landmarks are not.
    for block in range(first, last, _SPRING_ROWS):
        start, count = np.uint64(block), np.uint64(min(_SPRING_ROWS, last - block))
        for axis in range(len(z)):
            for i in range(count):
                out[axis, start + i] = 0
        for j in range(ends.shape[1]):
            for i in range(count):
                rests[i] = lengths[steps[start + i, j]]
            for i in range(count):
                work[i] = 1e-12
            for axis in range(len(z)):
                end = ends[axis, j]
                for i in range(count):
                    work[i] += (z[axis, start + i] - end) * (z[axis, start + i] - end)
            for i in range(count):
                work[i] = share * rests[i] / np.sqrt(work[i]) - share
            for axis in range(len(z)):
                end = ends[axis, j]
                for i in range(count):
                    out[axis, start + i] += work[i] * (z[axis, start + i] - end)
