"""CSV, TSV and whitespace tables: `layout` decides what each line is, then pandas parses the data."""

import gzip
import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from uncrumple._arrays.limits import MAX_COLUMNS, check_size
from uncrumple._io.content import format_of, read_bytes
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.names import listing
from uncrumple._io.numerals import MISSING, TWO_READINGS, UNIT, readings_by_flag
from uncrumple._io.roles import Table, from_table
from uncrumple._io.spreadsheet_text import as_inert_text
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.layout import Layout, decide_layout
from uncrumple._io.tables.sample import COLUMNS_JUDGED
from uncrumple._io.tables.separator import DELIMITERS

# With every encoding to choose from, short Western files come out garbled.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030", "cp932"]
# From 3.1, pandas reads floats exactly by default and deprecates the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
_SCAN_FORMATS = (".xyz", ".xyzn", ".xyzrgb", ".pts")
_WIDEST_SCAN = 16  # Position, colour, normal and a few scalars. A wider `.asc` file is a raster or a table.
_LINES_MEASURED = 20
_GRID_CELLS = 10_000_000  # Each takes about 80 bytes.


def read_text(path: Path, request: Request) -> Dataset:
    content = read_bytes(path, request.key)
    _check_width(content)
    encoding = (
        request.encoding
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise ValueError("It is not a text table, and its suffix names no other format that Uncrumple reads.")
    scan = format_of(path) in _SCAN_FORMATS
    text = TextTable.parse(_lines(content.decode(encoding)), request, scan=scan or format_of(path) == ".asc")
    table = text.table(request)
    if not (request.encoding or encoding.lower().startswith(("ascii", "utf"))):
        table.notes.append(f"The encoding seems to be {encoding}. If text comes out garbled, name it with --encoding.")
    if not (request.decimal or text.layout.decimal or scan):
        text.check_dots(table.frame)
    table.write = lambda target, columns: text.write(target, columns, encoding)
    return from_table(table, request, scan=scan or _is_scan(text, format_of(path)))


@dataclass
class TextTable:
    layout: Layout
    above: list[str]  # The lines round the data, as written.
    below: list[str]

    @classmethod
    def parse(cls, lines: list[str], request: Request, *, scan: bool = False) -> "TextTable":
        layout = decide_layout(lines, request, scan=scan)
        end = layout.lines[-1] + layout.records[-1].count("\n") + 1
        return cls(layout, lines[: layout.lines[0]], lines[end:])

    def table(self, request: Request) -> Table:
        layout = self.layout
        frame = self._values([*MISSING, *request.na_values])
        for position in layout.verbatim:
            frame[position] = frame[position].mask(frame[position] == "")
        notes = []
        if layout.skipped:
            skipped = listing(line + 1 for line in layout.skipped)
            notes.append(f"Skipped as titles, comments, units, empty rows or footnotes: line {skipped}.")
        if layout.decimal == "," and not request.decimal:
            notes.append("The decimal mark is a comma.")
        return Table(frame, layout.names, decimal=layout.decimal, notes=notes, as_written=self._as_written)

    def check_dots(self, frame: pd.DataFrame) -> None:
        """Refuse numbers such as 1.234, where nothing shows that the dot is decimal and something speaks against it."""
        numbers = frame.select_dtypes("float")
        remainders = np.abs(np.modf(numbers.to_numpy(float))[0])
        is_dotted = (remainders > 0).any(axis=0)
        is_continental = self.layout.sep == ";"  # Where the comma is the decimal mark.
        if not is_dotted.any() or not (is_continental or (remainders[:, is_dotted] == 0).any()):
            return
        cells = {cell.strip() for cell in self._text(list(numbers.columns[is_dotted])).to_numpy().ravel()} - MISSING
        dotted = {cell for cell in cells if "." in cell}
        if dotted and all(map(TWO_READINGS.fullmatch, dotted)) and (is_continental or dotted != cells):
            raise ValueError(f"The dot in {min(dotted)!r} may group thousands: {readings_by_flag(min(dotted))}.")

    def write(self, path: Path, columns: dict[int, np.ndarray], encoding: str) -> None:
        """Write the table as it came, with other numbers in some columns. NaN keeps the cell as it was."""
        sep = self.layout.sep
        grid = self._text(None).to_numpy(object, copy=True)
        for position in range(grid.shape[1]):
            if position in columns:
                known = ~np.isnan(columns[position])
                grid[known, position] = self._spelt(columns[position][known], grid[known, position])
            else:
                grid[:, position] = as_inert_text(pd.Series(grid[:, position], dtype=object))
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "wt", encoding=encoding, newline="") as stream:
            stream.writelines(line + "\n" for line in self._inert(self.above))
            stream.writelines(fields.joined(cells, sep) + "\n" for cells in grid.tolist())
            stream.write("\n".join(self._inert(self.below)))

    def _spelt(self, values: np.ndarray, earlier: np.ndarray) -> list[str]:
        cells = [cell.replace(".", self.layout.decimal or ".") for cell in values.astype(str).tolist()]
        if len(earlier) and UNIT.search(max(earlier, key=len)):
            pattern = re.sub(r"[-+]?\d.*\d|[-+]?\d", "{}", max(earlier, key=len).replace("-", ""))
            return [pattern.format(cell) for cell in cells]
        return cells

    def _inert(self, lines: list[str]) -> list[str]:
        """The lines, changed only where a spreadsheet would run a cell."""
        sep = self.layout.sep
        if sep == SPACES or not any(re.search(r"[-=+@]", line) for line in lines):
            return lines
        rows = [fields.split(record, sep) for record in fields.records(lines, sep)]
        inert = [as_inert_text(pd.Series(row, dtype=object)).tolist() for row in rows]
        return lines if inert == rows else [fields.joined(row, sep) for row in inert]

    def _as_written(self, positions: list[int]) -> dict[int, pd.Series]:
        """Of these columns, the text of those that parsing may have changed."""
        parsed = sorted(set(positions) - set(self.layout.verbatim))
        return {at: column.mask(column == "") for at, column in self._text(parsed).items()} if parsed else {}

    def _values(self, gaps: list[str]) -> pd.DataFrame:
        layout = self.layout
        if self._grid is not None and layout.decimal != ",":
            parsed = np.setdiff1d(np.arange(layout.width), layout.verbatim)
            cells = self._grid[:, parsed].ravel().tolist()
            with suppress(ValueError):  # Some cell is no plain number, and pandas finds its column.
                values = np.array(list(map(dict.fromkeys(gaps, "nan").get, cells, cells)), np.float64)
                numbers = pd.DataFrame(values.reshape(len(self._grid), len(parsed)), columns=parsed)
                return numbers.join(self._text(layout.verbatim)).sort_index(axis=1) if layout.verbatim else numbers
        converters = dict.fromkeys(layout.verbatim, str)
        return self._parsed(converters=converters, na_values=gaps, decimal=layout.decimal or ".", **_EXACT_FLOATS)

    @cached_property
    def _grid(self) -> np.ndarray | None:
        """The cells of a small, wide table. There pandas spends more on setting up each column than on its cells."""
        layout = self.layout
        if layout.width < max(len(layout.records), COLUMNS_JUDGED) or layout.width * len(layout.records) > _GRID_CELLS:
            return None
        rows = (fields.split(record, layout.sep) for record in layout.records)
        return np.array([cells + [""] * (layout.width - len(cells)) for cells in rows], object)

    def _text(self, positions: list[int] | None) -> pd.DataFrame:
        if self._grid is not None:
            positions = list(range(self.layout.width)) if positions is None else positions
            return pd.DataFrame(self._grid[:, positions], columns=positions, dtype=object)
        return self._parsed(usecols=positions, dtype=object, na_filter=False)

    def _parsed(self, **options: Any) -> pd.DataFrame:
        layout = self.layout
        is_wide = layout.width > len(layout.records)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `to_numbers` names the odd cell.
            frame = pd.read_csv(
                io.BytesIO("\n".join(layout.records).encode()),
                sep=r"\s+" if layout.sep == SPACES else layout.sep,
                header=None,
                names=range(layout.width),
                index_col=False,
                skipinitialspace=True,
                keep_default_na=False,
                low_memory=not is_wide,
                **options,
            )
        if len(frame) != len(layout.records):
            raise ValueError(f"Its {len(layout.records):,} lines of data gave {len(frame):,} rows. Check its quotes.")
        return frame.copy() if is_wide else frame  # A copy gathers the columns into one block, which is quicker to use.


def _lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _check_width(content: bytes) -> None:
    for line in islice(io.BytesIO(content), _LINES_MEASURED):
        if len(line) > MAX_COLUMNS and len(line := line.partition(b"\r")[0]) > MAX_COLUMNS:
            check_size(1, max(line.count(sep.encode()) for sep in DELIMITERS) + 1)
            check_size(1, len(line.split()))


def _is_scan(text: TextTable, suffix: str) -> bool:
    """Whether the columns are a position and its attributes, as scanners and CloudCompare export them."""
    if text.layout.names is None:
        return suffix == ".asc" and 3 <= text.layout.width <= _WIDEST_SCAN
    names = [re.sub(r"^\W+", "", name).lower() for name in text.layout.names]
    has_colours = any(set(names) >= set(colours) for colours in ("rgb", ("red", "green", "blue"), ("rf", "gf", "bf")))
    is_export = suffix == ".asc" or any(line.startswith("//X") for line in text.above)
    return set(names) >= set("xyz") if is_export else names[:3] == list("xyz") and has_colours
