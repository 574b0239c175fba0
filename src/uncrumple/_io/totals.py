"""Rows that sum up other rows: totals, subtotals, means and the statistics that come with them."""

import re
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd

from uncrumple._io.names import listing

_SUM_OR_MEAN = (
    "(?:grand |sub-?)?totals?|sums?|means?|averages?|avg|gesamt|summe|mittelwert|somme|moyenne|suma|promedio|totale|"
    "totaal|итого|合计|总计|合計|平均"
)
_OTHERS = r"all|overall|median|sd|std|st\.? ?dev|std\.? dev|standard (?:deviation|error)|sem?|var|variance|cv|n|count"
STATISTIC = re.compile(
    rf"\W*(?:{_SUM_OR_MEAN}|{_OTHERS}|min|max|minimum|maximum|range|(?:25|50|75)%)\W*", re.IGNORECASE
)
_SAYS_TOTAL = re.compile(rf"\W*(?:{_SUM_OR_MEAN}|median|std|st\.? ?dev|standard deviation)\W*", re.IGNORECASE)
_MENTIONS_TOTAL = re.compile(rf"\b(?:{_SUM_OR_MEAN})\b", re.IGNORECASE)
_STEMS = ("tota", "sum", "mean", "average", "gesamt", "mittelwert", "итого", "合", "总", "平均")
_LONGEST_BLOCK = 10
_COLUMNS_JUDGED = 30
_ROWS_FOR_SPREAD = 1000
_FEWEST_ROWS = 5  # Of fewer, one may be the sum of the others by chance.
_COINCIDENCE = 1e-5  # The share of ordinary tables that may be stopped for a question.
_SUM_ERROR = 1e-3  # A sum of rounded cells is not quite the rounded sum.


def summary_rows(points: np.ndarray, labels: pd.Series | None, policy: str | None, noun: str = "Data row") -> list[int]:
    """The rows to skip: those whose label and numbers both say so. Raises where only one does and `policy` is None."""
    if policy == "keep" or len(points) < 3:
        return []
    points = np.asarray(points[:, :_COLUMNS_JUDGED], np.float64)
    names = (
        [""] * len(points) if labels is None else labels.astype(object).where(labels.notna(), "").astype(str).tolist()
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Empty columns and infinite values match nothing.
        proven = _subtotals(points, names)
        doubtful: set[int] = set()
        for order in (np.arange(len(points)), np.arange(len(points))[::-1]):
            rows = order[~np.isin(order, list(proven))]
            length, is_proven = _closing_block(points[rows], [names[row] for row in rows[-_LONGEST_BLOCK:]])
            # A rating may be `average` many times.
            block = [row for row in rows[len(rows) - length :].tolist() if not _is_a_class(names[row], names)]
            (proven if is_proven else doubtful).update(block)
    if doubtful and policy is None:
        found = listing(f"{row + 1:,}" + (f" ({names[row]})" if names[row] else "") for row in sorted(doubtful))
        raise ValueError(f"{noun} {found} may sum up the others. Say with --totals skip or --totals keep.")
    return sorted(proven | doubtful)


def _is_a_class(name: str, names: list[str]) -> bool:
    return bool(name) and names.count(name) > 2


def _subtotals(points: np.ndarray, names: list[str]) -> set[int]:
    """Rows anywhere that are called a total, and are that of the run of rows before or after them."""
    text = "\n".join(names).lower()
    if not any(word in text for word in _STEMS):  # Many times quicker than a search of each name.
        return set()
    marked = [row for row, name in enumerate(names) if _MENTIONS_TOTAL.search(name)]
    ends = [-1, *marked, len(points)]
    runs = [points[start + 1 : stop] for start, stop in pairwise(ends)]
    chances = {}
    for at, row in enumerate(marked):
        found = [_coincidence(points[row], run) for run in runs[at : at + 2] if len(run) > 1]
        if matched := [chance for chance in found if chance is not None]:
            chances[row] = min(matched)
    # Among many rows that are rated `average`, one is bound to be.
    is_regular = len(chances) >= max(len(marked) / 2, 2)
    # A total among the first or last rows may have other statistics beside it, which `_closing_block` finds.
    inner = range(_LONGEST_BLOCK, len(points) - _LONGEST_BLOCK)
    return {row for row, chance in chances.items() if is_regular or (chance < _COINCIDENCE and row in inner)}


def _closing_block(points: np.ndarray, last_names: list[str]) -> tuple[int, bool]:
    """How many of the last rows are statistics of the others, and whether both labels and numbers say so."""
    is_called = [bool(STATISTIC.fullmatch(name) or _MENTIONS_TOTAL.search(name)) for name in last_names]
    found = (0, False)
    total, count = _sums(points)
    for length in range(1, min(_LONGEST_BLOCK, len(points) // 2) + 1):
        body = points[:-length]
        last_total, last_count = _sums(points[-length:])
        matches = _matches(points[-length], total - last_total, count - last_count, _spread(body))
        if matches is None and not is_called[-length]:
            continue
        chances = [_coincidence(row, body) for row in points[-length:]]
        called = is_called[-length:]
        is_striking = [chance is not None and chance < _COINCIDENCE and len(body) >= _FEWEST_ROWS for chance in chances]
        # `SD` may be South Dakota, whose few small numbers may be the means by chance.
        agree = [
            chance is not None and bool(_MENTIONS_TOTAL.search(name))
            for chance, name in zip(chances, last_names[-length:], strict=True)
        ]
        if all(called) and any(agree + is_striking):
            found = (length, True)
        elif is_striking[0] or (all(called) and any(map(_SAYS_TOTAL.fullmatch, last_names[-length:])) and not found[1]):
            found = (length, False)
    return found


def _matches(row: np.ndarray, total: np.ndarray, count: np.ndarray, spread: np.ndarray) -> np.ndarray | None:
    """Which cells are their column's sum or mean, to the digits shown; None unless most are."""
    is_sum = np.abs(row - total) <= _rounding(row) + _SUM_ERROR * np.abs(total)
    is_mean = np.abs(row - total / count) <= _rounding(row) + _SUM_ERROR * spread
    matches = is_sum | is_mean
    return matches if matches.sum() > np.isfinite(row).sum() / 2 else None


def _rounding(row: np.ndarray) -> np.ndarray:
    decimals = np.array([len(np.format_float_positional(value).partition(".")[2]) for value in row])
    return 0.501 * 10.0**-decimals + 1e-9 * np.abs(row)


def _sums(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0)


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.nanstd(rows[:: len(rows) // _ROWS_FOR_SPREAD + 1], axis=0)


def _coincidence(row: np.ndarray, body: np.ndarray) -> float | None:
    """If most of the row is sums or means of `body`, the chance that an ordinary row would be so near them."""
    matches = _matches(row, *_sums(body), _spread(body))
    if matches is None:
        return None
    row = row[matches]
    body = body[:, matches]
    rounding = _rounding(row)
    is_near = np.abs(body - row) <= rounding
    if is_near.all(axis=1).any() or not np.ptp(row):
        return 1.0
    is_inside = (np.nanmin(body, axis=0) <= row) & (row <= np.nanmax(body, axis=0))
    expected = np.where(is_inside, rounding / _spread(body), 0) + _SUM_ERROR
    # Where only some cells match, they were picked from many, and prove less.
    return float(np.prod(np.clip(np.fmax(is_near.mean(axis=0), expected), 0, 1))) * 10.0 ** (~matches).sum()
