"""CSV, TSV and whitespace tables: `layout` decides what each line is, then a library parses the data."""

import gzip
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from uncrumple._data.names import listing
from uncrumple._data.values import MISSING
from uncrumple._io.content import format_of, read_bytes
from uncrumple._io.dataset import Dataset, Request, positional_name
from uncrumple._io.matrix import from_matrix
from uncrumple._io.numerals import TWO_READINGS, UNIT, readings_by_flag
from uncrumple._io.roles import Table, from_table
from uncrumple._io.spreadsheet_text import guarded, unguarded
from uncrumple._io.tables import fields
from uncrumple._io.tables.fields import SPACES
from uncrumple._io.tables.layout import TextLayout, decide_layout
from uncrumple._io.tables.pairs import read_triangle, unwrapped, without_braces
from uncrumple._io.tables.sample import DELIMITERS
from uncrumple._limits import MAX_COLUMNS, check_size

# With every encoding to choose from, short Western files come out garbled.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030", "cp932"]
# From 3.1, pandas reads floats exactly by default and deprecates the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
_SCAN_FORMATS = (".xyz", ".xyzn", ".xyzrgb", ".pts")
_WIDEST_SCAN = 16  # Position, colour, normal and a few scalars. A wider `.asc` file is a raster or a table.
_LINES_MEASURED = 100
_ASCII_JUDGED = 2**16
_BLOCK_BYTES = 2**22  # For each hundred columns, as pyarrow pays for every column of every block.

_FIELDS = "#! FIELDS"
_LABEL = re.compile(r'^@\s*(?:([xy])axis\s+label|s(\d+)\s+legend|legend\s+string\s+(\d+))\s+"(.*)"', re.MULTILINE)


