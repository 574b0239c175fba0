"""Flow and mass cytometry: FCS 2.0 to 3.2, in list mode."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uncrumple._data.names import Lookup, listing, made_unique
from uncrumple._io.bookkeeping import COMPENSATED, instrument_channels
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.roles import Table, from_table
from uncrumple._limits import check_loadable, check_size

Keywords = dict[str, str]  # In small letters, without `$`.

_KINDS = {"I": "u", "F": "f", "D": "f"}
_BYTE_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}


def read_fcs(path: Path, request: Request) -> Dataset:
    keywords, events = _segments(path)
    channels, markers = ([keywords.get(f"p{at + 1}{key}", "") for at in range(events.shape[1])] for key in "ns")
    unmeasured = instrument_channels(list(map("{} :: {}".format, channels, markers)))
    dyes = [at for at in range(len(channels)) if at not in unmeasured]
    notes = _compensate(events, channels, dyes, keywords, request.compensate)
    notes += ["Read the first of the file's data sets."] if int(keywords.get("nextdata") or 0) else []
    uses, uses_by_dyes = Counter(markers), Counter(markers[at] for at in dyes)
    names = made_unique(
        marker if marker and (uses_by_dyes if at in dyes else uses)[marker] == 1 else channels[at]
        for at, marker in enumerate(markers)
    )
    aliases = dict(zip(channels, names, strict=True))
    table = Table(pd.DataFrame(events), names, notes=notes, unmeasured=unmeasured, aliases=aliases, is_complete=True)
    return replace(from_table(table, replace(request, totals="keep")), is_cytometry=True)


def _segments(path: Path) -> tuple[Keywords, np.ndarray]:
    with path.open("rb") as stream:
        if (version := stream.read(10))[:3] != b"FCS":
            raise ValueError("It does not begin with 'FCS'.")
        text_start, text_end, start, end = (int(stream.read(8).strip() or 0) for _ in range(4))
        stream.seek(text_start)
        text = stream.read(text_end - text_start + 1).decode("utf-8", "replace")
    mark = re.escape(text[0])  # Inside a value, it is doubled.
    pairs = re.findall(f"([^{mark}]+){mark}((?:[^{mark}]|{mark}{mark})*)", text)
    keywords = {key.lower().strip("$ "): value.replace(text[0] * 2, text[0]).strip() for key, value in pairs}
    starts = {start, 0 if b"2.0" in version else int(keywords.get("begindata") or 0)} - {0}
    numbers = range(1, int(keywords["par"]) + 1)
    kinds = [_KINDS.get(keywords.get(f"p{n}datatype", keywords["datatype"]).upper()) for n in numbers]
    if len(starts) != 1 or None in kinds or keywords.get("mode", "L").upper() != "L":
        raise ValueError("It must hold a list of binary events, and give one place where they begin.")
    start, order = starts.pop(), _BYTE_ORDERS[keywords["byteord"].replace(" ", "")]
    dtype = np.dtype([("", f"{order}{kinds[n - 1]}{int(keywords[f'p{n}b']) / 8:g}") for n in numbers])
    count = int(keywords.get("tot") or (end - start + 1) // dtype.itemsize)
    check_size(count, len(kinds))
    check_loadable(count * len(kinds) * 8)
    records = np.fromfile(path, dtype, count, offset=start)
    if len(records) != count:
        raise ValueError(f"It has {len(records):,} events where its header declares {count:,}.")
    return keywords, np.column_stack([_scaled(records[f"f{n - 1}"], keywords, f"p{n}") for n in numbers])


def _scaled(values: np.ndarray, keywords: Keywords, channel: str) -> np.ndarray:
    """A channel in linear units. Only whole numbers are ever stored as logarithms."""
    if values.dtype.kind == "u":
        top = int(float(keywords[channel + "r"]))
        values = values & min(2 ** (top - 1).bit_length() - 1, np.iinfo(values.dtype).max)  # Higher bits are flags.
        decades, lowest = map(float, keywords.get(channel + "e", "0,0").split(","))
        if decades:
            return (lowest or 1) * 10 ** (decades * values.astype(float) / top)
    if keywords.get(channel + "n", "").lower() == "time":
        return values.astype(float) * float(keywords.get("timestep") or 1)
    return values.astype(float) / (float(keywords.get(channel + "g") or 1) or 1)


def _compensate(
    events: np.ndarray, channels: list[str], dyes: list[int], keywords: Keywords, wanted: bool | None
) -> list[str]:
    """Undo, in place, the light that each dye spills into the other dyes' channels."""
    if wanted is False or (not wanted and any(map(COMPENSATED.fullmatch, channels))):
        return []
    try:
        named, spillover = _spillover(keywords)
        count = len(spillover)
        # Some instruments number the channels, from 1.
        positions = [int(n) - 1 if n.isdigit() and n not in channels else Lookup(channels).find(n) for n in named]
        positions = positions or (dyes if len(dyes) == count else list(range(count)))
        events[:, positions] = np.linalg.solve(spillover.T, events[:, positions].T).T
    except (ValueError, IndexError) as error:
        raise ValueError(f"Its spillover matrix cannot be used ({error}). Add --no-compensate.") from error
    if wanted and not count:
        raise ValueError("It has no spillover matrix to compensate with.")
    if np.array_equal(spillover, np.eye(count)):
        return []
    if not (named or wanted):  # The standard says that the instrument has applied these, and not all have.
        raise ValueError("Its $COMP or $DFC matrix may have been applied already. Add --no-compensate or --compensate.")
    used = listing(channels[at] for at in positions)
    return [f"Compensated {used} with the file's spillover matrix. --no-compensate leaves them as stored."]


def _spillover(keywords: Keywords) -> tuple[list[str], np.ndarray]:
    """The channels, where the file names them, and the share of each row's dye that reaches each column's channel."""
    size, *entries = (keywords.get("spillover") or keywords.get("spill") or keywords.get("comp") or "0").split(",")
    count = int(size)
    named = [name.strip() for name in entries[: len(entries) - count**2]]
    matrix = np.array(entries[len(named) :], float).reshape(count, count)
    if named or matrix.diagonal().any():
        return named, matrix
    matrix = np.abs(matrix.T)  # $COMP gives how much of each column's channel is taken from each row's.
    pairs = [(re.fullmatch(r"dfc(\d+)to(\d+)", key), value) for key, value in keywords.items()]
    if not count and (shares := {(int(at[1]) - 1, int(at[2]) - 1): float(value) for at, value in pairs if at}):
        matrix = np.zeros((max(map(max, shares)) + 1,) * 2)
        matrix[tuple(zip(*shares, strict=True))] = list(shares.values())
    matrix /= 100 if count or matrix.max(initial=0) > 1 else 1  # $DFC has percentages or shares.
    np.fill_diagonal(matrix, 1)
    return [], matrix
