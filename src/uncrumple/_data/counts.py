"""Telling counts from other whole numbers, and putting them on a scale that has no trace of a row's depth."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from uncrumple._arrays.bad_values import bad_values
from uncrumple._arrays.rows import Matrix, by_row, dense, stored_values, values_per_row, with_values
from uncrumple._data.stage import RowStage
from uncrumple._jit import kernel
from uncrumple._limits import MAX_VALUE

FEWEST_COLUMNS = 20  # in fewer, a row's total is a measurement like any other
_LEAST_DEPTH = 20  # a smaller total is mostly chance, as in a bin of spikes
_SHALLOW = 0.05  # quantile of the depth. A cap that bit into shallow rows alone would show their depth
_CAP = 6  # standard deviations of a widely dispersed count. Beyond, a few rows' spikes would pass for signal
DISPERSION = 0.1  # of a rate among like rows, as is usual. Above its inverse the scale is a logarithm
ANSCOMBE = 3 / 8  # his offset, which evens out the noise best
_RARE = 0.02  # of a count in a row. A rarer column is a few spikes, and is not scaled up further
_FILLED_IN = 0.05  # of the values may be no whole numbers, as where gaps were filled
_ROUNDED = 0.02  # the relative error of a count whose logarithm was written with two decimals
_CROWDED = 0.2  # of the values in the upper half of their range. Counts have under 0.1 there, and images over 0.3
_LOG_BASES = (np.e, 2.0)
_JUDGED_VALUES = 200_000
_JUDGED_ROWS = 100  # at least
_REMEMBERED = 64


@dataclass(frozen=True, eq=False)
class Counts(RowStage):
    """Each row at the usual depth, on a scale where its noise is about even.

    A root or a logarithm evens out the noise, but is biased at low counts, and the bias shows each row's depth. So the
    scale is linear up to an `offset`, which is as low as it can be without that.
    """

    depth: float | None  # the usual row's total. None leaves each row its own
    offset: float
    caps: np.ndarray  # (D,) of the counts at that depth
    spread: np.ndarray  # (D,) of Poisson's noise on that scale
    log_base: float | None = None  # where the rows are log(1 + x) of counts that were scaled to `total`
    total: float = 1.0

    @classmethod
    def fit(cls, rows: Matrix, *, log_base: float | None = None, has_depth: bool = True) -> "Counts":
        scaled = _without_logs(sparse.csr_array(rows), log_base)
        counts = in_counts(scaled) if log_base else scaled
        totals, means = counts.sum(axis=1), counts.mean(axis=0)
        depth, offset, caps = None, ANSCOMBE, np.full(len(means), MAX_VALUE)
        if has_depth and _has_depth(counts):
            shallow, depth, deep = np.quantile(totals[totals > 0], [_SHALLOW, 0.5, 1 - _SHALLOW]).tolist()
            means = means * depth / totals.mean()
            # Summed over the columns, the bias may part shallow rows from deep ones by no more than the noise does.
            offsets = ANSCOMBE * 2.0 ** np.arange(32)
            biases = [np.sqrt(means @ (means + own) ** -2) / 4 * (depth / shallow - depth / deep) for own in offsets]
            offset = float(np.interp(-1, np.negative(biases), offsets))
            few = means * shallow / depth
            caps = (few + _CAP * np.sqrt(few + few**2 + _RARE)) * depth / shallow
        slopes = ((means + offset) * (1 + DISPERSION * (means + offset))) ** -0.5
        return cls(depth, offset, caps, slopes * np.sqrt(means + _RARE), log_base, float(np.median(scaled.sum(axis=1))))

    @classmethod
    def recognized(cls, rows: Matrix, *, may_be_logs: bool = True) -> "Counts | None":
        """The stage, if `rows` are raw counts, or the logarithms that single-cell recipes make of them."""
        some = rows[:: 1 + rows.shape[0] // max(_JUDGED_ROWS, _JUDGED_VALUES // values_per_row(rows))]
        values = stored_values(some)
        is_in_range = stored_values(rows).min(initial=0) >= 0 and 0 < values.max(initial=0) < MAX_VALUE
        if rows.shape[1] < FEWEST_COLUMNS or not is_in_range:
            return None
        if are_counts(some := sparse.csr_array(some)):
            return cls.fit(rows)
        for base in _LOG_BASES if may_be_logs and 1 < values.max() < np.log(MAX_VALUE) else ():
            if are_counts(in_counts(_without_logs(some, base), tolerance=_ROUNDED)):
                return cls.fit(rows, log_base=base)
        return None

    def __call__(self, rows: Matrix) -> Matrix:
        rows = _without_logs(rows, self.log_base)
        own = sparse.csr_array(rows)
        values, caps = np.empty(len(own.data)), stabilized(self.caps, self.offset)
        _scale(own.indptr, own.indices, own.data, self.depth or 0.0, self.offset, caps, 1 / self.spread, values)
        return with_values(own, values) if sparse.issparse(rows) else dense(with_values(own, values))

    def counts(self, rows: Matrix) -> Matrix:
        """The whole numbers behind `rows`."""
        return in_counts(_without_logs(rows, self.log_base)) if self.log_base else rows

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return self.as_given(np.maximum(unstabilized(rows * self.spread, self.offset), 0))

    def restore(self, rows: np.ndarray, given: Matrix) -> np.ndarray:
        return self.as_given(self.moved(dense(self.counts(given)), rows - dense(self(given))))

    def moved(self, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Dense `counts` after `steps` on this scale, at the depth that they had."""
        depths = np.maximum(counts.sum(1, keepdims=True), 1e-300) / self.depth if self.depth else 1
        scaled = stabilized(counts / depths, self.offset) + self.spread * steps
        return depths * np.maximum(unstabilized(scaled, self.offset), 0)

    @property
    def summary(self) -> str:
        kind = "logarithms of counts, which were recovered" if self.log_base else "counts"
        return f"The values are {kind}" + (", and each row's depth was divided out." if self.depth else ".")

    def as_given(self, rates: np.ndarray) -> np.ndarray:
        """Dense `rates`, as logarithms if the rows came so."""
        if not self.log_base:
            return rates
        return np.log1p(rates * self.total / np.maximum(rates.sum(1, keepdims=True), 1e-300)) / np.log(self.log_base)