def read_text(path: Path, request: Request) -> Dataset:
    content = read_bytes(path, request.key)
    _check_width(content)
    judged = _ASCII_JUDGED if content.isascii() else len(content) + 1  # One accent may stand anywhere.
    encoding = request.encoding or chardet.detect(content, max_bytes=judged, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("It is not a text table, and its suffix names no other format that Uncrumple reads.")
    suffix, lines = format_of(path), in_one_order(_lines(content.decode(encoding)))
    del content
    if request.distances and (triangle := read_triangle(lines := unwrapped(without_braces(lines)), request.sep)):
        return from_matrix(triangle, request)
    scan = suffix in _SCAN_FORMATS
    is_xvg = suffix == ".xvg" or any(line.startswith("@TYPE xy") for line in lines[:_LINES_MEASURED])
    numbers = ["" if line[:1] in "@&" else line for line in lines] if is_xvg else lines
    stated = replace(request, header=request.header or 0) if is_xvg else request
    text = TextTable(decide_layout(numbers, stated, scan=scan or suffix == ".asc"), lines)
    table = text.table(request)
    if not (request.encoding or encoding.lower().startswith(("ascii", "utf"))):
        table.notes.append(f"The encoding seems to be {encoding}. If text comes out garbled, name it with --encoding.")
    if not (request.decimal or text.layout.decimal or scan):
        text.check_dots(table.frame)
    table.write = lambda target, columns: text.write(target, columns, encoding)
    table = with_legends(table, lines, text.layout.lines) if is_xvg else table
    return from_table(table, request, scan=scan or _is_scan(text, suffix))


@dataclass
class TextTable:
    layout: TextLayout
    lines: list[str]

    def table(self, request: Request) -> Table:
        layout = self.layout
        frame = self._parsed(range(layout.width), layout.verbatim, [*MISSING, *request.na_values])
        names = layout.names and list(map(unguarded, layout.names))
        notes = []
        if layout.skipped:
            skipped = listing(line + 1 for line in layout.skipped)
            notes.append(f"Skipped as titles, comments, units, empty rows or footnotes: line {skipped}.")
        if layout.decimal == "," and not request.decimal:
            notes.append("The decimal mark is a comma.")
        return Table(frame, names, decimal=layout.decimal, notes=notes, as_written=self._as_written)

    def check_dots(self, frame: pd.DataFrame) -> None:
        """Refuse numbers such as 1.234, where nothing shows that the dot is decimal and something speaks against it."""
        numbers = frame.select_dtypes("float")
        residuals = np.abs(np.modf(numbers.to_numpy(float))[0])
        is_dotted = (residuals > 0).any(axis=0)
        is_continental = self.layout.sep == ";"  # Where the comma is the decimal mark.
        if not is_dotted.any() or not (is_continental or (residuals[:, is_dotted] == 0).any()):
            return
        text = self._text(list(numbers.columns[is_dotted])).to_numpy(na_value="")
        cells = set(map(str.strip, text.ravel())) - MISSING
        dotted = {cell for cell in cells if "." in cell}
        if dotted and all(map(TWO_READINGS.fullmatch, dotted)) and (is_continental or dotted != cells):
            raise ValueError(f"The dot in {min(dotted)!r} may group thousands: {readings_by_flag(min(dotted))}.")

    def write(self, path: Path, columns: dict[int, np.ndarray], encoding: str) -> None:
        """Write the table as it came, with other numbers in some columns. NaN keeps the cell as it was."""
        sep, records = self.layout.sep, self.layout.records
        grid = self._text(range(self.layout.width)).to_numpy(object, copy=True, na_value="")
        for position in range(grid.shape[1]):
            if position in columns:
                known = ~np.isnan(columns[position])
                grid[known, position] = self._spelt(columns[position][known], grid[known, position])
            else:
                grid[:, position] = list(map(guarded, grid[:, position]))
        rows = dict(zip(self.layout.lines, grid.tolist(), strict=True))
        for line in set(range(len(records))) - rows.keys() if sep != SPACES else ():
            cells = fields.split(records[line], sep)
            if cells != (inert := [guarded(unguarded(cell)) for cell in cells]):
                rows[line] = inert
        inner = {line + at + 1 for line in rows for at in range(records[line].count("\n"))}  # Of a cell with breaks.
        lines = [fields.joined(rows[at], sep) if at in rows else line for at, line in enumerate(self.lines)]
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "wt", encoding=encoding, newline="") as stream:
            stream.write("\n".join(line for at, line in enumerate(lines) if at not in inner))

    def _spelt(self, values: np.ndarray, earlier: np.ndarray) -> list[str]:
        cells = [cell.replace(".", self.layout.decimal or ".") for cell in values.astype(str).tolist()]
        if len(earlier) and UNIT.search(max(earlier, key=len)):
            pattern = re.sub(r"[-+]?\d.*\d|[-+]?\d", "{}", re.sub("[-()]", "", max(earlier, key=len)))
            return [pattern.format(cell) for cell in cells]
        return cells

    def _as_written(self, positions: list[int]) -> dict[int, pd.Series]:
        """Of these columns, the text of those that parsing may have changed."""
        parsed = sorted(set(positions) - set(self.layout.verbatim))
        return dict(zip(parsed, (column for _, column in self._text(parsed).items()), strict=True)) if parsed else {}

    def _text(self, positions: Sequence[int]) -> pd.DataFrame:
        return self._parsed(positions, positions, [])

    @cached_property
    def _content(self) -> bytes:
        return "\n".join(map(self.layout.records.__getitem__, self.layout.lines)).encode()

    def _parsed(self, positions: Sequence[int], verbatim: Sequence[int], gaps: list[str]) -> pd.DataFrame:
        """These columns: the `verbatim` ones as text, and the others as numbers if all their cells are plain."""
        layout = self.layout
        # Before 3.1, pandas is either quick or exact. pyarrow is both, but takes no runs of spaces.
        is_plain = layout.sep != SPACES and layout.sep + " " not in layout.records[layout.lines[0]]
        parse = _with_arrow if is_plain and find_spec("pyarrow") else _with_pandas
        frame = parse(self._content, layout, positions, verbatim, gaps)
        if len(frame) != len(layout.lines):
            raise ValueError(f"Its {len(layout.lines):,} lines of data gave {len(frame):,} rows. Check its quotes.")
        cells = frame[list(verbatim)].to_numpy(object, copy=True)
        cells = np.frompyfunc(unguarded, 1, 1)(cells) if b"'" in self._content else cells
        cells[cells == ""] = np.nan
        texts = pd.DataFrame(cells, columns=verbatim, dtype=object)
        return pd.concat([frame.drop(columns=verbatim), texts], axis=1)[list(positions)] if verbatim else frame


