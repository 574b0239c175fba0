"""What a table's names say about its columns of numbers: which are measurements, and which only keep the books."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from uncrumple._data.headings import IDENTIFIER, NEVER_MEASURED, is_identifier, plain_words
from uncrumple._data.tables import MOST_NUMBERS, are_dummies
from uncrumple._io.numerals import are_codes, is_boolean, to_numbers

# These match a name as `plain_words` spells it.
_CLOCK = re.compile(r"time( .*)?")
_CORNER = re.compile(r"(.* )?(name|country|region|state|compound|drug|dose|treatment|species|year|time|wavelength)")
_ANNOTATION = re.compile(
    r"(gene |transcript |effective |eff |tx |chrom )?(chr|chrom|chromosome|start|end|stop|strand|length|width|size)"
    r"( bp| position)?|pos|position|gc( content)?|m z|mz|rt|retention time|"
    r"wave ?(length|number).*"
)
# Light scatter, the clock, and what a cytometer records about each pulse.
_NO_MARKER = re.compile(
    r"(.*[ _])?(v?fsc|v?ssc|bsc)(\b|\d|_).*|v?[fs]s(\b|_).*|.*[-. _](w|width)|(hdr-)?t|time(\W.*)?|"
    r"(event|cell)s?[ _.]?(length|#|count|number)?|center|offset|width|residual"
)
# A mass cytometer's channels that tell cells from debris and from each other, or that calibrate it.
_ISOTOPE = re.compile(r"(?<![a-zA-Z\d])\d{2,3}[A-Z][a-z]?(?![a-zA-Z\d])|[A-Z][a-zA-Z]{0,3}\d{2,3}\)?D[id]\b")
_NO_ANTIBODY = re.compile(
    r"(.* )?\d*(dna|bc|mcb|barcodes?|eq|beads?|bckg|background|viab\w*|live|dead|livedead|cisplatin|intercalator|"
    r"empty|blank|dist)\d*( .*)?"
)
_SERVICE_METAL = re.compile("Ir|Pd|Ce|Rh|Pt|Xe|Ba|Pb|Cs|BCKG")
_PEDIGREE = ["fid", "iid", "pat", "mat", "sex", "phenotype"]  # PLINK's first columns.
COMPENSATED = re.compile(r"(?:fj)?comp[-.](.+)", re.IGNORECASE)  # FlowJo's name for a channel without spillover.
_NUMBERED = re.compile(r"(.*\D)(\d+)\]?")
_COMPONENT = re.compile(r"(x )?(pca?|ica?|dc|lsi|harmony|scvi|latent|component|embedding)")
_MAP_AXIS = re.compile(r"(x )?(umap|t ?sne|uncrumple)")
_SUSPECT = re.compile("|".join(rule.pattern for rule in (IDENTIFIER, NEVER_MEASURED, _CLOCK)))
_ROWS_JUDGED = 100
_FEWEST_COUNTED = 5  # Fewer numbers may rise by one by chance.
_FEWEST_WORDS = 20
_SMALL_FAMILY, _LARGE_FAMILY = 3, 10  # Between them, s1 to s6 may be six measurements among others.
_MOST = 0.9  # A clock steps back where a run is restarted, and a vocabulary has some numerals.
_SWAMPING = 100  # Times the range of any other column.
_LARGEST_EXACT = 2**53


def bookkeeping_columns(frame: pd.DataFrame, names: dict[int, str]) -> set[int]:
    """Among the numeric columns that `names` lists by position: row numbers, identifiers, classes and clocks."""
    head = _head(frame, list(names))
    first = head[:_FEWEST_COUNTED]
    # Most columns of a wide table are cleared by their names and first rows, without a look at the rest.
    with np.errstate(invalid="ignore"):
        is_plain = (np.diff(first, axis=0) != 1).any(axis=0) & (np.abs(first) <= _LARGEST_EXACT).all(axis=0)
    words = {at: plain_words(name) for at, name in names.items()}
    if _is_vocabulary(list(names.values()), head):  # Then `case` and `date` are words, unless they stand at an edge.
        is_sorted = sorted(names.values()) == list(names.values())
        inner = [at for at in names if is_sorted or not _SUSPECT.fullmatch(words[at])] or [-1]
        words = {at: "" if inner[0] <= at <= inner[-1] else word for at, word in words.items()}
    suspects = (at for at, plain in zip(names, is_plain, strict=True) if not plain or _SUSPECT.fullmatch(words[at]))
    found = {at for at in suspects if _is_bookkeeping(words[at], frame.iloc[:, at])}
    if "pat" in words.values() and "mat" in words.values():
        found |= {at for at in names if words[at] in _PEDIGREE}
    return found | {list(names)[at] for at in _swamping_numbers(head)}


def dummies(frame: pd.DataFrame, n_numeric: int) -> list[int]:
    """The Boolean columns, if they are features. Else none."""
    found = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind in "bO" and is_boolean(frame.iloc[:, at])]
    return found if are_dummies([to_numbers(frame.iloc[:, at]) == 1 for at in found], n_numeric) else []


def family_columns(frame: pd.DataFrame, names: Sequence[str], measured: list[int]) -> list[int]:
    """Of the `measured` columns, a series such as PC_1 to PC_10, where the others only describe the rows."""
    numbered = defaultdict(list)
    for at, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            numbered[match[1]].append((int(match[2]), at))
    families = {}
    for stem, members in numbered.items():
        numbers, positions = zip(*sorted(members), strict=True)
        if len(numbers) >= _SMALL_FAMILY and set(np.diff(numbers)) == {1}:
            is_one_hot = np.count_nonzero(_head(frame, list(positions)), axis=1).max() <= 1
            families[stem] = () if is_one_hot else positions
    components = {at for stem in families if _COMPONENT.fullmatch(plain_words(stem)) for at in families[stem]}
    large = [at for positions in families.values() if len(positions) >= _LARGE_FAMILY for at in positions]
    if len(components.intersection(measured)) * _LARGE_FAMILY > len(measured):  # Among genes, they are covariates.
        return [at for at in measured if at in components]
    if len(set(large).intersection(measured)) > len(measured) / 2:
        # pandas and R number the repeats of a name, but not the first.
        return [at for at in measured if names[at].rstrip("0123456789]") in families or names[at] + "." in families]
    return measured


def instrument_channels(names: Sequence[str]) -> frozenset[int]:
    """A cytometer's channels that are no markers, or repeat one: a height beside its area, raw beside compensated."""
    channels = [name.partition("::")[0].strip().lower() for name in names]
    repeats = {match[1] for match in map(COMPENSATED.fullmatch, channels) if match}
    repeats |= {name[:-1] + "h" for name in {*channels, *repeats} if re.search(r"[-. _]a$", name)}
    found = {at for at, name in enumerate(channels) if name in repeats or _NO_MARKER.fullmatch(name)}
    if any(map(_ISOTOPE.search, names)) or any(name.endswith("length") for name in channels):
        targets = [plain_words(_ISOTOPE.sub("", name)) for name in names]
        are_named = any(target and _ISOTOPE.search(name) for name, target in zip(names, targets, strict=True))
        for at, target in enumerate(targets):
            if _NO_ANTIBODY.fullmatch(target) if target else are_named or _SERVICE_METAL.search(names[at]):
                found.add(at)
    return frozenset(found)


