"""CSV, TSV and whitespace tables: `layout` decides how they are written, then pandas parses them once."""

import csv
import gzip
import io
import re
import sys
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._io.cells import MISSING
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.layout import SPACES, Layout, decide_layout
from uncrumple._io.names import listing
from uncrumple._io.roles import Table, from_table
from uncrumple._io.spreadsheet_text import as_inert_text

STANDARD_INPUT = Path("-")
MAX_TEXT_BYTES = 4 * 2**30
# From 3.1, pandas reads floats exactly by default and deprecates the option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES = 400, 200_000, 40


def read_text(path: Path, request: Request, *, scan: bool = False) -> Dataset:
    content = read_bytes(path)
    encoding = request.encoding or _guessed_encoding(content)
    text = TextTable.parse(content.decode(encoding).removeprefix("\ufeff"), request)
    table = text.table(request)
    if not (request.encoding or encoding.startswith(("ascii", "utf"))):
        table.notes.append(f"The encoding seems to be {encoding}. If text comes out garbled, name it with --encoding.")
    table.write = lambda target, columns: text.write(target, columns, encoding)
    return from_table(table, request, scan=scan)


def _guessed_encoding(content: bytes) -> str:
    match = charset_normalizer.from_bytes(content).best()
    if match is None:
        raise ValueError("It is not a text table, and its suffix names no other format that Uncrumple reads.")
    return "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding


def read_bytes(path: Path) -> bytes:
    """The content of a file or of standard input, gunzipped, if it is within the limit."""
    refusal = f"It holds more than {MAX_TEXT_BYTES / 2**30:g} GiB of text. Save it as Parquet or .npy, which stream."
    with _opened(path) as source, gzip.open(source) if source.peek(2)[:2] == b"\x1f\x8b" else source as stream:
        stream.seek(MAX_TEXT_BYTES)
        if stream.read(1):
            raise ValueError(refusal)
        stream.seek(0)
        return stream.read()


def _opened(path: Path) -> io.BufferedReader:
    if path != STANDARD_INPUT and path.is_file():
        return path.open("rb")
    buffer = io.BytesIO()  # A pipe cannot be rewound.
    with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as pipe:
        while buffer.tell() <= MAX_TEXT_BYTES and (piece := pipe.read(2**20)):
            buffer.write(piece)
    buffer.seek(0)
    return io.BufferedReader(buffer)


@dataclass
class TextTable:
    layout: Layout
    preamble: str  # Everything above the data, as written.
    body: bytes  # UTF-8, with every line that is not data made empty, so that line numbers hold.
    ignored: int  # Comments and rows of bare separators among the data.

    @classmethod
    def parse(cls, text: str, request: Request) -> "TextTable":
        content = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").encode()
        lines = _first_lines(content)
        layout = decide_layout(lines, request)
        check_size(content.count(b"\n") - layout.first_line, layout.width)
        preamble = "".join(lines[: layout.first_line])
        body, ignored = _without_filler(content[len(preamble.encode()) :], layout)
        return cls(layout, preamble, b"\n" * layout.first_line + body, ignored)

    def table(self, request: Request) -> Table:
        layout = self.layout
        missing = dict.fromkeys(range(layout.width), sorted(MISSING)) | {at: [""] for at in layout.verbatim}
        frame = self._frame(
            dtype=dict.fromkeys(layout.verbatim, str),
            na_values=missing,
            decimal=layout.decimal,
            **_EXACT_FLOATS,
        )
        notes = []
        if layout.skipped:
            notes.append(f"Skipped as titles, comments or units: line {listing(line + 1 for line in layout.skipped)}.")
        if self.ignored:
            notes.append(f"Lines among the data that were skipped as comments or bare separators: {self.ignored:,}.")
        if layout.decimal == "," and not request.decimal:
            notes.append("The decimal mark is a comma.")
        return Table(frame, layout.names, decimal=layout.decimal, notes=notes)

    def write(self, path: Path, columns: dict[int, np.ndarray], encoding: str) -> None:
        """Write the table as it came, with other numbers in some columns. NaN keeps the cell as it was."""
        frame = self._frame(dtype=str).fillna("")
        for position in frame:
            if position in columns:
                cells = pd.Series(columns[position].astype(str)).str.replace(".", self.layout.decimal)
                frame[position] = cells.where(~np.isnan(columns[position]), frame[position])
            else:
                frame[position] = as_inert_text(frame[position])
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "wt", encoding=encoding, newline="") as stream:
            stream.write(self._inert_preamble())
            frame.to_csv(stream, sep=self.layout.sep, header=False, index=False, lineterminator="\n")

    def _inert_preamble(self) -> str:
        rows = list(csv.reader(io.StringIO(self.preamble), delimiter=self.layout.sep))
        inert = [as_inert_text(pd.Series(row, dtype=object)).tolist() for row in rows]
        if inert == rows:
            return self.preamble
        csv.writer(buffer := io.StringIO(), delimiter=self.layout.sep, lineterminator="\n").writerows(inert)
        return buffer.getvalue()

    def _frame(self, **options: object) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `to_numbers` names the odd cell.
            try:
                return pd.read_csv(
                    io.BytesIO(self.body),
                    sep=r"\s+" if self.layout.sep == SPACES else self.layout.sep,
                    header=None,
                    names=range(self.layout.width),
                    index_col=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    **options,
                )
            except pd.errors.ParserError as error:
                cause = str(error).split("error: ")[-1].strip()
                raise ValueError(f"{cause}. Look for a stray separator or quote there.") from error


def _first_lines(content: bytes) -> list[str]:
    lines, size = [], 0
    for line in islice(io.BytesIO(content), 100 * _SAMPLE_LINES):
        lines.append(line.decode())
        size += 0 if line.startswith((b"#", b"%", b"//")) else max(len(line), _SAMPLE_CHARACTERS // _SAMPLE_LINES)
        if size >= _SAMPLE_CHARACTERS and len(lines) >= _FEWEST_LINES:
            break
    return lines


def _without_filler(body: bytes, layout: Layout) -> tuple[bytes, int]:
    """Empty the comments and the rows of bare separators, and count them."""
    sep = re.escape(layout.sep.encode())
    filler = rb'\n((?:#+ |//|```)[^\n]*|#(?!N/A)[^\n%b]*|(?:[ \t%b]|"")+)(?=\n|\Z)' % (sep, sep)
    if not re.search(filler, body):
        return body, 0
    ignored = 0

    def emptied(match: re.Match[bytes]) -> bytes:
        nonlocal ignored
        if match[1] is None:
            return match[0]
        ignored += bool(match[1].strip())
        return b"\n"

    return re.sub(filler + rb'|(?<![^\n %b])"(?:[^"]|"")*"' % sep, emptied, body), ignored
