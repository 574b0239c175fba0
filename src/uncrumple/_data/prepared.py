"""A source's rows as they are after every stage, worked out a block at a time with the rows around it in time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from uncrumple._arrays.rows import Matrix, blocks, in_threads, sample_rows
from uncrumple._arrays.sources import is_dask, is_out_of_core, map_rows, row_runs, stacked, take_rows
from uncrumple._data.stages import Context, Grouping

Step = Callable[[Matrix], Matrix]
Advance = Callable[[int], object] | None  # is told how many more rows are done

_LEAST_THINNED_ROWS = 300  # fewer would not show a manifold
_HELD_CELLS = 1 << 24  # of raw rows in memory at once, while scattered rows are smoothed


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """`source` after `first`, which treats each row alone, and `context`. No result depends on the source's chunks."""

    source: Any
    first: Step
    context: Context = field(default_factory=Context)
    grouping: Grouping = field(default_factory=Grouping)

    def __len__(self) -> int:
        return int(self.source.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """Of the raw rows."""
        return len(self), self.source.shape[1]

    @property
    def stride(self) -> int:
        """Rows fewer steps apart than this are near copies after smoothing, and would pass for a smooth curve."""
        smoothing = self.context.smoothing
        if smoothing is None or smoothing.filters is not None:  # what is not smoothed keeps the rows distinct
            return 1
        return max(1, min(int(smoothing.width), len(self) // _LEAST_THINNED_ROWS))

    @property
    def n_thinned(self) -> int:
        return -(-len(self) // self.stride)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rising numbers of up to `count` random rows to learn from, at least `stride` steps apart."""
        chosen = sample_rows(self.n_thinned, count, rng)
        timeline = self.grouping.timeline
        return np.sort(timeline.order[self.stride * chosen]) if timeline and self.stride > 1 else chosen

    def with_stage(self, **stage: Any) -> "PreparedRows":
        return replace(self, context=replace(self.context, **stage))

    def take(self, wanted: np.ndarray, raw: Matrix | None = None) -> Matrix:
        """The rows at the rising numbers `wanted`, in memory. Passing them `raw` may save reading them again."""
        if not self.context.reach:
            return self._plan(wanted)[1](take_rows(self.source, wanted) if raw is None else raw)
        count = max(1, _HELD_CELLS // ((2 * self.context.reach + 1) * self.source.shape[1]))
        parts = []
        for start in range(0, len(wanted), count):
            needed, prepare = self._plan(wanted[start : start + count])
            parts.append(prepare(take_rows(self.source, needed)))
        return parts[0] if len(parts) == 1 else stacked(parts)

    def map(self, function: Step, shape: tuple[int, ...], dtype: Any, n_threads: int, advance: Advance = None) -> Any:
        """`function` of each block of rows, where a row's result has `shape`. Lazy if the source is a Dask array."""
        if not self.context.reach and self.grouping.batches is None:
            each_alone = partial(
                _composed, function, partial(_prepare, self.first, self.context, Grouping(), slice(None))
            )
            return map_rows(self.source, each_alone, shape, dtype, n_threads, advance)
        if is_dask(self.source):
            return self._map_lazily(function, shape, dtype)
        if not is_out_of_core(self.source):
            return self._map_in_memory(function, shape, dtype, n_threads, np.arange(len(self)), advance)
        result = np.empty((len(self), *shape), dtype)
        for run in row_runs(self.source):
            needed, work = self._run_plan(run, function, shape, dtype, n_threads)
            result[run] = work(_read(self.source, needed))
            if advance:
                advance(run.stop - run.start)
        return result

    def _needed(self, wanted: np.ndarray) -> np.ndarray:
        timeline = self.grouping.timeline
        return timeline.within(wanted, self.context.reach) if timeline and self.context.reach else wanted

    def _plan(self, wanted: np.ndarray) -> tuple[np.ndarray, Step]:
        """The raw rows that `wanted` depend on, and the function from the former to the latter."""
        needed = self._needed(wanted)
        grouping = self.grouping.subset(needed)
        return needed, partial(_prepare, self.first, self.context, grouping, np.searchsorted(needed, wanted))

    def _run_plan(self, run: slice, function: Step, *layout: Any) -> tuple[np.ndarray, Step]:
        """The same for mapping a long run. The function holds nothing of the other rows, so it is light to send."""
        wanted = np.arange(run.start, run.stop)
        needed = self._needed(wanted)
        blank = replace(self, source=None, grouping=self.grouping.subset(needed))
        return needed, partial(_map_run, blank, (function, *layout, np.searchsorted(needed, wanted)))

    def _map_in_memory(
        self,
        function: Step,
        shape: tuple[int, ...],
        dtype: Any,
        n_threads: int,
        wanted: np.ndarray,
        advance: Advance = None,
    ) -> np.ndarray:
        result = np.empty((len(wanted), *shape), dtype)

        def fill(part: slice) -> None:
            needed, prepare = self._plan(wanted[part])
            result[part] = function(prepare(take_rows(self.source, needed)))
            if advance:
                advance(part.stop - part.start)

        span = 2 * self.context.reach + 1
        stored = self.source.shape[1]
        if sparse.issparse(self.source):
            stored = min(stored, span * self.source.nnz // len(self))
        in_threads(fill, blocks(len(wanted), max(stored, span, int(np.prod(shape)))), n_threads)
        return result

    def _map_lazily(self, function: Step, shape: tuple[int, ...], dtype: Any) -> Any:
        import dask.array

        parts = []
        chunks = self.source.to_delayed().ravel()
        ends = np.cumsum(self.source.chunks[0])
        starts = ends - self.source.chunks[0]
        for start, end in zip(starts[starts < ends], ends[starts < ends], strict=True):
            needed, work = self._run_plan(slice(start, end), function, shape, dtype, 1)
            owners = np.searchsorted(ends, needed, side="right")
            pieces = [
                dask.delayed(take_rows)(chunks[at], needed[owners == at] - starts[at]) for at in np.unique(owners)
            ]
            done = dask.delayed(work, pure=False)(dask.delayed(stacked)(pieces))
            parts.append(dask.array.from_delayed(done, (end - start, *shape), dtype))
        return dask.array.concatenate(parts)


def _read(source: Any, needed: np.ndarray) -> Matrix:
    """One slice where the rows are close together: `take_rows` would read the runs on both sides whole."""
    first = int(needed[0])
    stop = int(needed[-1]) + 1
    return source[first:stop][needed - first] if stop - first <= 2 * len(needed) else take_rows(source, needed)


def _prepare(first: Step, context: Context, grouping: Grouping, wanted: np.ndarray | slice, raw: Matrix) -> Matrix:
    return context(first(raw), grouping, wanted)


def _composed(outer: Step, inner: Step, rows: Matrix) -> Matrix:
    return outer(inner(rows))


def _map_run(blank: PreparedRows, arguments: tuple[Any, ...], raw: Matrix) -> np.ndarray:
    return replace(blank, source=raw)._map_in_memory(*arguments)
