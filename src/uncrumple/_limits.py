"""The largest input that is accepted, and the sizes that bound memory. Read them as ``limits.NAME``."""

from contextlib import suppress
from pathlib import Path

MAX_ROWS = 500_000_000
MAX_COLUMNS = 1_000_000
MAX_VALUE = 1e140
MAX_TEXT_BYTES = 4 * 2**30

HELD_CELLS = 1 << 24  # values that may be held at once, of rows that need not be in memory
PART_CELLS = 1 << 22  # values that are read or made dense in one step, or looked at to judge all the rows
TILE_CELLS = 1 << 21  # distances that are worked out at once
SHARD_CELLS = 1 << 26  # values of a neighbour index that are searched at once,
WORKER_SHARD_CELLS = 1 << 24  # and on a cluster
WHOLE_ROWS = 20_000  # up to here a tile of distances can reach across all rows
SAMPLE_ROWS = 16_000  # that the stages, the principal components and the manifold are fitted to
ROW_BYTES = 650  # at the peak of laying out a row of 64 columns,
NEIGHBOR_BYTES = 32  # and for each of its neighbours

CHUNK_BYTES = 32 * 2**20  # of rows on disk, read at once
STREAM_ABOVE_BYTES = 256 * 2**20  # a smaller file is loaded whole
LOADED_ROWS = 100_000  # of a larger one, for work that needs its rows in memory
MAX_LOADED_BYTES = 16 * 2**30

AXES_ROWS = 20_000  # more rows hardly change a column's spread or turn the leading axes

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def check_size(n_rows: int, n_columns: int, *, are_distances: bool = False) -> None:
    """Refuse a shape past the limits, before anything is allocated for it. Distances have a column for each row."""
    if (count := max(n_rows, n_columns * are_distances)) > MAX_ROWS:
        raise ValueError(f"The input has {count:,} rows; the limit is {MAX_ROWS:,}.")
    if n_columns > MAX_COLUMNS and not are_distances:
        raise ValueError(f"The input has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Is it transposed?")


def check_loadable(nbytes: int) -> None:
    if nbytes > MAX_LOADED_BYTES:
        raise ValueError(
            f"This needs {nbytes / 2**30:,.0f} GiB in memory at once; the limit is {MAX_LOADED_BYTES / 2**30:g} GiB. "
            "embed and transform stream .npy, Zarr, Parquet and .h5ad files of any size."
        )


def graph_rows(k: int) -> int:
    """How many rows half the memory can lay out, with k neighbours each. Edges have 32-bit numbers."""
    return min(memory_size() // (2 * (ROW_BYTES + k * NEIGHBOR_BYTES)), (2**31 - 1) // (2 * k))


def memory_size() -> int:
    """The bytes of memory that this process may use: the machine's, or less in a container or a cluster's job."""
    import psutil

    sizes = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # in version 1, and in version 2
            group = Path(own.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):
                    sizes.append(int((_CGROUPS / controllers / folder / name).read_text()))
    return int(min(sizes))
