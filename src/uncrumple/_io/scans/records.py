"""Replacing some fields of a scan's records, and nothing else."""

import numpy as np


def with_fields(records: np.ndarray, columns: dict[int, np.ndarray]) -> np.ndarray:
    """A copy of structured records with some fields replaced. NaN keeps the old value."""
    changed = records.copy()
    for position, values in columns.items():
        name = (records.dtype.names or ())[position]
        values = np.where(np.isnan(values), records[name], values)
        changed[name] = values if records.dtype[name].kind == "f" else np.round(values)
    return changed


def with_words(block: bytes, records: np.ndarray, columns: dict[int, np.ndarray]) -> bytes:
    lines = [line.split() for line in block.splitlines() if line.strip()]
    for position in columns:
        for words, value in zip(lines, records[(records.dtype.names or ())[position]].astype("S32"), strict=True):
            words[position] = value
    ending = b"\r\n" if block.endswith(b"\r\n") else b"\n"
    return b"".join(b" ".join(words) + ending for words in lines)