def stabilized(counts: np.ndarray, offset: float, dispersion: float = DISPERSION) -> np.ndarray:
    """Anscombe's transform for the variance ``rate + dispersion * rate**2``. It keeps zeros, and so sparse rows."""
    origin = np.arcsinh(np.sqrt(dispersion * offset))
    return 2 / np.sqrt(dispersion) * (np.arcsinh(np.sqrt(dispersion * (counts + offset))) - origin)


_stabilized = kernel(stabilized)


@kernel
def _scale(
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    depth: float,
    offset: float,
    caps: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`Counts` on sparse rows. A row has few different counts, so each is stabilised once, and then looked up."""
    seen, known = np.empty(_REMEMBERED), np.empty(_REMEMBERED)
    for i in range(len(starts) - 1):
        first, last = np.uint64(starts[i]), np.uint64(starts[i + 1])
        total = 0.0
        for j in range(first, last):
            total += counts[j]
        factor = depth / total if depth and total else 1.0
        seen[:] = -1
        for j in range(first, last):
            count, column = counts[j], np.uint32(columns[j])
            slot = np.uint32(count if 0 <= count < _REMEMBERED else 0)
            if seen[slot] != count:
                seen[slot], known[slot] = count, _stabilized(factor * count, offset, DISPERSION)
            out[j] = min(known[slot], caps[column]) * factors[column]


def unstabilized(values: np.ndarray, offset: float, dispersion: float = DISPERSION) -> np.ndarray:
    origin = np.arcsinh(np.sqrt(dispersion * offset))
    return np.sinh(np.clip(values * np.sqrt(dispersion) / 2 + origin, 0, 300)) ** 2 / dispersion - offset


def are_counts(rows: sparse.csr_array) -> bool:
    """Pixels, genotypes and ratings are whole numbers too, and each fails one of these tests or more."""
    columns, values = rows.indices[rows.data != 0], rows.data[rows.data != 0]
    if not len(values) or values.min() < 0 or not _small_ones_are_whole(values) or not _has_depth(rows):
        return False
    # Counts thin out as they grow,
    frequencies = np.bincount(values[values <= 12].astype(int), minlength=13)
    thins_out = frequencies[1:4].all() and frequencies[1:4].mean() > frequencies[4:].mean()
    # end in a long tail, and not at a ceiling that the columns share,
    has_ceiling = len(np.unique(columns[values == values.max()])) > max(2, len(np.unique(columns)) / 50)
    has_ceiling |= np.mean(values > np.quantile(values, 0.999) / 2) > _CROWDED
    # and vary at least as much as Poisson's law has it, under which x (x - 1) has the square of x's mean for its own.
    expected = np.bincount(columns, values) ** 2 / rows.shape[0]
    is_judged = expected >= min(10, expected.max())
    dispersion = np.median(np.bincount(columns, values * (values - 1))[is_judged] / expected[is_judged])
    return bool(thins_out and not has_ceiling and dispersion > 0.9)


def in_counts(rows: Matrix, tolerance: float = 0.5) -> Matrix:
    """`rows` in units of each one's least value, which is one count. Values within `tolerance` become whole."""
    own = sparse.csr_array(rows)
    units = np.full(own.shape[0], np.inf)
    np.minimum.at(units, by_row(own, np.arange(own.shape[0])), np.where(own.data > 0, own.data, np.inf))
    values = stored_values(rows) / by_row(rows, units)
    return with_values(rows, np.where(np.abs(values - values.round()) <= tolerance * values, values.round(), values))


def _small_ones_are_whole(values: np.ndarray) -> bool:
    small = values[values < 10]
    return bool(np.count_nonzero(small != small.round()) <= _FILLED_IN * len(small))


def _has_depth(counts: Matrix) -> bool:
    totals = counts.sum(axis=1)
    return bool(counts.shape[1] >= FEWEST_COLUMNS and totals.any() and np.median(totals[totals > 0]) >= _LEAST_DEPTH)


def check_counts(rows: Matrix) -> None:
    if stored_values(rows).min(initial=0) < 0:
        raise bad_values(
            "The rows are taken for counts, but some values are negative. If they are not, set noise=0.",
            lambda x: x < 0,
        )


def _without_logs(rows: Matrix, base: float | None) -> Matrix:
    check_counts(rows)
    if not base:
        return rows
    return with_values(rows, np.expm1(np.minimum(stored_values(rows) * np.log(base), np.log(MAX_VALUE))))
