"""What the rows of a text table look like, judged on its first lines. Every other line is compared with them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from uncrumple._data.values import MISSING
from uncrumple._io.numerals import is_text, looks_numeric
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES

DELIMITERS = "\t;|,"
COMMENT_MARK = r"#+!?|//|%+|```\w*"
_COLUMNS_JUDGED = 200  # Enough to find the header of a table with a column for every gene.
_SAMPLE_CHARACTERS = 200_000
_SHORT_LINE = 500  # A shorter line counts as this long, so that at most 400 are judged.
_FEWEST_LINES = 40
_MOST_LINES = 40_000  # Comments and blank lines included.
_RISING_SHARE = 0.8  # An index counts up, but for where it starts again.
_REGULAR_SHARE = 0.9
_MARKED = re.compile(rf"\s*({COMMENT_MARK})")


class Row(NamedTuple):
    line: int  # Where the row starts, from 0.
    cells: list[str]  # The first `_COLUMNS_JUDGED`.
    width: int

    @classmethod
    def of(cls, line: int, record: str, sep: str, na_values: Collection[str] = ()) -> "Row":
        cells = fields.split(record, sep, _COLUMNS_JUDGED)
        return cls(line, ["NA" if cell in na_values else cell for cell in cells], int(fields.counts([record], sep)[0]))

    @property
    def is_marked(self) -> bool:
        """Whether it begins like a comment."""
        return self.cells[0] not in MISSING and _MARKED.match(self.cells[0]) is not None

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))


def sample_length(lines: list[str]) -> int:
    """How many of the first lines to judge."""
    is_comment = re.compile(r"$|# |##|#!|% ").match
    sizes = accumulate(0 if is_comment(line) else max(len(line), _SHORT_LINE) for line in lines[:_MOST_LINES])
    return max(len(list(takewhile(lambda size: size <= _SAMPLE_CHARACTERS, sizes))), _FEWEST_LINES)


def rows_of(records: list[str], sep: str, na_values: Collection[str] = ()) -> list[Row]:
    rows = (Row.of(line, record, sep, na_values) for line, record in enumerate(records) if record)
    return [row for row in rows if any(row.cells)]


def later_rows(rows: list[Row], sep: str) -> list[Row]:
    """The later half of the rows that could be data. Titles and headers are in the earlier half."""

    def could_be_data(row: Row) -> bool:
        if not row.is_marked:
            return any(map(re.compile(r"\d").search, row.cells))
        numbers = map(looks_numeric, row.cells[1:])
        return row.width > 1 and (sum(numbers) > len(row.cells) / 2 if sep == SPACES else any(numbers))

    likely = list(filter(could_be_data, rows)) or [row for row in rows if not row.is_marked]
    return likely[len(likely) // 2 :]


def of_usual_width(rows: list[Row]) -> list[Row]:
    usual = Counter(row.width for row in rows).most_common(1)
    return [row for row in rows if row.width == usual[0][0]]


def separator(lines: list[str], na_values: Collection[str]) -> str:
    """The separator that gives rows of one width and leaves the largest share of cells as numbers."""
    fits = {sep: _fit(lines, sep, na_values) for sep in DELIMITERS}
    best = max(fits, key=lambda sep: (fits[sep][1] > 0, *fits[sep][:2]))
    (is_regular, share, is_glued), spaced = fits[best], _fit(lines, SPACES, na_values)
    # Spaces also occur inside text, so they win only where they explain everything or the delimiter clearly fails.
    is_better = spaced[:2] > (is_regular, share) and (spaced[1] == 1 or is_glued or not is_regular)
    is_spaced = (is_better or share <= 0) if spaced[1] > 0 else spaced[0] and share < 0  # Edges have only names.
    return SPACES if is_spaced else best if share >= 0 else ","


def _fit(lines: list[str], sep: str, na_values: Collection[str]) -> tuple[bool, float, bool]:
    """Whether nearly all rows have one width, the share of numbers, and whether most have spaces between digits."""
    is_used = any(sep in line or (sep == SPACES and "\t" in line) for line in lines)
    later = later_rows(rows_of(fields.records(lines, sep), sep, na_values), sep) if is_used else []
    usual = of_usual_width(later)
    if not usual or usual[0].width < 2:
        return False, -1, False
    cells = [cell for row in usual for cell in row.cells if cell not in MISSING]
    others = [cell for cell in cells if not looks_numeric(cell)]
    is_glued = sum(bool(re.search(r"\d +[-+]?\d", cell)) for cell in others) >= len(usual)
    return len(usual) >= _REGULAR_SHARE * len(later), (len(cells) - len(others)) / max(len(cells), 1), is_glued


@dataclass
class Typical:
    """Rows that are surely data."""

    rows: list[Row]
    sep: str

    def __post_init__(self) -> None:
        self.width = self.rows[0].width
        self.columns = [list(cells) for cells in zip(*(row.cells for row in self.rows), strict=True)]
        self.numeric = [at for at, cells in enumerate(self.columns) if _mostly_numbers(cells)]
        self.textual = [at for at, cells in enumerate(self.columns) if at not in self.numeric and any(cells)]

    @cached_property
    def words(self) -> set[str]:
        """Text among the numbers, such as `ND`."""
        cells = {cell for at in self.numeric for cell in self.columns[at]}
        return {cell for cell in cells if is_text(cell) and " " not in cell and not cell.endswith(":")}

    @cached_property
    def has_row_names(self) -> bool:
        """Whether the first column is text or an index."""
        cells = self.columns[0]
        if not all(map(str.isdecimal, cells)):
            return self.textual[:1] == [0]
        return sum(int(later) > int(cell) for cell, later in pairwise(cells)) >= _RISING_SHARE * (len(cells) - 1)

    @cached_property
    def _label_shapes(self) -> set[str]:
        return {shape(self.label(row)) for row in self.rows if any(map(looks_numeric, self.values(row)))}

    def values(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns."""
        return [row.cells[at] for at in self.numeric if at < len(row.cells)]

    def words_in(self, row: Row) -> list[str]:
        return list(filter(is_text, self.values(row)))

    def n_numbers(self, row: Row) -> int:
        return sum(map(looks_numeric, self.values(row)))

    def is_numbers(self, row: Row) -> bool:
        return self.n_numbers(row) >= max(len(self.words_in(row)), 1)

    def has_values(self, row: Row) -> bool:
        """Whether it has numbers, or signs for missing ones."""
        return any(cell and not is_text(cell) for cell in self.values(row))

    def label(self, row: Row) -> str:
        """The row's cell in the first column of text."""
        return row.cells[self.textual[0]] if self.textual and self.textual[0] < len(row.cells) else ""

    def has_usual_label(self, row: Row) -> bool:
        return bool(self.label(row)) and shape(self.label(row)) in self._label_shapes

    def is_comment(self, row: Row) -> bool:
        """A comment mark makes a comment only of a line that is no row: `# 5,1.5,2` has the label `# 5`."""
        if not row.is_marked:
            return False
        fits = row.width == self.width if self.sep == SPACES else self.width / 2 < row.width <= self.width
        if self.numeric[:1] == [0]:  # Then it is a row that was commented out, unless that column numbers the rows.
            fits &= all(map(str.isdigit, self.columns[0])) and re.fullmatch(r"# ?\d+", row.cells[0]) is not None
        rest = row._replace(cells=["", *row.cells[1:]])
        return not (fits and self.has_values(rest) and self.n_numbers(rest) >= len(self.words_in(rest)))


def shape(cell: str) -> str:
    """`a9` for `s1` and `well12` alike."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell))


def _mostly_numbers(cells: list[str]) -> bool:
    counts = Counter(cells)
    return sum(count * (1 if looks_numeric(cell) else -1) for cell, count in counts.items() if cell not in MISSING) > 0
