"""Text that gives the distances of pairs and is no table: lower triangles, and networkx's lists of edges."""

import re

import numpy as np
import pandas as pd

from uncrumple._io.dataset import Dataset
from uncrumple._io.numerals import is_text, value_of
from uncrumple._io.tables import fields
from uncrumple._io.tables.sample import DELIMITERS

_BRACES = re.compile(r"(.*?)([ \t,;])\{(.*)\}\s*")
_NUMERIC_ATTRIBUTE = re.compile(r"'([^']+)': (?:np\.\w+\()?([-+\d.e]+)")
_LINES_JUDGED = 6


def without_braces(lines: list[str]) -> list[str]:
    """Lines such as ``a b {'weight': 2}`` as a table, with a column for each attribute that is a number."""
    if not (first := _BRACES.fullmatch(next((line for line in lines if line[:1] not in "#"), ""))):
        return lines
    matches = [_BRACES.fullmatch(line) for line in lines]
    attributes = [dict(_NUMERIC_ATTRIBUTE.findall(match[3])) if match else {} for match in matches]
    keys = list(dict.fromkeys(key for own in attributes for key in own))
    rows = (
        first[2].join([match[1], *(own.get(key, "NA") for key in keys)]) if match else line
        for line, match, own in zip(lines, matches, attributes, strict=True)
    )
    return [fields.joined(["source", "target", *keys], first[2]), *rows]


def unwrapped(lines: list[str]) -> list[str]:
    """PHYLIP gives the number of rows, and indents what is left of a long one."""
    is_wrapped = lines[0].strip().isdigit() and not "".join(lines[1:2]).startswith(" ")
    return "\n".join(lines).replace("\n ", " ").split("\n") if is_wrapped else lines


def read_triangle(lines: list[str], sep: str | None) -> Dataset | None:
    """The whole matrix, if each line has one field more than the last. Names and the diagonal may be absent."""
    sep = sep or next((mark for mark in DELIMITERS if mark in "".join(lines[-_LINES_JUDGED:])), fields.SPACES)
    filled = [bare for line in lines if (bare := line.rstrip(sep + " "))]
    if len(filled) < 3 or (np.diff(fields.counts(filled[-_LINES_JUDGED:], sep))[-3:] != 1).any():
        return None
    start = np.flatnonzero(np.diff(fields.counts(filled, sep), prepend=np.inf) != 1)[-1]
    rows, above = (fields.split(line, sep) for line in filled[start:]), fields.split(filled[max(start - 1, 0)], sep)
    has_diagonal = not any(
        value_of(line.rsplit(None if sep == fields.SPACES else sep, 1)[-1]) for line in filled[start + 1 :]
    )
    is_counted = above == [str(len(filled) - max(start, 1))] and bool(start or has_diagonal)
    has_names = is_counted or not above[0] or is_text(fields.split(filled[-1], sep)[0])
    names, values = zip(*((row[0], _numbers(row[has_names:], at)) for at, row in enumerate(rows)), strict=True)
    if len(values[0]) > 1:
        raise ValueError(
            f"In a triangle, the line that begins {filled[start][:30]!r} needs one value more than the last."
        )
    if has_diagonal and not len(values[0]):  # That was the count, or a title.
        names, values = names[1:], values[1:]
    elif len(values[0]) and not has_diagonal:  # The first point has no line of its own.
        names, values = (next(filter(None, above)), *names), (np.empty(0), *values)
    matrix = np.zeros((len(values),) * 2)
    for at, own in enumerate(values):
        matrix[at, : len(own)] = matrix[: len(own), at] = own
    carried = pd.DataFrame({"name": names} if has_names else {})
    return Dataset(points=matrix, carried=carried, notes=["Read a lower triangle."])


def _numbers(cells: list[str], row: int) -> np.ndarray:
    try:
        return np.array([cell.replace(",", ".") for cell in cells], float)
    except ValueError as error:
        raise ValueError(f"Data row {row + 1:,} of the triangle holds what is no number ({error}).") from error
