"""The bytes of a file, an archive or standard input, unpacked and within the limit."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any

from uncrumple import _limits as limits
from uncrumple._data.names import choose_key

STANDARD_INPUT = Path("-")
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ\0": lzma.open}
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def format_of(path: PurePath) -> str:
    """The suffix in small letters, looking through `.gz` and the like."""
    return PurePath(path.stem.lower()).suffix if is_packed(path) else path.suffix.lower()


def is_packed(path: PurePath) -> bool:
    return path.suffix.lower() in _PACKED_SUFFIXES


def is_hidden(path: PurePath) -> bool:
    """What macOS, Spark and others leave beside the data, such as `._matrix.mtx` and `__MACOSX/`."""
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def zip_member(path: Path, key: str | None) -> str | None:
    """The file to read in a `.zip`; None if `path` is none."""
    if path.suffix.lower() != ".zip":
        return None
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not is_hidden(PurePath(name))]
    tables = [name for name in names if format_of(PurePath(name)) in _TABLE_SUFFIXES]
    return choose_key(names, key, tables or names)


def read_bytes(path: Path, key: str | None = None) -> bytes:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(_opened(path))
        if member := zip_member(path, key):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            _check_length(archive.getinfo(member).file_size)
            stream = stack.enter_context(archive.open(member))
        unpack = next((unpack for magic, unpack in _UNPACKERS.items() if stream.peek(8).startswith(magic)), None)
        if unpack:
            stream = stack.enter_context(unpack(stream))
        stream.seek(limits.MAX_TEXT_BYTES)
        _check_length(limits.MAX_TEXT_BYTES + len(stream.read(1)))
        stream.seek(0)
        return stream.read()


def _check_length(n_bytes: int) -> None:
    if n_bytes > limits.MAX_TEXT_BYTES:
        raise ValueError(
            f"It holds more than {limits.MAX_TEXT_BYTES / 2**30:g} GiB of text. "
            "Save it as Parquet or .npy, which stream."
        )


def _opened(path: Path) -> io.BufferedReader:
    if path != STANDARD_INPUT and path.is_file():
        return path.open("rb")
    buffer = io.BytesIO()  # A pipe cannot be rewound.
    with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as pipe:
        while buffer.tell() <= limits.MAX_TEXT_BYTES and (piece := pipe.read(2**20)):
            buffer.write(piece)
    buffer.seek(0)
    return io.BufferedReader(buffer)
