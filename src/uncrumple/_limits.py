"""The largest input that is accepted, and the sizes that bound memory. Read them as ``limits.NAME``."""

from contextlib import suppress
from pathlib import Path

MAX_ROWS = 500_000_000
MAX_COLUMNS = 1_000_000
MAX_VALUE = 1e140

HELD_CELLS = 1 << 24  # values that may be held at once, of rows that need not be in memory
PART_CELLS = 1 << 22  # values that are read or made dense in one step, or looked at to judge all the rows
AXES_ROWS = 20_000  # more rows hardly change a column's spread or turn the leading axes


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse a shape past the limits, before anything is allocated for it."""
    if n_rows > MAX_ROWS:
        raise ValueError(f"The input has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"The input has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Is it transposed?")


def memory_size() -> int:
    """The bytes of memory that this process may use: the machine's, or less in a container or a cluster's job."""
    import psutil

    sizes = [psutil.virtual_memory().total]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().split(":")[-1].strip().lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):
                sizes.append(int(("/sys/fs/cgroup" / folder / "memory.max").read_text()))
    return int(min(sizes))
