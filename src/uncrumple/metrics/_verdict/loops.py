"""Sentences about loops: one for each fate."""

from collections.abc import Iterator

import numpy as np

from uncrumple.metrics._findings import Finding, Loop, Tone
from uncrumple.metrics._verdict.evidence import Evidence
from uncrumple.metrics._verdict.wording import capitalized, some_listed

# The tone, and the sentence for one loop and for several. Warnings come first, as in the verdict.
_SENTENCES: dict[str, tuple[Tone, str, str]] = {
    "cut": ("careful", "the map cuts open a loop {}", "the map cuts open {n} loops, {}"),
    "flattened": ("careful", "the map flattens or covers a loop {}", "the map flattens or covers {n} loops, {}"),
    "invented": (
        "careful",
        "the loop {} is invented: the data is open or filled there",
        "{n} loops, {}, are invented: the data is open or filled there",
    ),
    "unconfirmed": (
        "note",
        "the loop {} is unconfirmed: the data neither shows it nor rules it out",
        "{n} loops, {}, are unconfirmed: the data neither shows them nor rules them out",
    ),
    "kept": ("good", "the loop {} is real, and the map keeps it", "{n} loops, {}, are real, and the map keeps them"),
}
_SAME_LOOP = 0.5  # the share of a loop's path that lies on another


def loops(evidence: Evidence) -> Iterator[Finding]:
    for fate, chosen in by_fate(evidence.found.loops).items():
        tone, one, several = _SENTENCES[fate]
        parts = [loop.rows for loop in chosen]
        where = f"through {some_listed([_course(evidence, rows) for rows in parts])}"
        text = capitalized((one if len(chosen) == 1 else several).format(where, n=len(chosen))) + "."
        if len(chosen) == 1 and len(ends := chosen[0].break_rows):
            text += f" The {'cut' if fate == 'cut' else 'false join'} is {_break(evidence, ends)}."
        yield Finding("loop", tone, text, evidence.around(np.concatenate(parts)))


def by_fate(found: tuple[Loop, ...]) -> dict[str, list[Loop]]:
    """The loops of each sentence, in the verdict's order."""
    distinct = distinct_loops(found)
    fates = {fate: [loop for loop in distinct if _fate(loop) == fate] for fate in _SENTENCES}
    return {fate: chosen for fate, chosen in fates.items() if chosen}


def distinct_loops(found: tuple[Loop, ...]) -> list[Loop]:
    """Each loop once. One that both spaces have is given by the map's path, which is the smoother one there."""
    in_map = [loop for loop in found if loop.found_in == "map"]
    kept = np.concatenate([np.empty(0, int), *(loop.rows for loop in in_map if loop.status == "kept")])
    in_data = [loop for loop in found if loop.found_in == "data"]
    return in_map + [loop for loop in in_data if loop.status != "kept" or np.isin(loop.path, kept).mean() < _SAME_LOOP]


def _fate(loop: Loop) -> str:
    if loop.status != "lost":
        return loop.status
    return "cut" if len(loop.break_rows) else "flattened"


def _course(evidence: Evidence, rows: np.ndarray) -> str:
    if len(rows) > len(evidence.outline.reference) / 2:
        return "most of the map"
    return evidence.places.name(evidence.around(rows))


def _break(evidence: Evidence, ends: np.ndarray) -> str:
    return evidence.places.where(ends[evidence.places.densest(ends)])
