"""Lines into records, and records into fields. A quote quotes only where it is properly closed."""

import csv
import re
from contextlib import suppress
from itertools import repeat

import numpy as np

from uncrumple._io.numerals import looks_numeric

SPACES = " "  # As a separator: any run of spaces and tabs.
_QUOTED = re.compile(r'"([^"]*(?:""[^"]*)*)"')
_LONGEST_CELL_LINES = 1000


def split(record: str, sep: str, most: int | None = None) -> list[str]:
    """The first `most` fields of a record that `records` gave, unquoted and trimmed."""
    quoted = (match[1].replace('""', '"') for match in _QUOTED.finditer(record))
    cells = _QUOTED.sub("\0", record).split(None if sep == SPACES else sep, most or -1)[:most]
    return [(next(quoted) if cell == "\0" else cell).strip() for cell in cells]


def joined(cells: list[str], sep: str) -> str:
    needs_quotes = re.compile(r'["\s]|^$' if sep == SPACES else f'["\n{re.escape(sep)}]').search
    return sep.join('"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells)


def counts(records: list[str], sep: str) -> np.ndarray:
    """The number of fields in each record."""
    bare = ["_".join(record.split('"')[::2]) if '"' in record else record for record in records]
    found = map(len, map(str.split, bare)) if sep == SPACES else map(str.count, bare, repeat(sep))
    return np.fromiter(found, int, len(bare)) + (sep != SPACES)


def records(lines: list[str], sep: str) -> list[str]:
    """The lines with regular quoting. A record of several lines stands at its first, and the others are empty."""
    result = list(lines)
    inside = "[^ \t]" if sep == SPACES else f"[^{re.escape(sep)}]"
    is_regular = re.compile(f'[^"]*+(?:(?<!{inside})(?:"[^"]*+")++(?!{inside})[^"]*+)*+').fullmatch
    for at in [at for at, line in enumerate(lines) if '"' in line and not is_regular(line)]:
        if result[at]:  # or it is inside an earlier record
            cells, span = _first_record(lines[at : at + _LONGEST_CELL_LINES], sep)
            result[at : at + span] = [joined(cells, sep)] + [""] * (span - 1)
    return result


def _first_record(lines: list[str], sep: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes."""
    literal = lines[0].split(None if sep == SPACES else sep)
    tidy = (re.sub(r"\s+", " ", line.strip()) if sep == SPACES else line for line in lines)
    tidy = (re.sub(f'" +(?={re.escape(sep)}|$)', '"', line) + "\n" for line in tidy)
    reader = csv.reader(tidy, delimiter=sep, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        cells = next(reader)
        # Two stray quotes, such as ditto marks, look like one long cell. But its lines are whole rows with numbers.
        swallowed = (part for cell in cells if "\n" in cell for part in cell.replace("\n", sep).split(sep))
        if not (len(literal) >= len(cells) > 1 and any(map(looks_numeric, swallowed))):
            return cells, reader.line_num
    return literal, 1
