"""Rows that sum up other rows: totals, subtotals, means and the statistics that come with them."""

import re
import warnings
from itertools import pairwise, takewhile

import numpy as np

from uncrumple._data.names import listing

_TOTAL = (
    "(?:grand |sub-?)?totals?|sums?|means?|averages?|avg|gesamt|summe|mittelwert|somme|moyenne|suma|promedio|totale|"
    "totaal|итого|合计|总计|合計|平均"
)
_SURELY = rf"{_TOTAL}|median|std|st\.? ?dev|standard deviation"
_PERHAPS = r"all|overall|sd|std\.? dev|standard error|sem?|var|variance|cv|n|count|(min|max)(imum)?|range|(25|50|75)%"
STATISTIC = re.compile(rf"\W*(?:{_SURELY}|{_PERHAPS})\W*", re.IGNORECASE)
_SAYS_TOTAL = re.compile(rf"\W*(?:{_SURELY})\W*", re.IGNORECASE)  # `SD` may be South Dakota.
_MENTIONS_TOTAL = re.compile(rf"\b(?:{_TOTAL})\b", re.IGNORECASE)
_STEMS = ("tota", "sum", "mean", "average", "gesamt", "mittelwert", "итого", "合", "总", "平均")
_LONGEST_BLOCK = 10
_COLUMNS_JUDGED = 30
_ROWS_JUDGED = 1000
_FEWEST_ROWS = 5  # Of fewer, one may be the sum of the others by chance.
_COINCIDENCE = 1e-5  # The share of ordinary tables that may be stopped for a question.
_SUM_ERROR = 1e-3  # A sum of rounded cells is not quite the rounded sum.


def summary_rows(points: np.ndarray, names: list[str], policy: str | None, noun: str = "Data row") -> list[int]:
    """The rows to skip: those whose label and numbers both say so. Raises where only one does and `policy` is None."""
    if policy == "keep" or len(points) < 3:
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Empty columns and infinite values match nothing.
        proven, doubtful = _candidates(np.asarray(points[:, :_COLUMNS_JUDGED], np.float64), names or [""] * len(points))
    if doubtful and policy is None:
        found = listing(f"{row + 1:,}" + (f" ({names[row]})" if names and names[row] else "") for row in doubtful)
        raise ValueError(f"{noun} {found} may sum up the others. Say with --totals skip or --totals keep.")
    return sorted({*proven, *doubtful})


def _candidates(points: np.ndarray, names: list[str]) -> tuple[set[int], list[int]]:
    rows = range(len(points))
    text = "\n".join(names).lower()  # Many times quicker to search than each name.
    searched = rows if any(map(text.count, _STEMS)) else sorted({*rows[:_LONGEST_BLOCK], *rows[-_LONGEST_BLOCK:]})
    called = [row for row in searched if _MENTIONS_TOTAL.search(names[row])]
    runs = [points[start + 1 : stop] for start, stop in pairwise([-1, *called, len(points)])]
    chances = {row: min(_chance(points[row], run) for run in runs[at : at + 2]) for at, row in enumerate(called)}
    # Among many rows that are rated `average`, a few are bound to be.
    is_regular = sum(chance <= 1 for chance in chances.values()) >= max(len(called) / 2, 2)
    proven = {row for row, chance in chances.items() if chance <= (1 if is_regular else _COINCIDENCE)}
    doubtful = []
    for way in (rows, rows[::-1]):
        block = list(takewhile(lambda row: row in chances or STATISTIC.fullmatch(names[row]), way[:_LONGEST_BLOCK]))
        block = [row for row in block if row in proven or names.count(names[row]) <= 2] or [way[0]]
        body = np.delete(points, [*block, *proven], axis=0)
        found = {row: _chance(points[row], body) for row in block}
        is_striking = min(found.values()) < _COINCIDENCE and len(body) >= _FEWEST_ROWS
        is_labelled = block[0] in chances or STATISTIC.fullmatch(names[block[0]])
        if is_labelled and (is_striking or any(row in proven or found[row] <= 1 for row in block if row in chances)):
            proven.update(block)
        elif is_striking or any(names.count(names[row]) <= 2 for row in block if _SAYS_TOTAL.fullmatch(names[row])):
            doubtful += sorted(block)
    return proven, doubtful


def _chance(row: np.ndarray, body: np.ndarray) -> float:
    """The chance that an ordinary row is as near the sums or means of `body`. Infinite unless most cells are."""
    if len(body) < 2:
        return np.inf
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in row])
    rounding = 0.501 * 10.0**-decimals + 1e-9 * np.abs(row)
    is_known, spread = np.isfinite(body), np.nanstd(body[:: len(body) // _ROWS_JUDGED + 1], axis=0)
    total = np.einsum("ij->j", body if is_known.all() else np.where(is_known, body, 0))  # Quicker than `sum`.
    matches = np.abs(row - total) <= rounding + _SUM_ERROR * np.abs(total)
    matches |= np.abs(row - total / np.einsum("ij->j", is_known, dtype=int)) <= rounding + _SUM_ERROR * spread
    if matches.sum() <= np.isfinite(row).sum() / 2:
        return np.inf
    is_near = (np.abs(body - row) <= rounding)[:, matches]
    if is_near.all(axis=1).any() or not np.ptp(row[matches]):
        return 1.0
    is_inside = (np.nanmin(body, axis=0) <= row) & (row <= np.nanmax(body, axis=0))
    expected = np.where(is_inside, rounding / spread, 0)[matches] + _SUM_ERROR
    # Where only some cells match, they were picked from many, and prove less.
    return min(np.fmax(is_near.mean(axis=0), expected).clip(max=1).prod() * 10.0 ** (~matches).sum(), 1.0)
