"""Lines into records, and records into fields. A quote quotes only where it is properly closed."""

import re
from functools import cache

from uncrumple._io.numerals import looks_numeric

SPACES = " "  # As a separator: any run of spaces and tabs.
_QUOTED = r'"([^"]*(?:""[^"]*)*)"'
_ANY_QUOTED = re.compile(_QUOTED)
_LONGEST_CELL_LINES = 1000


def split(record: str, sep: str, most: int | None = None) -> list[str]:
    """The first `most` fields, unquoted and trimmed."""
    if '"' not in record:
        cells = record.split(None if sep == SPACES else sep, most or -1)[:most]
        return list(map(str.strip, cells))
    # Most often only a label is quoted, and the numbers after it can be split at once.
    head, found, rest = record.rpartition('"' + sep)
    if found and '"' not in rest and sep != SPACES and (fields := _fields(head + '"', sep, most))[-1][1]:
        return [*(cell.strip() for cell, _ in fields), *split(rest, sep, most)][:most]
    return [cell.strip() for cell, _ in _fields(record, sep, most)]


def joined(cells: list[str], sep: str) -> str:
    needs_quotes = re.compile(f'["\n{_class(sep)}]' + ("|^$" if sep == SPACES else "")).search
    return sep.join('"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells)


def count(record: str, sep: str) -> int:
    """The number of fields in a record that `records` gave."""
    if '"' in record:
        record = _ANY_QUOTED.sub("_", record)
    return len(record.split()) if sep == SPACES else record.count(sep) + 1


def records(lines: list[str], sep: str) -> list[str]:
    """The lines with regular quoting. A record of several lines stands at its first, and the others are empty."""
    result = list(lines)
    misplaced = re.compile(f"\0(?:(?<=[^{_class(sep)}]\0)|[^{_class(sep)}])")
    for at in [at for at, line in enumerate(lines) if '"' in line]:
        skeleton = _ANY_QUOTED.sub("\0", result[at])
        if '"' in skeleton or misplaced.search(skeleton):
            span = _span(lines, at, sep)
            cells = [cell for cell, _ in _fields("\n".join(lines[at : at + span]), sep)]
            result[at : at + span] = [joined(cells, sep)] + [""] * (span - 1)
    return result


def _span(lines: list[str], start: int, sep: str) -> int:
    """How many lines the record at `start` takes."""
    opening = _fields(lines[start], sep)
    if not any(cell.startswith('"') and not is_quoted for cell, is_quoted in opening):
        return 1
    inner_quotes = 0
    for end in range(start + 1, min(start + _LONGEST_CELL_LINES, len(lines))):
        inner_quotes += lines[end].count('"')
        if inner_quotes % 2:
            break
    else:
        return 1
    fields = _fields("\n".join(lines[start : end + 1]), sep)
    long_cells = [(cell, is_quoted) for cell, is_quoted in fields if "\n" in cell]
    if not long_cells or not all(is_quoted for _, is_quoted in long_cells):
        return 1
    # Two stray quotes, such as ditto marks, look like one long cell. But its lines are whole rows with numbers.
    swallowed = (part for cell, _ in long_cells for part in re.split(f"[\n{_class(sep)}]", cell))
    are_rows = min(len(opening), len(_fields(lines[end], sep))) >= len(fields) > 1
    return 1 if are_rows and any(map(looks_numeric, swallowed)) else end - start + 1


def _fields(record: str, sep: str, most: int | None = None) -> list[tuple[str, bool]]:
    """Each field's text, and whether it was quoted."""
    fields = []
    for match in _field(sep).finditer(record.strip() if sep == SPACES else record):
        quoted, plain, ending = match.groups()
        fields.append((plain, False) if quoted is None else (quoted.replace('""', '"'), True))
        if not ending or len(fields) == most:
            break
    return fields


@cache
def _field(sep: str) -> re.Pattern[str]:
    ending = r"[ \t]+" if sep == SPACES else re.escape(sep)
    return re.compile(rf" *(?:{_QUOTED} *|([^{_class(sep)}]*))({ending}|\Z)")


def _class(sep: str) -> str:
    return " \t" if sep == SPACES else re.escape(sep)