def is_coordinate(name: str) -> bool:
    """Whether the column is a component or an axis of a map, such as PC_1 or UMAP2, and so tells a person nothing."""
    match = _NUMBERED.fullmatch(name)
    return match is not None and any(rule.fullmatch(plain_words(match[1])) for rule in (_COMPONENT, _MAP_AXIS))


def names_things(name: str) -> bool:
    """Whether this is a usual heading for a column of row names."""
    return not re.search(r"\d", name) and bool(is_identifier(name) or _CORNER.fullmatch(plain_words(name)))


def is_annotation(name: str) -> bool:
    """Whether, in a table with a row for each gene, peak or wavelength, the column describes those and is no sample."""
    return _ANNOTATION.fullmatch(plain_words(name)) is not None


def _head(frame: pd.DataFrame, positions: list[int]) -> np.ndarray:
    """The first rows, with NaN for the columns that are still text."""
    head = frame.iloc[:_ROWS_JUDGED, positions]
    values = np.full(head.shape, np.nan)
    is_parsed = [dtype.kind != "O" for dtype in head.dtypes]
    values[:, is_parsed] = head.iloc[:, is_parsed].to_numpy(np.float64, na_value=np.nan)
    return values


def _swamping_numbers(head: np.ndarray) -> range:
    """In a wide table, leading columns of distinct whole numbers that would drown all the others are identifiers."""
    if head.shape[1] <= MOST_NUMBERS:
        return range(0)
    are_distinct = [all(map(float.is_integer, own)) and len(set(own)) == len(head) for own in head.T[:_FEWEST_COUNTED]]
    count, reach = int(np.argmin(are_distinct)), np.fmax.reduce(head) - np.fmin.reduce(head)
    return range(count if count and reach[:count].min() > _SWAMPING * np.fmax.reduce(reach[count:]) else 0)


def _is_vocabulary(names: list[str], head: np.ndarray) -> bool:
    if sum(name.isalpha() and name.islower() for name in names) < max(_MOST * len(names), _FEWEST_WORDS):
        return False
    return not (head < 0).any() and bool((head == head.round()).mean() > 1 / 2)  # Weighted counts are mostly 0.


def _is_bookkeeping(name: str, column: pd.Series) -> bool:
    if NEVER_MEASURED.fullmatch(name) or (column.dtype.kind == "O" and are_codes(column.dropna().astype(str))):
        return True
    if column.dtype.kind in "iu" and column.max() > _LARGEST_EXACT:
        return True
    with suppress(ValueError), np.errstate(invalid="ignore"):
        values = to_numbers(column).astype(np.float64)
        if _CLOCK.fullmatch(name) and np.sum(np.diff(values) > 0) >= _MOST * (len(values) - 1):
            return True
        if IDENTIFIER.fullmatch(name):
            return bool((values == np.round(values))[~np.isnan(values)].all())
        return len(values) >= _FEWEST_COUNTED and values[0].is_integer() and bool((np.diff(values) == 1).all())
    return IDENTIFIER.fullmatch(name) is not None  # Such as 7, 8, 8b.
