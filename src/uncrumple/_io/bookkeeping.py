"""Columns of numbers that measure nothing: row numbers, identifiers, classes, dates and clocks."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from uncrumple._io.numerals import are_codes, to_numbers

# What a row is, or belongs to. In the singular: `trials` and `samples` are counts.
_THING = (
    "subject|subj|participant|patient|respondent|person|individual|donor|animal|mouse|rat|student|customer|user|"
    "sample|specimen|case|record|item|entry|observation|obs|row|serial|run|trial|session|visit|block|frame|step|"
    "replicate|rep|batch|lot|plate|well|site|station|experiment|label|class|cluster|group|category|target|"
    "zip|postal|postcode|fips|barcode|entrez|gene"
)
_NUMBERING = "id|no|nr|num|number|code|index|idx|names?|#"
# These match a name in small letters, with single spaces between its words.
_IDENTIFIER = re.compile(
    rf"(({_THING}) ?({_NUMBERING})?|.* ({_THING}) ?({_NUMBERING})|.* id|id .*|"
    r"id|no|nr|#|index|idx|level \d|unnamed \d+)"
)
_ROW_NAMES = re.compile(r"unnamed 0( \d+)?")
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)")
_CLOCK = re.compile(r"time( .*)?")
_CORNER = re.compile(r"(.* )?(name|country|region|state|compound|drug|dose|treatment|species|year|time|wavelength)")
_ANNOTATION = re.compile(
    r"(gene |transcript |effective |eff |tx |chrom )?(chr|chrom|chromosome|start|end|stop|strand|length|width|size)"
    r"( bp| position)?|pos|position|gc( content)?|m z|mz|rt|retention time"
)
_WORD_BREAK = re.compile(r"(?:[^\w#]|_)+|(?<=[a-z])(?=I[dD]$|[A-Z][a-z])")
_SUSPECT = re.compile("|".join(rule.pattern for rule in (_IDENTIFIER, _ROW_NAMES, _DATE, _CLOCK)))
_FEWEST_COUNTED = 5  # Fewer numbers may rise by one by chance.
_RISING_SHARE = 0.9  # A clock steps back where a run is restarted.
_LARGEST_EXACT = 2**53


def bookkeeping_columns(frame: pd.DataFrame, names: dict[int, str]) -> set[int]:
    """Among the numeric columns that `names` lists by position, those that are not measurements."""
    kinds = [dtype.kind for dtype in frame.dtypes]
    parsed = [at for at in names if kinds[at] != "O"]
    head = frame.iloc[:_FEWEST_COUNTED, parsed].to_numpy(np.float64, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        stands_out = (np.diff(head, axis=0) == 1).all(axis=0) | (np.abs(head) > _LARGEST_EXACT).any(axis=0)
    # Most columns of a wide table are cleared by their names and first rows, without a look at the rest.
    suspects = set(names) - set(np.array(parsed, int)[~stands_out].tolist())
    words = {at: _words(name) for at, name in names.items()}
    suspects |= {at for at, name in words.items() if _SUSPECT.fullmatch(name)}
    return {at for at in suspects if _is_bookkeeping(words[at], frame.iloc[:, at])}


def names_things(name: str) -> bool:
    """Whether this is a usual heading for a column of row names."""
    words = _words(name)
    return not re.search(r"\d", name) and bool(_IDENTIFIER.fullmatch(words) or _CORNER.fullmatch(words))


def is_annotation(name: str) -> bool:
    """Whether, in a table with a row for each gene or peak, the column describes those and is no sample."""
    return _ANNOTATION.fullmatch(_words(name)) is not None


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip().lower()


def _is_bookkeeping(name: str, column: pd.Series) -> bool:
    if _DATE.fullmatch(name) or _ROW_NAMES.fullmatch(name):
        return True
    if column.dtype.kind == "O" and are_codes(column.dropna().astype(str)):
        return True
    if column.dtype.kind in "iu" and column.max() > _LARGEST_EXACT:
        return True
    with suppress(ValueError), np.errstate(invalid="ignore"):
        values = to_numbers(column).astype(np.float64)
        if _CLOCK.fullmatch(name) and np.sum(np.diff(values) > 0) >= _RISING_SHARE * (len(values) - 1):
            return True
        if _IDENTIFIER.fullmatch(name):
            return bool((values == np.round(values))[~np.isnan(values)].all())
        return len(values) >= _FEWEST_COUNTED and values[0].is_integer() and bool((np.diff(values) == 1).all())
    return _IDENTIFIER.fullmatch(name) is not None  # Such as 7, 8, 8b.
