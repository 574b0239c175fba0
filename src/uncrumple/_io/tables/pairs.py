"""Text that gives the distances of pairs and is no table: lower triangles, and networkx's lists of edges."""

import re
from itertools import chain, islice

import numpy as np
import pandas as pd

from uncrumple._io.dataset import Dataset
from uncrumple._io.numerals import is_text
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
    filled = [line for line in lines if line.strip()]
    sep = sep or next((mark for mark in DELIMITERS if mark in "".join(filled[-1:])), fields.SPACES)
    rows = (fields.split(line.rstrip(sep + " "), sep) for line in filled)
    first, *rest = head = list(islice(rows, _LINES_JUDGED)) or [[]]
    if len(rest) < 2 or (np.diff([len(row) for row in rest]) != 1).any():
        return None
    has_heading = len(first) >= len(rest[0]) or first == [str(len(filled) - 1)]
    has_names = has_heading or is_text(rest[0][0])
    names, values = list[str](), list[np.ndarray]()
    for row in chain(head[has_heading:], rows):
        if values and len(row) - has_names != len(values[-1]) + 1:
            raise ValueError(f"Row {len(values) + 1:,} of the triangle should have one value more than the row above.")
        names.append(row[0])
        values.append(np.array([cell.replace(",", ".") for cell in row[has_names:]], float))
    if len(values[0]) and values[0][0] and values[-1][-1]:  # With no diagonal, the first point has no line.
        names, values = [next(filter(None, first)) if has_heading else "", *names], [np.empty(0), *values]
    matrix = np.zeros((len(values),) * 2)
    for at, own in enumerate(values):
        matrix[at, : len(own)] = matrix[: len(own), at] = own
    carried = pd.DataFrame({"name": names} if has_names else {})
    return Dataset(points=matrix, carried=carried, notes=["Read a lower triangle."])
