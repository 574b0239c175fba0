"""Flow and mass cytometry: FCS 2.0 to 3.1."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uncrumple._arrays.limits import check_size
from uncrumple._extras import require
from uncrumple._io.dataset import Dataset, Request
from uncrumple._io.names import Lookup, made_unique
from uncrumple._io.roles import Table, from_table
from uncrumple._io.stored import check_loadable

# Light scatter, the clock, and what instruments record about the pulse.
_NO_MARKER = re.compile(
    r"(v?fsc?|v?ssc?|bsc)(\b|\d|_).*|(hdr-)?t(ime)?|(event|cell)[ _]?(length|#|count)|center|offset|width|residual",
    re.IGNORECASE,
)


def read_fcs(path: Path, request: Request) -> Dataset:
    flowio = require("flowio", extra="flow", purpose="Reading FCS")
    # Many instruments give the end of the data one byte too far on.
    options = {"ignore_offset_error": True, "nextdata_offset": 0}
    declared = flowio.FlowData(path, only_text=True, **options)
    check_size(declared.event_count, declared.channel_count)
    check_loadable(declared.event_count * declared.channel_count * 8)
    file = flowio.FlowData(path, **options)
    events = file.as_array()
    if len(events) != file.event_count:
        raise ValueError(f"It has {len(events):,} events where its header declares {file.event_count:,}.")
    channels = [name.strip() for name in file.pnn_labels]
    notes = _compensate(events, channels, file.text, request.compensate)
    if int(file.text.get("nextdata", 0)):
        notes.append("Read the first of the file's data sets.")
    markers = [name.strip() for name in file.pns_labels]
    uses = Counter(markers)
    names = made_unique(
        marker if marker and uses[marker] == 1 else channel for marker, channel in zip(markers, channels, strict=True)
    )
    table = Table(
        pd.DataFrame(events),
        names,
        notes=notes,
        unmeasured=frozenset(at for at, channel in enumerate(channels) if _NO_MARKER.fullmatch(channel)),
        aliases=dict(zip(channels, names, strict=True)),
    )
    dataset = from_table(table, replace(request, totals="keep"))
    dataset.is_cytometry = True
    return dataset


def _compensate(events: np.ndarray, channels: list[str], keywords: dict[str, Any], wanted: bool | None) -> list[str]:
    """Undo, in place, the light that each dye spills into the other dyes' channels."""
    entries = (keywords.get("spillover") or keywords.get("spill") or "0").split(",")
    count = int(entries[0].strip() or 0)
    if wanted and not count:
        raise ValueError("It has no spillover matrix to compensate with.")
    if wanted is False or not count:
        return []
    try:
        spillover = np.array(entries[1 + count :], float).reshape(count, count)
        # Some instruments number the channels, from 1.
        named = [entry.strip() for entry in entries[1 : 1 + count]]
        positions = [
            int(name) - 1 if name.isdigit() and name not in channels else Lookup(channels).find(name) for name in named
        ]
        events[:, positions] = np.linalg.solve(spillover.T, events[:, positions].T).T
    except (ValueError, IndexError) as error:
        raise ValueError(f"Its spillover matrix cannot be used ({error}). Add --no-compensate.") from error
    if np.array_equal(spillover, np.eye(count)):
        return []
    return [f"Compensated {count} channels with the file's spillover matrix. --no-compensate leaves them as stored."]