def _with_arrow(content: bytes, layout: TextLayout, used: Sequence[int], text: Sequence[int], gaps: list[str]) -> Any:
    from pyarrow import BufferReader, csv

    names = list(map(str, range(layout.width)))
    types = csv.ConvertOptions(
        include_columns=list(map(str, used)),
        column_types=dict.fromkeys(map(str, text), "string"),
        null_values=gaps,
        decimal_point=layout.decimal or ".",
    )
    block = min(_BLOCK_BYTES * (1 + layout.width // 100), 2**30)
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=block)
    parsing = csv.ParseOptions(delimiter=layout.sep, newlines_in_values=b'"' in content)
    table = csv.read_csv(BufferReader(content), reading, parsing, types)
    return table.to_pandas(use_threads=False).set_axis(used, axis=1)


def _with_pandas(content: bytes, layout: TextLayout, used: Sequence[int], text: Sequence[int], gaps: list[str]) -> Any:
    return pd.read_csv(
        io.BytesIO(content),
        sep=r"\s+" if layout.sep == SPACES else layout.sep,
        names=range(layout.width),
        usecols=used,
        dtype=dict.fromkeys(text, object),
        na_values=dict.fromkeys(set(used) - set(text), gaps),
        keep_default_na=False,
        decimal=layout.decimal or ".",
        skipinitialspace=True,
        low_memory=False,
        **_EXACT_FLOATS,
    ).copy()  # A copy gathers the columns into one block, which is quicker to use.


def _lines(text: str) -> list[str]:
    for old, new in (("\0", ""), ("\r\n", "\n"), ("\r", "\n")):
        text = text.replace(old, new) if old[0] in text else text  # The search for one character is far quicker.
    return text.removeprefix("\ufeff").split("\n")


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
    is_export = suffix == ".asc" or any(line.startswith("//X") for line in text.lines[: text.layout.lines[0]])
    return set(names) >= set("xyz") if is_export else names[:3] == list("xyz") and has_colours


def in_one_order(lines: list[str]) -> list[str]:
    """PLUMED's lines, with the columns of each restart in the order of the first run."""
    if not lines[0].startswith(_FIELDS):
        return lines
    names = listed = lines[0].split()[2:]
    ordered = list(lines)
    for at, line in enumerate(lines):
        if line.startswith(_FIELDS):
            listed, ordered[at] = line.split()[2:], lines[0]
            if sorted(listed) != sorted(names):
                raise ValueError(f"The restart in line {at + 1} has other FIELDS. Split the file there.")
        elif listed != names and line[:1] != "#" and len(cells := line.split()) == len(names):
            ordered[at] = " ".join(cells[listed.index(name)] for name in names)
    return ordered


def with_legends(table: Table, lines: list[str], data_lines: list[int]) -> Table:
    """An .xvg file's table. Sets that `&` parts are columns if they share their x axis, and else more rows."""
    sets = np.searchsorted([at for at, line in enumerate(lines) if line[:1] == "&"], data_lines)
    first, *others = (part.reset_index(drop=True) for _, part in table.frame.groupby(sets))
    if others and all(part[0].equals(first[0]) for part in others):
        frame = pd.concat([first, *(part.iloc[:, 1:] for part in others)], axis=1, ignore_index=True)
        table = Table(frame, None, notes=[f"Read its {len(others) + 1} sets as columns."])
    labels = {"".join(key): text for *key, text in _LABEL.findall("\n".join(lines[: data_lines[0]]))}
    width = table.frame.shape[1]
    legends = (labels.get(str(at), labels.get("y") if width == 2 else "") for at in range(width - 1))
    names = [name or positional_name(at) for at, name in enumerate([labels.get("x"), *legends])] if labels else None
    is_clock = first[0].is_monotonic_increasing and width > 1  # The x axis may also be a component or an angle.
    return replace(table, names=table.names or names, unmeasured=frozenset([0] if is_clock else []))
