"""What GROMACS and PLUMED say about a table in the lines between its numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from uncrumple._io.dataset import positional_name
from uncrumple._io.roles import Table

_FIELDS = "#! FIELDS"
_LABEL = re.compile(r'^@\s*(?:([xy])axis\s+label|s(\d+)\s+legend|legend\s+string\s+(\d+))\s+"(.*)"', re.MULTILINE)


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
